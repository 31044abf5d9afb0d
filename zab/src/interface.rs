//! What goes into a replica, and what comes out.

use zabra_engine::Time;
use zabra_engine::front::{Feed, Upstream};
use zabra_engine::state::ApplyError;
use zabra_engine::store::{Chore, Done, LogWrite, StoreError};
use zabra_engine::tree::CommitMark;
use zabra_engine::txn::Lane;
use zabra_proto::Zxid;

use crate::{MemberId, Message, Restoration, Roster};

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// Decides every timeout.
    pub now: Time,
    /// Only ever stamped on transactions.
    pub wall_ms: i64,
}

pub enum Input {
    /// Both channels to a peer are open. Each delivers in order and without loss until `LinkDown`.
    LinkUp(MemberId),
    LinkDown(MemberId),
    Message(MemberId, Message),
    Upstream(Upstream),
    /// The last [`Action::Write`] is durable.
    Written,
    Done(Done),
    /// Have the leader make way for this member. Nothing happens unless that votes and is in sync.
    HandOver(MemberId),
    /// Take a step towards leading in an epoch above this one. To be repeated until
    /// [`Replica::restore_point`](crate::Replica::restore_point) gives a point.
    Lead {
        above: u32,
    },
    /// [`Summary::restored`](crate::Summary::restored) tells whether it has come about.
    Restore(Box<Restoration>),
    /// Take a snapshot, as soon as none is under way.
    Snapshot,
    /// Hand over and seal the log. [`Action::Exit`] follows.
    Stop,
}

/// To be carried out in order.
pub enum Action {
    Send(MemberId, Message),
    /// Close both channels and drop what is queued on them. No `LinkDown` is needed.
    HangUp(MemberId),
    /// Whom to link to, and what the configuration files should say. It comes in the first step
    /// and after each change. Links to others stay up, and nothing waits for the files.
    Roster(Roster),
    Write(LogWrite),
    Chore(Chore),
    Feed(Lane, Feed),
    /// Publish the mark, and then wake the cores.
    Publish(CommitMark),
    /// End the process. The replica must not be stepped again.
    Exit(Result<(), Fault>),
}

/// Why a member cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(
        "this member's state has diverged from the majority's by {0}, so it stops serving. Move \
         the zabra folders in dataDir and dataLogDir aside and restart it to copy the leader's, \
         and have this machine's memory and disks checked."
    )]
    Diverged(Zxid),
    #[error(
        "this member has committed writes up to {0} that the leader lacks, so the others have lost \
         data and gone on without it. `zabra inspect --dump` shows the writes. To give them up \
         and join, move the zabra folders in dataDir and dataLogDir aside, with any version-2 \
         folders, and restart."
    )]
    Ahead(Zxid),
    #[error("the end of the log does not fit the state before it: {0}")]
    BadTail(#[from] ApplyError),
    #[error("the leader's snapshot does not decode")]
    BadSnapshot,
}
