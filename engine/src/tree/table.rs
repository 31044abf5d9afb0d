//! An insert-only hash table with one writer and readers that take no lock.
//!
//! It grows without a pause: a larger table is filled a few slots at a time while the smaller one
//! stays complete, and only then takes its place. Both live in the arena, so a reader that still
//! holds the smaller one is safe. It misses only what was inserted after its look-up began.

use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::arena::Arena;
use super::sync::{AtomicPtr, AtomicU64};

const FIRST_CAPACITY: usize = if cfg!(loom) { 4 } else { 64 };
/// Growth starts at half full, so copying this many slots an insert ends it by five eighths.
const COPIED_PER_INSERT: usize = 8;

struct Slot<T> {
    hash: AtomicU64,
    item: AtomicPtr<T>,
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
                first.add(index).write(Slot { hash: Default::default(), item: Default::default() });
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
    fn insert(&self, hash: u64, item: *mut T) -> usize {
        let slots = self.as_slice();
        let mut index = hash as usize & (slots.len() - 1);
        while !slots[index].item.load(Relaxed).is_null() {
            index = (index + 1) & (slots.len() - 1);
        }
        slots[index].hash.store(hash, Relaxed);
        slots[index].item.store(item, Release);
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
        let mut index = hash as usize;
        loop {
            let slot = &slots[index & (slots.len() - 1)];
            // SAFETY: null, or an item that `Inserter::insert` published and that outlives us.
            let item = unsafe { slot.item.load(Acquire).as_ref() }?;
            if slot.hash.load(Relaxed) == hash && is_match(item) {
                return Some(item);
            }
            index = index.wrapping_add(1);
        }
    }

    /// Where a look-up of `hash` begins, for prefetching.
    #[inline]
    pub fn home(&self, hash: u64) -> *const u8 {
        let slots = self.slots().as_slice();
        ptr::from_ref(&slots[hash as usize & (slots.len() - 1)]).cast()
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        // SAFETY: as in `find`.
        self.slots()
            .as_slice()
            .iter()
            .filter_map(|slot| unsafe { slot.item.load(Acquire).as_ref() })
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

    /// # Safety
    /// `table` has no other inserter and was made in `arena`. `item` is initialised, absent from
    /// the table, and outlives it.
    pub unsafe fn insert(
        &mut self,
        table: &Table<T>,
        arena: &mut Arena,
        hash: u64,
        item: NonNull<T>,
    ) {
        let index = table.slots().insert(hash, item.as_ptr());
        let slots = table.slots().as_slice();
        self.len += 1;
        if self.len < slots.len() / 2 {
            return;
        }
        let (pointer, copied) =
            self.larger.get_or_insert_with(|| (Slots::allocate(arena, slots.len() * 2), 0));
        // SAFETY: it lives in the arena.
        let larger = unsafe { pointer.as_ref() };
        if index < *copied {
            larger.insert(hash, item.as_ptr());
        }
        for slot in slots[*copied..].iter().take(COPIED_PER_INSERT) {
            let item = slot.item.load(Relaxed);
            if !item.is_null() {
                larger.insert(slot.hash.load(Relaxed), item);
            }
            *copied += 1;
        }
        if *copied == slots.len() {
            table.0.store(pointer.as_ptr(), Release);
            self.larger = None;
        }
    }
}
