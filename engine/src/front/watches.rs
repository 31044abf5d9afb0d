//! One core's watches.

use std::collections::{BTreeMap, btree_map};
use std::sync::Arc;

use ahash::{AHashMap, RandomState};
use zabra_proto::{EventType, path};

use super::ConnectionId;
use super::watchers::Watchers;

/// A set of the kinds below. They coexist on a path, and are removed separately.
pub(super) type Kinds = u8;
pub(super) const DATA: Kinds = 1;
pub(super) const CHILD: Kinds = 2;
pub(super) const PERSISTENT: Kinds = 4;
pub(super) const RECURSIVE: Kinds = 8;
pub(super) const ANY: Kinds = 15;

/// The most that the tables take for one connection's watches on one path, besides the path.
pub(super) const OVERHEAD: usize = 256;
/// So that a connection with a million watches can close without holding up the others.
pub(super) const FORGOTTEN_AT_ONCE: usize = 4096;

const SHARDS: usize = 256;

/// There is one copy of each, however many watch it.
type Path = Arc<[u8]>;
type Shard = AHashMap<Path, Watchers>;

/// The watchers of each path. A hash table grows in one step, so this is many small ones.
struct ByPath {
    shards: Box<[Shard; SHARDS]>,
    hasher: RandomState,
}

impl Default for ByPath {
    fn default() -> ByPath {
        ByPath {
            shards: Box::new(std::array::from_fn(|_| Shard::new())),
            hasher: RandomState::new(),
        }
    }
}

impl ByPath {
    fn get(&self, path: &[u8]) -> Option<&Watchers> {
        self.shards[self.index(path)].get(path)
    }

    fn shard(&mut self, path: &[u8]) -> &mut Shard {
        &mut self.shards[self.index(path)]
    }

    fn index(&self, path: &[u8]) -> usize {
        self.hasher.hash_one(path) as usize % SHARDS
    }
}

/// The paths that one connection watches.
#[derive(Default)]
struct Watched {
    /// By address, which is quicker to compare than text.
    paths: BTreeMap<usize, Path>,
    size: usize,
}

#[derive(Default)]
pub(super) struct Watches {
    by_path: ByPath,
    by_connection: AHashMap<ConnectionId, Watched>,
    /// The paths of closed connections that are still in `by_path`.
    departed: Vec<(ConnectionId, btree_map::IntoValues<usize, Path>)>,
    /// The memory that the watches of open connections take.
    size: usize,
    count: usize,
    /// With none, a change need not look at the paths above it.
    recursive: usize,
}

impl Watches {
    #[inline]
    pub fn len(&self) -> usize {
        self.count
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// The connection whose watches take the most memory.
    pub fn greediest(&self) -> Option<ConnectionId> {
        self.by_connection.iter().map(|(&id, watched)| (watched.size, id)).max().map(|(_, id)| id)
    }

    pub fn add(&mut self, connection: ConnectionId, path: &[u8], kind: Kinds) {
        // So that forgetting keeps up, however fast watches come.
        self.forget_departed(1);
        let shard = self.by_path.shard(path);
        let path = shard.get_key_value(path).map_or_else(|| path.into(), |(held, _)| held.clone());
        let kinds =
            shard.entry(path.clone()).or_insert(Watchers::One(connection, 0)).entry(connection);
        if *kinds == 0 {
            let watched = self.by_connection.entry(connection).or_default();
            watched.size += path.len() + OVERHEAD;
            self.size += path.len() + OVERHEAD;
            watched.paths.insert(path.as_ptr().addr(), path);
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
            .and_then(|watchers| watchers.get(connection))
            .is_some_and(|held| held & kinds != 0)
    }

    /// Returns whether there was any to remove.
    pub fn remove(&mut self, connection: ConnectionId, path: &[u8], kinds: Kinds) -> bool {
        let shard = self.by_path.shard(path);
        let address = shard.get_key_value(path).map(|(held, _)| held.as_ptr().addr());
        let Some((address, watchers)) = address.zip(shard.get_mut(path)) else { return false };
        let Some(held) = watchers.get(connection) else { return false };
        let removed = held & kinds;
        self.count -= removed.count_ones() as usize;
        self.recursive -= usize::from(removed & RECURSIVE != 0);
        if removed != held {
            *watchers.entry(connection) = held & !kinds;
        } else {
            if !watchers.remove(connection) {
                shard.remove(path);
            }
            if let Some(watched) = self.by_connection.get_mut(&connection) {
                watched.paths.remove(&address);
                watched.size -= path.len() + OVERHEAD;
                self.size -= path.len() + OVERHEAD;
            }
        }
        removed != 0
    }

    /// They are taken out of the table by [`Watches::forget_departed`].
    pub fn remove_all(&mut self, connection: ConnectionId) {
        if let Some(Watched { paths, size }) = self.by_connection.remove(&connection) {
            self.size -= size;
            self.departed.push((connection, paths.into_values()));
        }
    }

    pub fn has_departed(&self) -> bool {
        !self.departed.is_empty()
    }

    pub fn forget_departed(&mut self, count: usize) {
        for _ in 0..count {
            let Some((connection, paths)) = self.departed.last_mut() else { return };
            match (*connection, paths.next()) {
                (connection, Some(path)) => _ = self.remove(connection, &path, ANY),
                (_, None) => _ = self.departed.pop(),
            }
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

    /// Who watches what in one shard, but for one-shot child watches.
    pub fn listed(&self, shard: usize) -> Option<impl Iterator<Item = (ConnectionId, &Path)>> {
        Some(self.by_path.shards.get(shard)?.iter().flat_map(|(path, watchers)| {
            let listed = watchers.iter().filter(|(_, kinds)| *kinds & !CHILD != 0);
            listed.map(move |(connection, _)| (connection, path))
        }))
    }

    fn watchers(&self, path: &[u8], kinds: Kinds) -> impl Iterator<Item = ConnectionId> {
        let watchers = self.by_path.get(path).into_iter().flat_map(Watchers::iter);
        watchers.filter(move |(_, held)| *held & kinds != 0).map(|(connection, _)| connection)
    }
}
