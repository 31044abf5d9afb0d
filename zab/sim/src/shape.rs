//! What an ensemble is made of. Sizes are tiny, so that a few writes fill a segment or a window.

use std::time::Duration;

use zabra_engine::front;
use zabra_engine::state::{Rules, SweepRules};
use zabra_engine::store::{BLOCK, LogSettings};
use zabra_engine::txn::Lane;
use zabra_zab::{Limits, MemberId, Membership, Settings, Slices, SnapshotRules};

pub const LEADER_TIMEOUT: Duration = Duration::from_millis(200);
pub const SYNC_LIMIT: Duration = Duration::from_millis(300);
pub const INIT_LIMIT: Duration = Duration::from_millis(500);
/// Long enough for a client to sit out an election.
pub const SESSION_TIMEOUT: Duration = Duration::from_millis(1800);
pub const SHORT_SESSION_TIMEOUT: Duration = Duration::from_millis(300);
const TICK: Duration = Duration::from_millis(50);
const REPORT_INTERVAL: Duration = Duration::from_millis(60);

/// How the membership may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Changes {
    Never,
    ByReconfig,
    /// By edited files and a rolling restart.
    ByFiles,
}

/// Members are numbered from 1: the first voters, the first observers, and then the spares.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub voters: u32,
    pub observers: u32,
    /// Machines that are in no membership at first.
    pub spares: u32,
    pub changes: Changes,
    pub observers_log: bool,
    pub observer_masters: bool,
    pub lanes: Lane,
    pub segment_blocks: u64,
    pub window: usize,
    pub slices: Slices,
    /// How many transactions there are between snapshots.
    pub snapshot_after: Option<u64>,
    pub retain: usize,
    pub first_counter: u32,
    pub outstanding_limit: usize,
    pub network_delay: Duration,
    pub disk_delay: Duration,
}

impl Shape {
    /// No observers and no snapshots.
    pub const fn voters(voters: u32) -> Shape {
        Shape {
            voters,
            observers: 0,
            spares: 0,
            changes: Changes::Never,
            observers_log: true,
            observer_masters: false,
            lanes: 2,
            segment_blocks: 4,
            window: 16 << 10,
            slices: Slices { nodes: 2, interval: Duration::from_millis(1) },
            snapshot_after: None,
            retain: 1,
            first_counter: 0,
            outstanding_limit: 100,
            network_delay: Duration::from_micros(300),
            disk_delay: Duration::from_micros(500),
        }
    }

    pub const fn changing(self, changes: Changes, spares: u32) -> Shape {
        Shape { changes, spares, ..self }
    }

    /// So little history is kept that a member that misses thirty writes needs a snapshot.
    pub fn forgetful(self) -> Shape {
        Shape { window: 1024, snapshot_after: Some(10), ..self }
    }

    pub(crate) fn random(voters: u32, random: &mut fastrand::Rng) -> Shape {
        use Changes::*;
        let changes = pick(
            random,
            [Never, Never, Never, ByReconfig, ByReconfig, ByReconfig, ByReconfig, ByFiles],
        );
        // An ensemble that changes may begin smaller.
        let (voters, spares) = match changes {
            Never => (voters, 0),
            _ => {
                let first = random.u32(1..=voters).max(random.u32(1..=voters));
                (first, voters - first + random.u32(0..=1))
            }
        };
        Shape {
            voters,
            observers: pick(random, [0, 0, 0, 1]),
            spares,
            changes,
            observer_masters: random.bool(),
            observers_log: random.bool(),
            lanes: random.u16(1..=2),
            segment_blocks: random.u64(2..=8),
            window: pick(random, [300, 1500, 6000, 50_000]),
            slices: Slices {
                nodes: pick(random, [1, 1, 1, 1000]),
                interval: Duration::from_micros(pick(random, [100, 3000, 20_000])),
            },
            snapshot_after: pick(random, [None, Some(12), Some(30), Some(60)]),
            retain: pick(random, [1, 1, 2, 3]),
            first_counter: pick(random, [0, 0, 0, 0, u32::MAX - 10, u32::MAX - 40]),
            outstanding_limit: pick(random, [2, 100, 100]),
            network_delay: Duration::from_micros(pick(random, [100, 500, 2000])),
            disk_delay: Duration::from_micros(pick(random, [100, 1000, 3000])),
        }
    }

    pub fn members(&self) -> impl Iterator<Item = MemberId> + use<> {
        1..=self.size()
    }

    pub(crate) fn size(&self) -> u32 {
        self.voters + self.observers + self.spares
    }

    pub(crate) fn is_standalone(&self) -> bool {
        self.size() == 1 && self.changes == Changes::Never
    }

    pub(crate) fn first_membership(&self) -> Membership {
        crate::membership(1..=self.voters, self.voters + 1..=self.voters + self.observers)
    }

    pub(crate) fn log_settings(&self, id: MemberId) -> LogSettings {
        let enabled = id <= self.voters || self.observers_log || self.changes != Changes::Never;
        LogSettings { segment_size: self.segment_blocks * BLOCK as u64, enabled }
    }

    pub(crate) fn replica_settings(&self, id: MemberId, files: &Membership) -> Settings {
        let limits = Limits { min_voters: 1, several_addresses: false };
        Settings {
            id,
            membership: (!self.is_standalone()).then(|| files.clone()),
            reconfig: (self.changes == Changes::ByReconfig).then_some(limits),
            observer_masters: self.observer_masters,
            creates_data: true,
            lanes: self.lanes,
            tick: TICK,
            init_limit: INIT_LIMIT,
            sync_limit: SYNC_LIMIT,
            leader_timeout: LEADER_TIMEOUT,
            report_interval: REPORT_INTERVAL,
            leader_serves: true,
            rules: Rules { skip_acl: self.changes == Changes::ByReconfig, ..Rules::default() },
            sweeps: SweepRules {
                interval: Duration::from_secs(60),
                max_per_minute: 10_000,
                max_never_used: None,
            },
            snapshots: SnapshotRules {
                after_txns: self.snapshot_after,
                after_bytes: None,
                retain: self.retain,
                purge_interval: Some(Duration::ZERO),
            },
            slices: self.slices,
            window: self.window,
            first_counter: self.first_counter,
        }
    }

    pub(crate) fn front_settings(&self) -> front::Settings {
        front::Settings {
            max_frame: 1 << 20,
            outstanding_limit: self.outstanding_limit,
            min_session_timeout: SHORT_SESSION_TIMEOUT / 2,
            max_session_timeout: SESSION_TIMEOUT,
            handshake_timeout: SESSION_TIMEOUT,
            report_interval: REPORT_INTERVAL,
            ..front::Settings::default()
        }
    }
}

pub fn pick<T: Copy, const N: usize>(random: &mut fastrand::Rng, choices: [T; N]) -> T {
    choices[random.usize(..N)]
}
