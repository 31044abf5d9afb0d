//! The commands. [`table`] lists them; each other module implements one family.

mod acl;
mod ensemble;
mod explore;
mod nodes;
mod quota;
mod session;
mod spelling;
mod table;
mod watch;

use table::{EXTRAS, STOCK};
use zabra_proto::Stat;

use crate::failure::{Failure, Outcome};
use crate::flags::{Args, Known};
use crate::shell::Shell;

pub struct Command {
    name: &'static str,
    /// What follows the name, as zkCli words it.
    usage: &'static str,
    /// `None` takes every word as an operand, with a dash or without.
    flags: Option<Known>,
    /// The fewest that will do.
    operands: usize,
    /// zkCli adds these lines to the usage.
    flag_help: &'static str,
    summary: &'static str,
    pub needs: Needs,
    run: fn(&mut Shell, &Call) -> Outcome,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    Session,
    Nothing,
}

/// A command as it was given.
pub struct Call {
    command: &'static Command,
    args: Args,
}

impl std::ops::Deref for Call {
    type Target = Args;

    fn deref(&self) -> &Args {
        &self.args
    }
}

impl Call {
    /// The first operand, or the root for a command that can do without.
    fn path(&self) -> &str {
        self.operand(0).unwrap_or("/")
    }

    fn misuse(&self) -> Failure {
        Failure::new(self.command.usage())
    }

    /// Ends a command whose `-s` asks for the node's stat.
    fn show_stat(&self, shell: &mut Shell, stat: &Stat) -> Outcome {
        if self.has("s") {
            shell.console.stat(stat);
        }
        Ok(())
    }

    /// The value of `-v`, or -1 for any version.
    fn version(&self) -> Result<i32, Failure> {
        let text = self.value("v").unwrap_or("-1");
        text.parse()
            .map_err(|_| Failure::fatal(format!("-v must be a version number, not \"{text}\"")))
    }
}

impl Command {
    pub fn call(&'static self, shell: &mut Shell, words: &[String]) -> Outcome {
        let args = match self.flags {
            Some(known) => spelling::parse(self.name, known, words, &mut shell.console)?,
            None => Args { flags: Vec::new(), operands: words.to_vec() },
        };
        let call = Call { command: self, args };
        if call.operands.len() < self.operands {
            return Err(call.misuse());
        }
        (self.run)(shell, &call)
    }

    fn usage(&self) -> String {
        format!("{} {}{}", self.name, self.usage, self.flag_help)
    }
}

fn all() -> impl Iterator<Item = &'static Command> {
    STOCK.iter().chain(EXTRAS)
}

pub fn find(name: &str) -> Option<&'static Command> {
    all().find(|command| command.name == name)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    all().map(|command| command.name)
}

/// What zkCli prints before it rejects a command.
pub fn synopsis() -> String {
    let lines = STOCK.iter().map(|command| format!("\t{} {}\n", command.name, command.usage));
    "ZooKeeper -server host:port -client-configuration properties-file cmd args\n".to_string()
        + &lines.collect::<String>()
}

/// Each command with its purpose.
pub fn overview() -> String {
    let line = |Command { name, summary, .. }: &Command| {
        format!("  {name:22}{}\n", summary.lines().next().unwrap_or_default())
    };
    let mut lines: Vec<_> = all().map(line).collect();
    lines.sort_by_key(|line| line.to_lowercase());
    lines.concat()
}
