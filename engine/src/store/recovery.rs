//! Opening the two directories, and rebuilding the state from them.
//!
//! | What is found | What it means |
//! |---|---|
//! | A bad batch in the last segment, and no header after it | A torn write, never acknowledged: dropped |
//! | A bad batch, and a header after it | Damage |
//! | A segment that ends before the zxid that the next continues from | Damage |
//! | A segment that goes past the zxid that a later one continues from | Truncated: the excess is ignored |
//! | No first header in a segment, but a later header or segment | Damage |
//! | A gap in the numbers, or no blank segment at the end | A lost file |
//! | A last segment that is shorter than any was ever made | Damage |
//! | A bad snapshot | The one before is used, if the log leads from it to the bad one's zxid |

use std::collections::VecDeque;
use std::ops::Range;
use std::path::{Path, PathBuf};

use zabra_proto::Zxid;

use super::segment::{Batches, Header, Index, Place, Span, padded};
use super::{BLOCK, Disk, Log, LogSettings, Promise, SnapshotName, Store, StoreError, names};
use crate::outcome::Outcomes;
use crate::snapshot::SnapshotError;
use crate::state::{ApplyError, State};
use crate::txn::Batch;

pub(super) const FIRST_SEGMENT: u64 = 1;

/// The zxid of the newest snapshot and what is wrong with it, if it cannot be used.
type Skipped = Option<(Zxid, StoreError)>;

pub struct Recovered {
    /// Holds what the log shows to be committed.
    pub state: State,
    /// The rest of the log. A leader decides what becomes of it.
    pub tail: Vec<Batch>,
    pub log: Log,
    pub promise: Promise,
    /// The snapshot that the state was loaded from, and how many bytes of log were replayed onto it.
    pub snapshot: Option<SnapshotName>,
    pub replayed: u64,
    /// Whether a later snapshot is on the disk, and is bad.
    pub is_fallback: bool,
    /// Why none of the above comes from the disk, if it does not.
    pub damage: Option<StoreError>,
}

impl<D: Disk> Store<D> {
    /// Opens two existing directories. If they are new, `random` becomes their salt.
    ///
    /// When it fails, it has changed nothing.
    pub fn open(
        disk: D,
        dirs: [PathBuf; 2],
        settings: LogSettings,
        random: u64,
    ) -> Result<(Store<D>, Recovered), StoreError> {
        let mut store = Store::unopened(disk, dirs, settings, random);
        let promise = store.identify()?;
        let (snapshot, state, skipped) = store.load_snapshot()?;
        let first_segment = snapshot.map_or(FIRST_SEGMENT, |name| name.segment);
        // A member that keeps no log has vouched for nothing, so any older state will do.
        let awaited = skipped.as_ref().map(|(zxid, _)| *zxid);
        let awaited = awaited.filter(|&zxid| settings.enabled && zxid != state.zxid());
        let mut replay = Replay { state, tail: VecDeque::new(), replayed: 0, awaited };
        let surveyed = store
            .survey(first_segment)
            .and_then(|(index, blank)| store.replay(&index, &mut replay).map(|()| (index, blank)));
        let is_fallback = skipped.is_some();
        if let Some((_, error)) = skipped.filter(|_| replay.awaited.is_some()) {
            return Err(error);
        }
        let (index, blank) = surveyed?;
        store.settle(promise)?;

        let log = Log::new(settings, store.salt, index, blank, replay.reached());
        let Replay { state, tail, replayed, .. } = replay;
        let tail = tail.into();
        Ok((
            store,
            Recovered { state, tail, log, promise, snapshot, replayed, is_fallback, damage: None },
        ))
    }

    /// Makes sure that the directories belong together, or sets them up.
    fn identify(&mut self) -> Result<Promise, StoreError> {
        let missing = |dir: &PathBuf| StoreError::Missing { file: dir.join(names::IDENTITY) };
        match (self.read_identity(&self.data_dir)?, self.read_identity(&self.log_dir)?) {
            (Some(data), Some(log)) if data.salt == log.salt => {
                (self.salt, self.least_segment_size) = (log.salt, log.least_segment_size);
                Ok(data.promise)
            }
            (Some(_), Some(_)) => Err(StoreError::Mismatched {
                data_dir: self.data_dir.clone(),
                log_dir: self.log_dir.clone(),
            }),
            (Some(_), None) => Err(missing(&self.log_dir)),
            (None, _) if self.has_been_used()? => Err(missing(&self.data_dir)),
            (None, _) => self.set_up(Promise::BLANK).map(|()| Promise::BLANK),
        }
    }

    pub(super) fn set_up(&self, promise: Promise) -> Result<(), StoreError> {
        for segment in [FIRST_SEGMENT, FIRST_SEGMENT + 1] {
            self.prepare(segment, false)?;
        }
        self.write_identities(promise)
    }

    /// Whether there is more than an interrupted set-up can have left.
    pub(super) fn has_been_used(&self) -> Result<bool, StoreError> {
        for segment in self.segments()? {
            if self.read_segment(segment, BLOCK as u64)?.bytes.iter().any(|&byte| byte != 0) {
                return Ok(true);
            }
        }
        Ok(!self.snapshots()?.is_empty())
    }

    /// The newest snapshot that is intact, or else the empty state.
    fn load_snapshot(&self) -> Result<(Option<SnapshotName>, State, Skipped), StoreError> {
        let mut skipped = None;
        for name in self.snapshots()?.into_iter().rev() {
            let file = self.snapshot_path(name);
            match self.load_state(&file) {
                Ok(state) => return Ok((Some(name), state, skipped)),
                Err(error) => {
                    tracing::warn!("{} is bad, so an older snapshot is tried", file.display());
                    skipped.get_or_insert((name.zxid, error));
                }
            }
        }
        Ok((None, State::genesis(), skipped))
    }

    pub(super) fn load_state(&self, file: &Path) -> Result<State, StoreError> {
        let bad = StoreError::BadSnapshot { file: file.into(), source: SnapshotError::BadTrailer };
        State::from_snapshot(self.open_snapshot(file)?).or(Err(bad))
    }

    /// Reads the first header of each segment from `first` on. Also returns the blank ones.
    fn survey(&self, first: u64) -> Result<(Index, Range<u64>), StoreError> {
        let missing = |segment| StoreError::Missing { file: self.segment_path(segment) };
        let (mut index, mut blank) = (Index::default(), first..first);
        for segment in self.segments()?.into_iter().filter(|&segment| segment >= first) {
            if segment != blank.end {
                return Err(missing(blank.end));
            }
            let start = self.read_segment(segment, BLOCK as u64)?;
            match Header::at(&start.bytes, start.place) {
                Some(_) if !blank.is_empty() => return Err(self.damage_at_start(blank.start)),
                Some(header) => {
                    index.push(segment, header.previous);
                    blank.start = segment + 1;
                }
                None => {}
            }
            blank.end = segment + 1;
        }
        if blank.is_empty() {
            return Err(missing(blank.start));
        }
        let first_blank = self.read_segment(blank.start, u64::MAX)?;
        self.check_end(&first_blank)?;
        // One misdirected write can take the first header of two segments.
        for later in blank.clone().skip(1) {
            let Batches { bytes, place, .. } = self.read_segment(later, u64::MAX)?;
            if Header::any_after(&bytes, place) {
                return Err(self.damage_at_start(blank.start));
            }
        }
        Ok((index, blank))
    }

    /// Makes sure that the log really ends where its intact batches do.
    fn check_end(&self, Batches { bytes, place, .. }: &Batches) -> Result<(), StoreError> {
        if (bytes.len() as u64) < self.least_segment_size {
            return Err(StoreError::CutShort { file: self.segment_path(place.segment) });
        }
        if Header::any_after(bytes, *place) { Err(self.damage(*place)) } else { Ok(()) }
    }

    fn replay(&self, index: &Index, replay: &mut Replay) -> Result<(), StoreError> {
        let Some((first_segment, _)) = index.first() else { return Ok(()) };
        loop {
            let span = index.span(replay.reached(), Zxid::NONE);
            let span = span.ok_or_else(|| self.damage_at_start(first_segment))?;
            let file = self.segment_path(span.segment);
            let rest = self.read_span(span, |batch, committed| {
                let added = replay.add(batch, committed);
                added.map_err(|source| StoreError::DoesNotApply { file: file.clone(), source })
            })?;
            if span.until == Zxid::NONE {
                self.check_end(&rest)?;
                // A process that was killed may have left it in the disk's cache alone.
                return self.disk.flush(&file).map_err(StoreError::io(&file));
            }
        }
    }

    /// Visits the batches of `span`, each with its commit mark. A span that ends at
    /// [`Zxid::NONE`] goes as far as the intact batches do.
    pub(super) fn read_span(
        &self,
        span: Span,
        mut visit: impl FnMut(Batch, Zxid) -> Result<(), StoreError>,
    ) -> Result<Batches, StoreError> {
        let mut batches = self.read_segment(span.segment, u64::MAX)?;
        let (mut reached, mut has_begun) = (span.after, false);
        while reached < span.until {
            let place = batches.place;
            let Some((batch, committed)) = batches.next() else {
                // The zxid that the span follows was durable here, unless it precedes the segment.
                let may_end = span.until == Zxid::NONE && (has_begun || place.offset == 0);
                return if may_end { Ok(batches) } else { Err(self.damage(place)) };
            };
            if batch.last >= reached {
                let batch = span.trim(batch, reached).ok_or_else(|| self.damage(place))?;
                (reached, has_begun) = (batch.last, true);
                visit(batch, committed)?;
            }
        }
        Ok(batches)
    }

    fn read_segment(&self, segment: u64, limit: u64) -> Result<Batches, StoreError> {
        let file = self.segment_path(segment);
        let bytes = self.disk.read(&file, limit).map_err(StoreError::io(&file))?;
        Ok(Batches::new(bytes, self.salt, segment))
    }

    fn damage(&self, place: Place) -> StoreError {
        StoreError::Damaged { file: self.segment_path(place.segment), offset: place.offset }
    }

    fn damage_at_start(&self, segment: u64) -> StoreError {
        self.damage(Place { salt: self.salt, segment, offset: 0 })
    }

    /// Makes the directories safe to go on from.
    fn settle(&mut self, promise: Promise) -> Result<(), StoreError> {
        for dir in [&self.data_dir, &self.log_dir] {
            let unfinished = |name: &str| name.ends_with(names::UNFINISHED).then(|| dir.join(name));
            self.list(dir, unfinished)?.iter().try_for_each(|file| self.remove(file))?;
            // A process that was killed may have renamed a file, and not flushed the directory.
            self.disk.flush(dir).map_err(StoreError::io(dir))?;
        }
        if self.segment_size < self.least_segment_size {
            self.least_segment_size = self.segment_size;
            // With the promise, since the two directories may be one.
            self.write_identity(&self.log_dir, promise)?;
        }
        Ok(())
    }
}

/// Applies each batch once a commit mark has covered it.
struct Replay {
    state: State,
    tail: VecDeque<Batch>,
    replayed: u64,
    /// The zxid of a bad snapshot, until the log has been seen to pass through it.
    awaited: Option<Zxid>,
}

impl Replay {
    fn reached(&self) -> Zxid {
        self.tail.back().map_or(self.state.zxid(), |batch| batch.last)
    }

    fn add(&mut self, batch: Batch, committed: Zxid) -> Result<(), ApplyError> {
        self.replayed += padded(batch.txns.len()) as u64;
        self.awaited.take_if(|zxid| batch.split_after(*zxid).is_some());
        if !batch.txns.is_empty() {
            self.tail.push_back(batch);
        } else if batch.last != self.reached() {
            return Err(ApplyError { after: self.reached() });
        }
        while let Some(batch) = self.tail.pop_front_if(|batch| batch.last <= committed) {
            self.state.apply(&batch, &mut Outcomes::default())?;
            self.state.commit(batch.last).publish();
            self.state.tidy();
        }
        Ok(())
    }
}
