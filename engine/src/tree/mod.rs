//! The tree: a mapped snapshot under an overlay of versions, with one writer and many readers.
//!
//! The writer pushes versions as it orders transactions, above the commit mark, and can take them
//! back. Each reader sees the tree as of its own cursor, at or below the mark. To take a snapshot,
//! the writer freezes the overlay and starts another; the finished file then replaces both the
//! frozen overlay and the old base.
//!
//! All of the engine's `unsafe` is in this module, behind an interface that is safe.
#![allow(unsafe_code)]

mod arena;
mod cache;
mod candidates;
mod lookahead;
#[cfg(all(test, loom))]
mod loom_tests;
mod node;
mod overlay;
mod reader;
mod sync;
mod table;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(all(test, not(loom)))]
mod tests;
mod version;
mod view;
mod writer;

use std::sync::Arc;

use zabra_proto::{Zxid, record};

pub(crate) use cache::prefetch;
pub use candidates::Candidates;
pub use lookahead::{Lookahead, PREFETCH_GROUP};
pub(crate) use node::{KeyHash, LeafMeta, body_hash};
pub use node::{Lifetime, Meta, Node};
use reader::{Announced, Shared};
pub use reader::{CommitMark, Reader};
use version::Draft;
pub use view::{Layers, View, names};
use writer::Writer;

use crate::snapshot::Snapshot;

/// How many versions one pruning frees, beyond keeping up with those pushed since the last.
const PRUNED_AT_ONCE: u64 = 16 << 10;

/// Sums over the whole tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub digest: u64,
    /// All keys, those hidden from clients included.
    pub keys: u64,
    /// The nodes that clients see.
    pub nodes: u64,
    /// The length of their paths and data.
    pub bytes: u64,
}
record!(Totals { digest, keys, nodes, bytes });

impl Totals {
    /// Counts a node in (`sign` 1) or out (-1).
    #[inline]
    pub(crate) fn count(&mut self, sign: i64, key: &[u8], key_hash: KeyHash, meta: &Meta) {
        let add = |total: &mut u64, amount: u64| {
            *total = total.wrapping_add(amount.wrapping_mul(sign as u64))
        };
        add(&mut self.digest, meta.digest(key_hash));
        add(&mut self.keys, 1);
        if key.starts_with(b"/") {
            add(&mut self.nodes, 1);
            add(&mut self.bytes, (key.len() + meta.data_size()) as u64);
        }
    }
}

/// A point that the tree can be rolled back to.
#[derive(Clone, Copy, Debug)]
pub struct Savepoint {
    pushed: u64,
    pub totals: Totals,
}

/// A change named a key that is absent, or created one that is present.
#[derive(Debug, PartialEq, Eq)]
pub struct Conflict;

/// The parts of a node's body to replace.
#[derive(Clone, Copy, Default)]
pub struct Body<'a> {
    pub data: Option<Option<&'a [u8]>>,
    pub acl: Option<&'a [u8]>,
}

/// The writer's handle on the tree.
pub struct Tree {
    active: Writer,
    frozen: Option<Writer>,
    layers: Arc<Layers>,
    /// Earlier layers, kept so that no reader is ever the one to free them.
    retired: Vec<Arc<Layers>>,
    shared: Arc<Shared>,
    cursors: Vec<Arc<Announced>>,
    totals: Totals,
    pushed: u64,
    pushed_at_pruning: u64,
    is_pruned: bool,
    committed: Zxid,
}

impl Tree {
    pub fn new(base: Option<Arc<Snapshot>>) -> Tree {
        let (committed, totals) =
            base.as_ref().map(|base| (base.zxid(), base.totals())).unwrap_or_default();
        let active = Writer::new();
        let layers = Arc::new(Layers { overlays: vec![active.overlay.clone()], base });
        let shared = Arc::new(Shared::new(layers.clone(), committed));
        let (retired, cursors) = Default::default();
        Tree {
            active,
            frozen: None,
            layers,
            retired,
            shared,
            cursors,
            totals,
            pushed: 0,
            pushed_at_pruning: 0,
            is_pruned: true,
            committed,
        }
    }

    /// A reader whose cursor starts at the last commit.
    pub fn reader(&mut self) -> Reader {
        let (reader, cursor) = Reader::new(self.shared.clone(), self.committed);
        // The monitor's readers come and go.
        self.cursors.retain(|cursor| cursor.get() != Zxid(u64::MAX));
        self.cursors.push(cursor);
        reader
    }

    /// The tree with every change so far, committed or not.
    #[inline]
    pub fn head(&self) -> View<'_> {
        // SAFETY: freeing and popping both need `&mut self`.
        unsafe { View::new(&self.layers, Zxid(u64::MAX)) }
    }

    pub fn candidates(&self, key: &[u8]) -> Candidates {
        Candidates::new(self.layers.clone(), key)
    }

    /// The tree at the commit mark, or at a later transaction.
    pub fn as_of(&self, zxid: Zxid) -> View<'_> {
        assert!(zxid >= self.committed, "versions at {zxid} may have been freed");
        // SAFETY: as for `head`, and nothing visible from the commit mark on has been freed.
        unsafe { View::new(&self.layers, zxid) }
    }

    pub fn totals(&self) -> Totals {
        self.totals
    }

    pub fn base(&self) -> Option<&Arc<Snapshot>> {
        self.layers.base.as_ref()
    }

    /// The memory that a snapshot would give back.
    pub fn overlay_size(&self) -> usize {
        self.active.size()
    }

    /// Adds a node. The caller keeps its parent's `num_children` true.
    #[inline]
    pub fn insert(
        &mut self,
        zxid: Zxid,
        key: &[u8],
        meta: Meta,
        body: Body,
    ) -> Result<Meta, Conflict> {
        // Empty rather than absent, so that the length and the hash are worked out.
        let body = Body { data: body.data.or(Some(Some(&[]))), ..body };
        let node = self.push(zxid, key, |old| match old {
            Some(_) => Err(Conflict),
            None => Ok(Some(draft(Node { meta, body: &[], holder: None }, body))),
        })?;
        Ok(node.ok_or(Conflict)?.meta)
    }

    #[inline]
    pub fn update<'a>(
        &'a mut self,
        zxid: Zxid,
        key: &[u8],
        body: Body<'a>,
        edit: impl FnOnce(&mut Meta),
    ) -> Result<Node<'a>, Conflict> {
        let node = self.push(zxid, key, |old| {
            let mut node = old.ok_or(Conflict)?;
            edit(&mut node.meta);
            Ok(Some(draft(node, body)))
        });
        node?.ok_or(Conflict)
    }

    /// Removes a node that has no children, and returns it as it was.
    pub fn remove(&mut self, zxid: Zxid, key: &[u8]) -> Result<Node<'_>, Conflict> {
        let mut removed = None;
        self.push(zxid, key, |old| {
            removed = old.filter(|node| node.meta.num_children == 0);
            removed.map(|_| None).ok_or(Conflict)
        })?;
        removed.ok_or(Conflict)
    }

    #[inline]
    fn push<'a>(
        &'a mut self,
        zxid: Zxid,
        key: &[u8],
        edit: impl FnOnce(Option<Node<'a>>) -> Result<Option<Draft<'a>>, Conflict>,
    ) -> Result<Option<Node<'a>>, Conflict> {
        // The first nodes of a new tree are at zxid zero, and are added before it has readers.
        assert!(zxid > self.committed || self.cursors.is_empty(), "{zxid} is already committed");
        // SAFETY: `self` is borrowed for all of `'a`, and pushing frees and pops nothing.
        let below = unsafe { View::new(&self.layers, Zxid(u64::MAX)) }.below();
        let (totals, key_hash) = (&mut self.totals, KeyHash::of(key));
        let node = self.active.push(
            zxid,
            key,
            || below.get(key),
            |old| {
                let new = edit(old)?;
                old.inspect(|old| totals.count(-1, key, key_hash, &old.meta));
                new.as_ref().inspect(|new| totals.count(1, key, key_hash, &new.meta));
                Ok::<_, Conflict>(new)
            },
        )?;
        self.pushed += 1;
        Ok(node)
    }

    #[inline]
    pub fn savepoint(&self) -> Savepoint {
        Savepoint { pushed: self.pushed, totals: self.totals }
    }

    /// Takes back every change since `savepoint`. None of them may be committed.
    pub fn roll_back(&mut self, savepoint: Savepoint) {
        while self.pushed > savepoint.pushed {
            let writer = match &mut self.frozen {
                Some(frozen) if self.active.is_settled() => frozen,
                _ => &mut self.active,
            };
            assert!(
                writer.latest() > Some(self.committed),
                "a committed change cannot be taken back"
            );
            // SAFETY: just checked.
            unsafe { writer.pop() };
            self.pushed -= 1;
        }
        self.totals = savepoint.totals;
    }

    /// Declares everything up to `zxid` final.
    pub fn commit(&mut self, zxid: Zxid) -> CommitMark {
        assert!(zxid >= self.committed, "the commit mark cannot fall to {zxid}");
        self.committed = zxid;
        CommitMark { shared: self.shared.clone(), zxid }
    }

    /// Frees the versions that every reader has left behind, or a part if they are very many.
    pub fn prune(&mut self) {
        let horizon =
            self.cursors.iter().map(|cursor| cursor.get()).fold(self.committed, Zxid::min);
        let before = std::mem::replace(&mut self.pushed_at_pruning, self.pushed);
        let mut budget = PRUNED_AT_ONCE + self.pushed.saturating_sub(before);
        for writer in self.frozen.iter_mut().chain([&mut self.active]) {
            // SAFETY: it is the lowest announced cursor, and committed. A later reader starts at
            // the commit mark.
            unsafe { writer.prune(horizon, &mut budget) };
        }
        self.is_pruned = budget > 0;
    }

    /// Whether the last pruning freed all that it could.
    pub fn is_pruned(&self) -> bool {
        self.is_pruned
    }

    /// Sets the changes so far aside for a snapshot. Later ones go to a new overlay.
    pub fn freeze(&mut self) {
        assert!(self.frozen.is_none(), "one snapshot at a time");
        let frozen = std::mem::replace(&mut self.active, Writer::new());
        let overlays = vec![self.active.overlay.clone(), frozen.overlay.clone()];
        self.frozen = Some(frozen);
        self.replace_layers(Layers { overlays, base: self.layers.base.clone() });
    }

    /// The tree as it was frozen, once that is committed and every reader has passed it.
    pub fn frozen(&self) -> Option<Frozen> {
        let overlay = self.frozen.as_ref().filter(|frozen| frozen.is_settled())?.overlay.clone();
        Some(Frozen(Layers { overlays: vec![overlay], base: self.layers.base.clone() }))
    }

    /// Puts the snapshot written from [`Tree::frozen`] in place of what it was written from.
    pub fn rebase(&mut self, base: Arc<Snapshot>) {
        assert!(self.frozen.take().is_some_and(|frozen| frozen.is_settled()), "nothing was frozen");
        self.replace_layers(Layers {
            overlays: vec![self.active.overlay.clone()],
            base: Some(base),
        });
    }

    fn replace_layers(&mut self, layers: Layers) {
        self.retired.push(std::mem::replace(&mut self.layers, Arc::new(layers)));
        self.shared.replace_layers(self.layers.clone());
    }

    /// Whether a reader may still hold replaced layers. It lets go when it next loads the mark.
    pub fn has_retired_layers(&self) -> bool {
        !self.retired.is_empty()
    }

    /// Replaced layers that no reader holds. They are slow to drop, so do that elsewhere.
    pub fn take_garbage(&mut self) -> Vec<Arc<Layers>> {
        self.retired.extract_if(.., |layers| Arc::strong_count(layers) == 1).collect()
    }
}

#[inline]
fn draft<'a>(node: Node<'a>, body: Body<'a>) -> Draft<'a> {
    let mut meta = node.meta;
    let (data, acl) =
        (body.data.unwrap_or_else(|| node.data()), body.acl.unwrap_or_else(|| node.acl()));
    let unchanged = body.data.is_none() && body.acl.is_none();
    if !unchanged {
        meta.data_length = data.map_or(-1, |data| data.len() as i32);
        meta.body_hash = body_hash(data.unwrap_or_default(), acl);
    }
    // A snapshot's mapping is not shared this way, or it would outlive its replacement.
    let body = node.holder.filter(|holder| unchanged && holder.len() == node.body.len());
    Draft { meta, data: data.unwrap_or_default(), acl, body }
}

/// The tree at one committed zxid, unchanging, for the snapshot writer's thread.
#[derive(Clone)]
pub struct Frozen(Layers);

impl Frozen {
    pub(crate) fn base(&self) -> Option<&Snapshot> {
        self.0.base.as_deref()
    }

    /// Visits every key, with its node and its encoded children.
    pub(crate) fn scan<E>(
        &self,
        visit: impl FnMut(&[u8], Node, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        // SAFETY: the overlay is settled and takes no pushes, so its chains never change again.
        unsafe { View::new(&self.0, Zxid(u64::MAX)) }.scan(visit)
    }
}
