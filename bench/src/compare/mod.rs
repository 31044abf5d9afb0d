//! `zabra-bench compare`: both servers on this machine, taking turns.

mod cluster;
mod contestant;
mod failover;
mod footprint;
mod jars;
mod lab;
mod process;
mod proxy;
mod report;
mod settings;
mod stress;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::value_parser;

use crate::workload::{self, Kind, Workload};
use crate::{interrupt, parse_seconds};
use contestant::Contestant;
use lab::Lab;
use report::{Row, Sample};

#[derive(clap::Args)]
pub struct Options {
    /// Workloads or groups of them, or `all`; `zabra-bench list` shows the choices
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
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Product {
    Zabra,
    Stock,
}

impl Product {
    fn name(self) -> &'static str {
        match self {
            Product::Zabra => "zabra",
            Product::Stock => "stock",
        }
    }
}

impl Options {
    fn products(&self) -> Vec<Product> {
        self.only.map_or(vec![Product::Zabra, Product::Stock], |only| vec![only])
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
    let mut rows = Vec::new();
    let finished = workloads.chunk_by(|a, b| a.group == b.group).try_for_each(|group| {
        let mut sides: Vec<_> = options.products().into_iter().map(|each| (each, None)).collect();
        for workload in group {
            rows.push(compare(&lab, workload, &mut sides)?);
        }
        Ok(())
    });
    // What was measured before an interruption is still worth having.
    print!("{}", if options.json { report::json(&rows)? } else { report::table(&rows) });
    ensure!(rows.iter().all(|row| row.errors.is_empty()), "some workloads failed");
    finished
}

/// Measures one workload on each side in turn. Servers start when they are first needed. A side
/// that fails loses this row and starts afresh for the next.
fn compare<'a>(
    lab: &'a Lab,
    workload: &Workload,
    sides: &mut [(Product, Option<Contestant<'a>>)],
) -> Result<Row> {
    let (mut samples, mut errors) = ([Vec::new(), Vec::new()], Vec::new());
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
                    None => contestant.insert(Contestant::start(lab, *product, workload.group)?),
                };
                contestant.take_turn(workload.kind, run == 0)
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
