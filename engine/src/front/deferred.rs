//! Requests that this core answers by itself, but only in their turn.
//!
//! A write is submitted at once, even behind unanswered reads. A read behind a write is deferred,
//! and runs when the cursor has passed that write and before it reaches the next. So a stream that
//! mixes both is answered as if each had waited for the one before, though none did.

use bytes::Buf;
use zabra_proto::{ErrorCode, Request, frame};

use super::connection::{Connection, Pending, Phase};
use super::core::Core;
use super::requests::{REQUEST_HEADER, split_header};
use super::stats::Kind;

impl Core {
    /// Answers with an error, in the request's turn.
    pub fn refuse(&mut self, connection: &mut Connection, frame: &[u8], error: ErrorCode) {
        self.defer(connection, &frame[..REQUEST_HEADER], 0, Some(error));
        self.answer_deferred(connection);
    }

    #[inline]
    pub fn defer(
        &mut self,
        connection: &mut Connection,
        frame: &[u8],
        ticket: u64,
        refusal: Option<ErrorCode>,
    ) {
        connection.deferred.extend_from_slice(&(frame.len() as u32).to_be_bytes());
        connection.deferred.extend_from_slice(frame);
        let credentials = connection.credentials.len() as u32;
        connection
            .pending
            .push_back((Pending::Deferred { ticket, credentials, refusal }, self.now));
    }

    /// Answers the deferred requests at the head of the queue, as far as nothing holds them back.
    #[inline]
    pub fn answer_deferred(&mut self, connection: &mut Connection) {
        while let Some(&(Pending::Deferred { ticket, .. }, _)) = connection.pending.front() {
            if ticket > self.confirmed_ticket || connection.outbox.is_over_budget() {
                return;
            }
            if !self.may_answer(connection) {
                return self.hold(connection);
            }
            self.answer_next_deferred(connection);
        }
        if connection.phase == Phase::Draining {
            self.drain(connection);
        }
    }

    /// Answers everything before the connection's next write, which the cursor is about to pass.
    ///
    /// That write was committed after any sync before it was sent, which is all that a sync asks.
    #[inline]
    pub fn answer_all_deferred(&mut self, connection: &mut Connection) {
        while let Some((Pending::Deferred { .. }, _)) = connection.pending.front() {
            self.answer_next_deferred(connection);
            self.limit_unsent(connection);
        }
    }

    #[inline]
    fn answer_next_deferred(&mut self, connection: &mut Connection) {
        let Some((Pending::Deferred { credentials, refusal, .. }, arrived)) =
            connection.pending.pop_front()
        else {
            return;
        };
        self.note_answer(connection, Kind::Read, arrived);
        let mut deferred = std::mem::take(&mut connection.deferred);
        if connection.prefetched == 0 {
            connection.prefetched = self.prefetch(&deferred);
        }
        connection.prefetched -= 1;
        let frame = frame::split(&mut &deferred[..], usize::MAX)
            .ok()
            .flatten()
            .expect("it was deferred whole");
        let (xid, opcode, body) = split_header(frame).expect("it had a header");
        match refusal {
            Some(error) => connection.outbox.error(xid, self.reader.cursor(), error),
            None => {
                self.answer(connection, xid, Request::decode(opcode, body), credentials as usize)
            }
        }
        deferred.advance(4 + frame.len());
        connection.deferred = deferred;
    }
}
