//! Looking at a member's files without changing them, and past any damage in them.

use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use zabra_proto::Zxid;
use zabra_proto::jute::Reader;

use super::segment::{Batches, Header, Place, padded};
use super::{BLOCK, Disk, LogSettings, Promise, Recovered, SnapshotName, Store, StoreError, names};
use crate::state::State;
use crate::txn::Batch;

/// Where a batch's header has the salt.
const SALT_OFFSET: usize = 12;
const ANY_LOG: LogSettings = LogSettings { segment_size: u64::MAX, enabled: true };

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileKind {
    Identity,
    Snapshot(SnapshotName),
    Segment(u64),
}

impl FileKind {
    /// `None` for a file that recovery does not read.
    pub fn of(name: &str) -> Option<FileKind> {
        let identity = (name == names::IDENTITY).then_some(FileKind::Identity);
        let snapshot = SnapshotName::parse(name).map(FileKind::Snapshot);
        identity.or(snapshot).or(names::parse_segment(name).map(FileKind::Segment))
    }
}

/// A stretch of a segment.
pub enum Piece {
    Intact {
        offset: u64,
        batch: Batch,
        committed: Zxid,
    },
    /// `zxids` are the one before it and its last, if its header has survived.
    Bad {
        bytes: Range<u64>,
        zxids: Option<(Zxid, Zxid)>,
    },
}

impl Piece {
    /// The zxid before it and its last.
    pub fn zxids(&self) -> Option<(Zxid, Zxid)> {
        match self {
            Piece::Intact { batch, .. } => Some((batch.previous, batch.last)),
            Piece::Bad { zxids, .. } => *zxids,
        }
    }
}

pub struct Segment {
    /// Up to the last header. So a bad piece is damage, unless it is the last: that may be torn.
    pub pieces: Vec<Piece>,
    pub is_cut_short: bool,
}

/// Passes reads on, and lets every change come to nothing.
#[derive(Clone)]
pub(super) struct ReadOnly<D>(D);

impl<D: Disk> Disk for ReadOnly<D> {
    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.0.list(dir)
    }

    fn read(&self, path: &Path, limit: u64) -> io::Result<Bytes> {
        self.0.read(path, limit)
    }

    fn map(&self, path: &Path) -> io::Result<Bytes> {
        self.0.map(path)
    }

    fn write_from(&self, _: &Path, _: u64) -> io::Result<impl Write> {
        Ok(io::sink())
    }

    fn allocate(&self, _: &Path, _: u64, _: bool) -> io::Result<()> {
        Ok(())
    }

    fn flush(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn rename(&self, _: &Path, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn remove(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }
}

/// A member's two directories, which it cannot change.
pub struct Inspector<D> {
    pub(super) store: Store<ReadOnly<D>>,
    /// Whether an identity gave the store its salt and its least segment size.
    pub(super) is_identified: bool,
}

impl<D: Disk + Clone> Inspector<D> {
    pub fn new(disk: D, dirs: [PathBuf; 2]) -> Inspector<D> {
        let mut store = Store::unopened(ReadOnly(disk), dirs, ANY_LOG, 0);
        store.least_segment_size = BLOCK as u64;
        let identity = [&store.log_dir, &store.data_dir]
            .into_iter()
            .find_map(|dir| store.read_identity(dir).ok().flatten());
        if let Some(identity) = &identity {
            (store.salt, store.least_segment_size) = (identity.salt, identity.least_segment_size);
        }
        Inspector { store, is_identified: identity.is_some() }
    }

    /// What a server that started now would have, or why it would refuse.
    pub fn recover(&self) -> Result<Recovered, StoreError> {
        let Store { disk, data_dir, log_dir, .. } = &self.store;
        let opened = Store::open(disk.clone(), [data_dir.clone(), log_dir.clone()], ANY_LOG, 0);
        opened.map(|(_, recovered)| recovered)
    }

    /// The salt and the promise in a directory's identity.
    pub fn identity(&self, dir: &Path) -> Result<(u64, Promise), StoreError> {
        let missing = StoreError::Missing { file: dir.join(names::IDENTITY) };
        let identity = self.store.read_identity(dir)?.ok_or(missing)?;
        Ok((identity.salt, identity.promise))
    }

    pub fn snapshot(&self, file: &Path) -> Result<State, StoreError> {
        self.store.load_state(file)
    }

    /// Reads `file` as segment `number`. Without an identity, its own first header gives the salt.
    pub fn segment(&self, file: &Path, number: u64) -> Result<Segment, StoreError> {
        let bytes = self.store.disk.read(file, u64::MAX).map_err(StoreError::io(file))?;
        let salt = match self.is_identified {
            true => self.store.salt,
            false => own_salt(&bytes, number).unwrap_or_default(),
        };
        let is_cut_short = (bytes.len() as u64) < self.store.least_segment_size;
        Ok(Segment { pieces: pieces(bytes, salt, number), is_cut_short })
    }
}

fn own_salt(bytes: &[u8], segment: u64) -> Option<u64> {
    (0..bytes.len()).step_by(BLOCK).find_map(|offset| {
        let salt = Reader::new(bytes.get(offset + SALT_OFFSET..)?).get().ok()?;
        Header::at(bytes, Place { salt, segment, offset: offset as u64 }).map(|_| salt)
    })
}

/// Reads as recovery does, but goes on at the next header wherever that would stop.
fn pieces(bytes: Bytes, salt: u64, segment: u64) -> Vec<Piece> {
    let (mut pieces, mut expected) = (Vec::new(), 0);
    let header_at = |offset| Header::at(&bytes, Place { salt, segment, offset });
    while let Some(header) = (expected..bytes.len() as u64).step_by(BLOCK).find_map(header_at) {
        let offset = header.place.offset;
        if offset > expected {
            pieces.push(Piece::Bad { bytes: expected..offset, zxids: None });
        }
        expected = offset + padded(header.length as usize) as u64;
        let mut batches = Batches::new(bytes.clone(), salt, segment);
        batches.place = header.place;
        pieces.push(match batches.next() {
            Some((batch, committed)) => Piece::Intact { offset, batch, committed },
            None => {
                Piece::Bad { bytes: offset..expected, zxids: Some((header.previous, header.last)) }
            }
        });
    }
    pieces
}
