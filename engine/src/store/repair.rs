//! Starting over after damage, for a member that can copy a leader's state.

use std::path::PathBuf;

use super::recovery::FIRST_SEGMENT;
use super::segment::Index;
use super::{Disk, Log, LogSettings, Promise, Recovered, Store, StoreError, names};
use crate::state::State;

impl<D: Disk + Clone> Store<D> {
    /// As [`Store::open`], but damage gives an empty state that [says so](Recovered::damage).
    /// The files are then left alone until [`Chore::StartOver`](super::Chore::StartOver).
    pub fn open_even_if_damaged(
        disk: D,
        dirs: [PathBuf; 2],
        settings: LogSettings,
        random: u64,
    ) -> Result<(Store<D>, Recovered), StoreError> {
        let damage = match Store::open(disk.clone(), dirs.clone(), settings, random) {
            Err(error) if error.is_damage() => error,
            result => return result,
        };
        let (state, none) = (State::genesis(), FIRST_SEGMENT..FIRST_SEGMENT);
        let recovered = Recovered {
            log: Log::new(settings, random, Index::default(), none, state.zxid()),
            state,
            tail: Vec::new(),
            promise: Promise::BLANK,
            snapshot: None,
            replayed: 0,
            is_fallback: false,
            damage: Some(damage),
        };
        Ok((Store::unopened(disk, dirs, settings, random), recovered))
    }
}

impl<D: Disk> Store<D> {
    /// Renames every file, so that it is kept but no longer read, and sets the directories up anew.
    pub(super) fn start_over(&self) -> Result<(), StoreError> {
        let is_identity = |name: &str| name == names::IDENTITY;
        // With the identity in `dataDir` gone first, what a crash leaves is damaged or blank, and
        // never passes for a shorter history.
        for pick in [is_identity, names::is_live] {
            for dir in [&self.data_dir, &self.log_dir] {
                let all = self.list(dir, |name| Some(name.to_owned()))?;
                for name in all.iter().filter(|name| pick(name)) {
                    let (file, aside) = (dir.join(name), names::damaged(self.salt, name));
                    if all.contains(&aside) {
                        // An earlier attempt made this file, and then ran out of room.
                        self.remove(&file)?;
                    } else {
                        self.disk.rename(&file, &dir.join(aside)).map_err(StoreError::io(&file))?;
                    }
                }
            }
        }
        self.set_up(Promise::BLANK)
    }
}
