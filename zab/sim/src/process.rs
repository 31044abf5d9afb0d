//! A member's process: starting it, and stepping its replica as the pipeline core does.

use std::time::Duration;

use zabra_engine::Time;
use zabra_engine::store::{Store, StoreError};
use zabra_zab::{Action, Body, Clock, Fault, Input, MemberId, Payload, Replica};

use crate::agenda::{Alarm, Event, around};
use crate::cluster::Machine;
use crate::disk::DIRS;
use crate::lane::Core;
use crate::storage::Storage;
use crate::{Cluster, Count};

/// How long a busy core takes to get round to new work.
pub const BUSY_FOR: Duration = Duration::from_micros(100);
/// A replica that asks for more steps than this at one instant would spin for ever.
const MAX_IDLE_STEPS: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    Running,
    /// The pipeline is stuck, and the connection cores go on.
    Stalled,
    Paused,
}

pub struct Process {
    pub replica: Replica,
    pub cores: Vec<Core>,
    pub storage: Storage,
    pub pace: Pace,
    /// Its own clock starts here.
    pub started_at: Time,
    inbox: Vec<Input>,
    alarm: Alarm,
    idle_steps: u32,
}

impl Cluster {
    /// Starts a member from its disk, unless it is running. A trap may end the attempt.
    pub fn start(&mut self, id: MemberId) {
        if self.is_running(id) || !self.is_in_service(id) {
            return;
        }
        note!(self, "{id} starts");
        let (disk, dirs) = (self.machines[id].disk.clone(), DIRS.map(Into::into));
        let open = match self.machines[id].is_damaged {
            true => Store::open_even_if_damaged,
            false => Store::open,
        };
        let opened = open(disk, dirs, self.shape.log_settings(id), self.random.u64(..));
        let lacks_room = opened.as_ref().is_err_and(StoreError::is_lack_of_room);
        if self.suffer_mishap(id).is_some() || lacks_room {
            return;
        }
        let (store, recovered) =
            opened.unwrap_or_else(|error| panic!("member {id} cannot restart: {error}"));
        if recovered.damage.is_some() {
            self.on_emptied(id);
        }
        let Machine { batches, disk, .. } = &mut self.machines[id];
        let floor = batches.excuse_tail(disk);
        let is_replaceable = self.oracle.ledger.is_replaceable(id) && !self.operator.has_acted();
        if self.oracle.ledger.on_recovered(id, &recovered, floor) {
            note!(self, "{id} has taken a harmed last batch for a torn write");
            self.counts[Count::DroppedTails] += 1;
            // Its vote could now undo a commit, as is known, and nothing more could be checked.
            if !is_replaceable {
                self.wipe(id);
                return self.start(id);
            }
        }
        let clock = Clock { now: Time::ZERO, wall_ms: self.agenda.wall_ms() };
        let settings = self.shape.replica_settings(id, &self.machines[id].files);
        let mut replica = Replica::new(settings, recovered, clock, self.random.u64(..))
            .unwrap_or_else(|fault| panic!("member {id} cannot restart: {fault}"));
        let core = |lane| Core::new(lane, &self.shape, replica.reader(), self.random.fork());
        let cores = (0..self.shape.lanes).map(core).collect();
        self.machines[id].may_fail = false;
        self.machines[id].process = Some(Process {
            replica,
            cores,
            storage: Storage::new(store),
            pace: Pace::Running,
            started_at: self.agenda.now,
            inbox: Vec::new(),
            alarm: Alarm::default(),
            idle_steps: 0,
        });
        self.step_replica(id);
        self.peers(id).for_each(|peer| self.redial(id, peer));
    }

    /// Ends the process. Its sockets are closed, unless the whole machine has gone.
    pub(crate) fn end_process(&mut self, id: MemberId, closes_sockets: bool) {
        let machine = &mut self.machines[id];
        let Some(Process { mut storage, cores, .. }) = machine.process.take() else { return };
        if let Some((path, write)) = storage.take_write() {
            self.counts[Count::InterruptedWrites] += 1;
            self.abandon_write(id, path, write);
        }
        for peer in self.peers(id) {
            self.hang_up(id, peer, closes_sockets);
            self.reopen(id, peer);
        }
        if closes_sockets {
            cores.into_iter().for_each(|core| self.close_sockets(core));
        }
    }

    /// Hands inputs to the replica: mostly at once, and else in one batch with later ones.
    pub(crate) fn give(&mut self, id: MemberId, inputs: impl IntoIterator<Item = Input>) {
        match self.random.u8(..8) {
            0 => self.give_later(id, inputs),
            _ => {
                let Some(process) = &mut self.machines[id].process else { return };
                let is_busy = !process.inbox.is_empty();
                process.inbox.extend(inputs);
                if !is_busy {
                    self.step_replica(id);
                }
            }
        }
    }

    pub(crate) fn give_later(&mut self, id: MemberId, inputs: impl IntoIterator<Item = Input>) {
        let Some(process) = &mut self.machines[id].process else { return };
        process.inbox.extend(inputs);
        let at = self.agenda.now + around(&mut self.random, BUSY_FOR);
        process.alarm.set(&mut self.agenda, at, Event::Step(id));
    }

    /// It gets no step that it has not asked for, so a forgotten deadline shows.
    pub(crate) fn on_alarm(&mut self, id: MemberId) {
        let Some(process) = &mut self.machines[id].process else { return };
        if !process.alarm.rings(self.agenda.now) {
            return;
        }
        match process.replica.next_deadline().map(|due| process.started_at + due) {
            _ if !process.inbox.is_empty() => self.step_replica(id),
            Some(due) if due <= self.agenda.now => self.step_replica(id),
            Some(due) => process.alarm.set(&mut self.agenda, due, Event::Step(id)),
            None => {}
        }
    }

    fn step_replica(&mut self, id: MemberId) {
        let machine = &mut self.machines[id];
        let Some(process) = machine.process.as_mut().filter(|one| one.pace == Pace::Running) else {
            return;
        };
        let now = self.agenda.now - process.started_at;
        let wall_ms = self.agenda.wall_ms();
        let inputs = process.inbox.drain(..).inspect(|input| match input {
            Input::Message(from, message) => note!(self, "{id} <- {from} {message:?}"),
            Input::LinkUp(peer) => note!(self, "{id} has a link to {peer}"),
            Input::LinkDown(peer) => note!(self, "{id} has lost its link to {peer}"),
            Input::Written => note!(self, "{id} has written its log"),
            _ => {}
        });
        let mut actions = std::mem::take(&mut self.actions);
        actions.extend(process.replica.step(Clock { now, wall_ms }, inputs));

        let due = process.replica.next_deadline();
        process.idle_steps =
            if due.is_some_and(|due| due <= now) { process.idle_steps + 1 } else { 0 };
        assert!(process.idle_steps < MAX_IDLE_STEPS, "member {id} spins: its deadline stays due");
        if let Some(due) = due {
            process.alarm.set(&mut self.agenda, process.started_at + due, Event::Step(id));
        }
        self.oracle.on_step(id, &process.replica, &mut self.counts);

        actions.drain(..).for_each(|action| self.carry_out(id, action));
        self.actions = actions;
        self.schedule_disk(id);
    }

    fn carry_out(&mut self, id: MemberId, action: Action) {
        let Some(process) = &mut self.machines[id].process else { return };
        match action {
            Action::Send(peer, mut message) => {
                // A snapshot is sent from its mapping, whose pages may have to be read again.
                if let Body::Snap { part: Payload(part), .. } = &mut message.body
                    && let Some(rotten) = self.machines[id].disk.reread(part)
                {
                    *part = rotten;
                    self.counts[Count::RottenParts] += 1;
                }
                match &message.body {
                    Body::Submit { first, .. } if first.origin.member != id => {
                        self.counts[Count::RelayedWrites] += 1
                    }
                    Body::Revoke { .. } => self.counts[Count::Revocations] += 1,
                    _ => {}
                }
                self.transmit(id, peer, message);
            }
            Action::HangUp(peer) => {
                self.counts[Count::HangUps] += 1;
                self.hang_up(id, peer, true);
            }
            Action::Roster(roster) => self.on_roster(id, &roster),
            Action::Write(write) => process.storage.start_write(write),
            Action::Chore(chore) => process.storage.add(chore),
            Action::Feed(lane, feed) => self.feed(id, lane, feed),
            Action::Publish(mark) => mark.publish(),
            Action::Exit(result) => {
                note!(self, "{id} exits with {result:?}");
                match &result {
                    Ok(()) => self.counts[Count::Stops] += 1,
                    Err(Fault::Store(_))
                        if self.machines[id].may_fail || self.machines[id].is_damaged => {}
                    Err(Fault::Diverged(_)) if self.oracle.corrupted == Some(id) => {}
                    Err(fault) => panic!("member {id} fails for no reason: {fault}"),
                }
                self.machines[id].fault = result.err();
                self.end_process(id, true);
            }
        }
    }
}
