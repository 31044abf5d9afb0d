//! What a member has in every role.

use std::sync::Arc;

use zabra_engine::Time;
use zabra_engine::front::Feed;
use zabra_engine::store::{Chore, Promise};
use zabra_proto::Zxid;

use crate::election::Backoff;
use crate::journal::Journal;
use crate::origin::Origin;
use crate::peers::Peers;
use crate::{Action, Body, MemberId, Message, Roster, Settings};

pub struct Member {
    pub settings: Settings,
    pub now: Time,
    pub wall_ms: i64,
    pub random: fastrand::Rng,
    pub journal: Journal,
    pub peers: Peers,
    pub origin: Origin,
    /// It binds from the moment that it is made, but counts for others only once it is on disk.
    pub promise: Promise,
    /// Promises and parts of a leader's snapshot that are on their way to disk.
    pub unsettled: usize,
    /// A leader's snapshot is about to replace the history.
    pub is_installing: bool,
    /// Since when it has heard a quorum of voters, and none that has any history.
    pub no_history_since: Option<Time>,
    /// Whom it has made way for as leader, and until when it says so.
    pub successor: Option<(MemberId, Time)>,
    /// It stands only in epochs above this one.
    pub epoch_floor: u32,
    /// Where in the history it has last put a restored state.
    pub restored: Option<Zxid>,
    pub backoff: Backoff,
    pub actions: Vec<Action>,
}

impl Member {
    #[inline]
    pub fn roster(&self) -> &Roster {
        self.journal.memberships.roster()
    }

    pub fn votes(&self) -> bool {
        self.roster().votes(self.settings.id)
    }

    /// Whether it may be a voter for all that it knows: it may have missed a change.
    pub fn may_vote(&self) -> bool {
        self.settings.is_dynamic() || self.votes()
    }

    pub fn is_alone(&self) -> bool {
        self.roster().rests_on(self.settings.id) && self.roster().latest().servers().len() == 1
    }

    pub fn send(&mut self, peer: MemberId, turn: u64, body: Body) {
        self.actions.push(Action::Send(peer, Message { turn, body }));
    }

    /// The one way to part from a peer that is at fault. Both sides then start afresh.
    pub fn hang_up(&mut self, peer: MemberId, reason: impl std::fmt::Display) {
        tracing::warn!("dropping the link to member {peer}: {reason}");
        self.peers.link_down(peer);
        self.actions.push(Action::HangUp(peer));
    }

    pub fn feed_all(&mut self, feed: impl Fn() -> Feed) {
        self.actions.extend((0..self.settings.lanes).map(|lane| Action::Feed(lane, feed())));
    }

    /// Whether the member may lack writes that it acknowledged before its disk was lost.
    pub fn is_blank(&self) -> bool {
        self.journal.log.durable() < self.promise.blank_until
    }

    /// `leader_last` is how far the history of the leader of `epoch` is known to reach.
    pub fn promise(&mut self, epoch: u32, leader_last: Zxid) {
        let blank_until = match self.is_blank() {
            true => leader_last.max(Zxid::new(epoch, 0)),
            false => Zxid::ZERO,
        };
        self.keep(Promise { epoch, blank_until });
    }

    /// It is about to give up history that it has acknowledged, and has it back at `zxid`.
    pub fn turn_blank_until(&mut self, zxid: Zxid) {
        let blank_until = self.promise.blank_until.max(zxid);
        self.keep(Promise { blank_until, ..self.promise });
    }

    fn keep(&mut self, promise: Promise) {
        if std::mem::replace(&mut self.promise, promise) != promise {
            self.store(Chore::Promise(promise));
        }
    }

    /// Starts a chore that the member must see done before it says where it stands.
    pub fn store(&mut self, chore: Chore) {
        self.unsettled += 1;
        self.actions.push(Action::Chore(chore));
    }

    /// Has the snapshot that was received take the place of the history.
    pub fn install(&mut self) {
        let segment = self.journal.log.set_aside();
        self.is_installing = true;
        self.store(Chore::Install { segment });
    }

    /// Whether the disk holds all that memory does.
    pub fn is_settled(&self) -> bool {
        self.unsettled == 0 && self.journal.log.is_idle()
    }

    /// A snapshot begun during an installation would be named after the leader's, and outrank it.
    /// One begun while a close is staged would have that start again.
    pub fn may_snapshot(&self) -> bool {
        !self.is_installing && !self.journal.state.is_staging()
    }

    /// Makes the history up to `zxid` final, and lets the cores show it.
    pub fn commit(&mut self, zxid: Zxid) {
        if zxid <= self.journal.committed() {
            return;
        }
        let (shown, mark) = self.journal.commit(zxid);
        for outcomes in shown.into_iter().map(Arc::new) {
            let own = outcomes.iter().filter(|outcome| outcome.lane.is_some());
            self.origin.on_answered(own.count() as u64);
            self.feed_all(|| Feed::Committed(outcomes.clone()));
        }
        self.actions.push(Action::Publish(mark));
    }
}
