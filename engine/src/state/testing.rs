//! A leader with no peers and no log, and shorthands for the writes that tests send it.

use zabra_proto::{
    AclList, Create, CreateMode, ErrorCode, Multi, Op, Password, SessionId, Write, Zxid,
};

use super::{Draft, Rules, Stamp, State};
use crate::outcome::Outcomes;
use crate::submission::{Command, Submission};
use crate::txn::{Batch, Change, Lane, Origin, Serial};

/// That of the writes which a test orders itself. No connection core has it.
const LANE: Lane = Lane::MAX;
pub const PASSWORD: Password = [7; 16];

/// A reply's body.
pub type Reply = Result<Vec<u8>, ErrorCode>;

pub struct Leader {
    pub state: State,
    rules: Rules,
    /// The member that submissions come through.
    pub origin: Origin,
    pub wall_ms: i64,
    draft: Draft,
    /// The transaction before those in `draft`.
    batched: Zxid,
}

impl Leader {
    pub fn new() -> Leader {
        Leader::over(State::genesis())
    }

    /// Leads the next epoch.
    pub fn over(state: State) -> Leader {
        let mut leader = Leader {
            batched: state.zxid(),
            state,
            rules: Rules {
                skip_acl: false,
                enforce_quota: true,
                allow_ttl: true,
                ..Rules::default()
            },
            origin: Origin { member: 1, boot: 1 },
            wall_ms: 1_800_000_000_000,
            draft: Draft::default(),
        };
        leader.start_epoch(leader.batched.epoch() + 1);
        leader
    }

    pub fn start_epoch(&mut self, epoch: u32) {
        let stamp = Stamp { zxid: Zxid::new(epoch, 1), time: self.wall_ms };
        let change = Change::NewEpoch { ensemble: epoch.into(), config: b"" };
        self.state.order_own(stamp, SessionId::NONE, change, &mut self.draft);
    }

    fn stamp(&self) -> Stamp {
        Stamp { zxid: self.state.zxid().next().unwrap(), time: self.wall_ms }
    }

    pub fn order(&mut self, submission: Submission) -> Option<SessionId> {
        let serial =
            Serial { origin: self.origin, number: self.state.last_serial(self.origin) + 1 };
        self.state.reply_to(self.origin);
        self.state.order(self.stamp(), serial, submission, self.rules, &mut self.draft)
    }

    pub fn order_own(&mut self, session: SessionId, change: Change) {
        self.state.order_own(self.stamp(), session, change, &mut self.draft);
    }

    pub fn open(&mut self) -> SessionId {
        let command = Command::Open { timeout_ms: 10_000, password: PASSWORD };
        self.order(Submission { lane: LANE, session: SessionId::NONE, command }).unwrap()
    }

    pub fn upgrade(&mut self, session: SessionId) -> Option<SessionId> {
        let command = Command::Upgrade { timeout_ms: 10_000, password: PASSWORD };
        self.order(Submission { lane: LANE, session, command })
    }

    pub fn resume(&mut self, session: SessionId, password: &[u8]) -> Option<SessionId> {
        let command = Command::Resume { timeout_ms: 10_000, password };
        self.order(Submission { lane: LANE, session, command })
    }

    /// Orders a write from the connection that holds `session`.
    pub fn write(&mut self, session: SessionId, write: Write) -> Reply {
        let generation = self.state.head().session(session).map_or(0, |held| held.generation);
        self.write_in(generation, session, write)
    }

    pub fn write_in(&mut self, generation: u32, session: SessionId, write: Write) -> Reply {
        let (mut body, credentials) = (Vec::new(), &[]);
        write.write_body(&mut body);
        let command =
            Command::Write { generation, xid: 1, credentials, opcode: write.opcode(), body: &body };
        self.order(Submission { lane: LANE, session, command });
        self.draft.outcomes.iter().last().unwrap().reply.map(Vec::from)
    }

    /// All that was ordered since the last call.
    pub fn take_batch(&mut self) -> (Batch, Outcomes) {
        let last = self.state.zxid();
        let previous = std::mem::replace(&mut self.batched, last);
        let txns = std::mem::take(&mut self.draft.txns).into();
        (Batch { previous, last, txns }, self.draft.outcomes.take())
    }

    pub fn roll_back(&mut self, zxid: Zxid) {
        self.state.roll_back(zxid);
        (self.draft, self.batched) = (Draft::default(), zxid);
    }
}

pub fn create(path: &str) -> Op<'_> {
    create_as(path, CreateMode::Persistent)
}

pub fn create_as(path: &str, mode: CreateMode) -> Op<'_> {
    Op::create(path.as_bytes(), b"", mode)
}

/// The fields of a plain create, for tests that change some.
pub fn plain(path: &str) -> Create<'_> {
    let Op::Create(fields) = create(path) else { unreachable!() };
    fields
}

pub fn create_with<'a>(path: &'a str, acl: AclList<'a>) -> Op<'a> {
    Op::Create(Create { acl, ..plain(path) })
}

pub fn set<'a>(path: &'a str, data: &'a [u8]) -> Op<'a> {
    Op::SetData { path: path.as_bytes(), data: Some(data), version: -1 }
}

pub fn delete(path: &str) -> Op<'_> {
    Op::Delete { path: path.as_bytes(), version: -1 }
}

pub fn multi<'a>(buffer: &'a mut Vec<u8>, ops: &[Op]) -> Write<'a> {
    Write::Multi(Multi::build(buffer, ops.iter().copied()))
}
