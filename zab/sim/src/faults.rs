//! What can be done to a cluster, and undone.

use std::time::Duration;

use zabra_zab::{Body, Channel, Fault, Input, MemberId};

use crate::disk::FakeDisk;
use crate::network::CHANNELS;
use crate::process::Pace;
use crate::{Cluster, Count, Damage, Mishap, Verdict};

/// Processes.
impl Cluster {
    /// What was not flushed is lost or torn, and nobody is told.
    pub fn cut_power(&mut self, id: MemberId) {
        note!(self, "{id} loses power");
        self.counts[Count::PowerCuts] += 1;
        self.end_process(id, false);
        self.machines[id].disk.lose_power(&mut self.random);
    }

    /// `kill -9`: sockets close, and what was written stays in the cache.
    pub fn kill(&mut self, id: MemberId) {
        note!(self, "{id} is killed");
        self.counts[Count::Kills] += 1;
        self.end_process(id, true);
    }

    /// SIGTERM.
    pub fn terminate(&mut self, id: MemberId) {
        note!(self, "{id} is told to stop");
        self.give(id, [Input::Stop]);
    }

    pub fn power_cycle(&mut self, id: MemberId) {
        self.cut_power(id);
        self.start(id);
    }

    /// Why the member's process gave up, if it did.
    pub fn fault(&self, id: MemberId) -> Option<&Fault> {
        self.machines[id].fault.as_ref()
    }

    /// SIGSTOP.
    pub fn pause(&mut self, id: MemberId) {
        self.set_pace(id, Pace::Paused);
    }

    /// Stops the pipeline alone, so that the connection cores go on without it.
    pub fn stall_pipeline(&mut self, id: MemberId) {
        self.set_pace(id, Pace::Stalled);
    }

    pub fn resume(&mut self, id: MemberId) {
        self.set_pace(id, Pace::Running);
        self.give_later(id, []);
        (0..self.shape.lanes).for_each(|lane| self.wake_core(id, lane));
        self.peers(id).for_each(|peer| self.reopen(id, peer));
    }

    fn set_pace(&mut self, id: MemberId, pace: Pace) {
        if let Some(process) = &mut self.machines[id].process {
            note!(self, "{id} is {pace:?}");
            self.counts[Count::Pauses] += u64::from(pace != Pace::Running);
            process.pace = pace;
        }
    }
}

/// Disks.
impl Cluster {
    pub fn hang_disk(&mut self, id: MemberId) {
        note!(self, "the disk of {id} hangs");
        self.counts[Count::HungDisks] += 1;
        self.machines[id].disk_hangs = true;
    }

    pub fn slow_disk(&mut self, id: MemberId, delay: Duration) {
        note!(self, "the disk of {id} takes {delay:?}");
        self.machines[id].disk_delay = delay;
    }

    /// Lets so many file operations of chores and recovery pass, and spoils the next.
    pub fn trap_disk(&mut self, id: MemberId, after: u32, mishap: Mishap) {
        self.machines[id].disk.set_trap(Some((after, mishap)));
    }

    pub fn damage(&mut self, id: MemberId, damage: Damage) {
        note!(self, "the disk of {id} has damage: {damage:?}");
        self.machines[id].disk.damage(damage);
        self.on_harmed(id);
    }

    pub fn fill_disk(&mut self, id: MemberId) {
        note!(self, "the disk of {id} is full");
        self.counts[Count::FullDisks] += 1;
        self.machines[id].disk.set_full(true);
    }

    pub fn mend_disk(&mut self, id: MemberId) {
        note!(self, "the disk of {id} is well");
        let machine = &mut self.machines[id];
        (machine.disk_hangs, machine.disk_delay) = (false, self.shape.disk_delay);
        machine.write_fault = None;
        machine.disk.set_trap(None);
        machine.disk.set_full(false);
        self.schedule_disk(id);
    }

    /// Switches the member off, and gives it a new volume.
    pub fn wipe(&mut self, id: MemberId) {
        self.cut_power(id);
        note!(self, "{id} gets an empty disk");
        self.counts[Count::Wipes] += 1;
        self.machines[id].disk = FakeDisk::default();
        self.on_emptied(id);
    }
}

/// The network. Clients still reach a member that its peers cannot.
impl Cluster {
    /// Holds up one channel in one direction.
    pub fn cut_channel(&mut self, from: MemberId, to: MemberId, channel: Channel) {
        note!(self, "{channel:?} from {from} to {to} is cut");
        self.network.route(from, to).is_cut[channel as usize] = true;
    }

    pub fn cut_one_way(&mut self, from: MemberId, to: MemberId) {
        CHANNELS.into_iter().for_each(|channel| self.cut_channel(from, to, channel));
    }

    pub fn separate(&mut self, one: MemberId, other: MemberId) {
        self.cut_one_way(one, other);
        self.cut_one_way(other, one);
    }

    pub fn isolate(&mut self, id: MemberId) {
        self.peers(id).for_each(|peer| self.separate(id, peer));
    }

    pub fn delay(&mut self, from: MemberId, to: MemberId, delay: Duration) {
        note!(self, "messages from {from} to {to} take {delay:?} more");
        self.network.route(from, to).extra_delay = delay;
    }

    /// Resets a connection at one end. The other finds out later.
    pub fn break_link(&mut self, id: MemberId, peer: MemberId) {
        self.hang_up(id, peer, false);
        self.give(id, [Input::LinkDown(peer)]);
    }

    /// Has every peer give up its connection to a member at once.
    pub fn break_links_to(&mut self, id: MemberId) {
        self.peers(id).for_each(|peer| self.break_link(peer, id));
    }

    /// Lets `rule` see, and change, each message as it is about to arrive.
    pub fn intercept(
        &mut self,
        from: MemberId,
        to: MemberId,
        rule: impl FnMut(&mut Body) -> Verdict + 'static,
    ) {
        self.network.route(from, to).rule = Some(Box::new(rule));
        self.reopen(from, to);
    }

    /// Holds up the first message that `matches`, and all that is behind it.
    pub fn hold(&mut self, from: MemberId, to: MemberId, matches: fn(&Body) -> bool) {
        let verdict =
            move |body: &mut Body| if matches(body) { Verdict::Hold } else { Verdict::Pass };
        self.intercept(from, to, verdict);
    }

    /// Ends every cut, delay and rule between two members.
    pub fn reconnect(&mut self, one: MemberId, other: MemberId) {
        note!(self, "the way between {one} and {other} is clear");
        for (from, to) in [(one, other), (other, one)] {
            let route = self.network.route(from, to);
            (route.is_cut, route.extra_delay, route.rule) = Default::default();
        }
        self.reopen(one, other);
    }

    pub fn rejoin(&mut self, id: MemberId) {
        self.peers(id).for_each(|peer| self.reconnect(id, peer));
    }

    /// Ends every fault, and starts the members that are down.
    pub fn heal(&mut self) {
        for id in self.shape.members() {
            self.mend_disk(id);
            self.rejoin(id);
            self.resume(id);
            self.start(id);
        }
    }
}
