//! The bytes of a log segment: batches, each of which starts a block and says where it belongs.

use bytes::Bytes;
use zabra_proto::jute::{Put, Reader};
use zabra_proto::{Zxid, record};

use crate::txn::Batch;

/// The unit of writing. A block that holds acknowledged data is never written again.
pub const BLOCK: usize = 4096;
const MAGIC: [u8; 8] = *b"ZABRALOG";
const FORMAT_VERSION: u32 = 1;
const HEADER_SIZE: usize = 72;

/// Stale, foreign or misdirected bytes name another place, and so cannot pass for live ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub salt: u64,
    pub segment: u64,
    pub offset: u64,
}
record!(Place { salt, segment, offset });

#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub place: Place,
    pub previous: Zxid,
    pub last: Zxid,
    pub committed: Zxid,
    pub length: u32,
    pub checksum: u32,
}
record!(Header { place, previous, last, committed, length, checksum });

impl Header {
    /// The header at `place`, if an intact one was written there.
    pub fn at(segment: &[u8], place: Place) -> Option<Header> {
        let bytes = segment.get(place.offset as usize..)?.get(..HEADER_SIZE)?;
        let mut reader = Reader::new(bytes.strip_prefix(&MAGIC)?);
        let (version, header, checksum): (u32, Header, u32) =
            (reader.get().ok()?, reader.get().ok()?, reader.get().ok()?);
        let intact = crc32c::crc32c(&bytes[..HEADER_SIZE - 4]) == checksum;
        (intact && version == FORMAT_VERSION && header.place == place).then_some(header)
    }

    /// Whether anything was written to the segment after the batch at `place` was durable.
    pub fn any_after(segment: &[u8], place: Place) -> bool {
        let mut offsets = (place.offset..segment.len() as u64).step_by(BLOCK).skip(1);
        offsets.any(|offset| Header::at(segment, Place { offset, ..place }).is_some())
    }
}

/// The room that a batch with `length` bytes of transactions takes.
pub(super) fn padded(length: usize) -> usize {
    (HEADER_SIZE + length).next_multiple_of(BLOCK)
}

/// One durable write to a segment.
#[derive(Debug)]
pub struct LogWrite {
    pub segment: u64,
    pub offset: u64,
    /// To be written one after the other. Together they fill whole blocks.
    pub parts: Vec<Bytes>,
}

impl LogWrite {
    /// Fills in the header's length and checksum.
    pub(super) fn new(header: Header, txns: Vec<Bytes>) -> LogWrite {
        static ZEROS: [u8; BLOCK] = [0; BLOCK];
        let length = txns.iter().map(Bytes::len).sum();
        let checksum = txns.iter().fold(0, |sum, part| crc32c::crc32c_append(sum, part));
        let mut head = Vec::with_capacity(HEADER_SIZE);
        head.put(MAGIC).put(FORMAT_VERSION).put(Header {
            length: length as u32,
            checksum,
            ..header
        });
        let checksum = crc32c::crc32c(&head);
        head.put(checksum);
        let padding = Bytes::from_static(&ZEROS[..padded(length) - HEADER_SIZE - length]);
        let parts = [head.into()].into_iter().chain(txns).chain([padding]).collect();
        LogWrite { segment: header.place.segment, offset: header.place.offset, parts }
    }

    /// The bytes that are header and padding.
    pub fn overhead(&self) -> usize {
        self.parts.first().into_iter().chain(self.parts.last()).map(Bytes::len).sum()
    }
}

/// The intact, consecutive batches at the start of a segment, each with its commit mark.
pub(super) struct Batches {
    pub bytes: Bytes,
    /// Where the next batch is expected.
    pub place: Place,
    last: Option<Zxid>,
}

impl Batches {
    pub fn new(bytes: Bytes, salt: u64, segment: u64) -> Batches {
        Batches { bytes, place: Place { salt, segment, offset: 0 }, last: None }
    }
}

impl Iterator for Batches {
    type Item = (Batch, Zxid);

    fn next(&mut self) -> Option<(Batch, Zxid)> {
        let Header { previous, last, committed, length, checksum, .. } =
            Header::at(&self.bytes, self.place)?;
        let start = self.place.offset as usize + HEADER_SIZE;
        let txns = self.bytes.get(start..start + length as usize)?;
        let fits = self.last.is_none_or(|last| last == previous)
            && if txns.is_empty() { last == previous } else { last > previous };
        if !fits || crc32c::crc32c(txns) != checksum {
            return None;
        }
        self.place.offset += padded(txns.len()) as u64;
        self.last = Some(last);
        Some((Batch { previous, last, txns: self.bytes.slice_ref(txns) }, committed))
    }
}

/// A stretch of history that lies in one segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub segment: u64,
    pub after: Zxid,
    /// Anything later in the segment was truncated, or is not durable yet.
    pub until: Zxid,
}

impl Span {
    /// What `batch` adds to the history between `reached` and the end of the span.
    pub(super) fn trim(&self, mut batch: Batch, reached: Zxid) -> Option<Batch> {
        if batch.last > self.until {
            batch = batch.split_after(self.until)?.0;
        }
        if batch.previous != reached {
            batch = batch.split_after(reached)?.1;
        }
        Some(batch)
    }
}

/// The segments that hold live history, each with the zxid that it continues from.
#[derive(Debug, Default)]
pub(super) struct Index(Vec<(u64, Zxid)>);

impl Index {
    /// A segment that continues from an earlier zxid than the log had reached truncates the log.
    pub fn push(&mut self, segment: u64, previous: Zxid) {
        while self.0.pop_if(|(_, start)| *start >= previous).is_some() {}
        self.0.push((segment, previous));
    }

    pub fn forget_before(&mut self, segment: u64) {
        self.0.retain(|&(kept, _)| kept >= segment);
    }

    pub fn first(&self) -> Option<(u64, Zxid)> {
        self.0.first().copied()
    }

    /// Where the history after `after` is, as far as one segment holds it.
    pub fn span(&self, after: Zxid, end: Zxid) -> Option<Span> {
        let next = self.0.partition_point(|&(_, start)| start <= after);
        let (segment, _) = self.0[next.checked_sub(1)?];
        let until = self.0.get(next).map_or(end, |&(_, start)| start.min(end));
        Some(Span { segment, after, until })
    }
}
