//! An insert-only hash table with one writer and readers that take no lock.
//!
//! It grows without a pause: a larger table is filled a few slots at a time while the smaller one
//! stays complete, and only then takes its place. Both live in the arena, so a reader that still
//! holds the smaller one is safe. It misses only what was inserted after its look-up began.

use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::arena::Arena;
use super::cache::prefetch;
use super::sync::AtomicPtr;

const FIRST_CAPACITY: usize = if cfg!(loom) { 4 } else { 64 };
/// Growth starts at five eighths full, so copying this many slots an insert ends it by three quarters.
const COPIED_PER_INSERT: usize = 8;

/// The bits of a slot that hold the top of its item's hash. Linux maps nothing that high unless
/// it is asked to.
const TAG: usize = 0xffff << 48;

/// Null, or a tagged pointer.
type Slot<T> = AtomicPtr<T>;

#[inline]
fn untagged<T>(item: *mut T) -> *mut T {
    item.map_addr(|address| address & !TAG)
}

/// A power-of-two array of slots, probed linearly. It is never full.
struct Slots<T>(NonNull<[Slot<T>]>);

impl<T> Slots<T> {
    fn allocate(arena: &mut Arena, capacity: usize) -> NonNull<Slots<T>> {
        // Zeroed memory is an array of empty slots, and costs nothing until it is touched.
        let first = arena.allocate_zeroed(capacity * size_of::<Slot<T>>()).cast::<Slot<T>>();
        let this = arena.allocate(size_of::<Self>()).cast::<Self>();
        // SAFETY: both blocks are fresh, aligned and large enough.
        unsafe {
            #[cfg(loom)]
            for index in 0..capacity {
                first.add(index).write(Slot::default());
            }
            this.write(Slots(NonNull::slice_from_raw_parts(first, capacity)));
        }
        this
    }

    #[inline]
    fn as_slice(&self) -> &[Slot<T>] {
        // SAFETY: the array lives in the same arena as `self`.
        unsafe { self.0.as_ref() }
    }

    /// Returns the index of the slot taken.
    fn insert(&self, home: u32, tagged: *mut T) -> usize {
        let slots = self.as_slice();
        let mut index = home as usize & (slots.len() - 1);
        while !slots[index].load(Relaxed).is_null() {
            index = (index + 1) & (slots.len() - 1);
        }
        slots[index].store(tagged, Release);
        index
    }
}

/// The side that readers share.
pub struct Table<T>(AtomicPtr<Slots<T>>);

impl<T> Table<T> {
    /// # Safety
    /// The arena's memory outlives the table.
    pub unsafe fn new(arena: &mut Arena) -> Table<T> {
        Table(AtomicPtr::new(Slots::allocate(arena, FIRST_CAPACITY).as_ptr()))
    }

    #[inline]
    fn slots(&self) -> &Slots<T> {
        // SAFETY: published whole with `Release`, and kept alive as `new` requires.
        unsafe { &*self.0.load(Acquire) }
    }

    #[inline]
    pub fn find(&self, hash: u64, is_match: impl Fn(&T) -> bool) -> Option<&T> {
        let slots = self.slots().as_slice();
        let mut index = hash as u32 as usize;
        loop {
            let tagged = slots[index & (slots.len() - 1)].load(Acquire);
            // SAFETY: null, or an item that `Inserter::insert` published and that outlives us.
            let item = unsafe { untagged(tagged).as_ref() }?;
            if (tagged.addr() ^ hash as usize) & TAG == 0 && is_match(item) {
                return Some(item);
            }
            index = index.wrapping_add(1);
        }
    }

    /// Where a look-up of `hash` begins, for prefetching.
    #[inline]
    pub fn home(&self, hash: u64) -> *const u8 {
        let slots = self.slots().as_slice();
        ptr::from_ref(&slots[hash as u32 as usize & (slots.len() - 1)]).cast()
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        // SAFETY: as in `find`.
        self.slots()
            .as_slice()
            .iter()
            .filter_map(|slot| unsafe { untagged(slot.load(Acquire)).as_ref() })
    }
}

/// The writer's side.
pub struct Inserter<T> {
    len: usize,
    /// The table being filled, and how many slots of the current one it has taken in.
    larger: Option<(NonNull<Slots<T>>, usize)>,
}

impl<T> Inserter<T> {
    pub fn new() -> Self {
        Inserter { len: 0, larger: None }
    }

    /// `home_of` gives the low half of an item's hash, which a slot has no room for.
    ///
    /// # Safety
    /// `table` has no other inserter and was made in `arena`. `item` is initialised, absent from
    /// the table, and outlives it.
    pub unsafe fn insert(
        &mut self,
        table: &Table<T>,
        arena: &mut Arena,
        hash: u64,
        item: NonNull<T>,
        home_of: impl Fn(&T) -> u32,
    ) {
        assert_eq!(item.addr().get() & TAG, 0, "an address has no room for a tag");
        let tagged = item.as_ptr().map_addr(|address| address | hash as usize & TAG);
        let index = table.slots().insert(hash as u32, tagged);
        let slots = table.slots().as_slice();
        self.len += 1;
        if self.len < slots.len() * 5 / 8 {
            return;
        }
        let (pointer, copied) =
            self.larger.get_or_insert_with(|| (Slots::allocate(arena, slots.len() * 2), 0));
        // SAFETY: it lives in the arena.
        let larger = unsafe { pointer.as_ref() };
        if index < *copied {
            larger.insert(hash as u32, tagged);
        }
        for later in slots[*copied..].iter().skip(COPIED_PER_INSERT).take(COPIED_PER_INSERT) {
            prefetch(untagged(later.load(Relaxed)).cast(), 1);
        }
        for slot in slots[*copied..].iter().take(COPIED_PER_INSERT) {
            let tagged = slot.load(Relaxed);
            // SAFETY: as in `find`.
            if let Some(item) = unsafe { untagged(tagged).as_ref() } {
                larger.insert(home_of(item), tagged);
            }
            *copied += 1;
        }
        if *copied == slots.len() {
            table.0.store(pointer.as_ptr(), Release);
            self.larger = None;
        }
    }
}
