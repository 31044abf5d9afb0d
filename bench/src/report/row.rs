//! Medians, ratios and their spread.

use std::time::Duration;

use serde::Serialize;

use crate::compare::{Product, failover};
use crate::load::Outcome;
use crate::table;
use crate::workload::{Contest, Group, Kind, Workload};

pub const TIMELINE_STEP: Duration = Duration::from_millis(50);

/// One run of one workload on one product.
#[derive(Clone, Serialize)]
pub struct Sample {
    /// In the workload's [`Unit`].
    pub value: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load: Option<Outcome>,
    /// Clients of surviving members that lost their connection in a failover.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disconnected: Option<usize>,
    /// Seconds from a failover's start, and the writes answered in the step from then on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub timeline: Vec<(f64, u32)>,
}

impl Sample {
    pub fn plain(value: f64) -> Sample {
        Sample { value, load: None, disconnected: None, timeline: Vec::new() }
    }

    pub fn of_load(value: f64, outcome: Outcome) -> Sample {
        Sample { load: Some(outcome), ..Sample::plain(value) }
    }

    pub fn describe(&self, kind: Kind) -> String {
        let mut text = Unit::of(kind).format(self.value);
        if let Some(load) = &self.load {
            text += &format!(", p99 {}", table::microseconds(load.latency_us.p99));
            for (thread, time) in &load.nanoseconds_per_request {
                text += &format!(", {thread} {} ns", table::number(*time));
            }
            if load.stolen_cpu >= 0.02 {
                text += &format!("; the host withheld {:.0}% of a CPU", 100.0 * load.stolen_cpu);
            }
        }
        text
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Unit {
    PerSecond,
    Microseconds,
    Bytes,
}

impl Unit {
    fn of(kind: Kind) -> Unit {
        match kind {
            Kind::Throughput(..) | Kind::Contest(Contest::Lock | Contest::Churn) => Unit::PerSecond,
            Kind::Latency(..)
            | Kind::Tail(_)
            | Kind::Contest(Contest::Fanout)
            | Kind::Restart
            | Kind::Failover(_)
            | Kind::Stress(_) => Unit::Microseconds,
            Kind::IdleMemory | Kind::LoadedMemory => Unit::Bytes,
        }
    }

    pub fn format(self, value: f64) -> String {
        match self {
            Unit::PerSecond => table::rate(value),
            Unit::Microseconds => table::microseconds(value),
            Unit::Bytes => format!("{} MiB", table::number(value / f64::from(1 << 20))),
        }
    }

    /// How many times better Zabra is.
    fn ratio(self, zabra: f64, stock: f64) -> f64 {
        if self == Unit::PerSecond { zabra / stock } else { stock / zabra }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(super) struct Spread {
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

impl Spread {
    fn of(values: impl IntoIterator<Item = f64>) -> Option<Spread> {
        let mut values = Vec::from_iter(values);
        values.sort_by(f64::total_cmp);
        let (&min, &max) = values.first().zip(values.last())?;
        let median = values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]);
        Some(Spread { median, min, max })
    }
}

/// All runs of one workload on one product.
#[derive(Serialize)]
pub(super) struct Side {
    #[serde(flatten)]
    pub spread: Spread,
    runs: Vec<Sample>,
}

impl Side {
    fn new(runs: Vec<Sample>) -> Option<Side> {
        Some(Side { spread: Spread::of(runs.iter().map(|run| run.value))?, runs })
    }

    /// The run nearest to the median.
    pub fn typical(&self) -> &Sample {
        let distance = |run: &Sample| (run.value - self.spread.median).abs();
        let nearest = self.runs.iter().min_by(|a, b| distance(a).total_cmp(&distance(b)));
        nearest.expect("a side has a run")
    }

    fn loads(&self) -> impl Iterator<Item = &Outcome> {
        self.runs.iter().filter_map(|run| run.load.as_ref())
    }

    pub fn figure(&self, unit: Unit) -> String {
        let Spread { median, min, max } = self.spread;
        let spread = format!(" ±{}", table::percent((max - min) / 2.0 / median));
        unit.format(median) + if self.runs.len() > 1 { &spread } else { "" }
    }

    pub fn cpu(&self, of: fn(&Outcome) -> Option<f64>) -> Option<String> {
        Spread::of(self.loads().filter_map(of)).map(|cpu| table::percent(cpu.median))
    }

    pub fn elections(&self) -> Option<String> {
        Some(self.loads().map(|load| load.elections).sum::<u32>().to_string())
    }

    pub fn disconnected(&self) -> Option<String> {
        let count: usize = self.runs.iter().map(|run| run.disconnected).sum::<Option<_>>()?;
        Some(format!("{count} of {}", self.runs.len() * failover::CLIENTS))
    }
}

#[derive(Serialize)]
pub struct Row {
    pub workload: String,
    #[serde(skip)]
    pub(super) group: Group,
    #[serde(skip)]
    pub(super) kind: Kind,
    pub(super) unit: Unit,
    pub(super) zabra: Option<Side>,
    pub(super) stock: Option<Side>,
    untuned: Option<Side>,
    /// The ratio of the medians, and of the least and the most favourable two runs.
    pub(super) ratio: Option<Spread>,
    pub(super) target: Option<f64>,
    /// The best that the machine allows.
    pub limit: Option<f64>,
    /// The fixed rate, if there was one.
    pub offered: Option<u64>,
    pub errors: Vec<String>,
}

impl Row {
    /// `samples` are in the order of [`Product::ALL`].
    pub fn new(workload: &Workload, samples: [Vec<Sample>; 3], errors: Vec<String>) -> Row {
        let Workload { name: workload, group, kind, target } = workload.clone();
        let (unit, [zabra, stock, untuned]) = (Unit::of(kind), samples.map(Side::new));
        let ratio = zabra.as_ref().zip(stock.as_ref()).map(|(zabra, stock)| {
            let (zabra, stock) = (zabra.spread, stock.spread);
            let (one, other) = (unit.ratio(zabra.min, stock.max), unit.ratio(zabra.max, stock.min));
            let median = unit.ratio(zabra.median, stock.median);
            Spread { median, min: one.min(other), max: one.max(other) }
        });
        let (limit, offered) = (None, None);
        Row {
            workload,
            group,
            kind,
            unit,
            zabra,
            stock,
            untuned,
            ratio,
            target,
            limit,
            offered,
            errors,
        }
    }

    pub(super) fn side(&self, product: Product) -> Option<&Side> {
        [&self.zabra, &self.stock, &self.untuned][product as usize].as_ref()
    }

    pub fn stock_median(&self) -> Option<f64> {
        Some(self.stock.as_ref()?.spread.median)
    }

    pub(super) fn is_short(&self) -> bool {
        self.ratio.zip(self.target).is_some_and(|(ratio, target)| ratio.median < target)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload;

    fn ratio(name: &str, zabra: &[f64], stock: &[f64]) -> Option<Spread> {
        let samples =
            [zabra, stock, &[]].map(|values| values.iter().copied().map(Sample::plain).collect());
        Row::new(&workload::select(&[name.into()]).unwrap()[0], samples, Vec::new()).ratio
    }

    #[test]
    fn a_median_ignores_outliers_and_splits_an_even_count() {
        assert_eq!(
            Spread::of([900.0, 1.0, 5.0]),
            Some(Spread { median: 5.0, min: 1.0, max: 900.0 })
        );
        assert_eq!(Spread::of([4.0, 1.0, 2.0, 100.0]).unwrap().median, 3.0);
    }

    #[test]
    fn a_ratio_above_one_always_favours_zabra() {
        let (high, low) = ([80.0, 100.0, 120.0], [10.0, 8.0, 20.0]);
        let expected = Some(Spread { median: 10.0, min: 4.0, max: 15.0 });
        assert_eq!(ratio("read", &high, &low), expected);
        for less_is_better in ["read-latency", "memory-1m", "restart-1m", "failover-kill"] {
            assert_eq!(ratio(less_is_better, &low, &high), expected);
        }
    }

    #[test]
    fn one_side_alone_has_no_ratio() {
        assert_eq!(ratio("read", &[1.0], &[]), None);
    }
}
