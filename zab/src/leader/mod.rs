//! Standing for election, and leading.

mod learner;
mod rounds;
mod sequencer;

use zabra_engine::Time;
use zabra_engine::store::{Span, StoreError};
use zabra_engine::txn::Batch;
use zabra_proto::{SessionId, Zxid};

use self::learner::Learner;
use self::rounds::{Rounds, Waiter};
use self::sequencer::Sequencer;
use crate::election::{self, Backer};
use crate::member::Member;
use crate::peers::same_ensemble;
use crate::{Body, Fault, MemberId, Stance, Summary};

pub struct Leader {
    marker: Zxid,
    since: Time,
    learners: Vec<Learner>,
    rounds: Rounds,
    /// There once enough voters have promised the epoch.
    sequencer: Option<Sequencer>,
    /// Whether the marker is committed.
    is_established: bool,
    /// The furthest that a follower may have committed on an offer.
    offered: Zxid,
    /// From then on, new writes are left for the next leader.
    pub retiring_since: Option<Time>,
}

impl Leader {
    pub fn stand(member: &mut Member, epoch: u32) -> Leader {
        member.promise(epoch, Zxid::ZERO);
        Leader {
            marker: Zxid::new(epoch, member.settings.first_counter),
            since: member.now,
            learners: Vec::new(),
            rounds: Rounds::default(),
            sequencer: None,
            is_established: false,
            offered: Zxid::ZERO,
            retiring_since: None,
        }
    }

    pub fn stance(&self) -> Stance {
        if self.sequencer.is_some() { Stance::Leading } else { Stance::Standing }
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
                let mut learner = Learner::new(member, from, turn, blank, position);
                // It has missed the round under way, which may need it.
                let round = self.rounds.request();
                if learner.votes && blank && self.sequencer.is_some() {
                    learner.awaits_round = Some(round);
                }
                self.drop_learner(from);
                self.learners.push(learner);
            }
            return;
        }
        let learner = self.learners.iter_mut().find(|one| (one.id, one.turn) == (from, turn));
        let (Some(learner), Some(sequencer)) = (learner, &mut self.sequencer) else { return };
        match body {
            Body::Ack { zxid } => learner.on_ack(member, zxid),
            Body::Stored { length } => learner.on_stored(member.now, length),
            Body::Pong { round } => learner.ponged = round,
            Body::Dispute {} if learner.is_taking_snapshot() => {
                // Writing the next snapshot verifies this one, and stops the leader if it is bad.
                member.journal.growth.is_suspect = true;
                member.hang_up(from, "it found the snapshot damaged");
            }
            Body::Dispute {} => {
                tracing::error!("the state of member {from} differs from the leader's");
                learner.disputes = true;
            }
            Body::Submit { .. } if self.retiring_since.is_some() => {}
            Body::Submit { first, submissions } if first.origin.member == from => {
                if sequencer.order(member, first, &submissions.0).is_err() {
                    member.hang_up(from, sequencer::BAD_SUBMISSIONS);
                }
                learner.awaited = member.journal.state.zxid();
            }
            Body::Barrier { number, sessions } => {
                self.on_barrier(member, (from, turn), number, sessions)
            }
            body => member.hang_up(from, format_args!("it sent {body:?} to its leader")),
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
        let disputes = self.learners.iter().filter(|one| one.counts() && one.disputes).count();
        if disputes >= member.settings.quorum() {
            return Err(Fault::Diverged(member.journal.last()));
        }
        self.commit(member);
        self.offer(member);
        self.order_own(member)?;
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
        self.learners.retain(|learner| {
            let status = member.peers.status(learner.id);
            member.peers.is_linked(learner.id)
                && status.is_none_or(|(turn, _)| turn <= learner.turn)
        });
    }

    fn finish_discovery(&mut self, member: &mut Member) -> bool {
        let last = member.journal.last();
        let backs = |learner: &&Learner| learner.votes && learner.position.last() <= last;
        let backers = self.learners.iter().filter(backs);
        let backers = backers.map(|one| Backer { blank: one.blank, last: one.position.last() });
        let trusted = backers.clone().filter(|backer| !backer.blank).count();
        if member.unsettled > 0 || !election::suffices(member, backers) {
            return false;
        }
        // Blank voters that were needed for this quorum cannot wait for another.
        if trusted + usize::from(!member.is_blank()) >= member.settings.quorum() {
            for learner in self.learners.iter_mut().filter(|one| one.votes && one.blank) {
                learner.awaits_round = Some(self.rounds.request());
            }
        }
        self.sequencer = Some(Sequencer::begin(member));
        true
    }

    /// The highest value that a quorum has reached. The leader is always part of it.
    fn quorum_at<T: Ord + Copy>(
        &self,
        member: &Member,
        own: T,
        reached: impl Fn(&Learner) -> T,
    ) -> Option<T> {
        let others = self.learners.iter().filter(|learner| learner.counts()).map(&reached);
        let is_backed = |&value: &T| {
            1 + others.clone().filter(|&other| other >= value).count() >= member.settings.quorum()
        };
        others.clone().filter(|&other| other < own).chain([own]).filter(is_backed).max()
    }

    fn commit(&mut self, member: &mut Member) {
        let durable = self.quorum_at(member, member.journal.log.durable(), |one| one.acked);
        // Without the marker, a later leader might yet be chosen for another history.
        let Some(zxid) = durable.filter(|&zxid| zxid >= self.marker) else { return };
        member.commit(zxid);
        if let Some(sequencer) = self.sequencer.as_mut().filter(|_| !self.is_established) {
            tracing::info!("leading in epoch {}", self.marker.epoch());
            self.is_established = true;
            let tree = member.journal.state.head();
            sequencer.keep_alive(member, tree.sessions().map(|session| session.id));
        }
    }

    /// Spares a follower whose clients wait the trip from its disk to the leader and back.
    fn offer(&mut self, member: &mut Member) {
        let zxid = member.journal.log.durable();
        let holders = self.learners.iter().filter(|one| one.counts() && one.acked >= zxid).count();
        if zxid <= member.journal.committed() || holders + 2 < member.settings.quorum() {
            return;
        }
        for learner in self.learners.iter_mut().filter(|one| one.counts() && one.is_synced()) {
            let is_waiting = learner.awaited > learner.offered.max(member.journal.committed());
            if is_waiting && learner.acked.max(learner.offered) < zxid {
                (learner.offered, self.offered) = (zxid, zxid);
                learner.send(member, Body::Offer { zxid });
            }
        }
    }

    fn order_own(&mut self, member: &mut Member) -> Result<(), Fault> {
        if self.is_established
            && let Some((number, sessions)) = member.origin.next_barrier()
        {
            self.on_barrier(member, (member.settings.id, 0), number, sessions);
        }
        let Some(sequencer) = &mut self.sequencer else { return Ok(()) };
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

    fn confirm(&mut self, member: &mut Member) {
        if let Some(round) = self.rounds.start() {
            for learner in self.learners.iter().filter(|learner| learner.counts()) {
                learner.send(member, Body::Ping { round });
            }
        }
        let confirmed = self.quorum_at(member, self.rounds.latest(), |learner| learner.ponged);
        let Some(confirmed) = confirmed else { return };
        for learner in &mut self.learners {
            if learner.awaits_round.take_if(|round| *round <= confirmed).is_some() {
                self.rounds.request();
            }
        }
        while let Some(Waiter { member: to, turn, number, zxid }) =
            self.rounds.next_confirmed(confirmed)
        {
            match to == member.settings.id {
                true => member.origin.on_confirmed(number, zxid),
                false if member.peers.is_linked(to) => {
                    member.send(to, turn, Body::Confirm { number, zxid })
                }
                false => {}
            }
        }
    }

    /// Why it cannot go on in this epoch, if it cannot.
    pub fn reason_to_quit(&self, member: &Member) -> Option<&'static str> {
        let (epoch, settings) = (self.marker.epoch(), &member.settings);
        let is_shut_out = |(id, status): (_, crate::Status)| {
            settings.votes(id) && status.stance == Stance::Looking && status.epoch > epoch
        };
        let followers = self.learners.iter().filter(|learner| learner.counts()).count();
        if !self.is_established && !settings.is_alone() && member.now >= self.gives_up_at(member) {
            Some("no quorum caught up within initLimit ticks")
        } else if self.sequencer.is_none() {
            (!election::can_win(member, epoch)).then_some("too few voters are free to follow")
        } else if 1 + followers < settings.quorum() {
            Some("it has lost its quorum")
        } else if Sequencer::next_stamp(member).is_none() {
            Some("the zxid counter is spent")
        } else {
            member.peers.statuses().any(is_shut_out).then_some("a voter has promised a later epoch")
        }
    }

    /// A learner that makes progress may take as long as it needs.
    fn gives_up_at(&self, member: &Member) -> Time {
        let progress = self.learners.iter().filter(|learner| learner.counts());
        let latest = progress.map(|learner| learner.progress_at).fold(self.since, Time::max);
        latest + member.settings.init_limit
    }

    /// Logs what has been ordered, so that state and log agree again.
    pub fn step_down(self, member: &mut Member) {
        if let Some(mut sequencer) = self.sequencer {
            sequencer.cut(member);
        }
    }

    pub fn needed_segment(&self, member: &Member) -> Option<u64> {
        self.learners.iter().filter_map(|learner| learner.needed_segment(&member.journal)).min()
    }

    pub fn describe(&self, summary: &mut Summary) {
        let synced = self.learners.iter().filter(|learner| learner.is_synced());
        summary.learners = self.learners.len();
        summary.synced_followers = synced.clone().filter(|learner| learner.votes).count();
        summary.synced_observers = synced.count() - summary.synced_followers;
    }

    /// Heartbeats bring the steps that its other deadlines need.
    pub fn next_deadline(&self) -> Option<Time> {
        let sequencer = self
            .sequencer
            .as_ref()
            .filter(|_| self.is_established && self.retiring_since.is_none());
        sequencer.map(Sequencer::next_deadline)
    }
}
