//! `zabra script`: what `zkServer.sh` and its siblings need to know, so that no shell has to parse
//! a `zoo.cfg`.

use std::error::Error;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use zabra_config::{ClientPort, ClientSettings, Config, Security};
use zabra_tls::Endpoint;

use crate::serve::BAD_CONFIG;
use crate::srvr::ask_on;

const PATIENCE: Duration = Duration::from_secs(5);
/// Scripts ask right after `start`, and count on the second that ZooKeeper's sleeps for an election.
const ELECTION: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(50);

#[derive(clap::Subcommand)]
pub enum Args {
    /// Print dataDir and dataLogDir, a line each
    Directories { config: PathBuf },
    /// Do what `zkServer.sh status` does
    Status { config: PathBuf },
}

pub fn run(args: Args) -> ExitCode {
    match args {
        Args::Directories { config } => match Config::directories(&config) {
            Ok([data, log]) => println!("{}\n{}", data.display(), log.display()),
            Err(problem) => {
                eprintln!("error: {problem}");
                return ExitCode::from(BAD_CONFIG);
            }
        },
        Args::Status { config } => match mode(&config) {
            Ok(line) => println!("{line}"),
            Err(problem) => {
                eprintln!("{problem}");
                println!("Error contacting service. It is probably not running.");
                return ExitCode::FAILURE;
            }
        },
    }
    ExitCode::SUCCESS
}

fn mode(file: &Path) -> Result<String, Box<dyn Error>> {
    let config = Config::load(file)?;
    let ClientPort { address, security } = config.client_ports[0];
    let (port, is_tls) = (address.port(), security == Security::Tls);
    // A certificate is for the name in the file, not for the address that it stands for.
    let key = if is_tls { "secureClientPortAddress" } else { "clientPortAddress" };
    let host = match config.origin.properties.get(key) {
        _ if address.ip().is_unspecified() => "localhost".into(),
        Some(host) => host.trim_matches(['[', ']']).into(),
        None => address.ip().to_string(),
    };
    println!("Client port found: {port}. Client address: {host}. Client SSL: {is_tls}.");

    let began = Instant::now();
    loop {
        let socket = TcpStream::connect((host.as_str(), port))?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let hint = |problem| format!("{problem}. CLIENT_JVMFLAGS must name the client's stores.");
        let answer =
            if is_tls { ask_over_tls(socket, &host).map_err(hint)? } else { ask_on(socket)? };
        match answer.lines().find(|line| line.starts_with("Mode: ")) {
            Some(line) => return Ok(line.into()),
            None if began.elapsed() < ELECTION => sleep(RETRY_INTERVAL),
            None => return Err(format!("the answer was {:?}", answer.trim()).into()),
        }
    }
}

fn ask_over_tls(socket: TcpStream, host: &str) -> Result<String, Box<dyn Error>> {
    let endpoint = Endpoint::client(&ClientSettings::tls_from_flags()?)?;
    Ok(ask_on(endpoint.connect(host, socket.peer_addr()?.ip()).complete(socket)?)?)
}
