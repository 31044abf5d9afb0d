//! Building a state from nodes and sessions that were kept elsewhere.

use ahash::AHashMap;
use zabra_proto::{SessionId, Zxid, path};

use super::descendants::counting_ancestors;
use super::hidden::{self, Session};
use super::{FIXED_NODES, State, quota};
use crate::snapshot::{SnapshotJob, WriteError};
use crate::tree::{Body, Conflict, Lifetime, Meta};

/// All of an import is the first version of its key.
const AT: Zxid = Zxid::ZERO;
/// More than can have been used unseen: by sessions that had closed before an import, or that open
/// while a restored state is made ready.
const SESSION_IDS_SKIPPED: u64 = 1 << 32;

/// Where session ids can safely go on from, given the last that is known without its top byte.
pub(super) fn session_count_past(last: u64) -> u64 {
    // Bit 40 keeps an id apart from the owner field of containers and TTL nodes.
    (last + SESSION_IDS_SKIPPED) | 1 << 40
}

impl State {
    /// A committed state at `zxid` that belongs to no ensemble yet.
    ///
    /// The nodes may come in any order. Their counts of children and descendants are worked out
    /// here, as are the indexes and what the quotas have used. Fails with the path of a node that
    /// cannot be there, or that is missing.
    pub fn import<'a>(
        zxid: Zxid,
        sessions: impl IntoIterator<Item = Session>,
        nodes: impl IntoIterator<Item = (&'a [u8], Meta, Body<'a>)>,
    ) -> Result<State, Vec<u8>> {
        let mut state = State::genesis();
        for session in sessions {
            state.import_session(session).or(Err(hidden::session_key(session.id)))?;
        }
        let (mut children, mut quota_nodes) = (AHashMap::<&[u8], i32>::new(), Vec::new());
        for (path, meta, body) in nodes {
            if let Some(parent) = state.import_node(path, meta, body).or(Err(path))? {
                *children.entry(parent).or_default() += 1;
            }
            quota_nodes.extend(path.starts_with(quota::ROOT).then_some(path));
        }
        state.count_children(&children)?;
        for path in quota_nodes {
            state.notice_quota_node(AT, path, 1).or(Err(path))?;
        }
        state.facts.zxid = zxid;
        state.settle();
        Ok(state)
    }

    fn import_session(&mut self, session: Session) -> Result<(), Conflict> {
        let count = session_count_past(session.id.0 << 8 >> 8);
        if count < (1 << 56) - SESSION_IDS_SKIPPED {
            self.facts.last_session = self.facts.last_session.max(count);
        }
        let key = hidden::session_key(session.id);
        self.tree.add_key(AT, &key)?;
        self.tree.store(AT, &key, session)
    }

    /// Returns the parent, unless it has counted this node already.
    fn import_node<'a>(
        &mut self,
        path: &'a [u8],
        meta: Meta,
        body: Body,
    ) -> Result<Option<&'a [u8]>, Conflict> {
        if FIXED_NODES.contains(&path) {
            let edit = |old: &mut Meta| {
                *old = Meta { num_children: old.num_children, deeper: old.deeper, owner: 0, ..meta }
            };
            return self.tree.update(AT, path, body, edit).map(|_| None);
        }
        // Old ZooKeepers allowed a few more characters than `path::is_valid` does.
        let is_sound = path.starts_with(b"/") && !path.starts_with(b"//") && !path.contains(&1);
        let (parent, _) =
            path::split(path).filter(|(_, name)| is_sound && !name.is_empty()).ok_or(Conflict)?;
        self.tree.insert(AT, path, Meta { num_children: 0, deeper: 0, ..meta }, body)?;
        match meta.lifetime() {
            Lifetime::Persistent => {}
            Lifetime::Container | Lifetime::Ttl { .. } => {
                self.tree.add_key(AT, &hidden::member_key(hidden::SWEPT, path))?
            }
            Lifetime::Session(owner) => self.import_ephemeral(owner, path)?,
        }
        Ok(Some(parent))
    }

    fn import_ephemeral(&mut self, owner: SessionId, path: &[u8]) -> Result<(), Conflict> {
        self.facts.ephemerals += 1;
        self.tree.add_key(AT, &hidden::member_key(&hidden::session_key(owner), path))
    }

    fn count_children<'a>(&mut self, children: &AHashMap<&'a [u8], i32>) -> Result<(), &'a [u8]> {
        let mut deeper = AHashMap::<&[u8], i32>::new();
        for (&parent, &count) in children {
            let node =
                self.tree.update(AT, parent, Body::default(), |meta| meta.num_children += count);
            if matches!(node.or(Err(parent))?.meta.lifetime(), Lifetime::Session(_)) {
                return Err(parent);
            }
            counting_ancestors(parent).for_each(|one| *deeper.entry(one).or_default() += count);
        }
        deeper
            .into_iter()
            .try_for_each(|(one, count)| self.tree.count_deeper(AT, one, count).or(Err(one)))
    }

    /// Commits all that is applied, and frees the older versions. There must be no readers.
    fn settle(&mut self) {
        self.commit(self.zxid()).publish();
        self.tidy();
        while !self.is_tidy() {
            self.tidy();
        }
    }

    /// The snapshot of all that is applied, for a state that has no readers.
    pub fn into_snapshot_job(mut self) -> SnapshotJob {
        self.freeze();
        self.settle();
        self.snapshot_job().expect("all is committed, and there are no readers")
    }

    /// The snapshot file of a small state, or of one that is not on a hot core.
    pub fn into_snapshot_file(self, hash_key: [u8; 16]) -> Result<Vec<u8>, WriteError> {
        let mut file = Vec::new();
        self.into_snapshot_job().write(hash_key, &mut file).map(|()| file)
    }

    /// The ensemble's id as of the last commit. Zero if no leader has confirmed this state yet.
    pub fn committed_ensemble(&self) -> u64 {
        self.tree.as_of(self.committed()).history().ensemble
    }
}
