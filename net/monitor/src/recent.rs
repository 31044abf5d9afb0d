//! What happened lately, from counts that only ever grow.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::Duration;

use hdrhistogram::Histogram;
use zabra_engine::Time;
use zabra_engine::front::{ConnectionReport, Report, Spread};
use zabra_zab::Samples;

const LATENCY_PERIOD: Duration = Duration::from_secs(60);
const CLIENTS_PERIOD: Duration = Duration::from_secs(1);
const QUANTILES: [f64; 5] = [0.5, 0.9, 0.95, 0.99, 0.999];

/// `None` if nothing was measured lately.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Percentiles(Option<[u64; QUANTILES.len()]>);

impl Percentiles {
    pub(crate) fn of(samples: &Samples) -> Percentiles {
        let mut sorted: Vec<u64> = samples.recent().collect();
        sorted.sort_unstable();
        let at = |quantile: f64| sorted[(quantile * sorted.len() as f64).ceil() as usize - 1];
        Percentiles((!sorted.is_empty()).then(|| QUANTILES.map(at)))
    }

    pub(crate) fn at(self, quantile: f64) -> Option<u64> {
        Some(self.0?[QUANTILES.iter().position(|&known| known == quantile)?])
    }
}

pub(crate) fn spread(samples: &Samples) -> Spread {
    let Samples { count, sum, min, max, .. } = *samples;
    Spread { count, total: sum, min, max, last: samples.last().unwrap_or(0) }
}

/// Two earlier readings. It is renewed only when asked, so an idle server does nothing for it.
struct Window<T> {
    older: Option<(Time, T)>,
    newer: Option<(Time, T)>,
}

impl<T> Default for Window<T> {
    fn default() -> Self {
        Window { older: None, newer: None }
    }
}

impl<T> Window<T> {
    /// A reading that is at least `period` old, once there is one.
    fn start(
        &mut self,
        now: Time,
        period: Duration,
        read: impl FnOnce() -> T,
    ) -> Option<&(Time, T)> {
        if self.newer.as_ref().is_none_or(|(at, _)| *at + period <= now) {
            self.older = self.newer.replace((now, read()));
        }
        self.older.as_ref()
    }
}

#[derive(Default)]
pub struct Recent {
    latencies: [Window<Histogram<u64>>; 2],
    requests: Window<HashMap<SocketAddr, u64>>,
}

impl Recent {
    /// Of reads, and of updates.
    pub fn percentiles(&mut self, now: Time, report: &Report) -> [Percentiles; 2] {
        std::array::from_fn(|kind| {
            let all = &[&report.read_latency, &report.update_latency][kind].histogram;
            let mut lately = all.clone();
            let start = self.latencies[kind].start(now, LATENCY_PERIOD, || all.clone());
            // That fails only if this report was overtaken by the one that is subtracted.
            let is_sound = start.is_none_or(|(_, earlier)| lately.subtract(earlier).is_ok());
            let at = |quantile| lately.value_at_quantile(quantile);
            Percentiles((is_sound && !lately.is_empty()).then(|| QUANTILES.map(at)))
        })
    }

    /// Each connection with its requests per second, the busiest first.
    pub fn busiest<'a>(
        &mut self,
        now: Time,
        connections: &'a [ConnectionReport],
    ) -> Vec<(&'a ConnectionReport, f64)> {
        let read = || connections.iter().map(|one| (one.peer, one.received)).collect();
        let start = self.requests.start(now, CLIENTS_PERIOD, read);
        let rate = |one: &ConnectionReport| {
            let earlier = start.and_then(|(at, counts)| Some((*at, *counts.get(&one.peer)?)));
            let earlier = earlier.filter(|&(at, _)| at >= one.established_at);
            let (since, count) = earlier.unwrap_or((one.established_at, 0));
            let time = now.saturating_sub(since).max(CLIENTS_PERIOD);
            one.received.saturating_sub(count) as f64 / time.as_secs_f64()
        };
        let mut rated: Vec<_> = connections.iter().map(|one| (one, rate(one))).collect();
        rated.sort_by(|a, b| b.1.total_cmp(&a.1).then(b.0.received.cmp(&a.0.received)));
        rated
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_forget_what_is_long_past() {
        let (mut recent, mut report) = (Recent::default(), Report::default());
        let mut p99_after = |seconds, latency: Option<u64>| {
            latency.inspect(|&latency| report.read_latency.histogram.saturating_record(latency));
            recent.percentiles(Duration::from_secs(seconds), &report)[0].at(0.99)
        };
        assert_eq!(p99_after(0, Some(200)), Some(200));
        assert_eq!(p99_after(30, Some(7)), Some(200));
        assert_eq!(p99_after(60, None), Some(7));
        assert_eq!(p99_after(120, None), None);
    }

    #[test]
    fn the_busiest_client_is_the_one_that_is_busy_now() {
        let mut recent = Recent::default();
        let mut busiest_at = |seconds, counts: [u64; 2]| {
            let connections = [0, 1].map(|index| ConnectionReport {
                received: counts[usize::from(index)],
                ..ConnectionReport::idle(([127, 0, 0, 1], index).into(), Time::ZERO)
            });
            let (first, rate) = recent.busiest(Duration::from_secs(seconds), &connections)[0];
            (first.peer.port(), rate)
        };
        assert_eq!(busiest_at(10, [1000, 5]), (0, 100.0));
        assert_eq!(busiest_at(12, [1001, 25]), (1, 10.0));
    }
}
