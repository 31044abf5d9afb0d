//! The judge of a run. It sees everything, and panics when a promise is broken.
//!
//! The [`Ledger`] follows the members: what each has on disk, and what is committed. The [`Model`]
//! carries out the clients' calls in the committed order, and so knows what every reply must be.

mod ledger;
mod model;

use zabra_engine::state::State;
use zabra_engine::txn::{Change, Header, Txn};
use zabra_proto::jute::{Put, Reader};
use zabra_proto::{ErrorCode, SessionId, Stat, Zxid};
use zabra_zab::{MemberId, Replica};

use self::ledger::{Entry, Ledger};
pub use self::model::{Model, WatchKind};
use crate::cluster::ByMember;
use crate::{Call, Count, Counts, Reply, Shape, Ticket};

/// A call, and how things stood when it was sent.
pub struct Sent {
    pub call: Call,
    session: SessionId,
    member: MemberId,
    /// The write before it on the same connection.
    follows: Option<Ticket>,
    /// What its reply must show at least.
    floor: Zxid,
    wall_ms: i64,
    /// What a write came to, once it is committed.
    pub effect: Option<Reply>,
    pub reply: Option<Reply>,
}

pub struct Oracle {
    pub ledger: Ledger,
    pub model: Model,
    /// A member whose state a scenario has spoiled on purpose.
    pub corrupted: Option<MemberId>,
    sent: Vec<Sent>,
    /// The latest write that each member has answered.
    answered: ByMember<Zxid>,
}

impl Oracle {
    pub fn new(shape: &Shape) -> Oracle {
        Oracle {
            ledger: Ledger::new(shape),
            model: Model::new(),
            corrupted: None,
            sent: Vec::new(),
            answered: ByMember::new(shape, Zxid::default),
        }
    }

    pub fn sent(&self, ticket: Ticket) -> &Sent {
        &self.sent[ticket.0 as usize - 1]
    }

    pub fn on_step(&mut self, id: MemberId, replica: &Replica, counts: &mut Counts) {
        for entry in self.ledger.on_step(id, replica, counts) {
            match entry {
                Entry::Txn(txn) => self.on_committed(&txn, counts),
                Entry::Restore(zxid) => {
                    counts[Count::Restores] += 1;
                    self.model.restore(zxid);
                }
            }
        }
        counts[Count::StagingSteps] += u64::from(replica.state().is_staging());
        if self.corrupted != Some(id) {
            self.ledger.compare_digest(id, replica.state());
        }
    }

    fn on_committed(&mut self, txn: &[u8], counts: &mut Counts) {
        let (Txn { header, .. }, change) = ledger::decode(txn);
        counts[Count::Transactions] += 1;
        match change {
            _ if header.xid > 0 => {
                let is_stale = change == Change::Failed { error: ErrorCode::SessionMoved };
                counts[Count::StaleWrites] += u64::from(is_stale);
                self.on_write_committed(header, is_stale);
                self.check_reconfig(header, change, counts);
            }
            Change::OpenSession { .. } => self.model.open_session(header.session),
            Change::ResumeSession { .. } => {
                counts[Count::Resumes] += 1;
                self.model.resume_session(header.session);
            }
            Change::CloseSession => {
                counts[Count::Expiries] += 1;
                self.model.close_session(&header);
            }
            _ => {}
        }
    }

    fn on_write_committed(&mut self, header: Header, is_stale: bool) {
        let ticket = Ticket(header.xid);
        let Sent { call, session, follows, effect, .. } = self.sent(ticket);
        assert_eq!(*session, header.session, "{ticket:?} is committed for another session");
        assert!(effect.is_none(), "{ticket:?} takes effect twice, again at {}", header.zxid);
        let is_in_turn = follows.is_none_or(|earlier| self.sent(earlier).effect.is_some());
        assert!(is_in_turn, "{ticket:?} takes effect before {follows:?}, which was sent first");
        let body = self.model.write(&header, &call.clone(), is_stale);
        self.sent[ticket.0 as usize - 1].effect = Some(Reply { zxid: header.zxid, body });
    }

    /// Whether a change is refused depends on the moment. What it comes to does not.
    fn check_reconfig(&mut self, header: Header, change: Change, counts: &mut Counts) {
        let Sent { call, effect, .. } = &mut self.sent[header.xid as usize - 1];
        let (Call::Reconfig(edit), Some(Reply { body: body @ Ok(_), .. })) = (call, effect) else {
            return;
        };
        let Header { zxid, time, .. } = header;
        let is_current = self.ledger.membership_before(zxid) == &edit.from;
        *body = match change {
            Change::Reconfig { config } => {
                assert!(is_current, "{zxid} changes another membership than was named");
                let text = format!("{}version={:x}", edit.to.lines(), zxid.0);
                assert_eq!(str::from_utf8(config), Ok(&*text), "the membership of {zxid}");
                counts[Count::GroupedReconfigs] += u64::from(text.contains("group"));
                let (version, aversion, data_length) = (-1, -1, config.len() as i32);
                let stat = Stat {
                    mzxid: zxid,
                    mtime: time,
                    version,
                    aversion,
                    data_length,
                    ..Stat::default()
                };
                Ok(std::mem::take(Vec::new().put(config).put(stat)))
            }
            Change::Failed { error } => {
                counts[Count::RefusedReconfigs] += 1;
                match error {
                    ErrorCode::BadVersion => assert!(!is_current, "{zxid} refuses the version"),
                    ErrorCode::ReconfigInProgress | ErrorCode::NewConfigNoQuorum => {}
                    error => panic!("a sound reconfig fails with {error:?}"),
                }
                Err(error)
            }
            change => panic!("a reconfig comes to {change:?}"),
        };
    }

    pub fn on_call(
        &mut self,
        call: Call,
        session: SessionId,
        member: MemberId,
        follows: Option<Ticket>,
        wall_ms: i64,
    ) -> Ticket {
        let floor = match call {
            Call::Sync => self.ledger.committed(),
            _ => self.answered[member],
        };
        let (effect, reply) = (None, None);
        self.sent.push(Sent { call, session, member, follows, floor, wall_ms, effect, reply });
        Ticket(self.sent.len() as i32)
    }

    /// `seen` is the latest zxid that the client had seen before.
    pub fn on_reply(&mut self, ticket: Ticket, mut reply: Reply, seen: Zxid) {
        if reply.body != Err(ErrorCode::SessionExpired) {
            let Sent { session, wall_ms, .. } = *self.sent(ticket);
            self.model.on_answered(session, wall_ms);
        }
        let Sent { call, member, floor, effect, .. } = self.sent(ticket);
        let (zxid, member) = (reply.zxid, *member);
        self.ledger.expect_committed(zxid, "a reply");
        assert!(zxid >= seen, "{ticket:?} shows {zxid} to a session that has seen {seen}");
        assert!(zxid >= *floor, "{ticket:?} is stale: {call:?} shows {zxid}, and not {floor}");
        if call.is_write() {
            assert_eq!(Some(&reply), effect.as_ref(), "the reply to {ticket:?}, {call:?}");
            assert!(zxid > seen, "an earlier request of its session has seen {ticket:?}");
            self.answered[member] = self.answered[member].max(zxid);
        } else {
            if let (Call::Children { .. }, Ok(body)) = (call, &mut reply.body) {
                let mut names: Vec<&[u8]> = Reader::new(body).get().expect("a list of names");
                names.sort();
                *body = std::mem::take(Vec::new().put(names));
            }
            assert_eq!(reply.body, self.model.read(call, zxid), "{ticket:?}, {call:?} at {zxid}");
        }
        self.sent[ticket.0 as usize - 1].reply = Some(reply);
    }

    /// Compares a state that has nothing uncommitted with the model, node by node.
    pub fn audit(&self, id: MemberId, state: &State) {
        let mut nodes = Vec::new();
        state.head().walk(b"/", |path, node| {
            if path != b"/" && !path.starts_with(b"/zookeeper") {
                let path = str::from_utf8(path).expect("clients use text").to_owned();
                nodes.push((path, node.data().unwrap_or_default(), node.meta.stat()));
            }
        });
        nodes.sort_by(|one, other| one.0.cmp(&other.0));
        assert_eq!(nodes, self.model.nodes(), "the tree of member {id}");
        let mut sessions: Vec<_> = state.head().sessions().map(|session| session.id.0).collect();
        sessions.sort();
        assert_eq!(sessions, self.model.live_sessions(), "the sessions of member {id}");
    }
}
