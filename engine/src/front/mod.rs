//! The logic of a connection core: bytes from clients in, bytes to clients out.
//!
//! Reads are answered here, from the tree at this core's cursor. Writes go to the pipeline as
//! [`Upstream`] batches, and their outcomes come back in the [`Feed`]. Each turn of the caller is:
//!
//! 1. Learn which bytes have arrived.
//! 2. [`Front::catch_up`], so that those requests see every write answered before they were sent.
//! 3. [`Front::receive`] the bytes.
//! 4. Pass on [`Front::take_upstream`], and serve each connection from [`Front::next_ready`].

mod audit;
mod complaints;
mod connection;
mod core;
mod cursor;
mod deferred;
mod handshake;
mod leases;
mod listings;
mod local;
mod logins;
mod memory;
mod outbox;
mod reads;
mod report;
mod requests;
mod stats;
#[cfg(all(test, not(loom)))]
mod tests;
mod throttle;
mod watchers;
mod watches;
mod writes;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use zabra_proto::{Password, SessionId};

pub use self::audit::AuditEvent;
pub use self::complaints::Complaints;
pub use self::connection::ConnectionId;
use self::connection::{Connections, Phase};
use self::core::Core;
pub use self::handshake::Lobby;
pub use self::local::LocalRules;
pub use self::logins::{Login, Verdict};
pub use self::memory::Limits;
pub use self::report::{ConnectionReport, Report, WatchReport};
pub use self::stats::{Counts, Latencies, Namespace, Spread};
pub use self::throttle::ThrottleRules;
use crate::Time;
use crate::auth::Authority;
use crate::outcome::Outcomes;
use crate::tree::Reader;
use crate::txn::Lane;

/// How far a connection reads beyond the frame in hand.
const READ_AHEAD: usize = 256 << 10;

#[derive(Clone)]
pub struct Settings {
    pub max_frame: usize,
    /// This core's share of `globalOutstandingLimit`.
    pub outstanding_limit: usize,
    pub limits: Limits,
    pub min_session_timeout: Duration,
    pub max_session_timeout: Duration,
    pub handshake_timeout: Duration,
    /// How often the leader hears which sessions are alive: see [`report_interval`].
    pub report_interval: Duration,
    pub skip_acl: bool,
    pub authority: Authority,
    /// Whether anyone answers [`Login`]s.
    pub takes_logins: bool,
    pub local_sessions: Option<LocalRules>,
    /// How long a member is without a leader before it serves reads alone, if it ever does.
    pub read_only_after: Option<Duration>,
    pub lobby: Lobby,
    /// A request that is throttled for longer fails.
    pub max_throttled_wait: Option<Duration>,
    /// Writes above this size are large, and at most `max_large_bytes` of them are outstanding.
    pub large_threshold: usize,
    pub max_large_bytes: usize,
    pub audit: bool,
}

/// ZooKeeper's defaults.
impl Default for Settings {
    fn default() -> Settings {
        Settings {
            max_frame: 0xfffff,
            outstanding_limit: 1000,
            limits: Limits::default(),
            min_session_timeout: Duration::from_secs(6),
            max_session_timeout: Duration::from_secs(60),
            handshake_timeout: Duration::from_secs(10),
            report_interval: report_interval(Duration::from_secs(6)),
            skip_acl: false,
            authority: Authority::default(),
            takes_logins: false,
            local_sessions: None,
            read_only_after: None,
            lobby: Lobby::default(),
            max_throttled_wait: None,
            large_threshold: usize::MAX,
            max_large_bytes: 100 << 20,
            audit: false,
        }
    }
}

/// Often enough that a report or two can be late within the shortest session.
pub fn report_interval(min_session_timeout: Duration) -> Duration {
    (min_session_timeout / 8).clamp(Duration::from_millis(1), Duration::from_millis(100))
}

/// From a core to the pipeline.
#[derive(Debug)]
pub struct Upstream {
    pub lane: Lane,
    /// Which of the pipeline's trees the core was reading: see [`Feed::Restart`].
    pub restarts: u32,
    /// Encoded [submissions](crate::submission), and their number.
    pub submissions: Vec<u8>,
    pub count: u64,
    pub barrier: Option<Barrier>,
}

/// Asks a leader to keep these sessions alive, and a quorum to confirm that it still leads.
#[derive(Clone, Debug)]
pub struct Barrier {
    pub ticket: u64,
    pub sessions: Vec<SessionId>,
}

/// From the pipeline to a core.
pub enum Feed {
    /// To be shown once the commit mark covers them.
    Committed(Arc<Outcomes>),
    /// The barriers up to this ticket are confirmed, and all that they must see precedes this.
    Confirmed(u64),
    /// Whether the member has a leader and has caught up with it.
    Serving(bool),
    /// Whether it serves nobody because it leads (`leaderServes=no`), and not for lack of a quorum.
    OnlyLeads(bool),
    /// Whether there is room for clients' writes, as there is at the start. While there is none,
    /// a connection waits at its next write, unless that closes its session.
    Writable(bool),
    /// The state was replaced by the leader's snapshot. No connection can be kept in order.
    Restart(Reader),
    /// Nothing but a reason to load the commit mark, and so let go of a replaced snapshot.
    Nudge,
}

/// What a connection needs of its socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Needs {
    pub receive: bool,
    /// There is output for [`Front::take_output`].
    pub send: bool,
    /// Once nothing is left to send, close it and call [`Front::disconnect`].
    pub close: bool,
}

pub struct Front {
    connections: Connections,
    core: Core,
    /// Received from the pipeline, but ahead of the commit mark.
    held_feed: VecDeque<Feed>,
    leases: leases::Leases,
    /// How many had come in and gone out when the server's statistics were last reset.
    frames_at_reset: (u64, u64),
}

impl Front {
    pub fn new(
        lane: Lane,
        settings: Settings,
        reader: Reader,
        passwords: Box<dyn FnMut() -> Password>,
    ) -> Front {
        let core = Core::new(lane, settings, reader, passwords);
        Front {
            connections: Connections::default(),
            core,
            held_feed: VecDeque::new(),
            leases: Default::default(),
            frames_at_reset: (0, 0),
        }
    }

    pub fn connect(&mut self, peer: SocketAddr, now: Time) -> ConnectionId {
        self.connections.insert(peer, now)
    }

    /// Forgets a connection. Its session lives on, and writes already submitted still take effect.
    pub fn disconnect(&mut self, id: ConnectionId) {
        if let Some(mut connection) = self.connections.remove(id) {
            self.core.close(&mut connection);
            connection.abandoned = true;
            self.core.weigh(&mut connection);
            self.core.stats.retire(&mut connection);
            self.leases.retire(&connection);
        }
    }

    /// Takes bytes from a client. They arrived before the latest [`Front::catch_up`].
    #[inline]
    pub fn receive(&mut self, id: ConnectionId, bytes: &[u8]) {
        if let Some(connection) = self.connections.get(id) {
            self.core.stats.counts.bytes_received += bytes.len() as u64;
            self.core.receive(connection, bytes);
        }
        self.enforce_limits();
    }

    /// The client will send no more. What it has sent is still answered.
    pub fn end_input(&mut self, id: ConnectionId) {
        if let Some(connection) = self.connections.get(id) {
            connection.input_ended = true;
            self.core.resume(connection);
        }
    }

    /// What has gathered for the pipeline since the last call.
    pub fn take_upstream(&mut self) -> Option<Upstream> {
        self.core.take_upstream()
    }

    /// A connection whose [`Needs`] may have changed.
    #[inline]
    pub fn next_ready(&mut self) -> Option<ConnectionId> {
        self.enforce_limits();
        let id = self.core.ready.pop_front()?;
        if let Some(connection) = self.connections.get(id) {
            connection.ready = false;
        }
        Some(id)
    }

    #[inline]
    pub fn needs(&mut self, id: ConnectionId) -> Option<Needs> {
        let connection = self.connections.get(id)?;
        let frame_in_hand =
            zabra_proto::frame::size(&connection.input, self.core.settings.max_frame);
        let room = connection.input.len() < frame_in_hand.ok().flatten().unwrap_or(0) + READ_AHEAD;
        let close = connection.phase == Phase::Closed;
        Some(Needs {
            receive: room && !connection.input_ended,
            send: !connection.outbox.is_empty(),
            close,
        })
    }

    /// Whether a connection that [needs](Needs::close) closing must not wait for a send in flight,
    /// since its client does not read.
    pub fn is_abandoned(&mut self, id: ConnectionId) -> bool {
        self.connections.get(id).is_some_and(|connection| connection.abandoned)
    }

    /// Moves the next bytes to send into the empty `buffer`. Requests that waited for room go on.
    #[inline]
    pub fn take_output(&mut self, id: ConnectionId, buffer: &mut Vec<u8>) {
        if let Some(connection) = self.connections.get(id) {
            let was_full = connection.outbox.is_over_budget();
            connection.outbox.be_frugal(self.core.is_short_of_memory());
            connection.outbox.take(buffer);
            if was_full {
                self.core.resume(connection);
            }
            self.core.weigh(connection);
        }
    }

    /// The socket has taken all of the last output.
    #[inline]
    pub fn on_sent(&mut self, id: ConnectionId) {
        if let Some(connection) = self.connections.get(id) {
            connection.outbox.on_sent();
            connection.progress_at = self.core.now;
            self.core.weigh(connection);
        }
    }
}
