//! Local sessions: known to one server, and so opened and closed without a transaction.
//!
//! A client may come back on any of the server's cores, so they share one table. It is locked only
//! as sessions come and go. One connection holds a session at a time, and lets go of it once its
//! writes are ordered, so none of them can land after a write of the next holder.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ahash::AHashMap;
use subtle::ConstantTimeEq;
use zabra_proto::SessionId;

use crate::Time;
use crate::state::Session;

/// Bit 55 keeps an id apart from those that leaders give, and bit 40 from the owner field of
/// containers and TTL nodes.
const LOCAL_BITS: u64 = 1 << 55 | 1 << 40;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LocalRules {
    pub member: u32,
    /// Whether an ephemeral create makes the session global. If not, it is refused.
    pub upgrades: bool,
}

impl LocalRules {
    pub(super) fn session_id(self, random: u64) -> SessionId {
        SessionId(u64::from(self.member) << 56 | LOCAL_BITS | random >> 8)
    }
}

/// A connection's hold on its session.
#[derive(Clone, Default)]
pub(super) struct Tenure(Arc<AtomicBool>);

impl Tenure {
    /// Whether the client has come back on another connection, which waits for the session.
    pub fn is_challenged(&self) -> bool {
        self.0.load(Relaxed)
    }
}

enum Holder {
    Connection(Tenure),
    Nobody { expires_at: Time },
}

pub(super) enum Claim {
    Granted(Tenure),
    /// The holder has been asked to let go.
    Later,
    /// Perhaps it is a global session.
    Unknown,
}

#[derive(Default)]
pub(super) struct LocalSessions {
    sessions: AHashMap<SessionId, (Session, Holder)>,
    expiries: BTreeSet<(Time, u64)>,
}

impl LocalSessions {
    pub fn count(&mut self, now: Time) -> usize {
        self.expire(now);
        self.sessions.len()
    }

    pub fn open(&mut self, session: Session, now: Time) -> Tenure {
        self.expire(now);
        let tenure = Tenure::default();
        self.sessions.insert(session.id, (session, Holder::Connection(tenure.clone())));
        tenure
    }

    pub fn claim(&mut self, id: SessionId, password: &[u8], now: Time) -> Claim {
        self.expire(now);
        let held = self.sessions.get(&id).filter(|(held, _)| held.password.ct_eq(password).into());
        match held {
            None => Claim::Unknown,
            Some((_, Holder::Connection(tenure))) => {
                tenure.0.store(true, Relaxed);
                Claim::Later
            }
            Some(&(session, Holder::Nobody { expires_at })) => {
                self.expiries.remove(&(expires_at, id.0));
                Claim::Granted(self.open(session, now))
            }
        }
    }

    /// For its holder. A time that has passed ends the session.
    pub fn release(&mut self, id: SessionId, expires_at: Time) {
        if let Some((_, holder)) = self.sessions.get_mut(&id) {
            *holder = Holder::Nobody { expires_at };
            self.expiries.insert((expires_at, id.0));
        }
    }

    pub fn expire(&mut self, now: Time) {
        while let Some(&(_, id)) = self.expiries.first().filter(|(at, _)| *at <= now) {
            self.expiries.pop_first();
            self.sessions.remove(&SessionId(id));
        }
    }
}
