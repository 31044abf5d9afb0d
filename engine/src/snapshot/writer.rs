//! Turns a frozen tree into the bytes of a snapshot.

use std::collections::VecDeque;
use std::io::{self, Write};

use memmap2::MmapMut;
use rkyv::ser::allocator::Arena;
use siphasher::sip::SipHasher13;
use zabra_proto::jute::Put;
use zabra_proto::{Zxid, frame};

use super::{
    CHUNK_SIZE, FORMAT_VERSION, LEAF_IN_LENGTH, LEAF_IN_SLOT, MAGIC, OFFSET_BITS, Record,
    SnapshotError, Trailer, home_slot,
};
use crate::tree::{
    Frozen, KeyHash, Meta, Node, PREFETCH_GROUP, Totals, body_hash, names, prefetch,
};

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the snapshot in use has been damaged: {0}")]
    DamagedBase(#[from] SnapshotError),
    #[error("the tree in memory no longer matches its digest")]
    DamagedTree,
}

/// Everything that a snapshot is written from. It can be sent to another thread.
#[derive(Clone)]
pub struct SnapshotJob {
    pub(crate) tree: Frozen,
    pub(crate) totals: Totals,
    pub(crate) summary: Vec<u8>,
    pub zxid: Zxid,
}

impl SnapshotJob {
    /// Writes the file to `sink` in chunks of [`CHUNK_SIZE`], then a remainder.
    ///
    /// The digest is computed afresh from what is written, so damage never gets a new checksum.
    pub fn write(&self, hash_key: [u8; 16], sink: impl Write) -> Result<(), WriteError> {
        let mut file = Chunks { sink, pending: Vec::new(), written: 0, checksums: Vec::new() };
        file.pending.put(MAGIC).put(FORMAT_VERSION);
        let hasher = SipHasher13::new_with_key(&hash_key);
        let mut index = Index::new(self.totals.keys as usize)?;
        let (mut totals, mut scratch) = (Totals::default(), Arena::new());
        self.tree.scan(|key, node, children| {
            let body_hash = body_hash(node.data().unwrap_or_default(), node.acl());
            let meta =
                Meta { body_hash, num_children: names(children).count() as i32, ..node.meta };
            totals.count(1, key, KeyHash::of(key), &meta);
            if totals.keys > self.totals.keys {
                return Err(WriteError::DamagedTree);
            }
            let record = Record { key, node: Node { meta, ..node }, children };
            let start = frame::begin(&mut file.pending);
            let is_leaf = record.write(&mut file.pending, &mut scratch);
            frame::finish(&mut file.pending, start);
            let mut place = file.position();
            if is_leaf {
                file.pending[start] |= LEAF_IN_LENGTH.to_be_bytes()[0];
                place |= LEAF_IN_SLOT;
            }
            index.add(hasher.hash(key), place);
            Ok(file.write_full_chunks()?)
        })?;
        self.tree.base().map_or(Ok(()), |base| base.verify())?;
        if totals != self.totals {
            return Err(WriteError::DamagedTree);
        }

        let index_offset = file.position();
        for part in index.finish().chunks(CHUNK_SIZE) {
            file.pending.extend_from_slice(part);
            file.write_full_chunks()?;
        }
        let summary_offset = file.position();
        file.pending.extend_from_slice(&self.summary);
        let (zxid, checksums_offset) = (self.zxid, file.position());
        Ok(file.finish(Trailer {
            zxid,
            totals,
            hash_key,
            index_offset,
            summary_offset,
            checksums_offset,
            checksum: 0,
        })?)
    }
}

#[cfg(test)]
impl SnapshotJob {
    /// Writes the snapshot and opens it again.
    pub(crate) fn in_memory(&self) -> std::sync::Arc<super::Snapshot> {
        let mut file = Vec::new();
        self.write([7; 16], &mut file).unwrap();
        super::Snapshot::open(file.into()).unwrap().into()
    }
}

/// The table from hashes to records, as it is filled.
struct Index {
    /// Mapped, so that it goes straight back to the system afterwards.
    slots: MmapMut,
    /// Hashes and places whose slots are on their way into the cache.
    waiting: VecDeque<(u64, u64)>,
}

impl Index {
    fn new(keys: usize) -> io::Result<Index> {
        Ok(Index { slots: MmapMut::map_anon(8 * (keys * 4 / 3 + 1))?, waiting: VecDeque::new() })
    }

    fn add(&mut self, hash: u64, place: u64) {
        prefetch(&self.slots[8 * home_slot(hash, self.slots.len() / 8)], 1);
        self.waiting.push_back((hash, place));
        self.insert_all_but(PREFETCH_GROUP);
    }

    fn finish(mut self) -> MmapMut {
        self.insert_all_but(0);
        self.slots
    }

    fn insert_all_but(&mut self, newest: usize) {
        let slots = self.slots.as_chunks_mut().0;
        for (hash, place) in self.waiting.drain(..self.waiting.len().saturating_sub(newest)) {
            let (before, from_home) = slots.split_at_mut(home_slot(hash, slots.len()));
            let free = from_home.iter_mut().chain(before).find(|slot| **slot == [0; 8]);
            *free.expect("there are more slots than keys") =
                (hash << OFFSET_BITS | place).to_le_bytes();
        }
    }
}

/// Cuts a stream into checksummed chunks.
struct Chunks<W> {
    sink: W,
    pending: Vec<u8>,
    written: usize,
    checksums: Vec<u8>,
}

impl<W: Write> Chunks<W> {
    fn position(&self) -> u64 {
        (self.written + self.pending.len()) as u64
    }

    fn write_full_chunks(&mut self) -> io::Result<()> {
        let full = self.pending.len() / CHUNK_SIZE * CHUNK_SIZE;
        if full > 0 {
            for chunk in self.pending[..full].chunks(CHUNK_SIZE) {
                self.checksums.put(crc32c::crc32c(chunk));
                self.sink.write_all(chunk)?;
            }
            self.pending.drain(..full);
            self.written += full;
        }
        Ok(())
    }

    fn finish(mut self, trailer: Trailer) -> io::Result<()> {
        self.write_full_chunks()?;
        if !self.pending.is_empty() {
            self.checksums.put(crc32c::crc32c(&self.pending));
        }
        let mut tail = self.checksums;
        tail.put(trailer);
        tail.truncate(tail.len() - size_of_val(&trailer.checksum));
        let checksum = crc32c::crc32c(&tail);
        self.pending.extend_from_slice(tail.put(checksum));
        self.sink.write_all(&self.pending)
    }
}
