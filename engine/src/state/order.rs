//! The leader's part: turning submissions into transactions, and applying each as it is made.

use subtle::ConstantTimeEq;
use zabra_proto::jute::{Put, Reader};
use zabra_proto::{ErrorCode, Multi, MultiHeader, Op, SessionId, Write, Zxid, frame};

use super::check::{Caller, Scratch, require};
use super::{Rules, State};
use crate::access::{self, Credentials};
use crate::outcome::Outcomes;
use crate::submission::{Command, LOCAL, Submission};
use crate::tree::Lookahead;
use crate::txn::{Change, Header, Serial};

/// The place and time that a transaction gets.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    pub zxid: Zxid,
    pub time: i64,
}

/// Transactions that are ordered and applied, but not yet in a batch.
#[derive(Default)]
pub struct Draft {
    pub txns: Vec<u8>,
    pub outcomes: Outcomes,
    scratch: Scratch,
}

impl State {
    /// Orders a client's submission. A failed one takes its zxid too.
    ///
    /// Returns the session, if this opened or resumed it.
    #[inline]
    pub fn order(
        &mut self,
        stamp: Stamp,
        serial: Serial,
        submission: Submission,
        rules: Rules,
        draft: &mut Draft,
    ) -> Option<SessionId> {
        let Submission { lane, session, command } = submission;
        let mut header =
            Header { zxid: stamp.zxid, time: stamp.time, session, xid: 0, serial, lane };
        let change = match command {
            Command::Write { generation, xid, credentials, opcode, body } => {
                header.xid = xid;
                let write = Write::read_body(opcode, &mut Reader::new(body))
                    .or(Err(ErrorCode::MarshallingError));
                let write = self.check_writer(session, generation).and(write);
                self.order_write(
                    &header,
                    write,
                    &Caller {
                        session,
                        is_local: generation == LOCAL,
                        credentials: Credentials(credentials),
                        rules,
                        previous: self.zxid(),
                        allowance: access::allowance(body.len()).into(),
                    },
                    draft,
                );
                return None;
            }
            Command::Open { timeout_ms, password } => {
                header.session = self.next_session_id(serial.origin.member, stamp.time);
                Change::OpenSession { timeout_ms, password }
            }
            Command::Upgrade { timeout_ms, password } => match self.head().session(session) {
                None if session != SessionId::NONE => {
                    Change::UpgradeSession { timeout_ms, password }
                }
                _ => Change::Failed { error: ErrorCode::SessionExpired },
            },
            // It takes an ensemble: see `order_reconfig`.
            Command::Reconfig { xid, .. } => {
                header.xid = xid;
                Change::Failed { error: ErrorCode::Unimplemented }
            }
            Command::Resume { timeout_ms, password } => match self.head().session(session) {
                Some(held) if held.password.ct_eq(password).into() => {
                    Change::ResumeSession { timeout_ms }
                }
                _ => Change::Failed { error: ErrorCode::SessionExpired },
            },
        };
        self.record(&header, change, &mut draft.txns, &mut draft.outcomes);
        (!matches!(change, Change::Failed { .. })).then_some(header.session)
    }

    /// Orders a change that the leader makes by itself. It must fit the tree.
    pub fn order_own(
        &mut self,
        stamp: Stamp,
        session: SessionId,
        change: Change,
        draft: &mut Draft,
    ) {
        let header = Header {
            zxid: stamp.zxid,
            time: stamp.time,
            session,
            xid: 0,
            serial: Serial::NONE,
            lane: 0,
        };
        self.record(&header, change, &mut draft.txns, &mut draft.outcomes);
    }

    #[inline]
    fn order_write(
        &mut self,
        header: &Header,
        write: Result<Write, ErrorCode>,
        caller: &Caller,
        draft: &mut Draft,
    ) {
        let change = match write {
            Ok(Write::One(op)) => self.check(op, caller, &mut draft.scratch),
            Ok(Write::Multi(ops)) => return self.order_multi(header, ops, caller, draft),
            Ok(Write::CloseSession) if caller.is_local => Err(ErrorCode::SessionExpired),
            Ok(Write::CloseSession) => Ok(Change::CloseSession),
            Err(error) => Err(error),
        };
        let change = change.unwrap_or_else(|error| Change::Failed { error });
        self.record(header, change, &mut draft.txns, &mut draft.outcomes);
    }

    #[inline]
    pub(super) fn record(
        &mut self,
        header: &Header,
        change: Change,
        txns: &mut Vec<u8>,
        outcomes: &mut Outcomes,
    ) {
        frame::write(txns, |txns| _ = txns.put(*header).put(change));
        self.begin(header, outcomes);
        self.apply_change(header, change, outcomes).expect("a checked change fits the tree");
    }

    /// Each operation is applied before the next is checked. One that fails undoes them all.
    fn order_multi<'a>(
        &mut self,
        header: &Header,
        ops: Multi<'a, Op<'a>>,
        caller: &Caller,
        draft: &mut Draft,
    ) {
        let Draft { txns, outcomes, scratch } = draft;
        self.begin(header, outcomes);
        let (savepoint, facts) = (self.tree.savepoint(), self.facts);
        let start = frame::begin(txns);
        let changes_start = txns.put(*header).len();
        txns.put(Change::Multi);
        let mut lookahead = Lookahead::new(ops.iter().map(|op| op.path()));
        let failure = ops.iter().zip(0..).find_map(|(op, index)| {
            lookahead.step(self.head());
            match self.check(op, caller, scratch) {
                Ok(change) => {
                    txns.put(change);
                    self.apply_in_multi(header, change, outcomes)
                        .expect("a checked change fits the tree");
                    None
                }
                Err(error) => Some(Change::FailedMulti {
                    operations: ops.iter().count() as u32,
                    failed_at: index,
                    error,
                }),
            }
        });
        if let Some(failure) = failure {
            self.tree.roll_back(savepoint);
            self.facts = facts;
            outcomes.restart();
            txns.truncate(changes_start);
            txns.put(failure);
            self.apply_change(header, failure, outcomes).expect("a failure changes nothing");
        } else {
            outcomes.reply(|reply| _ = reply.put(MultiHeader::END));
        }
        frame::finish(txns, start);
    }

    #[inline]
    pub(super) fn check_writer(&mut self, id: SessionId, generation: u32) -> Result<(), ErrorCode> {
        if generation == LOCAL { Ok(()) } else { self.check_session(id, generation) }
    }

    #[inline]
    pub(super) fn check_session(
        &mut self,
        id: SessionId,
        generation: u32,
    ) -> Result<(), ErrorCode> {
        if self.checked_session != Some((id, generation)) {
            let session = self.head().session(id).ok_or(ErrorCode::SessionExpired)?;
            require(session.generation == generation, ErrorCode::SessionMoved)?;
            self.checked_session = Some((id, generation));
        }
        Ok(())
    }

    /// The member, then a count that began at a clock reading. The count is replicated, so ids stay
    /// unique whatever the clock does later.
    fn next_session_id(&self, member: u32, time: i64) -> SessionId {
        let count = match self.facts.last_session {
            // Bit 40 keeps the id apart from the owner field of containers and TTL nodes.
            0 => (time as u64 & ((1 << 39) - 1)) << 16 | 1 << 40,
            last => last + 1,
        };
        SessionId(u64::from(member) << 56 | count)
    }
}
