//! Short ways to write requests and to read replies.

use zabra_proto::jute::{List, Put, Reader, Record};
use zabra_proto::{
    Acl, CreateMode, ErrorCode, Identity, Multi, MultiHeader, Op, OpCode, Read, ReadOp, Request,
    Stat, Write, frame,
};

/// An encoded request frame, still without its xid.
pub struct Call(pub Vec<u8>);

impl From<Request<'_>> for Call {
    fn from(request: Request) -> Call {
        let mut frame = Vec::new();
        request.encode(0, &mut frame);
        Call(frame)
    }
}

impl From<Op<'_>> for Call {
    fn from(op: Op) -> Call {
        Request::Write(Write::One(op)).into()
    }
}

impl From<Read<'_>> for Call {
    fn from(read: Read) -> Call {
        Request::Read(read).into()
    }
}

pub fn create<'a>(path: &'a str, data: &'a [u8]) -> Op<'a> {
    Op::create(path.as_bytes(), data, CreateMode::Persistent)
}

pub fn create_ephemeral(path: &str) -> Op<'_> {
    Op::create(path.as_bytes(), b"", CreateMode::Ephemeral)
}

pub fn create_sequential(prefix: &str) -> Op<'_> {
    Op::create(prefix.as_bytes(), b"", CreateMode::PersistentSequential)
}

pub fn set<'a>(path: &'a str, data: &'a [u8]) -> Op<'a> {
    set_if(path, data, -1)
}

pub fn set_if<'a>(path: &'a str, data: &'a [u8], version: i32) -> Op<'a> {
    Op::SetData { path: path.as_bytes(), data: Some(data), version }
}

/// Each entry is a scheme, an id and permissions.
pub fn set_acl(path: &str, entries: &[(&str, &str, i32)]) -> Call {
    let entries = entries.iter().map(|&(scheme, id, perms)| Acl {
        perms,
        who: Identity { scheme: scheme.as_bytes(), id: id.as_bytes() },
    });
    let mut buffer = Vec::new();
    let acl = List::build(&mut buffer, entries);
    Op::SetAcl { path: path.as_bytes(), acl, version: -1 }.into()
}

pub fn delete(path: &str) -> Op<'_> {
    Op::Delete { path: path.as_bytes(), version: -1 }
}

pub fn multi<'a>(ops: impl IntoIterator<Item = Op<'a>>) -> Call {
    Request::Write(Write::Multi(Multi::build(&mut Vec::new(), ops))).into()
}

pub fn get(path: &str) -> Read<'_> {
    Read::GetData { path: path.as_bytes(), watch: false }
}

pub fn get_and_watch(path: &str) -> Read<'_> {
    Read::GetData { path: path.as_bytes(), watch: true }
}

pub fn get_together(paths: &[&str]) -> Call {
    let ops = paths.iter().map(|path| ReadOp { opcode: OpCode::GetData, path: path.as_bytes() });
    Read::Multi(Multi::build(&mut Vec::new(), ops)).into()
}

pub fn exists(path: &str) -> Read<'_> {
    Read::Exists { path: path.as_bytes(), watch: false }
}

pub fn list(path: &str) -> Read<'_> {
    Read::GetChildren { path: path.as_bytes(), watch: false, with_stat: false }
}

pub fn sync() -> Call {
    Request::Sync { path: Some(b"/") }.into()
}

pub fn close_session() -> Call {
    Request::Write(Write::CloseSession).into()
}

/// Any opcode with any body.
pub fn raw(opcode: i32, body: &[u8]) -> Call {
    let mut bytes = Vec::new();
    frame::write(&mut bytes, |out| out.put(0i32).put(opcode).extend_from_slice(body));
    Call(bytes)
}

/// A number as node data, which [`Reply::number`] reads back.
pub fn number(n: usize) -> Vec<u8> {
    n.to_string().into_bytes()
}

pub struct Reply {
    pub error: Option<ErrorCode>,
    pub body: Vec<u8>,
    /// The events that arrived between the previous reply and this one, as `"Kind /path"`.
    pub events: Vec<String>,
}

/// Each reader first checks that the request succeeded.
impl Reply {
    #[track_caller]
    pub fn ok(&self) -> &Reply {
        assert_eq!(self.error, None, "the request failed");
        self
    }

    #[track_caller]
    fn first<'a, T: Record<'a>>(&'a self) -> T {
        Reader::new(&self.ok().body).get().expect("a well-formed body")
    }

    #[track_caller]
    pub fn data(&self) -> &[u8] {
        self.first()
    }

    /// A node's data, or the path that a create returned.
    #[track_caller]
    pub fn text(&self) -> &str {
        str::from_utf8(self.data()).unwrap()
    }

    #[track_caller]
    pub fn number(&self) -> usize {
        self.text().parse().unwrap()
    }

    /// Every reply that has a `Stat` ends with it.
    #[track_caller]
    pub fn stat(&self) -> Stat {
        Reader::new(self.ok().body.last_chunk::<{ Stat::SIZE }>().unwrap()).get().unwrap()
    }

    #[track_caller]
    pub fn children(&self) -> Vec<String> {
        let names = self.first::<Vec<&[u8]>>().into_iter();
        let mut names: Vec<String> = names.map(|n| str::from_utf8(n).unwrap().into()).collect();
        names.sort();
        names
    }

    /// A multi reports failure in its results, not in its header.
    #[track_caller]
    pub fn multi_succeeded(&self) -> bool {
        self.first::<MultiHeader>().kind != MultiHeader::ERROR
    }

    /// The results of [`get_together`].
    #[track_caller]
    pub fn stats(&self) -> Vec<Stat> {
        let mut reader = Reader::new(&self.ok().body);
        let mut stats = Vec::new();
        while !reader.get::<MultiHeader>().unwrap().done {
            let _data: &[u8] = reader.get().unwrap();
            stats.push(reader.get().unwrap());
        }
        stats
    }
}
