//! Four-letter words, the admin server, the Prometheus endpoint and the audit log.
//!
//! All of it runs on threads of its own, which ask the hot ones for their figures by mail. The
//! text of the answers is `zabra-monitor`'s.

mod admin;
mod audit;
mod backup;
mod door;
mod gather;
mod host;
mod ports;
mod routes;
mod web;
mod words;

use std::io;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, mpsc};

use zabra_config::Config;
use zabra_monitor::{About, Recent};

pub use self::audit::AuditLog;
pub use self::ports::Ports;
pub use self::words::{Probe, four_letter_word};
use crate::mail::Mailbox;
use crate::{clients, clock, pipeline};

/// ZooKeeper's default. The mask is kept for those who set and read it, and traces nothing.
const TRACE_MASK: i64 = 306;
/// How many may wait for their turn at a listing.
const MAX_LISTINGS: usize = 16;
const TOO_MANY_LISTINGS: &str = "Too many listings are under way. Try again later.";

pub struct Monitor {
    about: About,
    pipeline: Mailbox<pipeline::Mail>,
    cores: Vec<Mailbox<clients::Mail>>,
    workers: host::Workers,
    audit: AuditLog,
    recent: Mutex<Recent>,
    trace_mask: AtomicI64,
    listings: AtomicUsize,
    listing: Mutex<()>,
    snapshots: backup::Limiter,
    restores: backup::Limiter,
}

impl Monitor {
    /// To be called once the other threads run.
    pub fn start(
        config: Arc<Config>,
        ports: Ports,
        audit: AuditLog,
        pipeline: Mailbox<pipeline::Mail>,
        cores: Vec<Mailbox<clients::Mail>>,
        probes: mpsc::Receiver<Probe>,
    ) -> io::Result<()> {
        let version = About::version(host::build_time());
        let load_time = clock::now().saturating_sub(ports.opened_at);
        let monitor = Arc::new(Monitor {
            about: About { config, version, host: host::name(), load_time },
            pipeline,
            cores,
            workers: host::Workers::find(),
            audit,
            recent: Mutex::default(),
            trace_mask: TRACE_MASK.into(),
            listings: 0.into(),
            listing: Mutex::default(),
            snapshots: backup::Limiter::default(),
            restores: backup::Limiter::default(),
        });
        ports.serve(&monitor)?;
        words::start(monitor, probes)
    }

    /// Listings cost as much as they are long, so one is made at a time. `None` if too many wait.
    fn in_turn<T>(&self, list: impl FnOnce() -> T) -> Option<T> {
        let has_place = self.listings.fetch_add(1, Relaxed) < MAX_LISTINGS;
        let listed = has_place.then(|| {
            let _turn = lock(&self.listing);
            list()
        });
        self.listings.fetch_sub(1, Relaxed);
        listed
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("a panic ends the process")
}
