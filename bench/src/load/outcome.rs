//! What a run measured, and the CPU time that it took.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::time::{ClockId, clock_gettime};
use serde::Serialize;

use super::tally::{Latencies, Tally};

/// Follows a run from outside.
pub trait Observer {
    /// The CPU time that the servers have used, where that is known.
    fn server_cpu(&self) -> Option<Duration> {
        None
    }

    /// The same by the names of their threads.
    fn thread_cpu(&self) -> BTreeMap<String, Duration> {
        BTreeMap::new()
    }

    /// Called about once a second, with the rate of that second.
    fn progress(&self, _elapsed: Duration, _per_second: f64) {}
}

/// CPU use is in CPUs: 1.0 is one of them, always busy.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Outcome {
    pub seconds: f64,
    pub requests: u64,
    pub per_second: f64,
    pub latency_us: Latencies,
    pub generator_cpu: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_cpu: Option<f64>,
    /// What a virtual machine's host withheld.
    pub stolen_cpu: f64,
    /// For each of the servers' threads that used a hundredth of a CPU or more.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub nanoseconds_per_request: BTreeMap<String, f64>,
    /// How far the epoch in the replies advanced.
    pub elections: u32,
    /// At a fixed rate, the requests that were due and never sent.
    pub unsent: u64,
    /// All replies, also those before and after the measured time.
    pub checked: u64,
}

pub struct Stopwatch {
    start: Instant,
    own: Duration,
    stolen: Duration,
    servers: Option<Duration>,
    threads: BTreeMap<String, Duration>,
}

impl Stopwatch {
    pub fn start(observer: &impl Observer) -> Stopwatch {
        let (servers, threads) = (observer.server_cpu(), observer.thread_cpu());
        let own = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
        Stopwatch {
            start: Instant::now(),
            own,
            stolen: stolen_time().unwrap_or_default(),
            servers,
            threads,
        }
    }

    pub fn stop(self, observer: &impl Observer, requests: u64) -> Outcome {
        let seconds = self.start.elapsed().as_secs_f64();
        let end = Stopwatch::start(observer);
        let share =
            |start: Duration, end: Duration| end.saturating_sub(start).as_secs_f64() / seconds;
        let per_second = requests as f64 / seconds;
        let threads = end.threads.into_iter().filter_map(|(name, end)| {
            let share = share(self.threads.get(&name).copied().unwrap_or_default(), end);
            (share >= 0.01).then_some((name, share * 1e9 / per_second))
        });
        Outcome {
            seconds,
            requests,
            per_second,
            generator_cpu: share(self.own, end.own),
            stolen_cpu: share(self.stolen, end.stolen),
            server_cpu: self.servers.zip(end.servers).map(|(start, end)| share(start, end)),
            nanoseconds_per_request: threads.collect(),
            ..Outcome::default()
        }
    }
}

fn stolen_time() -> Option<Duration> {
    let ticks: u64 =
        std::fs::read_to_string("/proc/stat").ok()?.split_whitespace().nth(8)?.parse().ok()?;
    Some(time_of_ticks(ticks))
}

/// `/proc` counts CPU time in ticks.
pub fn time_of_ticks(ticks: u64) -> Duration {
    Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second() as u32
}

pub fn with_latencies(outcome: Outcome, mut tally: Tally) -> Result<Outcome> {
    ensure!(outcome.requests > 0, "no reply came in the measured {:.1} s", outcome.seconds);
    Ok(Outcome { latency_us: tally.latencies(), ..outcome })
}
