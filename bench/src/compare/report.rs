//! Medians, ratios and their spread.

use anyhow::Result;
use serde::Serialize;

use super::failover;
use crate::load::Outcome;
use crate::table;
use crate::workload::{Group, Kind, Workload};

/// One run of one workload on one product.
#[derive(Clone, Copy, Serialize)]
pub struct Sample {
    /// In the workload's [`Unit`].
    pub value: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load: Option<Outcome>,
    /// Clients of surviving members that lost their connection in a failover.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disconnected: Option<usize>,
}

impl Sample {
    pub fn plain(value: f64) -> Sample {
        Sample { value, load: None, disconnected: None }
    }

    pub fn of_load(value: f64, outcome: Outcome) -> Sample {
        Sample { load: Some(outcome), ..Sample::plain(value) }
    }

    pub fn describe(&self, kind: Kind) -> String {
        let p99 = |load: Outcome| format!(", p99 {}", table::microseconds(load.latency_us.p99));
        Unit::of(kind).format(self.value) + &self.load.map(p99).unwrap_or_default()
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Unit {
    PerSecond,
    Microseconds,
    Bytes,
}

impl Unit {
    fn of(kind: Kind) -> Unit {
        match kind {
            Kind::Throughput(..) => Unit::PerSecond,
            Kind::Latency(..) | Kind::Restart | Kind::Failover(_) | Kind::Stress(_) => {
                Unit::Microseconds
            }
            Kind::IdleMemory | Kind::LoadedMemory => Unit::Bytes,
        }
    }

    fn format(self, value: f64) -> String {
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
struct Spread {
    median: f64,
    min: f64,
    max: f64,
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
struct Side {
    #[serde(flatten)]
    spread: Spread,
    runs: Vec<Sample>,
}

impl Side {
    fn new(runs: Vec<Sample>) -> Option<Side> {
        Some(Side { spread: Spread::of(runs.iter().map(|run| run.value))?, runs })
    }

    fn loads(&self) -> impl Iterator<Item = Outcome> {
        self.runs.iter().filter_map(|run| run.load)
    }

    fn figure(&self, unit: Unit) -> String {
        let Spread { median, min, max } = self.spread;
        let spread = format!(" ±{}", table::percent((max - min) / 2.0 / median));
        unit.format(median) + if self.runs.len() > 1 { &spread } else { "" }
    }

    fn cpu(&self, of: fn(Outcome) -> Option<f64>) -> Option<String> {
        Spread::of(self.loads().filter_map(of)).map(|cpu| table::percent(cpu.median))
    }

    fn elections(&self) -> Option<String> {
        Some(self.loads().map(|load| load.elections).sum::<u32>().to_string())
    }

    fn disconnected(&self) -> Option<String> {
        let count: usize = self.runs.iter().map(|run| run.disconnected).sum::<Option<_>>()?;
        Some(format!("{count} of {}", self.runs.len() * failover::CLIENTS))
    }
}

#[derive(Serialize)]
pub struct Row {
    workload: String,
    #[serde(skip)]
    group: Group,
    unit: Unit,
    zabra: Option<Side>,
    stock: Option<Side>,
    /// The ratio of the medians, and of the least and the most favourable two runs.
    ratio: Option<Spread>,
    pub errors: Vec<String>,
}

impl Row {
    /// `samples` holds Zabra's, then stock's.
    pub fn new(workload: &Workload, samples: [Vec<Sample>; 2], errors: Vec<String>) -> Row {
        let (unit, [zabra, stock]) = (Unit::of(workload.kind), samples.map(Side::new));
        let ratio = zabra.as_ref().zip(stock.as_ref()).map(|(zabra, stock)| {
            let (zabra, stock) = (zabra.spread, stock.spread);
            let (one, other) = (unit.ratio(zabra.min, stock.max), unit.ratio(zabra.max, stock.min));
            let median = unit.ratio(zabra.median, stock.median);
            Spread { median, min: one.min(other), max: one.max(other) }
        });
        let (workload, group) = (workload.name.clone(), workload.group);
        Row { workload, group, unit, zabra, stock, ratio, errors }
    }

    /// Zabra's figure and stock's, in one cell.
    fn both(&self, figure: impl Fn(&Side) -> Option<String>) -> String {
        let sides = [&self.zabra, &self.stock].into_iter().flatten();
        sides.filter_map(figure).collect::<Vec<_>>().join(" / ")
    }

    fn cells(&self) -> [String; 9] {
        let absent = if self.errors.is_empty() { "" } else { "-" };
        let figure = |side: &Option<Side>| {
            side.as_ref().map_or(absent.into(), |side| side.figure(self.unit))
        };
        let range =
            |ratio: Spread| format!("{} to {}", table::number(ratio.min), table::number(ratio.max));
        [
            self.workload.clone(),
            figure(&self.zabra),
            figure(&self.stock),
            self.ratio.map(|ratio| table::number(ratio.median) + "x").unwrap_or_default(),
            self.ratio.filter(|ratio| ratio.min < ratio.max).map(range).unwrap_or_default(),
            self.both(|side| side.cpu(|load| load.server_cpu)),
            self.both(|side| side.cpu(|load| Some(load.generator_cpu))),
            self.both(|side| side.elections().filter(|_| self.group == Group::Ensemble)),
            self.both(Side::disconnected),
        ]
    }
}

pub fn table(rows: &[Row]) -> String {
    let headings = [
        "workload",
        "zabra",
        "stock",
        "ratio",
        "range",
        "server CPU",
        "generator CPU",
        "elections",
        "disconnected",
    ];
    let cells: Vec<_> = rows.iter().map(Row::cells).collect();
    let errors = rows.iter().flat_map(|row| &row.errors).map(|error| format!("failed: {error}\n"));
    table::render(headings, &cells) + &errors.collect::<String>()
}

pub fn json(rows: &[Row]) -> Result<String> {
    Ok(serde_json::to_string_pretty(rows)? + "\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload;

    fn ratio(name: &str, zabra: &[f64], stock: &[f64]) -> Option<Spread> {
        let samples =
            [zabra, stock].map(|values| values.iter().copied().map(Sample::plain).collect());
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
