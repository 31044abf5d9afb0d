//! A load generator for ZooKeeper-protocol servers, and a comparison of Zabra with ZooKeeper.

mod client;
mod compare;
mod contest;
mod host;
mod interrupt;
mod load;
mod report;
mod run;
mod table;
mod workload;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Measures ZooKeeper-protocol servers, and checks every reply
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Put load on running servers
    Run(run::Options),
    /// Start Zabra and stock ZooKeeper on this machine, and compare them
    Compare(compare::Options),
    /// Show the workloads
    List,
}

fn main() -> ExitCode {
    let command = Command::parse();
    let most = getrlimit(Resource::Nofile).maximum;
    // Some workloads open ten thousand connections, and say so if they cannot.
    _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    let result = interrupt::install().and_then(|()| match command {
        Command::Run(options) => run::main(&options),
        Command::Compare(options) => compare::main(&options),
        Command::List => {
            list();
            Ok(())
        }
    });
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("zabra-bench: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn list() {
    let row = |workload: workload::Workload| {
        let shape = workload.kind.load().map(|(_, shape)| {
            [shape.connections, shape.outstanding, shape.nodes, shape.value_size]
                .map(|n| n.to_string())
        });
        let [connections, outstanding, nodes, value_size] = shape.unwrap_or_default();
        [workload.name, workload.group.name().into(), connections, outstanding, nodes, value_size]
    };
    let rows: Vec<_> = workload::all().into_iter().map(row).collect();
    let headings = ["workload", "group", "connections", "outstanding", "nodes", "value size"];
    print!("{}", table::render(headings, &rows));
}

fn parse_seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}
