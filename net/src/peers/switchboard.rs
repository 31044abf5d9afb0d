//! Which peers this member knows, and with which of them a link is open or being made.
//!
//! Both ends of a missing link dial, since either may be unknown to the other or have moved. The
//! higher id decides which call counts: it declines a call while it has a claim of its own, and
//! the lower id declines none.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, mpsc};

use zabra_membership::Address;
use zabra_zab::MemberId;

use super::Connection;

const POISONED: &str = "a panic ends the process";

pub struct Switchboard {
    me: MemberId,
    state: Mutex<State>,
    changed: Condvar,
}

/// What this member knows of the others at one time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Directory {
    pub ids: BTreeSet<MemberId>,
    pub hosts: BTreeSet<String>,
    /// Whom to dial, and where. No list is empty.
    pub to_dial: BTreeMap<MemberId, Vec<Address>>,
    /// Whether data comes through the peers' `observerMasterPort`.
    pub uses_masters: bool,
}

#[derive(Default)]
struct State {
    directory: Directory,
    /// The peers that have a dialling thread.
    dialled: BTreeSet<MemberId>,
    /// By peer and link: where the second connection of an accepted link is to go.
    claims: BTreeMap<(MemberId, u64), Option<mpsc::Sender<Connection>>>,
}

impl State {
    fn is_claimed(&self, peer: MemberId) -> bool {
        self.claims.keys().any(|&(other, _)| other == peer)
    }
}

/// Stands for a link from its first handshake until it is closed. Meanwhile its peer is not dialled.
pub struct Claim {
    pub peer: MemberId,
    /// Chosen at random by the dialler.
    pub link: u64,
    board: Arc<Switchboard>,
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.board.state().claims.remove(&(self.peer, self.link));
        self.board.changed.notify_all();
    }
}

impl Switchboard {
    pub fn new(me: MemberId) -> Arc<Switchboard> {
        Arc::new(Switchboard { me, state: Mutex::default(), changed: Condvar::new() })
    }

    /// Never held over anything that blocks, since the pipeline drops claims.
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect(POISONED)
    }

    pub fn directory(&self) -> Directory {
        self.state().directory.clone()
    }

    /// Returns the peers that now need a dialling thread. Open links are left alone.
    pub fn update(&self, directory: Directory) -> Vec<MemberId> {
        let mut state = self.state();
        let new =
            directory.to_dial.keys().copied().filter(|&id| state.dialled.insert(id)).collect();
        state.directory = directory;
        self.changed.notify_all();
        new
    }

    /// Waits until `peer` needs dialling. `None` tells its dialling thread to end.
    pub fn wait_to_dial(&self, peer: MemberId) -> Option<Directory> {
        let is_linked = |state: &mut State| {
            state.directory.to_dial.contains_key(&peer) && state.is_claimed(peer)
        };
        let mut state = self.changed.wait_while(self.state(), is_linked).expect(POISONED);
        if !state.directory.to_dial.contains_key(&peer) {
            state.dialled.remove(&peer);
            return None;
        }
        Some(state.directory.clone())
    }

    pub fn is_claimed(&self, peer: MemberId) -> bool {
        self.state().is_claimed(peer)
    }

    /// `None` if the peer's own call has come first.
    pub fn claim_outgoing(self: &Arc<Self>, peer: MemberId, link: u64) -> Option<Claim> {
        self.claim(peer, link, false, None)
    }

    /// `None` declines the call. Otherwise [`Switchboard::partner`] feeds the receiver.
    pub fn claim_incoming(
        self: &Arc<Self>,
        peer: MemberId,
        link: u64,
    ) -> Option<(Claim, mpsc::Receiver<Connection>)> {
        let (sender, receiver) = mpsc::channel();
        Some((self.claim(peer, link, peer > self.me, Some(sender))?, receiver))
    }

    fn claim(
        self: &Arc<Self>,
        peer: MemberId,
        link: u64,
        overrides: bool,
        partner: Option<mpsc::Sender<Connection>>,
    ) -> Option<Claim> {
        let mut state = self.state();
        if state.claims.contains_key(&(peer, link)) || !overrides && state.is_claimed(peer) {
            return None;
        }
        state.claims.insert((peer, link), partner);
        Some(Claim { peer, link, board: self.clone() })
    }

    /// Where the second connection of an accepted link goes. It is given out once.
    pub fn partner(&self, peer: MemberId, link: u64) -> Option<mpsc::Sender<Connection>> {
        self.state().claims.get_mut(&(peer, link))?.take()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn when_two_calls_cross_both_ends_keep_the_higher_ids() {
        let (lower, higher) = (Switchboard::new(1), Switchboard::new(2));
        let _own_calls =
            (lower.claim_outgoing(2, 10).unwrap(), higher.claim_outgoing(1, 20).unwrap());
        assert!(higher.claim_incoming(1, 10).is_none());
        assert!(lower.claim_incoming(2, 20).is_some());
    }

    #[test]
    fn an_accepted_call_stops_dialling_until_its_link_is_gone() {
        let higher = Switchboard::new(2);
        let accepted = higher.claim_incoming(1, 10).unwrap();
        assert!(higher.claim_outgoing(1, 20).is_none());
        assert!(higher.partner(1, 11).is_none());
        assert!(higher.partner(1, 10).is_some() && higher.partner(1, 10).is_none());
        drop(accepted);
        assert!(higher.claim_outgoing(1, 20).is_some());
    }
}
