//! What a workload is, and choosing some by name.

mod group;
mod table;

use anyhow::{Result, ensure};
use rustix::process::Signal;
use serde::Serialize;
use zabra_proto::CreateMode;

pub use group::Group;
pub use table::{MILLION, STANDARD};
use table::{OPERATIONS, TREES, WORKLOADS};

#[derive(Clone, Debug)]
pub struct Workload {
    pub name: String,
    pub group: Group,
    pub kind: Kind,
    /// How many times better than tuned stock Zabra is meant to be.
    pub target: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Throughput(Operation, Shape),
    Latency(Operation, Shape),
    Tail(Offer),
    Contest(Contest),
    IdleMemory,
    LoadedMemory,
    Restart,
    /// What the leader is sent.
    Failover(Signal),
    Stress(Stress),
}

/// The 99th percentile of `mix-70`, at a fixed rate.
#[derive(Clone, Copy, Debug)]
pub struct Offer {
    /// Of stock's top rate.
    pub percent: u64,
    /// Whether a follower catches up meanwhile.
    pub catches_up: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Contest {
    /// Hand-offs of a lock.
    Lock,
    /// One write, until the last of many watchers hears.
    Fanout,
    /// Sessions opened and closed.
    Churn,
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
    /// getChildren of the parent of all the nodes.
    AllChildren,
    Exists,
    MultiRead,
    Ephemerals,
    AllChildrenNumber,
    WhoAmI,
    AddAndRemoveWatch,
    CheckWatches,
    SetWatches,
    Sync,
    WriteAmidWatches(u32),
    WriteAmidQuotas,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Shape {
    pub connections: u32,
    /// Requests in flight on each connection.
    pub outstanding: u32,
    pub nodes: u32,
    pub value_size: u32,
    /// The levels between the root and the nodes.
    pub depth: u32,
    pub name_length: u32,
    pub is_skewed: bool,
    /// Whether each node has a digest ACL.
    pub is_guarded: bool,
}

pub fn all() -> Vec<Workload> {
    let main = WORKLOADS.iter().map(|&(name, group, kind, target)| Workload {
        name: name.into(),
        group,
        kind,
        target,
    });
    let operations = TREES.iter().flat_map(|&(tree, nodes)| {
        OPERATIONS.iter().map(move |&(name, operation, connections, outstanding)| Workload {
            name: format!("{name}-{tree}"),
            group: Group::Operations,
            target: None,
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
    let is_named = |workload: &Workload| names.iter().any(|name| workload.answers_to(name));
    let named = workloads.iter().filter(|workload| is_named(workload));
    let needed: Vec<_> = named.filter_map(Workload::pacesetter).collect();
    workloads.retain(|workload| is_named(workload) || needed.contains(&workload.name.as_str()));
    Ok(workloads)
}

impl Workload {
    fn answers_to(&self, name: &str) -> bool {
        [self.name.as_str(), self.group.name(), "all"].contains(&name)
            || (name == "targets" && self.target.is_some())
    }

    /// The workload whose rate this one offers a share of.
    pub fn pacesetter(&self) -> Option<&'static str> {
        let name = if self.group.members() == 1 { "mix-70" } else { "ensemble-mix-70" };
        matches!(self.kind, Kind::Tail(_)).then_some(name)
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
        let selected = select(&["tail".into()]).unwrap();
        assert_eq!([&selected[0].name, &selected[1].name], ["mix-70", "tail"]);
        assert!(select(&["reed".into()]).is_err());
    }
}
