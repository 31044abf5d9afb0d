//! The names in a server's `version-2` folders, and its epoch files.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use zabra_proto::Zxid;

use crate::{Compression, Log, Problem, TakeoverError};

pub const FOLDER: &str = "version-2";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileKind {
    /// The last epoch that the member has promised to follow.
    AcceptedEpoch,
    /// The last epoch whose leader it has caught up with.
    CurrentEpoch,
    /// With the last zxid applied when it was begun.
    Snapshot(Zxid),
    /// With its first zxid.
    Log(Zxid),
}

impl FileKind {
    /// `None` for a file that ZooKeeper does not read, such as one that it had not finished.
    pub fn of(file: &Path) -> Option<FileKind> {
        let zxid = |hex| i64::from_str_radix(hex, 16).ok()?.try_into().ok().map(Zxid);
        match file.file_name()?.to_str()?.split('.').collect::<Vec<_>>()[..] {
            ["acceptedEpoch"] => Some(FileKind::AcceptedEpoch),
            ["currentEpoch"] => Some(FileKind::CurrentEpoch),
            ["snapshot", hex] | ["snapshot", hex, "gz" | "snappy"] => {
                zxid(hex).map(FileKind::Snapshot)
            }
            ["log", hex] => zxid(hex).map(FileKind::Log),
            _ => None,
        }
    }

    pub fn name(self, compression: Compression) -> String {
        match self {
            FileKind::AcceptedEpoch => "acceptedEpoch".into(),
            FileKind::CurrentEpoch => "currentEpoch".into(),
            FileKind::Snapshot(zxid) => format!("snapshot.{:x}{}", zxid.0, compression.suffix()),
            FileKind::Log(zxid) => format!("log.{:x}", zxid.0),
        }
    }
}

/// The files of one ZooKeeper server. They are only ever read.
pub struct Folders {
    /// In `dataDir`, and in `dataLogDir`. They may be the same.
    pub dirs: [PathBuf; 2],
    /// By kind, and oldest first.
    pub files: Vec<(FileKind, PathBuf)>,
}

impl Folders {
    /// A folder that does not exist has no files.
    pub fn list(dirs: [PathBuf; 2]) -> Result<Folders, TakeoverError> {
        let mut files = Vec::new();
        for dir in &dirs {
            let entries = match fs::read_dir(dir) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                entries => entries.map_err(TakeoverError::about(dir))?,
            };
            for entry in entries {
                let file = entry.map_err(TakeoverError::about(dir))?.path();
                files.extend(FileKind::of(&file).map(|kind| (kind, file)));
            }
        }
        files.sort();
        // The two folders may be one, even under two names.
        files.dedup_by(|one, other| {
            one.0 == other.0 && fs::canonicalize(&one.1).ok() == fs::canonicalize(&other.1).ok()
        });
        Ok(Folders { dirs, files })
    }

    pub fn snapshots(&self) -> impl DoubleEndedIterator<Item = (Zxid, &Path)> {
        self.files.iter().filter_map(|(kind, file)| match kind {
            FileKind::Snapshot(zxid) => Some((*zxid, file.as_path())),
            _ => None,
        })
    }

    pub fn logs(&self) -> impl DoubleEndedIterator<Item = (Zxid, &Path)> {
        self.files.iter().filter_map(|(kind, file)| match kind {
            FileKind::Log(zxid) => Some((*zxid, file.as_path())),
            _ => None,
        })
    }

    pub fn has_data(&self) -> bool {
        self.snapshots().chain(self.logs()).next().is_some()
    }

    /// The last zxid of which there is a trace. It changes when ZooKeeper writes, and not when
    /// the files are copied or purged.
    pub fn end(&self) -> Result<Zxid, TakeoverError> {
        let mut end = self.snapshots().next_back().map_or(Zxid::ZERO, |(zxid, _)| zxid);
        if let Some((first, file)) = self.logs().next_back() {
            end = end.max(first);
            let mut log = match Log::open(file) {
                Err(Problem::WrongKind(_)) => return Ok(end),
                log => log.map_err(TakeoverError::about(file))?,
            };
            while let Some(txn) = log.next_txn().map_err(TakeoverError::about(file))? {
                end = end.max(txn.zxid);
            }
        }
        Ok(end)
    }

    /// The latest epoch that the epoch files name. A standalone server has none.
    pub(crate) fn epoch(&self) -> Result<u32, TakeoverError> {
        let is_epoch = |kind| matches!(kind, FileKind::AcceptedEpoch | FileKind::CurrentEpoch);
        let mut files = self.files.iter().filter(|(kind, _)| is_epoch(*kind));
        files.try_fold(0, |latest, (_, file)| {
            Ok(Folders::read_epoch(file).map_err(TakeoverError::about(file))?.max(latest))
        })
    }

    pub fn read_epoch(file: &Path) -> Result<u32, Problem> {
        let mut text = Vec::new();
        File::open(file)?.take(64).read_to_end(&mut text)?;
        let epoch = String::from_utf8_lossy(&text).trim().parse::<i32>().ok();
        epoch.and_then(|epoch| epoch.try_into().ok()).ok_or(Problem::BadEpoch)
    }
}
