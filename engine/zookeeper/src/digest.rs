//! ZooKeeper's digest of a tree: the sum of a CRC-32 of each node.

use zabra_proto::jute::Put;
use zabra_proto::{path, record};

use crate::snapshot::StoredStat;

const VERSION: i32 = 2;
const UNCOUNTED: &[u8] = b"/zookeeper/";

/// A digest as the files hold it.
#[derive(Clone, Copy, Debug)]
pub struct Recorded {
    version: i32,
    sum: u64,
}
record!(Recorded { version, sum });

impl Recorded {
    /// `None` if it was worked out in another way.
    pub fn sum(self) -> Option<u64> {
        (self.version == VERSION).then_some(self.sum)
    }
}

#[derive(Default)]
pub struct Digest {
    sum: u64,
    /// The sum according to a JVM whose locale knows only ASCII, and spells the rest as `?`.
    ascii_sum: u64,
    buffer: Vec<u8>,
}

impl Digest {
    pub fn add(&mut self, path: &[u8], data: Option<&[u8]>, stat: &StoredStat) {
        if path.starts_with(UNCOUNTED) {
            return;
        }
        let data = data.unwrap_or_default();
        let mut share = self.share(if path == path::ROOT { b"" } else { path }, data, stat);
        self.sum = self.sum.wrapping_add(share);
        if !path.is_ascii() {
            let ascii = String::from_utf8_lossy(path).replace(|c: char| !c.is_ascii(), "?");
            share = self.share(ascii.as_bytes(), data, stat);
        }
        self.ascii_sum = self.ascii_sum.wrapping_add(share);
    }

    fn share(&mut self, path: &[u8], data: &[u8], stat: &StoredStat) -> u64 {
        // One long run of bytes is hashed faster than three short ones.
        let bytes = &mut self.buffer;
        bytes.clear();
        bytes.extend_from_slice(path);
        bytes.extend_from_slice(data);
        bytes.put(stat.czxid).put(stat.mzxid).put(stat.pzxid).put(stat.ctime).put(stat.mtime);
        bytes.put(stat.version).put(stat.cversion).put(stat.aversion).put(stat.owner);
        crc32fast::hash(bytes).into()
    }

    pub fn matches(&self, sum: u64) -> bool {
        sum == self.sum || sum == self.ascii_sum
    }

    pub fn recorded(&self) -> Recorded {
        Recorded { version: VERSION, sum: self.sum }
    }
}
