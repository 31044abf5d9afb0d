//! What the connections of one core share.

use std::collections::VecDeque;

use ahash::AHashMap;
use zabra_proto::jute::Put;
use zabra_proto::{Password, SessionId};

use super::audit::Audit;
use super::connection::{Connection, ConnectionId, Pending, Phase};
use super::handshake::Leaving;
use super::listings::Listings;
use super::memory::Buffered;
use super::stats::Stats;
use super::watches::Watches;
use super::{Barrier, Complaints, Login, Settings, Upstream};
use crate::Time;
use crate::outcome::Outcome;
use crate::submission::{Command, Submission};
use crate::tree::Reader;
use crate::txn::Lane;

/// `globalOutstandingLimit` counts requests, and a thousand of them can be a gigabyte.
const MAX_OUTSTANDING_BYTES: usize = 32 << 20;
/// A request up to this size is taken from an idle connection however much is outstanding.
const SMALL_REQUEST: usize = 16 << 10;

pub(super) struct Core {
    pub lane: Lane,
    pub settings: Settings,
    pub reader: Reader,
    pub passwords: Box<dyn FnMut() -> Password>,
    pub now: Time,
    pub turn: u64,
    /// Since when the member has had no leader.
    pub leaderless_since: Option<Time>,
    /// Whether it has been without one for so long that it serves reads alone.
    pub is_read_only: bool,
    pub only_leads: bool,
    pub is_writable: bool,
    pub restarts: u32,
    pub watches: Watches,
    pub listings: Listings,
    pub by_session: AHashMap<SessionId, ConnectionId>,
    pub stats: Stats,
    pub buffered: Buffered,
    pub complaints: Complaints,
    pub audit: Option<Audit>,
    pub logins: VecDeque<Login>,
    pub leaving: Vec<Leaving>,

    submissions: Vec<u8>,
    submission_count: u64,
    barrier: Option<Barrier>,
    last_ticket: u64,
    pub confirmed_ticket: u64,
    /// The connection and size of each unanswered submission. Outcomes come in this order.
    pub submitted: VecDeque<(ConnectionId, u32)>,
    submitted_bytes: usize,
    /// The part of them that is in large writes.
    pub large_bytes: usize,
    /// The number of submissions before those.
    pub answered: u64,

    /// Connections that were held back, first come first served.
    pub waiting: VecDeque<ConnectionId>,
    /// Connections to go on with as soon as the cursor is at the mark.
    pub runnable: Vec<ConnectionId>,
    /// Connections that have had their share of this turn, and go on in the next.
    pub yielded: Vec<ConnectionId>,
    /// Connections with a sync to answer, by ticket.
    pub syncing: VecDeque<(u64, ConnectionId)>,
    pub ready: VecDeque<ConnectionId>,
}

impl Core {
    pub fn new(
        lane: Lane,
        settings: Settings,
        reader: Reader,
        passwords: Box<dyn FnMut() -> Password>,
    ) -> Core {
        Core {
            lane,
            audit: settings.audit.then(Audit::default),
            settings,
            reader,
            passwords,
            now: Time::ZERO,
            turn: 0,
            leaderless_since: Some(Time::ZERO),
            is_read_only: false,
            only_leads: false,
            is_writable: true,
            restarts: 0,
            watches: Watches::default(),
            listings: Listings::default(),
            by_session: AHashMap::new(),
            stats: Stats::default(),
            buffered: Buffered::default(),
            complaints: Complaints::default(),
            logins: VecDeque::new(),
            leaving: Vec::new(),
            submissions: Vec::new(),
            submission_count: 0,
            barrier: None,
            last_ticket: 0,
            confirmed_ticket: 0,
            submitted: VecDeque::new(),
            submitted_bytes: 0,
            large_bytes: 0,
            answered: 0,
            waiting: VecDeque::new(),
            runnable: Vec::new(),
            yielded: Vec::new(),
            syncing: VecDeque::new(),
            ready: VecDeque::new(),
        }
    }

    /// Deferred reads do not count, or one client that leaves them unread would throttle all.
    #[inline]
    pub fn is_throttling(&self) -> bool {
        self.submitted.len() >= self.settings.outstanding_limit
            || self.submitted_bytes >= MAX_OUTSTANDING_BYTES
    }

    /// Whether a request of `size` bytes must wait for earlier writes to be answered.
    #[inline]
    pub fn throttles(&self, connection: &Connection, size: usize) -> bool {
        match connection.pending.is_empty() {
            true => {
                self.submitted_bytes >= MAX_OUTSTANDING_BYTES
                    && size + connection.credentials.len() > SMALL_REQUEST
            }
            false => self.is_throttling(),
        }
    }

    #[inline]
    pub fn submit(
        &mut self,
        connection: &mut Connection,
        session: SessionId,
        command: Command,
        pending: Pending,
    ) {
        let before = self.submissions.len();
        let size =
            self.submissions.put(Submission { lane: self.lane, session, command }).len() - before;
        self.submission_count += 1;
        self.submitted_bytes += size;
        self.large_bytes += self.if_large(size);
        self.submitted.push_back((connection.id, size as u32));
        connection.pending.push_back((pending, self.now));
    }

    #[inline]
    pub fn if_large(&self, size: usize) -> usize {
        if size > self.settings.large_threshold { size } else { 0 }
    }

    /// Takes the oldest submission off the list, as its outcome has come. Returns its author.
    #[inline]
    pub fn settle(&mut self, outcome: &Outcome) -> ConnectionId {
        let (id, size) = self.submitted.pop_front().expect("an outcome answers a submission");
        self.submitted_bytes -= size as usize;
        self.large_bytes -= self.if_large(size as usize);
        self.answered += 1;
        if let Some(audit) = &mut self.audit {
            audit.settle(self.answered, outcome);
        }
        id
    }

    /// Whether requests are taken up: under a leader, or read-only.
    #[inline]
    pub fn is_available(&self) -> bool {
        self.leaderless_since.is_none() || self.is_read_only
    }

    /// The barrier that leaves with the next upstream batch.
    pub fn barrier(&mut self) -> &mut Barrier {
        self.barrier.get_or_insert_with(|| {
            self.last_ticket += 1;
            Barrier { ticket: self.last_ticket, sessions: Vec::new() }
        })
    }

    pub fn take_upstream(&mut self) -> Option<Upstream> {
        (self.submission_count > 0 || self.barrier.is_some()).then(|| {
            let room = Vec::with_capacity(self.submissions.len().min(1 << 20));
            Upstream {
                lane: self.lane,
                restarts: self.restarts,
                submissions: std::mem::replace(&mut self.submissions, room),
                count: std::mem::take(&mut self.submission_count),
                barrier: self.barrier.take(),
            }
        })
    }

    /// Forgets everything that was on its way: the pipeline has done the same.
    pub fn restart(&mut self, reader: Reader) {
        self.take_upstream();
        self.answered += self.submitted.len() as u64;
        self.large_bytes = 0;
        self.audit.iter_mut().for_each(Audit::forget_submitted);
        self.submitted.clear();
        self.syncing.clear();
        self.listings = Listings::default();
        (self.reader, self.submitted_bytes, self.restarts) = (reader, 0, self.restarts + 1);
    }

    #[inline]
    pub fn make_ready(&mut self, connection: &mut Connection) {
        self.weigh(connection);
        if !std::mem::replace(&mut connection.ready, true) {
            self.ready.push_back(connection.id);
        }
    }

    pub fn hold(&mut self, connection: &mut Connection) {
        if !std::mem::replace(&mut connection.waiting, true) {
            self.waiting.push_back(connection.id);
        }
    }

    /// Ends a connection: it gets what is already in its outbox, and nothing more.
    pub fn close(&mut self, connection: &mut Connection) {
        let phase = std::mem::replace(&mut connection.phase, Phase::Closed);
        if phase == Phase::Closed {
            return;
        }
        self.stats.counts.connections_dropped += u64::from(phase == Phase::Open);
        let heard_at = if connection.heard { self.now } else { connection.vouched_at };
        self.leave(connection, heard_at + connection.session.timeout());
        connection.closed_at = self.now;
        (connection.input, connection.pending, connection.deferred) = Default::default();
        self.watches.remove_all(connection.id);
        if self.by_session.get(&connection.session.id) == Some(&connection.id) {
            self.by_session.remove(&connection.session.id);
        }
        self.make_ready(connection);
    }

    pub fn complain(&mut self, connection: &Connection, reason: std::fmt::Arguments) {
        let (peer, session) = (connection.peer, connection.session.id);
        let complaint =
            format_args!("closing the connection from {peer}, session {session}: {reason}");
        self.complaints.warn(self.now, complaint);
    }

    /// Ends a connection whose client does not keep up, without waiting for it to read.
    pub fn abandon(&mut self, connection: &mut Connection, reason: std::fmt::Arguments) {
        self.complain(connection, reason);
        connection.outbox.discard();
        connection.abandoned = true;
        self.close(connection);
        self.make_ready(connection);
    }
}
