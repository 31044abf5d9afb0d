//! Comparing two members' histories.

use zabra_engine::state::EPOCH_ENDS_KEPT;
use zabra_proto::{Zxid, record};

/// Enough about a history to tell where another parts from it.
#[derive(Clone, Debug, PartialEq)]
pub struct Position {
    pub committed: Zxid,
    /// The last zxid of each recent epoch, oldest first. The last of them is the history's end.
    pub ends: Vec<Zxid>,
}
record!(Position { committed, ends });

impl Position {
    pub fn last(&self) -> Zxid {
        self.ends.last().copied().unwrap_or(self.committed)
    }

    /// The last zxid that this history shares with a leader's.
    ///
    /// An epoch has one leader, so two histories that both reach into it agree until one leaves it.
    pub fn shared_with(&self, leader: &Position) -> Zxid {
        let shared = self.ends.iter().filter_map(|&end| {
            let theirs = leader.ends.iter().find(|theirs| theirs.epoch() == end.epoch())?;
            Some(end.min(*theirs))
        });
        shared.fold(self.committed, Zxid::max)
    }

    /// Whether this history began with ZooKeeper's data, in a later epoch than that of `converted`.
    /// The election has then seen to it that it holds all that ZooKeeper had committed.
    pub fn supersedes_conversion(&self, converted: Zxid) -> bool {
        let reaches_start = self.ends.len() <= EPOCH_ENDS_KEPT;
        let [start, next, ..] = self.ends[..] else { return false };
        reaches_start && start > Zxid::ZERO && next.epoch() > converted.epoch()
    }

    /// Whether this history is known not to reach `zxid` in its epoch.
    pub fn lacks(&self, zxid: Zxid) -> bool {
        self.ends.first().is_some_and(|oldest| oldest.epoch() <= zxid.epoch())
            && !self.ends.iter().any(|&end| end.epoch() == zxid.epoch() && end >= zxid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn position(committed: (u32, u32), ends: &[(u32, u32)]) -> Position {
        let zxid = |&(epoch, counter): &(u32, u32)| Zxid::new(epoch, counter);
        Position { committed: zxid(&committed), ends: ends.iter().map(zxid).collect() }
    }

    #[test]
    fn histories_part_in_the_last_epoch_that_both_have() {
        let leader = position((1, 0), &[(0, 0), (1, 7), (3, 2)]);
        let shared = |ends: &[_]| position((1, 2), ends).shared_with(&leader);
        assert_eq!(shared(&[(0, 0), (1, 5)]), Zxid::new(1, 5));
        assert_eq!(shared(&[(0, 0), (1, 9)]), Zxid::new(1, 7));
        assert_eq!(shared(&[(0, 0), (1, 5), (2, 4)]), Zxid::new(1, 5));
        assert_eq!(shared(&[(0, 0), (1, 7), (3, 1)]), Zxid::new(3, 1));
    }
}
