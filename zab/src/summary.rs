//! What a member tells monitoring about itself.

use std::collections::VecDeque;
use std::time::Duration;

use zabra_engine::Time;
use zabra_engine::tree::Totals;
use zabra_proto::Zxid;

use crate::{MemberId, Roster};

const RECENT_SAMPLES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Without a leader, or still catching up with one.
    Looking,
    Leader,
    Follower,
    Observer,
}

/// How far a member has come with its present leader, or as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Election,
    Discovery,
    Synchronization,
    Broadcast,
}

/// A member's figures, as of its last commit.
#[derive(Clone, Debug)]
pub struct Summary {
    pub mode: Mode,
    pub phase: Phase,
    /// How long it has had its present role.
    pub role_age: Duration,
    /// Known from discovery on. It may be this member.
    pub leader: Option<MemberId>,
    /// Who sends it the history: the leader or, for an observer, perhaps a follower.
    pub source: Option<MemberId>,
    pub roster: Roster,
    pub epoch: u32,
    /// The end of its history.
    pub last: Zxid,
    pub committed: Zxid,
    pub totals: Totals,
    pub ephemerals: u64,
    pub sessions: usize,
    /// All to whom it sends the history.
    pub learners: Vec<LearnerSummary>,
    /// On the leader: syncs and session reports that wait for a quorum.
    pub pending_syncs: usize,
    /// The last restore that it began, once that is committed.
    pub restored: Option<Zxid>,
    pub figures: Figures,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seat {
    Voter,
    Observer,
    /// It has yet to be added, or has been removed.
    Guest,
}

#[derive(Clone, Copy, Debug)]
pub struct LearnerSummary {
    pub id: MemberId,
    pub seat: Seat,
    /// Whether it has caught up once.
    pub is_synced: bool,
    pub acked: Zxid,
    /// How many committed transactions it has yet to acknowledge. Only this epoch's count.
    pub lag: u64,
}

impl Summary {
    /// How many learners of one kind have caught up.
    pub fn synced(&self, seat: Seat) -> usize {
        self.learners.iter().filter(|learner| learner.is_synced && learner.seat == seat).count()
    }
}

/// Counts since the start. Times are in microseconds.
#[derive(Clone, Debug, Default)]
pub struct Figures {
    /// Transactions that it has logged, and committed.
    pub proposals: u64,
    pub commits: u64,
    /// How often it has been left without a leader.
    pub elections: u64,
    /// Learners that it has caught up from its log, and from its snapshot.
    pub diffs: u64,
    pub snaps: u64,
    /// Sessions that it has closed as leader, since their time was up.
    pub expired_sessions: u64,
    pub digest_mismatches: u64,
    /// The bytes in each batch that it has proposed.
    pub proposal_size: Samples,
    /// For each batch: from when it was ordered, by the leader's clock, until it was logged here.
    pub proposal_latency: Samples,
    /// The same, until it was committed here.
    pub propagation_latency: Samples,
    /// On the leader: from a batch's proposal to its commit.
    pub quorum_ack_latency: Samples,
    /// Each write to the log.
    pub fsync_time: Samples,
    pub snapshot_time: Samples,
    /// From losing a leader to choosing the next.
    pub election_time: Samples,
    /// From choosing a leader to having caught up with it.
    pub sync_time: Samples,
    /// From losing a leader to serving again, and those of the cases in which it then led.
    pub unavailable_time: Samples,
    pub leader_unavailable_time: Samples,
    /// The newest snapshot's zxid, and the wall clock in milliseconds when it came into use.
    pub last_snapshot: Option<(Zxid, i64)>,
}

#[derive(Clone, Debug, Default)]
pub struct Samples {
    pub count: u64,
    pub sum: u64,
    pub min: u64,
    pub max: u64,
    recent: VecDeque<u64>,
}

impl Samples {
    pub fn add(&mut self, value: u64) {
        self.min = if self.count == 0 { value } else { self.min.min(value) };
        self.max = self.max.max(value);
        (self.count, self.sum) = (self.count + 1, self.sum.saturating_add(value));
        if self.recent.len() == RECENT_SAMPLES {
            self.recent.pop_front();
        }
        self.recent.push_back(value);
    }

    pub(crate) fn add_time(&mut self, since: Time, now: Time) {
        self.add(now.saturating_sub(since).as_micros() as u64);
    }

    pub fn last(&self) -> Option<u64> {
        self.recent.back().copied()
    }

    /// The last 1024, for percentiles.
    pub fn recent(&self) -> impl Iterator<Item = u64> {
        self.recent.iter().copied()
    }
}
