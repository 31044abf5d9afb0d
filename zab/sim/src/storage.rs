//! A process's work on its disk: one log write in flight, and two threads of chores.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

use zabra_engine::store::{Chore, Done, LogWrite, Store};
use zabra_zab::{Input, MemberId};

use crate::agenda::{Alarm, Event, around};
use crate::cluster::Machine;
use crate::disk::FakeDisk;
use crate::{Cluster, Count, Mishap};

const LOOK_FOR_ROOM_EVERY: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    Quick,
    Slow,
    Log,
}

pub struct Storage {
    store: Store<FakeDisk>,
    write: Option<LogWrite>,
    /// Both by [`Queue`].
    chores: [VecDeque<Chore>; 2],
    alarms: [Alarm; 3],
}

impl Storage {
    pub fn new(store: Store<FakeDisk>) -> Storage {
        Storage { store, write: None, chores: Default::default(), alarms: Default::default() }
    }

    pub fn start_write(&mut self, write: LogWrite) {
        assert!(self.write.replace(write).is_none(), "two log writes are in flight");
    }

    pub fn add(&mut self, chore: Chore) {
        self.queue(&chore).push_back(chore);
    }

    fn queue(&mut self, chore: &Chore) -> &mut VecDeque<Chore> {
        &mut self.chores[if chore.is_slow() { Queue::Slow } else { Queue::Quick } as usize]
    }

    /// The write in flight, and its file.
    pub fn take_write(&mut self) -> Option<(PathBuf, LogWrite)> {
        self.write.take().map(|write| (self.store.segment_path(write.segment), write))
    }

    fn has_work(&self, queue: Queue) -> bool {
        match queue {
            Queue::Log => self.write.is_some(),
            _ => !self.chores[queue as usize].is_empty(),
        }
    }

    /// Does the next chore. The other thread's next may overlap it.
    fn perform(&mut self, queue: Queue, disk: &FakeDisk, random: &mut fastrand::Rng) -> Vec<Done> {
        let chore = self.chores[queue as usize].pop_front().expect("it has work");
        match self.chores[1 - queue as usize].pop_front_if(|_| random.u8(..3) == 0) {
            None => vec![self.store.perform(chore)],
            Some(other) => {
                let (store, after) = (self.store.clone(), random.u32(..8));
                let work = || self.store.perform(chore);
                let mut done = disk.interleave(work, after, move || store.perform(other));
                random.shuffle(&mut done);
                done.into()
            }
        }
    }
}

impl Cluster {
    /// Gives each piece of work that is next in its queue a time to finish.
    pub(crate) fn schedule_disk(&mut self, id: MemberId) {
        let machine = &mut self.machines[id];
        let Some(process) = machine.process.as_mut().filter(|_| !machine.disk_hangs) else {
            return;
        };
        for queue in [Queue::Log, Queue::Quick, Queue::Slow] {
            let storage = &mut process.storage;
            if storage.has_work(queue) && !storage.alarms[queue as usize].is_set() {
                let usual = match (queue, storage.chores[Queue::Quick as usize].front()) {
                    (Queue::Quick, _) if machine.disk.is_full() => LOOK_FOR_ROOM_EVERY,
                    // It goes no further than the cache.
                    (Queue::Quick, Some(Chore::Receive { .. })) => machine.disk_delay / 16,
                    (Queue::Slow, _) => machine.disk_delay * 5,
                    _ => machine.disk_delay,
                };
                let at = self.agenda.now + around(&mut self.random, usual);
                storage.alarms[queue as usize].set(&mut self.agenda, at, Event::Disk(id, queue));
            }
        }
    }

    pub(crate) fn on_disk(&mut self, id: MemberId, queue: Queue) {
        let machine = &mut self.machines[id];
        let Some(process) = &mut machine.process else { return };
        let storage = &mut process.storage;
        let is_due = storage.alarms[queue as usize].rings(self.agenda.now);
        if !is_due || machine.disk_hangs || !storage.has_work(queue) {
            return;
        }
        if queue == Queue::Log {
            let (path, write) = storage.take_write().expect("it has work");
            return self.finish_write(id, path, write);
        }
        let mut done = storage.perform(queue, &machine.disk, &mut self.random);
        for done in &mut done {
            if let Done::NoRoom { repeat, .. } = done {
                repeat.take().into_iter().for_each(|chore| storage.queue(&chore).push_front(chore));
            }
        }
        if self.suffer_mishap(id).is_none_or(|mishap| mishap == Mishap::Error) {
            done.iter().for_each(|done| self.observe_chore(id, done));
            self.give(id, done.into_iter().map(Input::Done));
            self.schedule_disk(id);
        }
    }

    /// Carries out the crash, if any, that the disk's trap stood for.
    pub(crate) fn suffer_mishap(&mut self, id: MemberId) -> Option<Mishap> {
        let mishap = self.machines[id].disk.take_mishap()?;
        note!(self, "{id} meets {mishap:?} in its file work");
        self.counts[Count::Mishaps] += 1;
        match mishap {
            Mishap::Error => self.machines[id].may_fail = true,
            Mishap::Kill => self.kill(id),
            Mishap::PowerCut => self.cut_power(id),
        }
        Some(mishap)
    }

    fn observe_chore(&mut self, id: MemberId, done: &Done) {
        match done {
            Done::Promised(promise) => {
                note!(self, "{id} has stored {promise:?}");
                self.oracle.ledger.on_promised(id, promise.epoch);
            }
            Done::Installed(name, _) => {
                note!(self, "{id} has installed {name}");
                self.oracle.ledger.on_installed(id, name.zxid);
                self.counts[Count::Snaps] += 1;
            }
            Done::Snapshotted(Ok((name, _))) => {
                self.oracle.ledger.expect_stored(name.zxid, "a snapshot");
                self.counts[Count::Snapshots] += 1;
            }
            Done::Purged { first_kept: Ok(segment) } => {
                note!(self, "{id} has purged the segments before {segment}");
                self.counts[Count::Purges] += 1;
            }
            Done::StartedOver => self.counts[Count::Repairs] += 1,
            Done::Read { batches: Ok(_), .. } => self.counts[Count::LogReads] += 1,
            Done::Read { batches: Err(error), .. } if error.is_damage() => {
                assert!(self.machines[id].is_damaged, "member {id} has a sound disk, yet: {error}");
                self.counts[Count::RottenReads] += 1;
            }
            Done::Snapshotted(Err(error)) | Done::Purged { first_kept: Err(error) } => {
                let Machine { may_fail, disk, .. } = &self.machines[id];
                assert!(*may_fail || disk.is_full(), "member {id} has a sound disk, yet: {error}")
            }
            _ => {}
        }
    }
}
