//! Everything that a client can send after its handshake.

use crate::jute::{List, Malformed, Put, Reader, Record};
use crate::write::read_multi_opcode;
use crate::{Multi, MultiHeader, OpCode, Write, Zxid, frame};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request<'a> {
    Read(Read<'a>),
    Write(Write<'a>),
    Sync {
        path: Option<&'a [u8]>,
    },
    Auth {
        scheme: &'a [u8],
        credentials: &'a [u8],
    },
    Sasl {
        token: &'a [u8],
    },
    Reconfig {
        joining: Option<&'a [u8]>,
        leaving: Option<&'a [u8]>,
        members: Option<&'a [u8]>,
        config_id: i64,
    },
}

/// The requests that a server answers by itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Read<'a> {
    Ping,
    Exists { path: &'a [u8], watch: bool },
    GetData { path: &'a [u8], watch: bool },
    GetChildren { path: &'a [u8], watch: bool, with_stat: bool },
    GetAcl { path: &'a [u8] },
    GetAllChildrenNumber { path: &'a [u8] },
    GetEphemerals { prefix: &'a [u8] },
    Multi(Multi<'a, ReadOp<'a>>),
    WhoAmI,
    SetWatches(SetWatches<'a>),
    AddWatch { path: &'a [u8], mode: i32 },
    CheckWatches { path: &'a [u8], kind: i32 },
    RemoveWatches { path: &'a [u8], kind: i32 },
}

/// The watches that a client held before it reconnected.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SetWatches<'a> {
    /// The last zxid that the client saw.
    pub since: Zxid,
    pub data: List<'a, &'a [u8]>,
    pub exist: List<'a, &'a [u8]>,
    pub child: List<'a, &'a [u8]>,
    /// Persistent and recursive watches, which only `setWatches2` carries.
    pub lasting: Option<[List<'a, &'a [u8]>; 2]>,
}

/// One operation of a multiRead.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReadOp<'a> {
    /// `GetData` or `GetChildren`.
    pub opcode: OpCode,
    pub path: &'a [u8],
}

impl<'a> Record<'a> for ReadOp<'a> {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let (opcode, path) = (read_multi_opcode(reader)?, reader.get()?);
        let _watch: bool = reader.get()?;
        let is_read = matches!(opcode, OpCode::GetData | OpCode::GetChildren);
        is_read.then_some(ReadOp { opcode, path }).ok_or(Malformed)
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.put(MultiHeader { kind: self.opcode as i32, done: false, err: -1 });
        out.put(self.path).put(false);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestError {
    UnknownOpcode,
    Malformed,
}

impl From<Malformed> for RequestError {
    fn from(_: Malformed) -> Self {
        RequestError::Malformed
    }
}

impl<'a> Request<'a> {
    /// Decodes what follows the xid and the opcode in a frame.
    #[inline(always)]
    pub fn decode(opcode: i32, body: &'a [u8]) -> Result<Self, RequestError> {
        use OpCode::*;
        let r = &mut Reader::new(body);
        let opcode = OpCode::from_code(opcode).ok_or(RequestError::UnknownOpcode)?;
        Ok(Request::Read(match opcode {
            Ping => Read::Ping,
            Exists => Read::Exists { path: r.get()?, watch: r.get()? },
            GetData => Read::GetData { path: r.get()?, watch: r.get()? },
            GetChildren | GetChildren2 => Read::GetChildren {
                path: r.get()?,
                watch: r.get()?,
                with_stat: opcode == GetChildren2,
            },
            GetAcl => Read::GetAcl { path: r.get()? },
            GetAllChildrenNumber => Read::GetAllChildrenNumber { path: r.get()? },
            GetEphemerals => Read::GetEphemerals { prefix: r.get_or_empty()? },
            MultiRead => Read::Multi(r.get()?),
            WhoAmI => Read::WhoAmI,
            SetWatches | SetWatches2 => Read::SetWatches(self::SetWatches {
                since: r.get()?,
                data: r.get()?,
                exist: r.get()?,
                child: r.get()?,
                lasting: if opcode == SetWatches2 { Some([r.get()?, r.get()?]) } else { None },
            }),
            AddWatch => Read::AddWatch { path: r.get()?, mode: r.get()? },
            CheckWatches => Read::CheckWatches { path: r.get_or_empty()?, kind: r.get()? },
            RemoveWatches => Read::RemoveWatches { path: r.get_or_empty()?, kind: r.get()? },
            Create | Create2 | CreateContainer | CreateTtl | Delete | SetData | SetAcl | Multi
            | CloseSession => return Ok(Request::Write(Write::read_body(opcode, r)?)),
            Sync => return Ok(Request::Sync { path: r.get()? }),
            Auth => {
                let _type: i32 = r.get()?;
                let (scheme, credentials): (_, Option<&[u8]>) = (r.get_or_empty()?, r.get()?);
                // Null has no digest, so it fails as an unknown scheme does.
                let scheme =
                    if scheme == b"digest" && credentials.is_none() { &[] } else { scheme };
                return Ok(Request::Auth { scheme, credentials: credentials.unwrap_or_default() });
            }
            Sasl => return Ok(Request::Sasl { token: r.get_or_empty()? }),
            Reconfig => {
                let (joining, leaving, members) = (r.get()?, r.get()?, r.get()?);
                return Ok(Request::Reconfig { joining, leaving, members, config_id: r.get()? });
            }
            // A check exists only inside a multi.
            Check => return Err(RequestError::UnknownOpcode),
        }))
    }

    /// Appends the request as a whole frame.
    #[inline]
    pub fn encode(&self, xid: i32, out: &mut Vec<u8>) {
        frame::write(out, |out| {
            out.put(xid);
            match *self {
                Request::Read(read) => read.encode(out),
                Request::Write(write) => write.write_body(out.put(write.opcode())),
                Request::Sync { path } => _ = out.put(OpCode::Sync).put(path),
                Request::Auth { scheme, credentials } => {
                    out.put(OpCode::Auth).put(0i32).put(scheme).put(credentials);
                }
                Request::Sasl { token } => _ = out.put(OpCode::Sasl).put(token),
                Request::Reconfig { joining, leaving, members, config_id } => {
                    out.put(OpCode::Reconfig).put(joining).put(leaving).put(members).put(config_id);
                }
            }
        });
    }
}

impl Read<'_> {
    #[inline]
    fn encode(self, out: &mut Vec<u8>) {
        match self {
            Read::Ping => out.put(OpCode::Ping),
            Read::Exists { path, watch } => out.put(OpCode::Exists).put(path).put(watch),
            Read::GetData { path, watch } => out.put(OpCode::GetData).put(path).put(watch),
            Read::GetChildren { path, watch, with_stat } => {
                let opcode = if with_stat { OpCode::GetChildren2 } else { OpCode::GetChildren };
                out.put(opcode).put(path).put(watch)
            }
            Read::GetAcl { path } => out.put(OpCode::GetAcl).put(path),
            Read::GetAllChildrenNumber { path } => out.put(OpCode::GetAllChildrenNumber).put(path),
            Read::GetEphemerals { prefix } => out.put(OpCode::GetEphemerals).put(prefix),
            Read::Multi(ops) => out.put(OpCode::MultiRead).put(ops),
            Read::WhoAmI => out.put(OpCode::WhoAmI),
            Read::SetWatches(SetWatches { since, data, exist, child, lasting }) => {
                out.put(if lasting.is_some() { OpCode::SetWatches2 } else { OpCode::SetWatches });
                out.put(since).put(data).put(exist).put(child);
                lasting.into_iter().flatten().fold(out, |out, paths| out.put(paths))
            }
            Read::AddWatch { path, mode } => out.put(OpCode::AddWatch).put(path).put(mode),
            Read::CheckWatches { path, kind } => out.put(OpCode::CheckWatches).put(path).put(kind),
            Read::RemoveWatches { path, kind } => {
                out.put(OpCode::RemoveWatches).put(path).put(kind)
            }
        };
    }
}
