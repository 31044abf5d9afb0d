//! Reading the tree as of one zxid.

use std::sync::Arc;

use ahash::AHashSet;
use zabra_proto::jute::{Put, Reader};
use zabra_proto::{Zxid, path};

use super::cache::prefetch;
use super::lookahead::PREFETCH_GROUP;
use super::node::Node;
use super::overlay::{Found, Overlay};
use crate::snapshot::Snapshot;

/// Overlays, newest first, over a snapshot. There is a second overlay while a snapshot is written.
#[derive(Clone)]
pub struct Layers {
    pub(super) overlays: Vec<Arc<Overlay>>,
    pub(super) base: Option<Arc<Snapshot>>,
}

/// The tree as of one zxid.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub(super) overlays: &'a [Arc<Overlay>],
    pub(super) base: Option<&'a Snapshot>,
    zxid: Zxid,
}

impl<'a> View<'a> {
    /// # Safety
    /// For all of `'a`, no version that is visible at `zxid` is freed or popped.
    #[inline]
    pub(super) unsafe fn new(layers: &'a Layers, zxid: Zxid) -> View<'a> {
        View { overlays: &layers.overlays, base: layers.base.as_deref(), zxid }
    }

    /// The same without the newest overlay.
    #[inline]
    pub(super) fn below(self) -> View<'a> {
        View { overlays: &self.overlays[1..], ..self }
    }

    /// The node that a client means by `path`. As in ZooKeeper, the empty path finds the root.
    #[inline]
    pub fn node(&self, path: &[u8]) -> Option<Node<'a>> {
        match path.first() {
            Some(b'/') => self.get(path),
            Some(_) => None,
            None => self.get(path::ROOT),
        }
    }

    /// Looks up any key, those hidden from clients included.
    #[inline]
    pub(crate) fn get(&self, key: &[u8]) -> Option<Node<'a>> {
        match self.in_overlays(key) {
            Found::Node(node) => Some(node),
            Found::Deleted => None,
            Found::Unchanged => Some(self.base?.get(key)?.node),
        }
    }

    #[inline]
    fn in_overlays(&self, key: &[u8]) -> Found<'a> {
        for overlay in self.overlays {
            // SAFETY: promised to `new`.
            match overlay.entry(key).map(|entry| unsafe { entry.at(self.zxid) }) {
                None | Some(Found::Unchanged) => {}
                Some(found) => return found,
            }
        }
        Found::Unchanged
    }

    /// Appends the names of the children of `key` as jute strings, without a count.
    pub fn put_children(&self, key: &[u8], out: &mut Vec<u8>) {
        let in_base = self.base.and_then(|base| base.get(key));
        self.merge_children(key, in_base.map_or(&[], |record| record.children), out);
    }

    fn merge_children(&self, key: &[u8], in_base: &[u8], out: &mut Vec<u8>) {
        let name_starts = if key == path::ROOT { 1 } else { key.len() + 1 };
        let mut removed = None::<AHashSet<&[u8]>>;
        for entry in self.overlays.iter().filter_map(|overlay| overlay.entry(key)) {
            // SAFETY: promised to `new`.
            for (child, added) in unsafe { entry.child_changes(self.zxid) } {
                let name = &child[name_starts..];
                if !added {
                    removed.get_or_insert_default().insert(name);
                } else if !removed.as_ref().is_some_and(|removed| removed.contains(name)) {
                    out.put(name);
                }
            }
        }
        match removed {
            None => out.extend_from_slice(in_base),
            Some(removed) => {
                names(in_base)
                    .filter(|name| !removed.contains(name))
                    .for_each(|name| _ = out.put(name));
            }
        }
    }

    /// The names of the children of `key`.
    pub fn children(&self, key: &[u8]) -> Vec<Vec<u8>> {
        let mut encoded = Vec::new();
        self.put_children(key, &mut encoded);
        names(&encoded).map(<[u8]>::to_vec).collect()
    }

    /// Visits the node at `path` and every node below it, parents first.
    pub fn walk(&self, path: &[u8], mut visit: impl FnMut(&[u8], Node<'a>)) {
        let (mut parents, mut encoded, mut child) = (Vec::new(), Vec::new(), Vec::new());
        let mut enter = |path: &[u8], parents: &mut Vec<Vec<u8>>| {
            let Some(node) = self.get(path) else { return };
            visit(path, node);
            if node.meta.num_children > 0 {
                parents.push(path.to_vec());
            }
        };
        enter(path, &mut parents);
        while let Some(parent) = parents.pop() {
            encoded.clear();
            self.put_children(&parent, &mut encoded);
            // An empty name would make the root its own child.
            for name in names(&encoded).filter(|name| !name.is_empty()) {
                child.clone_from(&parent);
                child.extend((parent != path::ROOT).then_some(b'/'));
                child.extend_from_slice(name);
                enter(&child, &mut parents);
            }
        }
    }

    /// By visiting them all.
    pub fn count_descendants(&self, path: &[u8]) -> usize {
        let mut count = 0;
        self.walk(path, |_, node| count += node.meta.num_children as usize);
        count
    }

    /// Visits every key of a view with one overlay, with its node and its encoded children.
    pub(super) fn scan<E>(
        &self,
        mut visit: impl FnMut(&[u8], Node, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let [overlay] = self.overlays else { panic!("only a frozen tree is scanned") };
        let mut children = Vec::new();
        let mut merge_and_visit = |key: &[u8], node: Node, in_base: &[u8]| {
            children.clear();
            if node.meta.num_children > 0 {
                self.merge_children(key, in_base, &mut children);
            }
            visit(key, node, &children)
        };
        let mut records = self.base.into_iter().flat_map(Snapshot::records).peekable();
        let mut group = Vec::with_capacity(PREFETCH_GROUP);
        while records.peek().is_some() {
            group.extend(records.by_ref().take(PREFETCH_GROUP));
            View { base: None, ..*self }.prefetch(group.iter().map(|record| record.key));
            for record in group.drain(..) {
                match self.in_overlays(record.key) {
                    Found::Node(node) => merge_and_visit(record.key, node, record.children)?,
                    Found::Unchanged => merge_and_visit(record.key, record.node, record.children)?,
                    Found::Deleted => {}
                }
            }
        }
        // An entry is asked for well ahead, and its version once the entry has come.
        let mut far = overlay.table.iter().skip(PREFETCH_GROUP);
        let mut near = overlay.table.iter().skip(PREFETCH_GROUP / 2);
        for entry in overlay.table.iter() {
            far.next().inspect(|&entry| prefetch(std::ptr::from_ref(entry).cast(), 2));
            near.next().inspect(|entry| entry.prefetch_newest());
            // SAFETY: promised to `new`.
            if let Some(node) = unsafe { entry.added_at(self.zxid) } {
                merge_and_visit(entry.key(), node, &[])?;
            }
        }
        Ok(())
    }
}

/// The names in an encoded list of children.
pub fn names(encoded: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut reader = Reader::new(encoded);
    std::iter::from_fn(move || reader.get().ok())
}
