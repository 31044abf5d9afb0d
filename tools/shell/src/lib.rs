//! `zabra cli`: ZooKeeper's `zkCli.sh`, with its commands, flags, output and exit codes.
//!
//! A line goes from [`script`] or [`terminal`] to the [`shell`], which looks it up in the table of
//! [`commands`]. Those talk to the server through the [`client`] and print through the [`console`].

mod client;
mod commands;
mod console;
mod failure;
mod flags;
mod format;
mod options;
mod script;
mod shell;
mod terminal;
mod walk;
mod words;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use client::Security;
use console::Console;
use failure::Failure;
use options::Options;
use shell::Shell;

/// Runs the shell. `args` are those after `zabra cli`.
pub fn run(args: impl IntoIterator<Item = String>) -> ExitCode {
    ExitCode::from(status(args).unwrap_or_else(|failure| {
        Console::new().err(failure.message);
        failure.status
    }))
}

fn status(args: impl IntoIterator<Item = String>) -> Result<u8, Failure> {
    let (mut options, mut console) = (Options::parse(args)?, Console::new());
    if options.help {
        console.print(&format!("{}\nCommands:\n{}", options::USAGE, commands::overview()));
        console.flush();
        return Ok(0);
    }
    let security = Security::load(options.client_configuration.as_deref())
        .map_err(|error| Failure { status: 2, ..Failure::new(error.to_string()) })?;
    let command = std::mem::take(&mut options.command);
    let mut shell = Shell::open(options, security, console)?;
    if !command.is_empty() {
        shell.run(&command);
    } else if io::stdin().is_terminal() && io::stdout().is_terminal() {
        terminal::converse(&mut shell)?;
    } else {
        script::follow(&mut shell)?;
    }
    Ok(shell.leave())
}
