//! Whom a member without a leader follows, and when it stands itself.
//!
//! Safety rests on two things here: a member follows a candidate only in an epoch that it has not
//! promised before, and only if the candidate's history is as good as its own. The rest makes
//! elections short.

use std::time::Duration;

use zabra_engine::Time;
use zabra_proto::Zxid;

use crate::follower::Follower;
use crate::member::Member;
use crate::{MemberId, Seat, Stance, Status};

pub enum Choice {
    Follow(MemberId, Status),
    Stand { epoch: u32 },
}

/// What matters about a voter that backs a candidate.
#[derive(Clone, Copy)]
pub struct Backer {
    pub id: MemberId,
    pub blank: bool,
    pub last: Zxid,
}

/// The wait before a member asks again for the history that a peer has failed to bring it.
#[derive(Default)]
pub struct Backoff {
    /// The peer, and its epoch.
    source: Option<(MemberId, u32)>,
    delay: Duration,
    until: Time,
}

impl Backoff {
    /// The first failure costs no time, and each further one more.
    pub fn after(member: &mut Member, follower: &Follower) {
        let (source, longest) =
            (Some((follower.leader, member.promise.epoch)), member.settings.leader_timeout);
        let delay = match member.backoff.source == source {
            true => (2 * member.backoff.delay).clamp(longest / 16, longest),
            false => Duration::ZERO,
        };
        member.backoff = Backoff { source, delay, until: member.now + delay };
    }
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

    pub fn choose(&mut self, member: &mut Member) -> Option<Choice> {
        if member.is_installing {
            return None;
        }
        let (promised, mine) = (member.promise.epoch, own_rank(member));
        let masters: Vec<_> = masters(member).collect();
        let source = member.random.choice(masters).or_else(|| {
            contenders(member)
                .filter(|(_, status)| status.stance == Stance::Leading && status.epoch >= promised)
                .max_by_key(|(_, status)| status.epoch)
        });
        if source.is_some() || !member.may_vote() {
            let Backoff { source: failed, until, .. } = member.backoff;
            let is_due = |&(id, status): &(_, Status)| {
                failed != Some((id, status.epoch)) || member.now >= until
            };
            return source.filter(is_due).map(|(id, status)| Choice::Follow(id, status));
        }
        // A member that does not vote has no ambitions, and so no tie to break.
        let is_better = |peer: &(_, Status)| {
            rank(member, peer) > mine || (!member.votes() && peer.1.last == mine.0)
        };
        let candidate = contenders(member)
            .filter(is_better)
            .filter(|(_, status)| status.stance == Stance::Standing && status.epoch > promised)
            // The candidate may not hear the member that has the ensemble's data.
            .filter(|&candidate| has_history(candidate) || !voters(member).any(has_history))
            .max_by_key(|peer| rank(member, peer));
        if candidate.is_some() || !(member.votes() || self.is_last_resort(member)) {
            return candidate.map(|(id, status)| Choice::Follow(id, status));
        }
        // What a named successor last said of its history may be from before it had all of it.
        let is_rival = |peer @ (id, status): (_, Status)| {
            (is_better(&peer) && matches!(status.stance, Stance::Looking | Stance::Standing))
                || is_favoured(member, id)
        };
        if member.now < self.defers_until && voters(member).any(is_rival) {
            return None;
        }
        // Versions of the membership are zxids, and must rise even if the data was wiped.
        let floor = promised.max(member.roster().latest().version.epoch()).max(member.epoch_floor);
        let heard = member.peers.statuses();
        let epoch = heard.map(|(_, status)| status.epoch).fold(floor, u32::max).checked_add(1)?;
        let stands = can_win(member, epoch);
        if !stands && member.now >= self.defers_until {
            self.explain(member);
        }
        stands.then_some(Choice::Stand { epoch })
    }

    /// A pending change may need the vote of a member that has never heard of it, and whose history
    /// is better than every voter's. That member then leads until its history is committed.
    fn is_last_resort(&self, member: &Member) -> bool {
        member.now >= self.defers_until + member.settings.leader_timeout
            && !member.is_blank()
            && voters(member).all(|(_, status)| status.last < member.journal.last())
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
    pub fn next_deadline(&self, member: &Member) -> Option<Time> {
        [self.defers_until, member.backoff.until].into_iter().filter(|&at| at > member.now).min()
    }
}

/// Whether enough voters are free to follow this member in `epoch`.
pub fn can_win(member: &Member, epoch: u32) -> bool {
    let (mine, leader) = (own_rank(member), member.settings.id);
    let is_free = |status: &Status| match status.stance {
        Stance::Looking => status.epoch < epoch,
        stance => stance == Stance::Following { leader },
    };
    let free = voters(member).filter(|peer| rank(member, peer) < mine && is_free(&peer.1));
    let backers = free.map(|(id, Status { blank, last, .. })| Backer { id, blank, last });
    suffices(member, &with_self(member, backers))
}

/// The voters among a candidate and those who back it.
pub fn with_self(member: &Member, others: impl Iterator<Item = Backer>) -> Vec<Backer> {
    let own =
        Backer { id: member.settings.id, blank: member.is_blank(), last: member.journal.last() };
    others.chain([own]).filter(|backer| member.roster().votes(backer.id)).collect()
}

/// Whether `backers` are certain to have every committed write among them.
pub fn suffices(member: &Member, backers: &[Backer]) -> bool {
    let is_founding = backers.iter().all(|backer| backer.last == Zxid::ZERO);
    let trusts_blank = !is_founding || member.settings.creates_data || member.is_alone();
    // A member that is half filled may have come only as far as some earlier membership.
    let may_be_outdated = member.settings.is_dynamic()
        && member.journal.ensemble() != 0
        && backers.iter().all(|backer| backer.blank);
    let trusts_blank = trusts_blank && !may_be_outdated;
    let is_first_start = is_founding
        && trusts_blank
        && (member.no_history_since)
            .is_some_and(|since| member.now >= since + member.settings.init_limit);
    let backer = |id| backers.iter().find(|backer| backer.id == id);
    member.roster().memberships().all(|membership| {
        membership.is_quorum(|id| backer(id).is_some_and(|one| !one.blank || is_first_start))
            || (trusts_blank && membership.voters().all(|id| backer(id).is_some()))
    })
}

/// Times the wait before a mere quorum of blank members founds an ensemble. Time spent alone does
/// not count, since the member with the data may start together with the next blank one.
pub fn watch_for_history(member: &mut Member) {
    let is_heard = |id| id == member.settings.id || member.peers.status(id).is_some();
    let is_waiting =
        !member.peers.statuses().any(has_history) && member.roster().is_quorum(is_heard);
    member.no_history_since = is_waiting.then(|| member.no_history_since.unwrap_or(member.now));
}

/// An observer leaves the leader once a follower can serve it, and returns when it is to vote.
pub fn should_change_source(member: &Member, follower: &Follower) -> bool {
    match follower.is_direct() {
        true => masters(member).next().is_some() && follower.is_ready(member),
        false => !wants_master(member),
    }
}

fn wants_master(member: &Member) -> bool {
    member.settings.observer_masters && member.roster().seat(member.settings.id) == Seat::Observer
}

/// The followers that could serve this member, if it is to be served by one.
fn masters(member: &Member) -> impl Iterator<Item = (MemberId, Status)> {
    voters(member).filter(|(_, status)| {
        wants_master(member)
            && matches!(status.stance, Stance::Following { leader } if member.roster().votes(leader))
            && status.epoch >= member.promise.epoch
            && status.last.epoch() == status.epoch
    })
}

fn has_history((_, status): (MemberId, Status)) -> bool {
    status.last > Zxid::ZERO || status.stance == Stance::Damaged
}

fn voters(member: &Member) -> impl Iterator<Item = (MemberId, Status)> {
    member.peers.statuses().filter(|&(id, _)| member.roster().votes(id))
}

/// Those whom this member would follow. One that it does not know as a voter may have become one,
/// but only in an ensemble that exists.
fn contenders(member: &Member) -> impl Iterator<Item = (MemberId, Status)> {
    member
        .peers
        .statuses()
        .filter(|&(id, status)| member.roster().votes(id) || status.ensemble != 0)
}

/// Whether a leader has just made way for `id`.
fn is_favoured(member: &Member, id: MemberId) -> bool {
    member.successor.is_some_and(|(successor, _)| successor == id)
        || member.peers.statuses().any(|(_, status)| status.successor == Some(id))
}

/// Only the history matters for safety. The rest breaks ties.
fn rank(member: &Member, &(id, status): &(MemberId, Status)) -> (Zxid, bool, MemberId) {
    (status.last, is_favoured(member, id), id)
}

fn own_rank(member: &Member) -> (Zxid, bool, MemberId) {
    let id = member.settings.id;
    (member.journal.last(), is_favoured(member, id), id)
}
