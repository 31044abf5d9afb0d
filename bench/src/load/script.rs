//! Makes the requests of one connection.
//!
//! The nodes are dealt out among the connections, and each picks from its own. Since a
//! session's requests take effect in order, every version in every reply is known in advance.

use zabra_proto::jute::List;
use zabra_proto::{
    Create, CreateMode, Multi, OPEN_ACL, Op, OpCode, Read, ReadOp, Request, SetWatches, Write,
};

use super::check::{Checker, Expect};
use super::tree::{self, Node, NumberedPath, Tree};
use crate::workload::Operation;

/// Operations in a multi or multiRead, and paths in a setWatches2.
const PARTS: usize = 10;
pub const CHILDREN: u32 = 1000;
pub const EPHEMERALS: usize = 10;
/// A persistent watch, as addWatch calls it and as checkWatches and removeWatches do.
pub const PERSISTENT_MODE: i32 = 0;
const PERSISTENT_KIND: i32 = 4;
/// Long enough that no node expires during a run.
const TTL_MS: i64 = 24 * 3600 * 1000;

/// The numbers that belong to connection `index` of `connections`.
#[derive(Clone, Copy)]
pub struct Share {
    pub index: u32,
    pub connections: u32,
}

impl Share {
    #[inline]
    pub fn nth(self, n: u32) -> u32 {
        self.index + n * self.connections
    }

    pub fn below(self, limit: u32) -> impl ExactSizeIterator<Item = u32> {
        (self.index..limit).step_by(self.connections as usize)
    }

    pub fn ephemerals(self) -> impl Iterator<Item = u32> {
        (0..EPHEMERALS as u32).map(move |n| self.nth(n))
    }
}

/// Draws the keys of a share.
struct Keys {
    share: Share,
    count: u32,
    is_skewed: bool,
    random: fastrand::Rng,
}

impl Keys {
    #[inline]
    fn any(&mut self) -> u32 {
        self.share.nth(match self.is_skewed {
            // A hundredth of the keys get over half of the requests.
            true => (self.random.f64().powi(8) * f64::from(self.count)) as u32,
            false => self.random.u32(..self.count),
        })
    }
}

pub struct Script {
    operation: Operation,
    keys: Keys,
    issued: u32,
    /// The key of the watch that was added last.
    watched: u32,
    /// The sum of the fingerprints of the names that a listing must hold.
    listing: u64,
    paths: [NumberedPath; PARTS],
    new_path: NumberedPath,
    parent: String,
    scratch: String,
    encoded_parts: [Vec<u8>; 2],
}

impl Script {
    pub fn new(operation: Operation, share: Share, tree: &Tree) -> Script {
        let count = share.below(tree.nodes()).len() as u32;
        let listed: Vec<u32> = match operation {
            Operation::Children => (0..CHILDREN).collect(),
            Operation::AllChildren => (0..tree.nodes()).collect(),
            _ => share.ephemerals().collect(),
        };
        let fingerprints = listed.into_iter().map(tree::name).map(tree::fingerprint);
        Script {
            operation,
            keys: Keys {
                share,
                count,
                is_skewed: tree.shape.is_skewed,
                random: fastrand::Rng::new(),
            },
            issued: 0,
            watched: 0,
            listing: fingerprints.fold(0, u64::wrapping_add),
            paths: std::array::from_fn(|_| tree.node_path()),
            new_path: NumberedPath::under(&tree.scratch()),
            parent: tree.parent(),
            scratch: tree.scratch(),
            encoded_parts: Default::default(),
        }
    }

    /// Only a scan has an end.
    #[inline]
    pub fn is_finished(&self) -> bool {
        matches!(self.operation, Operation::Scan) && self.issued == self.keys.count
    }

    /// Appends the next request to `out`, and tells `checker` what to expect of it.
    #[inline]
    pub fn issue(&mut self, due: u64, tree: &mut Tree, checker: &mut Checker, out: &mut Vec<u8>) {
        match self.operation {
            Operation::Mix(reads) if reads == 100 || self.keys.random.u32(..100) < reads => {
                let key = self.keys.any();
                let xid = checker.expect(due, Expect::Data(tree.read(key)));
                get_data(self.paths[0].of(key)).encode(xid, out);
            }
            Operation::Mix(_) | Operation::WriteAmidWatches(_) | Operation::WriteAmidQuotas => {
                let node = tree.write(self.keys.any());
                let write = set_data(self.paths[0].of(node.key), tree.values.of(node));
                let xid = checker.expect(due, Expect::Written(node));
                Request::Write(Write::One(write)).encode(xid, out);
            }
            _ => {
                let (request, expect) = self.rarer(tree, checker);
                request.encode(checker.expect(due, expect), out);
            }
        }
        self.issued = self.issued.wrapping_add(1);
    }

    /// Apart from `issue`, to keep the common path short.
    #[inline(never)]
    fn rarer<'a>(&'a mut self, tree: &'a mut Tree, checker: &mut Checker) -> (Request<'a>, Expect) {
        let Script { keys, paths, encoded_parts: [parts, more_parts], .. } = self;
        let (read, expect) = match self.operation {
            Operation::Mix(_) | Operation::WriteAmidWatches(_) | Operation::WriteAmidQuotas => {
                unreachable!("`issue` handles these")
            }
            Operation::Scan => {
                let key = keys.share.nth(self.issued);
                return (get_data(paths[0].of(key)), Expect::Data(tree.read(key)));
            }
            Operation::Create(mode) => {
                return create(mode, keys.share.nth(self.issued), &mut self.new_path, tree);
            }
            Operation::Multi => {
                let nodes = [(); PARTS].map(|()| tree.write(keys.any()));
                let ops = paths.iter_mut().zip(nodes).map(|(path, node)| {
                    checker.expect_part(node);
                    set_data(path.of(node.key), tree.values.of(node))
                });
                let expect = Expect::Multi { opcode: OpCode::SetData, parts: PARTS as u32 };
                return (Request::Write(Write::Multi(Multi::build(parts, ops))), expect);
            }
            Operation::Sync => {
                return (Request::Sync { path: Some(tree.root.as_bytes()) }, Expect::RootPath);
            }
            Operation::MultiRead => {
                let ops = paths.iter_mut().map(|path| {
                    let key = keys.any();
                    checker.expect_part(tree.read(key));
                    ReadOp { opcode: OpCode::GetData, path: path.of(key) }
                });
                let expect = Expect::Multi { opcode: OpCode::GetData, parts: PARTS as u32 };
                (Read::Multi(Multi::build(parts, ops)), expect)
            }
            Operation::Children => (
                Read::GetChildren { path: self.scratch.as_bytes(), watch: false, with_stat: false },
                Expect::Names(self.listing),
            ),
            Operation::AllChildren => (
                Read::GetChildren { path: self.parent.as_bytes(), watch: false, with_stat: false },
                Expect::Names(self.listing),
            ),
            Operation::Exists => {
                let key = keys.any();
                (
                    Read::Exists { path: paths[0].of(key), watch: false },
                    Expect::Stat(tree.read(key)),
                )
            }
            Operation::Ephemerals => (
                Read::GetEphemerals { prefix: self.scratch.as_bytes() },
                Expect::Names(self.listing),
            ),
            Operation::AllChildrenNumber => (
                Read::GetAllChildrenNumber { path: self.parent.as_bytes() },
                Expect::Number(tree.nodes() as i32),
            ),
            Operation::WhoAmI => (Read::WhoAmI, Expect::Identities),
            Operation::AddAndRemoveWatch if self.issued.is_multiple_of(2) => {
                self.watched = keys.any();
                let path = paths[0].of(self.watched);
                (Read::AddWatch { path, mode: PERSISTENT_MODE }, Expect::Number(0))
            }
            Operation::AddAndRemoveWatch => {
                let path = paths[0].of(self.watched);
                (Read::RemoveWatches { path, kind: PERSISTENT_KIND }, Expect::Nothing)
            }
            Operation::CheckWatches => {
                let path = self.scratch.as_bytes();
                (Read::CheckWatches { path, kind: PERSISTENT_KIND }, Expect::Nothing)
            }
            Operation::SetWatches => {
                let mut paths = paths.iter_mut().map(|path| path.of(keys.any()));
                let watches = SetWatches {
                    since: checker.last_zxid(),
                    data: List::build(parts, paths.by_ref().take(PARTS / 2)),
                    exist: List::EMPTY,
                    child: List::EMPTY,
                    lasting: Some([List::build(more_parts, paths), List::EMPTY]),
                };
                (Read::SetWatches(watches), Expect::Nothing)
            }
        };
        (Request::Read(read), expect)
    }
}

#[inline(always)]
pub fn get_data(path: &[u8]) -> Request<'_> {
    Request::Read(Read::GetData { path, watch: false })
}

#[inline(always)]
pub fn set_data<'a>(path: &'a [u8], value: &'a [u8]) -> Op<'a> {
    Op::SetData { path, data: Some(value), version: -1 }
}

fn create<'a>(
    mode: CreateMode,
    number: u32,
    path: &'a mut NumberedPath,
    tree: &'a Tree,
) -> (Request<'a>, Expect) {
    let (opcode, ttl_ms) = match mode {
        CreateMode::Container => (OpCode::CreateContainer, -1),
        _ if mode.has_ttl() => (OpCode::CreateTtl, TTL_MS),
        _ => (OpCode::Create, -1),
    };
    let (path, expect) = if mode.is_sequential() {
        (path.of(0), Expect::Sequential)
    } else {
        (path.of(number), Expect::Created { number, with_stat: opcode != OpCode::Create })
    };
    let data = Some(tree.values.of(Node { key: number, version: 0 }));
    let create = Create { opcode, path, data, acl: OPEN_ACL, flags: mode as i32, ttl_ms };
    (Request::Write(Write::One(Op::Create(create))), expect)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_cover_every_key_once() {
        let shares = (0..3).map(|index| Share { index, connections: 3 });
        let mut keys: Vec<_> = shares.flat_map(|share| share.below(10)).collect();
        keys.sort();
        assert_eq!(keys, Vec::from_iter(0..10));
    }
}
