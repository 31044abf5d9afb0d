//! Going through a key's children a few at a time, while the writer goes on.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

use super::overlay::Link;
use super::view::{Layers, names};

/// Every name that was a child of a key when this was made, and still is. It also yields former
/// children, and may repeat itself: sorting those out would take the time that it is there to save.
pub struct Candidates {
    layers: Arc<Layers>,
    key: Vec<u8>,
    /// The next link in each overlay that has any left.
    links: Vec<NonNull<Link>>,
    /// How many bytes of the snapshot's list are done.
    base_offset: usize,
}

// SAFETY: the links lie in `layers`, and all that is read of them is atomic or immutable.
unsafe impl Send for Candidates {}

impl Candidates {
    /// `key` is not the root.
    pub(super) fn new(layers: Arc<Layers>, key: &[u8]) -> Candidates {
        let entries = layers.overlays.iter().filter_map(|overlay| overlay.entry(key));
        let links = entries.filter_map(|entry| entry.links().next().map(NonNull::from)).collect();
        Candidates { layers, key: key.to_vec(), links, base_offset: 0 }
    }

    pub fn next_name(&mut self) -> Option<&[u8]> {
        if let Some(link) = self.links.pop() {
            // SAFETY: links and entries live as long as their overlay, which `layers` holds.
            let (link, entry) = unsafe { (link.as_ref(), link.as_ref().entry.as_ref()) };
            self.links.extend(NonNull::new(link.next.load(Acquire)));
            return Some(&entry.key()[self.key.len() + 1..]);
        }
        let in_base = self.layers.base.as_ref()?.get(&self.key)?.children;
        names(&in_base[self.base_offset..])
            .next()
            .inspect(|name| self.base_offset += 4 + name.len())
    }
}
