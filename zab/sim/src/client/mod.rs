//! Clients. They speak the wire protocol, and show the oracle all that they send and get.

mod habits;
mod watches;

use std::collections::VecDeque;
use std::time::Duration;

use zabra_engine::Time;
use zabra_proto::jute::{Put, Reader};
use zabra_proto::{
    ConnectRequest, ConnectResponse, ErrorCode, EventType, Password, ReplyHeader, Request,
    SessionId, Zxid, frame, xid,
};
use zabra_zab::MemberId;

pub use self::habits::Habit;
use self::watches::Watches;
use crate::agenda::{Alarm, Event, around};
use crate::lane::{Socket, Traffic};
use crate::{Call, Cluster, Count, Reply, Ticket};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClientId(pub(crate) u16);

pub(crate) struct Connection {
    pub socket: Socket,
    /// Whether the handshake has been answered.
    pub is_open: bool,
    pub unanswered: VecDeque<Ticket>,
    last_write: Option<Ticket>,
    /// When what was last sent arrives. Nothing overtakes it.
    busy_until: Time,
    heard_at: Time,
}

#[derive(Default)]
pub(crate) struct Client {
    pub habit: Habit,
    pub timeout: Duration,
    pub connection: Option<Connection>,
    pub connections_made: u32,
    pub session: SessionId,
    password: Password,
    /// How often it has been told that its session has expired.
    pub expiries: u32,
    /// The latest zxid in any reply.
    seen: Zxid,
    watches: Watches,
    pub events: Vec<(EventType, String)>,
    alarm: Alarm,
}

impl Client {
    fn forget_session(&mut self) {
        (self.session, self.password, self.watches, self.connection) = Default::default();
    }
}

impl Cluster {
    /// A client with no session yet.
    pub fn add_client(&mut self, timeout: Duration) -> ClientId {
        self.clients.push(Client { timeout, ..Client::default() });
        ClientId(self.clients.len() as u16 - 1)
    }

    pub(crate) fn client(&self, id: ClientId) -> &Client {
        &self.clients[usize::from(id.0)]
    }

    fn client_mut(&mut self, id: ClientId) -> &mut Client {
        &mut self.clients[usize::from(id.0)]
    }

    /// Sends a handshake for the client's session, or for a new one. It drops any other connection
    /// without a word.
    pub fn dial(&mut self, id: ClientId, member: MemberId) {
        note!(self, "{id:?} dials {member}");
        let (now, lanes) = (self.agenda.now, self.shape.lanes);
        let client = self.client_mut(id);
        client.connections_made += 1;
        let number = client.connections_made;
        let socket = Socket { client: id, number, member, lane: (id.0 + number as u16) % lanes };
        client.connection = Some(Connection {
            socket,
            is_open: false,
            unanswered: VecDeque::new(),
            last_write: None,
            busy_until: now,
            heard_at: now,
        });
        let request = ConnectRequest {
            last_zxid_seen: client.seen,
            timeout_ms: client.timeout.as_millis() as i32,
            session: client.session,
            password: &client.password,
            read_only: Some(false),
        };
        let mut bytes = Vec::new();
        frame::write(&mut bytes, |out| _ = out.put(request));
        self.emit(id, Traffic::Open);
        self.emit(id, Traffic::Bytes(bytes));
        self.plan_client(id);
    }

    /// Closes the connection. The session lives on until it expires.
    pub fn disconnect(&mut self, id: ClientId) {
        self.emit(id, Traffic::Close);
        self.client_mut(id).connection = None;
    }

    fn emit(&mut self, id: ClientId, traffic: Traffic) {
        let at = self.agenda.now + around(&mut self.random, self.shape.network_delay);
        if let Some(connection) = &mut self.clients[usize::from(id.0)].connection {
            connection.busy_until = connection.busy_until.max(at);
            self.agenda.add(connection.busy_until, Event::ToServer(connection.socket, traffic));
        }
    }

    /// Sends the calls in one piece, without waiting for replies.
    pub fn send_all(&mut self, id: ClientId, calls: impl IntoIterator<Item = Call>) -> Vec<Ticket> {
        let client = &mut self.clients[usize::from(id.0)];
        let connection = client.connection.as_mut().filter(|connection| connection.is_open);
        let connection = connection.unwrap_or_else(|| panic!("{id:?} is not connected"));
        let (mut tickets, mut bytes) = (Vec::new(), Vec::new());
        for call in calls {
            let (member, follows) = (connection.socket.member, connection.last_write);
            let ticket =
                self.oracle.on_call(call, client.session, member, follows, self.agenda.wall_ms());
            let call = &self.oracle.sent(ticket).call;
            note!(self, "{id:?} sends {ticket:?} to {member}: {}", Brief(call));
            call.encode(ticket.0, &mut bytes);
            connection.last_write = if call.is_write() { Some(ticket) } else { follows };
            connection.unanswered.push_back(ticket);
            tickets.push(ticket);
        }
        self.emit(id, Traffic::Bytes(bytes));
        tickets
    }

    /// Sends digest credentials, without waiting for the reply.
    pub fn log_in(&mut self, id: ClientId, credentials: &str) {
        let mut bytes = Vec::new();
        let request = Request::Auth { scheme: b"digest", credentials: credentials.as_bytes() };
        request.encode(xid::AUTH, &mut bytes);
        self.emit(id, Traffic::Bytes(bytes));
    }

    pub(crate) fn on_client_traffic(&mut self, socket: Socket, traffic: Traffic) {
        let (id, now) = (socket.client, self.agenda.now);
        let current = &mut self.client_mut(id).connection;
        let Some(connection) = current.as_mut().filter(|one| one.socket == socket) else { return };
        connection.heard_at = now.max(connection.heard_at);
        let Traffic::Bytes(bytes) = traffic else {
            *current = None;
            return note!(self, "{id:?} is disconnected");
        };
        let mut rest = &bytes[..];
        while let Some(is_open) = self.client(id).connection.as_ref().map(|one| one.is_open)
            && !rest.is_empty()
        {
            let frame = frame::split(&mut rest, usize::MAX).ok().flatten();
            let reader = Reader::new(frame.expect("small replies are sent whole"));
            if is_open { self.on_frame(id, reader) } else { self.on_handshake(id, reader) }
        }
    }

    fn on_handshake(&mut self, id: ClientId, mut frame: Reader) {
        let ConnectResponse { session, password, .. } = frame.get().expect("a handshake");
        note!(self, "{id:?} has session {session}");
        let (client, model) = (&mut self.clients[usize::from(id.0)], &self.oracle.model);
        let old = client.session;
        if session == SessionId::NONE {
            assert!(model.was_opened(old) && !model.is_alive(old), "{old} is called expired early");
            client.expiries += 1;
            return client.forget_session();
        }
        assert!(model.was_opened(session), "{session} is granted before it is committed");
        assert!([SessionId::NONE, session].contains(&old), "{old} is resumed as {session}");
        (client.session, client.password) = (session, password);
        client.connection.as_mut().expect("it has just been answered").is_open = true;
        if let Some(call) = client.watches.restore(client.seen) {
            self.send_all(id, [call]);
        }
    }

    fn on_frame(&mut self, id: ClientId, mut frame: Reader) {
        let ReplyHeader { xid, zxid, err } = frame.get().expect("a reply header");
        let client = &mut self.clients[usize::from(id.0)];
        match xid {
            xid::AUTH => assert_eq!(err, 0, "a digest login fails"),
            xid::EVENT => {
                let event: zabra_proto::Event = frame.get().expect("an event");
                let path = str::from_utf8(event.path).expect("clients use text");
                note!(self, "{id:?} hears of {:?} on {path} at {zxid}", event.kind);
                self.counts[Count::WatchEvents] += 1;
                self.counts[Count::ReplayedEvents] += u64::from(zxid == Zxid::NONE);
                client.watches.on_event(&self.oracle.model, zxid, event.kind, path);
                client.events.push((event.kind, path.into()));
            }
            _ => {
                let body = ErrorCode::from_code(err).map_or_else(|| Ok(frame.rest().into()), Err);
                self.on_reply(id, xid, Reply { zxid, body });
            }
        }
    }

    fn on_reply(&mut self, id: ClientId, xid: i32, reply: Reply) {
        let client = &mut self.clients[usize::from(id.0)];
        let ticket = client.connection.as_mut().and_then(|one| one.unanswered.pop_front());
        let ticket = ticket.unwrap_or_else(|| panic!("{id:?} gets a reply {xid} to nothing"));
        note!(self, "{id:?} gets {ticket:?} at {}: {:?}", reply.zxid, reply.body.as_ref().err());
        let call = &self.oracle.sent(ticket).call;
        let expected = if let Call::Ping = call { xid::PING } else { ticket.0 };
        assert_eq!(xid, expected, "{id:?} gets its replies out of order");
        client.watches.on_reply(&self.oracle.model, call, &reply);
        self.counts[Count::Replies] += 1;
        match call {
            Call::Sync => self.counts[Count::Syncs] += 1,
            Call::CloseSession => client.forget_session(),
            _ => {}
        }
        let seen = std::mem::replace(&mut client.seen, reply.zxid);
        self.oracle.on_reply(ticket, reply, seen);
    }
}

/// Keeps large values out of the trace.
struct Brief<'a>(&'a Call);

impl std::fmt::Display for Brief<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.160}", format!("{:?}", self.0))
    }
}
