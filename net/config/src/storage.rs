//! How the data directories are treated, and how ZooKeeper's own files are read and written.

use std::time::Duration;

use crate::ConfigError;
use crate::keys::*;
use crate::settings::Settings;
use crate::units::{above_zero, kibibytes, millis};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Storage {
    /// Whether to make a missing `dataDir` or `dataLogDir`.
    pub create_directories: bool,
    /// Whether a member with no data may found an ensemble without an `initialize` file.
    pub create_database: bool,
    /// A flush that takes longer is logged.
    pub slow_flush: Duration,
    /// The most bytes in one file of the log.
    pub log_size_limit: Option<u64>,
    /// Whether ZooKeeper's logs may be converted without a snapshot.
    pub trust_empty_snapshot: bool,
    /// Whether ZooKeeper's files carry a digest of the tree.
    pub tree_digest: bool,
    /// Whether snapshots in ZooKeeper's format end with the last zxid.
    pub serialize_last_zxid: bool,
    /// For snapshots in ZooKeeper's format.
    pub compression: Compression,
    /// Whether ZooKeeper's files mark TTL nodes as 3.5.3 did.
    pub emulate_353_ttl: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
    Snappy,
}

impl Storage {
    pub(crate) fn read(s: &mut Settings) -> Result<Storage, ConfigError> {
        if s.get(&FORCE_SYNC)? == "no" {
            s.warn(FORCE_SYNC.name, "has no effect: every write is flushed before its reply");
        }
        Ok(Storage {
            create_directories: s.get(&CREATE_DIRECTORIES)?,
            create_database: s.get(&CREATE_DATABASE)?,
            slow_flush: millis(s.get(&SLOW_FLUSH)?),
            log_size_limit: above_zero(s.get(&LOG_SIZE_LIMIT)?).map(kibibytes),
            trust_empty_snapshot: s.get(&TRUST_EMPTY_SNAPSHOT)?,
            tree_digest: s.get(&TREE_DIGEST)?,
            serialize_last_zxid: s.get(&SERIALIZE_LAST_ZXID)?,
            compression: s.optional(&SNAPSHOT_COMPRESSION)?.unwrap_or(Compression::None),
            emulate_353_ttl: s.get(&EMULATE_353_TTL)?,
        })
    }
}
