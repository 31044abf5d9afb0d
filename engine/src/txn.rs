//! Transactions: what the leader decided, as the log and the peers get it.
//!
//! A transaction is a frame that holds a [`Header`] and one [`Change`], or [`Change::Multi`] and
//! then one change for each operation. It carries its results, so applying it decides nothing.

use zabra_proto::jute::{Malformed, Reader};
use zabra_proto::{ErrorCode, OpCode, Password, SessionId, Zxid, frame, record, tagged_record};

/// One run of the member that a write came through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub member: u32,
    pub boot: u32,
}
record!(Origin { member, boot });

/// Identifies a write, so that it takes effect once however often it is submitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Serial {
    pub origin: Origin,
    /// Counts from 1.
    pub number: u64,
}
record!(Serial { origin, number });

impl Serial {
    /// For what the leader does by itself, such as expiring a session.
    pub const NONE: Serial = Serial { origin: Origin { member: 0, boot: 0 }, number: 0 };
}

/// One of a member's connection cores.
pub type Lane = u16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Header {
    pub zxid: Zxid,
    /// The leader's wall clock, in milliseconds.
    pub time: i64,
    pub session: SessionId,
    pub xid: i32,
    pub serial: Serial,
    pub lane: Lane,
}
record!(Header { zxid, time, session, xid, serial, lane });

/// ACLs are in their [stored](crate::access::stored) form, and versions are the new ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change<'a> {
    /// The first transaction of a leader. `ensemble` counts only if there is no id yet.
    NewEpoch {
        ensemble: u64,
        config: &'a [u8],
    },
    OpenSession {
        timeout_ms: i32,
        password: Password,
    },
    ResumeSession {
        timeout_ms: i32,
    },
    CloseSession,
    Create {
        opcode: OpCode,
        path: &'a [u8],
        data: Option<&'a [u8]>,
        acl: &'a [u8],
        owner: u64,
        parent_cversion: i32,
    },
    Delete {
        path: &'a [u8],
    },
    SetData {
        path: &'a [u8],
        data: Option<&'a [u8]>,
        version: i32,
    },
    SetAcl {
        path: &'a [u8],
        acl: &'a [u8],
        version: i32,
    },
    Check {
        path: &'a [u8],
        version: i32,
    },
    Multi,
    Failed {
        error: ErrorCode,
    },
    FailedMulti {
        operations: u32,
        failed_at: u32,
        error: ErrorCode,
    },
    /// A local session becomes global, and keeps its id.
    UpgradeSession {
        timeout_ms: i32,
        password: Password,
    },
    /// The new data of `/zookeeper/config`.
    Reconfig {
        config: &'a [u8],
    },
}
tagged_record!(Change<'a> {
    1 => NewEpoch { ensemble, config },
    2 => OpenSession { timeout_ms, password },
    3 => ResumeSession { timeout_ms },
    4 => CloseSession {},
    5 => Create { opcode, path, data, acl, owner, parent_cversion },
    6 => Delete { path },
    7 => SetData { path, data, version },
    8 => SetAcl { path, acl, version },
    9 => Check { path, version },
    10 => Multi {},
    11 => Failed { error },
    12 => FailedMulti { operations, failed_at, error },
    13 => UpgradeSession { timeout_ms, password },
    14 => Reconfig { config },
});

/// One encoded transaction.
#[derive(Clone, Copy)]
pub struct Txn<'a> {
    pub header: Header,
    changes: &'a [u8],
    /// Its size in the log, length prefix included.
    pub size: usize,
}

impl<'a> Txn<'a> {
    #[inline]
    pub fn changes(&self) -> impl Iterator<Item = Result<Change<'a>, Malformed>> + use<'a> {
        let mut reader = Reader::new(self.changes);
        std::iter::from_fn(move || (!reader.rest().is_empty()).then(|| reader.get()))
    }

    /// The node that it changes, if there is exactly one.
    #[inline]
    pub fn path(&self) -> Option<&'a [u8]> {
        self.changes().next()?.ok()?.path()
    }
}

impl<'a> Change<'a> {
    /// The node that it changes, if it is one of the usual changes to a node.
    #[inline]
    pub fn path(self) -> Option<&'a [u8]> {
        match self {
            Change::Create { path, .. }
            | Change::Delete { path }
            | Change::SetData { path, .. } => Some(path),
            _ => None,
        }
    }
}

/// The transactions in `bytes`. It ends after the first error.
#[inline]
pub fn split(mut bytes: &[u8]) -> impl Iterator<Item = Result<Txn<'_>, Malformed>> + Clone {
    std::iter::from_fn(move || {
        (!bytes.is_empty()).then(|| take(&mut bytes).inspect_err(|_| bytes = &[]))
    })
}

#[inline]
fn take<'a>(bytes: &mut &'a [u8]) -> Result<Txn<'a>, Malformed> {
    let body = frame::split(bytes, usize::MAX).ok().flatten().ok_or(Malformed)?;
    let mut reader = Reader::new(body);
    Ok(Txn { header: reader.get()?, changes: reader.rest(), size: 4 + body.len() })
}

/// Consecutive transactions, and where they belong in the history.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    /// The transaction before the first.
    pub previous: Zxid,
    pub last: Zxid,
    pub txns: bytes::Bytes,
}

impl Batch {
    /// The parts up to and including `zxid`, and after it; `None` if it is not in this batch.
    pub fn split_after(&self, zxid: Zxid) -> Option<(Batch, Batch)> {
        let (mut length, mut reached) = (0, self.previous);
        for txn in split(&self.txns).map_while(Result::ok).take_while(|txn| txn.header.zxid <= zxid)
        {
            (length, reached) = (length + txn.size, txn.header.zxid);
        }
        let head = Batch { previous: self.previous, last: zxid, txns: self.txns.slice(..length) };
        let tail = Batch { previous: zxid, last: self.last, txns: self.txns.slice(length..) };
        (reached == zxid).then_some((head, tail))
    }
}
