//! Group commit: whatever was appended while one write was in flight is the next write.

use std::collections::VecDeque;
use std::time::Duration;

use zabra_proto::Zxid;

use super::Chore;
use super::segment::{Header, Index, LogWrite, Place, Span, padded};
use crate::Time;
use crate::txn::Batch;

/// After this much idleness an empty batch follows the last, so that damage to that one cannot
/// pass for a torn write.
const SEAL_AFTER: Duration = Duration::from_millis(100);
pub const DEFAULT_SEGMENT_SIZE: u64 = 16 << 20;
const MAX_WRITE: usize = 4 << 20;
/// Segments that stand ready beyond the one in use.
const SEGMENTS_AHEAD: u64 = 4;
/// Writing a segment out in zeros first makes each flush cheaper, but doubles the bytes written.
/// That pays only after a run of small writes.
const SMALL_WRITE: usize = 16 << 10;
const SMALL_WRITES_BEFORE_ZEROING: u64 = 32;

#[derive(Clone, Copy, Debug)]
pub struct LogSettings {
    pub segment_size: u64,
    /// False for an observer that keeps no log: all that is appended then counts as durable.
    pub enabled: bool,
}

pub struct Log {
    settings: LogSettings,
    salt: u64,
    index: Index,
    /// The segment in use, if any, and its next free offset.
    open: Option<(u64, u64)>,
    small_writes_in_a_row: u64,
    /// Blank segments that are merely allocated, and the one that is being zeroed.
    raw: Vec<u64>,
    zeroing: Option<u64>,
    /// The first segment never written, the first not on disk, and the first not asked for.
    unused: u64,
    absent: u64,
    unrequested: u64,

    queue: VecDeque<Batch>,
    /// The last zxid of the write in flight.
    in_flight: Option<Zxid>,
    durable: Zxid,
    /// The commit mark to be written, and the last that was.
    committed: Zxid,
    marked: Zxid,
    sealed: bool,
    last_write: Time,
    /// The least time between writes.
    pause: Duration,
    closing: bool,
}

impl Log {
    /// Continues after `durable`, in the first of the `blank` segments.
    pub(super) fn new(
        settings: LogSettings,
        salt: u64,
        index: Index,
        blank: std::ops::Range<u64>,
        durable: Zxid,
    ) -> Log {
        Log {
            settings,
            salt,
            index: if settings.enabled { index } else { Index::default() },
            open: None,
            small_writes_in_a_row: 0,
            raw: blank.clone().collect(),
            zeroing: None,
            unused: blank.start,
            absent: blank.end,
            unrequested: blank.end,
            queue: VecDeque::new(),
            in_flight: None,
            durable,
            committed: Zxid::ZERO,
            marked: Zxid::ZERO,
            sealed: true,
            last_write: Time::ZERO,
            pause: Duration::ZERO,
            closing: false,
        }
    }

    pub fn durable(&self) -> Zxid {
        self.durable
    }

    /// Whether all that was appended is durable, and the disk is free.
    pub fn is_idle(&self) -> bool {
        self.in_flight.is_none() && self.queue.is_empty()
    }

    /// The segments that exist and have never been written.
    pub fn blank_segments(&self) -> std::ops::Range<u64> {
        self.unused..self.absent
    }

    pub fn segment_size(&self) -> u64 {
        self.settings.segment_size
    }

    pub fn append(&mut self, batch: Batch) {
        match self.settings.enabled {
            true => self.queue.push_back(batch),
            false => self.durable = batch.last,
        }
    }

    /// Tells recovery how much it may apply. It goes to disk with the next write.
    pub fn mark_committed(&mut self, zxid: Zxid) {
        self.committed = zxid;
    }

    /// Drops the history after `zxid`. The disk learns of it with the next write.
    pub fn truncate(&mut self, zxid: Zxid) {
        assert!(self.is_idle() && zxid <= self.durable, "cannot truncate to {zxid}");
        (self.durable, self.open) = (zxid, None);
    }

    /// Stops writing to any segment that is in use, and names the one for what follows a leader's
    /// snapshot. Nothing may be appended until [`Log::restart_at`].
    pub fn set_aside(&mut self) -> u64 {
        assert!(self.queue.is_empty(), "the log is still being written");
        (self.open, self.sealed, self.committed) = (None, true, self.marked);
        self.unused
    }

    /// A leader's snapshot has replaced the whole log.
    pub fn restart_at(&mut self, zxid: Zxid) {
        (self.durable, self.committed, self.marked) = (zxid, zxid, zxid);
        self.index = Index::default();
    }

    /// Slows the writers down, for as long as snapshots cannot keep up with them.
    pub fn pace(&mut self, pause: Duration) {
        self.pause = pause;
    }

    /// Seals without waiting, and tells whether that is done.
    pub fn close(&mut self) -> bool {
        self.closing = true;
        self.is_idle() && !self.needs_seal()
    }

    fn needs_seal(&self) -> bool {
        self.open.is_some() && (!self.sealed || self.marked < self.committed.min(self.durable))
    }

    /// When [`Log::next_write`] has something, unless it waits for the disk.
    pub fn next_deadline(&self) -> Option<Time> {
        let delay = match self.queue.front() {
            _ if self.in_flight.is_some() => None,
            Some(batch) => self.has_place_for(batch.txns.len()).then_some(self.pause),
            None if !(self.needs_seal() && self.has_place_for(0)) => None,
            None => Some(if self.closing { Duration::ZERO } else { SEAL_AFTER }),
        };
        delay.map(|delay| self.last_write + delay)
    }

    fn fits(&self, length: usize) -> bool {
        let size = self.settings.segment_size;
        self.open.is_some_and(|(_, offset)| offset + padded(length) as u64 <= size)
    }

    /// A segment is begun only once the next exists, so that a lost last file shows.
    fn has_place_for(&self, length: usize) -> bool {
        self.fits(length) || (self.unused + 1 < self.absent && self.zeroing.is_none())
    }

    /// The write to start now, if any. Call [`Log::on_written`] once it is durable.
    pub fn next_write(&mut self, now: Time) -> Option<LogWrite> {
        self.next_deadline().filter(|&due| due <= now)?;
        let first = self.queue.pop_front();
        let (previous, mut last) = (self.durable, self.durable);
        let (mut txns, mut length) = (Vec::new(), first.as_ref().map_or(0, |b| b.txns.len()));
        if !self.fits(length) {
            self.begin_segment();
        }
        let mut next = first;
        while let Some(batch) = next.take() {
            assert_eq!(batch.previous, last, "a gap in the log");
            last = batch.last;
            txns.push(batch.txns);
            let together = self.queue.front().map(|batch| length + batch.txns.len());
            if let Some(together) = together.filter(|&sum| sum <= MAX_WRITE && self.fits(sum)) {
                (next, length) = (self.queue.pop_front(), together);
            }
        }

        let (segment, offset) = self.open.expect("a segment was begun");
        self.open = Some((segment, offset + padded(length) as u64));
        self.small_writes_in_a_row =
            if length <= SMALL_WRITE { self.small_writes_in_a_row + 1 } else { 0 };
        (self.marked, self.sealed) = (self.committed.min(last), txns.is_empty());
        (self.in_flight, self.last_write) = (Some(last), now);
        let place = Place { salt: self.salt, segment, offset };
        let header =
            Header { place, previous, last, committed: self.marked, length: 0, checksum: 0 };
        Some(LogWrite::new(header, txns))
    }

    fn begin_segment(&mut self) {
        self.raw.retain(|&raw| raw != self.unused);
        self.index.push(self.unused, self.durable);
        self.open = Some((self.unused, 0));
        self.unused += 1;
    }

    pub fn on_written(&mut self) {
        self.durable = self.in_flight.take().expect("a write was in flight");
    }

    /// The next segment to prepare, or to prepare again with zeros.
    pub fn next_chore(&mut self) -> Option<Chore> {
        if self.settings.enabled && self.unrequested < self.unused + SEGMENTS_AHEAD {
            self.unrequested += 1;
            return Some(Chore::Prepare { segment: self.unrequested - 1, write_zeros: false });
        }
        // The log cannot move on meanwhile, so this starts only while it has room, and not
        // behind another segment, which may be waiting for a full disk.
        let has_room =
            self.fits(self.settings.segment_size as usize / 4) && self.absent == self.unrequested;
        let is_worthwhile = self.small_writes_in_a_row >= SMALL_WRITES_BEFORE_ZEROING && has_room;
        (is_worthwhile && self.raw.first() == Some(&self.unused)).then(|| {
            self.zeroing = Some(self.raw.remove(0));
            Chore::Prepare { segment: self.unused, write_zeros: true }
        })
    }

    pub fn on_prepared(&mut self, segment: u64, is_raw: bool) {
        self.zeroing.take_if(|zeroing| *zeroing == segment);
        self.absent = self.absent.max(segment + 1);
        self.raw.extend(is_raw.then_some(segment));
    }

    pub fn on_purged(&mut self, first_kept: u64) {
        self.index.forget_before(first_kept);
    }

    /// Where the durable history after `zxid` begins, if it is still in the log.
    pub fn span_after(&self, zxid: Zxid) -> Option<Span> {
        self.index.span(zxid, self.durable)
    }

    /// The first segment that a snapshot at the durable `zxid` needs.
    pub fn segment_after(&self, zxid: Zxid) -> u64 {
        self.span_after(zxid).map_or(self.unused, |span| span.segment)
    }
}
