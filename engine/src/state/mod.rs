//! The replicated state: the tree, and what it takes to order, apply and undo transactions.

mod apply;
mod check;
mod close;
mod config;
mod descendants;
mod expiry;
mod hidden;
mod import;
mod order;
mod quota;
mod restore;
mod sweep;
#[cfg(all(test, not(loom)))]
pub(crate) mod testing;
#[cfg(all(test, not(loom)))]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;

use zabra_proto::jute::{Malformed, Put, Reader};
use zabra_proto::{READ_ONLY_ACL, SessionId, Zxid, path, record};

pub use apply::{ApplyError, EPOCH_ENDS_KEPT};
pub use expiry::Expiry;
pub use hidden::{History, Session};
pub use order::{Draft, Stamp};
pub use quota::QuotaTotals;
pub use restore::RestorePoint;
pub use sweep::{SweepRules, Sweeper};

use crate::snapshot::{Snapshot, SnapshotJob};
use crate::tree::{self, Body, CommitMark, Conflict, Layers, Savepoint, Totals, Tree, View};
use crate::txn::{Origin, Serial};

const CONFIG_NODE: &[u8] = b"/zookeeper/config";
/// The nodes of a fresh tree. They cannot be deleted.
const FIXED_NODES: [&[u8]; 4] = [path::ROOT, b"/zookeeper", quota::ROOT, CONFIG_NODE];

/// As in ZooKeeper, the digest at every 128th zxid is kept, for the last 1024 of them.
const DIGEST_INTERVAL: u64 = 128;
const DIGESTS_KEPT: usize = 1024;

/// The settings that decide which writes succeed. Only the leader's count.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rules {
    pub skip_acl: bool,
    pub enforce_quota: bool,
    pub allow_ttl: bool,
    pub schemes: crate::auth::Schemes,
}

/// The few numbers that change too often, or are needed too often, to live in the tree.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Facts {
    zxid: Zxid,
    ephemerals: u64,
    quotas: u32,
    /// The latest session id, without its top byte.
    last_session: u64,
}
record!(Facts { zxid, ephemerals, quotas, last_session });

/// How things stood just before a transaction.
struct Undo {
    facts: Facts,
    tree: Savepoint,
    /// What the transaction's serial replaced.
    serial: Serial,
}

/// The state at the zxid where the tree was frozen.
struct Freeze {
    zxid: Zxid,
    totals: Totals,
    summary: Vec<u8>,
}

pub struct State {
    tree: Tree,
    facts: Facts,
    /// The last write that came through each member, by member.
    serials: Vec<Serial>,
    /// One for each uncommitted transaction, oldest first.
    undo: VecDeque<Undo>,
    staged: Option<Box<close::Staged>>,
    freeze: Option<Freeze>,
    /// Whose writes to prepare replies for.
    local: Option<Origin>,
    /// Writes come in runs from one connection, whose session is then looked up once.
    checked_session: Option<(SessionId, u32)>,
    config_changes: Vec<(Zxid, Vec<u8>)>,
    digests: VecDeque<(Zxid, u64)>,
}

impl State {
    /// The state before the first transaction.
    pub fn genesis() -> State {
        let mut tree = Tree::new(None);
        plant(&mut tree).expect("the tree was empty");
        State::over(tree, Facts::default(), Vec::new())
    }

    pub fn from_snapshot(snapshot: Arc<Snapshot>) -> Result<State, Malformed> {
        let mut summary = Reader::new(snapshot.summary());
        let (facts, serials): (Facts, _) = (summary.get()?, summary.get()?);
        (facts.zxid == snapshot.zxid())
            .then(|| State::over(Tree::new(Some(snapshot)), facts, serials))
            .ok_or(Malformed)
    }

    fn over(tree: Tree, facts: Facts, serials: Vec<Serial>) -> State {
        State {
            tree,
            facts,
            serials,
            undo: VecDeque::new(),
            staged: None,
            freeze: None,
            local: None,
            checked_session: None,
            config_changes: Vec::new(),
            digests: VecDeque::new(),
        }
    }

    /// From now on, outcomes hold the replies to the writes of `origin`.
    pub fn reply_to(&mut self, origin: Origin) {
        self.local = Some(origin);
    }

    /// The last transaction applied, committed or not.
    #[inline]
    pub fn zxid(&self) -> Zxid {
        self.facts.zxid
    }

    pub fn committed(&self) -> Zxid {
        self.undo.front().map_or(self.facts.zxid, |undo| undo.facts.zxid)
    }

    fn first_undo(&self) -> Option<&Undo> {
        self.undo.front().or(self.staged.as_ref().map(|staged| &staged.before))
    }

    /// The tree's sums as of the last commit.
    pub fn committed_totals(&self) -> Totals {
        self.first_undo().map_or(self.tree.totals(), |undo| undo.tree.totals)
    }

    /// The digest of the tree with every transaction applied, committed or not.
    pub fn digest(&self) -> u64 {
        self.staged.as_ref().map_or(self.tree.totals(), |staged| staged.before.tree.totals).digest
    }

    /// The digests at some committed zxids, the same on every member, oldest first.
    pub fn recent_digests(&self) -> impl Iterator<Item = (Zxid, u64)> {
        self.digests.iter().copied()
    }

    pub fn ephemeral_count(&self) -> u64 {
        self.first_undo().map_or(self.facts, |undo| undo.facts).ephemerals
    }

    /// The tree with every transaction applied, committed or not, and with what is staged.
    #[inline]
    pub fn head(&self) -> View<'_> {
        self.tree.head()
    }

    pub fn reader(&mut self) -> tree::Reader {
        self.tree.reader()
    }

    /// The number of the last write from `origin` that has been applied, or 0.
    pub fn last_serial(&self, origin: Origin) -> u64 {
        self.serials.iter().find(|serial| serial.origin == origin).map_or(0, |serial| serial.number)
    }

    /// Whether `zxid` is the commit mark or an uncommitted transaction.
    pub fn is_open(&self, zxid: Zxid) -> bool {
        zxid == self.facts.zxid
            || self.undo.binary_search_by_key(&zxid, |undo| undo.facts.zxid).is_ok()
    }

    /// Makes every applied transaction up to `zxid` final.
    pub fn commit(&mut self, zxid: Zxid) -> CommitMark {
        // A transaction's own zxid is what the next undo record, or the head, starts from.
        let settled = match zxid >= self.facts.zxid {
            true => self.undo.len(),
            false => self.undo.partition_point(|undo| undo.facts.zxid <= zxid).saturating_sub(1),
        };
        for Undo { facts, tree, .. } in self.undo.drain(..settled) {
            if facts.zxid.0.is_multiple_of(DIGEST_INTERVAL) && facts.zxid > Zxid::ZERO {
                if self.digests.len() == DIGESTS_KEPT {
                    self.digests.pop_front();
                }
                self.digests.push_back((facts.zxid, tree.totals.digest));
            }
        }
        self.tree.commit(self.committed())
    }

    /// Takes back every transaction after `zxid`, which must be [open](State::is_open).
    pub fn roll_back(&mut self, zxid: Zxid) {
        assert!(
            self.is_open(zxid),
            "cannot roll back to {zxid}, with {} committed",
            self.committed()
        );
        self.abandon_close();
        while let Some(undo) = self.undo.pop_back_if(|undo| undo.facts.zxid >= zxid) {
            self.tree.roll_back(undo.tree);
            self.facts = undo.facts;
            if undo.serial != Serial::NONE {
                self.swap_serial(undo.serial);
            }
        }
        self.checked_session = None;
        self.config_changes.retain(|&(changed, _)| changed <= zxid);
        if self.freeze.as_ref().is_some_and(|freeze| freeze.zxid > zxid) {
            self.freeze = Some(self.describe());
        }
    }

    /// Records a member's latest write and returns the one before. Number 0 stands for none.
    #[inline]
    fn swap_serial(&mut self, serial: Serial) -> Serial {
        let place =
            self.serials.binary_search_by_key(&serial.origin.member, |held| held.origin.member);
        match place {
            Ok(index) if serial.number == 0 => self.serials.remove(index),
            Ok(index) => std::mem::replace(&mut self.serials[index], serial),
            Err(index) => {
                self.serials.insert(index, serial);
                Serial { origin: Origin { boot: u32::MAX, ..serial.origin }, number: 0 }
            }
        }
    }

    /// Frees what readers have left behind, and returns what is too slow to free here.
    pub fn tidy(&mut self) -> Vec<Arc<Layers>> {
        self.tree.prune();
        self.tree.take_garbage()
    }

    /// Whether [`State::tidy`] left nothing for its next call.
    pub fn is_tidy(&self) -> bool {
        self.tree.is_pruned()
    }

    /// Whether memory is held until every reader has loaded the commit mark again.
    pub fn awaits_readers(&self) -> bool {
        self.tree.has_retired_layers()
    }

    /// The snapshot that the tree is read from.
    pub fn base(&self) -> Option<&Arc<Snapshot>> {
        self.tree.base()
    }

    pub fn overlay_size(&self) -> usize {
        self.tree.overlay_size()
    }

    /// Fixes the zxid of the next snapshot at the last transaction applied.
    pub fn freeze(&mut self) {
        self.abandon_close();
        self.tree.freeze();
        self.freeze = Some(self.describe());
    }

    fn describe(&self) -> Freeze {
        let mut summary = Vec::new();
        summary.put(self.facts).put(self.serials.clone());
        Freeze { zxid: self.facts.zxid, totals: self.tree.totals(), summary }
    }

    /// The snapshot to write, once the frozen state is committed and every reader has passed it.
    pub fn snapshot_job(&self) -> Option<SnapshotJob> {
        let Freeze { zxid, totals, summary } =
            self.freeze.as_ref().filter(|freeze| freeze.zxid <= self.committed())?;
        Some(SnapshotJob {
            tree: self.tree.frozen()?,
            totals: *totals,
            summary: summary.clone(),
            zxid: *zxid,
        })
    }

    /// Reads from the finished snapshot from now on.
    pub fn rebase(&mut self, snapshot: Arc<Snapshot>) {
        assert_eq!(self.freeze.take().map(|freeze| freeze.zxid), Some(snapshot.zxid()));
        self.tree.rebase(snapshot);
    }
}

fn plant(tree: &mut Tree) -> Result<(), Conflict> {
    for key in FIXED_NODES.into_iter().chain([hidden::SESSIONS, hidden::SWEPT, hidden::HISTORY]) {
        tree.add_key(Zxid::ZERO, key)?;
    }
    tree.count_deeper(Zxid::ZERO, path::ROOT, 2)?;
    let mut acl = Vec::new();
    acl.put(READ_ONLY_ACL);
    tree.update(Zxid::ZERO, CONFIG_NODE, Body { data: None, acl: Some(&acl) }, |meta| {
        meta.aversion = -1
    })
    .map(drop)
}
