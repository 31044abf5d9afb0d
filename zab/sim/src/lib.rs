//! Whole ensembles and their clients in one thread, over a simulated clock, network and disk.
//!
//! The members are the production [`Replica`](zabra_zab::Replica),
//! [`Front`](zabra_engine::front::Front) and [`Store`](zabra_engine::store::Store). Every choice
//! comes from one seed, so a seed replays a run exactly. An oracle sees each step, and panics at
//! the first that breaks a promise.
//!
//! A scenario drives a [`Cluster`] by hand. [`run_seed`] puts one through random faults.

/// Adds a line to the trace.
macro_rules! note {
    ($cluster:expr, $($line:tt)*) => {
        tracing::trace!("{:.6} {}", $cluster.agenda.now.as_secs_f64(), format_args!($($line)*))
    };
}

mod agenda;
mod call;
mod client;
mod cluster;
mod counts;
mod disk;
mod faults;
mod harm;
mod lane;
mod network;
mod operator;
mod oracle;
mod process;
mod script;
mod shape;
mod storage;
mod storm;

pub use call::{Call, Edit, Op, Reply, Ticket};
pub use client::{ClientId, Habit};
pub use cluster::{Cluster, Seed, print_trace};
pub use counts::{Count, Counts};
pub use disk::{Damage, Mishap};
pub use harm::{Rot, WriteFault};
pub use network::Verdict;
pub use operator::{RESTORED, membership};
pub use shape::{
    Changes, INIT_LIMIT, LEADER_TIMEOUT, SESSION_TIMEOUT, SHORT_SESSION_TIMEOUT, SYNC_LIMIT, Shape,
};
pub use storm::run_seed;
