//! What changed since a snapshot: for each key, a chain of versions, newest first.
//!
//! This is the side that readers share; [`super::writer`] is the only code that changes it.
//! Entries and links live as long as the overlay. A version is freed once a newer one lies at or
//! below the *horizon*, the slowest reader's cursor: every reader stops at that newer version or
//! before it. So reading is safe for whoever holds the horizon at or below the zxid read.

use std::ptr::{self, NonNull};
use std::slice;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use zabra_proto::Zxid;

use super::arena::{Arena, Memory};
use super::cache::prefetch;
use super::node::Node;
use super::sync::AtomicPtr;
use super::table::Table;
use super::version::Version;

pub struct Overlay {
    pub(super) table: Table<Entry>,
    pub(super) hasher: ahash::RandomState,
    /// Popped versions that the writer left behind, since readers were still about.
    pub(super) orphans: Mutex<Vec<NonNull<Version>>>,
    _memory: Memory,
}

// SAFETY: the pointers lead into `_memory`, and all that is shared there is atomic or immutable.
unsafe impl Send for Overlay {}
// SAFETY: as above.
unsafe impl Sync for Overlay {}

/// One key, whose bytes follow in the same block.
#[repr(C)]
pub(super) struct Entry {
    pub key_length: u32,
    /// The low half of the key's hash. It comes first, so that one cache line holds it.
    pub home: u32,
    pub newest: AtomicPtr<Version>,
    /// Every child whose existence here may differ from the layers below.
    pub changed_children: AtomicPtr<Link>,
    /// This entry's place in its parent's list. Only the writer looks at it.
    pub link: AtomicPtr<Link>,
}

/// Links are never reused, so a reader that stands on one as it is unlinked can walk on.
pub(super) struct Link {
    pub entry: NonNull<Entry>,
    pub next: AtomicPtr<Link>,
    /// The pointer that leads to this link. Only the writer looks at it.
    pub source: AtomicPtr<AtomicPtr<Link>>,
}

/// What an overlay says about a key.
pub(super) enum Found<'a> {
    Node(Node<'a>),
    Deleted,
    Unchanged,
}

impl Entry {
    #[inline]
    pub fn key(&self) -> &[u8] {
        let start = ptr::with_exposed_provenance(ptr::from_ref(self).addr() + size_of::<Entry>());
        // SAFETY: written once before the entry was published, in memory that the arena exposed.
        unsafe { slice::from_raw_parts(start, self.key_length as usize) }
    }

    #[inline]
    pub fn prefetch_newest(&self) {
        prefetch(self.newest.load(Relaxed).cast(), 4);
    }

    /// # Safety
    /// The horizon stays at or below `zxid` while the result is in use.
    #[inline]
    unsafe fn version_at(&self, zxid: Zxid) -> Option<NonNull<Version>> {
        let mut pointer = NonNull::new(self.newest.load(Acquire))?;
        loop {
            // SAFETY: every newer version is above `zxid`, so above the horizon: this one is kept.
            let version = unsafe { pointer.as_ref() };
            version.canary.read();
            if version.zxid <= zxid {
                return Some(pointer);
            }
            pointer = NonNull::new(version.older.load(Acquire))?;
        }
    }

    /// # Safety
    /// As for [`Entry::version_at`].
    #[inline]
    pub unsafe fn at(&self, zxid: Zxid) -> Found<'_> {
        // SAFETY: the caller's promise.
        match unsafe { self.version_at(zxid).map(|version| Version::node(version)) } {
            Some(Some(node)) => Found::Node(node),
            Some(None) => Found::Deleted,
            None => Found::Unchanged,
        }
    }

    /// The node, unless the layers below hold it too.
    ///
    /// # Safety
    /// As for [`Entry::version_at`].
    pub unsafe fn added_at(&self, zxid: Zxid) -> Option<Node<'_>> {
        // SAFETY: the caller's promise.
        unsafe {
            Version::node(self.version_at(zxid).filter(|version| !version.as_ref().exists_below)?)
        }
    }

    pub fn links(&self) -> impl Iterator<Item = &Link> {
        // SAFETY: links are published whole and live as long as the overlay.
        let follow = |pointer: &AtomicPtr<Link>| unsafe { pointer.load(Acquire).as_ref() };
        std::iter::successors(follow(&self.changed_children), move |link| follow(&link.next))
    }

    /// The key of each child that was added (`true`) or removed, relative to the layers below.
    ///
    /// # Safety
    /// As for [`Entry::version_at`].
    pub unsafe fn child_changes(&self, zxid: Zxid) -> impl Iterator<Item = (&[u8], bool)> {
        self.links().filter_map(move |link| {
            // SAFETY: entries live as long as the overlay, and versions by the caller's promise.
            let (entry, version) = unsafe {
                let entry = link.entry.as_ref();
                (entry, entry.version_at(zxid)?.as_ref())
            };
            (version.exists() != version.exists_below).then(|| (entry.key(), version.exists()))
        })
    }
}

impl Overlay {
    pub(super) fn new() -> (Overlay, Arena) {
        let memory = Memory::default();
        let mut arena = Arena::new(memory.clone());
        // SAFETY: the overlay holds the memory beside the table.
        let table = unsafe { Table::new(&mut arena) };
        // loom replays a run, and needs the same slots each time.
        let hasher = if cfg!(loom) {
            ahash::RandomState::with_seeds(1, 2, 3, 4)
        } else {
            Default::default()
        };
        (Overlay { table, hasher, orphans: Mutex::default(), _memory: memory }, arena)
    }

    #[inline]
    pub(super) fn hash(&self, key: &[u8]) -> u64 {
        use std::hash::{BuildHasher, Hasher};
        let mut hasher = self.hasher.build_hasher();
        hasher.write(key);
        hasher.finish()
    }

    #[inline]
    pub(super) fn entry(&self, key: &[u8]) -> Option<&Entry> {
        self.table.find(self.hash(key), |entry| entry.key() == key)
    }
}

impl Drop for Overlay {
    fn drop(&mut self) {
        for &mut orphan in self.orphans.get_mut().expect("nothing panics under this lock") {
            // SAFETY: nobody else is left, and a popped version is in no chain.
            unsafe { Version::release(orphan) };
        }
        for entry in self.table.iter() {
            let mut next = entry.newest.load(Relaxed);
            while let Some(version) = NonNull::new(next) {
                // SAFETY: nobody else is left, and a chain is cut before its tail is freed.
                unsafe {
                    next = version.as_ref().older.load(Relaxed);
                    Version::release(version);
                }
            }
        }
    }
}
