//! What members say to each other.

use bytes::Bytes;
use zabra_engine::txn::Serial;
use zabra_proto::jute::{Malformed, Put, Reader, Record};
use zabra_proto::{SessionId, Zxid, record, tagged_record};

use crate::{MemberId, Position};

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
    /// A committed membership, for a peer whose status names an older one.
    Members {
        text: Payload,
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
    HandOver {
        to: MemberId,
    },
    /// The sender asks to pass on an observer's writes.
    Attach {
        observer: MemberId,
        ticket: u64,
    },

    // From a leader, or from a follower to the observers that it serves.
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
    /// The follower's history ends in a restore that the leader lacks. A snapshot follows.
    Revoke {
        ready_at: Zxid,
    },
    /// The barriers up to `number` are confirmed for a member that has committed `zxid`.
    Confirm {
        number: u64,
        zxid: Zxid,
    },
    /// Asks whether the follower still follows.
    Ping {
        round: u64,
    },
    /// From now on, the observer's writes are taken from this follower alone.
    Attached {
        ticket: u64,
    },
    /// The observer's writes come another way by now.
    Detached {
        observer: MemberId,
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
    17 => Members { text },
    18 => HandOver { to },
    19 => Attach { observer, ticket },
    20 => Attached { ticket },
    21 => Detached { observer },
    22 => Revoke { ready_at },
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
                | Body::HandOver { .. }
                | Body::Attach { .. }
        )
    }
}

impl Message {
    pub fn channel(&self) -> Channel {
        match self.body {
            Body::Status { .. }
            | Body::Members { .. }
            | Body::HandOver { .. }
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
    /// The version of the newest membership that it knows to be committed, if it takes any.
    pub version: Option<Zxid>,
    /// Whom it has just made way for as leader.
    pub successor: Option<MemberId>,
}

/// A status ends its message. So an older member passes over fields that were added since, and a
/// newer one finds them missing.
impl<'a> Record<'a> for Status {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        Ok(Status {
            stance: reader.get()?,
            epoch: reader.get()?,
            last: reader.get()?,
            ensemble: reader.get()?,
            blank: reader.get()?,
            version: read_added(reader)?,
            successor: read_added(reader)?,
        })
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.put(self.stance).put(self.epoch).put(self.last).put(self.ensemble).put(self.blank);
        write_added(self.version, out);
        write_added(self.successor, out);
    }
}

fn read_added<'a, T: Record<'a>>(reader: &mut Reader<'a>) -> Result<Option<T>, Malformed> {
    (!reader.rest().is_empty() && reader.get()?).then(|| reader.get()).transpose()
}

fn write_added<'a>(field: Option<impl Record<'a>>, out: &mut Vec<u8>) {
    out.put(field.is_some());
    field.iter().for_each(|field| field.write(out));
}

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

    #[test]
    fn a_status_of_the_first_release_is_read() {
        let mut bytes = Vec::new();
        bytes.put(Stance::Leading).put(3u32).put(Zxid(7)).put(9u64).put(false);
        let old: Status = Reader::new(&bytes).get().unwrap();
        assert_eq!((old.ensemble, old.version, old.successor), (9, None, None));

        let (new, mut longer) = (Status { successor: Some(2), ..old }, Vec::new());
        assert!(longer.put(new).starts_with(&bytes));
        assert_eq!(Reader::new(&longer).get(), Ok(new));
    }
}
