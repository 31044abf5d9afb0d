//! The leader's record of when each session runs out.

use std::collections::BTreeMap;
use std::time::Duration;

use ahash::AHashMap;
use zabra_proto::SessionId;

use crate::Time;

pub struct Expiry {
    tick: Duration,
    deadlines: AHashMap<SessionId, Time>,
    /// A session stays listed under its earlier deadlines too, and is skipped there.
    by_deadline: BTreeMap<Time, Vec<SessionId>>,
}

impl Expiry {
    pub fn new(tick: Duration) -> Expiry {
        Expiry { tick, deadlines: AHashMap::new(), by_deadline: BTreeMap::new() }
    }

    /// Keeps a session alive until the first tick after `until`.
    pub fn keep(&mut self, session: SessionId, until: Time) {
        let deadline =
            until + self.tick - Duration::from_nanos_u128(until.as_nanos() % self.tick.as_nanos());
        if self.deadlines.insert(session, deadline) != Some(deadline) {
            self.by_deadline.entry(deadline).or_default().push(session);
        }
    }

    pub fn keeps(&self, session: SessionId) -> bool {
        self.deadlines.contains_key(&session)
    }

    pub fn deadlines(&self) -> impl Iterator<Item = (SessionId, Time)> {
        self.deadlines.iter().map(|(&session, &deadline)| (session, deadline))
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.by_deadline.keys().next().copied()
    }

    /// Forgets and returns one session whose time is up. Its client may have closed it already.
    pub fn pop_expired(&mut self, now: Time) -> Option<SessionId> {
        loop {
            let mut due = self.by_deadline.first_entry().filter(|entry| *entry.key() <= now)?;
            match due.get_mut().pop() {
                Some(session) if self.deadlines.get(&session) == Some(due.key()) => {
                    self.deadlines.remove(&session);
                    return Some(session);
                }
                Some(_) => {}
                None => drop(due.remove()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_lives_until_the_tick_after_its_latest_deadline() {
        let (mut expiry, at) = (Expiry::new(Duration::from_millis(100)), Duration::from_millis);
        expiry.keep(SessionId(1), at(150));
        expiry.keep(SessionId(1), at(420));
        assert_eq!(expiry.pop_expired(at(499)), None);
        assert_eq!(expiry.pop_expired(at(500)), Some(SessionId(1)));
        assert_eq!((expiry.pop_expired(at(900)), expiry.next_deadline()), (None, None));
    }
}
