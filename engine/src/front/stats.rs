//! A core's counters. They are plain numbers, so that a read writes to no shared cache line.

use std::net::SocketAddr;
use std::time::Duration;

use super::connection::Connection;

/// From a request's arrival to its reply.
#[derive(Clone, Copy, Debug)]
pub struct Latency {
    pub count: u64,
    pub total: Duration,
    /// [`Duration::MAX`] while `count` is 0.
    pub min: Duration,
    pub max: Duration,
}

impl Default for Latency {
    fn default() -> Self {
        Latency { count: 0, total: Duration::ZERO, min: Duration::MAX, max: Duration::ZERO }
    }
}

impl Latency {
    #[inline]
    pub fn record(&mut self, latency: Duration) {
        self.merge(Latency { count: 1, total: latency, min: latency, max: latency });
    }

    #[inline]
    pub fn merge(&mut self, other: Latency) {
        self.count += other.count;
        self.total = self.total.saturating_add(other.total);
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
    }
}

#[derive(Clone, Debug)]
pub struct ConnectionReport {
    pub peer: SocketAddr,
    pub pending: usize,
    pub received: u64,
    pub sent: u64,
}

/// One core's figures, or the sum of several.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub received: u64,
    pub sent: u64,
    pub auth_failures: u64,
    pub watches: usize,
    pub latency: Latency,
    pub connections: Vec<ConnectionReport>,
}

impl Report {
    pub fn merge(&mut self, other: Report) {
        self.received += other.received;
        self.sent += other.sent;
        self.auth_failures += other.auth_failures;
        self.watches += other.watches;
        self.latency.merge(other.latency);
        self.connections.extend(other.connections);
    }
}

#[derive(Default)]
pub(super) struct Stats {
    pub latency: Latency,
    pub auth_failures: u64,
    /// The frames of connections that have closed.
    received: u64,
    sent: u64,
}

impl Stats {
    pub fn retire(&mut self, connection: &Connection) {
        self.received += connection.requests;
        self.sent += connection.outbox.frames;
    }

    pub fn report<'a>(
        &self,
        open: impl Iterator<Item = &'a mut Connection>,
        watches: usize,
    ) -> Report {
        let connections: Vec<_> = open
            .map(|connection| ConnectionReport {
                peer: connection.peer,
                pending: connection.pending.len(),
                received: connection.requests,
                sent: connection.outbox.frames,
            })
            .collect();
        Report {
            received: self.received
                + connections.iter().map(|connection| connection.received).sum::<u64>(),
            sent: self.sent + connections.iter().map(|connection| connection.sent).sum::<u64>(),
            auth_failures: self.auth_failures,
            watches,
            latency: self.latency,
            connections,
        }
    }
}
