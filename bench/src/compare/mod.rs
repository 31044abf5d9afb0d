//! `zabra-bench compare`: both servers on this machine, taking turns.

mod calm;
mod cluster;
mod contestant;
mod cpus;
pub mod failover;
mod footprint;
mod jars;
mod lab;
mod limits;
mod machine;
mod process;
mod proxy;
mod settings;
mod stress;

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::value_parser;

use crate::report::{self, Report, Row, Sample};
use crate::workload::{self, Kind, Workload};
use crate::{interrupt, parse_seconds};
use contestant::{Contestant, Turn};
use lab::Lab;
use limits::Limits;

#[derive(clap::Args)]
pub struct Options {
    /// Workloads or groups of them, `targets` or `all`; `zabra-bench list` shows the choices
    #[arg(default_values = ["read", "write", "mix-70"], value_delimiter = ',')]
    workloads: Vec<String>,
    /// How often to measure each workload on each server
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    runs: u32,
    /// Seconds in a run [default: 5, and 1 for the operations group]
    #[arg(long, value_parser = parse_seconds)]
    seconds: Option<Duration>,
    /// Seconds of load that warm stock's JVM, once a group [default: 16, and 21 for an ensemble]
    #[arg(long, value_parser = parse_seconds)]
    warmup: Option<Duration>,
    /// Measure one of the servers alone
    #[arg(long)]
    only: Option<Product>,
    /// Also measure stock at its defaults
    #[arg(long, conflicts_with = "only")]
    untuned: bool,
    /// The CPUs of a lone server. With several numbers, everything is measured for each: 1,2,4,8
    #[arg(long, default_value = "1", value_delimiter = ',', value_parser = value_parser!(u32).range(1..))]
    cpus: Vec<u32>,
    /// Threads of the generator, each with a CPU of its own if the server leaves enough
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    threads: u32,
    /// The rate that the tails offer shares of [default: stock's in mix-70]
    #[arg(long, value_name = "PER_SECOND", value_parser = value_parser!(u64).range(1000..=1_000_000_000))]
    top_rate: Option<u64>,
    /// The server to measure [default: the `zabra` beside this program]
    #[arg(long, value_name = "PATH")]
    zabra: Option<PathBuf>,
    /// A line to add to Zabra's zoo.cfg; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_setting)]
    zabra_config: Vec<(String, String)>,
    /// A ZooKeeper installation, or a directory of its jars [default: 3.9.5 from Maven Central]
    #[arg(long, value_name = "DIR")]
    stock: Option<PathBuf>,
    /// A directory on the disk to measure [default: ~/.cache/zabra-bench]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Delay all that members send each other by this much, each way: 1ms, say
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    link_delay: Option<Duration>,
    /// Make every flush take this much longer: 2ms, say
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    flush_delay: Option<Duration>,
    /// Print JSON, with every run, in place of a table
    #[arg(long)]
    json: bool,
    /// Write report.html with charts, table.md, headline.svg and report.json there
    #[arg(long, value_name = "DIR")]
    report: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Product {
    Zabra,
    /// ZooKeeper, tuned
    Stock,
    /// ZooKeeper at its defaults
    Untuned,
}

impl Product {
    pub const ALL: [Product; 3] = [Product::Zabra, Product::Stock, Product::Untuned];

    fn name(self) -> &'static str {
        match self {
            Product::Zabra => "zabra",
            Product::Stock => "stock",
            Product::Untuned => "untuned",
        }
    }
}

impl Options {
    fn products(&self) -> Vec<Product> {
        self.only.map_or(Product::ALL[..2 + usize::from(self.untuned)].to_vec(), |only| vec![only])
    }
}

fn parse_setting(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.trim().into(), value.trim().into()))
}

pub fn main(options: &Options) -> Result<()> {
    let workloads = workload::select(&options.workloads)?;
    ensure!(options.seconds != Some(Duration::ZERO), "--seconds must be above 0");
    let lab = Lab::new(options)?;
    let limits = Limits::measure(&lab)?;
    let mut report = Report { facts: machine::describe(&lab, limits), rows: Vec::new() };
    let finished = options.cpus.iter().try_for_each(|&cpus| {
        let mut groups = workloads.chunk_by(|a, b| a.group == b.group);
        groups.try_for_each(|group| {
            compare_group(&lab, group, cpus as usize, limits, &mut report.rows)
        })
    });
    // What was measured before an interruption is still worth having.
    publish(options, &report)?;
    ensure!(report.rows.iter().all(|row| row.errors.is_empty()), "some workloads failed");
    finished
}

fn publish(options: &Options, report: &Report) -> Result<()> {
    match options.json {
        true => println!("{}", serde_json::to_string_pretty(&report.rows)?),
        false => print!("{}", report::text(&report.rows)),
    }
    let Some(directory) = &options.report else { return Ok(()) };
    let write = |name, text: String| {
        let written =
            fs::create_dir_all(directory).and_then(|()| fs::write(directory.join(name), text));
        written.with_context(|| format!("cannot write {name} in {}", directory.display()))
    };
    write("report.json", serde_json::to_string_pretty(report)?)?;
    write("table.md", report::markdown(&report.rows))?;
    write("report.html", report::page(report)?)?;
    report::headline(&report.rows)?.map_or(Ok(()), |chart| write("headline.svg", chart))
}

/// The workloads of a group share their servers.
fn compare_group(
    lab: &Lab,
    group: &[Workload],
    cpus: usize,
    limits: Limits,
    rows: &mut Vec<Row>,
) -> Result<()> {
    if matches!(group[0].kind, Kind::Tail(_)) {
        calm::await_calm()?;
    }
    let mut sides: Vec<_> = lab.options.products().into_iter().map(|each| (each, None)).collect();
    for workload in group {
        let offered = offered_rate(lab.options, workload, rows)?;
        let mut row = compare(lab, workload, offered, cpus, &mut sides)?;
        (row.offered, row.limit) = (offered, limits.of(workload));
        if cpus > 1 {
            row.workload += &format!(" on {cpus} CPUs");
        }
        rows.push(row);
    }
    Ok(())
}

fn offered_rate(options: &Options, workload: &Workload, rows: &[Row]) -> Result<Option<u64>> {
    let (Kind::Tail(offer), Some(name)) = (workload.kind, workload.pacesetter()) else {
        return Ok(None);
    };
    let mut earlier = rows.iter().rev().filter(|row| row.workload.split(' ').next() == Some(name));
    let top = options.top_rate.or_else(|| Some(earlier.next()?.stock_median()? as u64));
    let top = top.with_context(|| {
        format!("{} needs stock's rate in {name}, or --top-rate", workload.name)
    })?;
    Ok(Some(top * offer.percent / 100))
}

/// Measures one workload on each side in turn. Servers start when they are first needed. A side
/// that fails loses this row and starts afresh for the next.
fn compare<'a>(
    lab: &'a Lab,
    workload: &Workload,
    rate: Option<u64>,
    cpus: usize,
    sides: &mut [(Product, Option<Contestant<'a>>)],
) -> Result<Row> {
    let (mut samples, mut errors) = (<[Vec<Sample>; 3]>::default(), Vec::new());
    // Another look at the same process would be no new sample of its memory.
    let is_memory = matches!(workload.kind, Kind::IdleMemory | Kind::LoadedMemory);
    for run in 0..if is_memory { 1 } else { lab.options.runs } {
        for (product, contestant) in sides.iter_mut() {
            let samples: &mut Vec<Sample> = &mut samples[*product as usize];
            if samples.len() < run as usize {
                continue;
            }
            let label = format!("{} on {}, run {}", workload.name, product.name(), run + 1);
            let mut turn = || {
                let contestant = match contestant {
                    Some(started) => started,
                    None => {
                        contestant.insert(Contestant::start(lab, *product, workload.group, cpus)?)
                    }
                };
                contestant.take_turn(Turn { kind: workload.kind, rate, is_first: run == 0 })
            };
            match turn() {
                Ok(sample) => {
                    eprintln!("{label}: {}", sample.describe(workload.kind));
                    samples.push(sample);
                }
                Err(error) => {
                    interrupt::check()?;
                    let log = contestant.take().map(|failed| failed.log_tails());
                    eprintln!("{label} failed: {error:#}\n{}", log.unwrap_or_default());
                    errors.push(format!("{label}: {error:#}"));
                    samples.clear();
                }
            }
        }
    }
    Ok(Row::new(workload, samples, errors))
}
