//! What members say to each other.

use bytes::Bytes;
use zabra_engine::txn::Serial;
use zabra_proto::jute::{Malformed, Put, Reader, Record};
use zabra_proto::{SessionId, Zxid, record, tagged_record};

use crate::MemberId;

/// A link has two, so that heartbeats and session reports never wait behind writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    Control,
    Data,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    /// A member counts its changes of role. A status carries its sender's count, and all else the
    /// follower's, so that nothing meant for an earlier attempt to follow is acted on.
    pub turn: u64,
    pub body: Body,
}
record!(Message { turn, body });

#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    /// Sent to every peer on each change, and as a heartbeat.
    Status {
        status: Status,
    },

    // From a follower.
    /// The sender has promised `epoch` on disk, and all of its history is durable.
    Follow {
        epoch: u32,
        ensemble: u64,
        blank: bool,
        position: Position,
    },
    /// The history up to `zxid` is durable.
    Ack {
        zxid: Zxid,
    },
    /// So much of the snapshot is stored.
    Stored {
        length: u64,
    },
    /// The sender's digest differs from the leader's, or the snapshot that it got is damaged.
    Dispute {},
    /// Consecutively numbered writes.
    Submit {
        first: Serial,
        submissions: Payload,
    },
    Barrier {
        number: u64,
        sessions: Vec<SessionId>,
    },
    Pong {
        round: u64,
    },

    // From a leader.
    /// Drop whatever is after `from`. Serve once `ready_at` is committed.
    Diff {
        from: Zxid,
        ready_at: Zxid,
    },
    /// A part of the snapshot that replaces the follower's history.
    Snap {
        offset: u64,
        total: u64,
        ready_at: Zxid,
        part: Payload,
    },
    /// `digest` is the leader's after `last`, or 0 for history that was read back from its log.
    Propose {
        previous: Zxid,
        last: Zxid,
        digest: u64,
        committed: Zxid,
        txns: Payload,
    },
    Commit {
        committed: Zxid,
    },
    /// The history up to `zxid` lacks only the follower's own disk for a quorum. So the follower
    /// may commit it once that has it, and answer its clients a round trip sooner.
    Offer {
        zxid: Zxid,
    },
    /// The follower has commits that the leader lacks, and following would destroy them.
    Refuse {},
    /// The barriers up to `number` are confirmed for a member that has committed `zxid`.
    Confirm {
        number: u64,
        zxid: Zxid,
    },
    /// Asks whether the follower still follows.
    Ping {
        round: u64,
    },
}
tagged_record!(Body {
    1 => Status { status },
    2 => Follow { epoch, ensemble, blank, position },
    3 => Ack { zxid },
    4 => Stored { length },
    5 => Dispute {},
    6 => Submit { first, submissions },
    7 => Barrier { number, sessions },
    8 => Pong { round },
    9 => Diff { from, ready_at },
    10 => Snap { offset, total, ready_at, part },
    11 => Propose { previous, last, digest, committed, txns },
    12 => Commit { committed },
    13 => Confirm { number, zxid },
    14 => Ping { round },
    15 => Offer { zxid },
    16 => Refuse {},
});

impl Body {
    pub(crate) fn is_for_leader(&self) -> bool {
        matches!(
            self,
            Body::Follow { .. }
                | Body::Ack { .. }
                | Body::Stored { .. }
                | Body::Dispute {}
                | Body::Submit { .. }
                | Body::Barrier { .. }
                | Body::Pong { .. }
        )
    }
}

impl Message {
    pub fn channel(&self) -> Channel {
        match self.body {
            Body::Status { .. }
            | Body::Barrier { .. }
            | Body::Confirm { .. }
            | Body::Ping { .. }
            | Body::Pong { .. } => Channel::Control,
            _ => Channel::Data,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    pub stance: Stance,
    /// The latest epoch that the member has promised: its own, if it stands or leads.
    pub epoch: u32,
    pub last: Zxid,
    /// Zero until the member knows of a commit.
    pub ensemble: u64,
    /// Whether it may have lost writes that it acknowledged.
    pub blank: bool,
}
record!(Status { stance, epoch, last, ensemble, blank });

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stance {
    /// Its disk hangs or is full, or it is about to stop.
    Unfit,
    /// It has a history that it cannot read.
    Damaged,
    Looking,
    Standing,
    Leading,
    Following {
        leader: MemberId,
    },
}
tagged_record!(Stance {
    1 => Unfit {},
    2 => Looking {},
    3 => Standing {},
    4 => Leading {},
    5 => Following { leader },
    6 => Damaged {},
});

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

    /// Whether this history is known not to reach `zxid` in its epoch.
    pub fn lacks(&self, zxid: Zxid) -> bool {
        self.ends.first().is_some_and(|oldest| oldest.epoch() <= zxid.epoch())
            && !self.ends.iter().any(|&end| end.epoch() == zxid.epoch() && end >= zxid)
    }
}

/// Bytes that are encoded once and shared by the log and every peer.
#[derive(Clone, PartialEq)]
pub struct Payload(pub Bytes);

impl<'a> Record<'a> for Payload {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        reader.get().map(Bytes::copy_from_slice).map(Payload)
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.put(&self.0[..]);
    }
}

/// Clients' data stays out of logs.
impl std::fmt::Debug for Payload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes", self.0.len())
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
