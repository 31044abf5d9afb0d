//! A member's history. The state and the log always hold the same transactions, and change only
//! through here.

use std::collections::VecDeque;

use zabra_engine::Time;
use zabra_engine::outcome::Outcomes;
use zabra_engine::state::{ApplyError, State};
use zabra_engine::store::{Log, LogWrite};
use zabra_engine::tree::CommitMark;
use zabra_engine::txn::{self, Batch, Change};
use zabra_proto::Zxid;

use crate::meter::Meter;
use crate::roster::Memberships;
use crate::{Position, Settings};

/// A batch, and this member's digest after it.
#[derive(Clone)]
pub struct Proposal {
    pub batch: Batch,
    pub digest: u64,
}

/// How much has been appended since the last snapshot began.
#[derive(Clone, Copy, Default)]
pub struct Growth {
    pub txns: u64,
    /// On the disk, where a small write takes a whole block.
    pub bytes: u64,
    /// Whether that log, or the snapshot before it, has shown signs of damage.
    pub is_suspect: bool,
}

pub struct Journal {
    pub state: State,
    pub log: Log,
    pub growth: Growth,
    pub memberships: Memberships,
    pub meter: Meter,
    /// Up to here the log cannot be relied on to be read back.
    unreadable_until: Zxid,
    /// The last zxid appended. A leader's state runs ahead of it while a batch is forming.
    last: Zxid,
    /// The end of the history: all that is not durable, and as much more as the window holds.
    recent: VecDeque<Proposal>,
    recent_bytes: usize,
    window: usize,
    uncommitted: VecDeque<Outcomes>,
    ensemble: u64,
}

impl Journal {
    /// `tail` is in the log already, and follows `state`.
    pub fn new(
        state: State,
        log: Log,
        tail: &[Batch],
        settings: &Settings,
        meter: Meter,
    ) -> Result<Self, ApplyError> {
        let mut journal = Journal {
            state,
            growth: Growth::default(),
            memberships: Memberships::new(settings),
            meter,
            unreadable_until: Zxid::ZERO,
            last: log.durable(),
            log,
            recent: VecDeque::new(),
            recent_bytes: 0,
            window: if settings.membership.is_some() { settings.window } else { 0 },
            uncommitted: VecDeque::new(),
            ensemble: 0,
        };
        journal.learn_membership();
        for batch in tail {
            let mut outcomes = Outcomes::default();
            journal.state.apply(batch, &mut outcomes)?;
            journal.remember(batch.clone(), outcomes);
        }
        journal.learn_ensemble();
        Ok(journal)
    }

    pub fn last(&self) -> Zxid {
        self.last
    }

    pub fn committed(&self) -> Zxid {
        self.state.committed()
    }

    /// The id that the first committed transaction set, or 0.
    pub fn ensemble(&self) -> u64 {
        self.ensemble
    }

    fn learn_ensemble(&mut self) {
        if self.ensemble == 0 {
            self.ensemble = self.state.committed_ensemble();
        }
    }

    /// For a state that is committed as a whole.
    fn learn_membership(&mut self) {
        self.state.take_config_changes();
        self.memberships.on_truncated(Zxid::ZERO);
        // Data converted from ZooKeeper has no id yet, and may well be meant for other machines.
        let text = self.state.agreed_config().filter(|_| self.state.head().history().ensemble != 0);
        if let Some(membership) = text.and_then(|text| self.memberships.parse(text)) {
            self.memberships.on_proven(membership);
        }
    }

    pub fn position(&self) -> Position {
        let mut ends = self.state.head().history().epoch_ends;
        ends.push(self.last);
        Position { committed: self.committed(), ends }
    }

    /// Logs transactions that the state has applied.
    pub fn append(&mut self, batch: Batch, outcomes: Outcomes) {
        self.last = batch.last;
        self.log.append(batch.clone());
        self.meter.on_appended(&batch, outcomes.len());
        self.remember(batch, outcomes);
    }

    fn remember(&mut self, batch: Batch, outcomes: Outcomes) {
        for (zxid, text) in self.state.take_config_changes() {
            self.memberships.on_logged(zxid, &text);
        }
        self.growth.txns += outcomes.len() as u64;
        self.growth.bytes += batch.txns.len() as u64;
        self.uncommitted.push_back(outcomes);
        self.recent_bytes += footprint(&batch);
        self.recent.push_back(Proposal { batch, digest: self.state.digest() });
        while let Some(oldest) = self.recent.pop_front_if(|oldest| {
            self.recent_bytes > self.window && oldest.batch.last <= self.log.durable()
        }) {
            self.recent_bytes -= footprint(&oldest.batch);
        }
    }

    pub fn next_write(&mut self, now: Time) -> Option<LogWrite> {
        let write = self.log.next_write(now)?;
        self.growth.bytes += write.overhead() as u64;
        self.meter.on_write();
        Some(write)
    }

    /// Whether the log is expected to give back what follows `zxid`.
    pub fn is_readable_after(&self, zxid: Zxid) -> bool {
        zxid >= self.unreadable_until
    }

    /// Has a snapshot take the place of the log up to `zxid`.
    pub fn on_unreadable(&mut self, zxid: Zxid) {
        self.unreadable_until = self.unreadable_until.max(zxid);
        self.growth.is_suspect |= self.state.base().is_none_or(|base| base.zxid() < zxid);
    }

    /// Works towards the session close that a leader's next batch may begin with, which is where
    /// a leader puts a large one. True once the batch is quick to accept.
    pub fn prepare(&mut self, batch: &Batch, budget: &mut usize) -> bool {
        let close = txn::split(&batch.txns).next().and_then(Result::ok).filter(|first| {
            first.changes().next() == Some(Ok(Change::CloseSession))
                && Some(first.header.zxid) == self.last.next()
        });
        close.is_none_or(|txn| self.state.stage_close(txn.header.zxid, txn.header.session, budget))
    }

    /// Applies and logs a leader's batch, unless that gives another state than the leader's.
    #[must_use]
    pub fn accept(&mut self, Proposal { batch, digest }: Proposal) -> bool {
        let mut outcomes = Outcomes::default();
        let agrees = self.state.apply(&batch, &mut outcomes).is_ok()
            && (digest == 0 || digest == self.state.digest());
        match agrees {
            true => self.append(batch, outcomes),
            false => self.state.roll_back(self.last),
        }
        agrees
    }

    /// Drops the uncommitted transactions after `zxid`.
    pub fn truncate(&mut self, zxid: Zxid) {
        self.state.roll_back(zxid);
        self.log.truncate(zxid);
        self.last = zxid;
        self.memberships.on_truncated(zxid);
        self.meter.on_history_cut();
        for outcomes in &mut self.uncommitted {
            outcomes.split_off_after(zxid);
        }
        self.uncommitted.retain(|outcomes| !outcomes.is_empty());
        // What is left is durable, so the log has it.
        (self.recent, self.recent_bytes) = Default::default();
    }

    /// Commits up to `zxid`, and returns the outcomes that may now be shown.
    pub fn commit(&mut self, zxid: Zxid) -> (Vec<Outcomes>, CommitMark) {
        let mut shown = Vec::new();
        while let Some(mut outcomes) = self.uncommitted.pop_front() {
            if outcomes.last_zxid() > Some(zxid) {
                if outcomes.iter().next().is_some_and(|first| first.zxid <= zxid) {
                    let later = outcomes.split_off_after(zxid);
                    shown.push(std::mem::replace(&mut outcomes, later));
                }
                self.uncommitted.push_front(outcomes);
                break;
            }
            shown.push(outcomes);
        }
        let mark = self.state.commit(zxid);
        self.log.mark_committed(zxid);
        self.memberships.on_committed(zxid);
        self.meter.on_committed(zxid, shown.iter().map(Outcomes::len).sum());
        self.learn_ensemble();
        (shown, mark)
    }

    /// Starts again from a leader's snapshot, and returns the state that it replaces.
    pub fn replace(&mut self, state: State) -> State {
        self.last = state.zxid();
        self.log.restart_at(self.last);
        (self.recent, self.recent_bytes, self.uncommitted, self.growth) = Default::default();
        let old = std::mem::replace(&mut self.state, state);
        self.learn_ensemble();
        self.learn_membership();
        self.meter.on_history_cut();
        old
    }

    /// The transactions right after `zxid`, if they are in memory.
    pub fn recent_after(&self, zxid: Zxid) -> Option<Proposal> {
        let index = self.recent.partition_point(|proposal| proposal.batch.last <= zxid);
        let Proposal { batch, digest } = self.recent.get(index)?;
        let batch = match batch.previous == zxid {
            true => batch.clone(),
            false => batch.split_after(zxid)?.1,
        };
        Some(Proposal { batch, digest: *digest })
    }
}

/// What a batch takes in memory, roughly.
pub fn footprint(batch: &Batch) -> usize {
    batch.txns.len() + 256
}
