//! Rounds in which a quorum confirms that the leader still leads.

use std::collections::VecDeque;

use zabra_proto::Zxid;

use crate::MemberId;

/// A member's barriers, up to a number.
pub struct Waiter {
    pub member: MemberId,
    pub turn: u64,
    pub number: u64,
    /// What the member must have committed before it lets them through.
    pub zxid: Zxid,
}

#[derive(Default)]
pub struct Rounds {
    started: u64,
    is_wanted: bool,
    waiters: VecDeque<(u64, Waiter)>,
}

impl Rounds {
    /// Asks for a round that starts after this moment, and returns its number.
    pub fn request(&mut self) -> u64 {
        self.is_wanted = true;
        self.started + 1
    }

    pub fn wait(&mut self, waiter: Waiter) {
        let round = self.request();
        self.waiters.push_back((round, waiter));
    }

    /// A member that restarts counts turns and barriers from the beginning, and would take an
    /// answer to its earlier self for its own.
    pub fn forget(&mut self, member: MemberId) {
        self.waiters.retain(|(_, waiter)| waiter.member != member);
    }

    /// Starts a round if one was asked for, and returns the latest.
    pub fn start(&mut self) -> u64 {
        self.started += u64::from(std::mem::take(&mut self.is_wanted));
        self.started
    }

    pub fn waiting(&self) -> usize {
        self.waiters.len()
    }

    pub fn next_confirmed(&mut self, confirmed: u64) -> Option<Waiter> {
        self.waiters.pop_front_if(|(round, _)| *round <= confirmed).map(|(_, waiter)| waiter)
    }
}
