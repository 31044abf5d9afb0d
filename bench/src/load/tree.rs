//! The nodes that a load works on, and what the server must say about them.
//!
//! A node's value follows from its number and its version, so all that we remember of a node is
//! two bytes of version. The whole model stays in the CPU's cache.

use anyhow::Result;
use zabra_proto::{Acl, AclList, Create, Identity, OPEN_ACL, Op, OpCode, Request, perms};

use crate::client::Client;
use crate::interrupt;
use crate::workload::Shape;

/// One state of one node.
#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub key: u32,
    /// The low bits of the version.
    pub version: u16,
}

pub struct Tree {
    pub root: String,
    pub shape: Shape,
    pub values: Values,
    /// Each node's version once all requests issued so far have taken effect.
    versions: Vec<u16>,
}

impl Tree {
    pub fn new(root: &str, shape: Shape) -> Tree {
        let (values, versions) = (Values::new(shape.value_size), vec![0; shape.nodes as usize]);
        Tree { root: root.into(), shape, values, versions }
    }

    /// Whether the same nodes would do for `other`.
    pub fn fits(&self, other: &Tree) -> bool {
        let nodes = |Shape { nodes, value_size, depth, name_length, is_guarded, .. }| {
            (nodes, value_size, depth, name_length, is_guarded)
        };
        nodes(self.shape) == nodes(other.shape)
    }

    pub fn nodes(&self) -> u32 {
        self.versions.len() as u32
    }

    /// The parent of the nodes.
    pub fn parent(&self) -> String {
        self.root.clone() + &"/n".repeat(self.shape.depth as usize)
    }

    /// The root, the parent, and all between them.
    fn lineage(&self) -> impl DoubleEndedIterator<Item = String> {
        (0..=self.shape.depth as usize).map(|depth| self.root.clone() + &"/n".repeat(depth))
    }

    pub fn node_path(&self) -> NumberedPath {
        let padding = "-".repeat(self.shape.name_length as usize - 8);
        NumberedPath(format!("{}/{padding}00000000", self.parent()).into_bytes())
    }

    /// Gives a session the identity that guarded nodes ask for.
    pub fn admit(&self, client: &mut Client) -> Result<()> {
        if self.shape.is_guarded {
            client.call(Request::Auth { scheme: b"digest", credentials: b"bench:secret" })?;
        }
        Ok(())
    }

    /// The parent of whatever else a single run needs or makes.
    pub fn scratch(&self) -> String {
        format!("{}/s", self.root)
    }

    #[inline]
    pub fn read(&self, key: u32) -> Node {
        Node { key, version: self.versions[key as usize] }
    }

    #[inline]
    pub fn write(&mut self, key: u32) -> Node {
        let version = &mut self.versions[key as usize];
        *version = version.wrapping_add(1);
        Node { key, version: *version }
    }

    pub fn plant(&self, client: &mut Client) -> Result<()> {
        // ZooKeeper keeps its last 500 transactions in memory, so large multis would inflate it.
        let batch = (4096 / (self.values.size + 100)).max(1);
        let (mut path, mut encoded) = (self.node_path(), Vec::new());
        self.lineage().try_for_each(|ancestor| client.create(&ancestor))?;
        self.admit(client)?;
        let mine = [Acl { perms: perms::ALL, who: Identity { scheme: b"auth", id: b"" } }];
        let acl = if self.shape.is_guarded { AclList::build(&mut encoded, mine) } else { OPEN_ACL };
        for first in (0..self.nodes()).step_by(batch * 1000) {
            interrupt::check()?;
            let nodes: Vec<_> = (first..self.nodes())
                .take(batch * 1000)
                .map(|key| (path.of(key).to_vec(), self.values.of(self.read(key))))
                .collect();
            client.apply(&nodes, batch, |(path, value)| {
                let (opcode, data) = (OpCode::Create, Some(*value));
                Op::Create(Create { opcode, path, data, acl, flags: 0, ttl_ms: -1 })
            })?;
        }
        Ok(())
    }

    /// Deletes the root and the nodes under it.
    pub fn remove(&self, client: &mut Client) -> Result<()> {
        client.sync()?;
        self.lineage().rev().try_for_each(|parent| client.delete_family(&parent).map(drop))
    }
}

/// Every value is a window on one run of random bytes, and each write moves it on by a byte.
pub struct Values {
    random: Vec<u8>,
    pub size: usize,
}

impl Values {
    /// Divides 2^16, so that the low bits of a version are enough.
    const WINDOWS: usize = 1 << 13;

    fn new(size: u32) -> Values {
        let mut random = vec![0; Self::WINDOWS + size as usize];
        fastrand::Rng::with_seed(1).fill(&mut random);
        Values { random, size: size as usize }
    }

    #[inline]
    pub fn of(&self, node: Node) -> &[u8] {
        let start = (scramble(node.key.into()) >> 48) as usize + usize::from(node.version);
        &self.random[start % Self::WINDOWS..][..self.size]
    }
}

/// A path that ends in eight hexadecimal digits, which are rewritten in place.
#[derive(Clone)]
pub struct NumberedPath(Vec<u8>);

impl NumberedPath {
    pub fn under(parent: &str) -> NumberedPath {
        NumberedPath(format!("{parent}/00000000").into_bytes())
    }

    #[inline]
    pub fn of(&mut self, number: u32) -> &[u8] {
        *self.0.last_chunk_mut().expect("a path ends in a name") = name(number);
        &self.0
    }
}

#[inline]
pub fn name(number: u32) -> [u8; 8] {
    std::array::from_fn(|digit| b"0123456789abcdef"[(number >> (28 - 4 * digit)) as usize & 15])
}

/// The sum of these identifies a set of names, whatever their order.
#[inline]
pub fn fingerprint(name: [u8; 8]) -> u64 {
    let mixed = scramble(u64::from_be_bytes(name));
    scramble(mixed ^ mixed >> 32)
}

#[inline]
fn scramble(number: u64) -> u64 {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
