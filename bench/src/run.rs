//! `zabra-bench run`: one workload against servers that are already running.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use zabra_config::ClientSettings;
use zabra_tls::Endpoint;

use crate::host::Host;
use crate::load::{self, Observer, Outcome, Plan, with_session};
use crate::workload::{self, Shape};
use crate::{parse_seconds, table};

#[derive(clap::Args)]
pub struct Options {
    /// HOST:PORT of each server, separated by commas. Connections are spread over them
    hosts: String,
    /// What to ask for; `zabra-bench list` shows the choices
    #[arg(default_value = "mix-70")]
    workload: String,
    /// Sessions, in place of the workload's own number
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    connections: Option<u32>,
    /// Requests in flight on each connection, at most
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    outstanding: Option<u32>,
    /// Nodes to create and work on
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    nodes: Option<u32>,
    /// Bytes in each node
    #[arg(long, value_parser = value_parser!(u32).range(..=1 << 28))]
    value_size: Option<u32>,
    /// Send so many requests a second, and count latency from when each was due
    #[arg(long, value_parser = value_parser!(u64).range(1..=1_000_000_000))]
    rate: Option<u64>,
    /// Threads of the generator. Each has its share of the connections and nodes
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    threads: u32,
    /// The Java client's properties, for TLS
    #[arg(long, value_name = "FILE")]
    client_configuration: Option<PathBuf>,
    /// Seconds to measure
    #[arg(long, default_value = "10", value_parser = parse_seconds)]
    seconds: Duration,
    /// Seconds of load before measuring
    #[arg(long, default_value = "2", value_parser = parse_seconds)]
    warmup: Duration,
    /// Print JSON in place of a table
    #[arg(long)]
    json: bool,
}

pub fn main(options: &Options) -> Result<()> {
    let (plan, shape) = plan(options)?;
    let tls = ClientSettings::load(options.client_configuration.as_deref())?.tls;
    let tls = tls.as_ref().map(Endpoint::client).transpose()?.map(|tls| &*Box::leak(tls.into()));
    let host = |name| Ok(Host { address: resolve(name)?, tls });
    let hosts = options.hosts.split(',').map(host).collect::<Result<Vec<_>>>()?;
    let root = format!("/zabra-bench-{:06x}", fastrand::u32(..1 << 24));
    let mut trees = load::forest(&root, shape, options.threads)?;

    eprintln!("creating {} nodes under {root}", shape.nodes);
    let reported =
        with_session(hosts[0], |client| trees.iter().try_for_each(|tree| tree.plant(client)))
            .and_then(|()| load::run(&hosts, &mut trees, &plan, &plan))
            .map(|outcome| report(options, shape, &outcome));
    eprintln!("removing {root}");
    let removed =
        with_session(hosts[0], |client| trees.iter().try_for_each(|tree| tree.remove(client)));
    if removed.is_err() {
        eprintln!("{root} may be left on the server; remove it with `deleteall`");
    }
    reported.and(removed)
}

fn plan(options: &Options) -> Result<(Plan, Shape)> {
    let name = &options.workload;
    let workload = workload::all().into_iter().find(|workload| workload.name == *name);
    let workload = workload
        .with_context(|| format!("no workload is called {name}; `zabra-bench list` shows them"))?;
    let (operation, shape) =
        workload.kind.load().with_context(|| format!("only `zabra-bench compare` runs {name}"))?;
    let shape = Shape {
        connections: options.connections.unwrap_or(shape.connections),
        outstanding: options.outstanding.unwrap_or(shape.outstanding),
        nodes: options.nodes.unwrap_or(shape.nodes),
        value_size: options.value_size.unwrap_or(shape.value_size),
        ..shape
    };
    ensure!(!options.seconds.is_zero(), "--seconds must be above 0");
    // The generator sends no pings.
    ensure!(
        options.rate.is_none_or(|rate| rate >= shape.connections.into()),
        "each connection needs a request a second: raise --rate or lower --connections"
    );
    let (rate, lead_in, duration) = (options.rate, options.warmup, options.seconds);
    Ok((Plan { operation, rate, lead_in, duration }, shape))
}

fn resolve(host: &str) -> Result<SocketAddr> {
    let found = host.to_socket_addrs().with_context(|| format!("{host} is no usable HOST:PORT"))?;
    // `localhost` has both kinds of address, and servers more often listen on the older.
    found.min_by_key(SocketAddr::is_ipv6).with_context(|| format!("{host} has no address"))
}

impl Observer for Plan {
    fn progress(&self, elapsed: Duration, per_second: f64) {
        let is_warming = elapsed < self.lead_in + self.duration.min(Duration::from_secs(1)) / 2;
        let phase = if is_warming { "  warming up" } else { "" };
        eprintln!("{:6.1} s  {:>8}{phase}", elapsed.as_secs_f64(), table::rate(per_second));
    }
}

fn report(options: &Options, shape: Shape, outcome: &Outcome) {
    if outcome.generator_cpu > 0.95 * f64::from(options.threads) {
        eprintln!("the generator used all of its CPU, so the server may be faster than this");
    }
    if outcome.unsent > 0 {
        eprintln!("the server fell behind: {} requests were due and never sent", outcome.unsent);
    }
    if options.json {
        let (workload, rate) = (&options.workload, options.rate);
        let json = serde_json::json!({
            "workload": workload, "shape": shape, "rate": rate, "outcome": outcome
        });
        return println!("{json:#}");
    }
    let latency = outcome.latency_us;
    let [p50, p90, p99, p999, max] =
        [latency.p50, latency.p90, latency.p99, latency.p999, latency.max].map(table::microseconds);
    let (rate, cpu) = (table::rate(outcome.per_second), table::percent(outcome.generator_cpu));
    let (name, elections) = (options.workload.clone(), outcome.elections.to_string());
    let headings =
        ["workload", "rate", "p50", "p90", "p99", "p99.9", "max", "generator CPU", "elections"];
    print!(
        "{}",
        table::render(headings, &[[name, rate, p50, p90, p99, p999, max, cpu, elections]])
    );
}
