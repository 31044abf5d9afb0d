//! Waiting for a virtual machine's host to leave it alone.
//!
//! For many seconds after a server has ended, the host may be taking its gigabytes back, and stops
//! the CPUs for tens of milliseconds to do so. That would be the next server's 99th percentile.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::interrupt;

const STALL: Duration = Duration::from_millis(10);
const CALM: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(60);

pub fn await_calm() -> Result<()> {
    let start = Instant::now();
    let mut stalled_at = start;
    while stalled_at.elapsed() < CALM {
        if start.elapsed() > PATIENCE {
            eprintln!("this machine keeps stalling, which the percentiles will show");
            break;
        }
        let before = Instant::now();
        interrupt::sleep(STALL / 10)?;
        if before.elapsed() > STALL {
            stalled_at = Instant::now();
        }
    }
    Ok(())
}
