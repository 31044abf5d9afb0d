//! When to take a snapshot and when to purge.

use std::sync::Arc;
use std::time::Duration;

use zabra_engine::Time;
use zabra_engine::snapshot::{Snapshot, WriteError};
use zabra_engine::store::{Chore, SnapshotName, StoreError};

use crate::SnapshotRules;
use crate::journal::Journal;

const MIB: u64 = 1 << 20;
/// The member counts as idle after this long without a transaction.
const IDLE_AFTER: Duration = Duration::from_secs(1);
/// How often to look whether the cores have passed the frozen zxid.
const POLL: Duration = Duration::from_millis(5);
const RETRY_AFTER: Duration = Duration::from_secs(10);
/// The time between log writes while a snapshot is overdue.
const BRAKE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Idle,
    /// The tree is frozen, and is to be written no earlier than this.
    Frozen(Time),
    Writing,
    /// What is being written belongs to a state that a leader's snapshot has replaced.
    Superseded,
}

pub struct Snapshots {
    rules: SnapshotRules,
    phase: Phase,
    /// The journal's growth when it was last seen to change, and when that was.
    seen: (u64, Time),
    is_worthwhile: bool,
    is_requested: bool,
    /// The oldest snapshot from which on this process has verified all.
    verified: Option<SnapshotName>,
    purge_wanted: bool,
    next_purge: Time,
}

impl Snapshots {
    pub fn new(
        rules: SnapshotRules,
        verified: Option<SnapshotName>,
        replayed: u64,
        now: Time,
    ) -> Snapshots {
        Snapshots {
            rules,
            phase: Phase::Idle,
            seen: (0, now),
            is_worthwhile: false,
            is_requested: replayed > 64 * MIB,
            verified,
            purge_wanted: false,
            next_purge: now,
        }
    }

    /// It comes to nothing if the last snapshot holds everything.
    pub fn request(&mut self) {
        self.is_requested = true;
    }

    pub fn next_chore(
        &mut self,
        journal: &mut Journal,
        now: Time,
        random: &mut fastrand::Rng,
    ) -> Option<Chore> {
        if self.seen.0 != journal.growth.bytes {
            self.seen = (journal.growth.bytes, now);
        }
        let load = Load::of(journal);
        let is_overdue = self.phase != Phase::Idle && load.exceeds(4);
        journal.log.pace(if is_overdue { BRAKE } else { Duration::ZERO });
        self.is_worthwhile = load.is_worth_idle_time();

        let is_due = (self.is_requested && journal.growth.bytes > 0)
            || journal.growth.is_suspect
            || load.exceeds(1)
            || self.rules.after_txns.is_some_and(|limit| journal.growth.txns >= limit)
            || self.rules.after_bytes.is_some_and(|limit| journal.growth.bytes >= limit)
            || (self.is_worthwhile && now >= self.seen.1 + IDLE_AFTER);
        if self.phase == Phase::Idle && is_due {
            journal.state.freeze();
            (journal.growth, self.phase) = (Default::default(), Phase::Frozen(now));
        }
        self.is_requested &= journal.growth.bytes > 0;
        if !matches!(self.phase, Phase::Frozen(at) if at <= now) {
            return None;
        }
        // Replay starts from the snapshot's zxid, so the log must reach it.
        let job = journal.state.snapshot_job().filter(|job| job.zxid <= journal.log.durable());
        self.phase = if job.is_some() { Phase::Writing } else { Phase::Frozen(now + POLL) };
        job.inspect(|_| journal.meter.on_snapshot_begun()).map(|job| Chore::Snapshot {
            segment: journal.log.segment_after(job.zxid),
            hash_key: random.u128(..).to_be_bytes(),
            job,
        })
    }

    /// Fails if the tree itself turned out to be damaged.
    pub fn on_written(
        &mut self,
        result: Result<(SnapshotName, Arc<Snapshot>), StoreError>,
        journal: &mut Journal,
        now: Time,
    ) -> Result<(), StoreError> {
        match (std::mem::replace(&mut self.phase, Phase::Idle), result) {
            (Phase::Superseded, _) => {}
            (_, Ok((name, snapshot))) => {
                tracing::info!("wrote {name}, of {} bytes", snapshot.bytes().len());
                journal.state.rebase(snapshot);
                journal.meter.on_snapshot_written(name.zxid);
                self.verified.get_or_insert(name);
                self.purge_wanted = self.rules.purge_interval.is_some();
            }
            (
                _,
                Err(
                    error @ StoreError::CannotSnapshot {
                        source: WriteError::DamagedBase(_) | WriteError::DamagedTree,
                        ..
                    },
                ),
            ) => return Err(error),
            (_, Err(error)) => {
                tracing::error!("{error}; trying again in {RETRY_AFTER:?}");
                self.phase = Phase::Frozen(now + RETRY_AFTER);
            }
        }
        Ok(())
    }

    pub fn on_installed(&mut self, name: SnapshotName) {
        let is_writing = matches!(self.phase, Phase::Writing | Phase::Superseded);
        self.phase = if is_writing { Phase::Superseded } else { Phase::Idle };
        self.verified = Some(name);
    }

    /// `needed` gives the oldest segment that a follower has yet to be sent.
    pub fn next_purge(&mut self, now: Time, needed: impl FnOnce() -> u64) -> Option<Chore> {
        if !self.purge_wanted || now < self.next_purge {
            return None;
        }
        (self.purge_wanted, self.next_purge) = (false, now + self.rules.purge_interval?);
        Some(Chore::Purge { retain: self.rules.retain, needed: needed(), verified: self.verified? })
    }

    pub fn next_deadline(&self) -> Option<Time> {
        let snapshot = match self.phase {
            Phase::Idle => self.is_worthwhile.then_some(self.seen.1 + IDLE_AFTER),
            Phase::Frozen(at) => Some(at),
            Phase::Writing | Phase::Superseded => None,
        };
        snapshot.into_iter().chain(self.purge_wanted.then_some(self.next_purge)).min()
    }
}

/// What a snapshot would save, and what it would cost. All in bytes.
struct Load {
    log: u64,
    overlay: u64,
    snapshot: u64,
}

impl Load {
    fn of(journal: &Journal) -> Load {
        let totals = journal.state.committed_totals();
        let overlay = journal.state.overlay_size() as u64;
        Load { log: journal.growth.bytes, overlay, snapshot: totals.bytes + 128 * totals.keys }
    }

    /// The second part catches nodes that come and go, and so fill memory but not the tree.
    fn exceeds(&self, times: u64) -> bool {
        self.log > times * self.snapshot.max(512 * MIB)
            || self.overlay > times * (64 * MIB + 3 * self.snapshot)
    }

    fn is_worth_idle_time(&self) -> bool {
        self.log > 0 && self.log.max(self.overlay) > (16 * MIB).max(self.snapshot / 8)
    }
}
