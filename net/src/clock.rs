//! Time and chance, which the logic gets only as arguments.

use std::sync::LazyLock;
use std::time::{Instant, SystemTime};

use zabra_engine::Time;
use zabra_zab::Clock;

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

pub fn now() -> Time {
    ORIGIN.elapsed()
}

pub fn read() -> Clock {
    let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Clock { now: now(), wall_ms: wall.as_millis() as i64 }
}

pub fn earliest(deadlines: impl IntoIterator<Item = Option<Time>>) -> Option<Time> {
    deadlines.into_iter().flatten().min()
}

/// Good enough for secrets.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the kernel gives random bytes");
    bytes
}

pub fn random_number() -> u64 {
    u64::from_be_bytes(random())
}
