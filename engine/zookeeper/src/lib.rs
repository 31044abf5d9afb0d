//! ZooKeeper's own files, of versions 3.4 to 3.9: reading them into a state, and writing one out.
//!
//! A [`Snapshot`] is fuzzy: it may hold some of the changes after the zxid in its name. Replaying
//! the [`Log`] over it gives an exact tree. [`Folders`] does both, for a stopped server's
//! `version-2` folders.

mod compression;
mod digest;
mod error;
mod export;
mod folders;
mod image;
mod log;
mod password;
mod recovery;
mod snapshot;
#[cfg(test)]
mod tests;
mod txn;

use std::io::Read;

use zabra_engine::state::State;

pub use compression::{Compression, decompress};
pub use error::{Problem, TakeoverError};
pub use export::{Format, write_snapshot};
pub use folders::{FOLDER, FileKind, Folders};
pub use image::{Image, Options};
pub use log::{Ending, Log};
pub use recovery::Converted;
pub use snapshot::Snapshot;
pub use txn::Txn;

/// Reads a snapshot that comes without its name or a log, as the admin server's `restore` gets it.
///
/// It may be compressed, and its content must stay below `limit` bytes. The state is at the last
/// zxid that the snapshot holds.
pub fn read_snapshot(source: impl Read, limit: u64, options: Options) -> Result<State, Problem> {
    let mut file = Vec::new();
    let below_limit = |bytes: Vec<u8>| match (bytes.len() as u64) < limit {
        true => Ok(bytes),
        false => Err(Problem::TooLarge),
    };
    source.take(limit).read_to_end(&mut file)?;
    let file = below_limit(compression::decompress_about(below_limit(file)?, limit)?)?;
    let snapshot = Snapshot::read(&file)?;
    let zxid = snapshot.fuzzy_until.unwrap_or_else(|| snapshot.image.latest_change());
    snapshot.image.into_state(zxid, options)
}
