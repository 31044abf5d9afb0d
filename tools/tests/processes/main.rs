//! Runs the real `zabra` binary and talks to it over loopback.
//!
//! These are modules of one test program, since each program costs a link.

#[macro_use]
mod harness;

mod bad_frames;
mod bad_starts;
mod commands;
mod cores;
mod durability;
mod ensemble;
mod failover;
mod floods;
mod four_letter_words;
mod handshake;
mod inspect;
mod limits;
mod ordering;
mod peers;
mod repair;
