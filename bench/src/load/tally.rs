//! Counts replies and their latencies. Times are nanoseconds.

use hdrhistogram::Histogram;
use serde::Serialize;

pub struct Tally {
    histogram: Histogram<u64>,
    /// Requests that left together mostly return together, so equal latencies are recorded as one.
    latest: u64,
    repeats: u64,
}

/// In microseconds.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Latencies {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

impl Tally {
    pub fn new() -> Tally {
        let histogram = Histogram::new(3).expect("three digits are allowed");
        Tally { histogram, latest: 0, repeats: 0 }
    }

    #[inline]
    pub fn record(&mut self, latency: u64) {
        if latency != self.latest {
            self.settle();
            self.latest = latency;
        }
        self.repeats += 1;
    }

    pub fn merge(&mut self, mut other: Tally) {
        other.settle();
        self.histogram.add(other.histogram).expect("the histogram grows to fit");
    }

    pub fn count(&self) -> u64 {
        self.histogram.len() + self.repeats
    }

    pub fn latencies(&mut self) -> Latencies {
        self.settle();
        let at = |quantile| self.histogram.value_at_quantile(quantile) as f64 / 1e3;
        Latencies { p50: at(0.5), p90: at(0.9), p99: at(0.99), p999: at(0.999), max: at(1.0) }
    }

    fn settle(&mut self) {
        if self.repeats > 0 {
            self.histogram.record_n(self.latest, self.repeats).expect("the histogram grows to fit");
            self.repeats = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_latencies_keep_their_weight() {
        let mut tally = Tally::new();
        for (latency, times) in [(1000, 500), (2000, 95), (1000, 400), (9_000_000_000, 5)] {
            (0..times).for_each(|_| tally.record(latency));
        }
        assert_eq!(tally.count(), 1000);
        let Latencies { p50, p99, p999, .. } = tally.latencies();
        assert_eq!((p50, p99), (1.0, 2.0));
        assert!((p999 / 9e6 - 1.0).abs() < 0.001, "{p999}");
    }
}
