//! One key in a snapshot. Each is its own rkyv archive, since one archive cannot pass 2 GiB.
//!
//! The fields that every read needs come last, next to the archive's root.

use bytes::Bytes;
use rkyv::rancor::{Failure, Infallible, Panic};
use rkyv::ser::allocator::Arena;
use rkyv::with::InlineAsBox;

use crate::tree::{LeafMeta, Meta, Node};

#[derive(rkyv::Archive, rkyv::Serialize)]
struct Full<'a> {
    #[rkyv(with = InlineAsBox)]
    children: &'a [u8],
    #[rkyv(with = InlineAsBox)]
    body: &'a [u8],
    #[rkyv(with = InlineAsBox)]
    key: &'a [u8],
    meta: Meta,
}

/// It takes 40 bytes less.
#[derive(rkyv::Archive, rkyv::Serialize)]
struct Leaf<'a> {
    #[rkyv(with = InlineAsBox)]
    body: &'a [u8],
    #[rkyv(with = InlineAsBox)]
    key: &'a [u8],
    meta: LeafMeta,
}

/// Where a record ends in the file, and which of the two forms it has.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub end: usize,
    pub is_leaf: bool,
}

pub(crate) struct Record<'a> {
    pub key: &'a [u8],
    pub node: Node<'a>,
    /// The children's names, encoded as a reply holds them.
    pub children: &'a [u8],
}

impl<'a> Record<'a> {
    #[inline]
    pub(super) fn read(file: &'a Bytes, Place { end, is_leaf }: Place) -> Option<Record<'a>> {
        use rkyv::api::low::{access, deserialize};
        let archive = file.get(..end)?;
        let (key, meta, body, children): (&[u8], _, &[u8], &[u8]) = if is_leaf {
            let leaf = access::<ArchivedLeaf, Failure>(archive).ok()?;
            let Ok::<LeafMeta, Infallible>(meta) = deserialize(&leaf.meta);
            (&leaf.key, meta.expand(), &leaf.body, &[])
        } else {
            let full = access::<ArchivedFull, Failure>(archive).ok()?;
            let Ok::<Meta, Infallible>(meta) = deserialize(&full.meta);
            (&full.key, meta, &full.body, &full.children)
        };
        let node = Node { meta, body, holder: Some(file) };
        (meta.data_size() <= body.len()).then_some(Record { key, node, children })
    }

    /// Returns whether it was written as a leaf.
    pub(super) fn write(&self, out: &mut Vec<u8>, scratch: &mut Arena) -> bool {
        use rkyv::api::high::to_bytes_in_with_alloc as archive;
        let Record { key, node: Node { meta, body, .. }, children } = *self;
        let leaf = LeafMeta::of(meta).map(|meta| Leaf { body, key, meta });
        let Ok::<_, Panic>(_) = match &leaf {
            Some(leaf) => archive(leaf, out, scratch.acquire()),
            None => archive(&Full { children, body, key, meta }, out, scratch.acquire()),
        };
        leaf.is_some()
    }
}
