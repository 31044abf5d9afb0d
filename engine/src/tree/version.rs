//! One version of a node, in a block of the arena that is no larger than the node needs.
//!
//! A block holds a [`Version`], then what its [`Form`] calls for, then a small body. Functions take
//! a pointer, because a reference would cover only the first part.

use std::ptr::NonNull;
use std::slice;

use bytes::Bytes;
use zabra_proto::Zxid;

use super::arena::{Arena, MAX_REUSABLE};
use super::node::{LeafMeta, Meta, Node};
use super::sync::{AtomicPtr, Canary};

/// Larger bodies are counted and shared, so a new child never copies its parent's megabyte.
const MAX_INLINE: usize = 1280;
const _: () = assert!(Form::Full.body_offset() + MAX_INLINE <= MAX_REUSABLE);

/// A node to be stored.
pub(super) struct Draft<'a> {
    pub meta: Meta,
    pub data: &'a [u8],
    pub acl: &'a [u8],
    /// A buffer that holds `data` and `acl` and nothing else, if there is one.
    pub body: Option<&'a Bytes>,
}

/// A node from one zxid on.
pub(super) struct Version {
    pub zxid: Zxid,
    pub older: AtomicPtr<Version>,
    inline_length: u16,
    form: Form,
    /// Whether the layers below hold the node.
    pub exists_below: bool,
    pub canary: Canary,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// Nothing follows.
    Deleted,
    /// A [`LeafMeta`] follows.
    Leaf,
    /// A [`Full`] follows.
    Full,
}

struct Full {
    meta: Meta,
    large_body: Option<Box<Bytes>>,
}

impl Form {
    #[inline]
    const fn body_offset(self) -> usize {
        size_of::<Version>()
            + match self {
                Form::Deleted => 0,
                Form::Leaf => size_of::<LeafMeta>(),
                Form::Full => size_of::<Full>(),
            }
    }
}

impl Version {
    /// Stores `draft`, or a deletion. Also returns how many bytes that keeps outside the arena.
    #[inline]
    pub fn allocate(
        arena: &mut Arena,
        zxid: Zxid,
        older: *mut Version,
        exists_below: bool,
        draft: Option<Draft>,
    ) -> (NonNull<Version>, usize) {
        let mut block = |form: Form, data: &[u8], acl: &[u8]| {
            let inline_length = (data.len() + acl.len()) as u16;
            let block = arena.allocate(form.body_offset() + usize::from(inline_length));
            let (older, canary) = (AtomicPtr::new(older), Canary::default());
            canary.write();
            // SAFETY: the block is ours alone, aligned, and has room for all of its parts.
            unsafe {
                let version = Version { zxid, older, inline_length, form, exists_below, canary };
                block.cast().write(version);
                let inline = block.add(form.body_offset()).as_ptr();
                inline.copy_from_nonoverlapping(data.as_ptr(), data.len());
                inline.add(data.len()).copy_from_nonoverlapping(acl.as_ptr(), acl.len());
            }
            block.cast::<Version>()
        };
        let Some(Draft { meta, data, acl, body }) = draft else {
            return (block(Form::Deleted, &[], &[]), 0);
        };
        let length = data.len() + acl.len();
        // SAFETY: each block has room for what its form calls for, and is not yet shared.
        unsafe {
            if length > MAX_INLINE {
                let body = body.cloned().unwrap_or_else(|| [data, acl].concat().into());
                let this = block(Form::Full, &[], &[]);
                this.add(1).cast().write(Full { meta, large_body: Some(body.into()) });
                (this, length)
            } else if let Some(leaf) = LeafMeta::of(meta) {
                let this = block(Form::Leaf, data, acl);
                this.add(1).cast().write(leaf);
                (this, 0)
            } else {
                let this = block(Form::Full, data, acl);
                this.add(1).cast().write(Full { meta, large_body: None });
                (this, 0)
            }
        }
    }

    /// False for the version that a delete leaves.
    #[inline]
    pub fn exists(&self) -> bool {
        self.form != Form::Deleted
    }

    /// # Safety
    /// `this` is live for `'a`.
    #[inline]
    pub unsafe fn node<'a>(this: NonNull<Version>) -> Option<Node<'a>> {
        // SAFETY: the caller's promise, and `allocate` wrote the parts that the form names.
        unsafe {
            let &Version { form, inline_length, .. } = this.as_ref();
            let (meta, holder) = match form {
                Form::Deleted => return None,
                Form::Leaf => (this.add(1).cast::<LeafMeta>().read().expand(), None),
                Form::Full => {
                    let full = this.add(1).cast::<Full>().as_ref();
                    (full.meta, full.large_body.as_deref())
                }
            };
            let inline = this.cast::<u8>().add(form.body_offset());
            let inline = slice::from_raw_parts(inline.as_ptr(), inline_length.into());
            Some(Node { meta, body: holder.map_or(inline, |large| large), holder })
        }
    }

    /// Lets go of the bytes outside the arena, and returns their number.
    ///
    /// # Safety
    /// `this` is live, and nobody else can reach it.
    #[inline]
    pub unsafe fn release(this: NonNull<Version>) -> usize {
        // SAFETY: the caller's promise, and the form says what follows.
        let full = unsafe {
            (this.as_ref().form == Form::Full).then(|| this.add(1).cast::<Full>().as_mut())
        };
        full.and_then(|full| full.large_body.take()).map_or(0, |body| body.len())
    }

    /// Releases the version, and gives its block back.
    ///
    /// # Safety
    /// As for [`Version::release`], and it came from `arena`.
    #[inline]
    pub unsafe fn free(this: NonNull<Version>, arena: &mut Arena) -> usize {
        // SAFETY: the caller's promise, and `allocate` took the block with this size.
        unsafe {
            let Version { form, inline_length, canary, .. } = this.as_ref();
            canary.write();
            let size = form.body_offset() + usize::from(*inline_length);
            let released = Version::release(this);
            arena.free(this.cast(), size);
            released
        }
    }
}
