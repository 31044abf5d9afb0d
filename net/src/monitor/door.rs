//! Bounds on an HTTP port's connections, and on the answers that they have yet to take.
//!
//! Room is made by closing whichever connection has kept the server waiting longest, so clients
//! that are slow or silent cannot lock out one that is not.

use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Instant;

use slab::Slab;

use super::lock;

const MAX_CONNECTIONS: usize = 48;
/// A single answer may be larger.
const MAX_UNSENT: usize = 64 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Turn {
    /// To send a request, or to take an answer.
    Client {
        since: Instant,
        unsent: usize,
    },
    Server,
    /// Its thread is about to end.
    Over,
}

struct Visitor {
    socket: Arc<TcpStream>,
    turn: Turn,
}

#[derive(Clone, Default)]
pub struct Door {
    visitors: Arc<Mutex<Slab<Visitor>>>,
    departure: Arc<Condvar>,
}

/// Holds a connection's place until it is dropped.
pub struct Pass {
    door: Door,
    key: usize,
}

impl Door {
    /// `None` if the server is at work for every connection.
    pub fn admit(&self, socket: &Arc<TcpStream>) -> Option<Pass> {
        // In a burst, the threads of closed connections need a moment to end.
        let is_crowded = |visitors: &mut Slab<_>| visitors.len() >= 2 * MAX_CONNECTIONS;
        let mut visitors = self.departure.wait_while(lock(&self.visitors), is_crowded).ok()?;
        let open = visitors.iter().filter(|(_, visitor)| visitor.turn != Turn::Over).count();
        let has_room = open < MAX_CONNECTIONS || close_slowest(&mut visitors, 0);
        let turn = Turn::Client { since: Instant::now(), unsent: 0 };
        let key = has_room.then(|| visitors.insert(Visitor { socket: socket.clone(), turn }))?;
        Some(Pass { door: self.clone(), key })
    }
}

impl Pass {
    pub fn begin_work(&self) {
        lock(&self.door.visitors)[self.key].turn = Turn::Server;
    }

    /// The client is to take an answer of `size` bytes.
    pub fn end_work(&self, size: usize) {
        let mut visitors = lock(&self.door.visitors);
        let unsent = |(_, visitor): (_, &Visitor)| match visitor.turn {
            Turn::Client { unsent, .. } => unsent,
            _ => 0,
        };
        while visitors.iter().map(unsent).sum::<usize>() > MAX_UNSENT {
            close_slowest(&mut visitors, 1);
        }
        visitors[self.key].turn = Turn::Client { since: Instant::now(), unsent: size };
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        lock(&self.door.visitors).remove(self.key);
        self.door.departure.notify_one();
    }
}

/// Among those with at least so many bytes unsent. False if there is none.
fn close_slowest(visitors: &mut Slab<Visitor>, least_unsent: usize) -> bool {
    let waiting = visitors.iter_mut().filter_map(|(_, visitor)| match visitor.turn {
        Turn::Client { since, unsent } if unsent >= least_unsent => Some((since, visitor)),
        _ => None,
    });
    let Some((_, slowest)) = waiting.min_by_key(|&(since, _)| since) else { return false };
    _ = slowest.socket.shutdown(Shutdown::Both);
    slowest.turn = Turn::Over;
    true
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    fn full_door() -> (Door, Vec<Pass>, Arc<TcpStream>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let socket = Arc::new(TcpStream::connect(listener.local_addr().unwrap()).unwrap());
        let door = Door::default();
        let passes = (0..MAX_CONNECTIONS).map(|_| door.admit(&socket).unwrap()).collect();
        (door, passes, socket)
    }

    fn closed(door: &Door) -> Vec<usize> {
        lock(&door.visitors)
            .iter()
            .filter(|(_, one)| one.turn == Turn::Over)
            .map(|(key, _)| key)
            .collect()
    }

    #[test]
    fn the_slowest_client_makes_room_and_none_that_is_being_served() {
        let (door, passes, socket) = full_door();
        passes.iter().for_each(Pass::begin_work);
        assert!(door.admit(&socket).is_none());
        [3, 7].into_iter().for_each(|key| passes[key].end_work(0));
        assert!(door.admit(&socket).is_some());
        assert_eq!(closed(&door), [3]);
    }

    #[test]
    fn answers_that_nobody_takes_do_not_pile_up() {
        let (door, passes, _) = full_door();
        passes[1..5].iter().for_each(|pass| pass.end_work(MAX_UNSENT));
        assert_eq!(closed(&door), [1, 2]);
    }
}
