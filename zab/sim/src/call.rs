//! What a simulated client can ask, and what it gets back.

use bytes::Bytes;
use zabra_proto::jute::{List, Put, Reader};
use zabra_proto::{
    self as proto, Acl, CreateMode, ErrorCode, Identity, Multi, OpCode, Read, Request, Write, Zxid,
    frame, perms,
};
use zabra_zab::Membership;

/// A change to one node. A `version` of -1 matches any.
#[derive(Clone, Debug)]
pub enum Op {
    /// A `private` node has the `auth` ACL, which stands for its creator's identities.
    Create {
        path: String,
        data: Bytes,
        mode: CreateMode,
        private: bool,
    },
    Set {
        path: String,
        data: Bytes,
        version: i32,
    },
    Delete {
        path: String,
    },
}

impl Op {
    pub fn create_as(mode: CreateMode, path: &str, data: &[u8]) -> Op {
        Op::Create { path: path.into(), data: Bytes::copy_from_slice(data), mode, private: false }
    }

    pub fn create(path: &str, data: &[u8]) -> Op {
        Op::create_as(CreateMode::Persistent, path, data)
    }

    pub fn ephemeral(path: &str) -> Op {
        Op::create_as(CreateMode::Ephemeral, path, b"")
    }

    pub fn set(path: &str, data: &[u8]) -> Op {
        Op::Set { path: path.into(), data: Bytes::copy_from_slice(data), version: -1 }
    }

    pub fn delete(path: &str) -> Op {
        Op::Delete { path: path.into() }
    }

    fn on_wire<'a>(&'a self, creator_only: proto::AclList<'a>) -> proto::Op<'a> {
        match self {
            Op::Create { path, data, mode, private } => {
                let mut op = proto::Op::create(path.as_bytes(), data, *mode);
                if let (proto::Op::Create(create), true) = (&mut op, private) {
                    create.acl = creator_only;
                }
                op
            }
            Op::Set { path, data, version } => {
                proto::Op::SetData { path: path.as_bytes(), data: Some(data), version: *version }
            }
            Op::Delete { path } => proto::Op::Delete { path: path.as_bytes(), version: -1 },
        }
    }
}

/// A reconfig request, and the membership that it is meant to lead to.
#[derive(Clone, Debug)]
pub struct Edit {
    pub from: Membership,
    pub to: Membership,
    /// Else it names only the differences, if the memberships allow that.
    pub is_whole: bool,
}

impl Edit {
    /// The joining, the leaving and the whole.
    fn fields(&self) -> [Option<String>; 3] {
        let Edit { from, to, is_whole } = self;
        if *is_whole || [from, to].iter().any(|one| one.lines().contains("group")) {
            return [None, None, Some(to.lines())];
        }
        let joining = to.servers().iter().filter(|&server| from.server(server.id) != Some(server));
        let leaving = from.servers().iter().filter(|server| to.server(server.id).is_none());
        let joining: Vec<_> = joining.map(ToString::to_string).collect();
        let leaving: Vec<_> = leaving.map(|server| server.id.to_string()).collect();
        [Some(joining.join(",")), Some(leaving.join(",")), None]
    }
}

#[derive(Clone, Debug)]
pub enum Call {
    Write(Op),
    Multi(Vec<Op>),
    CloseSession,
    Reconfig(Box<Edit>),
    Get {
        path: String,
        watch: bool,
    },
    Exists {
        path: String,
        watch: bool,
    },
    Children {
        path: String,
        watch: bool,
    },
    Sync,
    Ping,
    /// The paths of the data, exists and child watches that were held as of `since`.
    SetWatches {
        since: Zxid,
        paths: [Vec<String>; 3],
    },
    /// A create with no body.
    Malformed,
}

impl From<Op> for Call {
    fn from(op: Op) -> Call {
        Call::Write(op)
    }
}

impl Call {
    pub fn get(path: &str) -> Call {
        Call::Get { path: path.into(), watch: false }
    }

    pub(crate) fn is_write(&self) -> bool {
        matches!(self, Call::Write(_) | Call::Multi(_) | Call::CloseSession | Call::Reconfig(_))
    }

    pub(crate) fn encode(&self, xid: i32, out: &mut Vec<u8>) {
        let [first, second, third] = &mut <[Vec<u8>; 3]>::default();
        let creator = Acl { perms: perms::ALL, who: Identity { scheme: b"auth", id: b"" } };
        let request = match self {
            Call::Write(op) => {
                Request::Write(Write::One(op.on_wire(List::build(first, [creator]))))
            }
            Call::Multi(ops) => {
                let acl = List::build(first, [creator]);
                let ops = Multi::build(second, ops.iter().map(|op| op.on_wire(acl)));
                Request::Write(Write::Multi(ops))
            }
            Call::CloseSession => Request::Write(Write::CloseSession),
            Call::Reconfig(edit) => {
                let fields = edit.fields();
                let [joining, leaving, members] =
                    fields.each_ref().map(|one| one.as_ref().map(String::as_bytes));
                let config_id = edit.from.version.0 as i64;
                return Request::Reconfig { joining, leaving, members, config_id }.encode(xid, out);
            }
            &Call::Get { ref path, watch } => {
                Request::Read(Read::GetData { path: path.as_bytes(), watch })
            }
            &Call::Exists { ref path, watch } => {
                Request::Read(Read::Exists { path: path.as_bytes(), watch })
            }
            &Call::Children { ref path, watch } => {
                Request::Read(Read::GetChildren { path: path.as_bytes(), watch, with_stat: false })
            }
            Call::Sync => Request::Sync { path: None },
            Call::Ping => Request::Read(Read::Ping),
            Call::SetWatches { since, paths } => {
                let [data, exist, child] =
                    [(first, 0), (second, 1), (third, 2)].map(|(room, kind)| {
                        List::build(room, paths[kind].iter().map(String::as_bytes))
                    });
                let watches =
                    proto::SetWatches { since: *since, data, exist, child, lasting: None };
                Request::Read(Read::SetWatches(watches))
            }
            Call::Malformed => {
                return frame::write(out, |out| _ = out.put(xid).put(OpCode::Create));
            }
        };
        request.encode(xid, out);
    }
}

/// Stands for a call that was sent. It is also its xid, which no other client uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub(crate) i32);

#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    pub zxid: Zxid,
    pub body: Result<Vec<u8>, ErrorCode>,
}

impl Reply {
    /// The data in the reply to a [`Call::Get`].
    pub fn data(&self) -> Result<&[u8], ErrorCode> {
        let body = self.body.as_ref().map_err(|error| *error)?;
        Reader::new(body).get().or(Err(ErrorCode::MarshallingError))
    }
}
