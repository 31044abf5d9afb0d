//! One core's watches.

use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::{AHashMap, AHashSet};
use zabra_proto::{EventType, path};

use super::ConnectionId;

/// A set of the kinds below. They coexist on a path, and are removed separately.
pub(super) type Kinds = u8;
pub(super) const DATA: Kinds = 1;
pub(super) const CHILD: Kinds = 2;
pub(super) const PERSISTENT: Kinds = 4;
pub(super) const RECURSIVE: Kinds = 8;
pub(super) const ANY: Kinds = 15;

#[derive(Default)]
pub(super) struct Watches {
    by_path: AHashMap<Arc<[u8]>, BTreeMap<ConnectionId, Kinds>>,
    by_connection: AHashMap<ConnectionId, AHashSet<Arc<[u8]>>>,
    count: usize,
    /// With none, a change need not look at the paths above it.
    recursive: usize,
}

impl Watches {
    #[inline]
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn add(&mut self, connection: ConnectionId, path: &[u8], kind: Kinds) {
        let path =
            self.by_path.get_key_value(path).map_or_else(|| path.into(), |(held, _)| held.clone());
        let kinds = self.by_path.entry(path.clone()).or_default().entry(connection).or_default();
        if *kinds == 0 {
            self.by_connection.entry(connection).or_default().insert(path);
        }
        if *kinds & kind == 0 {
            *kinds |= kind;
            self.count += 1;
            self.recursive += usize::from(kind == RECURSIVE);
        }
    }

    pub fn contains(&self, connection: ConnectionId, path: &[u8], kinds: Kinds) -> bool {
        self.by_path
            .get(path)
            .and_then(|watchers| watchers.get(&connection))
            .is_some_and(|held| held & kinds != 0)
    }

    /// Returns whether there was any to remove.
    pub fn remove(&mut self, connection: ConnectionId, path: &[u8], kinds: Kinds) -> bool {
        let Some(watchers) = self.by_path.get_mut(path) else { return false };
        let Some(held) = watchers.get_mut(&connection) else { return false };
        let removed = *held & kinds;
        *held &= !kinds;
        self.count -= removed.count_ones() as usize;
        self.recursive -= usize::from(removed & RECURSIVE != 0);
        if *held == 0 {
            watchers.remove(&connection);
            if watchers.is_empty() {
                self.by_path.remove(path);
            }
            self.by_connection.entry(connection).and_modify(|paths| _ = paths.remove(path));
        }
        removed != 0
    }

    pub fn remove_all(&mut self, connection: ConnectionId) {
        for path in self.by_connection.remove(&connection).unwrap_or_default() {
            self.remove(connection, &path, ANY);
        }
    }

    /// Fills `hearers` with each connection that watches for this event, once, and uses up the
    /// one-shot watches.
    pub fn trigger(&mut self, event: EventType, path: &[u8], hearers: &mut Vec<ConnectionId>) {
        let kinds = match event {
            EventType::Created | EventType::DataChanged => DATA | PERSISTENT | RECURSIVE,
            EventType::Deleted => ANY,
            EventType::ChildrenChanged => CHILD | PERSISTENT,
        };
        hearers.clear();
        hearers.extend(self.watchers(path, kinds));
        for &connection in hearers.iter() {
            self.remove(connection, path, kinds & (DATA | CHILD));
        }
        if self.recursive > 0 && kinds & RECURSIVE != 0 {
            hearers.extend(
                path::lineage(path).skip(1).flat_map(|above| self.watchers(above, RECURSIVE)),
            );
            hearers.sort_unstable();
            hearers.dedup();
        }
    }

    fn watchers(&self, path: &[u8], kinds: Kinds) -> impl Iterator<Item = ConnectionId> {
        let watchers = self.by_path.get(path).into_iter().flatten();
        watchers.filter(move |(_, held)| *held & kinds != 0).map(|(connection, _)| *connection)
    }
}
