//! Turns a frozen tree into the bytes of a snapshot.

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
use crate::tree::{Frozen, KeyHash, Meta, Node, Totals, body_hash, names};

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
        // Mapped, so that it goes straight back to the system afterwards.
        let mut index = MmapMut::map_anon(8 * (self.totals.keys as usize * 4 / 3 + 1))?;
        let slots = index.as_chunks_mut().0;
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
            insert(slots, hasher.hash(key), place);
            Ok(file.write_full_chunks()?)
        })?;
        self.tree.base().map_or(Ok(()), |base| base.verify())?;
        if totals != self.totals {
            return Err(WriteError::DamagedTree);
        }

        let index_offset = file.position();
        for part in index.chunks(CHUNK_SIZE) {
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

fn insert(slots: &mut [[u8; 8]], hash: u64, place: u64) {
    let (before, from_home) = slots.split_at_mut(home_slot(hash, slots.len()));
    let free = from_home.iter_mut().chain(before).find(|slot| **slot == [0; 8]);
    *free.expect("there are more slots than keys") = (hash << OFFSET_BITS | place).to_le_bytes();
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
