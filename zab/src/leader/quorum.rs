//! What a leader concludes from a quorum's answers: what is committed, and that it still leads.

use super::Leader;
use super::rounds::Waiter;
use crate::learner::Learner;
use crate::member::Member;
use crate::{Body, MemberId};

impl Leader {
    /// The learner that speaks for a voter, if one does.
    #[inline]
    pub(super) fn voter(&self, id: MemberId) -> Option<&Learner> {
        self.learners.iter().find(|learner| learner.id == id && learner.awaits_round.is_none())
    }

    /// Whether the leader and the learners that agree are a quorum.
    #[inline]
    pub(super) fn has_quorum(&self, member: &Member, agrees: impl Fn(&Learner) -> bool) -> bool {
        let own = member.settings.id;
        member.roster().is_quorum(|id| id == own || self.voter(id).is_some_and(&agrees))
    }

    /// The highest value that a quorum and the leader have reached.
    fn quorum_at<T: Ord + Copy>(
        &self,
        member: &Member,
        own: T,
        reached: impl Fn(&Learner) -> T,
    ) -> Option<T> {
        let values = self.learners.iter().map(&reached).filter(|&other| other < own).chain([own]);
        values.filter(|&value| self.has_quorum(member, |learner| reached(learner) >= value)).max()
    }

    pub(super) fn commit(&mut self, member: &mut Member) {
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
    pub(super) fn offer(&mut self, member: &mut Member) {
        let zxid = member.journal.log.durable();
        let committed = member.journal.committed();
        for index in 0..self.learners.len() {
            let one = &self.learners[index];
            let is_waiting = one.awaited > one.offered.max(committed) && one.is_synced();
            if is_waiting
                && one.acked.max(one.offered).max(committed) < zxid
                && one.counts(member)
                && self.has_quorum(member, |other| other.id == one.id || other.acked >= zxid)
            {
                one.send(member, Body::Offer { zxid });
                (self.learners[index].offered, self.offered) = (zxid, zxid);
            }
        }
    }

    pub(super) fn confirm(&mut self, member: &mut Member) {
        let round = self.rounds.start();
        let confirmed = self.quorum_at(member, round, |learner| learner.ponged);
        for learner in &mut self.learners {
            learner.awaits_round.take_if(|&mut awaited| Some(awaited) <= confirmed);
            // One that has only just come to count is asked too, as the round may need it.
            if learner.pinged < round && learner.counts(member) {
                learner.pinged = round;
                learner.send(member, Body::Ping { round });
            }
        }
        let Some(confirmed) = confirmed else { return };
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
}
