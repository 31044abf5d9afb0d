//! Examines a host, and says what would make a server on it safer or faster. It changes nothing.

mod cpus;
mod disks;
mod flush;
mod kernel;
mod limits;
mod placement;
#[cfg(test)]
mod tests;

use std::path::Path;

use crate::{CoreRequest, Host};
use kernel::Kernel;

/// What the server's configuration asks of the host.
pub struct Needs<'a> {
    pub data_dir: &'a Path,
    pub log_dir: &'a Path,
    pub cores: &'a CoreRequest,
    /// 0 means no limit.
    pub max_connections: usize,
}

pub struct Report {
    pub findings: Vec<Finding>,
    /// The layout for this host, if it is the server's alone. `None` if pinning would not help.
    pub cores: Option<CoreRequest>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub verdict: Verdict,
    pub topic: &'static str,
    /// What was seen and, unless that is fine, what to do.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Fine,
    /// A server would run, but less safely or less quickly than it could.
    Advice,
    /// A server would not start.
    Failure,
}

impl Finding {
    pub fn fine(topic: &'static str, text: impl ToString) -> Finding {
        Finding { verdict: Verdict::Fine, topic, text: text.to_string() }
    }

    pub fn advice(topic: &'static str, text: impl ToString) -> Finding {
        Finding { verdict: Verdict::Advice, topic, text: text.to_string() }
    }

    pub fn failure(topic: &'static str, text: impl ToString) -> Finding {
        Finding { verdict: Verdict::Failure, topic, text: text.to_string() }
    }
}

/// Takes up to a few seconds, in which it writes to a nameless file on the log's disk.
pub fn examine(needs: &Needs) -> Report {
    let (kernel, host) = (Kernel::at("/".as_ref()), Host::detect());
    let [data, log] = [needs.data_dir, needs.log_dir].map(|dir| disks::Volume::of(&kernel, dir));
    let mut findings = vec![limits::io_uring(&kernel), limits::open_files(needs.max_connections)];
    findings.extend([limits::backlog(&kernel), limits::swap(&kernel)]);
    findings.extend([data.check("dataDir"), log.check("dataLogDir"), disks::sharing(&data, &log)]);
    findings.extend(log.is_writable.then(|| flush::check(&log.existing)));

    let topology = cpus::Topology::read(&kernel, host, &log.disks);
    let cores = placement::suggest(&topology);
    findings.extend(placement::check(&topology, needs.cores, cores.as_ref()));
    findings.push(cpus::governor(&kernel, &topology.host));
    Report { findings, cores }
}
