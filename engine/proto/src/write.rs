//! The requests that change state, and so pass through the leader.

use std::marker::PhantomData;

use crate::jute::{Malformed, Put, Reader, Record};
use crate::{AclList, MultiHeader, OpCode};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Write<'a> {
    One(Op<'a>),
    Multi(Multi<'a, Op<'a>>),
    CloseSession,
}

impl<'a> Write<'a> {
    pub fn opcode(&self) -> OpCode {
        match self {
            Write::One(op) => op.opcode(),
            Write::Multi(_) => OpCode::Multi,
            Write::CloseSession => OpCode::CloseSession,
        }
    }

    #[inline]
    pub fn for_each_op(&self, mut visit: impl FnMut(Op<'a>)) {
        match self {
            Write::One(op) => visit(*op),
            Write::Multi(ops) => ops.iter().for_each(visit),
            Write::CloseSession => {}
        }
    }

    #[inline]
    pub fn read_body(opcode: OpCode, reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        match opcode {
            OpCode::Multi => reader.get().map(Write::Multi),
            OpCode::CloseSession => Ok(Write::CloseSession),
            _ => Op::read_body(opcode, reader).map(Write::One),
        }
    }

    #[inline]
    pub fn write_body(&self, out: &mut Vec<u8>) {
        match self {
            Write::One(op) => op.write_body(out),
            Write::Multi(ops) => ops.write(out),
            Write::CloseSession => {}
        }
    }
}

/// An operation on one node. A `version` of -1 matches any.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op<'a> {
    Create(Create<'a>),
    Delete { path: &'a [u8], version: i32 },
    SetData { path: &'a [u8], data: Option<&'a [u8]>, version: i32 },
    SetAcl { path: &'a [u8], acl: AclList<'a>, version: i32 },
    Check { path: &'a [u8], version: i32 },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Create<'a> {
    /// One of the four create opcodes.
    pub opcode: OpCode,
    pub path: &'a [u8],
    pub data: Option<&'a [u8]>,
    pub acl: AclList<'a>,
    /// A [`CreateMode`], unchecked: bad flags are an error of the operation, not of the frame.
    pub flags: i32,
    /// -1 unless the opcode is `CreateTtl`.
    pub ttl_ms: i64,
}

impl Create<'_> {
    /// Inside a multi, ZooKeeper lets the flags correct the opcode. Some clients rely on that: they
    /// ask for a container with the plain one.
    fn in_multi(self) -> Result<Self, Malformed> {
        let (mode, carries_ttl) =
            (CreateMode::from_flags(self.flags), self.opcode == OpCode::CreateTtl);
        let opcode = match mode {
            Some(mode) if mode.has_ttl() && carries_ttl => return Ok(self),
            Some(CreateMode::Container) => OpCode::CreateContainer,
            _ if carries_ttl => OpCode::Create,
            Some(mode) if !mode.has_ttl() => self.opcode,
            _ => return Err(Malformed),
        };
        Ok(Create { opcode, ttl_ms: -1, ..self })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub enum CreateMode {
    Persistent = 0,
    Ephemeral = 1,
    PersistentSequential = 2,
    EphemeralSequential = 3,
    Container = 4,
    Ttl = 5,
    TtlSequential = 6,
}

impl CreateMode {
    pub fn from_flags(flags: i32) -> Option<CreateMode> {
        use CreateMode::*;
        [
            Persistent,
            Ephemeral,
            PersistentSequential,
            EphemeralSequential,
            Container,
            Ttl,
            TtlSequential,
        ]
        .into_iter()
        .find(|&mode| mode as i32 == flags)
    }

    pub fn is_ephemeral(self) -> bool {
        matches!(self, Self::Ephemeral | Self::EphemeralSequential)
    }

    pub fn is_sequential(self) -> bool {
        matches!(self, Self::PersistentSequential | Self::EphemeralSequential | Self::TtlSequential)
    }

    pub fn has_ttl(self) -> bool {
        matches!(self, Self::Ttl | Self::TtlSequential)
    }
}

impl<'a> Op<'a> {
    /// A plain create that anyone may read and change.
    pub fn create(path: &'a [u8], data: &'a [u8], mode: CreateMode) -> Self {
        let (opcode, acl) = (OpCode::Create, crate::OPEN_ACL);
        Op::Create(Create { opcode, path, data: Some(data), acl, flags: mode as i32, ttl_ms: -1 })
    }

    pub fn opcode(&self) -> OpCode {
        match self {
            Op::Create(create) => create.opcode,
            Op::Delete { .. } => OpCode::Delete,
            Op::SetData { .. } => OpCode::SetData,
            Op::SetAcl { .. } => OpCode::SetAcl,
            Op::Check { .. } => OpCode::Check,
        }
    }

    pub fn path(&self) -> &'a [u8] {
        match *self {
            Op::Create(Create { path, .. })
            | Op::Delete { path, .. }
            | Op::SetData { path, .. }
            | Op::SetAcl { path, .. }
            | Op::Check { path, .. } => path,
        }
    }

    #[inline(always)]
    fn read_body(opcode: OpCode, r: &mut Reader<'a>) -> Result<Self, Malformed> {
        // Where ZooKeeper validates the path first, a null one is a bad argument like an empty one.
        Ok(match opcode {
            OpCode::Create | OpCode::Create2 | OpCode::CreateContainer | OpCode::CreateTtl => {
                let (path, data, acl, flags) = (r.get()?, r.get()?, r.get()?, r.get()?);
                let ttl_ms = if opcode == OpCode::CreateTtl { r.get()? } else { -1 };
                Op::Create(Create { opcode, path, data, acl, flags, ttl_ms })
            }
            OpCode::Delete => Op::Delete { path: r.get()?, version: r.get()? },
            OpCode::SetData => {
                Op::SetData { path: r.get_or_empty()?, data: r.get()?, version: r.get()? }
            }
            OpCode::SetAcl => {
                Op::SetAcl { path: r.get_or_empty()?, acl: r.get()?, version: r.get()? }
            }
            OpCode::Check => Op::Check { path: r.get_or_empty()?, version: r.get()? },
            _ => return Err(Malformed),
        })
    }

    #[inline]
    fn write_body(&self, out: &mut Vec<u8>) {
        match *self {
            Op::Create(Create { opcode, path, data, acl, flags, ttl_ms }) => {
                out.put(path).put(data).put(acl).put(flags);
                if opcode == OpCode::CreateTtl { out.put(ttl_ms) } else { out }
            }
            Op::Delete { path, version } | Op::Check { path, version } => {
                out.put(path).put(version)
            }
            Op::SetData { path, data, version } => out.put(path).put(data).put(version),
            Op::SetAcl { path, acl, version } => out.put(path).put(acl).put(version),
        };
    }
}

/// An operation as a multi holds it: behind a [`MultiHeader`].
impl<'a> Record<'a> for Op<'a> {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        match read_multi_opcode(reader)? {
            OpCode::SetAcl => Err(Malformed),
            opcode => match Op::read_body(opcode, reader)? {
                Op::Create(create) => create.in_multi().map(Op::Create),
                op => Ok(op),
            },
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.put(MultiHeader { kind: self.opcode() as i32, done: false, err: -1 });
        self.write_body(out);
    }
}

pub(crate) fn read_multi_opcode(reader: &mut Reader) -> Result<OpCode, Malformed> {
    OpCode::from_code(reader.get::<MultiHeader>()?.kind).ok_or(Malformed)
}

/// The operations of a multi or multiRead, checked but left encoded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Multi<'a, T> {
    ops: &'a [u8],
    op: PhantomData<T>,
}

impl<'a, T: Record<'a>> Multi<'a, T> {
    /// Encodes `ops` into `buffer`, replacing what it held.
    pub fn build<'i>(
        buffer: &'a mut Vec<u8>,
        ops: impl IntoIterator<Item = impl Record<'i>>,
    ) -> Self {
        buffer.clear();
        ops.into_iter().for_each(|op| op.write(buffer));
        Multi { ops: buffer, op: PhantomData }
    }

    pub fn iter(&self) -> impl Iterator<Item = T> + use<'a, T> {
        let mut reader = Reader::new(self.ops);
        std::iter::from_fn(move || reader.get().ok())
    }
}

impl<'a, T: Record<'a>> Record<'a> for Multi<'a, T> {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let ops = reader.span(|reader| {
            while !Reader::new(reader.rest()).get::<MultiHeader>()?.done {
                T::read(reader)?;
            }
            Ok(())
        })?;
        reader.get::<MultiHeader>()?;
        Ok(Multi { ops, op: PhantomData })
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.ops);
        out.put(MultiHeader::END);
    }
}
