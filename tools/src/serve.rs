//! `zabra serve`: one server, in the foreground.

use std::error::Error;
use std::io::Write;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, getppid, set_parent_process_death_signal};
use sd_notify::NotifyState;
use tracing::{Level, error, info, warn};
use zabra_config::Config;

use crate::logging::{Format, Log};

/// ZooKeeper's exit code for bad arguments or configuration.
pub const BAD_CONFIG: u8 = 2;

#[derive(clap::Args)]
pub struct Args {
    /// ZooKeeper's zoo.cfg. Without one: standalone on 127.0.0.1:2181, with data in ./zabra-data
    config: Option<PathBuf>,
    /// The least severe messages to log: error, warn, info, debug or trace
    #[arg(long, default_value = "info", value_name = "LEVEL")]
    log_level: Level,
    /// How to write the log, which goes to standard error
    #[arg(long, default_value = "text", value_name = "FORMAT")]
    log_format: Format,
    /// Write a line to standard output once the ports are open
    #[arg(long, hide = true)]
    announce: bool,
    /// Stop when the parent process, which has this id, ends
    #[arg(long, hide = true)]
    parent: Option<i32>,
}

pub fn run(args: Args) -> ! {
    // A usual exit runs the TLS library's destructors, and a thread that is still in a handshake
    // then aborts the process.
    signal_hook::low_level::exit(serve(args).into())
}

/// Returns the exit code, once the log is written.
fn serve(args: Args) -> u8 {
    let _log = Log::start(args.log_level, args.log_format);
    if args.parent.is_some_and(|parent| !follow_into_death(parent)) {
        error!("the process that started this server has ended");
        return 1;
    }
    let config = match load(args.config.as_deref()) {
        Ok(config) => config,
        Err(problem) => {
            error!("{problem}");
            return BAD_CONFIG;
        }
    };
    if !config.ignored_keys.is_empty() {
        info!("ignoring keys that have no effect here: {}", config.ignored_keys.join(", "));
    }
    for warning in &config.warnings {
        warn!("{warning}");
    }
    match zabra_net::serve(config, || say_ready(args.announce)) {
        Ok(()) => 0,
        Err(problem) => {
            error!("{problem}");
            problem.exit_code()
        }
    }
}

/// May start the program over, for Kerberos's sake, so nothing with an effect may come before it.
pub fn load(file: Option<&Path>) -> Result<Config, Box<dyn Error>> {
    let config = Config::load_or_built_in(file)?;
    if let Some(file) = config.sasl.jaas_file.as_ref().and(config.sasl.krb5_file.as_ref()) {
        zabra_sasl::restart_with_krb5_conf(file)?;
    }
    Ok(config)
}

/// Does not wait for a quorum, or the first member to be started would hold up the second.
fn say_ready(announce: bool) {
    if let Err(error) = sd_notify::notify(&[NotifyState::Ready]) {
        warn!("cannot tell systemd, at NOTIFY_SOCKET, that the server has started: {error}");
    }
    if announce {
        // Whoever asked may have stopped waiting.
        _ = writeln!(std::io::stdout(), "ready");
    }
}

/// Asks for SIGTERM when `parent` ends. False if that has happened already.
fn follow_into_death(parent: i32) -> bool {
    set_parent_process_death_signal(Some(Signal::TERM)).is_ok() && Pid::as_raw(getppid()) == parent
}
