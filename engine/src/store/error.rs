use std::io;
use std::path::{Path, PathBuf};

use crate::snapshot::{SnapshotError, WriteError};
use crate::state::ApplyError;

const REMEDY: &str = "If the other members of an ensemble have a leader, move the zabra folders in \
                      dataDir and dataLogDir aside and restart to copy theirs; otherwise restore a \
                      backup of both.";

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
    pub fn io(file: &Path) -> impl FnOnce(io::Error) -> StoreError {
        move |source| StoreError::Io { file: file.into(), source }
    }
}
