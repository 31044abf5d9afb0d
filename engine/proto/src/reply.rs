//! The parts that replies are made of.

use crate::jute::{Malformed, Put, Reader, Record};
use crate::{EventType, SessionId, Zxid, record};

/// Begins every reply. A body follows only when `err` is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReplyHeader {
    pub xid: i32,
    pub zxid: Zxid,
    pub err: i32,
}
record!(ReplyHeader { xid, zxid, err });

impl ReplyHeader {
    pub const SIZE: usize = 16;
}

/// A node's metadata, as clients see it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stat {
    pub czxid: Zxid,
    pub mzxid: Zxid,
    pub ctime: i64,
    pub mtime: i64,
    pub version: i32,
    pub cversion: i32,
    pub aversion: i32,
    pub ephemeral_owner: SessionId,
    pub data_length: i32,
    pub num_children: i32,
    pub pzxid: Zxid,
}
record!(Stat {
    czxid,
    mzxid,
    ctime,
    mtime,
    version,
    cversion,
    aversion,
    ephemeral_owner,
    data_length,
    num_children,
    pzxid
});

impl Stat {
    pub const SIZE: usize = 68;
}

/// Precedes each operation of a multi, and each of its results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MultiHeader {
    /// An opcode, or [`MultiHeader::ERROR`].
    pub kind: i32,
    pub done: bool,
    pub err: i32,
}
record!(MultiHeader { kind, done, err });

impl MultiHeader {
    /// The kind of a result whose body is an error code.
    pub const ERROR: i32 = -1;
    pub const END: MultiHeader = MultiHeader { kind: -1, done: true, err: -1 };

    /// Appends the header of a successful result.
    pub fn put_result(out: &mut Vec<u8>, opcode: crate::OpCode) {
        out.put(MultiHeader { kind: opcode as i32, done: false, err: 0 });
    }

    /// Appends a whole failed result.
    pub fn put_error(out: &mut Vec<u8>, err: i32) {
        out.put(MultiHeader { kind: Self::ERROR, done: false, err }).put(err);
    }
}

/// The body of a watch notification.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event<'a> {
    pub kind: EventType,
    pub path: &'a [u8],
}

impl<'a> Record<'a> for Event<'a> {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let kind = reader.get()?;
        let _state: i32 = reader.get()?;
        Ok(Event { kind, path: reader.get()? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        const SYNC_CONNECTED: i32 = 3;
        out.put(self.kind).put(SYNC_CONNECTED).put(self.path);
    }
}
