//! Standing for election, and leading.

mod quorum;
mod reconfig;
mod retirement;
mod rounds;
mod sequencer;

use std::collections::BTreeMap;

use zabra_engine::Time;
use zabra_engine::store::{Span, StoreError};
use zabra_engine::txn::Batch;
use zabra_proto::{SessionId, Zxid};

pub use self::retirement::HANDOVER_LIMIT;
use self::rounds::{Rounds, Waiter};
use self::sequencer::Sequencer;
use crate::election::{self, Backer};
use crate::learner::Learner;
use crate::member::Member;
use crate::peers::same_ensemble;
use crate::{Body, Fault, MemberId, Phase, Restoration, Stance};

pub struct Leader {
    marker: Zxid,
    since: Time,
    learners: Vec<Learner>,
    /// Who passes on each member's writes: itself, or a follower that serves it. Writes that were
    /// delayed on an earlier way must not be taken for new ones.
    routes: BTreeMap<MemberId, MemberId>,
    rounds: Rounds,
    /// There once enough voters have promised the epoch.
    sequencer: Option<Sequencer>,
    /// Whether the marker is committed.
    is_established: bool,
    /// The furthest that a follower may have committed on an offer.
    offered: Zxid,
    /// From then on, new writes are left for the next leader.
    retiring_since: Option<Time>,
    successor: Option<MemberId>,
    restoration: Option<Restoration>,
}

impl Leader {
    pub fn stand(member: &mut Member, epoch: u32) -> Leader {
        member.promise(epoch, Zxid::ZERO);
        Leader {
            marker: Zxid::new(epoch, member.settings.first_counter),
            since: member.now,
            learners: Vec::new(),
            routes: BTreeMap::new(),
            rounds: Rounds::default(),
            sequencer: None,
            is_established: false,
            offered: Zxid::ZERO,
            retiring_since: None,
            successor: None,
            restoration: None,
        }
    }

    pub fn stance(&self) -> Stance {
        if self.sequencer.is_some() { Stance::Leading } else { Stance::Standing }
    }

    pub fn phase(&self) -> Phase {
        match self.sequencer {
            None => Phase::Discovery,
            Some(_) if self.is_established => Phase::Broadcast,
            Some(_) => Phase::Synchronization,
        }
    }

    pub fn is_established(&self) -> bool {
        self.is_established
    }

    pub fn drop_learner(&mut self, id: MemberId) {
        self.learners.retain(|learner| learner.id != id);
        self.rounds.forget(id);
    }

    pub fn on_message(&mut self, member: &mut Member, from: MemberId, turn: u64, body: Body) {
        if let Body::Follow { epoch, ensemble, blank, position } = body {
            if epoch == self.marker.epoch() && same_ensemble(ensemble, member.journal.ensemble()) {
                let mut learner = Learner::new(member, from, turn, ensemble, blank, position);
                if blank && self.sequencer.is_some() {
                    learner.awaits_round = Some(self.rounds.request());
                }
                self.routes.insert(from, from);
                self.drop_learner(from);
                self.learners.push(learner);
            }
            return;
        }
        let learner = self.learners.iter_mut().find(|one| (one.id, one.turn) == (from, turn));
        let (Some(learner), Some(sequencer)) = (learner, &mut self.sequencer) else { return };
        match body {
            Body::Submit { .. } if self.retiring_since.is_some() => {}
            Body::Submit { first, submissions }
                if self.routes.get(&first.origin.member) == Some(&from) =>
            {
                if sequencer.order(member, first, &submissions.0).is_err() {
                    member.hang_up(from, sequencer::BAD_SUBMISSIONS);
                }
                learner.awaited = member.journal.state.zxid();
            }
            Body::Submit { first, .. } if first.origin.member != from => {
                learner.send(member, Body::Detached { observer: first.origin.member })
            }
            Body::Attach { observer, ticket } if observer != member.settings.id => {
                self.routes.insert(observer, from);
                learner.send(member, Body::Attached { ticket });
            }
            Body::Barrier { number, sessions } => {
                self.on_barrier(member, (from, turn), number, sessions)
            }
            Body::HandOver { to } => self.hand_over(member, to),
            body => learner.on_message(member, body),
        }
    }

    fn on_barrier(
        &mut self,
        member: &Member,
        (from, turn): (MemberId, u64),
        number: u64,
        sessions: Vec<SessionId>,
    ) {
        let Some(sequencer) = &mut self.sequencer else { return };
        sequencer.keep_alive(member, sessions);
        // A report that comes too late must not be confirmed before its session's end shows.
        let zxid = member.journal.committed().max(self.offered).max(sequencer.last_expiry);
        self.rounds.wait(Waiter { member: from, turn, number, zxid });
    }

    pub fn on_read(
        &mut self,
        member: &mut Member,
        reader: MemberId,
        span: Span,
        read: Result<Vec<Batch>, StoreError>,
    ) -> Result<(), Fault> {
        // A snapshot can stand in for a damaged log only once the epoch has a commit. Without
        // either, the member would win every election and bring nobody up to date.
        let is_stuck = !self.is_established
            && member.journal.state.base().is_none_or(|base| base.zxid() < span.until);
        match (read, self.learners.iter_mut().find(|learner| learner.id == reader)) {
            (Err(error), _) if is_stuck && error.is_damage() => return Err(error.into()),
            (read, Some(learner)) => learner.on_read(member, span, read),
            (_, None) => {}
        }
        Ok(())
    }

    pub fn advance(&mut self, member: &mut Member) -> Result<(), Fault> {
        self.forget_departed(member);
        if self.sequencer.is_none() && !self.finish_discovery(member) {
            return Ok(());
        }
        if member.roster().is_quorum(|id| self.voter(id).is_some_and(|one| one.disputes)) {
            return Err(Fault::Diverged(member.journal.last()));
        }
        let was_changing = member.roster().pending.is_some();
        self.commit(member);
        if was_changing {
            // If that committed the change, the new quorum may be further on.
            self.commit(member);
        }
        if self.is_established && !member.votes() {
            self.retire(member.now);
        }
        self.offer(member);
        self.order_own(member)?;
        self.advance_restore(member);
        self.confirm(member);
        // Whoever forwarded the latest writes has clients waiting, and so is served first.
        self.learners.sort_by_key(|learner| std::cmp::Reverse(learner.awaited));
        for learner in &mut self.learners {
            learner.advance(member, self.marker);
        }
        self.forget_departed(member);
        Ok(())
    }

    fn forget_departed(&mut self, member: &Member) {
        self.learners.retain(|learner| learner.is_present(member));
    }

    fn finish_discovery(&mut self, member: &mut Member) -> bool {
        let last = member.journal.last();
        let backers = self.learners.iter().filter(|learner| learner.position.last() <= last);
        let backers =
            backers.map(|one| Backer { id: one.id, blank: one.blank, last: one.position.last() });
        let backers = election::with_self(member, backers);
        if member.unsettled > 0 || !election::suffices(member, &backers) {
            return false;
        }
        // Blank voters that were needed for this quorum cannot wait for another.
        let needs_blank =
            !member.roster().is_quorum(|id| backers.iter().any(|one| one.id == id && !one.blank));
        for learner in self.learners.iter_mut().filter(|learner| learner.blank) {
            if !(needs_blank && member.roster().votes(learner.id)) {
                learner.awaits_round = Some(self.rounds.request());
            }
        }
        self.sequencer = Some(Sequencer::begin(member));
        true
    }

    fn order_own(&mut self, member: &mut Member) -> Result<(), Fault> {
        if self.is_established
            && let Some((number, sessions)) = member.origin.next_barrier()
        {
            self.on_barrier(member, (member.settings.id, 0), number, sessions);
        }
        let Some(sequencer) = &mut self.sequencer else { return Ok(()) };
        let in_sync = self.learners.iter().filter(|one| one.is_in_step());
        sequencer.in_sync.clear();
        sequencer.in_sync.extend(in_sync.map(|learner| learner.id).chain([member.settings.id]));
        if self.is_established && self.retiring_since.is_none() {
            while let Some((first, submissions)) = member.origin.next_submissions() {
                let ordered = sequencer.order(member, first, &submissions);
                // The cores encode and number these, so it is the history that must be wrong.
                ordered.or(Err(Fault::Diverged(member.journal.last())))?;
            }
            sequencer.expire(member);
        }
        if member.journal.log.is_idle() {
            sequencer.cut(member);
        }
        Ok(())
    }

    /// Why it cannot go on in this epoch, if it cannot.
    pub fn reason_to_quit(&self, member: &Member) -> Option<&'static str> {
        let epoch = self.marker.epoch();
        let is_shut_out = |(_, status): (_, crate::Status)| {
            status.stance == Stance::Looking && status.epoch > epoch
        };
        if !self.is_established && !member.is_alone() && member.now >= self.gives_up_at(member) {
            Some("no quorum caught up within initLimit ticks")
        } else if self.sequencer.is_none() {
            (!election::can_win(member, epoch)).then_some("too few voters are free to follow")
        } else if !self.has_quorum(member, |_| true) {
            Some("it has lost its quorum")
        } else if Sequencer::next_stamp(member).is_none() {
            Some("the zxid counter is spent")
        } else {
            member
                .peers
                .statuses()
                .any(is_shut_out)
                .then_some("a member has promised a later epoch")
        }
    }

    /// A learner that makes progress may take as long as it needs.
    fn gives_up_at(&self, member: &Member) -> Time {
        let progress = self.learners.iter().filter(|learner| learner.counts(member));
        let latest = progress.map(|learner| learner.progress_at).fold(self.since, Time::max);
        latest + member.settings.init_limit
    }

    /// Logs what has been ordered, so that state and log agree again.
    pub fn step_down(self, member: &mut Member) {
        if let Some(mut sequencer) = self.sequencer {
            sequencer.cut(member);
        }
        member.successor =
            self.successor.map(|id| (id, member.now + member.settings.leader_timeout));
    }

    pub fn learners(&self) -> &[Learner] {
        &self.learners
    }

    pub fn pending_syncs(&self) -> usize {
        self.rounds.waiting()
    }

    pub fn session_deadlines(&self) -> impl Iterator<Item = (SessionId, Time)> {
        self.sequencer.iter().flat_map(|sequencer| sequencer.expiry.deadlines())
    }

    /// Heartbeats bring the steps that its other deadlines need.
    pub fn next_deadline(&self) -> Option<Time> {
        self.sequencer.as_ref().filter(|_| self.is_taking_writes()).map(Sequencer::next_deadline)
    }
}
