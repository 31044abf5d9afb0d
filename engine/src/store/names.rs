//! File names. Numbers have a fixed width, so that names sort by age.

use std::fmt;

use zabra_proto::Zxid;

pub const IDENTITY: &str = "identity";
/// The extension of a file that is still being written.
pub const UNFINISHED: &str = "tmp";

pub fn segment(number: u64) -> String {
    format!("log-{number:016x}")
}

pub fn parse_segment(name: &str) -> Option<u64> {
    hex(name.strip_prefix("log-")?)
}

/// A purged segment that is kept to be used again.
pub fn spare(number: u64) -> String {
    format!("spare-{number:016x}")
}

pub fn parse_spare(name: &str) -> Option<u64> {
    hex(name.strip_prefix("spare-")?)
}

/// Whether the file is a part of the state, or may become one.
pub fn is_live(name: &str) -> bool {
    parse_segment(name).or(parse_spare(name)).is_some() || SnapshotName::parse(name).is_some()
}

/// A file that is kept only for the operator. Those of one repair share `id`.
pub fn damaged(id: u64, name: &str) -> String {
    format!("damaged-{:08x}-{name}", id >> 32)
}

/// The segment comes first, so that a leader's snapshot outranks every local one, whatever its zxid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SnapshotName {
    /// Where replay begins.
    pub segment: u64,
    pub zxid: Zxid,
}

impl SnapshotName {
    pub(super) fn parse(name: &str) -> Option<SnapshotName> {
        let (segment, zxid) = name.strip_prefix("snapshot-")?.split_once('-')?;
        Some(SnapshotName { segment: hex(segment)?, zxid: Zxid(hex(zxid)?) })
    }
}

impl fmt::Display for SnapshotName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "snapshot-{:016x}-{:016x}", self.segment, self.zxid.0)
    }
}

fn hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 16)
}
