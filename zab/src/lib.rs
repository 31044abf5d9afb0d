//! Zab as pure state machines. A [`Replica`] takes [`Input`]s and the time, and gives [`Action`]s.
//! The server and the simulator both drive it, and a standalone server is an ensemble of one.
//!
//! 1. **Election.** Members tell each other their [`Status`]. One whose history is as good as that
//!    of a leaderless quorum stands, in an epoch above all that it has heard of.
//! 2. **Discovery.** The others promise that epoch on disk, and ask to follow.
//! 3. **Synchronisation.** The leader orders a first transaction, the *marker*, and streams each
//!    follower what it lacks: after a DIFF, a TRUNC or a SNAP. Acknowledgements count only from
//!    the marker on, so committing it commits the whole history.
//! 4. **Broadcast.** The same stream goes on, with the clients' writes.
//!
//! What a quorum is, and how that changes, is in `roster.rs`.

mod election;
mod follower;
mod health;
mod interface;
mod journal;
mod leader;
mod learner;
mod member;
mod message;
mod meter;
mod origin;
mod peers;
mod position;
mod relay;
mod replica;
mod restore;
mod roster;
mod settings;
mod snapshots;
mod summary;

pub use interface::{Action, Clock, Fault, Input};
pub use message::{Body, Channel, Message, Payload, Stance, Status};
pub use position::Position;
pub use replica::Replica;
pub use restore::Restoration;
pub use roster::Roster;
pub use settings::{Settings, Slices, SnapshotRules};
pub use summary::{Figures, LearnerSummary, Mode, Phase, Samples, Seat, Summary};
pub use zabra_membership::{Address, Limits, MemberId, Membership, Server};
