//! What a core knows about one client connection.

use std::collections::VecDeque;
use std::net::SocketAddr;

use bytes::BytesMut;
use zabra_proto::{ErrorCode, SessionId};

use super::local::Tenure;
use super::outbox::Outbox;
use super::stats::Tally;
use crate::state::Session;
use crate::{Time, access, submission};

/// Names a connection within its core. A slot's later tenants get other ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId {
    slot: u32,
    tenant: u32,
}

impl ConnectionId {
    /// A small number that no other open connection of the core has.
    pub fn slot(self) -> usize {
        self.slot as usize
    }
}

/// A request that cannot be answered yet. Replies keep the order of requests.
#[derive(Clone, Copy, Debug)]
pub(super) enum Pending {
    Handshake {
        read_only: Option<bool>,
    },
    Write {
        xid: i32,
    },
    /// The local session is becoming a global one. The client hears nothing of it.
    Upgrade,
    /// Its frame is next in `deferred`. It is answered once the core's barrier `ticket` is
    /// confirmed, under the first `credentials` bytes of the connection's identities, or
    /// gets the `refusal`.
    Deferred {
        ticket: u64,
        credentials: u32,
        refusal: Option<ErrorCode>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Greeting,
    /// The handshake is with the leader.
    Opening,
    Open,
    /// Takes no more requests, but still answers the pending ones.
    Draining,
    /// Only the outbox is left to send.
    Closed,
}

pub(super) struct Connection {
    pub id: ConnectionId,
    pub peer: SocketAddr,
    pub phase: Phase,
    /// Its id is [`SessionId::NONE`] until the handshake is answered.
    pub session: Session,
    /// While the session is a local one.
    pub tenure: Option<Tenure>,
    /// Whether its handshake has been let in, though it may still wait.
    pub is_admitted: bool,
    pub has_written: bool,
    pub credentials: Vec<u8>,
    /// The xid of the login step that is being worked out.
    pub login: Option<i32>,
    /// Since when its next request has been throttled.
    pub throttled_at: Option<Time>,
    /// Received, and not yet taken up as requests.
    pub input: BytesMut,
    pub input_ended: bool,
    /// With the time that each arrived.
    pub pending: VecDeque<(Pending, Time)>,
    pub deferred: BytesMut,
    /// How many of the deferred requests have had their nodes prefetched.
    pub prefetched: usize,
    pub outbox: Outbox,
    /// The leader will keep the session for its whole timeout from this moment.
    pub vouched_at: Time,
    /// Whether the client has been heard since the last session report.
    pub heard: bool,
    /// Whether it is in the core's list of connections that wait for a turn.
    pub waiting: bool,
    /// Whether its next request is a write, held until the disk has room.
    pub awaits_room: bool,
    /// Whether it is in the core's list of connections that need the caller's attention.
    pub ready: bool,
    /// The work done for it in the core's turn `effort_turn`, in bytes of requests.
    pub effort: usize,
    pub effort_turn: u64,
    /// Whether it is in the core's list of connections that have had their share of this turn.
    pub yielded: bool,
    /// What its buffers count for in the core's total.
    pub weight: usize,
    /// When it last finished a request, took some output, or held next to nothing.
    pub progress_at: Time,
    pub closed_at: Time,
    /// Whether its socket is to be closed at once, even in the middle of a send.
    pub abandoned: bool,
    pub established_at: Time,
    pub tally: Tally,
}

impl Connection {
    /// Whether its next reply waits for the leader, and not for the client to read.
    pub fn awaits_leader(&self) -> bool {
        (!self.pending.is_empty()
            || self.login.is_some()
            || (self.awaits_room && !self.input_ended))
            && !self.outbox.is_over_budget()
    }

    /// What the leader knows this connection's writes by.
    #[inline]
    pub fn generation(&self) -> u32 {
        if self.tenure.is_some() { submission::LOCAL } else { self.session.generation }
    }

    /// Whether the session certainly has not expired.
    #[inline]
    pub fn is_vouched_for(&self, now: Time) -> bool {
        now < self.vouched_at + self.session.timeout()
    }
}

/// A core's connections, by slot.
#[derive(Default)]
pub(super) struct Connections {
    slots: Vec<Option<Box<Connection>>>,
    vacant: Vec<u32>,
    tenants: u32,
}

impl Connections {
    pub fn insert(&mut self, peer: SocketAddr, now: Time) -> ConnectionId {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        self.tenants = self.tenants.wrapping_add(1);
        let id = ConnectionId { slot, tenant: self.tenants };
        self.slots[id.slot()] = Some(Box::new(Connection {
            id,
            peer,
            phase: Phase::Greeting,
            session: Session {
                id: SessionId::NONE,
                timeout_ms: 0,
                password: [0; 16],
                generation: 0,
            },
            tenure: None,
            is_admitted: false,
            has_written: false,
            login: None,
            throttled_at: None,
            credentials: access::address_credentials(peer.ip()),
            input: BytesMut::new(),
            input_ended: false,
            pending: VecDeque::new(),
            deferred: BytesMut::new(),
            prefetched: 0,
            outbox: Outbox::default(),
            vouched_at: now,
            heard: false,
            waiting: false,
            awaits_room: false,
            ready: false,
            effort: 0,
            effort_turn: 0,
            yielded: false,
            weight: 0,
            progress_at: now,
            closed_at: now,
            abandoned: false,
            established_at: now,
            tally: Tally::default(),
        }));
        id
    }

    pub fn remove(&mut self, id: ConnectionId) -> Option<Box<Connection>> {
        let removed = self.slots.get_mut(id.slot())?.take_if(|connection| connection.id == id)?;
        self.vacant.push(id.slot);
        Some(removed)
    }

    #[inline]
    pub fn get(&mut self, id: ConnectionId) -> Option<&mut Connection> {
        self.slots.get_mut(id.slot())?.as_deref_mut().filter(|connection| connection.id == id)
    }

    pub fn iter(&mut self) -> impl Iterator<Item = &mut Connection> {
        self.slots.iter_mut().filter_map(Option::as_deref_mut)
    }

    pub fn is_empty(&self) -> bool {
        self.slots.len() == self.vacant.len()
    }
}
