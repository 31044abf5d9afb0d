//! Counting the nodes below a node without visiting them, which would stall a core.

use zabra_proto::{Zxid, path};

use crate::tree::{Body, Conflict, Tree, View};

/// Only nodes down to this depth keep a count, which bounds what a create or a delete costs.
const COUNTED_DEPTH: usize = 8;

/// The nodes that count the children of `parent` among their
/// [deeper descendants](crate::tree::Meta::deeper).
pub(super) fn counting_ancestors(parent: &[u8]) -> impl Iterator<Item = &[u8]> {
    let slashes = (0..parent.len()).filter(move |&at| parent[at] == b'/' && parent != path::ROOT);
    slashes.take(COUNTED_DEPTH + 1).map(|at| &parent[..at.max(1)])
}

impl Tree {
    pub(super) fn count_deeper(
        &mut self,
        zxid: Zxid,
        ancestor: &[u8],
        change: i32,
    ) -> Result<(), Conflict> {
        self.update(zxid, ancestor, Body::default(), |meta| meta.deeper += change).map(drop)
    }
}

impl View<'_> {
    /// Whether [`View::descendants`] of `path` need not visit them.
    pub fn keeps_count(path: &[u8]) -> bool {
        path.iter().filter(|&&byte| byte == b'/').count() <= COUNTED_DEPTH
    }

    pub fn descendants(&self, path: &[u8]) -> usize {
        match Self::keeps_count(path) {
            true => {
                self.node(path).map_or(0, |node| node.meta.num_children + node.meta.deeper) as usize
            }
            false => self.count_descendants(path),
        }
    }
}
