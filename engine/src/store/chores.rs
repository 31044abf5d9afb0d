//! The work on files that blocks.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::{Disk, Promise, SnapshotName, Span, Store, StoreError, names};
use crate::snapshot::{Snapshot, SnapshotJob};
use crate::txn::Batch;

/// Purged segments are kept for reuse up to this number, being cheaper to write than new ones.
const MAX_SPARES: usize = 32;

/// Chores of one kind, [slow](Chore::is_slow) or not, must be done in the order given.
pub enum Chore {
    Promise(Promise),
    /// Makes a blank segment, in place of any blank one of that number.
    Prepare {
        segment: u64,
        write_zeros: bool,
    },
    /// Reads history for the member with this id.
    Read {
        reader: u32,
        span: Span,
    },
    /// Stores a part of the leader's snapshot.
    Receive {
        offset: u64,
        bytes: Bytes,
    },
    /// Puts the received snapshot in place of all others, and of the log before `segment`.
    Install {
        segment: u64,
    },
    Snapshot {
        job: SnapshotJob,
        segment: u64,
        hash_key: [u8; 16],
    },
    /// Keeps `retain` intact snapshots, their log, and the log from segment `needed` on.
    /// Snapshots from `verified` on are known to be intact.
    Purge {
        retain: usize,
        needed: u64,
        verified: SnapshotName,
    },
    /// Sets damaged files aside, and leaves the directories as on a first start.
    StartOver,
    /// Frees memory that would take a hot core too long.
    Discard(Box<dyn Send>),
}

impl Chore {
    /// Slow chores have a thread of their own, so that the log never waits behind them.
    pub fn is_slow(&self) -> bool {
        matches!(self, Chore::Snapshot { .. } | Chore::Purge { .. } | Chore::Discard(_))
    }

    /// A copy, if the member cannot go on until this chore has found room on the disk.
    fn to_repeat(&self) -> Option<Chore> {
        match *self {
            Chore::Promise(promise) => Some(Chore::Promise(promise)),
            Chore::Prepare { segment, write_zeros } => {
                Some(Chore::Prepare { segment, write_zeros })
            }
            Chore::Receive { offset, ref bytes } => {
                Some(Chore::Receive { offset, bytes: bytes.clone() })
            }
            Chore::StartOver => Some(Chore::StartOver),
            _ => None,
        }
    }
}

pub enum Done {
    Promised(Promise),
    /// A raw segment is allocated, but has never been written.
    Prepared {
        segment: u64,
        is_raw: bool,
    },
    /// There was no room for the zeros, so the blank segment stays the file that it was.
    NotZeroed {
        segment: u64,
    },
    Read {
        reader: u32,
        span: Span,
        batches: Result<Vec<Batch>, StoreError>,
    },
    Received {
        length: u64,
    },
    Installed(SnapshotName, Arc<Snapshot>),
    Snapshotted(Result<(SnapshotName, Arc<Snapshot>), StoreError>),
    Purged {
        first_kept: Result<u64, StoreError>,
    },
    StartedOver,
    Discarded,
    /// The disk is full. After a pause, `repeat` must be done before the rest of its kind.
    NoRoom {
        error: StoreError,
        repeat: Option<Chore>,
    },
    /// The member cannot go on without the chore.
    Failed(StoreError),
}

impl<D: Disk> Store<D> {
    pub fn perform(&self, chore: Chore) -> Done {
        let repeat = chore.to_repeat();
        let done = match chore {
            Chore::Promise(promise) => {
                self.write_identity(&self.data_dir, promise).map(|()| Done::Promised(promise))
            }
            Chore::Prepare { segment, write_zeros } => self.prepare(segment, write_zeros),
            Chore::Read { reader, span } => {
                Ok(Done::Read { reader, span, batches: self.read_batches(span) })
            }
            Chore::Receive { offset, bytes } => self.receive(offset, &bytes),
            Chore::Install { segment } => self.install(segment),
            Chore::Snapshot { job, segment, hash_key } => {
                Ok(Done::Snapshotted(self.write_snapshot(&job, segment, hash_key)))
            }
            Chore::Purge { retain, needed, verified } => {
                Ok(Done::Purged { first_kept: self.purge(retain, needed, verified) })
            }
            Chore::StartOver => self.start_over().map(|()| Done::StartedOver),
            Chore::Discard(_) => Ok(Done::Discarded),
        };
        done.unwrap_or_else(|error| match repeat {
            Some(_) if error.is_lack_of_room() => Done::NoRoom { error, repeat },
            _ => Done::Failed(error),
        })
    }

    pub(super) fn prepare(&self, segment: u64, write_zeros: bool) -> Result<Done, StoreError> {
        let file = self.segment_path(segment);
        if let Some(&spare) = self.spares()?.first() {
            let spare = self.log_dir.join(names::spare(spare));
            self.disk.rename(&spare, &file).map_err(StoreError::io(&file))?;
            return Ok(Done::Prepared { segment, is_raw: false });
        }
        let unfinished = file.with_extension(names::UNFINISHED);
        let allocated = self.disk.allocate(&unfinished, self.segment_size, write_zeros);
        if let Err(error) = allocated.map_err(StoreError::io(&unfinished)) {
            self.remove(&unfinished)?;
            // Zeros are asked for only in place of a segment that would do as it is.
            let will_do = write_zeros && error.is_lack_of_room();
            return if will_do { Ok(Done::NotZeroed { segment }) } else { Err(error) };
        }
        self.publish(&unfinished, &file)?;
        Ok(Done::Prepared { segment, is_raw: !write_zeros })
    }

    fn spares(&self) -> Result<Vec<u64>, StoreError> {
        self.list(&self.log_dir, names::parse_spare)
    }

    fn read_batches(&self, span: Span) -> Result<Vec<Batch>, StoreError> {
        let mut batches = Vec::new();
        self.read_span(span, |batch, _| {
            batches.extend((!batch.txns.is_empty()).then_some(batch));
            Ok(())
        })?;
        Ok(batches)
    }

    fn incoming(&self) -> PathBuf {
        self.data_dir.join("incoming").with_extension(names::UNFINISHED)
    }

    fn receive(&self, offset: u64, bytes: &[u8]) -> Result<Done, StoreError> {
        let file = self.incoming();
        let written = self.disk.write_from(&file, offset).and_then(|mut out| out.write_all(bytes));
        written.map_err(StoreError::io(&file))?;
        Ok(Done::Received { length: offset + bytes.len() as u64 })
    }

    fn install(&self, segment: u64) -> Result<Done, StoreError> {
        let (name, snapshot) = self.adopt(&self.incoming(), segment)?;
        // If nothing has been logged since an earlier installation, that one may have a higher name.
        for other in self.snapshots()?.into_iter().filter(|&other| other != name) {
            self.remove(&self.snapshot_path(other))?;
        }
        self.disk.flush(&self.data_dir).map_err(StoreError::io(&self.data_dir))?;
        for older in self.segments()?.into_iter().filter(|&older| older < segment) {
            self.remove(&self.segment_path(older))?;
        }
        Ok(Done::Installed(name, snapshot))
    }

    pub(super) fn write_snapshot(
        &self,
        job: &SnapshotJob,
        segment: u64,
        hash_key: [u8; 16],
    ) -> Result<(SnapshotName, Arc<Snapshot>), StoreError> {
        let file = self.data_dir.join("snapshot").with_extension(names::UNFINISHED);
        let out = self.disk.write_from(&file, 0).map_err(StoreError::io(&file))?;
        if let Err(source) = job.write(hash_key, out) {
            self.remove(&file)?;
            return Err(StoreError::CannotSnapshot { file, source });
        }
        self.adopt(&file, segment)
    }

    /// Verifies a finished snapshot, and only then gives it a name that recovery will find.
    fn adopt(
        &self,
        unfinished: &Path,
        segment: u64,
    ) -> Result<(SnapshotName, Arc<Snapshot>), StoreError> {
        let snapshot = self.open_snapshot(unfinished)?;
        let name = SnapshotName { segment, zxid: snapshot.zxid() };
        self.publish(unfinished, &self.snapshot_path(name))?;
        Ok((name, snapshot))
    }

    pub(super) fn open_snapshot(&self, file: &Path) -> Result<Arc<Snapshot>, StoreError> {
        let bytes = self.disk.map(file).map_err(StoreError::io(file))?;
        let snapshot = Snapshot::open(bytes).map(Arc::new);
        snapshot.map_err(|source| StoreError::BadSnapshot { file: file.into(), source })
    }

    /// Returns a segment from which on all were kept.
    fn purge(&self, retain: usize, needed: u64, verified: SnapshotName) -> Result<u64, StoreError> {
        let is_intact = |&name: &SnapshotName| {
            name >= verified || self.open_snapshot(&self.snapshot_path(name)).is_ok()
        };
        let Some(oldest) = self.snapshots()?.into_iter().rev().filter(is_intact).nth(retain - 1)
        else {
            return Ok(0);
        };
        self.remove_snapshots_before(oldest)?;
        let first_kept = oldest.segment.min(needed);
        let room = MAX_SPARES.saturating_sub(self.spares()?.len());
        let purged = self.segments()?.into_iter().filter(|&segment| segment < first_kept);
        for (segment, count) in purged.zip(0..) {
            let (file, spare) =
                (self.segment_path(segment), self.log_dir.join(names::spare(segment)));
            // An installation may have removed it meanwhile.
            if count >= room || self.disk.rename(&file, &spare).is_err() {
                self.remove(&file)?;
            }
        }
        Ok(first_kept)
    }

    fn remove_snapshots_before(&self, kept: SnapshotName) -> Result<(), StoreError> {
        let mut older = self.snapshots()?.into_iter().filter(|&name| name < kept);
        older.try_for_each(|name| self.remove(&self.snapshot_path(name)))
    }
}
