//! Loading nodes into the cache before they are looked up.

use super::cache::{CACHE_LINE, prefetch};
use super::overlay::Entry;
use super::view::View;

/// The most keys that [`View::prefetch`] takes: about as many misses as a CPU keeps in flight.
pub const PREFETCH_GROUP: usize = 16;

impl View<'_> {
    /// Starts loading what it takes to find `key` absent.
    #[inline]
    pub fn prefetch_absence(&self, key: &[u8]) {
        for overlay in self.overlays {
            prefetch(overlay.table.home(overlay.hash(key)), 1);
        }
        self.base.inspect(|base| prefetch(base.home(base.hash(key)), 1));
    }

    /// Starts loading the nodes under `keys` into the cache.
    ///
    /// A look-up is a chain of dependent cache misses. Taking each link for a whole group of
    /// pipelined requests at once makes their misses overlap.
    pub fn prefetch<'k>(&self, wanted: impl Iterator<Item = &'k [u8]>) {
        let mut keys = [&[][..]; PREFETCH_GROUP];
        let count = keys.iter_mut().zip(wanted).map(|(place, key)| *place = key).count();
        if count < 2 {
            return;
        }
        let (mut missing, mut hashes) = (count, [0; PREFETCH_GROUP]);
        for overlay in self.overlays {
            for (hash, key) in hashes.iter_mut().zip(&keys[..missing]) {
                *hash = overlay.hash(key);
                prefetch(overlay.table.home(*hash), 1);
            }
            let mut entries = [None; PREFETCH_GROUP];
            for index in 0..std::mem::take(&mut missing) {
                entries[index] = overlay.table.find(hashes[index], |_| true);
                match entries[index] {
                    Some(entry) => prefetch(std::ptr::from_ref(entry).cast(), 2),
                    None => (keys[missing], missing) = (keys[index], missing + 1),
                }
            }
            entries.into_iter().flatten().for_each(Entry::prefetch_newest);
        }
        let Some(base) = self.base else { return };
        for (hash, key) in hashes.iter_mut().zip(&keys[..missing]) {
            *hash = base.hash(key);
            prefetch(base.home(*hash), 1);
        }
        for end in hashes[..missing].iter().filter_map(|&hash| base.likely_record_end(hash)) {
            prefetch(end.wrapping_sub(4 * CACHE_LINE), 5);
        }
    }
}

/// Keeps prefetching ahead of a loop that looks up one of `keys` in each step.
pub struct Lookahead<I> {
    keys: I,
    steps: usize,
}

impl<'k, I: Iterator<Item = &'k [u8]>> Lookahead<I> {
    pub fn new(keys: I) -> Self {
        Lookahead { keys, steps: 0 }
    }

    #[inline]
    pub fn step(&mut self, view: View) {
        if self.steps.is_multiple_of(PREFETCH_GROUP) {
            view.prefetch(&mut self.keys);
        }
        self.steps += 1;
    }
}
