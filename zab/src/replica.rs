//! One member: its role, and the step that joins the roles to the disk and the cores.

use std::sync::Arc;
use std::time::Duration;

use zabra_engine::Time;
use zabra_engine::front::Feed;
use zabra_engine::snapshot::Snapshot;
use zabra_engine::state::State;
use zabra_engine::store::{Chore, Done, Recovered, SnapshotName, StoreError};
use zabra_engine::{tree, txn};

use crate::election::{self, Choice, Looking};
use crate::follower::Follower;
use crate::health::Health;
use crate::journal::Journal;
use crate::leader::Leader;
use crate::member::Member;
use crate::origin::Origin;
use crate::peers::Peers;
use crate::snapshots::Snapshots;
use crate::{
    Action, Body, Clock, Fault, Input, MemberId, Message, Mode, Settings, Stance, Status, Summary,
};

/// How long a leader that is told to stop waits for its last writes to commit.
const HANDOVER_LIMIT: Duration = Duration::from_millis(200);
/// How long a member that is told to stop waits for its disk.
const STOP_LIMIT: Duration = Duration::from_secs(5);
/// How often idle cores are asked to let go of a replaced snapshot.
const NUDGE_INTERVAL: Duration = Duration::from_millis(10);

enum Role {
    Unfit,
    Looking(Looking),
    Following(Follower),
    Leading(Box<Leader>),
}

pub struct Replica {
    member: Member,
    role: Role,
    /// Counts the changes of role.
    turn: u64,
    snapshots: Snapshots,
    is_serving: bool,
    health: Health,
    told_to_stop_at: Option<Time>,
    next_nudge: Time,
}

impl Replica {
    /// `seed` must differ from one start to the next.
    pub fn new(
        settings: Settings,
        recovered: Recovered,
        clock: Clock,
        seed: u64,
    ) -> Result<Replica, Fault> {
        let Recovered { mut state, tail, log, promise, snapshot, replayed, is_fallback, damage } =
            recovered;
        let mut random = fastrand::Rng::with_seed(seed);
        let origin = new_origin(settings.id, &mut state, &mut random);
        let window = if settings.is_alone() { 0 } else { settings.window };
        let mut journal = Journal::new(state, log, &tail, window)?;
        journal.growth.bytes += replayed;
        let verified = snapshot.filter(|_| !is_fallback);
        let snapshots = Snapshots::new(settings.snapshots, verified, replayed, clock.now);
        let member = Member {
            now: clock.now,
            wall_ms: clock.wall_ms,
            random,
            journal,
            peers: Peers::new(settings.leader_timeout),
            origin: Origin::new(origin),
            promise,
            unsettled: 0,
            is_installing: false,
            no_history_since: None,
            actions: Vec::new(),
            settings,
        };
        Ok(Replica {
            member,
            role: Role::Unfit,
            turn: 0,
            snapshots,
            is_serving: false,
            health: Health::new(damage),
            told_to_stop_at: None,
            next_nudge: clock.now,
        })
    }

    /// A core's handle on the tree. Take them all before the first step.
    pub fn reader(&mut self) -> tree::Reader {
        self.member.journal.state.reader()
    }

    /// The tree with all that is applied, for checks from outside.
    pub fn state(&self) -> &State {
        &self.member.journal.state
    }

    /// Takes all the inputs at hand, and only then acts, so that their work is batched.
    ///
    /// Call it once at the start, and whenever there are inputs or the deadline has come.
    pub fn step(
        &mut self,
        clock: Clock,
        inputs: impl IntoIterator<Item = Input>,
    ) -> std::vec::Drain<'_, Action> {
        (self.member.now, self.member.wall_ms) = (clock.now, clock.wall_ms);
        let handled = inputs.into_iter().try_for_each(|input| self.handle(input));
        if let Err(fault) = handled.and_then(|()| self.advance()) {
            self.member.actions.push(Action::Exit(Err(fault)));
        }
        self.member.actions.drain(..)
    }

    fn handle(&mut self, input: Input) -> Result<(), Fault> {
        match input {
            Input::LinkUp(peer) => {
                self.part_from(peer);
                self.member.peers.link_up(peer, self.member.now);
            }
            Input::LinkDown(peer) => self.part_from(peer),
            Input::Message(from, message) => self.on_message(from, message),
            Input::Upstream(upstream) => self.member.origin.take(upstream),
            Input::Written => {
                self.member.journal.log.on_written();
                self.health.on_written();
            }
            Input::Done(done) => self.on_done(done)?,
            Input::Stop => _ = self.told_to_stop_at.get_or_insert(self.member.now),
        }
        Ok(())
    }

    /// Whatever was on its way over the link may be lost, so nothing goes on over the next.
    fn part_from(&mut self, peer: MemberId) {
        self.member.peers.link_down(peer);
        match &mut self.role {
            Role::Following(follower) if follower.leader == peer => self.look("lost the leader"),
            Role::Leading(leader) => leader.drop_learner(peer),
            _ => {}
        }
    }

    fn on_message(&mut self, from: MemberId, Message { turn, body }: Message) {
        let member = &mut self.member;
        match (body, &mut self.role) {
            _ if !member.peers.is_linked(from) => {}
            (Body::Status { status }, _) => {
                member.peers.hear(from, turn, status, member.journal.ensemble(), member.now)
            }
            // The two members' turns are unrelated, so the direction is checked as well.
            (body, Role::Leading(leader)) if body.is_for_leader() => {
                leader.on_message(member, from, turn, body)
            }
            (body, Role::Following(follower))
                if follower.leader == from && !body.is_for_leader() =>
            {
                follower.on_message(member, turn, body)
            }
            _ => {}
        }
    }

    fn on_done(&mut self, done: Done) -> Result<(), Fault> {
        let member = &mut self.member;
        if matches!(done, Done::Promised(_) | Done::Received { .. } | Done::Installed(..)) {
            member.unsettled -= 1;
            self.health.on_written();
        }
        if matches!(
            done,
            Done::Promised(_)
                | Done::Received { .. }
                | Done::Prepared { .. }
                | Done::NotZeroed { .. }
                | Done::StartedOver
        ) {
            self.health.on_stored(member);
        }
        match (done, &mut self.role) {
            (Done::Prepared { segment, is_raw }, _) => {
                member.journal.log.on_prepared(segment, is_raw)
            }
            (Done::NotZeroed { segment }, _) => member.journal.log.on_prepared(segment, false),
            (Done::Read { reader, span, batches }, Role::Leading(leader)) => {
                leader.on_read(member, reader, span, batches)?
            }
            (Done::Received { length }, Role::Following(follower)) => {
                follower.on_stored(member, length)
            }
            (Done::Installed(name, snapshot), _) => self.install(name, snapshot)?,
            (Done::Snapshotted(result), _) => {
                self.snapshots.on_written(result, &mut member.journal, member.now)?
            }
            (Done::Purged { first_kept: Ok(segment) }, _) => member.journal.log.on_purged(segment),
            (Done::Purged { first_kept: Err(error) }, _) => tracing::error!("cannot purge {error}"),
            // Only an installation fails this way, and it has then changed nothing.
            (Done::Failed(StoreError::BadSnapshot { source, .. }), role) => {
                tracing::error!("the leader's snapshot is refused, as {source}");
                (member.unsettled, member.is_installing) = (member.unsettled - 1, false);
                if let Role::Following(follower) = role {
                    follower.on_damaged_snapshot(member);
                }
            }
            (Done::StartedOver, _) => self.health.on_started_over(),
            (Done::NoRoom { error, .. }, _) => self.health.on_no_room(member, &error),
            (Done::Failed(error), _) => return Err(error.into()),
            (
                Done::Promised(_) | Done::Read { .. } | Done::Received { .. } | Done::Discarded,
                _,
            ) => {}
        }
        Ok(())
    }

    /// The disk holds the leader's snapshot now, so memory must too, whoever leads by now.
    fn install(&mut self, name: SnapshotName, snapshot: Arc<Snapshot>) -> Result<(), Fault> {
        tracing::info!("installed the leader's snapshot of {}", name.zxid);
        let member = &mut self.member;
        let mut state = State::from_snapshot(snapshot).or(Err(Fault::BadSnapshot))?;
        member.origin.restart(new_origin(member.settings.id, &mut state, &mut member.random));
        for lane in 0..member.settings.lanes {
            member.actions.push(Action::Feed(lane, Feed::Restart(state.reader())));
        }
        let replaced = member.journal.replace(state);
        member.actions.push(Action::Chore(Chore::Discard(Box::new(replaced))));
        member.is_installing = false;
        self.snapshots.on_installed(name);
        if let Role::Following(follower) = &mut self.role {
            follower.on_installed(member);
        }
        Ok(())
    }

    fn advance(&mut self) -> Result<(), Fault> {
        let member = &mut self.member;
        while let Some(peer) = member.peers.silent(member.now) {
            member.hang_up(peer, "it has been silent for leaderTimeoutMs");
        }
        election::watch_for_history(member);
        self.health.start_over_if_safe(member);
        self.check_fitness();
        self.advance_role()?;

        let (status, is_serving) = (self.status(), self.is_ready_for_clients());
        let member = &mut self.member;
        member.origin.release_barriers(member.journal.committed(), &mut member.actions);
        if std::mem::replace(&mut self.is_serving, is_serving) != is_serving {
            member.feed_all(|| Feed::Serving(is_serving));
        }
        member.peers.announce(self.turn, status, member.now, &mut member.actions);
        self.tend_log();
        self.tend_tree();
        Ok(())
    }

    fn check_fitness(&mut self) {
        let Member { now, journal, .. } = &self.member;
        let hangs = self.health.hangs(&self.member);
        let leaving_since = self.told_to_stop_at.or(self.health.should_leave_since(&self.member));
        let must_leave = match &mut self.role {
            Role::Leading(leader) if leader.is_established() => {
                // It drops forwarded writes from now on, so there is no way back.
                leader.retiring_since = leader.retiring_since.or(leaving_since);
                leader.retiring_since.is_some_and(|since| {
                    journal.committed() == journal.state.zxid() || *now >= since + HANDOVER_LIMIT
                })
            }
            _ => leaving_since.is_some(),
        };
        match self.role {
            Role::Unfit if hangs || must_leave || self.health.is_damaged() => {}
            Role::Unfit => self.change_role(|member, _| Role::Looking(Looking::new(member))),
            _ if hangs => {
                tracing::error!("the disk has hung for syncLimit ticks: this member steps aside");
                self.change_role(|_, _| Role::Unfit);
            }
            _ if must_leave => self.change_role(|_, _| Role::Unfit),
            _ => {}
        }
    }

    /// Lets the role act, and then any role that follows from it.
    fn advance_role(&mut self) -> Result<(), Fault> {
        loop {
            let (member, turn) = (&mut self.member, self.turn);
            match &mut self.role {
                Role::Unfit => {}
                Role::Looking(looking) => match looking.choose(member) {
                    Some(Choice::Follow(leader, status)) => self.change_role(|member, turn| {
                        Role::Following(Follower::new(member, turn, leader, status))
                    }),
                    Some(Choice::Stand { epoch }) => self.change_role(|member, _| {
                        Role::Leading(Box::new(Leader::stand(member, epoch)))
                    }),
                    None => {}
                },
                Role::Following(follower) => {
                    follower.advance(member)?;
                    if !follower.has_leader(member) {
                        self.look("lost the leader");
                    }
                }
                Role::Leading(leader) => {
                    leader.advance(member)?;
                    match leader.reason_to_quit(member) {
                        Some(reason) => self.look(&format!("giving up the epoch, as {reason}")),
                        None => self.check_fitness(),
                    }
                }
            }
            if self.turn == turn {
                return Ok(());
            }
            // A member that is about to stop must not stand or follow again.
            self.check_fitness();
        }
    }

    fn look(&mut self, reason: &str) {
        tracing::info!("{reason}");
        self.change_role(|member, _| Role::Looking(Looking::new(member)));
    }

    fn change_role(&mut self, next: impl FnOnce(&mut Member, u64) -> Role) {
        if let Role::Leading(leader) = std::mem::replace(&mut self.role, Role::Unfit) {
            leader.step_down(&mut self.member);
        }
        self.member.journal.state.abandon_close();
        self.member.origin.rewind();
        self.turn += 1;
        self.role = next(&mut self.member, self.turn);
    }

    fn holds_log(&self) -> bool {
        matches!(&self.role, Role::Following(follower) if follower.holds_log())
    }

    fn tend_log(&mut self) {
        let holds_log = self.holds_log();
        let Member { journal, actions, now, .. } = &mut self.member;
        let is_stopping = self.told_to_stop_at.filter(|_| matches!(self.role, Role::Unfit));
        if is_stopping.is_some_and(|told_at| journal.log.close() || *now >= told_at + STOP_LIMIT) {
            return actions.push(Action::Exit(Ok(())));
        }
        if !holds_log {
            actions.extend(journal.next_write(*now).map(Action::Write));
        }
        if !self.health.is_damaged() {
            actions.extend(std::iter::from_fn(|| journal.log.next_chore()).map(Action::Chore));
        }
        self.health.watch(&self.member);
    }

    fn tend_tree(&mut self) {
        let member = &mut self.member;
        let garbage = member.journal.state.tidy();
        if !garbage.is_empty() {
            member.actions.push(Action::Chore(Chore::Discard(Box::new(garbage))));
        }
        if member.may_snapshot() {
            let chore =
                self.snapshots.next_chore(&mut member.journal, member.now, &mut member.random);
            member.actions.extend(chore.map(Action::Chore));
        }
        let purge = self.snapshots.next_purge(member.now, || match &self.role {
            Role::Leading(leader) => leader.needed_segment(member).unwrap_or(u64::MAX),
            _ => u64::MAX,
        });
        member.actions.extend(purge.map(Action::Chore));
        if member.journal.state.awaits_readers() && member.now >= self.next_nudge {
            self.next_nudge = member.now + NUDGE_INTERVAL;
            member.feed_all(|| Feed::Nudge);
        }
    }

    /// When [`Replica::step`] is due even without inputs.
    pub fn next_deadline(&self) -> Option<Time> {
        let Member { journal, peers, now, .. } = &self.member;
        let role = match &self.role {
            Role::Looking(looking) => looking.next_deadline(*now),
            Role::Leading(leader) => leader.next_deadline(),
            Role::Following(follower) => follower.next_slice(),
            Role::Unfit => None,
        };
        let stop_limit = if matches!(self.role, Role::Unfit) { STOP_LIMIT } else { HANDOVER_LIMIT };
        let deadlines = [
            role,
            peers.next_deadline(),
            journal.log.next_deadline().filter(|_| !self.holds_log()),
            self.snapshots.next_deadline().filter(|_| self.member.may_snapshot()),
            (!journal.state.is_tidy()).then_some(*now),
            journal.state.awaits_readers().then_some(self.next_nudge),
            self.told_to_stop_at.map(|told_at| told_at + stop_limit),
        ];
        deadlines.into_iter().flatten().min()
    }

    pub fn status(&self) -> Status {
        let member = &self.member;
        Status {
            stance: match &self.role {
                Role::Unfit if self.health.is_damaged() => Stance::Damaged,
                Role::Unfit => Stance::Unfit,
                Role::Looking(_) => Stance::Looking,
                Role::Following(follower) => Stance::Following { leader: follower.leader },
                Role::Leading(leader) => leader.stance(),
            },
            epoch: member.promise.epoch,
            last: member.journal.last(),
            ensemble: member.journal.ensemble(),
            blank: member.is_blank(),
        }
    }

    pub fn mode(&self) -> Mode {
        let settings = &self.member.settings;
        match &self.role {
            Role::Leading(leader) if leader.is_established() => Mode::Leader,
            Role::Following(follower) if follower.is_ready(&self.member) => {
                if settings.votes(settings.id) { Mode::Follower } else { Mode::Observer }
            }
            _ => Mode::Looking,
        }
    }

    fn is_ready_for_clients(&self) -> bool {
        match self.mode() {
            Mode::Looking => false,
            Mode::Leader => self.member.settings.leader_serves,
            Mode::Follower | Mode::Observer => true,
        }
    }

    pub fn summary(&self) -> Summary {
        let state = self.state();
        let mut summary = Summary {
            mode: self.mode(),
            epoch: self.member.promise.epoch,
            committed: state.committed(),
            totals: state.committed_totals(),
            ephemerals: state.ephemeral_count(),
            sessions: state.head().session_count(),
            learners: 0,
            synced_followers: 0,
            synced_observers: 0,
        };
        if let Role::Leading(leader) = &self.role {
            leader.describe(&mut summary);
        }
        summary
    }
}

/// A name for this member's writes from now on, under which `state` prepares their replies.
fn new_origin(member: MemberId, state: &mut State, random: &mut fastrand::Rng) -> txn::Origin {
    let origin = txn::Origin { member, boot: random.u32(1..u32::MAX) };
    state.reply_to(origin);
    origin
}
