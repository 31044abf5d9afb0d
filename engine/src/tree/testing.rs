//! Shorthands for the tests of trees and snapshots.

use zabra_proto::{Zxid, path};

use super::{Body, Meta, Reader, Tree};

/// A tree with only a root, whose data is null.
pub fn rooted() -> Tree {
    let mut tree = Tree::new(None);
    let body = Body { data: Some(None), acl: None };
    tree.insert(Zxid::ZERO, path::ROOT, Meta::default(), body).unwrap();
    tree
}

pub fn data(bytes: &[u8]) -> Body<'_> {
    Body { data: Some(Some(bytes)), acl: None }
}

pub fn parent(key: &[u8]) -> &[u8] {
    path::split(key).unwrap().0
}

pub fn create(tree: &mut Tree, zxid: Zxid, key: &[u8], body: Body) {
    tree.insert(zxid, key, Meta { mzxid: zxid.0, ..Meta::default() }, body).unwrap();
    tree.update(zxid, parent(key), Body::default(), |meta| meta.num_children += 1).unwrap();
}

pub fn delete(tree: &mut Tree, zxid: Zxid, key: &[u8]) {
    tree.remove(zxid, key).unwrap();
    tree.update(zxid, parent(key), Body::default(), |meta| meta.num_children -= 1).unwrap();
}

impl Reader {
    /// Moves to the commit mark, and says so.
    pub(crate) fn catch_up(&mut self) -> Zxid {
        let mark = self.load_mark();
        self.advance(mark);
        self.announce();
        mark
    }
}
