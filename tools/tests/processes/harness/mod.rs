//! Servers and ensembles as child processes, and a client that hides nothing of the protocol.

mod calls;
mod client;
mod cluster;
mod command;
mod files;
mod ledger;
mod load;
mod ports;
mod server;

use std::time::{Duration, Instant};

pub use calls::*;
pub use client::{Client, Closed, Session, Wire, handshake_frame};
pub use cluster::Cluster;
pub use command::{BAD_CONFIG, BAD_DATA, ZABRA, expect, printed};
pub use ledger::Ledger;
pub use load::{Worker, alongside};
pub use ports::Ports;
pub use server::{Cores, Server};

/// How long anything may take. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Polls until `probe` finds something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Watches for a second, which is many elections long. A slow machine can only make this pass.
#[track_caller]
pub fn assert_stays(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    wait_until(what, || {
        assert!(condition(), "it did not stay {what}");
        start.elapsed() > Duration::from_secs(1)
    });
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// Makes two tests of each `fn(Cores)`.
macro_rules! on_both_layouts {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn one_thread() {
                super::$test($crate::harness::Cores::OneThread);
            }

            #[test]
            fn four_cores() {
                super::$test($crate::harness::Cores::Four);
            }
        }
    )*};
}
