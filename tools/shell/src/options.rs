//! The shell's own command line.

use std::path::PathBuf;
use std::time::Duration;

use crate::client::Settings;
use crate::failure::Failure;

pub const USAGE: &str = "\
Usage: zabra cli [OPTIONS] [COMMAND [ARGUMENTS]]

With no command, reads commands from the terminal or from standard input.

Options:
  -server HOST:PORT[,...][/CHROOT]  where to connect (localhost:2181)
  -timeout MS                       the session timeout (30000)
  -r                                accept a read-only server
  -waitforconnection                keep trying to connect until the timeout
  -client-configuration FILE        a Java client's properties, for TLS and SASL

Properties are also taken from -D flags in CLIENT_JVMFLAGS and JVMFLAGS.
";

#[derive(Debug, PartialEq)]
pub struct Options {
    pub server: String,
    pub settings: Settings,
    pub wait_for_connection: bool,
    pub client_configuration: Option<PathBuf>,
    pub help: bool,
    /// Empty if commands are to be read from the input.
    pub command: Vec<String>,
}

impl Options {
    pub fn parse(args: impl IntoIterator<Item = String>) -> Result<Options, Failure> {
        let mut options = Options {
            server: "localhost:2181".into(),
            settings: Settings { timeout: Duration::from_secs(30), read_only: false },
            wait_for_connection: false,
            client_configuration: None,
            help: false,
            command: Vec::new(),
        };
        let mut args = args.into_iter();
        while let Some(arg) = args.next() {
            let missing = || Failure::new(format!("Error: no argument found for option {arg}"));
            let mut value = || args.next().ok_or_else(missing);
            match arg.as_str() {
                "-server" => options.server = value()?,
                "-timeout" => options.settings.timeout = timeout(&value()?)?,
                "-r" => options.settings.read_only = true,
                "-waitforconnection" => options.wait_for_connection = true,
                "-client-configuration" => options.client_configuration = Some(value()?.into()),
                "-h" | "-help" | "--help" => options.help = true,
                // Passing over a misspelt `-server` would send the command to the wrong place.
                unknown if unknown.starts_with('-') => {
                    return Err(Failure::new(format!("Unknown option {arg}; try --help")));
                }
                _ => options.command = std::iter::once(arg).chain(args.by_ref()).collect(),
            }
        }
        Ok(options)
    }
}

fn timeout(text: &str) -> Result<Duration, Failure> {
    match text.parse::<i32>() {
        Ok(ms @ 1..) => Ok(Duration::from_millis(ms as u64)),
        _ => Err(Failure::new(format!("-timeout must be a positive number of ms, not \"{text}\""))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Options, Failure> {
        Options::parse(crate::words::split(line))
    }

    #[test]
    fn options_end_at_the_command() {
        let options = parse("-server a:1 -timeout 500 removewatches /a -r").unwrap();
        assert_eq!(options.server, "a:1");
        assert_eq!(options.settings.timeout, Duration::from_millis(500));
        assert!(!options.settings.read_only);
        assert_eq!(options.command, ["removewatches", "/a", "-r"]);
    }

    #[test]
    fn a_bad_option_is_refused() {
        for line in ["-server", "-timeout soon", "-timeout 0", "--server a:1 ls /"] {
            assert_eq!(parse(line).unwrap_err().status, 1, "{line}");
        }
    }
}
