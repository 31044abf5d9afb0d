//! An overlay's memory: mapped in chunks, reused by size, and given back all at once.

use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

use memmap2::{Advice, MmapMut};

use super::cache::{CACHE_LINE, prefetch};

/// The alignment of every block, and the step between size classes.
const GRAIN: usize = 8;
/// Blocks up to this size can be freed.
pub const MAX_REUSABLE: usize = 2048;
const FIRST_CHUNK: usize = 64 << 10;
const LARGEST_CHUNK: usize = 8 << 20;
const PREFETCH_AHEAD: usize = 3;
const HUGE_PAGE: usize = 2 << 20;

/// Keeps an arena's blocks valid, for as long as any clone lives.
#[derive(Clone, Default)]
pub struct Memory(Arc<Mutex<Vec<MmapMut>>>);

pub struct Arena {
    memory: Memory,
    next: NonNull<u8>,
    left: usize,
    mapped: usize,
    /// Huge pages make random look-ups cheaper. But the first touch of one stalls the thread, for
    /// milliseconds in some virtual machines, which a light load would notice.
    pub wants_huge_pages: bool,
    /// Stacks rather than lists through the blocks, so that freeing touches no cold memory.
    free: [Vec<NonNull<u8>>; MAX_REUSABLE / GRAIN + 1],
}

impl Arena {
    pub fn new(memory: Memory) -> Arena {
        let free = std::array::from_fn(|_| Vec::new());
        Arena {
            memory,
            next: NonNull::dangling(),
            left: 0,
            mapped: 0,
            wants_huge_pages: true,
            free,
        }
    }

    pub fn mapped_bytes(&self) -> usize {
        self.mapped
    }

    /// A block of `size` bytes with arbitrary contents.
    #[inline]
    pub fn allocate(&mut self, size: usize) -> NonNull<u8> {
        let reused = self.free.get_mut(size.div_ceil(GRAIN)).and_then(|stack| {
            // A freed block has left the cache, and this one's turn comes soon.
            if let Some(later) = stack.iter().nth_back(PREFETCH_AHEAD) {
                prefetch(later.as_ptr(), size.div_ceil(CACHE_LINE).min(4) + 1);
            }
            stack.pop()
        });
        reused.unwrap_or_else(|| self.allocate_zeroed(size))
    }

    #[inline]
    pub fn allocate_zeroed(&mut self, size: usize) -> NonNull<u8> {
        let size = size.next_multiple_of(GRAIN);
        if size > self.left {
            self.map_chunk(size);
        }
        let block = self.next;
        // SAFETY: at least `size` bytes of the chunk are left.
        self.next = unsafe { block.add(size) };
        self.left -= size;
        block
    }

    /// # Safety
    /// `block` came from this arena with this `size`, and nobody will use it again.
    #[inline]
    pub unsafe fn free(&mut self, block: NonNull<u8>, size: usize) {
        self.free[size.div_ceil(GRAIN)].push(block);
    }

    #[cold]
    fn map_chunk(&mut self, at_least: usize) {
        let size = self.mapped.clamp(FIRST_CHUNK, LARGEST_CHUNK).max(at_least).next_power_of_two();
        let mut chunk = MmapMut::map_anon(size).expect("out of memory for the tree");
        if size >= HUGE_PAGE {
            // A kernel without huge pages may refuse.
            _ = chunk.advise(if self.wants_huge_pages {
                Advice::HugePage
            } else {
                Advice::NoHugePage
            });
        }
        self.next = NonNull::new(chunk.as_mut_ptr()).expect("a mapping is never null");
        // An entry reaches the key behind it by address.
        self.next.expose_provenance();
        self.left = size;
        self.mapped += size;
        self.memory.0.lock().expect("nothing panics under this lock").push(chunk);
    }
}
