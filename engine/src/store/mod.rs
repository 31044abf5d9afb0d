//! The log and the snapshots as files. `docs/storage.md` has the bytes.
//!
//! [`Log`] decides what to write and touches no file. Whatever may block is a [`Chore`], which
//! [`Store`] carries out over a [`Disk`], away from the hot cores.

mod chores;
mod disk;
mod error;
mod filling;
mod identity;
mod inspect;
mod log;
mod names;
mod recovery;
mod repair;
mod salvage;
mod segment;

use std::path::{Path, PathBuf};

pub use chores::{Chore, Done};
pub use disk::Disk;
pub use error::StoreError;
pub use filling::Filling;
pub use identity::Promise;
pub use inspect::{FileKind, Inspector, Piece, Segment};
pub use log::{DEFAULT_SEGMENT_SIZE, Log, LogSettings};
pub use names::SnapshotName;
pub use recovery::Recovered;
pub use salvage::{Loss, Salvage};
pub use segment::{BLOCK, LogWrite, Span};

/// One member's two directories.
#[derive(Clone)]
pub struct Store<D> {
    disk: D,
    data_dir: PathBuf,
    log_dir: PathBuf,
    /// Random, and the same in both directories and in every batch of the log.
    salt: u64,
    segment_size: u64,
    /// The least that `segment_size` has ever been, so a shorter segment has lost its end.
    least_segment_size: u64,
}

impl<D: Disk> Store<D> {
    fn unopened(disk: D, dirs: [PathBuf; 2], settings: LogSettings, salt: u64) -> Self {
        let ([data_dir, log_dir], segment_size) = (dirs, settings.segment_size);
        Store { disk, data_dir, log_dir, salt, segment_size, least_segment_size: segment_size }
    }

    pub fn segment_path(&self, segment: u64) -> PathBuf {
        self.log_dir.join(names::segment(segment))
    }

    fn snapshot_path(&self, name: SnapshotName) -> PathBuf {
        self.data_dir.join(name.to_string())
    }

    /// What the names in `dir` stand for, in order.
    fn list<T: Ord>(
        &self,
        dir: &Path,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Vec<T>, StoreError> {
        let names = self.disk.list(dir).map_err(StoreError::io(dir))?;
        let mut found: Vec<_> = names.iter().filter_map(|name| parse(name)).collect();
        found.sort();
        Ok(found)
    }

    fn segments(&self) -> Result<Vec<u64>, StoreError> {
        self.list(&self.log_dir, names::parse_segment)
    }

    fn snapshots(&self) -> Result<Vec<SnapshotName>, StoreError> {
        self.list(&self.data_dir, SnapshotName::parse)
    }

    /// Gives a finished file its name. Until then, a crash leaves only something to delete.
    fn publish(&self, unfinished: &Path, path: &Path) -> Result<(), StoreError> {
        self.disk.flush(unfinished).map_err(StoreError::io(unfinished))?;
        self.disk.rename(unfinished, path).map_err(StoreError::io(path))
    }

    fn remove(&self, path: &Path) -> Result<(), StoreError> {
        match self.disk.remove(path) {
            // A purge and the leader's snapshot may both be clearing up.
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
            result => result.map_err(StoreError::io(path)),
        }
    }
}
