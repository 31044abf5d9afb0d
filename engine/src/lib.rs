//! Zabra's state and storage, with no sockets, threads or clocks.
//!
//! A write travels through these modules in turn:
//!
//! 1. [`front`] takes it from a connection and wraps it as a [`submission`].
//! 2. [`state`] checks it on the leader, and turns it into a [`txn`] that every member applies to
//!    its [`tree`].
//! 3. [`store`] keeps the transaction in the log, and later the tree in a [`snapshot`].
//! 4. Once it is committed, its [`outcome`] returns to [`front`], which fires watches and replies.

pub mod access;
pub mod auth;
pub mod front;
pub mod outcome;
pub mod snapshot;
pub mod state;
pub mod store;
pub mod submission;
pub mod tree;
pub mod txn;

/// A reading of a monotonic clock, from any fixed origin.
pub type Time = std::time::Duration;
