//! Runs the real `zabra` binary and talks to it over loopback.
//!
//! These are modules of one test program, since each program costs a link.

#[macro_use]
mod harness;

mod admin;
mod bad_frames;
mod bad_starts;
mod commands;
mod cores;
mod doctor;
mod durability;
mod ensemble;
mod failover;
mod floods;
mod four_letter_words;
mod handshake;
mod inspect;
mod install;
mod limits;
mod local_sessions;
mod ordering;
mod peers;
mod reconfig;
mod released;
mod repair;
mod sasl;
mod secured_peers;
mod takeover;
mod tls;
