//! Taking up a connection's requests, in order. Those that must wait for their answer go to
//! `writes.rs` or `deferred.rs`.

use bytes::Buf;
use zabra_proto::jute::{Put, Reader};
use zabra_proto::{ErrorCode, OpCode, Request, RequestError, Write, Zxid, frame};

use super::READ_AHEAD;
use super::connection::{Connection, Phase};
use super::core::Core;
use super::reads::Reading;
use super::stats::Kind;
use crate::Time;
use crate::access::Credentials;
use crate::submission::Reconfig;
use crate::tree::PREFETCH_GROUP;

/// After this many bytes of requests, a connection leaves the rest of the turn to the others.
const SHARE_OF_TURN: usize = 128 << 10;
/// A real one is 45 bytes long.
const MAX_HANDSHAKE: usize = 4 << 10;
/// The xid and the opcode.
pub(super) const REQUEST_HEADER: usize = 8;

impl Core {
    #[inline]
    pub fn receive(&mut self, connection: &mut Connection, mut bytes: &[u8]) {
        if connection.phase >= Phase::Draining {
            return;
        }
        if connection.input.is_empty() {
            connection.outbox.be_frugal(self.is_short_of_memory());
            self.take_up(connection, &mut bytes);
            if connection.phase < Phase::Draining {
                connection.input.extend_from_slice(bytes);
            }
            self.make_ready(connection);
        } else {
            connection.input.extend_from_slice(bytes);
            self.resume(connection);
        }
    }

    /// Goes on with whatever was held back.
    pub fn resume(&mut self, connection: &mut Connection) {
        self.answer_deferred(connection);
        let mut input = std::mem::take(&mut connection.input);
        let mut rest = &input[..];
        self.take_up(connection, &mut rest);
        let starved = matches!(frame::split(&mut { rest }, usize::MAX), Ok(None));
        if connection.input_ended
            && starved
            && connection.phase != Phase::Opening
            && connection.login.is_none()
        {
            self.drain(connection);
        }
        // A buffer that one large frame has grown is not kept.
        if connection.phase < Phase::Draining
            && (!rest.is_empty() || input.capacity() <= READ_AHEAD)
        {
            input.advance(input.len() - rest.len());
            connection.input = input;
        }
        self.make_ready(connection);
    }

    /// Takes no more requests, and closes after answering the pending ones.
    pub fn drain(&mut self, connection: &mut Connection) {
        connection.phase = connection.phase.max(Phase::Draining);
        if connection.pending.is_empty() {
            self.close(connection);
        }
    }

    #[inline]
    pub fn may_answer(&self, connection: &Connection) -> bool {
        self.is_available() && connection.is_vouched_for(self.now)
    }

    /// Takes whole frames off `bytes` for as long as the connection may go on.
    #[inline]
    fn take_up(&mut self, connection: &mut Connection, bytes: &mut &[u8]) {
        if std::mem::replace(&mut connection.effort_turn, self.turn) != self.turn {
            connection.effort = 0;
        }
        let before = bytes.len();
        self.take_up_frames(connection, bytes);
        if bytes.len() < before {
            connection.progress_at = self.now;
        }
    }

    #[inline]
    fn take_up_frames(&mut self, connection: &mut Connection, bytes: &mut &[u8]) {
        let mut may_answer = self.may_answer(connection);
        let mut prefetched = 0;
        while matches!(connection.phase, Phase::Greeting | Phase::Open)
            && connection.login.is_none()
        {
            let mut rest = *bytes;
            let is_open = connection.phase == Phase::Open;
            let limit = if is_open { self.settings.max_frame } else { MAX_HANDSHAKE };
            let body = match frame::split(&mut rest, limit) {
                Ok(Some(body)) => body,
                Ok(None) => return,
                Err(error) => {
                    let name = if is_open { "jute.maxbuffer" } else { "it is not a handshake" };
                    self.complain(connection, format_args!("{error} ({name})"));
                    return self.drain(connection);
                }
            };
            match connection.phase {
                Phase::Greeting => {
                    if !self.is_available() || !self.greet(connection, body) {
                        return self.hold(connection);
                    }
                    may_answer = self.may_answer(connection);
                }
                // These end when the socket takes the output, or when a pending write is answered.
                _ if connection.outbox.is_over_budget()
                    || connection.deferred.len() >= READ_AHEAD
                    || connection.pending.len() >= self.settings.outstanding_limit.max(1)
                    || (!connection.pending.is_empty() && is_costly(body)) =>
                {
                    return;
                }
                _ if connection.effort >= SHARE_OF_TURN => {
                    if !std::mem::replace(&mut connection.yielded, true) {
                        self.yielded.push(connection.id);
                    }
                    return;
                }
                _ if !self.is_writable && !self.is_read_only && needs_room(body) => {
                    connection.awaits_room = true;
                    return;
                }
                _ if !may_answer || self.throttles(connection, body.len()) => {
                    connection.heard = true;
                    connection.throttled_at.get_or_insert(self.now);
                    return self.hold(connection);
                }
                _ => {
                    if prefetched == 0 && !rest.is_empty() && connection.pending.is_empty() {
                        prefetched = self.prefetch(bytes);
                    }
                    prefetched = prefetched.saturating_sub(1);
                    self.request(connection, body);
                }
            }
            connection.tally.requests += 1;
            connection.effort += REQUEST_HEADER + body.len();
            *bytes = rest;
        }
    }

    /// Starts loading the nodes that the next few frames read. Returns how many frames that is.
    pub fn prefetch(&self, mut frames: &[u8]) -> usize {
        let mut count = 0;
        let bodies = std::iter::from_fn(|| frame::split(&mut frames, usize::MAX).ok().flatten());
        self.reader.view().prefetch(bodies.take(PREFETCH_GROUP).filter_map(|body| {
            count += 1;
            let mut reader = Reader::new(body.get(4..)?);
            matches!(reader.get(), Ok(OpCode::GetData | OpCode::Exists))
                .then(|| reader.get().ok())?
        }));
        count
    }

    #[inline(always)]
    fn request(&mut self, connection: &mut Connection, frame: &[u8]) {
        connection.heard = true;
        let Some((xid, opcode, body)) = split_header(frame) else {
            return self.drain(connection);
        };
        connection.tally.last_opcode = OpCode::from_code(opcode);
        if xid >= 0 {
            connection.tally.last_xid = xid;
        }
        let request = Request::decode(opcode, body);
        let is_overdue = connection.throttled_at.take().is_some_and(|since| {
            self.settings.max_throttled_wait.is_some_and(|limit| self.now - since > limit)
        });
        match request {
            Ok(Request::Auth { scheme, credentials }) => {
                self.authenticate(connection, xid, scheme, credentials)
            }
            // No client expects an error other than AuthFailed here.
            Err(RequestError::Malformed) if opcode == OpCode::Auth as i32 => self.drain(connection),
            Ok(Request::Sasl { token }) => self.log_in(connection, xid, token),
            _ if !self.settings.authority.admits(Credentials(&connection.credentials)) => {
                connection.outbox.error(xid, Zxid::ZERO, ErrorCode::SessionClosedRequireAuth);
                self.close(connection);
            }
            Ok(Request::Write(Write::CloseSession)) if connection.tenure.is_some() => {
                self.defer(connection, frame, 0, None);
                self.drain(connection);
                self.answer_deferred(connection);
            }
            _ if is_overdue && !is_vital(opcode) => {
                self.stats.counts.throttled_ops += 1;
                self.refuse(connection, frame, ErrorCode::ThrottledOp);
            }
            Ok(Request::Write(_) | Request::Sync { .. } | Request::Reconfig { .. })
                if self.is_read_only =>
            {
                self.refuse(connection, frame, ErrorCode::NotReadOnly)
            }
            Ok(Request::Write(write)) => match self.write(connection, xid, write, body) {
                Err(error) => self.refuse(connection, frame, error),
                Ok(()) if matches!(write, Write::CloseSession) => self.drain(connection),
                Ok(()) => {}
            },
            Ok(Request::Reconfig { joining, leaving, members, config_id }) => {
                self.reconfigure(connection, xid, Reconfig { joining, leaving, members, config_id })
            }
            Ok(Request::Sync { .. }) => {
                let ticket = self.barrier().ticket;
                self.syncing.push_back((ticket, connection.id));
                self.defer(connection, frame, ticket, None);
            }
            _ if connection.pending.is_empty() => {
                self.note_answer(connection, Kind::Read, self.now);
                self.answer(connection, xid, request, connection.credentials.len());
            }
            _ => {
                self.defer(connection, frame, 0, None);
                if request == Err(RequestError::UnknownOpcode) {
                    self.drain(connection);
                }
            }
        }
    }

    #[inline]
    pub fn note_answer(&mut self, connection: &mut Connection, kind: Kind, arrived: Time) {
        let tally = &mut connection.tally;
        (tally.answered_at, tally.last_zxid) = (self.now, self.reader.cursor());
        self.stats.time(tally, kind, self.now - arrived);
    }

    /// Answers a request that needs nothing of the leader, or nothing more.
    #[inline(always)]
    pub fn answer(
        &mut self,
        connection: &mut Connection,
        xid: i32,
        request: Result<Request, RequestError>,
        credentials: usize,
    ) {
        let zxid = self.reader.cursor();
        match request {
            Ok(Request::Read(read)) => {
                connection.effort += Reading {
                    view: self.reader.view(),
                    zxid,
                    connection: connection.id,
                    session: connection.session.id,
                    credentials: Credentials(&connection.credentials[..credentials]),
                    skip_acl: self.settings.skip_acl,
                    watches: &mut self.watches,
                    outbox: &mut connection.outbox,
                    listings: &mut self.listings,
                    namespaces: &mut self.stats.namespaces,
                    effort: 0,
                }
                .answer(xid, read)
            }
            Ok(Request::Sync { path }) => {
                connection.outbox.reply(xid, zxid, |out| _ = out.put(path))
            }
            Err(RequestError::Malformed) => {
                connection.outbox.error(xid, zxid, ErrorCode::MarshallingError)
            }
            Err(RequestError::UnknownOpcode) => {
                connection.outbox.error(xid, Zxid::NONE, ErrorCode::Unimplemented);
                self.close(connection);
            }
            Ok(Request::Write(Write::CloseSession)) => {
                self.leave(connection, Time::ZERO);
                connection.outbox.reply(xid, zxid, |_| ());
            }
            Ok(_) => unreachable!("never deferred"),
        }
    }
}

/// Whether a frame holds a read whose cost the size of its reply does not bound. It is never
/// deferred, since all that is deferred before a write must be answered in one step.
#[inline]
fn is_costly(frame: &[u8]) -> bool {
    const COSTLY: [i32; 2] = [OpCode::GetAllChildrenNumber as i32, OpCode::GetEphemerals as i32];
    split_header(frame).is_some_and(|(_, opcode, _)| COSTLY.contains(&opcode))
}

/// Whether a session depends on the request, which then never fails for being throttled.
fn is_vital(opcode: i32) -> bool {
    [OpCode::Ping as i32, OpCode::CloseSession as i32].contains(&opcode)
}

/// Whether a frame holds a write that a full disk must hold back.
fn needs_room(frame: &[u8]) -> bool {
    let request = split_header(frame).map(|(_, opcode, body)| Request::decode(opcode, body));
    matches!(
        request,
        Some(Ok(Request::Write(Write::One(_) | Write::Multi(_)) | Request::Reconfig { .. }))
    )
}

#[inline]
pub(super) fn split_header(frame: &[u8]) -> Option<(i32, i32, &[u8])> {
    let (header, body) = frame.split_at_checked(REQUEST_HEADER)?;
    let mut header = Reader::new(header);
    Some((header.get().ok()?, header.get().ok()?, body))
}
