//! One thread's io_uring ring, behind a safe interface.
//!
//! Start operations on a [`Ring`], each with a token of your choice, then call [`Ring::wait`]. It
//! submits them and sleeps in one system call, and hands back [`Completion`]s with their tokens.
//!
//! An operation owns all that the kernel may touch until its last completion: its buffer, and an
//! `Rc` of its socket or file. So a descriptor cannot be closed, and its number used again, under
//! an operation. To close a socket, cancel its operations (or shut it down) and drop your `Rc`.

mod aligned;
mod operation;
#[allow(unsafe_code)]
mod pool;
#[allow(unsafe_code)]
mod ring;

pub use aligned::AlignedBuffer;
pub use operation::{Completion, End, OpId};
pub use pool::Received;
pub use ring::Ring;
