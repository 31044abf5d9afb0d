//! Every workload, as data.

use rustix::process::Signal;
use zabra_proto::CreateMode;

use super::{Contest, Group, Kind, Offer, Operation, Shape, Stress};

pub const STANDARD: Shape = Shape {
    connections: 32,
    outstanding: 64,
    nodes: 100_000,
    value_size: 100,
    depth: 1,
    name_length: 8,
    is_skewed: false,
    is_guarded: false,
};
pub const MILLION: Shape = Shape { nodes: 1_000_000, ..STANDARD };
const UNPIPELINED: Shape = Shape { connections: 256, outstanding: 1, ..STANDARD };
const LONE: Shape = Shape { connections: 1, outstanding: 1, ..STANDARD };
const LARGE: Shape = Shape { outstanding: 4, nodes: 1000, value_size: 100 << 10, ..STANDARD };
const HUGE: Shape =
    Shape { connections: 8, outstanding: 2, nodes: 64, value_size: 1_000_000, ..STANDARD };

const fn tail(percent: u64) -> Kind {
    Kind::Tail(Offer { percent, catches_up: false })
}

const fn mixed(shape: Shape) -> Kind {
    Kind::Throughput(Operation::Mix(70), shape)
}

/// With their targets. Rows that need the same tree are adjacent, so that it is loaded once.
#[rustfmt::skip]
pub const WORKLOADS: &[(&str, Group, Kind, Option<f64>)] = {
    use {CreateMode::*, Group::*, Kind::{Latency, Throughput}, Operation::*};
    &[
        ("read",              Standalone, Throughput(Mix(100), STANDARD), Some(15.0)),
        ("write",             Standalone, Throughput(Mix(0), STANDARD), Some(10.0)),
        ("mix-70",            Standalone, Throughput(Mix(70), STANDARD), Some(12.0)),
        ("mix-90",            Standalone, Throughput(Mix(90), STANDARD), Some(12.0)),
        ("read-unpipelined",  Standalone, Throughput(Mix(100), UNPIPELINED), Some(2.0)),
        ("write-unpipelined", Standalone, Throughput(Mix(0), UNPIPELINED), Some(2.5)),
        ("read-latency",      Standalone, Latency(Mix(100), LONE), Some(2.0)),
        ("write-latency",     Standalone, Latency(Mix(0), LONE), Some(1.4)),
        ("multi",             Standalone, Throughput(Multi, Shape { outstanding: 16, ..STANDARD }), Some(8.0)),
        ("children",          Standalone, Throughput(Children, Shape { outstanding: 4, ..STANDARD }), Some(8.0)),
        ("lock",              Standalone, Kind::Contest(Contest::Lock), Some(2.5)),
        ("fanout",            Standalone, Kind::Contest(Contest::Fanout), Some(2.0)),
        ("churn",             Standalone, Kind::Contest(Contest::Churn), Some(2.0)),
        ("create",            Standalone, Throughput(Create(Persistent), STANDARD), Some(10.0)),
        ("create-seq",        Standalone, Throughput(Create(PersistentSequential), STANDARD), Some(10.0)),
        ("write-1k",          Standalone, Throughput(Mix(0), Shape { value_size: 1024, ..STANDARD }), Some(5.0)),
        ("write-100k",        Standalone, Throughput(Mix(0), LARGE), Some(1.6)),

        ("tail",          Tails, tail(25), Some(10.0)),
        ("tail-50",       Tails, tail(50), None),
        ("tail-90",       Tails, tail(90), None),
        ("tail-300",      Tails, tail(300), None),
        ("tail-snapshot", Snapshots, tail(25), None),

        ("ensemble-write",             Ensemble, Throughput(Mix(0), STANDARD), Some(10.0)),
        ("ensemble-mix-70",            Ensemble, Throughput(Mix(70), STANDARD), Some(10.0)),
        ("ensemble-write-unpipelined", Ensemble, Throughput(Mix(0), UNPIPELINED), Some(3.0)),
        ("ensemble-write-latency",     Ensemble, Latency(Mix(0), LONE), Some(2.0)),

        ("ensemble-tail",          EnsembleTails, tail(25), None),
        ("ensemble-tail-catch-up", EnsembleTails, Kind::Tail(Offer { percent: 25, catches_up: true }), None),

        ("memory-idle", Footprint, Kind::IdleMemory, Some(4.0)),
        ("memory-1m",   Footprint, Kind::LoadedMemory, Some(2.5)),
        ("restart-1m",  Footprint, Kind::Restart, Some(15.0)),

        ("failover-kill", Failover, Kind::Failover(Signal::KILL), Some(5.0)),
        ("failover-term", Failover, Kind::Failover(Signal::TERM), Some(15.0)),
        ("failover-stop", Failover, Kind::Failover(Signal::STOP), Some(7.0)),

        ("tls-read",  Secure, Throughput(Mix(100), STANDARD), Some(8.0)),
        ("tls-write", Secure, Throughput(Mix(0), STANDARD), Some(8.0)),
        ("tls-churn", Secure, Kind::Contest(Contest::Churn), Some(2.0)),

        ("observers-read",  Observers, Throughput(Mix(100), STANDARD), None),
        ("observers-write", Observers, Throughput(Mix(0), STANDARD), None),
        ("local-churn",     LocalSessions, Kind::Contest(Contest::Churn), None),

        ("skewed",          Shapes, mixed(Shape { is_skewed: true, ..STANDARD }), None),
        ("connections-10k", Shapes, mixed(Shape { connections: 10_000, ..UNPIPELINED }), None),
        ("watches-1m",      Shapes, Throughput(WriteAmidWatches(1_000_000), STANDARD), None),
        ("values-0",        Shapes, mixed(Shape { value_size: 0, ..STANDARD }), None),
        ("values-10k",      Shapes, mixed(Shape { value_size: 10 << 10, outstanding: 16, ..LARGE }), None),
        ("values-1m",       Shapes, mixed(HUGE), None),
        ("deep-paths",      Shapes, mixed(Shape { depth: 50, ..STANDARD }), None),
        ("long-names",      Shapes, mixed(Shape { name_length: 1000, nodes: 20_000, ..STANDARD }), None),
        ("acl-checked",     Shapes, mixed(Shape { is_guarded: true, ..STANDARD }), None),
        ("children-1m",     Shapes, Throughput(AllChildren, Shape { nodes: MILLION.nodes, ..LONE }), None),
        ("nodes-10m",       Shapes, mixed(Shape { nodes: 10_000_000, ..STANDARD }), None),

        ("stress-flood",           Group::Stress,  Kind::Stress(self::Stress::Flood), None),
        ("stress-expiry",          Group::Stress,  Kind::Stress(self::Stress::Expiry), None),
        ("stress-close",           Group::Stress,  Kind::Stress(self::Stress::Close), None),
        ("stress-watches",         Group::Stress,  Kind::Stress(self::Stress::Watches), None),
        ("ensemble-stress-expiry", EnsembleStress, Kind::Stress(self::Stress::Expiry), None),
        ("ensemble-stress-close",  EnsembleStress, Kind::Stress(self::Stress::Close), None),
    ]
};

/// Each is a workload for each of [`TREES`]. The numbers are connections and outstanding requests.
#[rustfmt::skip]
pub const OPERATIONS: &[(&str, Operation, u32, u32)] = &[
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
    ("set-data-watches",    Operation::WriteAmidWatches(100_000), 8, 32),
    ("set-data-quotas",     Operation::WriteAmidQuotas, 8, 32),
];
pub const TREES: [(&str, u32); 2] = [("small", 1000), ("1m", MILLION.nodes)];
