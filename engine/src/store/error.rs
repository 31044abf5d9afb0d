use std::io;
use std::path::{Path, PathBuf};

use crate::snapshot::{SnapshotError, WriteError};
use crate::state::ApplyError;

const REMEDY: &str = "Without a leader to copy from, restore a backup of dataDir and dataLogDir, \
                      or keep what is intact with `zabra salvage`.";
const EIO: i32 = 5;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{}: {source}", file.display())]
    Io { file: PathBuf, source: io::Error },
    #[error(
        "{}: the batch at byte {offset} is bad, and later ones exist, so this is damage and not \
         a torn write. {REMEDY}",
        file.display()
    )]
    Damaged { file: PathBuf, offset: u64 },
    #[error(
        "{} is missing, and acknowledged writes may be missing with it. Check that dataDir and \
         dataLogDir are right and mounted. {REMEDY}",
        file.display()
    )]
    Missing { file: PathBuf },
    #[error(
        "{} and {} were not made together. Check that dataDir and dataLogDir belong to the same \
         server. {REMEDY}",
        data_dir.display(), log_dir.display()
    )]
    Mismatched { data_dir: PathBuf, log_dir: PathBuf },
    #[error("{} has been cut short, and acknowledged writes may be lost. {REMEDY}", file.display())]
    CutShort { file: PathBuf },
    #[error("{}: bad checksum. {REMEDY}", file.display())]
    BadIdentity { file: PathBuf },
    #[error("{} has format version {version}: run the Zabra that wrote it", file.display())]
    UnknownVersion { file: PathBuf, version: u32 },
    #[error("{} cannot be used: {source}. {REMEDY}", file.display())]
    BadSnapshot { file: PathBuf, source: SnapshotError },
    #[error("{}: {source}. {REMEDY}", file.display())]
    DoesNotApply { file: PathBuf, source: ApplyError },
    #[error("cannot write {}: {source}", file.display())]
    CannotSnapshot { file: PathBuf, source: WriteError },
}

impl StoreError {
    /// Whether the files are at fault, rather than the setting that they are read in.
    pub fn is_damage(&self) -> bool {
        match self {
            StoreError::Io { source, .. } => source.raw_os_error() == Some(EIO),
            // Only an identity's version is believed: it is read first, and after its checksum.
            StoreError::UnknownVersion { .. } => false,
            _ => true,
        }
    }

    pub fn is_lack_of_room(&self) -> bool {
        let kinds = [io::ErrorKind::StorageFull, io::ErrorKind::QuotaExceeded];
        matches!(self, StoreError::Io { source, .. } if kinds.contains(&source.kind()))
    }

    pub fn io(file: &Path) -> impl FnOnce(io::Error) -> StoreError {
        move |source| StoreError::Io { file: file.into(), source }
    }
}
