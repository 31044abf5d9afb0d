//! Which thread runs on which CPU, and whether the host can run a server at all.

mod host;
mod layout;
mod ring;

pub use host::{Host, raise_file_limit};
pub use layout::{BadCpuList, CoreRequest, Layout, LayoutError, parse_cpu_list};
pub use ring::{IoUringRefused, check_io_uring};
