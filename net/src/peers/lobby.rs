//! The connections on one port that have not finished their handshake.

use std::net::IpAddr;
use std::sync::{Arc, Weak};

/// Past this many, each new one ends another.
const MAX_HANDSHAKES: usize = 64;

/// Oldest first. A socket leaves when its handshake lets go of it.
pub struct Lobby<S>(Vec<(IpAddr, Weak<S>)>);

impl<S> Lobby<S> {
    pub fn new() -> Lobby<S> {
        Lobby(Vec::new())
    }

    /// Returns the socket to close, if there are too many: the oldest from the address that has the
    /// most, so that a caller who floods the port pushes out only itself.
    pub fn enter(&mut self, caller: IpAddr, socket: &Arc<S>) -> Option<Arc<S>> {
        self.0.retain(|(_, socket)| socket.strong_count() > 0);
        self.0.push((caller, Arc::downgrade(socket)));
        if self.0.len() <= MAX_HANDSHAKES {
            return None;
        }
        let share = |index: usize| self.0.iter().filter(|other| other.0 == self.0[index].0).count();
        let evicted = (0..self.0.len()).rev().max_by_key(|&index| share(index))?;
        self.0.remove(evicted).1.upgrade()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lets one socket in from each host, and returns the places of those that were pushed out.
    fn evicted(hosts: impl Iterator<Item = u8>) -> Vec<usize> {
        let mut lobby = Lobby::new();
        let callers: Vec<_> = hosts.zip((0..).map(Arc::new)).collect();
        let enter = |(host, socket): &(u8, _)| lobby.enter([10, 0, 0, *host].into(), socket);
        callers.iter().filter_map(enter).map(|place| *place).collect()
    }

    #[test]
    fn a_flood_pushes_out_only_its_own_handshakes() {
        let hosts = [1, 1, 2].into_iter().chain([9; MAX_HANDSHAKES]).chain([3]);
        assert_eq!(evicted(hosts), [3, 4, 5, 6]);
    }

    #[test]
    fn among_equals_the_oldest_goes() {
        assert_eq!(evicted(0..MAX_HANDSHAKES as u8 + 2), [0, 1]);
    }
}
