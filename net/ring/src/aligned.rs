use std::fmt;
use std::ops::{Deref, DerefMut};

/// A growable byte buffer that starts on a block boundary, as O_DIRECT requires.
#[derive(Default)]
pub struct AlignedBuffer {
    /// Padding up to `start`, then the contents. Only `reserve` lets it move.
    storage: Vec<u8>,
    start: usize,
}

impl AlignedBuffer {
    pub const ALIGNMENT: usize = 4096;

    pub fn new() -> Self {
        Self::default()
    }

    pub fn capacity(&self) -> usize {
        self.storage.capacity() - self.start
    }

    /// Makes room for `additional` more bytes.
    #[inline]
    pub fn reserve(&mut self, additional: usize) {
        if additional > self.capacity() - self.len() {
            self.grow((self.len() + additional).max(2 * self.capacity()));
        }
    }

    #[cold]
    fn grow(&mut self, capacity: usize) {
        let mut storage = Vec::<u8>::with_capacity(capacity + Self::ALIGNMENT);
        let start = storage.as_ptr().addr().wrapping_neg() % Self::ALIGNMENT;
        storage.resize(start, 0);
        storage.extend_from_slice(self);
        *self = AlignedBuffer { storage, start };
    }

    /// Empties the buffer and keeps its memory.
    pub fn clear(&mut self) {
        self.storage.truncate(self.start);
    }

    #[inline]
    pub fn extend_from_slice(&mut self, bytes: &[u8]) {
        self.reserve(bytes.len());
        self.storage.extend_from_slice(bytes);
    }

    /// Cuts the contents to `length`, or fills up to it with zeros.
    pub fn resize(&mut self, length: usize) {
        self.reserve(length.saturating_sub(self.len()));
        self.storage.resize(self.start + length, 0);
    }
}

impl Deref for AlignedBuffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.storage[self.start..]
    }
}

impl DerefMut for AlignedBuffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.storage[self.start..]
    }
}

impl fmt::Debug for AlignedBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AlignedBuffer({} bytes)", self.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growing_keeps_contents_and_alignment() {
        let (mut buffer, mut model) = (AlignedBuffer::new(), Vec::new());
        for byte in 1..=200 {
            buffer.extend_from_slice(&[byte; 333]);
            model.extend_from_slice(&[byte; 333]);
            assert_eq!(buffer.as_ptr().addr() % AlignedBuffer::ALIGNMENT, 0);
        }
        assert_eq!(*buffer, *model);
    }

    #[test]
    fn resizing_never_shows_old_bytes() {
        let mut buffer = AlignedBuffer::new();
        buffer.extend_from_slice(b"stale");
        buffer.clear();
        buffer.extend_from_slice(b"a");
        buffer.resize(4);
        assert_eq!(*buffer, *b"a\0\0\0");
    }
}
