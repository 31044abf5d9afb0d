//! The metrics, in the two shapes that ZooKeeper has for them: flat keys, and Prometheus's text.

mod table;

use prometheus::TextEncoder;
use prometheus::proto::{self, MetricFamily, MetricType};
use serde_json::{Value as Json, json};
use zabra_engine::front::Spread;

use crate::Survey;
use crate::http::{Content, Response, StatusCode, respond};
use crate::recent::Percentiles;
use crate::text::{min_average_max, one_line, one_word};

/// ZooKeeper's label for a top-level node.
const NAMESPACE: &str = "key";

struct Family {
    name: &'static str,
    help: &'static str,
    /// The label that tells the series apart, or empty if there is only one.
    label: &'static str,
    series: Vec<(String, Value)>,
}

enum Value {
    Gauge(Json),
    Counter(Json),
    Summary(Summary),
}

struct Summary {
    spread: Spread,
    /// How many of the measured unit make one of the shown.
    unit: u64,
    percentiles: Option<Percentiles>,
    /// Otherwise the median is all that Prometheus gets, and `mntr` gets none.
    shows_tail: bool,
}

/// The keys of `mntr`, without their prefix. As in ZooKeeper, they follow Prometheus's shape when
/// that endpoint is configured.
pub fn pairs(survey: &Survey) -> Vec<(String, Json)> {
    let (figures, families) = (&survey.figures, table::families(survey));
    let texts = table::texts(figures).into_iter().map(|(key, text)| (key.into(), text.into()));
    if figures.about.config.metrics_address.is_none() {
        return texts.chain(families.into_iter().flat_map(flatten)).collect();
    }
    let text = encode(families);
    let samples = text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
        let (key, value) = line.rsplit_once(' ')?;
        let number = value.parse().ok().filter(|number: &f64| number.is_finite());
        Some((key.into(), number.map_or(json!(value), Json::from)))
    });
    texts.chain(samples).collect()
}

pub fn scrape(survey: &Survey) -> Response {
    let mut families = table::families(survey);
    families.push(table::modes(&survey.figures));
    respond(StatusCode::OK, prometheus::TEXT_FORMAT, Content::Bytes(encode(families).into()))
}

fn flatten(Family { name, label, series, .. }: Family) -> Vec<(String, Json)> {
    let mut pairs = Vec::new();
    for (which, value) in series {
        let key = match label {
            "" => name.into(),
            NAMESPACE => format!("{}_{name}", one_word(&which)),
            _ => format!("{name}_{}", one_word(&which)),
        };
        let Summary { spread, unit, percentiles, shows_tail } = match value {
            Value::Summary(summary) => summary,
            Value::Gauge(number) | Value::Counter(number) => {
                pairs.push((key, number));
                continue;
            }
        };
        let mut add = |part, number| pairs.push((format!("{part}_{key}"), number));
        let (min, average, max) = min_average_max(spread, unit);
        add("avg", json!(average));
        let wholes =
            [("min", min), ("max", max), ("cnt", spread.count), ("sum", spread.total / unit)];
        wholes.into_iter().for_each(|(part, number)| add(part, json!(number)));
        if let Some(percentiles) = percentiles.filter(|_| shows_tail) {
            for (part, quantile) in [("p50", 0.5), ("p95", 0.95), ("p99", 0.99), ("p999", 0.999)] {
                add(part, json!(percentiles.at(quantile).unwrap_or(0) / unit));
            }
        }
    }
    pairs
}

fn encode(families: Vec<Family>) -> String {
    let families = families.into_iter().filter(|family| !family.series.is_empty());
    let families: Vec<_> = families.map(convert).collect();
    TextEncoder::new().encode_to_string(&families).expect("each has a name and a series")
}

fn convert(Family { name, help, label, series }: Family) -> MetricFamily {
    let mut family = MetricFamily::default();
    family.set_name(name.into());
    family.set_help(help.into());
    for (which, value) in series {
        let mut metric = proto::Metric::default();
        if !label.is_empty() {
            let mut pair = proto::LabelPair::default();
            pair.set_name(label.into());
            pair.set_value(one_line(&which).to_string());
            metric.set_label(vec![pair]);
        }
        family.set_field_type(fill(&mut metric, value));
        family.mut_metric().push(metric);
    }
    family
}

fn fill(metric: &mut proto::Metric, value: Value) -> MetricType {
    match value {
        Value::Gauge(number) => {
            let mut gauge = proto::Gauge::default();
            gauge.set_value(number.as_f64().unwrap_or(f64::NAN));
            metric.set_gauge(gauge);
            MetricType::GAUGE
        }
        Value::Counter(number) => {
            let mut counter = proto::Counter::default();
            counter.set_value(number.as_f64().unwrap_or(f64::NAN));
            metric.set_counter(counter);
            MetricType::COUNTER
        }
        Value::Summary(Summary { spread, unit, percentiles, shows_tail }) => {
            let shown: &[f64] = if shows_tail { &[0.5, 0.9, 0.99] } else { &[0.5] };
            let quantiles = shown.iter().filter_map(|&rank| {
                let mut quantile = proto::Quantile::default();
                quantile.set_quantile(rank);
                quantile.set_value(
                    percentiles?.at(rank).map_or(f64::NAN, |at| at as f64 / unit as f64),
                );
                Some(quantile)
            });
            let mut summary = proto::Summary::default();
            summary.set_quantile(quantiles.collect());
            summary.set_sample_count(spread.count);
            summary.set_sample_sum(spread.total as f64 / unit as f64);
            metric.set_summary(summary);
            MetricType::SUMMARY
        }
    }
}
