//! Every workload, as data.

use anyhow::{Result, ensure};
use rustix::process::Signal;
use serde::Serialize;
use zabra_proto::CreateMode;

#[derive(Clone, Debug)]
pub struct Workload {
    pub name: String,
    pub group: Group,
    pub kind: Kind,
}

/// The workloads of a group can share running servers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Group {
    Standalone,
    Ensemble,
    Footprint,
    Failover,
    Stress,
    EnsembleStress,
    Operations,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Throughput(Operation, Shape),
    Latency(Operation, Shape),
    IdleMemory,
    LoadedMemory,
    Restart,
    /// What the leader is sent.
    Failover(Signal),
    Stress(Stress),
}

/// What goes on beside a healthy client.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stress {
    /// Slow readers and unfinished frames.
    Flood,
    /// Many sessions expire at once.
    Expiry,
    /// A session with a million ephemeral nodes closes.
    Close,
    /// A client sets a million watches, and leaves.
    Watches,
}

/// What the generator asks for, again and again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    /// getData for this percentage of the requests, and setData for the rest.
    Mix(u32),
    /// getData of every node in turn.
    Scan,
    Create(CreateMode),
    Multi,
    Children,
    Exists,
    MultiRead,
    Ephemerals,
    AllChildrenNumber,
    WhoAmI,
    AddAndRemoveWatch,
    CheckWatches,
    SetWatches,
    Sync,
    WriteAmidWatches,
    WriteAmidQuotas,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Shape {
    pub connections: u32,
    /// Requests in flight on each connection.
    pub outstanding: u32,
    pub nodes: u32,
    pub value_size: u32,
}

pub const STANDARD: Shape =
    Shape { connections: 32, outstanding: 64, nodes: 100_000, value_size: 100 };
pub const MILLION: Shape = Shape { nodes: 1_000_000, ..STANDARD };
const UNPIPELINED: Shape = Shape { connections: 256, outstanding: 1, ..STANDARD };
const LONE: Shape = Shape { connections: 1, outstanding: 1, ..STANDARD };
const LARGE: Shape = Shape { outstanding: 4, nodes: 1000, value_size: 100 << 10, ..STANDARD };

/// Rows that need the same tree are adjacent, so that it is loaded once.
#[rustfmt::skip]
const WORKLOADS: &[(&str, Group, Kind)] = {
    use {CreateMode::*, Group::*, Kind::{Latency, Throughput}, Operation::*};
    &[
        ("read",              Standalone, Throughput(Mix(100), STANDARD)),
        ("write",             Standalone, Throughput(Mix(0), STANDARD)),
        ("mix-70",            Standalone, Throughput(Mix(70), STANDARD)),
        ("mix-90",            Standalone, Throughput(Mix(90), STANDARD)),
        ("read-unpipelined",  Standalone, Throughput(Mix(100), UNPIPELINED)),
        ("write-unpipelined", Standalone, Throughput(Mix(0), UNPIPELINED)),
        ("read-latency",      Standalone, Latency(Mix(100), LONE)),
        ("write-latency",     Standalone, Latency(Mix(0), LONE)),
        ("multi",             Standalone, Throughput(Multi, Shape { outstanding: 16, ..STANDARD })),
        ("children",          Standalone, Throughput(Children, Shape { outstanding: 4, ..STANDARD })),
        ("create",            Standalone, Throughput(Create(Persistent), STANDARD)),
        ("create-seq",        Standalone, Throughput(Create(PersistentSequential), STANDARD)),
        ("write-1k",          Standalone, Throughput(Mix(0), Shape { value_size: 1024, ..STANDARD })),
        ("write-100k",        Standalone, Throughput(Mix(0), LARGE)),

        ("ensemble-write",             Ensemble, Throughput(Mix(0), STANDARD)),
        ("ensemble-mix-70",            Ensemble, Throughput(Mix(70), STANDARD)),
        ("ensemble-write-unpipelined", Ensemble, Throughput(Mix(0), UNPIPELINED)),
        ("ensemble-write-latency",     Ensemble, Latency(Mix(0), LONE)),

        ("memory-idle", Footprint, Kind::IdleMemory),
        ("memory-1m",   Footprint, Kind::LoadedMemory),
        ("restart-1m",  Footprint, Kind::Restart),

        ("failover-kill", Failover, Kind::Failover(Signal::KILL)),
        ("failover-term", Failover, Kind::Failover(Signal::TERM)),
        ("failover-stop", Failover, Kind::Failover(Signal::STOP)),

        ("stress-flood",           Group::Stress,  Kind::Stress(self::Stress::Flood)),
        ("stress-expiry",          Group::Stress,  Kind::Stress(self::Stress::Expiry)),
        ("stress-close",           Group::Stress,  Kind::Stress(self::Stress::Close)),
        ("stress-watches",         Group::Stress,  Kind::Stress(self::Stress::Watches)),
        ("ensemble-stress-expiry", EnsembleStress, Kind::Stress(self::Stress::Expiry)),
        ("ensemble-stress-close",  EnsembleStress, Kind::Stress(self::Stress::Close)),
    ]
};

/// Each is a workload for each of [`TREES`]. The numbers are connections and outstanding requests.
#[rustfmt::skip]
const OPERATIONS: &[(&str, Operation, u32, u32)] = &[
    ("exists",              Operation::Exists, 8, 32),
    ("create-container",    Operation::Create(CreateMode::Container), 8, 32),
    ("create-ttl",          Operation::Create(CreateMode::Ttl), 8, 32),
    ("multi-read",          Operation::MultiRead, 8, 32),
    ("ephemerals",          Operation::Ephemerals, 8, 32),
    // ZooKeeper walks the whole tree for each of these, so a deep pipeline takes minutes to drain.
    ("all-children-number", Operation::AllChildrenNumber, 1, 2),
    ("who-am-i",            Operation::WhoAmI, 8, 32),
    ("add-remove-watch",    Operation::AddAndRemoveWatch, 8, 32),
    ("check-watches",       Operation::CheckWatches, 8, 32),
    ("set-watches",         Operation::SetWatches, 8, 32),
    ("sync",                Operation::Sync, 8, 32),
    ("set-data",            Operation::Mix(0), 8, 32),
    ("set-data-watches",    Operation::WriteAmidWatches, 8, 32),
    ("set-data-quotas",     Operation::WriteAmidQuotas, 8, 32),
];
const TREES: [(&str, u32); 2] = [("small", 1000), ("1m", MILLION.nodes)];

pub fn all() -> Vec<Workload> {
    let main =
        WORKLOADS.iter().map(|&(name, group, kind)| Workload { name: name.into(), group, kind });
    let operations = TREES.iter().flat_map(|&(tree, nodes)| {
        OPERATIONS.iter().map(move |&(name, operation, connections, outstanding)| Workload {
            name: format!("{name}-{tree}"),
            group: Group::Operations,
            kind: Kind::Throughput(
                operation,
                Shape { connections, outstanding, nodes, ..STANDARD },
            ),
        })
    });
    main.chain(operations).collect()
}

/// The workloads that `names` name, singly or by group, in the order of the table.
pub fn select(names: &[String]) -> Result<Vec<Workload>> {
    let mut workloads = all();
    for name in names {
        ensure!(
            workloads.iter().any(|workload| workload.answers_to(name)),
            "no workload or group is called {name}; `zabra-bench list` shows them"
        );
    }
    workloads.retain(|workload| names.iter().any(|name| workload.answers_to(name)));
    Ok(workloads)
}

impl Workload {
    fn answers_to(&self, name: &str) -> bool {
        [self.name.as_str(), self.group.name(), "all"].contains(&name)
    }
}

impl Group {
    pub fn name(self) -> &'static str {
        match self {
            Group::Standalone => "standalone",
            Group::Ensemble => "ensemble",
            Group::Footprint => "footprint",
            Group::Failover => "failover",
            Group::Stress => "stress",
            Group::EnsembleStress => "ensemble-stress",
            Group::Operations => "operations",
        }
    }

    pub fn members(self) -> usize {
        if matches!(self, Group::Ensemble | Group::Failover | Group::EnsembleStress) {
            3
        } else {
            1
        }
    }
}

impl Kind {
    /// `None` for the workloads that must control the server.
    pub fn load(self) -> Option<(Operation, Shape)> {
        match self {
            Kind::Throughput(operation, shape) | Kind::Latency(operation, shape) => {
                Some((operation, shape))
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selection_follows_the_table_and_has_no_repeats() {
        let names = ["footprint", "write", "memory-1m", "read"].map(String::from);
        let selected: Vec<_> = select(&names).unwrap().into_iter().map(|row| row.name).collect();
        assert_eq!(selected, ["read", "write", "memory-idle", "memory-1m", "restart-1m"]);
        assert!(select(&["reed".into()]).is_err());
    }
}
