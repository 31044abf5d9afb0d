//! The answers, laid out as ZooKeeper's are: monitors read some lines by their position.

use std::fmt::Display;
use std::time::Duration;

use zabra_engine::front::{ConnectionReport, Report, Spread};
use zabra_zab::{Seat, Summary};

pub struct Figures<'a> {
    pub version: &'a str,
    pub mode: &'static str,
    pub summary: Summary,
    pub report: Report,
    pub uptime: Duration,
    pub open_files: usize,
    pub max_files: u64,
}

impl Figures<'_> {
    pub fn srvr(&self) -> String {
        format!("Zookeeper version: {}\n{}", self.version, self.totals())
    }

    pub fn stat(&self) -> String {
        let line = |&ConnectionReport { peer, pending, received, sent, .. }: &_| {
            format!(" /{peer}[1](queued={pending},recved={received},sent={sent})\n")
        };
        let clients: String = self.report.connections.iter().map(line).collect();
        format!("Zookeeper version: {}\nClients:\n{clients}\n{}", self.version, self.totals())
    }

    fn totals(&self) -> String {
        let (min, average, max) = self.latency();
        let lines: [(_, &dyn Display); _] = [
            ("Latency min/avg/max", &format!("{min}/{average:?}/{max}")),
            ("Received", &self.report.received),
            ("Sent", &self.report.sent),
            ("Connections", &self.report.connections.len()),
            ("Outstanding", &self.outstanding()),
            ("Zxid", &self.summary.committed),
            ("Mode", &self.mode),
            ("Node count", &self.node_count()),
        ];
        lines.map(|(label, value)| format!("{label}: {value}\n")).concat()
    }

    pub fn mntr(&self) -> String {
        let (Figures { summary, report, .. }, (min, average, max)) = (self, self.latency());
        let everywhere: [(_, &dyn Display); _] = [
            ("version", &self.version),
            ("server_state", &self.mode),
            ("avg_latency", &format!("{average:?}")),
            ("min_latency", &min),
            ("max_latency", &max),
            ("packets_received", &report.received),
            ("packets_sent", &report.sent),
            ("num_alive_connections", &report.connections.len()),
            ("outstanding_requests", &self.outstanding()),
            ("znode_count", &self.node_count()),
            ("watch_count", &report.watches),
            ("ephemerals_count", &summary.ephemerals),
            ("approximate_data_size", &summary.totals.bytes),
            ("global_sessions", &summary.sessions),
            ("auth_failed_count", &report.counts.auth_failures),
            ("uptime", &self.uptime.as_millis()),
            ("open_file_descriptor_count", &self.open_files),
            ("max_file_descriptor_count", &self.max_files),
        ];
        let on_leader: [(_, &dyn Display); _] = [
            ("learners", &summary.learners.len()),
            ("synced_followers", &summary.synced(Seat::Voter)),
            ("synced_observers", &summary.synced(Seat::Observer)),
        ];
        let lines = everywhere.iter().chain(on_leader.iter().filter(|_| self.mode == "leader"));
        lines.map(|(key, value)| format!("zk_{key}\t{value}\n")).collect()
    }

    /// In milliseconds. Only the average has a fraction.
    fn latency(&self) -> (u64, f64, u64) {
        let Spread { count, total, min, max, .. } = self.report.latency;
        let average = (total as f64 * 10.0 / count.max(1) as f64).round() / 1e4;
        (min.min(max) / 1000, average, max / 1000)
    }

    fn outstanding(&self) -> usize {
        self.report.connections.iter().map(|connection| connection.pending).sum()
    }

    /// ZooKeeper counts the root twice.
    fn node_count(&self) -> u64 {
        self.summary.totals.nodes + 1
    }
}
