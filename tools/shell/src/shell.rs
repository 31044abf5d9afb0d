//! What lasts from one command to the next, and the running of a line.

use std::time::Duration;

use crate::client::{Address, Client, Security, State};
use crate::commands::{self, Needs};
use crate::console::Console;
use crate::failure::{Failure, Outcome};
use crate::options::Options;
use crate::words;

const UNKNOWN_COMMAND: u8 = 127;
/// How long a prompt waits, so that it can say CONNECTED.
pub const PROMPT_PATIENCE: Duration = Duration::from_secs(1);

pub struct Shell {
    pub client: Client,
    pub console: Console,
    pub options: Options,
    security: Security,
    /// Every line so far. While a line runs, it is the last.
    pub history: Vec<String>,
    /// That of the last command, and so of the process.
    pub status: u8,
    /// Whether a person is typing the commands.
    pub interactive: bool,
    pub finished: bool,
}

impl Shell {
    pub fn open(
        options: Options,
        security: Security,
        mut console: Console,
    ) -> Result<Shell, Failure> {
        console.out(format!("Connecting to {}", options.server));
        console.flush();
        let client = start(&options.server, &options, &security, &console)?;
        let history = Vec::new();
        Ok(Shell {
            client,
            console,
            options,
            security,
            history,
            status: 0,
            interactive: false,
            finished: false,
        })
    }

    /// Replaces the session with a new one.
    pub fn connect(&mut self, server: String) -> Outcome {
        // A mistyped address should not cost the user the session.
        Address::parse(&server).map_err(Failure::fatal)?;
        self.client.close();
        self.client = start(&server, &self.options, &self.security, &self.console)?;
        self.options.server = server;
        Ok(self.client.try_to_connect(self.options.settings.timeout)?)
    }

    pub fn prompt(&self) -> String {
        let state = match self.client.state() {
            State::Connecting => "CONNECTING",
            State::Connected => "CONNECTED",
            State::ReadOnly => "CONNECTEDREADONLY",
            State::AuthFailed => "AUTH_FAILED",
            State::Expired | State::Closed => "CLOSED",
        };
        format!("[zk: {}({state}) {}] ", self.options.server, self.history.len())
    }

    pub fn run_line(&mut self, line: &str) {
        let words = words::split(line);
        if !words.is_empty() {
            self.history.push(line.into());
            self.run(&words);
        }
    }

    /// Runs one command, reports its failure, and keeps its status.
    pub fn run(&mut self, words: &[String]) {
        match self.execute(words) {
            // `quit` leaves with the status of the command before it.
            Ok(()) if self.finished => {}
            Ok(()) => self.status = 0,
            Err(failure) => {
                self.console.err(failure.message);
                self.status = failure.status;
                self.finished |= failure.ends_script && !self.interactive;
            }
        }
    }

    /// Returns the exit status.
    pub fn leave(mut self) -> u8 {
        self.console.flush();
        // zkCli leaves its session to time out, which a script can see only through ephemerals.
        if !self.client.made_ephemerals() {
            self.console.print_events(false);
            self.client.close();
        }
        match self.console.broken() {
            Some(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
                self.console.err(format!("Cannot write the output: {error}"));
                self.status.max(1)
            }
            _ => self.status,
        }
    }

    fn execute(&mut self, words: &[String]) -> Outcome {
        let Some((name, words)) = words.split_first() else { return Ok(()) };
        let Some(command) = commands::find(name) else { return Err(self.not_found(name)) };
        if command.needs == Needs::Session && !self.client.state().is_alive() {
            self.client.check_login()?;
            return self.note_if_disconnected();
        }
        command.call(self, words)
    }

    /// All that zkCli says of a session that has ended. It is not a failure.
    pub fn note_if_disconnected(&mut self) -> Outcome {
        if !self.client.state().is_alive() && !self.finished {
            self.console.out("Not connected");
        }
        Ok(())
    }

    pub fn not_found(&self, name: &str) -> Failure {
        let message = match self.interactive {
            true => format!("Command not found: {name} (\"help\" lists the commands)"),
            false => format!("{}Command not found: Command not found {name}", commands::synopsis()),
        };
        Failure { status: UNKNOWN_COMMAND, ..Failure::new(message) }
    }
}

fn start(
    server: &str,
    options: &Options,
    security: &Security,
    console: &Console,
) -> Result<Client, Failure> {
    let address = Address::parse(server).map_err(Failure::fatal)?;
    let client = Client::start(address, options.settings, security.clone(), console.listener());
    if options.wait_for_connection {
        client.wait_for_connection().map_err(|error| {
            client.close();
            Failure::fatal(error.to_string())
        })?;
    }
    Ok(client)
}
