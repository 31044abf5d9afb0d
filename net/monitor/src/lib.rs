//! What a server tells operators and their collectors, as text. `zabra-net` gathers the
//! [`Figures`] and owns the sockets.
//!
//! Names and layouts are ZooKeeper's, since monitors parse them, some by the position of a line.

pub mod audit;
pub mod authorise;
pub mod commands;
mod connection;
mod figures;
pub mod http;
mod json;
mod listing;
pub mod metrics;
pub mod page;
mod recent;
mod text;
pub mod words;

pub use figures::{About, Backups, Figures, Process, Sockets, Survey};
pub use listing::{SessionEntry, Watches};
pub use recent::Recent;

pub const NOT_SERVING: &str = "This ZooKeeper instance is not currently serving requests";
