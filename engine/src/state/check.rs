//! Deciding what an operation does, with ZooKeeper's errors in ZooKeeper's order.

use std::cell::Cell;

use zabra_proto::ErrorCode::{self, *};
use zabra_proto::{AclList, Create, CreateMode, Op, OpCode, SessionId, Zxid, path, perms};

use super::{CONFIG_NODE, FIXED_NODES, Rules, State};
use crate::access::{self, Credentials};
use crate::tree::{Lifetime, Node};
use crate::txn::Change;

/// Sequence numbers end at `i32::MAX`. From here on the log says so, once in every 2^20.
const SEQUENCE_WARNING: i32 = i32::MAX - (1 << 28);

/// Who asks, and under which rules.
pub(super) struct Caller<'a> {
    pub session: SessionId,
    pub is_local: bool,
    pub credentials: Credentials<'a>,
    pub rules: Rules,
    /// The transaction before the caller's.
    pub previous: Zxid,
    /// What is left of the request's [allowance](access::allowance).
    pub allowance: Cell<usize>,
}

impl Caller<'_> {
    #[inline]
    pub fn needs(&self, perms: i32, node: &Node) -> Result<(), ErrorCode> {
        self.spend(self.credentials.cost(node.acl()));
        require(self.rules.skip_acl || self.credentials.may(perms, node.acl()), NoAuth)
    }

    #[inline]
    fn stored(&self, acl: AclList) -> Result<Vec<u8>, ErrorCode> {
        let stored = access::stored(acl, self.credentials, self.rules.schemes)?;
        self.spend(self.credentials.cost(&stored));
        Ok(stored)
    }

    /// It is the next operation that fails once nothing is left, so a lone one always runs.
    #[inline]
    fn spend(&self, cost: usize) {
        self.allowance.set(self.allowance.get().saturating_sub(cost));
    }
}

/// Room for the parts of a change that differ from the request.
#[derive(Default)]
pub(super) struct Scratch {
    path: Vec<u8>,
    acl: Vec<u8>,
}

impl State {
    /// Checks `op` against everything ordered before it.
    #[inline]
    pub(super) fn check<'a>(
        &self,
        op: Op<'a>,
        caller: &Caller,
        scratch: &'a mut Scratch,
    ) -> Result<Change<'a>, ErrorCode> {
        require(caller.allowance.get() > 0, MarshallingError)?;
        match op {
            Op::SetData { path, data, version } => {
                require(path::is_valid(path), BadArguments)?;
                let node = self.existing(path)?;
                caller.needs(perms::WRITE, &node)?;
                require(path != CONFIG_NODE || self.agreed_config().is_none(), BadArguments)?;
                let growth = data.map_or(0, <[u8]>::len) as i64 - node.meta.data_size() as i64;
                self.check_quota(caller, path, 0, growth)?;
                Ok(Change::SetData {
                    path,
                    data,
                    version: next_version(node.meta.version, version)?,
                })
            }
            Op::Create(create) => self.check_create(create, caller, scratch),
            Op::Delete { path, version } => {
                let parent_path = parent_of(path)?;
                require(!FIXED_NODES.contains(&path), BadArguments)?;
                let parent = self.existing(parent_path)?;
                caller.needs(perms::DELETE, &parent)?;
                let node = self.existing(path)?;
                // Both ACLs are copied for their watchers. The longer one counts.
                let cost = |node: &Node| caller.credentials.cost(node.acl());
                caller.spend(cost(&node).saturating_sub(cost(&parent)));
                next_version(node.meta.version, version)?;
                require(node.meta.num_children == 0, NotEmpty)?;
                Ok(Change::Delete { path })
            }
            Op::SetAcl { path, acl, version } => {
                require(path::is_valid(path), BadArguments)?;
                scratch.acl = caller.stored(acl)?;
                let node = self.existing(path)?;
                caller.needs(perms::ADMIN, &node)?;
                Ok(Change::SetAcl {
                    path,
                    acl: &scratch.acl,
                    version: next_version(node.meta.aversion, version)?,
                })
            }
            Op::Check { path, version } => {
                require(path::is_valid(path), BadArguments)?;
                let node = self.existing(path)?;
                caller.needs(perms::READ, &node)?;
                Ok(Change::Check { path, version: next_version(node.meta.version, version)? })
            }
        }
    }

    fn check_create<'a>(
        &self,
        create: Create<'a>,
        caller: &Caller,
        scratch: &'a mut Scratch,
    ) -> Result<Change<'a>, ErrorCode> {
        let Create { opcode, mut path, data, .. } = create;
        let mode = CreateMode::from_flags(create.flags).ok_or(BadArguments)?;
        let lifetime = lifetime(&create, mode, caller)?;
        let parent_path = parent_of(path)?;
        scratch.acl = caller.stored(create.acl)?;
        let parent = self.existing(parent_path)?;
        caller.needs(perms::CREATE, &parent)?;
        let sequence = parent.meta.cversion;
        if mode.is_sequential() {
            // Such names come in runs, and no request shows the next one in time.
            let next = with_sequence(path, sequence.saturating_add(1), &mut scratch.path);
            self.head().prefetch_absence(next);
            path = with_sequence(path, sequence, &mut scratch.path);
        }
        require(path::is_valid(path), BadArguments)?;
        require(self.head().node(path).is_none(), NodeExists)?;
        require(!matches!(parent.meta.lifetime(), Lifetime::Session(_)), NoChildrenForEphemerals)?;
        self.check_quota(caller, path, 1, data.map_or(0, <[u8]>::len) as i64)?;
        if sequence > SEQUENCE_WARNING && sequence % (1 << 20) == 0 {
            let (parent, left) = (String::from_utf8_lossy(parent_path), i32::MAX - sequence);
            tracing::warn!(
                "{parent:?} has {left} sequence numbers left; delete and create it to start again"
            );
        }
        // As in ZooKeeper, the counter stops at its largest value.
        let parent_cversion = sequence.saturating_add(1);
        Ok(Change::Create {
            opcode,
            path,
            data,
            acl: &scratch.acl,
            owner: lifetime.encode(),
            parent_cversion,
        })
    }

    #[inline]
    pub(super) fn existing(&self, path: &[u8]) -> Result<Node<'_>, ErrorCode> {
        self.head().node(path).ok_or(NoNode)
    }
}

/// The opcode, not the flag, makes a node a container.
fn lifetime(create: &Create, mode: CreateMode, caller: &Caller) -> Result<Lifetime, ErrorCode> {
    if mode.has_ttl() || create.opcode == OpCode::CreateTtl {
        require(!mode.has_ttl() || caller.rules.allow_ttl, Unimplemented)?;
        let millis = create.ttl_ms as u64;
        require(mode.has_ttl() && (1..=Lifetime::MAX_TTL_MS).contains(&millis), BadArguments)?;
        return Ok(Lifetime::Ttl { millis });
    }
    Ok(match create.opcode {
        OpCode::CreateContainer => Lifetime::Container,
        _ if mode.is_ephemeral() && caller.is_local => return Err(EphemeralOnLocalSession),
        _ if mode.is_ephemeral() => Lifetime::Session(caller.session),
        _ => Lifetime::Persistent,
    })
}

fn with_sequence<'a>(prefix: &[u8], sequence: i32, buffer: &'a mut Vec<u8>) -> &'a [u8] {
    use std::io::Write;
    prefix.clone_into(buffer);
    write!(buffer, "{sequence:010}").expect("a vector takes any write");
    buffer
}

fn parent_of(path: &[u8]) -> Result<&[u8], ErrorCode> {
    Ok(path::split(path).filter(|_| !path.contains(&0)).ok_or(BadArguments)?.0)
}

/// A version wraps, and skips -1, which means "any".
#[inline]
fn next_version(current: i32, expected: i32) -> Result<i32, ErrorCode> {
    require(expected == -1 || expected == current, BadVersion)?;
    Ok(if current == -2 { 0 } else { current.wrapping_add(1) })
}

#[inline]
pub(super) fn require(condition: bool, error: ErrorCode) -> Result<(), ErrorCode> {
    if condition { Ok(()) } else { Err(error) }
}
