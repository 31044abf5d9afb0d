//! Which thread runs on which CPU, whether the host can run a server, and how well.

pub mod doctor;
mod host;
mod layout;
mod ring;

pub use host::{Host, raise_file_limit};
pub use layout::{CoreRequest, Layout, LayoutError, parse_cpu_list};
pub use ring::{IoUringRefused, check_io_uring};

/// Where a server keeps its files, under `dataDir` and under `dataLogDir`.
pub const FOLDER: &str = "zabra";
