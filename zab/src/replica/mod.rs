//! One member: the step that joins its role to the disk and the cores.

mod disk;
mod report;
mod role;

use std::sync::Arc;
use std::time::Duration;

use zabra_engine::Time;
use zabra_engine::front::Feed;
use zabra_engine::state::State;
use zabra_engine::store::Recovered;
use zabra_engine::{tree, txn};

use self::role::Role;
use crate::election::{self, Backoff};
use crate::health::Health;
use crate::journal::Journal;
use crate::leader::HANDOVER_LIMIT;
use crate::member::Member;
use crate::meter::Meter;
use crate::origin::{Asker, Origin};
use crate::peers::Peers;
use crate::snapshots::Snapshots;
use crate::{
    Action, Body, Clock, Fault, Input, MemberId, Membership, Message, Mode, Roster, Settings,
};

/// How long a member that is told to stop waits for its disk.
const STOP_LIMIT: Duration = Duration::from_secs(5);
/// After this long without a leader, the cores have closed every connection that waited for one.
const CLIENTS_GONE_AFTER: Duration = Duration::from_secs(4);

pub struct Replica {
    member: Member,
    role: Role,
    /// Counts the changes of role.
    turn: u64,
    turn_began: Time,
    /// A committed membership that a peer has told of, and that is not taken up yet.
    heard: Option<Arc<Membership>>,
    told_roster: Option<Roster>,
    snapshots: Snapshots,
    is_serving: bool,
    only_leads: bool,
    /// While it has ceased to serve: when no client is left that waits for a write.
    clients_gone_at: Option<Time>,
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
        let meter = Meter::new(clock, snapshot.map(|name| name.zxid));
        let mut journal = Journal::new(state, log, &tail, &settings, meter)?;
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
            successor: None,
            epoch_floor: 0,
            restored: None,
            backoff: Backoff::default(),
            actions: Vec::new(),
            settings,
        };
        Ok(Replica {
            member,
            role: Role::Unfit,
            turn: 0,
            turn_began: clock.now,
            heard: None,
            told_roster: None,
            snapshots,
            is_serving: false,
            only_leads: false,
            clients_gone_at: None,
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
        self.member.journal.meter.clock = clock;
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
                self.member.journal.meter.on_written();
                self.health.on_written();
            }
            Input::Done(done) => self.on_done(done)?,
            Input::HandOver(to) => self.hand_over(to),
            Input::Lead { above } => self.lead_above(above),
            Input::Restore(restoration) => match &mut self.role {
                Role::Leading(leader) => leader.restore(&self.member, *restoration),
                _ => tracing::warn!("the restore is dropped, as this member has ceased to lead"),
            },
            Input::Snapshot => self.snapshots.request(),
            Input::Stop => _ = self.told_to_stop_at.get_or_insert(self.member.now),
        }
        Ok(())
    }

    fn hand_over(&mut self, to: MemberId) {
        match &mut self.role {
            Role::Leading(leader) => leader.hand_over(&self.member, to),
            Role::Following(follower) if follower.is_ready(&self.member) => {
                follower.send(&mut self.member, Body::HandOver { to })
            }
            _ => tracing::info!("there is no leader to make way for member {to}"),
        }
    }

    fn lead_above(&mut self, epoch: u32) {
        let id = self.member.settings.id;
        let member = &mut self.member;
        // ZooKeeper's zxids are signed. A higher epoch is damage, and would leave too few to come.
        if epoch >= i32::MAX as u32 {
            return tracing::warn!("no leader has had epoch {epoch}, so none follows it");
        }
        member.epoch_floor = member.epoch_floor.max(epoch);
        match &mut self.role {
            Role::Leading(leader) if member.promise.epoch <= epoch => leader.make_way(member, id),
            _ => self.hand_over(id),
        }
    }

    /// Whatever was on its way over the link may be lost, so nothing goes on over the next.
    fn part_from(&mut self, peer: MemberId) {
        self.member.peers.link_down(peer);
        match &mut self.role {
            Role::Following(follower) if follower.leader == peer => self.look("lost the leader"),
            Role::Following(follower) => follower.relay.drop_observer(peer),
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
            (Body::Members { text }, _) => {
                let is_kin = member.peers.status(from).is_some_and(|(_, one)| one.ensemble != 0);
                let told = member.journal.memberships.parse(&text.0).filter(|_| is_kin);
                self.heard =
                    self.heard.take().into_iter().chain(told).max_by_key(|one| one.version);
            }
            // The two members' turns are unrelated, so the direction is checked as well.
            (body, Role::Leading(leader)) if body.is_for_leader() => {
                leader.on_message(member, from, turn, body)
            }
            (body, Role::Following(follower)) if body.is_for_leader() => {
                follower.relay.on_message(member, from, turn, body)
            }
            (body, Role::Following(follower)) if follower.leader == from => {
                follower.on_message(member, turn, body)
            }
            _ => {}
        }
    }

    fn advance(&mut self) -> Result<(), Fault> {
        let member = &mut self.member;
        while let Some(peer) = member.peers.silent(member.now) {
            member.hang_up(peer, "it has been silent for leaderTimeoutMs");
        }
        if self.clients_gone_at.take_if(|at| member.now >= *at).is_some() {
            member.origin.void_local_writes();
        }
        election::watch_for_history(member);
        self.health.start_over_if_safe(member);
        self.check_fitness();
        self.advance_role()?;

        self.release_barriers();
        self.announce();
        self.tend_log();
        self.tend_tree();
        Ok(())
    }

    fn release_barriers(&mut self) {
        let member = &mut self.member;
        while let Some((asker, ticket)) = member.origin.next_released(member.journal.committed()) {
            match (asker, &self.role) {
                (Asker::Core(lane), _) => {
                    member.actions.push(Action::Feed(lane, Feed::Confirmed(ticket)))
                }
                (Asker::Observer(stream), Role::Following(follower)) => {
                    follower.relay.confirm(member, stream, ticket)
                }
                (Asker::Observer(_), _) => {}
            }
        }
    }

    /// Tells the cores, the links and the peers what has changed.
    fn announce(&mut self) {
        let mode = self.mode();
        let member = &mut self.member;
        member.successor.take_if(|(_, until)| mode != Mode::Looking || member.now >= *until);
        member.journal.meter.on_mode(mode, self.turn_began);
        if mode != Mode::Looking {
            member.journal.memberships.on_caught_up();
            member.backoff = Backoff::default();
        }
        let is_serving = match mode {
            Mode::Looking => false,
            Mode::Leader => member.settings.leader_serves || member.is_alone(),
            Mode::Follower | Mode::Observer => true,
        };
        if std::mem::replace(&mut self.is_serving, is_serving) != is_serving {
            member.feed_all(|| Feed::Serving(is_serving));
            self.clients_gone_at = (!is_serving).then_some(member.now + CLIENTS_GONE_AFTER);
        }
        let only_leads = mode == Mode::Leader && !is_serving;
        if std::mem::replace(&mut self.only_leads, only_leads) != only_leads {
            member.feed_all(|| Feed::OnlyLeads(only_leads));
        }
        if self.told_roster.as_ref() != Some(member.roster()) {
            let told = self.told_roster.as_ref().map(|told| &*told.committed);
            let committed = &*member.roster().committed;
            if told.or(member.settings.membership.as_ref()).is_some_and(|old| old != committed) {
                let text = committed.to_string().replace('\n', " ");
                tracing::info!("going by the membership that the ensemble has agreed on: {text}");
            }
            let roster = self.told_roster.insert(member.roster().clone());
            member.actions.push(Action::Roster(roster.clone()));
        }

        let status = self.status();
        let Member { peers, journal, actions, now, .. } = &mut self.member;
        peers.announce(self.turn, status, *now, actions);
        if let Some(membership) = journal.memberships.proven().filter(|_| status.ensemble != 0) {
            peers.spread(membership, actions);
        }
    }

    /// When [`Replica::step`] is due even without inputs.
    pub fn next_deadline(&self) -> Option<Time> {
        let Member { journal, peers, now, .. } = &self.member;
        let role = match &self.role {
            Role::Looking(looking) => looking.next_deadline(&self.member),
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
}

/// A name for this member's writes from now on, under which `state` prepares their replies.
fn new_origin(member: MemberId, state: &mut State, random: &mut fastrand::Rng) -> txn::Origin {
    let origin = txn::Origin { member, boot: random.u32(1..u32::MAX) };
    state.reply_to(origin);
    origin
}
