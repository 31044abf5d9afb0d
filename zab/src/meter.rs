//! Gathering a member's [`Figures`]. The work is per batch, never per transaction.

use std::collections::VecDeque;

use zabra_engine::Time;
use zabra_engine::txn::{self, Batch};
use zabra_proto::Zxid;

use crate::{Clock, Figures, Mode};

struct Logged {
    last: Zxid,
    at: Time,
    /// By the leader's wall clock.
    ordered_ms: i64,
}

pub struct Meter {
    pub figures: Figures,
    /// The time of the present step.
    pub clock: Clock,
    uncommitted: VecDeque<Logged>,
    write_began: Time,
    snapshot_began: Time,
    mode: Mode,
    /// When it last ceased to have a leader.
    lost_at: Time,
}

impl Meter {
    pub fn new(clock: Clock, snapshot: Option<Zxid>) -> Meter {
        let last_snapshot = snapshot.map(|zxid| (zxid, clock.wall_ms));
        Meter {
            figures: Figures { elections: 1, last_snapshot, ..Figures::default() },
            clock,
            uncommitted: VecDeque::new(),
            write_began: clock.now,
            snapshot_began: clock.now,
            mode: Mode::Looking,
            lost_at: clock.now,
        }
    }

    pub fn on_appended(&mut self, batch: &Batch, count: usize) {
        self.figures.proposals += count as u64;
        // History that is being caught up with would swamp the latencies.
        if self.mode != Mode::Looking
            && let Some(Ok(first)) = txn::split(&batch.txns).next()
        {
            let ordered_ms = first.header.time;
            self.figures.proposal_latency.add(self.micros_since(ordered_ms));
            self.uncommitted.push_back(Logged { last: batch.last, at: self.clock.now, ordered_ms });
        }
    }

    pub fn on_committed(&mut self, zxid: Zxid, count: usize) {
        self.figures.commits += count as u64;
        while let Some(batch) = self.uncommitted.pop_front_if(|batch| batch.last <= zxid) {
            self.figures.propagation_latency.add(self.micros_since(batch.ordered_ms));
            if self.mode == Mode::Leader {
                self.figures.quorum_ack_latency.add_time(batch.at, self.clock.now);
            }
        }
    }

    fn micros_since(&self, wall_ms: i64) -> u64 {
        (self.clock.wall_ms.saturating_sub(wall_ms).max(0) as u64).saturating_mul(1000)
    }

    pub fn on_history_cut(&mut self) {
        self.uncommitted.clear();
    }

    pub fn on_write(&mut self) {
        self.write_began = self.clock.now;
    }

    pub fn on_written(&mut self) {
        self.figures.fsync_time.add_time(self.write_began, self.clock.now);
    }

    pub fn on_snapshot_begun(&mut self) {
        self.snapshot_began = self.clock.now;
    }

    pub fn on_snapshot_written(&mut self, zxid: Zxid) {
        self.figures.snapshot_time.add_time(self.snapshot_began, self.clock.now);
        self.on_new_base(zxid);
    }

    pub fn on_new_base(&mut self, zxid: Zxid) {
        self.figures.last_snapshot = Some((zxid, self.clock.wall_ms));
    }

    /// `chosen_at` is when the member took its present role.
    pub fn on_mode(&mut self, mode: Mode, chosen_at: Time) {
        let (figures, now) = (&mut self.figures, self.clock.now);
        match (std::mem::replace(&mut self.mode, mode), mode) {
            (Mode::Looking, Mode::Looking) => {}
            (_, Mode::Looking) => (figures.elections, self.lost_at) = (figures.elections + 1, now),
            (Mode::Looking, _) => {
                figures.election_time.add_time(self.lost_at, chosen_at);
                figures.unavailable_time.add_time(self.lost_at, now);
                match mode {
                    Mode::Leader => figures.leader_unavailable_time.add_time(self.lost_at, now),
                    _ => figures.sync_time.add_time(chosen_at, now),
                }
            }
            _ => {}
        }
    }
}
