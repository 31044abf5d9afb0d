//! Whom a member without a leader follows, and when it stands itself.
//!
//! Safety rests on two things here: a member follows a candidate only in an epoch that it has not
//! promised before, and only if the candidate's history is as good as its own. The rest makes
//! elections short.

use zabra_engine::Time;
use zabra_proto::Zxid;

use crate::member::Member;
use crate::{MemberId, Stance, Status};

pub enum Choice {
    Follow(MemberId, Status),
    Stand { epoch: u32 },
}

/// What matters about a voter that backs a candidate.
#[derive(Clone, Copy)]
pub struct Backer {
    pub blank: bool,
    pub last: Zxid,
}

/// A member without a leader.
pub struct Looking {
    /// Until then, standing is left to a better member, if one is heard.
    defers_until: Time,
    has_explained: bool,
}

impl Looking {
    pub fn new(member: &mut Member) -> Looking {
        let patience = member.settings.leader_timeout * member.random.u32(100..300) / 1000;
        Looking { defers_until: member.now + patience, has_explained: false }
    }

    pub fn choose(&mut self, member: &Member) -> Option<Choice> {
        if member.is_installing {
            return None;
        }
        let (promised, mine) = (member.promise.epoch, own_rank(member));
        let leader = voters(member)
            .filter(|(_, status)| status.stance == Stance::Leading && status.epoch >= promised)
            .max_by_key(|(_, status)| status.epoch);
        if leader.is_some() || !member.settings.votes(member.settings.id) {
            return leader.map(|(id, status)| Choice::Follow(id, status));
        }
        let better = || voters(member).filter(|peer| rank(peer) > mine);
        let candidate = better()
            .filter(|(_, status)| status.stance == Stance::Standing && status.epoch > promised)
            // The candidate may not hear the member that has the ensemble's data.
            .filter(|&candidate| has_history(candidate) || !voters(member).any(has_history))
            .max_by_key(rank);
        if let Some((id, status)) = candidate {
            return Some(Choice::Follow(id, status));
        }
        let is_rival =
            |(_, status): (_, Status)| matches!(status.stance, Stance::Looking | Stance::Standing);
        if member.now < self.defers_until && better().any(is_rival) {
            return None;
        }
        let latest = voters(member).map(|(_, status)| status.epoch).fold(promised, u32::max);
        let epoch = latest.checked_add(1)?;
        let stands = can_win(member, epoch);
        if !stands && member.now >= self.defers_until {
            self.explain(member);
        }
        stands.then_some(Choice::Stand { epoch })
    }

    fn explain(&mut self, member: &Member) {
        if member.is_blank() && !std::mem::replace(&mut self.has_explained, true) {
            tracing::info!(
                "this member has no data of its own, so it waits for a leader, or for every \
                 other voter. If a quorum hears of no data for initLimit ticks, it starts a new \
                 ensemble."
            );
        }
    }

    /// Later than this, heartbeats bring all the steps that are needed.
    pub fn next_deadline(&self, now: Time) -> Option<Time> {
        (now < self.defers_until).then_some(self.defers_until)
    }
}

/// Whether enough voters are free to follow this member in `epoch`.
pub fn can_win(member: &Member, epoch: u32) -> bool {
    let (mine, leader) = (own_rank(member), member.settings.id);
    let is_free = |status: &Status| match status.stance {
        Stance::Looking => status.epoch < epoch,
        stance => stance == Stance::Following { leader },
    };
    let free = voters(member).filter(|peer| rank(peer) < mine && is_free(&peer.1));
    suffices(member, free.map(|(_, Status { blank, last, .. })| Backer { blank, last }))
}

/// Whether this member and `backers` are certain to have every committed write among them.
pub fn suffices(member: &Member, backers: impl Iterator<Item = Backer>) -> bool {
    let own = Backer { blank: member.is_blank(), last: member.journal.last() };
    let all: Vec<_> = backers.chain([own]).collect();
    let is_first_start = all.iter().all(|backer| backer.last == Zxid::ZERO)
        && (member.no_history_since)
            .is_some_and(|since| member.now >= since + member.settings.init_limit);
    let trusted = all.iter().filter(|backer| !backer.blank || is_first_start).count();
    trusted >= member.settings.quorum() || all.len() == member.settings.voters.len()
}

/// Times the wait before a mere quorum of blank members founds an ensemble. Time spent alone does
/// not count, since the member with the data may start together with the next blank one.
pub fn watch_for_history(member: &mut Member) {
    let is_waiting = !member.peers.statuses().any(has_history)
        && 1 + voters(member).count() >= member.settings.quorum();
    member.no_history_since = is_waiting.then(|| member.no_history_since.unwrap_or(member.now));
}

fn has_history((_, status): (MemberId, Status)) -> bool {
    status.last > Zxid::ZERO || status.stance == Stance::Damaged
}

fn voters(member: &Member) -> impl Iterator<Item = (MemberId, Status)> {
    member.peers.statuses().filter(|&(id, _)| member.settings.votes(id))
}

fn rank(&(id, status): &(MemberId, Status)) -> (Zxid, MemberId) {
    (status.last, id)
}

fn own_rank(member: &Member) -> (Zxid, MemberId) {
    (member.journal.last(), member.settings.id)
}
