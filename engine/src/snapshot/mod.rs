//! The snapshot file: rkyv records under a hash index, read in place. `docs/storage.md` has the bytes.

mod record;
#[cfg(all(test, not(loom)))]
mod tests;
mod writer;

use bytes::Bytes;
use siphasher::sip::SipHasher13;
use zabra_proto::jute::Reader;
use zabra_proto::{Zxid, record};

use self::record::{Place, Record};
use crate::tree::Totals;
pub use writer::{SnapshotJob, WriteError};

const MAGIC: [u8; 8] = *b"ZABRASNP";
/// Version 1 is the same without records for leaves.
const FORMAT_VERSION: u32 = 2;
const HEADER_SIZE: usize = 12;
const TRAILER_SIZE: usize = 84;
/// Each chunk has its own checksum, so that damage can be placed.
pub const CHUNK_SIZE: usize = 1 << 20;
/// An index slot holds where a record ends in these low bits, and part of its hash above them.
const OFFSET_BITS: u32 = 48;
const OFFSET_MASK: u64 = (1 << OFFSET_BITS) - 1;
/// These mark a leaf's record, in its index slot and in its length.
const LEAF_IN_SLOT: u64 = 1 << (OFFSET_BITS - 1);
const LEAF_IN_LENGTH: u32 = 1 << 31;

#[derive(Clone, Copy, Debug)]
struct Trailer {
    zxid: Zxid,
    totals: Totals,
    hash_key: [u8; 16],
    index_offset: u64,
    summary_offset: u64,
    checksums_offset: u64,
    /// Of the chunks' checksums and the fields above.
    checksum: u32,
}
record!(Trailer {
    zxid,
    totals,
    hash_key,
    index_offset,
    summary_offset,
    checksums_offset,
    checksum
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SnapshotError {
    #[error("it does not begin like a Zabra snapshot")]
    NotASnapshot,
    #[error("it has format version {0}, which this Zabra cannot read")]
    UnknownVersion(u32),
    #[error("it is cut short, or its trailer is damaged")]
    BadTrailer,
    #[error("bad checksum in the 1 MiB that starts at byte {0}")]
    BadChunk(usize),
}

/// A verified snapshot.
pub struct Snapshot {
    bytes: Bytes,
    index: Bytes,
    trailer: Trailer,
    hasher: SipHasher13,
}

impl Snapshot {
    /// Checks every byte, which also faults a mapping in before any hot core reads it.
    pub fn open(bytes: Bytes) -> Result<Snapshot, SnapshotError> {
        match Reader::new(&bytes)
            .get::<[u8; HEADER_SIZE]>()
            .as_ref()
            .map(|header| header.split_at(8))
        {
            Ok((magic, version)) if magic == MAGIC => match Reader::new(version).get() {
                Ok(1..=FORMAT_VERSION) => {}
                version => return Err(SnapshotError::UnknownVersion(version.unwrap_or(0))),
            },
            _ => return Err(SnapshotError::NotASnapshot),
        }
        let trailer = read_trailer(&bytes).ok_or(SnapshotError::BadTrailer)?;
        let index = bytes.slice(trailer.index_offset as usize..trailer.summary_offset as usize);
        let hasher = SipHasher13::new_with_key(&trailer.hash_key);
        let snapshot = Snapshot { bytes, index, trailer, hasher };
        snapshot.verify().map(|()| snapshot)
    }

    pub(crate) fn verify(&self) -> Result<(), SnapshotError> {
        let (content, checksums) = self.bytes.split_at(self.trailer.checksums_offset as usize);
        let mut chunks = content.chunks(CHUNK_SIZE).zip(checksums.as_chunks().0);
        match chunks.position(|(chunk, &sum)| crc32c::crc32c(chunk) != u32::from_be_bytes(sum)) {
            Some(bad) => Err(SnapshotError::BadChunk(bad * CHUNK_SIZE)),
            None => Ok(()),
        }
    }

    pub fn zxid(&self) -> Zxid {
        self.trailer.zxid
    }

    pub fn totals(&self) -> Totals {
        self.trailer.totals
    }

    /// The whole file.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The replicated state that is not in the tree.
    pub(crate) fn summary(&self) -> &[u8] {
        &self.bytes[self.trailer.summary_offset as usize..self.trailer.checksums_offset as usize]
    }

    /// Keyed, so that clients cannot choose paths that collide.
    #[inline]
    pub(crate) fn hash(&self, key: &[u8]) -> u64 {
        self.hasher.hash(key)
    }

    #[inline]
    pub(crate) fn get(&self, key: &[u8]) -> Option<Record<'_>> {
        self.candidates(self.hash(key))
            .filter_map(|place| Record::read(&self.bytes, place))
            .find(|record| record.key == key)
    }

    /// Where the look-up of `hash` begins, for prefetching.
    #[inline]
    pub(crate) fn home(&self, hash: u64) -> *const u8 {
        self.index.as_ptr().wrapping_add(8 * home_slot(hash, self.index.len() / 8))
    }

    /// Where the record for `hash` probably ends, for prefetching.
    #[inline]
    pub(crate) fn likely_record_end(&self, hash: u64) -> Option<*const u8> {
        self.candidates(hash).next().map(|place| self.bytes.as_ptr().wrapping_add(place.end))
    }

    #[inline]
    fn candidates(&self, hash: u64) -> impl Iterator<Item = Place> {
        let slots = self.index.as_chunks().0;
        let (before, from_home) = slots.split_at(home_slot(hash, slots.len()));
        let probed = from_home.iter().chain(before).map(|&slot| u64::from_le_bytes(slot));
        let matching = probed
            .take_while(|&slot| slot != 0)
            .filter(move |slot| slot & !OFFSET_MASK == hash << OFFSET_BITS);
        matching.map(|slot| Place {
            end: (slot % LEAF_IN_SLOT) as usize,
            is_leaf: slot & LEAF_IN_SLOT != 0,
        })
    }

    /// Every record, in the file's order.
    pub(crate) fn records(&self) -> impl Iterator<Item = Record<'_>> {
        let mut end = HEADER_SIZE;
        std::iter::from_fn(move || {
            let rest = self.bytes.get(end..self.trailer.index_offset as usize)?;
            let length: u32 = Reader::new(rest).get().ok()?;
            end += 4 + (length % LEAF_IN_LENGTH) as usize;
            Record::read(&self.bytes, Place { end, is_leaf: length >= LEAF_IN_LENGTH })
        })
    }
}

#[inline]
fn home_slot(hash: u64, slots: usize) -> usize {
    ((u128::from(hash) * slots as u128) >> 64) as usize
}

fn read_trailer(bytes: &[u8]) -> Option<Trailer> {
    let start = bytes.len().checked_sub(TRAILER_SIZE)?;
    let trailer: Trailer = Reader::new(&bytes[start..]).get().ok()?;
    let Trailer { index_offset, summary_offset, checksums_offset, .. } = trailer;
    let in_order =
        [HEADER_SIZE as u64, index_offset, summary_offset, checksums_offset, start as u64]
            .is_sorted();
    let content = checksums_offset as usize;
    let intact = in_order
        && trailer.totals.keys < (summary_offset - index_offset) / 8
        && start - content == 4 * content.div_ceil(CHUNK_SIZE)
        && crc32c::crc32c(&bytes[content..bytes.len() - 4]) == trailer.checksum;
    intact.then_some(trailer)
}
