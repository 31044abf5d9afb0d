use std::time::Duration;

use zabra_engine::state::{Rules, SweepRules};
use zabra_engine::txn::Lane;

use crate::{Limits, MemberId, Membership};

#[derive(Clone, Debug)]
pub struct Settings {
    pub id: MemberId,
    /// What the configuration files say, or `None` for a standalone server. It may lack `id`.
    pub membership: Option<Membership>,
    /// `None` unless `reconfigEnabled` is set. If it is, every member must keep a log.
    pub reconfig: Option<Limits>,
    /// Whether this member, while it is an observer, gets the history from a follower.
    pub observer_masters: bool,
    /// Whether members without data may found an ensemble that no operator has initialised.
    pub creates_data: bool,
    /// How many connection cores there are.
    pub lanes: Lane,

    pub tick: Duration,
    /// How long joining a leader may go without progress.
    pub init_limit: Duration,
    /// How long a follower or a disk may go without progress.
    pub sync_limit: Duration,
    /// Silence after which a peer counts as gone.
    pub leader_timeout: Duration,
    /// How often the cores report which sessions are alive.
    pub report_interval: Duration,
    pub leader_serves: bool,

    pub rules: Rules,
    pub sweeps: SweepRules,
    pub snapshots: SnapshotRules,
    pub slices: Slices,
    /// How many bytes of recent history stay in memory, and how many may be on their way to a
    /// follower.
    pub window: usize,
    /// Where each epoch's counter starts. Tests start near the end.
    pub first_counter: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct SnapshotRules {
    pub after_txns: Option<u64>,
    pub after_bytes: Option<u64>,
    pub retain: usize,
    /// The least time between purges, or `None` for no purging.
    pub purge_interval: Option<Duration>,
}

/// The pace at which closing sessions lose their ephemeral nodes. Between two slices, the member
/// answers its clients and peers.
#[derive(Clone, Copy, Debug)]
pub struct Slices {
    pub nodes: usize,
    /// From the start of one slice to the start of the next.
    pub interval: Duration,
}

impl Settings {
    /// Whether the membership is the history's to decide.
    pub(crate) fn is_dynamic(&self) -> bool {
        self.membership.is_some() && self.reconfig.is_some()
    }
}
