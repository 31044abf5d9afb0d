//! Making Zabra's folders in `dataDir` and `dataLogDir`, and keeping other servers out of them.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use zabra_config::{Config, FOLDER};
use zabra_engine::store::{Disk, StoreError};

use crate::listen::persist;
use crate::{Files, ServeError};

pub struct Directories {
    /// For snapshots, and for the log.
    pub paths: [PathBuf; 2],
    _locks: Vec<File>,
}

impl Directories {
    pub fn claim(config: &Config) -> Result<Directories, ServeError> {
        let parents = [&config.data_dir, &config.data_log_dir];
        let missing = parents.into_iter().find(|parent| !parent.exists());
        if let Some(parent) = missing.filter(|_| !config.storage.create_directories) {
            return Err(ServeError::NoDirectory(parent.clone()));
        }
        let paths = parents.map(|parent| parent.join(FOLDER));
        let (mut locks, mut locked) = (Vec::new(), Vec::new());
        for path in &paths {
            let real_path = make(path).map_err(StoreError::io(path))?;
            // The two may be one.
            if !locked.contains(&real_path) {
                let dir = File::open(path).map_err(StoreError::io(path))?;
                locks.push(lock(dir, path)?);
                locked.push(real_path);
            }
        }
        Ok(Directories { paths, _locks: locks })
    }
}

pub fn names(dir: &Path) -> Result<Vec<String>, StoreError> {
    Files.list(dir).map_err(StoreError::io(dir))
}

/// Removes a file durably.
pub fn remove(dir: &Path, name: &str) -> Result<(), StoreError> {
    let file = dir.join(name);
    Files.remove(&file).and_then(|()| Files.flush(dir)).map_err(StoreError::io(&file))
}

/// Creates a directory and its parents durably. Others may not read it: it holds session passwords.
pub fn make(dir: &Path) -> io::Result<PathBuf> {
    let missing = std::path::absolute(dir)?.ancestors().take_while(|dir| !dir.exists()).count();
    DirBuilder::new().recursive(true).mode(0o750).create(dir)?;
    let dir = fs::canonicalize(dir)?;
    dir.ancestors().skip(1).take(missing).try_for_each(|parent| Files.flush(parent))?;
    Ok(dir)
}

/// The lock lasts until the file is closed and the last operation on it has ended.
pub fn lock(file: File, path: &Path) -> Result<File, ServeError> {
    match persist(|| file.try_lock(), |error| matches!(error, TryLockError::WouldBlock)) {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(ServeError::Locked(path.into())),
        Err(TryLockError::Error(error)) => Err(StoreError::io(path)(error).into()),
    }
}
