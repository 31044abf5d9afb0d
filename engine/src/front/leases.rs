//! Keeping sessions alive, and letting go of clients before their sessions can expire.
//!
//! A core regularly reports the sessions that it has heard from. Once a quorum-backed leader
//! confirms a report, those sessions are certain to last a whole timeout from when it was made.
//! A connection is answered only within that time.

use std::collections::VecDeque;
use std::time::Duration;

use zabra_proto::SessionId;

use super::Front;
use super::connection::{Connection, ConnectionId, Phase};
use crate::Time;

/// The longest that clients are kept waiting for a leader.
const MAX_HOLD: Duration = Duration::from_secs(3);
/// A client without a session has other servers to try.
const MAX_HANDSHAKE_HOLD: Duration = Duration::from_millis(500);
/// How long a closed connection waits for its client to read what is left.
pub(super) const MAX_LINGER: Duration = Duration::from_secs(10);

struct Report {
    ticket: u64,
    made_at: Time,
    connections: Vec<ConnectionId>,
}

#[derive(Default)]
pub(super) struct Leases {
    next_report: Time,
    unconfirmed: VecDeque<Report>,
    /// Sessions last heard on a connection that has since closed.
    departed: Vec<SessionId>,
}

impl Leases {
    pub fn retire(&mut self, connection: &Connection) {
        if connection.heard && connection.session.id != SessionId::NONE {
            self.departed.push(connection.session.id);
        }
    }
}

impl Front {
    /// When [`Front::catch_up`] is due even if nothing else happens.
    pub fn next_deadline(&self) -> Option<Time> {
        // The mark is about to cover what is held, and no new feed need come with it.
        let is_early = !self.held_feed.is_empty();
        if is_early || !self.core.yielded.is_empty() || self.core.watches.has_departed() {
            return Some(self.core.now);
        }
        (!self.connections.is_empty() || !self.leases.departed.is_empty())
            .then_some(self.leases.next_report)
    }

    pub(super) fn tend_leases(&mut self) {
        let (core, leases) = (&mut self.core, &mut self.leases);
        let (now, interval) = (core.now, core.settings.report_interval);
        if now < leases.next_report {
            return;
        }
        // What was heard came before this, however long the process has stood still since.
        let due = std::mem::replace(&mut leases.next_report, now + interval);
        core.buffered.discount = 0;
        let waits_since = core.leaderless_since.filter(|_| !core.is_read_only);
        let leaderless_for = waits_since.map(|since| now - since);
        let unconfirmed =
            leases.unconfirmed.front().is_some_and(|report| now - report.made_at > interval);
        let (mut sessions, mut connections) = (std::mem::take(&mut leases.departed), Vec::new());

        for connection in self.connections.iter() {
            let (timeout, since_vouched) =
                (connection.session.timeout(), now.saturating_sub(connection.vouched_at));
            let give_up = match connection.phase {
                Phase::Greeting => {
                    let is_late = since_vouched > core.settings.handshake_timeout;
                    core.stats.counts.handshakes_timed_out += u64::from(is_late);
                    is_late || leaderless_for > Some(MAX_HANDSHAKE_HOLD)
                }
                Phase::Opening => {
                    since_vouched > timeout * 2 / 3 || leaderless_for > Some(MAX_HANDSHAKE_HOLD)
                }
                Phase::Open | Phase::Draining => {
                    if !connection.heard {
                        connection.shrink();
                    }
                    // Time spent waiting for the server is not the client's silence.
                    let heard = std::mem::take(&mut connection.heard) || connection.awaits_leader();
                    let is_lost = match &connection.tenure {
                        // This server vouches for a local session itself.
                        Some(tenure) => {
                            if heard {
                                connection.vouched_at = connection.vouched_at.max(due);
                            }
                            let has_expired = !connection.is_vouched_for(now);
                            core.stats.counts.local_sessions_expired += u64::from(has_expired);
                            has_expired || tenure.is_challenged()
                        }
                        None => {
                            sessions.extend(heard.then_some(connection.session.id));
                            connections.extend(heard.then_some(connection.id));
                            unconfirmed && since_vouched > timeout * 2 / 3
                        }
                    };
                    is_lost || leaderless_for > Some(MAX_HOLD.min(timeout / 3))
                }
                Phase::Closed => {
                    if !connection.abandoned && now - connection.closed_at > MAX_LINGER {
                        core.abandon(connection, format_args!("it does not read its last replies"));
                    }
                    false
                }
            };
            if give_up {
                core.close(connection);
            }
        }
        if !sessions.is_empty() {
            let barrier = core.barrier();
            barrier.sessions.append(&mut sessions);
            leases.unconfirmed.push_back(Report {
                ticket: barrier.ticket,
                made_at: now,
                connections,
            });
        }
    }

    pub(super) fn renew_leases(&mut self, ticket: u64) {
        while let Some(report) =
            self.leases.unconfirmed.pop_front_if(|report| report.ticket <= ticket)
        {
            for id in report.connections {
                let Some(connection) = self.connections.get(id) else { continue };
                if !connection.is_vouched_for(self.core.now) {
                    self.core.runnable.push(id);
                }
                connection.vouched_at = report.made_at;
            }
        }
    }
}
