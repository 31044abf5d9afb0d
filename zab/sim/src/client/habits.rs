//! What clients do by themselves.

use std::time::Duration;

use zabra_proto::CreateMode;

use crate::agenda::{Event, around};
use crate::shape::pick;
use crate::{Call, ClientId, Cluster, Op, SHORT_SESSION_TIMEOUT};

/// Few, so that clients meet on them.
const PATHS: [&str; 5] = ["/a", "/a", "/a/x", "/a/y", "/b"];
const MAX_UNANSWERED: usize = 12;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Habit {
    /// Pings, and does nothing else unless it is told to.
    #[default]
    Idle,
    /// Does not even ping.
    Silent,
    /// Sends random calls about so often, and finds another member when it loses its own.
    Busy(Duration),
    /// Also moves for no reason, goes silent until its session may expire, and closes it.
    Restless(Duration),
    /// These two never wait behind a write, and so go on asking a member that has lost touch.
    Reading(Duration),
    Syncing(Duration),
}

impl Cluster {
    pub fn set_habit(&mut self, id: ClientId, habit: Habit) {
        self.client_mut(id).habit = habit;
        self.plan_client(id);
    }

    pub(super) fn plan_client(&mut self, id: ClientId) {
        let pause = match self.client(id).habit {
            Habit::Silent => return,
            Habit::Idle => self.client(id).timeout / 4,
            Habit::Busy(usual)
            | Habit::Restless(usual)
            | Habit::Reading(usual)
            | Habit::Syncing(usual) => around(&mut self.random, usual),
        };
        self.wake_client_after(id, pause);
    }

    fn wake_client_after(&mut self, id: ClientId, pause: Duration) {
        let at = self.agenda.now + pause;
        self.clients[usize::from(id.0)].alarm.set(&mut self.agenda, at, Event::Client(id));
    }

    pub(crate) fn on_client_alarm(&mut self, id: ClientId) {
        let now = self.agenda.now;
        if !self.client_mut(id).alarm.rings(now) {
            return;
        }
        let (whim, client) = (self.random.u8(..64), &self.clients[usize::from(id.0)]);
        let (timeout, is_open) = (client.timeout, self.is_connected(id));
        let patience = if is_open { timeout * 2 / 3 } else { timeout / 4 };
        let connection = client.connection.as_ref().filter(|one| now < one.heard_at + patience);
        match (client.habit, connection, whim) {
            (Habit::Idle, ..) if is_open => _ = self.send_all(id, [Call::Ping]),
            (Habit::Idle | Habit::Silent, ..) => {}
            (Habit::Restless(_), Some(_), 0) | (Habit::Reading(_), Some(_), 0..3) => {
                return self.nap(id);
            }
            (Habit::Restless(_), Some(_), 1) if is_open => {
                _ = self.send_all(id, [Call::CloseSession])
            }
            (Habit::Restless(_), Some(_), 2..8) | (_, None, _) => {
                if self.random.bool() {
                    self.disconnect(id);
                }
                let member = self.random.u32(1..=self.shape.size());
                self.dial(id, member);
            }
            (habit, Some(connection), _)
                if is_open && connection.unanswered.len() < MAX_UNANSWERED =>
            {
                let count = pick(&mut self.random, [1, 1, 2, 3, 6]);
                let calls: Vec<_> =
                    (0..count).map(|_| random_call(habit, &mut self.random)).collect();
                self.send_all(id, calls);
            }
            _ => {}
        }
        self.plan_client(id);
    }

    /// Says nothing for about as long as a short session lasts, with or without a connection.
    fn nap(&mut self, id: ClientId) {
        let timeout = self.client(id).timeout.min(SHORT_SESSION_TIMEOUT);
        let nap = timeout + Duration::from_millis(self.random.u64(50..200));
        let wakes_at = self.agenda.now + nap;
        match (self.random.bool(), &mut self.client_mut(id).connection) {
            (true, Some(connection)) => connection.heard_at = wakes_at,
            _ => self.disconnect(id),
        }
        self.wake_client_after(id, nap);
    }
}

fn random_call(habit: Habit, random: &mut fastrand::Rng) -> Call {
    let (path, watch) = (pick(random, PATHS).to_owned(), random.bool());
    let choices = match habit {
        Habit::Reading(_) => 0..5,
        Habit::Syncing(_) => 3..7,
        _ => 0..16,
    };
    match random.u8(choices) {
        0..2 => Call::Get { path, watch },
        2..4 => Call::Exists { path, watch },
        4 => Call::Children { path, watch },
        5..7 => Call::Sync,
        7..9 => Call::Multi((0..random.u8(2..4)).map(|_| random_op(random)).collect()),
        _ => Call::Write(random_op(random)),
    }
}

fn random_op(random: &mut fastrand::Rng) -> Op {
    let path = pick(random, PATHS);
    // A large value spans blocks of the log, and so can be torn.
    let repeats = if random.u8(..16) == 0 { random.usize(1000..2500) } else { 1 };
    let data = random.u32(..).to_be_bytes().repeat(repeats);
    match random.u8(..12) {
        0..3 => Op::create(path, &data),
        3 if path != "/a" => Op::ephemeral(path),
        4 => Op::create_as(CreateMode::EphemeralSequential, "/a/lock-", b""),
        5..7 => Op::delete(path),
        7 => Op::Set { path: path.into(), data: data.into(), version: random.i32(0..3) },
        _ => Op::set(path, &data),
    }
}
