//! The production members, in memory, under bad bytes.
//!
//! Each of [`client_frames`], [`peer_frames`], [`log`] and [`snapshot`] takes any bytes, and panics
//! only on a bug. They read their input as edits to valid traffic or valid files, so random bytes
//! reach deep without a corpus. The fuzz targets and the seeded tests both call them.

mod clients;
mod disk;
mod files;
mod input;
mod member;
mod peers;
mod sample;

pub use clients::client_frames;
pub use disk::MemoryDisk;
pub use files::{log, snapshot};
pub use peers::peer_frames;
pub use sample::Sample;
