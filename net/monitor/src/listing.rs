//! The long lists: every watch, and every session.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use zabra_engine::Time;
use zabra_engine::front::WatchReport;
use zabra_proto::SessionId;

/// All but one-shot child watches, which ZooKeeper leaves out too.
pub struct Watches(pub Vec<WatchReport>);

pub(crate) struct WatchCounts {
    pub connections: usize,
    pub paths: usize,
    pub watches: usize,
}

impl Watches {
    pub(crate) fn counts(&self) -> WatchCounts {
        let sessions: BTreeSet<u64> = self.0.iter().map(|watch| watch.session.0).collect();
        let paths: BTreeSet<&Arc<[u8]>> = self.0.iter().map(|watch| &watch.path).collect();
        WatchCounts { connections: sessions.len(), paths: paths.len(), watches: self.0.len() }
    }

    pub(crate) fn by_session(&self) -> BTreeMap<u64, Vec<&[u8]>> {
        grouped(self.0.iter().map(|watch| (watch.session.0, &*watch.path)))
    }

    pub(crate) fn by_path(&self) -> BTreeMap<&[u8], Vec<u64>> {
        grouped(self.0.iter().map(|watch| (&*watch.path, watch.session.0)))
    }
}

pub struct SessionEntry {
    pub id: SessionId,
    pub timeout_ms: i32,
    /// Only the leader knows.
    pub expires_at: Option<Time>,
    pub ephemerals: Vec<Vec<u8>>,
}

/// Sessions by the time, in milliseconds, at which they expire.
pub(crate) fn by_expiry(sessions: &[SessionEntry]) -> BTreeMap<u64, Vec<u64>> {
    grouped(sessions.iter().filter_map(|one| Some((one.expires_at?.as_millis() as u64, one.id.0))))
}

pub(crate) fn grouped<K: Ord, V: Ord>(pairs: impl Iterator<Item = (K, V)>) -> BTreeMap<K, Vec<V>> {
    let mut groups: BTreeMap<K, Vec<V>> = BTreeMap::new();
    pairs.for_each(|(key, value)| groups.entry(key).or_default().push(value));
    groups.values_mut().for_each(|values| values.sort_unstable());
    groups
}
