//! All that the answers are made from.

use std::collections::{BTreeMap, HashSet};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use zabra_config::{Config, Security};
use zabra_engine::Time;
use zabra_engine::front::Report;
use zabra_engine::state::QuotaTotals;
use zabra_zab::{Address, Clock, MemberId, Mode, Phase, Samples, Summary};

use crate::recent::Percentiles;

/// The release whose behaviour Zabra has. Clients and monitors go by it.
const ZOOKEEPER_VERSION: &str = "3.9.5";

/// What stays the same while a server runs.
pub struct About {
    pub config: Arc<Config>,
    pub version: String,
    pub host: String,
    /// From the start of the process until its data was loaded.
    pub load_time: Duration,
}

impl About {
    pub fn version(built: std::time::SystemTime) -> String {
        let built = Timestamp::try_from(built).unwrap_or_default().strftime("%Y-%m-%d %H:%M");
        format!("{ZOOKEEPER_VERSION}-zabra-{}, built on {built} UTC", env!("CARGO_PKG_VERSION"))
    }

    /// Where the snapshots are, and the log.
    pub fn directories(&self) -> [PathBuf; 2] {
        let own =
            |dir: &Path| std::path::absolute(dir).unwrap_or(dir.into()).join(zabra_config::FOLDER);
        [own(&self.config.data_dir), own(&self.config.data_log_dir)]
    }

    /// -1 if there is no such port.
    pub(crate) fn client_port(&self, is_secure: bool) -> i32 {
        let mut ports = self.config.client_ports.iter();
        let port = ports.find(|port| (port.security == Security::Tls) == is_secure);
        port.map_or(-1, |port| port.address.port().into())
    }
}

/// The hot threads' figures, at about one moment.
pub struct Figures<'a> {
    pub about: &'a About,
    pub clock: Clock,
    pub summary: Summary,
    pub report: Report,
    pub sockets: Sockets,
    pub slow_flushes: u64,
}

/// What the connection threads know below the protocol.
#[derive(Default)]
pub struct Sockets {
    /// The clients that use TLS.
    pub secure: HashSet<SocketAddr>,
    pub outstanding_handshakes: usize,
    pub failed_handshakes: u64,
    pub refused_handshakes: u64,
}

/// The figures, with what only metrics and the status page need.
pub struct Survey<'a> {
    pub figures: Figures<'a>,
    /// Of reads, and of updates.
    pub percentiles: [Percentiles; 2],
    pub quotas: BTreeMap<String, QuotaTotals>,
    pub process: Process,
    pub snapshots: Backups,
    pub restores: Backups,
    pub audit_lines_lost: u64,
}

pub struct Process {
    pub open_files: u64,
    pub max_files: u64,
    pub resident_bytes: u64,
    /// By the thread's name.
    pub cpu_times: BTreeMap<String, Duration>,
}

/// How the admin server's snapshots, or its restores, have gone.
#[derive(Clone, Default)]
pub struct Backups {
    /// Of those that succeeded, in microseconds.
    pub times: Samples,
    pub errors: u64,
    pub rate_limited: u64,
}

impl Figures<'_> {
    pub fn is_serving(&self) -> bool {
        self.summary.mode != Mode::Looking || self.report.is_read_only
    }

    pub(crate) fn is_standalone(&self) -> bool {
        self.about.config.ensemble.is_none()
    }

    pub(crate) fn leads_others(&self) -> bool {
        self.mode() == "leader"
    }

    pub(crate) fn mode(&self) -> &'static str {
        match self.summary.mode {
            _ if self.report.is_read_only => "read-only",
            Mode::Looking => "looking",
            Mode::Leader if self.is_standalone() => "standalone",
            Mode::Leader => "leader",
            Mode::Follower => "follower",
            Mode::Observer => "observer",
        }
    }

    /// Why it takes no writes, if it does not.
    pub fn trouble(&self) -> Option<&'static str> {
        match (self.summary.mode, self.summary.phase) {
            _ if self.report.is_read_only => Some("It has no quorum, and serves only reads."),
            (Mode::Looking, _) if self.is_standalone() => Some("It is not serving. See its log."),
            (Mode::Looking, Phase::Election) => Some("It has no leader, and serves nobody."),
            (Mode::Looking, _) => Some("It is catching up, and serves nobody yet."),
            _ => None,
        }
    }

    pub(crate) fn phase(&self) -> &'static str {
        match self.summary.phase {
            Phase::Election => "election",
            Phase::Discovery => "discovery",
            Phase::Synchronization => "synchronization",
            Phase::Broadcast => "broadcast",
        }
    }

    /// ZooKeeper's standalone server calls itself 0.
    pub(crate) fn server_id(&self) -> u32 {
        if self.is_standalone() { 0 } else { self.about.config.my_id }
    }

    /// Empty if `id` is not in the committed membership.
    pub(crate) fn addresses(&self, id: MemberId) -> &[Address] {
        self.summary.roster.committed.server(id).map_or(&[], |server| &server.addresses)
    }

    pub(crate) fn outstanding(&self) -> usize {
        self.report.connections.iter().map(|connection| connection.pending).sum()
    }

    /// Those without TLS: from this host's loopback, and from elsewhere.
    pub(crate) fn plain_connections(&self) -> [usize; 2] {
        let peers = self.report.connections.iter().map(|connection| connection.peer);
        let plain = peers.filter(|peer| !self.sockets.secure.contains(peer));
        let local = plain.clone().filter(|peer| peer.ip().is_loopback()).count();
        [local, plain.count() - local]
    }

    /// ZooKeeper counts the root twice.
    pub(crate) fn node_count(&self) -> u64 {
        self.summary.totals.nodes + 1
    }

    pub(crate) fn uptime_ms(&self) -> u64 {
        self.clock.now.as_millis() as u64
    }

    pub(crate) fn wall_ms(&self, at: Time) -> i64 {
        self.clock.wall_ms + at.as_millis() as i64 - self.uptime_ms() as i64
    }
}
