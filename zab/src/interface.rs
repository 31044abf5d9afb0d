//! What goes into a replica, and what comes out.

use zabra_engine::Time;
use zabra_engine::front::{Feed, Upstream};
use zabra_engine::state::ApplyError;
use zabra_engine::store::{Chore, Done, LogWrite, StoreError};
use zabra_engine::tree::{CommitMark, Totals};
use zabra_engine::txn::Lane;
use zabra_proto::Zxid;

use crate::{MemberId, Message};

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
    /// Hand over and seal the log. [`Action::Exit`] follows.
    Stop,
}

/// To be carried out in order.
pub enum Action {
    Send(MemberId, Message),
    /// Close both channels and drop what is queued on them. No `LinkDown` is needed.
    HangUp(MemberId),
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
         and join, move the zabra folders in dataDir and dataLogDir aside and restart."
    )]
    Ahead(Zxid),
    #[error("the end of the log does not fit the state before it: {0}")]
    BadTail(#[from] ApplyError),
    #[error("the leader's snapshot does not decode")]
    BadSnapshot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Without a leader, or still catching up with one.
    Looking,
    Leader,
    Follower,
    Observer,
}

/// A member's figures, as of its last commit.
#[derive(Clone, Copy, Debug)]
pub struct Summary {
    pub mode: Mode,
    pub epoch: u32,
    pub committed: Zxid,
    pub totals: Totals,
    pub ephemerals: u64,
    pub sessions: usize,
    /// On the leader: all who follow it, and the voters and observers among them that have caught up.
    pub learners: usize,
    pub synced_followers: usize,
    pub synced_observers: usize,
}
