//! What a core tells the monitor.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use zabra_proto::{OpCode, SessionId, Zxid};

use super::connection::Connection;
use super::stats::{Counts, Latencies, Namespace, Spread, Stats, Tally};
use super::{AuditEvent, Front};
use crate::Time;

#[derive(Clone, Debug)]
pub struct ConnectionReport {
    pub peer: SocketAddr,
    /// [`SessionId::NONE`] before the handshake is answered.
    pub session: SessionId,
    pub timeout_ms: i32,
    pub established_at: Time,
    pub pending: usize,
    pub received: u64,
    pub sent: u64,
    /// Of the latest request, if there was one after the handshake.
    pub last_opcode: Option<OpCode>,
    /// Of the latest request that the client numbered, so not of a ping.
    pub last_xid: i32,
    pub last_zxid: Zxid,
    pub answered_at: Time,
    /// In microseconds.
    pub latency: Spread,
}

impl ConnectionReport {
    /// For a connection that has sent no request.
    pub fn idle(peer: SocketAddr, established_at: Time) -> ConnectionReport {
        ConnectionReport {
            peer,
            session: SessionId::NONE,
            timeout_ms: 0,
            established_at,
            pending: 0,
            received: 0,
            sent: 0,
            last_opcode: None,
            last_xid: 0,
            last_zxid: Zxid::ZERO,
            answered_at: Time::ZERO,
            latency: Spread::default(),
        }
    }

    fn of(connection: &Connection) -> ConnectionReport {
        let Connection { peer, session, established_at, ref tally, .. } = *connection;
        ConnectionReport {
            peer,
            session: session.id,
            timeout_ms: session.timeout_ms,
            established_at,
            pending: connection.pending.len(),
            received: tally.requests,
            sent: connection.outbox.sizes.count,
            last_opcode: tally.last_opcode,
            last_xid: tally.last_xid,
            last_zxid: tally.last_zxid,
            answered_at: tally.answered_at,
            latency: tally.latency,
        }
    }
}

/// One core's figures, or the sum of several.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// The frames that came in and went out, and the requests' latency in microseconds. These
    /// three are what [`Front::reset_server_stats`] resets.
    pub received: u64,
    pub sent: u64,
    pub latency: Spread,

    pub counts: Counts,
    pub read_latency: Latencies,
    pub update_latency: Latencies,
    /// The sizes of all frames sent.
    pub responses: Spread,
    pub watches: usize,
    /// How many of a core's watches a change fired: created, deleted, changed, children.
    pub watches_fired: [Spread; 4],
    pub namespaces: BTreeMap<String, Namespace>,
    pub connections: Vec<ConnectionReport>,

    /// These three are the server's, and the same from every core.
    pub is_read_only: bool,
    pub local_sessions: usize,
    pub drop_chance: f64,
}

impl Report {
    pub fn merge(&mut self, other: Report) {
        (self.received, self.sent) = (self.received + other.received, self.sent + other.sent);
        self.latency.merge(other.latency);
        self.counts.merge(other.counts);
        self.read_latency.merge(&other.read_latency);
        self.update_latency.merge(&other.update_latency);
        self.responses.merge(other.responses);
        self.watches += other.watches;
        for (ours, theirs) in self.watches_fired.iter_mut().zip(other.watches_fired) {
            ours.merge(theirs);
        }
        for (name, theirs) in other.namespaces {
            let ours = self.namespaces.entry(name).or_default();
            ours.reads.merge(theirs.reads);
            ours.writes.merge(theirs.writes);
        }
        self.connections.extend(other.connections);
        (self.is_read_only, self.local_sessions, self.drop_chance) =
            (other.is_read_only, other.local_sessions, other.drop_chance);
    }
}

/// The watches of one session on one path.
#[derive(Clone, Debug, PartialEq)]
pub struct WatchReport {
    pub session: SessionId,
    pub path: Arc<[u8]>,
}

impl Stats {
    /// Takes over a connection's figures, which start again.
    pub fn retire(&mut self, connection: &mut Connection) {
        self.end_runs(&mut connection.tally);
        self.requests += std::mem::take::<Tally>(&mut connection.tally).requests;
        self.responses.merge(std::mem::take(&mut connection.outbox.sizes));
    }
}

impl Front {
    pub fn report(&mut self) -> Report {
        let (settings, stats) = (&self.core.settings, &mut self.core.stats);
        let (mut received, mut responses) = (stats.requests, stats.responses);
        let connections = self.connections.iter().map(|connection| {
            stats.end_runs(&mut connection.tally);
            received += connection.tally.requests;
            responses.merge(connection.outbox.sizes);
            ConnectionReport::of(connection)
        });
        let connections = connections.collect();
        let [read_latency, update_latency] = stats.latencies.clone();
        let namespaces = stats.namespaces.iter().collect();
        let mut shared = settings.lobby.lock();
        Report {
            received: received - self.frames_at_reset.0,
            sent: responses.count - self.frames_at_reset.1,
            latency: stats.latency,
            counts: stats.counts,
            read_latency,
            update_latency,
            responses,
            watches: self.core.watches.len(),
            watches_fired: stats.watches_fired,
            namespaces,
            connections,
            is_read_only: self.core.is_read_only,
            local_sessions: shared.sessions.count(self.core.now),
            drop_chance: shared.throttle.as_ref().map_or(0.0, |throttle| throttle.drop_chance),
        }
    }

    pub fn reset_server_stats(&mut self) {
        let (Report { received, sent, .. }, earlier) = (self.report(), self.frames_at_reset);
        self.frames_at_reset = (earlier.0 + received, earlier.1 + sent);
        self.core.stats.latency = Spread::default();
    }

    pub fn reset_connection_stats(&mut self) {
        self.connections.iter().for_each(|connection| self.core.stats.retire(connection));
    }

    /// The watches come in parts, numbered from 0, so that other work can go on between them.
    /// `None` after the last. As in ZooKeeper, one-shot child watches are left out.
    pub fn list_watches(&mut self, part: usize) -> Option<Vec<WatchReport>> {
        let listed = self.core.watches.listed(part)?.filter_map(|(id, path)| {
            Some(WatchReport { session: self.connections.get(id)?.session.id, path: path.clone() })
        });
        Some(listed.collect())
    }

    /// What there is for the audit log since the last call.
    pub fn take_audit(&mut self) -> Vec<AuditEvent> {
        self.core.audit.as_mut().map_or_else(Vec::new, |audit| std::mem::take(&mut audit.events))
    }
}
