//! Making a member's directories from a state that was kept elsewhere.

use std::path::PathBuf;

use super::recovery::FIRST_SEGMENT;
use super::{Disk, LogSettings, Promise, Store, StoreError, names};
use crate::state::State;

/// What new directories are to hold.
pub struct Filling {
    pub state: State,
    pub promise: Promise,
    /// Both random.
    pub salt: u64,
    pub hash_key: [u8; 16],
}

impl<D: Disk> Store<D> {
    /// Fills two directories that have no history. If it is interrupted, the caller must empty the
    /// first of them, or it will pass for damaged.
    pub fn fill(
        disk: D,
        dirs: [PathBuf; 2],
        settings: LogSettings,
        Filling { state, promise, salt, hash_key }: Filling,
    ) -> Result<(), StoreError> {
        let store = Store::unopened(disk, dirs, settings, salt);
        if store.has_been_used()? {
            return Err(StoreError::Missing { file: store.data_dir.join(names::IDENTITY) });
        }
        store.write_snapshot(&state.into_snapshot_job(), FIRST_SEGMENT, hash_key)?;
        store.set_up(promise)
    }
}
