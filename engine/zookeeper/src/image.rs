//! ZooKeeper's tree and sessions, while a log is replayed over a fuzzy snapshot.
//!
//! Nodes are kept by path alone, with no links between them, so that the tree need not hang
//! together until the end. A transaction sets what it changes to values that it carries, whatever
//! was there. So each field ends as the last transaction left it, or else as the snapshot has it,
//! and it does no harm that the snapshot has seen some of those transactions already.

use std::borrow::Cow;

use ahash::{AHashMap, RandomState};
use indexmap::{IndexMap, IndexSet};
use zabra_engine::state::{Session, State};
use zabra_engine::tree::{Body, Lifetime, Meta};
use zabra_engine::txn::Change;
use zabra_proto::{SessionId, Zxid, path};

use crate::digest::Digest;
use crate::password::password;
use crate::snapshot::StoredStat;
use crate::txn::NEXT_CVERSION;
use crate::{Problem, Txn};

/// ZooKeeper's settings that bear on what its files mean.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// `snapshot.trust.empty`: logs without a snapshot are the whole history.
    pub trust_empty: bool,
    /// `emulate353TTLNodes`: a negative owner is a TTL.
    pub has_old_ttls: bool,
    /// `digest.enabled=false`.
    pub ignores_digest: bool,
}

pub(crate) struct Node<'a> {
    pub data: Option<Cow<'a, [u8]>>,
    /// Its place among the image's ACLs. `None` until the log supplies it.
    pub acl: Option<u32>,
    pub stat: StoredStat,
}

/// It borrows from the snapshot, and copies from the log.
#[derive(Default)]
pub struct Image<'a> {
    nodes: IndexMap<Cow<'a, [u8]>, Node<'a>, RandomState>,
    acls: IndexSet<Box<[u8]>, RandomState>,
    /// With their timeouts.
    pub(crate) sessions: AHashMap<SessionId, i32>,
    /// The paths that each session has owned at some time.
    owned: AHashMap<SessionId, Vec<Cow<'a, [u8]>>>,
}

impl<'a> Image<'a> {
    /// The nodes of a new server that its digest covers.
    pub(crate) fn genesis() -> Image<'a> {
        let mut image = Image::default();
        for path in [path::ROOT, b"/zookeeper", b"/zookeeper/quota"] {
            let (data, acl) = (Some(Cow::default()), Some(image.intern_acl(&[])));
            image.insert(path.into(), Node { data, acl, stat: StoredStat::default() });
        }
        image
    }

    pub(crate) fn intern_acl(&mut self, acl: &[u8]) -> u32 {
        self.acls.get_index_of(acl).unwrap_or_else(|| self.acls.insert_full(acl.into()).0) as u32
    }

    pub(crate) fn insert(&mut self, path: Cow<'a, [u8]>, node: Node<'a>) {
        if let Lifetime::Session(owner) = Lifetime::decode(node.stat.owner) {
            self.owned.entry(owner).or_default().push(path.clone());
        }
        self.nodes.insert(path, node);
    }

    pub(crate) fn apply(&mut self, txn: &Txn) {
        let (zxid, time) = (txn.zxid.0, txn.time);
        let copy = |bytes: &[u8]| Cow::Owned(bytes.to_vec());
        for &change in &txn.changes {
            match change {
                Change::Create { path, data, acl, owner, parent_cversion, .. } => {
                    let stat = StoredStat {
                        czxid: zxid,
                        mzxid: zxid,
                        pzxid: zxid,
                        ctime: time,
                        mtime: time,
                        owner,
                        ..StoredStat::default()
                    };
                    let acl = Some(self.intern_acl(acl));
                    self.insert(copy(path), Node { data: data.map(copy), acl, stat });
                    self.count_create(path, parent_cversion, zxid);
                }
                Change::Delete { path } => self.delete(path, zxid),
                Change::SetData { path, data, version } => {
                    if let Some(Node { data: held, stat, .. }) = self.nodes.get_mut(path) {
                        *held = data.map(copy);
                        (stat.mzxid, stat.mtime, stat.version) = (zxid, time, version);
                    }
                }
                Change::SetAcl { path, acl, version } => {
                    let acl = Some(self.intern_acl(acl));
                    if let Some(node) = self.nodes.get_mut(path) {
                        (node.acl, node.stat.aversion) = (acl, version);
                    }
                }
                Change::OpenSession { timeout_ms, .. } => {
                    self.sessions.insert(txn.session, timeout_ms);
                }
                Change::CloseSession => _ = self.close(txn.session, zxid),
                _ => {}
            }
        }
    }

    fn parent_stat(&mut self, path: &[u8]) -> Option<&mut StoredStat> {
        Some(&mut self.nodes.get_mut(path::split(path)?.0)?.stat)
    }

    /// A parent's counters never go back, since an old close does not say what it deleted.
    fn count_create(&mut self, path: &[u8], cversion: i32, zxid: u64) {
        let Some(parent) = self.parent_stat(path) else { return };
        let is_next = cversion == NEXT_CVERSION && zxid > parent.pzxid;
        let cversion = if is_next { parent.cversion.wrapping_add(1) } else { cversion };
        if cversion > parent.cversion {
            (parent.cversion, parent.pzxid) = (cversion, zxid);
        }
    }

    fn delete(&mut self, path: &[u8], zxid: u64) {
        self.nodes.swap_remove(path);
        if let Some(parent) = self.parent_stat(path) {
            parent.pzxid = parent.pzxid.max(zxid);
        }
    }

    /// Returns how many nodes went with the session.
    fn close(&mut self, session: SessionId, zxid: u64) -> usize {
        self.sessions.remove(&session);
        let before = self.nodes.len();
        for path in self.owned.remove(&session).unwrap_or_default() {
            if self.nodes.get(&path).is_some_and(|node| node.stat.owner == session.0) {
                self.delete(&path, zxid);
            }
        }
        before - self.nodes.len()
    }

    pub(crate) fn has_digest(&self, sum: u64) -> bool {
        let mut digest = Digest::default();
        self.nodes
            .iter()
            .for_each(|(path, node)| digest.add(path, node.data.as_deref(), &node.stat));
        digest.matches(sum)
    }

    /// The highest zxid that any node shows.
    pub(crate) fn latest_change(&self) -> Zxid {
        let nodes = self.nodes.iter().filter(|(path, _)| &path[..] != b"/zookeeper/config");
        Zxid(nodes.map(|(_, node)| node.stat.mzxid.max(node.stat.pzxid)).max().unwrap_or(0))
    }

    /// Each node with its path, its data, and its ACL if that is known.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = (&[u8], Meta, Body<'_>)> {
        self.nodes.iter().map(|(path, node)| {
            let acl = node.acl.map(|index| &self.acls[index as usize][..]);
            (&path[..], node.stat.into(), Body { data: Some(node.data.as_deref()), acl })
        })
    }

    /// The same, each with the number of its children.
    pub fn counted_nodes(&self) -> impl Iterator<Item = (&[u8], Meta, Body<'_>)> {
        let mut children = AHashMap::<&[u8], i32>::new();
        for parent in self.nodes.keys().filter_map(|path| path::lineage(path).nth(1)) {
            *children.entry(parent).or_default() += 1;
        }
        self.nodes().map(move |(path, meta, body)| {
            (path, Meta { num_children: children.get(path).map_or(0, |&n| n), ..meta }, body)
        })
    }

    pub fn sessions(&self) -> impl ExactSizeIterator<Item = Session> {
        let sessions = self.sessions.iter();
        sessions.map(|(&id, &timeout_ms)| Session {
            id,
            timeout_ms,
            password: password(id),
            generation: 0,
        })
    }

    pub(crate) fn into_state(mut self, zxid: Zxid, options: Options) -> Result<State, Problem> {
        let text = |path: &[u8]| String::from_utf8_lossy(path).into_owned();
        if let Some((path, _)) = self.nodes.iter().find(|(_, node)| node.acl.is_none()) {
            return Err(Problem::MissingAcl(text(path)));
        }
        self.settle_ownerless(zxid, options);
        State::import(zxid, self.sessions(), self.nodes())
            .map_err(|path| Problem::Misplaced(text(&path)))
    }

    /// Deletes the nodes whose session is gone, as ZooKeeper does when it starts, unless they are
    /// TTL nodes in the encoding of 3.5.3.
    fn settle_ownerless(&mut self, zxid: Zxid, options: Options) {
        let owners = self.owned.keys().filter(|owner| !self.sessions.contains_key(owner));
        for owner in owners.copied().collect::<Vec<_>>() {
            if options.has_old_ttls && (owner.0 as i64) < 0 {
                let ttl = Lifetime::Ttl { millis: owner.0 & Lifetime::MAX_TTL_MS };
                for path in &self.owned[&owner] {
                    if let Some(node) = self.nodes.get_mut(path)
                        && node.stat.owner == owner.0
                    {
                        node.stat.owner = ttl.encode();
                    }
                }
            } else if let count @ 1.. = self.close(owner, zxid.0) {
                tracing::warn!("leaving out {count} ephemeral nodes of {owner}, which has ended");
            }
        }
    }
}
