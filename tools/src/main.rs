//! The `zabra` command. Each subcommand has a file of its own.

mod doctor;
mod ensemble;
mod export;
mod inspect;
mod logging;
mod offline;
mod salvage;
mod scripts;
mod serve;
mod srvr;
mod status;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// A drop-in replacement for Apache ZooKeeper
#[derive(Parser)]
#[command(name = "zabra", version)]
enum Command {
    /// Run a server in the foreground
    Serve(serve::Args),
    /// Look at and change the data, with the commands and flags of zkCli.sh
    // The shell reads its own options, since zkCli's are long ones with a single dash.
    #[command(disable_help_flag = true)]
    Cli {
        /// `zabra cli --help` lists the options and the commands
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Run a local ensemble on loopback, for trying things out
    Ensemble(ensemble::Args),
    /// Show each member's role, zxid, lag and health; exit with 1 unless all are well
    Status(status::Args),
    /// List, verify and dump a server's logs and snapshots, without changing them
    Inspect(inspect::Args),
    /// Copy what is intact of a damaged server's data to new directories, and say what is lost
    Salvage(salvage::Args),
    /// Write a stopped server's data as a version-2 folder, from which ZooKeeper starts
    Export(export::Args),
    /// Check a configuration and this host, measure the log's disk, and say what to change
    Doctor(doctor::Args),
    /// Print the script that completes zabra's commands in a shell
    Completions { shell: clap_complete::Shell },
    #[command(subcommand, hide = true)]
    Script(scripts::Args),
}

fn main() -> ExitCode {
    match Command::parse() {
        Command::Serve(args) => serve::run(args),
        Command::Cli { args } => zabra_shell::run(args),
        Command::Ensemble(args) => ensemble::run(args),
        Command::Status(args) => status::run(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Salvage(args) => salvage::run(args),
        Command::Export(args) => export::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Completions { shell } => {
            clap_complete::generate(
                shell,
                &mut Command::command(),
                "zabra",
                &mut std::io::stdout(),
            );
            ExitCode::SUCCESS
        }
        Command::Script(args) => scripts::run(args),
    }
}
