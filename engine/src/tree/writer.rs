//! The one writer of an overlay: it pushes versions, pops them again, and frees the old ones.

use std::collections::VecDeque;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use zabra_proto::{Zxid, path};

use super::arena::Arena;
use super::cache::prefetch;
use super::node::Node;
use super::overlay::{Entry, Link, Overlay};
use super::sync::AtomicPtr;
use super::table::Inserter;
use super::version::{Draft, Version};

/// With so many versions above the horizon, throughput matters more than a rare stall.
const HEAVY_LOAD: usize = 64;

pub(super) struct Writer {
    pub overlay: Arc<Overlay>,
    arena: Arena,
    inserter: Inserter<Entry>,
    /// Every version above the horizon, oldest first.
    journal: VecDeque<(NonNull<Entry>, NonNull<Version>)>,
    /// Popped versions that a reader may still be passing through, until the horizon reaches them.
    popped: VecDeque<NonNull<Version>>,
    large_bytes: usize,
    /// The journal's greatest length, fading with each pruning.
    recent_peak: usize,
}

// SAFETY: the pointers lead into the overlay's memory, which the writer keeps alive, and all that
// readers can reach there is atomic or immutable.
unsafe impl Send for Writer {}

impl Writer {
    pub fn new() -> Writer {
        let (overlay, arena) = Overlay::new();
        Writer {
            overlay: Arc::new(overlay),
            arena,
            inserter: Inserter::new(),
            journal: VecDeque::new(),
            popped: VecDeque::new(),
            large_bytes: 0,
            recent_peak: 0,
        }
    }

    pub fn size(&self) -> usize {
        self.arena.mapped_bytes() + self.large_bytes
    }

    /// Whether every version is at or below the horizon, so that only a push could change anything.
    pub fn is_settled(&self) -> bool {
        self.journal.is_empty()
    }

    /// Pushes what `edit` makes of the node under `key`; `None` deletes it. `below` looks the key
    /// up in the lower layers. If `edit` fails, nothing is pushed.
    #[inline]
    pub fn push<'a, E>(
        &'a mut self,
        zxid: Zxid,
        key: &[u8],
        below: impl FnOnce() -> Option<Node<'a>>,
        edit: impl FnOnce(Option<Node<'a>>) -> Result<Option<Draft<'a>>, E>,
    ) -> Result<Option<Node<'a>>, E> {
        let entry_pointer = self.entry(key);
        // SAFETY: entries live as long as the overlay.
        let entry = unsafe { entry_pointer.as_ref() };
        let older = entry.newest.load(Relaxed);
        let (old, exists_below) = match NonNull::new(older) {
            // SAFETY: the newest version is never freed, and we are borrowed for all of `'a`.
            Some(older) => unsafe { (Version::node(older), older.as_ref().exists_below) },
            None => below().map_or((None, false), |node| (Some(node), true)),
        };
        let draft = edit(old)?;
        let exists = draft.is_some();
        let (version, large) = Version::allocate(&mut self.arena, zxid, older, exists_below, draft);
        self.large_bytes += large;
        entry.newest.store(version.as_ptr(), Release);
        self.journal.push_back((entry_pointer, version));
        if exists != exists_below && entry.link.load(Relaxed).is_null() {
            self.link(entry_pointer);
        }
        // SAFETY: it is now the newest version.
        Ok(unsafe { Version::node(version) })
    }

    /// The zxid of the latest version above the horizon.
    pub fn latest(&self) -> Option<Zxid> {
        // SAFETY: a journalled version is live.
        self.journal.back().map(|(_, version)| unsafe { version.as_ref() }.zxid)
    }

    /// Takes back the latest version above the horizon.
    ///
    /// # Safety
    /// That version's zxid is above the commit mark, so no reader can have stopped at it.
    pub unsafe fn pop(&mut self) {
        let Some((entry, version)) = self.journal.pop_back() else { return };
        // SAFETY: a journalled version is live, and entries live as long as the overlay.
        let (newest, older) =
            unsafe { (&entry.as_ref().newest, version.as_ref().older.load(Relaxed)) };
        newest.store(older, Release);
        // An entry with older versions keeps its link, since one of them may need it.
        if older.is_null() {
            self.unlink(entry);
        }
        self.popped.push_back(version);
    }

    /// Frees what no reader can reach any more, and takes each version off `budget`.
    ///
    /// # Safety
    /// Every reader has announced a cursor at or above `horizon`, and no version at or below it
    /// will be popped.
    pub unsafe fn prune(&mut self, horizon: Zxid, budget: &mut u64) {
        self.recent_peak = self.journal.len().max(self.recent_peak - self.recent_peak.div_ceil(16));
        self.arena.wants_huge_pages = self.recent_peak >= HEAVY_LOAD;
        // SAFETY: journalled and popped versions are live until they leave those queues.
        let passed = |version: NonNull<Version>| unsafe { version.as_ref() }.zxid <= horizon;
        while let Some((entry, pointer)) =
            self.journal.pop_front_if(|(_, version)| *budget > 0 && passed(*version))
        {
            *budget -= 1;
            self.prefetch_for_pruning();
            // SAFETY: as above, and entries live as long as the overlay.
            let (version, newest) =
                unsafe { (pointer.as_ref(), entry.as_ref().newest.load(Relaxed)) };
            if let Some(older) = NonNull::new(version.older.load(Relaxed)) {
                version.older.store(ptr::null_mut(), Relaxed);
                // SAFETY: every reader now stops at `version` or before it.
                unsafe { self.free(older) };
            }
            if version.exists() == version.exists_below && newest == pointer.as_ptr() {
                self.unlink(entry);
            }
        }
        while let Some(version) =
            self.popped.pop_front_if(|version| *budget > 0 && passed(*version))
        {
            *budget -= 1;
            // SAFETY: its zxid was above the commit mark when it was popped, so each reader has
            // since loaded a later mark, and with it the chain that no longer holds this version.
            unsafe { self.free(version) };
        }
    }

    /// Pruning follows two pointers into cold memory, so each is asked for some steps before.
    #[inline]
    fn prefetch_for_pruning(&self) {
        if let Some((entry, version)) = self.journal.get(16) {
            prefetch(entry.as_ptr().cast(), 1);
            prefetch(version.as_ptr().cast(), 2);
        }
        if let Some((_, version)) = self.journal.get(8) {
            // SAFETY: a journalled version is live.
            prefetch(unsafe { version.as_ref() }.older.load(Relaxed).cast(), 2);
        }
    }

    /// # Safety
    /// Nobody can reach `version` any more.
    #[inline]
    unsafe fn free(&mut self, version: NonNull<Version>) {
        // SAFETY: the caller's promise, and all of our versions come from this arena.
        self.large_bytes -= unsafe { Version::free(version, &mut self.arena) };
    }

    #[inline]
    fn entry(&mut self, key: &[u8]) -> NonNull<Entry> {
        let hash = self.overlay.hash(key);
        if let Some(entry) = self.overlay.table.find(hash, |entry| entry.key() == key) {
            return NonNull::from(entry);
        }
        let entry = self.arena.allocate(size_of::<Entry>() + key.len()).cast::<Entry>();
        // SAFETY: the block is ours alone and has room for the entry and the key. It is never
        // freed, the key was just found absent, and the table was made in this arena.
        unsafe {
            let stored_key = entry.add(1).cast::<u8>();
            stored_key.as_ptr().copy_from_nonoverlapping(key.as_ptr(), key.len());
            entry.write(Entry {
                newest: AtomicPtr::default(),
                changed_children: AtomicPtr::default(),
                link: AtomicPtr::default(),
                key_length: key.len() as u32,
                home: hash as u32,
            });
            self.inserter
                .insert(&self.overlay.table, &mut self.arena, hash, entry, |entry| entry.home);
        }
        entry
    }

    fn link(&mut self, entry: NonNull<Entry>) {
        // SAFETY: entries and links live as long as the overlay, and the new block is ours alone.
        unsafe {
            let key = entry.as_ref().key();
            let Some((parent, _)) = path::split(key).filter(|_| key != path::ROOT) else { return };
            let first = &self.entry(parent).as_ref().changed_children;
            let next = first.load(Relaxed);
            let link = self.arena.allocate(size_of::<Link>()).cast::<Link>();
            link.write(Link {
                entry,
                next: AtomicPtr::new(next),
                source: AtomicPtr::new(address(first)),
            });
            if let Some(next) = next.as_ref() {
                next.source.store(address(&link.as_ref().next), Relaxed);
            }
            entry.as_ref().link.store(link.as_ptr(), Relaxed);
            first.store(link.as_ptr(), Release);
        }
    }

    /// Keeps a queue's list of children as short as the queue, however many have passed through.
    #[inline]
    fn unlink(&mut self, entry: NonNull<Entry>) {
        // SAFETY: entries and links live as long as the overlay, and `source` lies in one of them.
        unsafe {
            let Some(link) = entry.as_ref().link.load(Relaxed).as_ref() else { return };
            entry.as_ref().link.store(ptr::null_mut(), Relaxed);
            let (source, next) = (link.source.load(Relaxed), link.next.load(Relaxed));
            (*source).store(next, Release);
            if let Some(next) = next.as_ref() {
                next.source.store(source, Relaxed);
            }
        }
    }
}

fn address(pointer: &AtomicPtr<Link>) -> *mut AtomicPtr<Link> {
    ptr::from_ref(pointer).cast_mut()
}

impl Drop for Writer {
    fn drop(&mut self) {
        let popped = self.popped.drain(..);
        self.overlay.orphans.lock().expect("nothing panics under this lock").extend(popped);
    }
}
