//! Reading a snapshot.
//!
//! ```text
//! "ZKSN" 2 -1
//! count, (session, timeout)...
//! count, (ACL id, ACL)...
//! (path, data, ACL id, stat)...  "/"     parents first; the root's path is empty
//! seal                                   Adler-32 of all before it, and "/"
//! zxid, digest, seal                     since 3.6, unless switched off
//! zxid, seal                             since 3.9, unless switched off
//! ```

use std::borrow::Cow;

use ahash::AHashMap;
use simd_adler32::Adler32;
use zabra_engine::tree::Meta;
use zabra_proto::jute::{Malformed, Reader};
use zabra_proto::{AclList, OPEN_ACL, Zxid, path, record};

use crate::Problem;
use crate::digest::Recorded;
use crate::image::{Image, Node};

pub(crate) const HEADER: &[u8] = b"ZKSN\0\0\0\x02\xff\xff\xff\xff\xff\xff\xff\xff";
pub(crate) const END: &[u8] = b"/";
pub(crate) const OPEN_ACL_ID: i64 = -1;
/// Nothing tags the trailers, so they are told apart by what is left of the file.
const LAST_TRAILER_SIZE: usize = 21;

/// What ZooKeeper keeps of a node's Stat.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct StoredStat {
    pub czxid: u64,
    pub mzxid: u64,
    pub ctime: i64,
    pub mtime: i64,
    pub version: i32,
    pub cversion: i32,
    pub aversion: i32,
    pub owner: u64,
    pub pzxid: u64,
}
record!(StoredStat { czxid, mzxid, ctime, mtime, version, cversion, aversion, owner, pzxid });

impl From<Meta> for StoredStat {
    fn from(meta: Meta) -> StoredStat {
        let Meta { czxid, mzxid, ctime, mtime, version, cversion, aversion, owner, pzxid, .. } =
            meta;
        StoredStat { czxid, mzxid, ctime, mtime, version, cversion, aversion, owner, pzxid }
    }
}

impl From<StoredStat> for Meta {
    fn from(stat: StoredStat) -> Meta {
        let StoredStat { czxid, mzxid, ctime, mtime, version, cversion, aversion, owner, pzxid } =
            stat;
        let rest = Meta::default();
        Meta { czxid, mzxid, pzxid, ctime, mtime, owner, version, cversion, aversion, ..rest }
    }
}

/// A snapshot whose checksums hold.
#[derive(Default)]
pub struct Snapshot<'a> {
    pub image: Image<'a>,
    /// The last transaction that was applied while it was written, if it says.
    pub fuzzy_until: Option<Zxid>,
    /// The digest that the tree has once the log is replayed up to that zxid.
    pub(crate) digest: Option<(Zxid, u64)>,
}

impl<'a> Snapshot<'a> {
    /// `file` must be [decompressed](crate::decompress).
    pub fn read(file: &'a [u8]) -> Result<Snapshot<'a>, Problem> {
        if !file.starts_with(&HEADER[..4]) {
            return Err(Problem::WrongKind("snapshot"));
        }
        let mut parts = Parts { file, reader: Reader::new(file), checksum: Adler32::new(), at: 0 };
        let mut snapshot = Snapshot { image: parts.sealed(read_body)?, ..Snapshot::default() };
        if parts.reader.rest().len() > LAST_TRAILER_SIZE {
            let (zxid, digest): (Zxid, Recorded) =
                parts.sealed(|reader| Ok((reader.get()?, reader.get()?)))?;
            // A server that has applied nothing since it started writes zeros.
            snapshot.fuzzy_until = (zxid > Zxid::ZERO).then_some(zxid);
            snapshot.digest = snapshot.fuzzy_until.zip(digest.sum());
        }
        if !parts.reader.rest().is_empty() {
            let zxid = Some(parts.sealed(Reader::get)?).filter(|&zxid| zxid != Zxid::NONE);
            snapshot.fuzzy_until = snapshot.fuzzy_until.max(zxid);
        }
        Ok(snapshot)
    }
}

/// Takes the sealed parts off a file.
struct Parts<'a> {
    file: &'a [u8],
    reader: Reader<'a>,
    checksum: Adler32,
    /// How much of the file the checksum covers.
    at: usize,
}

impl<'a> Parts<'a> {
    fn sealed<T>(
        &mut self,
        read: impl FnOnce(&mut Reader<'a>) -> Result<T, Malformed>,
    ) -> Result<T, Problem> {
        let part = read(&mut self.reader);
        let end = self.file.len() - self.reader.rest().len();
        let part = part.or(Err(Problem::Malformed(end)))?;
        self.checksum.write(&self.file[self.at..end]);
        self.at = end;
        match (self.reader.get::<u64>(), self.reader.get()) {
            (Ok(sum), Ok(END)) if sum == u64::from(self.checksum.finish()) => Ok(part),
            (Ok(_), Ok(_)) => Err(Problem::BadSeal(end)),
            _ => Err(Problem::Malformed(end)),
        }
    }
}

fn read_body<'a>(reader: &mut Reader<'a>) -> Result<Image<'a>, Malformed> {
    reader.take(HEADER.len())?;
    let mut image = Image::default();
    for _ in 0..reader.get::<u32>()? {
        image.sessions.insert(reader.get()?, reader.get()?);
    }
    let mut acls = AHashMap::from([(OPEN_ACL_ID, image.intern_acl(&[]))]);
    for _ in 0..reader.get::<u32>()? {
        acls.insert(reader.get()?, image.intern_acl(read_acl(reader)?));
    }
    loop {
        let path = match reader.get()? {
            END => return Ok(image),
            [] => path::ROOT,
            path => path,
        };
        let data = reader.get::<Option<&[u8]>>()?.map(Cow::Borrowed);
        // The table is written first, so it lacks the ACLs that came into use meanwhile.
        let acl = acls.get(&reader.get::<i64>()?).copied();
        image.insert(Cow::Borrowed(path), Node { data, acl, stat: reader.get()? });
    }
}

/// Gives the [stored](zabra_engine::access::stored) form. To ZooKeeper an empty ACL is an open one.
pub(crate) fn read_acl<'a>(reader: &mut Reader<'a>) -> Result<&'a [u8], Malformed> {
    let mut acl = AclList::EMPTY;
    let encoded = reader.span(|reader| reader.get().map(|list| acl = list))?;
    Ok(if acl.is_empty() || acl == OPEN_ACL { &[] } else { encoded })
}
