//! ZooKeeper's transactions, decoded into the changes that Zabra's own are made of.

use zabra_engine::tree::Lifetime;
use zabra_engine::txn::Change;
use zabra_proto::jute::{List, Malformed, Reader};
use zabra_proto::{ErrorCode, OpCode, SessionId, Zxid};

use crate::digest::Recorded;
use crate::password::password;
use crate::snapshot::read_acl;

/// The types of transaction that are not a client's opcode.
const ERROR: i32 = -1;
const OPEN_SESSION: i32 = -10;
const DELETE_CONTAINER: i32 = 20;
/// Stands for the parent's `cversion` in the oldest logs, which do not have it.
pub(crate) const NEXT_CVERSION: i32 = -1;
const DIGEST_SIZE: usize = 12;

pub struct Txn<'a> {
    pub session: SessionId,
    pub xid: i32,
    pub zxid: Zxid,
    pub time: i64,
    /// One change, or a multi and its operations, or a close and the deletes that it names.
    pub changes: Vec<Change<'a>>,
    /// Of the tree after it.
    pub(crate) digest: Option<u64>,
}

impl<'a> Txn<'a> {
    pub(crate) fn read(payload: &'a [u8]) -> Result<Txn<'a>, Malformed> {
        let mut reader = Reader::new(payload);
        let (session, xid, zxid, time) =
            (reader.get()?, reader.get()?, reader.get()?, reader.get()?);
        let first = read_change(reader.get()?, session, &mut reader)?;
        let mut changes = vec![first];
        match first {
            Change::Multi => read_multi(session, &mut reader, &mut changes)?,
            Change::CloseSession => {
                changes.extend(closed_paths(&mut reader).iter().map(|path| Change::Delete { path }))
            }
            _ => {}
        }
        let digest = reader.get().ok().and_then(Recorded::sum);
        Ok(Txn { session, xid, zxid, time, changes, digest })
    }

    pub(crate) fn is_failure(&self) -> bool {
        matches!(self.changes[..], [Change::Failed { .. } | Change::FailedMulti { .. }])
    }
}

fn read_change<'a>(
    kind: i32,
    session: SessionId,
    reader: &mut Reader<'a>,
) -> Result<Change<'a>, Malformed> {
    use OpCode::*;
    Ok(match (kind, OpCode::from_code(kind)) {
        (_, Some(opcode @ (Create | Create2 | CreateContainer | CreateTtl))) => {
            read_create(opcode, session, reader)?
        }
        (DELETE_CONTAINER, _) | (_, Some(Delete)) => Change::Delete { path: reader.get()? },
        (_, Some(SetData | Reconfig)) => {
            Change::SetData { path: reader.get()?, data: reader.get()?, version: reader.get()? }
        }
        (_, Some(SetAcl)) => {
            Change::SetAcl { path: reader.get()?, acl: read_acl(reader)?, version: reader.get()? }
        }
        (_, Some(Check)) => Change::Check { path: reader.get()?, version: reader.get()? },
        (_, Some(Multi)) => Change::Multi,
        (_, Some(CloseSession)) => Change::CloseSession,
        (OPEN_SESSION, _) => {
            Change::OpenSession { timeout_ms: reader.get()?, password: password(session) }
        }
        (ERROR, _) => {
            let error = ErrorCode::from_code(reader.get()?);
            Change::Failed { error: error.unwrap_or(ErrorCode::RuntimeInconsistency) }
        }
        _ => return Err(Malformed),
    })
}

fn read_create<'a>(
    opcode: OpCode,
    session: SessionId,
    reader: &mut Reader<'a>,
) -> Result<Change<'a>, Malformed> {
    let (path, data, acl) = (reader.get()?, reader.get()?, read_acl(reader)?);
    let (parent_cversion, lifetime) = match opcode {
        OpCode::CreateContainer => (reader.get()?, Lifetime::Container),
        OpCode::CreateTtl => (
            reader.get()?,
            Lifetime::Ttl { millis: reader.get::<u64>()?.min(Lifetime::MAX_TTL_MS) },
        ),
        _ => {
            let lifetime =
                if reader.get()? { Lifetime::Session(session) } else { Lifetime::Persistent };
            (reader.get().unwrap_or(NEXT_CVERSION), lifetime)
        }
    };
    Ok(Change::Create { opcode, path, data, acl, owner: lifetime.encode(), parent_cversion })
}

/// One error among the operations makes the whole a failure.
fn read_multi<'a>(
    session: SessionId,
    reader: &mut Reader<'a>,
    changes: &mut Vec<Change<'a>>,
) -> Result<(), Malformed> {
    let (operations, mut failure) = (reader.get::<i32>()?.max(0) as u32, None);
    for failed_at in 0..operations {
        match read_change(reader.get()?, session, &mut Reader::new(reader.get()?))? {
            Change::Failed { error } => {
                failure.get_or_insert(Change::FailedMulti { operations, failed_at, error });
            }
            Change::Multi | Change::OpenSession { .. } | Change::CloseSession => {
                return Err(Malformed);
            }
            change => changes.push(change),
        }
    }
    if let Some(failure) = failure {
        *changes = vec![failure];
    }
    Ok(())
}

/// Nothing says whether a close names its paths, so they count if a digest or nothing follows.
fn closed_paths<'a>(reader: &mut Reader<'a>) -> List<'a, &'a [u8]> {
    let mut after = *reader;
    match after.get() {
        Ok(paths) if matches!(after.rest().len(), 0 | DIGEST_SIZE) => {
            *reader = after;
            paths
        }
        _ => List::EMPTY,
    }
}
