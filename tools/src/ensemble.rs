//! `zabra ensemble`: local members, each a child process running `zabra serve`.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::srvr;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const START_LIMIT: Duration = Duration::from_secs(60);
const STOP_LIMIT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// How many members to run
    #[arg(short = 'n', long, default_value_t = 3)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=9))]
    members: u16,
    /// The first client port. The other client ports follow it, then two peer ports and an
    /// admin port for each member
    #[arg(long, default_value_t = 2181, value_name = "PORT")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=65500))]
    base_port: u16,
    /// Where each member keeps its zoo.cfg, data and log. The data outlives the ensemble
    #[arg(long, default_value = "zabra-ensemble", value_name = "DIR")]
    data_dir: PathBuf,
}

pub fn run(args: Args) -> ExitCode {
    match supervise(&args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(problem) => {
            eprintln!("error: {problem}");
            ExitCode::FAILURE
        }
    }
}

fn supervise(args: &Args) -> io::Result<()> {
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&interrupted))?;
    }
    args.check_ports()?;
    args.check_size()?;
    let mut members: Vec<Member> =
        args.ids().map(|id| Member::start(args, id)).collect::<Result<_, _>>()?;

    let (started, mut formed) = (Instant::now(), false);
    while !interrupted.load(Ordering::Relaxed) {
        // Killing a member is part of trying an ensemble out, so the rest carry on.
        while let Some((member, status)) = take_ended(&mut members)? {
            let news = format!("member {} ended ({status})", member.id);
            if !formed || members.is_empty() {
                return Err(io::Error::other(format!("{news}: {}", member.last_words())));
            }
            eprintln!("{news}. To bring it back: cd {:?} && zabra serve zoo.cfg", member.dir);
        }
        if !formed {
            formed = announce_if_formed(&members, args.ports(1).admin);
        }
        if !formed && started.elapsed() > START_LIMIT {
            let logs = args.data_dir.join("*/zabra.log");
            return Err(io::Error::other(format!("no leader after {START_LIMIT:?}; see {logs:?}")));
        }
        sleep(POLL_INTERVAL);
    }
    Ok(())
}

fn take_ended(members: &mut Vec<Member>) -> io::Result<Option<(Member, ExitStatus)>> {
    for index in 0..members.len() {
        if let Some(status) = members[index].process.try_wait()? {
            return Ok(Some((members.remove(index), status)));
        }
    }
    Ok(None)
}

/// Standard output gets only the connect string, for a script to read.
fn announce_if_formed(members: &[Member], admin_port: u16) -> bool {
    let addresses: Vec<String> = members.iter().map(|member| member.address.clone()).collect();
    let answers = srvr::ask_all(&addresses, Duration::from_secs(1));
    let Ok(reports) = answers.into_iter().collect::<Result<Vec<_>, _>>() else { return false };
    if !reports.iter().any(|report| report.mode == "leader") {
        return false;
    }
    for (Member { id, address, dir, process }, report) in members.iter().zip(reports) {
        let (role, pid, dir) = (report.mode, process.id(), dir.display());
        eprintln!("member {id}: {role:8} on {address}, process {pid}, files in {dir}");
    }
    eprintln!("The status page is at http://127.0.0.1:{admin_port}/");
    eprintln!("Ctrl-C stops the ensemble. Its connect string is:");
    println!("{}", addresses.join(","));
    true
}

impl Args {
    fn ids(&self) -> impl Iterator<Item = u16> {
        1..=self.members
    }

    fn dir(&self, id: u16) -> PathBuf {
        self.data_dir.join(format!("member-{id}"))
    }

    fn ports(&self, id: u16) -> Ports {
        let port = |kind: u16| self.base_port + (kind * self.members + id - 1);
        Ports { client: port(0), quorum: port(1), election: port(2), admin: port(3) }
    }

    /// Each member runs in its own directory.
    fn zoo_cfg(&self, own_id: u16) -> String {
        let mut text = String::from(
            "# Written by `zabra ensemble` at every start.\ndataDir=.\ntickTime=2000\n\
             initLimit=10\nsyncLimit=5\nstandaloneEnabled=false\nmaxClientCnxns=0\n\
             4lw.commands.whitelist=*\n",
        );
        text += &format!("admin.serverPort={}\n", self.ports(own_id).admin);
        for id in self.ids() {
            let Ports { client, quorum, election, .. } = self.ports(id);
            text += &format!("server.{id}=127.0.0.1:{quorum}:{election};127.0.0.1:{client}\n");
        }
        text
    }

    /// Another server on one of the client ports would answer in a member's place.
    fn check_ports(&self) -> io::Result<()> {
        for port in self.ids().flat_map(|id| self.ports(id).all()) {
            TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
                io::Error::other(format!("port {port}: {error}. Choose others with --base-port."))
            })?;
        }
        Ok(())
    }

    /// Fewer members than before might lack writes that the others acknowledged.
    fn check_size(&self) -> io::Result<()> {
        let before = (1..).take_while(|&id| self.dir(id).exists()).count();
        if before <= self.members.into() {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "{} holds an ensemble of {before}. Use -n {before}, or another --data-dir.",
            self.data_dir.display()
        )))
    }
}

struct Ports {
    client: u16,
    quorum: u16,
    election: u16,
    admin: u16,
}

impl Ports {
    fn all(self) -> [u16; 4] {
        [self.client, self.quorum, self.election, self.admin]
    }
}

/// A running member, which stops when dropped.
struct Member {
    id: u16,
    address: String,
    dir: PathBuf,
    process: Child,
}

impl Member {
    fn start(args: &Args, id: u16) -> io::Result<Member> {
        let dir = args.dir(id);
        let process = Member::spawn(&dir, id, &args.zoo_cfg(id))
            .map_err(|error| io::Error::other(format!("{}: {error}", dir.display())))?;
        Ok(Member { id, address: format!("127.0.0.1:{}", args.ports(id).client), dir, process })
    }

    fn spawn(dir: &Path, id: u16, zoo_cfg: &str) -> io::Result<Child> {
        fs::create_dir_all(dir)?;
        fs::write(dir.join("myid"), format!("{id}\n"))?;
        fs::write(dir.join("zoo.cfg"), zoo_cfg)?;
        let log = File::options().create(true).append(true).open(dir.join("zabra.log"))?;
        Command::new(std::env::current_exe()?)
            .args(["serve", "zoo.cfg", "--parent", &std::process::id().to_string()])
            .current_dir(dir)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            // Keeps the terminal's Ctrl-C from the members, so that each gets one signal.
            .process_group(0)
            .spawn()
    }

    fn last_words(&self) -> String {
        let log = fs::read_to_string(self.dir.join("zabra.log")).unwrap_or_default();
        log.lines().last().unwrap_or("it logged nothing").into()
    }

    fn is_running(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        // The id of a process that was waited for may belong to another by now.
        if self.is_running() {
            _ = kill_process(Pid::from_child(&self.process), Signal::TERM);
        }
        let deadline = Instant::now() + STOP_LIMIT;
        while self.is_running() && Instant::now() < deadline {
            sleep(POLL_INTERVAL);
        }
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
