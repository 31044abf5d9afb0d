//! The small file in each directory that ties the two together. The one in `dataDir` also holds
//! what the member has promised, and the one in `dataLogDir` how short a segment can be.

use std::io::{ErrorKind, Write};
use std::path::Path;

use zabra_proto::jute::{Put, Reader};
use zabra_proto::{Zxid, record};

use super::{BLOCK, Disk, Store, StoreError, names};

const MAGIC: [u8; 8] = *b"ZABRAIDN";
/// Raised with every format, or an older server would take the newer files for damage. Version 1
/// has the same fields.
const FORMAT_VERSION: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Promise {
    /// No leader of an earlier epoch will be followed.
    pub epoch: u32,
    /// Until its history reaches this, the member may lack writes that it once acknowledged.
    pub blank_until: Zxid,
}
record!(Promise { epoch, blank_until });

impl Promise {
    /// New directories cannot tell a first start from a lost disk.
    pub const BLANK: Promise = Promise { epoch: 0, blank_until: Zxid::NONE };
}

pub(super) struct Identity {
    pub salt: u64,
    pub promise: Promise,
    pub least_segment_size: u64,
}
record!(Identity { salt, promise, least_segment_size });

impl<D: Disk> Store<D> {
    pub(super) fn read_identity(&self, dir: &Path) -> Result<Option<Identity>, StoreError> {
        let file = dir.join(names::IDENTITY);
        let bytes = match self.disk.read(&file, BLOCK as u64) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            result => result.map_err(StoreError::io(&file))?,
        };
        let content = bytes
            .split_last_chunk()
            .filter(|(content, sum)| crc32c::crc32c(content) == u32::from_be_bytes(**sum))
            .and_then(|(content, _)| content.strip_prefix(&MAGIC));
        let mut reader = Reader::new(content.unwrap_or_default());
        match (reader.get(), reader.get()) {
            (Ok(1..=FORMAT_VERSION), Ok(identity)) => Ok(Some(identity)),
            (Ok(1..=FORMAT_VERSION) | Err(_), _) => Err(StoreError::BadIdentity { file }),
            (Ok(version), _) => Err(StoreError::UnknownVersion { file, version }),
        }
    }

    /// Ends the set-up of new directories. The identity in `dataDir` marks it as complete.
    pub(super) fn write_identities(&self, promise: Promise) -> Result<(), StoreError> {
        self.write_identity(&self.log_dir, Promise::BLANK)?;
        self.write_identity(&self.data_dir, promise)
    }

    pub(super) fn write_identity(&self, dir: &Path, promise: Promise) -> Result<(), StoreError> {
        let mut bytes = Vec::new();
        let Store { salt, least_segment_size, .. } = *self;
        bytes.put(MAGIC).put(FORMAT_VERSION).put(Identity { salt, promise, least_segment_size });
        let checksum = crc32c::crc32c(&bytes);
        bytes.put(checksum);
        let file = dir.join(names::IDENTITY);
        let unfinished = file.with_extension(names::UNFINISHED);
        let written =
            self.disk.write_from(&unfinished, 0).and_then(|mut out| out.write_all(&bytes));
        written.map_err(StoreError::io(&unfinished))?;
        self.publish(&unfinished, &file)
    }
}
