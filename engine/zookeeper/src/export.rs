//! Writing a tree in the format that [`snapshot`](crate::snapshot) reads.

use std::io::{self, Write};

use indexmap::IndexSet;
use simd_adler32::Adler32;
use zabra_engine::tree::View;
use zabra_proto::jute::Put;
use zabra_proto::{Zxid, path};

use crate::Compression;
use crate::digest::Digest;
use crate::snapshot::{END, HEADER, OPEN_ACL_ID, StoredStat};

const WRITTEN_AT_ONCE: usize = 256 << 10;

/// What ZooKeeper's settings change about a snapshot. The default is theirs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Format {
    pub compression: Compression,
    /// With `digest.enabled=false`, ZooKeeper takes a digest for damage.
    pub omits_digest: bool,
    pub omits_last_zxid: bool,
}

impl Format {
    /// Writes `tree`, which is as of `zxid`. It walks all of it twice, so it is not for a hot core.
    pub fn write(self, tree: View, zxid: Zxid, sink: impl Write) -> io::Result<()> {
        self.compression.compress(sink, |sink| write_content(self, tree, zxid, sink))
    }
}

/// Writes a snapshot in the default [`Format`].
pub fn write_snapshot(tree: View, zxid: Zxid, sink: impl Write) -> io::Result<()> {
    Format::default().write(tree, zxid, sink)
}

fn write_content(format: Format, tree: View, zxid: Zxid, sink: impl Write) -> io::Result<()> {
    let mut out = Sealer { sink, pending: HEADER.to_vec(), checksum: Adler32::new() };
    let sessions: Vec<_> = tree.sessions().collect();
    out.pending.put(sessions.len() as u32);
    for session in sessions {
        out.pending.put(session.id).put(session.timeout_ms);
    }

    let mut acls = IndexSet::<&[u8], ahash::RandomState>::default();
    tree.walk(path::ROOT, |_, node| acls.extend(Some(node.acl()).filter(|acl| !acl.is_empty())));
    let acl_id = |acl: &[u8]| acls.get_index_of(acl).map_or(OPEN_ACL_ID, |index| index as i64 + 1);
    out.pending.put(acls.len() as u32);
    for acl in &acls {
        out.pending.put(acl_id(acl)).extend_from_slice(acl);
    }

    let (mut digest, mut written) = (Digest::default(), Ok(()));
    tree.walk(path::ROOT, |path, node| {
        if written.is_ok() {
            let stat = StoredStat::from(node.meta);
            digest.add(path, node.data(), &stat);
            let path = if path == path::ROOT { b"" } else { path };
            out.pending.put(path).put(node.data()).put(acl_id(node.acl())).put(stat);
            if out.pending.len() >= WRITTEN_AT_ONCE {
                written = out.drain();
            }
        }
    });
    written?;
    out.pending.put(END);
    out.seal()?;
    if !format.omits_digest {
        out.pending.put(zxid).put(digest.recorded());
        out.seal()?;
    }
    if !format.omits_last_zxid {
        out.pending.put(zxid);
        out.seal()?;
    }
    out.drain()
}

struct Sealer<W> {
    sink: W,
    pending: Vec<u8>,
    checksum: Adler32,
}

impl<W: Write> Sealer<W> {
    fn drain(&mut self) -> io::Result<()> {
        self.checksum.write(&self.pending);
        self.sink.write_all(&self.pending).map(|()| self.pending.clear())
    }

    fn seal(&mut self) -> io::Result<()> {
        self.drain()?;
        self.pending.put(u64::from(self.checksum.finish())).put(END);
        Ok(())
    }
}
