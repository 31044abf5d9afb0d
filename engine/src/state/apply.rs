//! Applying transactions. Leader, followers and recovery all change the tree through here.

use zabra_proto::jute::{Malformed, Put};
use zabra_proto::{ErrorCode, EventType, MultiHeader, OpCode, Zxid, path};

use super::descendants::counting_ancestors;
use super::hidden::{self, Session};
use super::{State, Undo};
use crate::outcome::{Effect, Outcomes};
use crate::submission::LOCAL;
use crate::tree::{Body, Conflict, Lifetime, Lookahead, Meta, PREFETCH_GROUP};
use crate::txn::{self, Batch, Change, Header, Serial, Txn};

/// Older epochs are forgotten. A follower that far behind then keeps only what it knows committed.
pub const EPOCH_ENDS_KEPT: usize = 64;

/// A batch does not fit this state, so one of the two is damaged. Roll back what was applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the transaction after {after} does not decode, is out of order, or does not fit the tree")]
pub struct ApplyError {
    pub after: Zxid,
}

impl From<Malformed> for Conflict {
    fn from(_: Malformed) -> Conflict {
        Conflict
    }
}

impl State {
    /// Applies a batch that follows the last transaction. It stays uncommitted.
    pub fn apply(&mut self, batch: &Batch, outcomes: &mut Outcomes) -> Result<(), ApplyError> {
        let mut txns = txn::split(&batch.txns).peekable();
        let mut group = Vec::with_capacity(PREFETCH_GROUP);
        while txns.peek().is_some() {
            group.extend(txns.by_ref().take(PREFETCH_GROUP));
            self.head().prefetch(group.iter().filter_map(|txn| txn.as_ref().ok()?.path()));
            for txn in group.drain(..) {
                let error = ApplyError { after: self.zxid() };
                self.apply_txn(txn.or(Err(error))?, outcomes).or(Err(error))?;
            }
        }
        if self.zxid() == batch.last { Ok(()) } else { Err(ApplyError { after: self.zxid() }) }
    }

    fn apply_txn(&mut self, txn: Txn, outcomes: &mut Outcomes) -> Result<(), Conflict> {
        let header = &txn.header;
        if Some(header.zxid) != self.zxid().next() && header.zxid.epoch() <= self.zxid().epoch() {
            return Err(Conflict);
        }
        self.begin(header, outcomes);
        let mut changes = txn.changes();
        match changes.next().ok_or(Conflict)?? {
            Change::Multi => {
                let paths = txn.changes().filter_map(|change| change.ok()?.path());
                let mut lookahead = Lookahead::new(paths);
                for change in changes {
                    lookahead.step(self.head());
                    self.apply_in_multi(header, change?, outcomes)?;
                }
                outcomes.reply(|reply| _ = reply.put(MultiHeader::END));
                Ok(())
            }
            change => self.apply_change(header, change, outcomes),
        }
    }

    #[inline]
    pub(super) fn begin(&mut self, header: &Header, outcomes: &mut Outcomes) {
        let has_client = header.serial.number != 0;
        let serial = if has_client { self.swap_serial(header.serial) } else { Serial::NONE };
        self.undo.push_back(Undo { facts: self.facts, tree: self.tree.savepoint(), serial });
        self.facts.zxid = header.zxid;
        let is_local = has_client && Some(header.serial.origin) == self.local;
        outcomes.begin(header.zxid, is_local.then_some(header.lane));
        if self.staged.is_some() {
            self.adopt_staged(header.session, outcomes);
        }
    }

    pub(super) fn apply_in_multi(
        &mut self,
        header: &Header,
        change: Change,
        outcomes: &mut Outcomes,
    ) -> Result<(), Conflict> {
        let opcode = match change {
            Change::Create { opcode: OpCode::Create, .. } => OpCode::Create,
            Change::Create { .. } => OpCode::Create2,
            Change::Delete { .. } => OpCode::Delete,
            Change::SetData { .. } => OpCode::SetData,
            Change::Check { .. } => OpCode::Check,
            _ => return Err(Conflict),
        };
        outcomes.reply(|reply| MultiHeader::put_result(reply, opcode));
        self.apply_change(header, change, outcomes)
    }

    #[inline]
    pub(super) fn apply_change(
        &mut self,
        header: &Header,
        change: Change,
        outcomes: &mut Outcomes,
    ) -> Result<(), Conflict> {
        let Header { zxid, time, session, .. } = *header;
        match change {
            Change::SetData { path, data, version } => {
                let mut old_size = 0;
                let node =
                    self.tree.update(zxid, path, Body { data: Some(data), acl: None }, |meta| {
                        old_size = meta.data_size();
                        (meta.mzxid, meta.mtime, meta.version) = (zxid.0, time, version);
                    })?;
                outcomes.effect(Effect { event: EventType::DataChanged, path, acl: node.acl() });
                outcomes.reply(|reply| _ = reply.put(node.meta.stat()));
                let growth = node.meta.data_size() as i64 - old_size as i64;
                self.count_against_quota(zxid, path, 0, growth)?;
            }
            Change::Create { opcode, path, data, acl, owner, parent_cversion } => {
                let meta = Meta {
                    czxid: zxid.0,
                    mzxid: zxid.0,
                    pzxid: zxid.0,
                    ctime: time,
                    mtime: time,
                    owner,
                    ..Meta::default()
                };
                let meta = self.tree.insert(
                    zxid,
                    path,
                    meta,
                    Body { data: Some(data), acl: Some(acl) },
                )?;
                outcomes.effect(Effect { event: EventType::Created, path, acl });
                outcomes.reply(|reply| match opcode {
                    OpCode::Create => _ = reply.put(path),
                    _ => _ = reply.put(path).put(meta.stat()),
                });
                self.account_for(zxid, path, &meta, Some(parent_cversion), outcomes)?;
            }
            Change::Delete { path } => self.delete(zxid, path, outcomes)?,
            Change::SetAcl { path, acl, version } => {
                let body = Body { data: None, acl: Some(acl) };
                let node = self.tree.update(zxid, path, body, |meta| meta.aversion = version)?;
                outcomes.reply(|reply| _ = reply.put(node.meta.stat()));
            }
            Change::Check { .. } => {}
            Change::OpenSession { timeout_ms, password }
            | Change::UpgradeSession { timeout_ms, password } => {
                if let Change::OpenSession { .. } = change {
                    self.facts.last_session = session.0 << 8 >> 8;
                }
                self.tree.add_key(zxid, &hidden::session_key(session))?;
                self.store_session(
                    zxid,
                    Session { id: session, timeout_ms, password, generation: 0 },
                    outcomes,
                )?;
            }
            Change::ResumeSession { timeout_ms } => {
                let old = self.head().session(session).ok_or(Conflict)?;
                let generation = old.generation.wrapping_add(1) % LOCAL;
                outcomes.supersede(session);
                self.store_session(zxid, Session { timeout_ms, generation, ..old }, outcomes)?;
            }
            Change::CloseSession => self.close_session(zxid, session, outcomes)?,
            Change::NewEpoch { ensemble, config } => {
                self.start_epoch(header, ensemble, config, outcomes)?
            }
            Change::Reconfig { config } => {
                let stat = self.set_config(header, config, outcomes)?;
                outcomes.reply(|reply| _ = reply.put(config).put(stat));
            }
            Change::Failed { error } => outcomes.fail(error),
            Change::FailedMulti { operations, failed_at, error } => outcomes.reply(|reply| {
                let codes = [0, error as i32, ErrorCode::RuntimeInconsistency as i32];
                for index in 0..operations {
                    MultiHeader::put_error(
                        reply,
                        codes[(index.cmp(&failed_at) as isize + 1) as usize],
                    );
                }
                reply.put(MultiHeader::END);
            }),
            Change::Multi => return Err(Conflict),
        }
        Ok(())
    }

    fn delete(&mut self, zxid: Zxid, path: &[u8], outcomes: &mut Outcomes) -> Result<(), Conflict> {
        let node = self.tree.remove(zxid, path)?;
        outcomes.effect(Effect { event: EventType::Deleted, path, acl: node.acl() });
        let meta = node.meta;
        self.account_for(zxid, path, &meta, None, outcomes)
    }

    /// Brings parent, indexes and quotas in line with a node that was just deleted or, given its
    /// parent's new `cversion`, created.
    fn account_for(
        &mut self,
        zxid: Zxid,
        path: &[u8],
        node: &Meta,
        parent_cversion: Option<i32>,
        outcomes: &mut Outcomes,
    ) -> Result<(), Conflict> {
        let change = if parent_cversion.is_some() { 1 } else { -1 };
        let index_key = match node.lifetime() {
            Lifetime::Persistent => None,
            Lifetime::Container | Lifetime::Ttl { .. } => {
                Some(hidden::member_key(hidden::SWEPT, path))
            }
            Lifetime::Session(owner) => {
                self.facts.ephemerals = self.facts.ephemerals.wrapping_add_signed(change.into());
                Some(hidden::member_key(&hidden::session_key(owner), path))
            }
        };
        // Its slot arrives while the ancestors are brought in line.
        index_key.iter().for_each(|key| self.head().prefetch_absence(key));
        let (parent_path, _) = path::split(path).ok_or(Conflict)?;
        let parent = self.tree.update(zxid, parent_path, Body::default(), |meta| {
            meta.num_children += change;
            (meta.pzxid, meta.cversion) = (zxid.0, parent_cversion.unwrap_or(meta.cversion));
        })?;
        outcomes.effect(Effect {
            event: EventType::ChildrenChanged,
            path: parent_path,
            acl: parent.acl(),
        });
        for ancestor in counting_ancestors(parent_path) {
            self.tree.count_deeper(zxid, ancestor, change)?;
        }

        match index_key {
            Some(key) if change > 0 => self.tree.add_key(zxid, &key)?,
            Some(key) => self.tree.remove_key(zxid, &key)?,
            None => {}
        }
        self.account_in_quotas(zxid, path, node, change)
    }

    /// For a node that was just created (`change` 1) or deleted (-1).
    #[inline]
    pub(super) fn account_in_quotas(
        &mut self,
        zxid: Zxid,
        path: &[u8],
        node: &Meta,
        change: i32,
    ) -> Result<(), Conflict> {
        self.notice_quota_node(zxid, path, change)?;
        self.count_against_quota(
            zxid,
            path,
            change.into(),
            i64::from(change) * node.data_size() as i64,
        )
    }

    fn store_session(
        &mut self,
        zxid: Zxid,
        session: Session,
        outcomes: &mut Outcomes,
    ) -> Result<(), Conflict> {
        self.checked_session = None;
        outcomes.reply(|reply| _ = reply.put(session));
        self.tree.store(zxid, &hidden::session_key(session.id), session)
    }

    fn start_epoch(
        &mut self,
        header: &Header,
        ensemble: u64,
        config: &[u8],
        outcomes: &mut Outcomes,
    ) -> Result<(), Conflict> {
        let mut history = self.head().history();
        if history.ensemble == 0 {
            history.ensemble = ensemble;
        }
        history.epoch_ends.extend(self.undo.back().map(|before| before.facts.zxid));
        history.epoch_ends.drain(..history.epoch_ends.len().saturating_sub(EPOCH_ENDS_KEPT));
        self.tree.store(header.zxid, hidden::HISTORY, history)?;

        if self.config() != Some(config) {
            self.set_config(header, config, outcomes)?;
        }
        Ok(())
    }
}
