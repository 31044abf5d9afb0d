//! Answering reads from a view of the tree, straight into the outbox.

use zabra_proto::ErrorCode::{self, *};
use zabra_proto::jute::{List, Put};
use zabra_proto::{
    Acl, Event, EventType, Identity, Multi, MultiHeader, OpCode, Read, ReadOp, ReplyHeader,
    SessionId, SetWatches, Stat, Zxid, path, perms,
};

use super::ConnectionId;
use super::listings::{self, Listings};
use super::outbox::Outbox;
use super::stats::Namespaces;
use super::watches::{self, Kinds, Watches};
use crate::access::{self, Credentials};
use crate::tree::{Lookahead, Node, View};

/// A multiRead's reply is built whole, so a short request could otherwise ask for gigabytes.
const MAX_MULTI_READ_REPLY: usize = 64 << 20;

/// The same for the ACLs that it or a setWatches goes through, in bytes.
const MAX_ACL_WORK: usize = 32 << 20;

/// Visiting a node is about as much work as a request of this many bytes.
const EFFORT_PER_NODE: usize = 32;

/// Everything that one read needs.
pub(super) struct Reading<'a> {
    pub view: View<'a>,
    pub zxid: Zxid,
    pub connection: ConnectionId,
    pub session: SessionId,
    pub credentials: Credentials<'a>,
    pub skip_acl: bool,
    pub watches: &'a mut Watches,
    pub outbox: &'a mut Outbox,
    pub listings: &'a mut Listings,
    pub namespaces: &'a mut Namespaces,
    /// The work done, in bytes of requests.
    pub effort: usize,
}

impl<'a> Reading<'a> {
    /// Returns its effort.
    #[inline]
    pub fn answer(mut self, xid: i32, read: Read) -> usize {
        let result = match read {
            Read::GetData { path, watch } => self.readable(path).map(|node| {
                self.watch_if(watch, path, watches::DATA);
                self.count(path, node.meta.data_size());
                self.outbox.data(xid, self.zxid, &node);
            }),
            _ => self.answer_other(xid, read),
        };
        if let Err(error) = result {
            self.outbox.error(xid, self.zxid, error);
        }
        self.effort
    }

    fn answer_other(&mut self, xid: i32, read: Read) -> Result<(), ErrorCode> {
        let (view, zxid) = (self.view, self.zxid);
        match read {
            Read::GetData { .. } => unreachable!("answered by the caller"),
            Read::Ping => self.outbox.reply(zabra_proto::xid::PING, zxid, |_| ()),
            Read::Exists { path, watch } => {
                let node = if path.contains(&0) { Err(BadArguments) } else { self.readable(path) };
                self.watch_if(watch && matches!(node, Ok(_) | Err(NoNode)), path, watches::DATA);
                let stat = node?.meta.stat();
                self.count(path, 0);
                self.outbox.reply(xid, zxid, |out| _ = out.put(stat));
            }
            Read::GetChildren { path, watch, with_stat } => {
                let node = self.readable(path)?;
                self.watch_if(watch, path, watches::CHILD);
                let stat = with_stat.then(|| node.meta.stat());
                if node.meta.num_children >= listings::MIN_CHILDREN {
                    self.outbox.children(
                        xid,
                        zxid,
                        &node,
                        self.listings.of(view, path, &node),
                        stat,
                    );
                } else {
                    self.outbox.reply(xid, zxid, |out| {
                        put_children(view, path, &node, out);
                        stat.into_iter().for_each(|stat| _ = out.put(stat));
                    });
                }
                self.count(path, self.outbox.sizes.last as usize - ReplyHeader::SIZE);
            }
            Read::GetAcl { path } => self.get_acl(xid, path)?,
            Read::GetAllChildrenNumber { path } => {
                self.readable(path)?;
                let count = match path {
                    // ZooKeeper takes `/` for a node below the empty path.
                    [] => view.descendants(path::ROOT) + 1,
                    _ => view.descendants(path),
                };
                self.effort += if View::keeps_count(path) { 0 } else { count * EFFORT_PER_NODE };
                self.outbox.reply(xid, zxid, |out| _ = out.put(count as u32));
            }
            Read::GetEphemerals { prefix } => {
                self.effort += view.ephemeral_count(self.session) * EFFORT_PER_NODE;
                let all = matches!(prefix.trim_ascii(), b"" | b"/");
                let paths: Vec<_> = view
                    .ephemerals(self.session)
                    .filter(|path| all || path.starts_with(prefix))
                    .collect();
                self.outbox.reply(xid, zxid, |out| {
                    _ = out.put(paths.iter().map(Vec::as_slice).collect::<Vec<_>>())
                });
            }
            Read::Multi(ops) => {
                let results = self.multi_read(ops)?;
                self.outbox.reply(xid, zxid, |out| out.extend_from_slice(&results));
            }
            Read::WhoAmI => {
                let shown =
                    self.credentials.shown().map(|me| Identity { id: access::user_name(me), ..me });
                self.outbox.reply(xid, zxid, |out| _ = out.put(shown.collect::<Vec<_>>()));
            }
            Read::SetWatches(watches) => {
                self.set_watches(watches);
                if self.effort > MAX_ACL_WORK {
                    return Err(MarshallingError);
                }
                self.outbox.reply(xid, zxid, |_| ());
            }
            Read::AddWatch { path, mode } => {
                let kind = [watches::PERSISTENT, watches::RECURSIVE]
                    .get(mode as usize)
                    .ok_or(MarshallingError)?;
                self.watch_if(true, path, *kind);
                self.outbox.reply(xid, zxid, |out| _ = out.put(0i32));
            }
            Read::CheckWatches { path, kind } => {
                if !self.watches.contains(self.connection, path, kinds(kind)?) {
                    return Err(NoWatcher);
                }
                self.outbox.reply(xid, zxid, |_| ());
            }
            Read::RemoveWatches { path, kind } => {
                if !self.watches.remove(self.connection, path, kinds(kind)?) {
                    return Err(NoWatcher);
                }
                self.outbox.reply(xid, zxid, |_| ());
            }
        }
        Ok(())
    }

    #[inline]
    fn count(&mut self, path: &[u8], bytes: usize) {
        if let Some(namespace) = self.namespaces.of(path, |_| true) {
            namespace.reads.record((path.len() + bytes + Stat::SIZE) as u64);
        }
    }

    #[inline]
    fn may(&mut self, perms: i32, node: &Node) -> bool {
        self.effort += self.credentials.cost(node.acl());
        self.skip_acl || self.credentials.may(perms, node.acl())
    }

    #[inline(always)]
    fn readable(&mut self, path: &[u8]) -> Result<Node<'a>, ErrorCode> {
        let node = self.view.node(path).ok_or(NoNode)?;
        if self.may(perms::READ, &node) { Ok(node) } else { Err(NoAuth) }
    }

    #[inline]
    fn watch_if(&mut self, wanted: bool, path: &[u8], kind: Kinds) {
        if wanted {
            self.watches.add(self.connection, path, kind);
        }
    }

    /// Without ADMIN, digest hashes are masked.
    fn get_acl(&mut self, xid: i32, path: &[u8]) -> Result<(), ErrorCode> {
        let node = self.view.node(path).ok_or(NoNode)?;
        let is_admin = self.may(perms::ADMIN, &node);
        if !is_admin && !self.may(perms::READ, &node) {
            return Err(NoAuth);
        }
        let acl = access::entries(node.acl());
        self.outbox.reply(xid, self.zxid, |out| {
            out.put(acl.len() as u32);
            for entry in acl.iter() {
                if is_admin {
                    out.put(entry);
                } else {
                    let id = &access::masked(entry.who);
                    out.put(Acl { who: Identity { id, ..entry.who }, ..entry });
                }
            }
            out.put(node.meta.stat());
        });
        Ok(())
    }

    fn multi_read<'r>(&mut self, ops: Multi<'r, ReadOp<'r>>) -> Result<Vec<u8>, ErrorCode> {
        let mut lookahead = Lookahead::new(ops.iter().map(|op| op.path));
        let mut out = Vec::new();
        for ReadOp { opcode, path } in ops.iter() {
            lookahead.step(self.view);
            match self.readable(path) {
                Ok(node) => {
                    MultiHeader::put_result(&mut out, opcode);
                    match opcode {
                        OpCode::GetData => _ = out.put(node.data()).put(node.meta.stat()),
                        _ => put_children(self.view, path, &node, &mut out),
                    }
                }
                Err(error) => MultiHeader::put_error(&mut out, error as i32),
            }
            if out.len() > MAX_MULTI_READ_REPLY || self.effort > MAX_ACL_WORK {
                return Err(MarshallingError);
            }
        }
        out.put(MultiHeader::END);
        Ok(out)
    }

    /// Fires the watches whose change the client missed while away, and sets the others again.
    fn set_watches(&mut self, SetWatches { since, data, exist, child, lasting }: SetWatches) {
        self.restore(data, watches::DATA, |node| match node {
            None => Some(EventType::Deleted),
            Some(node) => {
                (node.meta.mzxid as i64 > since.0 as i64).then_some(EventType::DataChanged)
            }
        });
        self.restore(exist, watches::DATA, |node| node.map(|_| EventType::Created));
        self.restore(child, watches::CHILD, |node| match node {
            None => Some(EventType::Deleted),
            Some(node) => {
                (node.meta.pzxid as i64 > since.0 as i64).then_some(EventType::ChildrenChanged)
            }
        });
        for (paths, kind) in
            lasting.into_iter().flatten().zip([watches::PERSISTENT, watches::RECURSIVE])
        {
            paths.iter().for_each(|path| self.watch_if(true, path, kind));
        }
    }

    fn restore<'r>(
        &mut self,
        paths: List<'r, &'r [u8]>,
        kind: Kinds,
        missed: impl Fn(Option<Node>) -> Option<EventType>,
    ) {
        let mut lookahead = Lookahead::new(paths.iter());
        for path in paths.iter() {
            lookahead.step(self.view);
            if self.effort > MAX_ACL_WORK {
                return;
            }
            let node = self.view.node(path);
            match missed(node) {
                None => self.watch_if(true, path, kind),
                Some(_) if node.is_some_and(|node| !self.may(perms::READ, &node)) => {}
                Some(kind) => self.outbox.event(Zxid::NONE, Event { kind, path }),
            }
        }
    }
}

fn put_children(view: View, path: &[u8], node: &Node, out: &mut Vec<u8>) {
    out.put(node.meta.num_children);
    if node.meta.num_children > 0 {
        view.put_children(if path.is_empty() { path::ROOT } else { path }, out);
    }
}

/// What the `type` of checkWatches and removeWatches stands for.
fn kinds(code: i32) -> Result<Kinds, ErrorCode> {
    use watches::*;
    match code {
        1 => Ok(CHILD),
        2 => Ok(DATA),
        3 => Ok(ANY),
        4 => Ok(PERSISTENT),
        5 => Ok(RECURSIVE),
        _ => Err(MarshallingError),
    }
}
