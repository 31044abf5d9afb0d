//! A core's counters. They are plain numbers, so that a read writes to no shared cache line.

use std::collections::BTreeMap;
use std::time::Duration;

use hdrhistogram::Histogram;
use zabra_proto::{OpCode, Zxid};

use crate::Time;

/// Clients choose these names, so there is a limit to how many are counted, and to their length.
const MAX_NAMESPACES: usize = 1000;
const MAX_NAMESPACE_LENGTH: usize = 255;

/// Some numbers, summed up. `min` is [`u64::MAX`] while there are none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub count: u64,
    pub total: u64,
    pub min: u64,
    pub max: u64,
    pub last: u64,
}

impl Default for Spread {
    fn default() -> Spread {
        Spread { count: 0, total: 0, min: u64::MAX, max: 0, last: 0 }
    }
}

impl Spread {
    #[inline]
    pub fn record(&mut self, value: u64) {
        self.record_many(value, 1);
    }

    #[inline]
    fn record_many(&mut self, value: u64, count: u64) {
        self.merge(Spread { count, total: value * count, min: value, max: value, last: value });
    }

    #[inline]
    pub fn merge(&mut self, other: Spread) {
        if other.count > 0 {
            (self.count, self.total) = (self.count + other.count, self.total + other.total);
            (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
            self.last = other.last;
        }
    }
}

/// From requests' arrival to their replies, in microseconds.
#[derive(Clone, Debug)]
pub struct Latencies {
    pub spread: Spread,
    pub histogram: Histogram<u64>,
}

impl Default for Latencies {
    fn default() -> Latencies {
        let histogram = Histogram::new_with_max(3_600_000_000, 2).expect("the bounds are sound");
        Latencies { spread: Spread::default(), histogram }
    }
}

impl Latencies {
    pub fn merge(&mut self, other: &Latencies) {
        self.spread.merge(other.spread);
        self.histogram.add(&other.histogram).expect("both have the same bounds");
    }
}

macro_rules! counts {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Clone, Copy, Debug, Default)]
        pub struct Counts { $($(#[$doc])* pub $name: u64,)* }

        impl Counts {
            pub fn merge(&mut self, other: Counts) { $(self.$name += other.$name;)* }
        }
    };
}

counts! {
    bytes_received,
    watch_bytes,
    handshakes,
    /// By the throttle, by read-only mode, or since the client has seen a later state.
    handshakes_refused,
    /// Connections that never sent one.
    handshakes_timed_out,
    resumes,
    /// Connections that ended without their session's close.
    connections_dropped,
    local_sessions_expired,
    auth_failures,
    ensemble_auth_successes,
    ensemble_auth_failures,
    ensemble_auth_skips,
    throttled_ops,
    large_requests_rejected,
}

/// The traffic under one top-level node. Reads and writes are in bytes of path and data.
#[derive(Clone, Copy, Debug, Default)]
pub struct Namespace {
    pub reads: Spread,
    pub writes: Spread,
}

#[derive(Default)]
pub(super) struct Namespaces {
    by_name: BTreeMap<Box<[u8]>, usize>,
    traffic: Vec<Namespace>,
    /// The next request is mostly under the same node, and then needs no look-up.
    latest: Vec<u8>,
    latest_index: usize,
}

impl Namespaces {
    /// `exists` is asked about a top-level node that is not counted yet.
    #[inline]
    pub fn of(
        &mut self,
        path: &[u8],
        exists: impl FnOnce(&[u8]) -> bool,
    ) -> Option<&mut Namespace> {
        let is_latest = matches!(path.strip_prefix(&self.latest[..]), Some([] | [b'/', ..]));
        if !is_latest || self.latest.is_empty() {
            let name = path.get(1..)?.split(|&byte| byte == b'/').next()?;
            let top = &path[..=name.len()];
            self.latest_index = self.find_or_add(top, exists)?;
            top.clone_into(&mut self.latest);
        }
        self.traffic.get_mut(self.latest_index)
    }

    fn find_or_add(&mut self, top: &[u8], exists: impl FnOnce(&[u8]) -> bool) -> Option<usize> {
        let (name, next) = (&top[1..], self.traffic.len());
        if let Some(&index) = self.by_name.get(name) {
            return Some(index);
        }
        let has_room = next < MAX_NAMESPACES && (1..=MAX_NAMESPACE_LENGTH).contains(&name.len());
        (has_room && exists(top)).then(|| {
            self.by_name.insert(name.into(), next);
            self.traffic.push(Namespace::default());
            next
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = (String, Namespace)> {
        let text = |name| String::from_utf8_lossy(name).into_owned();
        self.by_name.iter().map(move |(name, &index)| (text(name), self.traffic[index]))
    }
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Read,
    Update,
}

/// What one connection has done.
#[derive(Default)]
pub(super) struct Tally {
    pub requests: u64,
    /// `None` before the first request after the handshake.
    pub last_opcode: Option<OpCode>,
    pub last_xid: i32,
    pub last_zxid: Zxid,
    pub answered_at: Time,
    pub latency: Spread,
    /// For each kind, a latency and how often it has just recurred. Requests that arrive together
    /// are mostly answered together, so one entry in a histogram stands for many.
    runs: [(Duration, u64); 2],
}

#[derive(Default)]
pub(super) struct Stats {
    pub counts: Counts,
    /// Of reads, and of updates.
    pub latencies: [Latencies; 2],
    /// Of both, since the last reset.
    pub latency: Spread,
    /// For each [`zabra_proto::EventType`] in order, how many watches a change fired, if any.
    pub watches_fired: [Spread; 4],
    pub namespaces: Namespaces,
    /// What connections have since forgotten, by closing or by a reset.
    pub requests: u64,
    pub responses: Spread,
}

impl Stats {
    #[inline]
    pub fn time(&mut self, tally: &mut Tally, kind: Kind, latency: Duration) {
        let run = &mut tally.runs[kind as usize];
        if run.0 == latency {
            run.1 += 1;
        } else {
            self.end_run(tally, kind, (latency, 1));
        }
    }

    pub fn end_runs(&mut self, tally: &mut Tally) {
        for kind in [Kind::Update, Kind::Read] {
            self.end_run(tally, kind, Default::default());
        }
    }

    fn end_run(&mut self, tally: &mut Tally, kind: Kind, next: (Duration, u64)) {
        let (latency, count) = std::mem::replace(&mut tally.runs[kind as usize], next);
        let (micros, of_kind) = (latency.as_micros() as u64, &mut self.latencies[kind as usize]);
        if count > 0 {
            of_kind.histogram.saturating_record_n(micros, count);
            for spread in [&mut of_kind.spread, &mut self.latency, &mut tally.latency] {
                spread.record_many(micros, count);
            }
        }
    }
}
