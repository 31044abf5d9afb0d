//! The clock, and what is due on it.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::time::Duration;

use zabra_engine::Time;
use zabra_engine::txn::Lane;
use zabra_zab::{Channel, MemberId};

use crate::ClientId;
use crate::lane::{Socket, Traffic};
use crate::storage::Queue;

pub enum Event {
    Step(MemberId),
    Turn(MemberId, Lane),
    Disk(MemberId, Queue),
    Deliver { from: MemberId, to: MemberId, channel: Channel },
    Dial { from: MemberId, to: MemberId },
    ToServer(Socket, Traffic),
    ToClient(Socket, Traffic),
    Client(ClientId),
}

struct Entry {
    /// The time in nanoseconds, and then the order of scheduling.
    key: (u64, u64),
    event: Event,
}

/// Reversed, since the heap gives its greatest first.
impl Ord for Entry {
    fn cmp(&self, other: &Entry) -> Ordering {
        other.key.cmp(&self.key)
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Entry) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Entry) -> bool {
        self.key == other.key
    }
}

impl Eq for Entry {}

#[derive(Default)]
pub struct Agenda {
    pub now: Time,
    entries: BinaryHeap<Entry>,
    scheduled: u64,
}

impl Agenda {
    /// All members share it, so that the oracle can tell when a leader decided something.
    pub fn wall_ms(&self) -> i64 {
        1_800_000_000_000 + self.now.as_millis() as i64
    }

    pub fn add(&mut self, at: Time, event: Event) {
        self.scheduled += 1;
        let key = (at.max(self.now).as_nanos() as u64, self.scheduled);
        self.entries.push(Entry { key, event });
    }

    /// Moves the clock to the next event, or to `limit` if there is none by then.
    pub fn next(&mut self, limit: Time) -> Option<Event> {
        let due = self.entries.peek().map(|entry| Time::from_nanos(entry.key.0));
        let due = due.filter(|&due| due <= limit);
        self.now = due.unwrap_or(limit).max(self.now);
        due.and_then(|_| self.entries.pop()).map(|entry| entry.event)
    }
}

/// A wake-up that can be brought forward. The event that it replaces is ignored when it comes.
#[derive(Default)]
pub struct Alarm(Option<Time>);

impl Alarm {
    pub fn set(&mut self, agenda: &mut Agenda, at: Time, event: Event) {
        let at = at.max(agenda.now);
        if self.0.is_none_or(|set| at < set) {
            self.0 = Some(at);
            agenda.add(at, event);
        }
    }

    pub fn is_set(&self) -> bool {
        self.0.is_some()
    }

    /// Whether it is due. If so, it is no longer set.
    pub fn rings(&mut self, now: Time) -> bool {
        self.0.take_if(|at| *at <= now).is_some()
    }
}

/// A time near `usual`, and now and then many times that.
pub fn around(random: &mut fastrand::Rng, usual: Duration) -> Duration {
    let usual = usual.as_nanos() as u64;
    let most = if random.u8(..32) == 0 { 16 * usual } else { 2 * usual };
    Duration::from_nanos(random.u64(usual / 4..=most))
}
