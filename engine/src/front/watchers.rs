//! Who watches one path, and for what.

use std::collections::BTreeMap;

use super::ConnectionId;
use super::watches::Kinds;

/// Most paths have one watcher, which then takes no allocation and no further cache miss.
pub(super) enum Watchers {
    One(ConnectionId, Kinds),
    Many(BTreeMap<ConnectionId, Kinds>),
}

impl Watchers {
    /// The connection's watches, which are none if it is new here.
    pub fn entry(&mut self, connection: ConnectionId) -> &mut Kinds {
        if let Watchers::One(other, kinds) = *self
            && other != connection
        {
            *self = Watchers::Many([(other, kinds)].into());
        }
        match self {
            Watchers::One(_, kinds) => kinds,
            Watchers::Many(all) => all.entry(connection).or_default(),
        }
    }

    pub fn get(&self, connection: ConnectionId) -> Option<Kinds> {
        match self {
            Watchers::One(only, kinds) => (*only == connection).then_some(*kinds),
            Watchers::Many(all) => all.get(&connection).copied(),
        }
    }

    /// Takes out one of the watchers. False if that was the last, and this is now to be dropped.
    pub fn remove(&mut self, connection: ConnectionId) -> bool {
        let Watchers::Many(all) = self else { return false };
        all.remove(&connection);
        !all.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (ConnectionId, Kinds)> {
        let (one, many) = match self {
            Watchers::One(connection, kinds) => (Some((connection, kinds)), None),
            Watchers::Many(all) => (None, Some(all)),
        };
        one.into_iter().chain(many.into_iter().flatten()).map(|(&id, &kinds)| (id, kinds))
    }
}
