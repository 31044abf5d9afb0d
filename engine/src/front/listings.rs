//! A core's recent lists of children, as replies hold them.
//!
//! Making a list takes a cache miss for each child that changed since the snapshot, and everyone
//! who watches a parent asks for the same list at the same moment.

use ahash::AHashMap;
use bytes::Bytes;
use zabra_proto::path;

use crate::tree::{Node, View};

/// A shorter list is made as quickly as it is found.
pub(super) const MIN_CHILDREN: i32 = 16;
/// The latest list is kept even if it is larger.
const MAX_SIZE: usize = 8 << 20;
/// What the table takes for a list, besides its path.
const OVERHEAD: usize = 128;

struct Listing {
    /// The parent's `czxid` and `pzxid`. While both stay the same, so do its children.
    version: (u64, u64),
    names: Bytes,
}

#[derive(Default)]
pub(super) struct Listings {
    by_path: AHashMap<Box<[u8]>, Listing>,
    size: usize,
}

impl Listings {
    /// The children of `parent`, which is the node at `path` in `view`.
    pub fn of(&mut self, view: View, path: &[u8], parent: &Node) -> &Bytes {
        let path = if path.is_empty() { path::ROOT } else { path };
        let version = (parent.meta.czxid, parent.meta.pzxid);
        if self.by_path.get(path).is_none_or(|listing| listing.version != version) {
            let mut names = Vec::with_capacity(self.forget(path));
            view.put_children(path, &mut names);
            names.shrink_to_fit();
            let size = path.len() + names.len() + OVERHEAD;
            if self.size + size > MAX_SIZE {
                *self = Listings::default();
            }
            self.size += size;
            self.by_path.insert(path.into(), Listing { version, names: names.into() });
        }
        &self.by_path[path].names
    }

    /// Returns the length of the list that it held.
    fn forget(&mut self, path: &[u8]) -> usize {
        let Some(Listing { names, .. }) = self.by_path.remove(path) else { return 0 };
        self.size -= path.len() + names.len() + OVERHEAD;
        names.len()
    }
}
