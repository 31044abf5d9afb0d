//! A plain ZooKeeper that remembers every version of every node, and shares no code with the engine.

use std::collections::BTreeMap;

use bytes::Bytes;
use zabra_engine::txn::Header;
use zabra_proto::ErrorCode::{self, *};
use zabra_proto::jute::Put;
use zabra_proto::{EventType, MultiHeader, OpCode, SessionId, Stat, Zxid};

use crate::{Call, Op, RESTORED};

type Body = Result<Vec<u8>, ErrorCode>;

/// In the order that setWatches lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatchKind {
    Data,
    Exists,
    Children,
}

#[derive(Clone, Default)]
struct Node {
    data: Bytes,
    stat: Stat,
    children_created: u32,
}

#[derive(Default)]
struct Session {
    /// When the leader decided its end, and when the latest request that was answered was sent.
    ended_at: Option<i64>,
    answered_at: i64,
    has_moved: bool,
    last_xid: i32,
}

pub struct Model {
    /// Oldest first. A deletion leaves `None`.
    versions: BTreeMap<String, Vec<(Zxid, Option<Node>)>>,
    sessions: BTreeMap<u64, Session>,
}

fn parent_of(path: &str) -> &str {
    &path[..path.rfind('/').expect("paths are absolute").max(1)]
}

impl Model {
    pub fn new() -> Model {
        let root = ("/".to_owned(), vec![(Zxid::ZERO, Some(Node::default()))]);
        Model { versions: [root].into(), sessions: BTreeMap::new() }
    }

    fn at(&self, path: &str, zxid: Zxid) -> Result<&Node, ErrorCode> {
        let versions = self.versions.get(path).ok_or(NoNode)?;
        let version = versions.iter().rev().find(|(since, _)| *since <= zxid);
        version.and_then(|(_, node)| node.as_ref()).ok_or(NoNode)
    }

    pub fn exists(&self, path: &str, zxid: Zxid) -> bool {
        self.at(path, zxid).is_ok()
    }

    fn latest(&self) -> impl Iterator<Item = (&String, &Node)> {
        self.versions.iter().filter_map(|(path, all)| Some((path, all.last()?.1.as_ref()?)))
    }

    /// All but the root, by path.
    pub fn nodes(&self) -> Vec<(String, &[u8], Stat)> {
        self.latest()
            .skip(1)
            .map(|(path, node)| (path.clone(), &node.data[..], node.stat))
            .collect()
    }

    /// The first change after `since` that fires a watch.
    pub fn trigger(&self, kind: WatchKind, path: &str, since: Zxid) -> Option<(Zxid, EventType)> {
        let versions = self.versions.get(path)?;
        let later = &versions[versions.partition_point(|(zxid, _)| *zxid <= since)..];
        let before = self.at(path, since).map(|node| node.stat);
        later.iter().find_map(|(zxid, node)| {
            let event = match (before, node, kind) {
                (Err(_), ..) => Some(EventType::Created),
                (_, None, _) => Some(EventType::Deleted),
                (Ok(old), Some(new), WatchKind::Children) => {
                    (old.cversion != new.stat.cversion).then_some(EventType::ChildrenChanged)
                }
                (Ok(old), Some(new), _) => {
                    (old.version != new.stat.version).then_some(EventType::DataChanged)
                }
            };
            Some((*zxid, event?))
        })
    }

    /// The reply to a call that changes nothing. Children are sorted.
    pub fn read(&self, call: &Call, zxid: Zxid) -> Body {
        let mut body = Vec::new();
        match call {
            Call::Get { path, .. } => {
                let node = self.at(path, zxid)?;
                body.put(&node.data[..]).put(node.stat);
            }
            Call::Exists { path, .. } => _ = body.put(self.at(path, zxid)?.stat),
            Call::Children { path, .. } => {
                self.at(path, zxid)?;
                let is_child = |one: &&String| parent_of(one) == path && self.exists(one, zxid);
                let children = self.versions.keys().filter(is_child);
                body.put(children.map(|one| &one.as_bytes()[path.len() + 1..]).collect::<Vec<_>>());
            }
            Call::Sync => _ = body.put(None::<&[u8]>),
            Call::Malformed => return Err(MarshallingError),
            _ => {}
        }
        Ok(body)
    }

    /// Carries out a write, unless the leader found it `stale`: sent before its session moved.
    pub fn write(&mut self, header: &Header, call: &Call, is_stale: bool) -> Body {
        let Header { xid, session: id, .. } = *header;
        let session = self.session(id);
        if session.ended_at.is_some() {
            return Err(SessionExpired);
        }
        if is_stale {
            assert!(session.has_moved, "write {xid} is refused, though {id} has never moved");
            return Err(SessionMoved);
        }
        let last_xid = std::mem::replace(&mut session.last_xid, xid);
        assert!(xid > last_xid, "write {xid} of {id} lands after its later write {last_xid}");
        let mut body = Vec::new();
        match call {
            Call::Write(op) => self.apply(header, op, &mut body)?,
            Call::Multi(ops) => self.apply_all(header, ops, &mut body),
            Call::Reconfig(_) => {}
            _ => self.close_session(header),
        }
        Ok(body)
    }

    fn apply_all(&mut self, header: &Header, ops: &[Op], body: &mut Vec<u8>) {
        let failure = ops.iter().enumerate().find_map(|(index, op)| {
            let opcode = match op {
                Op::Create { .. } => OpCode::Create,
                Op::Set { .. } => OpCode::SetData,
                Op::Delete { .. } => OpCode::Delete,
            };
            MultiHeader::put_result(body, opcode);
            Some((index, self.apply(header, op, body).err()?))
        });
        if let Some((failed, error)) = failure {
            for versions in self.versions.values_mut() {
                while versions.pop_if(|(zxid, _)| *zxid == header.zxid).is_some() {}
            }
            body.clear();
            (0..failed).for_each(|_| MultiHeader::put_error(body, 0));
            MultiHeader::put_error(body, error as i32);
            (failed + 1..ops.len())
                .for_each(|_| MultiHeader::put_error(body, RuntimeInconsistency as i32));
        }
        body.put(MultiHeader::END);
    }

    fn apply(&mut self, header: &Header, op: &Op, body: &mut Vec<u8>) -> Result<(), ErrorCode> {
        let Header { zxid, time, session, .. } = *header;
        let require = |holds: bool, error| if holds { Ok(()) } else { Err(error) };
        match op {
            Op::Create { path, data, mode, .. } => {
                let parent = self.at(parent_of(path), zxid)?;
                let path = match mode.is_sequential() {
                    true => &format!("{path}{:010}", parent.children_created),
                    false => path,
                };
                require(!self.exists(path, zxid), NodeExists)?;
                require(parent.stat.ephemeral_owner == SessionId::NONE, NoChildrenForEphemerals)?;
                let stat = Stat {
                    czxid: zxid,
                    mzxid: zxid,
                    pzxid: zxid,
                    ctime: time,
                    mtime: time,
                    ephemeral_owner: if mode.is_ephemeral() { session } else { SessionId::NONE },
                    data_length: data.len() as i32,
                    ..Stat::default()
                };
                let node = Node { data: data.clone(), stat, children_created: 0 };
                self.add_or_remove(zxid, path, Some(node));
                body.put(path.as_bytes());
            }
            Op::Set { path, .. } if path == "/zookeeper/config" => return Err(BadArguments),
            Op::Set { path, data, version } => {
                let mut node = Node { data: data.clone(), ..*self.at(path, zxid)? };
                require([-1, node.stat.version].contains(version), BadVersion)?;
                let stat = &mut node.stat;
                (stat.mzxid, stat.mtime, stat.data_length) = (zxid, time, data.len() as i32);
                stat.version += 1;
                body.put(*stat);
                self.push(zxid, path, Some(node));
            }
            Op::Delete { path } => {
                require(self.at(path, zxid)?.stat.num_children == 0, NotEmpty)?;
                self.add_or_remove(zxid, path, None);
            }
        }
        Ok(())
    }

    fn add_or_remove(&mut self, zxid: Zxid, path: &str, node: Option<Node>) {
        let mut parent = self.at(parent_of(path), zxid).expect("it was checked").clone();
        parent.children_created += u32::from(node.is_some());
        parent.stat.num_children += if node.is_some() { 1 } else { -1 };
        (parent.stat.cversion, parent.stat.pzxid) = (parent.stat.cversion + 1, zxid);
        self.push(zxid, parent_of(path), Some(parent));
        self.push(zxid, path, node);
    }

    fn push(&mut self, zxid: Zxid, path: &str, node: Option<Node>) {
        self.versions.entry(path.to_owned()).or_default().push((zxid, node));
    }

    fn session(&mut self, id: SessionId) -> &mut Session {
        self.sessions.get_mut(&id.0).unwrap_or_else(|| panic!("{id} was never opened"))
    }

    pub fn open_session(&mut self, id: SessionId) {
        assert!(self.sessions.insert(id.0, Session::default()).is_none(), "{id} is opened twice");
    }

    pub fn resume_session(&mut self, id: SessionId) {
        assert!(self.is_alive(id), "{id} comes back after it has ended");
        self.session(id).has_moved = true;
    }

    pub fn close_session(&mut self, &Header { zxid, session, time, .. }: &Header) {
        self.session(session).ended_at = Some(time);
        self.on_answered(session, 0);
        let owned = self.latest().filter(|(_, node)| node.stat.ephemeral_owner == session);
        for path in owned.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            self.add_or_remove(zxid, &path, None);
        }
    }

    /// The backup holds one node, and no sessions.
    pub fn restore(&mut self, zxid: Zxid) {
        let paths: Vec<_> = self.latest().map(|(path, _)| path.clone()).collect();
        paths.iter().for_each(|path| self.push(zxid, path, None));
        ["/", RESTORED].iter().for_each(|path| self.push(zxid, path, Some(Node::default())));
        self.sessions.values_mut().for_each(|session| _ = session.ended_at.get_or_insert(i64::MAX));
    }

    /// Notes that a request which was sent at `wall_ms` has been answered.
    pub fn on_answered(&mut self, id: SessionId, wall_ms: i64) {
        let Session { ended_at, answered_at, .. } = self.session(id);
        *answered_at = wall_ms.max(*answered_at);
        let is_late = ended_at.is_some_and(|ended_at| ended_at < *answered_at);
        assert!(!is_late, "{id} has expired while its client was still being answered");
    }

    pub fn was_opened(&self, id: SessionId) -> bool {
        self.sessions.contains_key(&id.0)
    }

    pub fn is_alive(&self, id: SessionId) -> bool {
        self.sessions.get(&id.0).is_some_and(|session| session.ended_at.is_none())
    }

    pub fn live_sessions(&self) -> Vec<u64> {
        self.sessions.keys().copied().filter(|&id| self.is_alive(SessionId(id))).collect()
    }
}
