//! One `zabra serve`, with directories and ports that outlive its restarts.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use tempfile::TempDir;

use super::{Client, Ports, Session, Wire, ZABRA, wait_for, wait_until};

/// Short ticks and small segments keep tests quick, and long limits keep a busy machine from
/// causing elections.
const COMMON_CONFIG: &str = "
dataDir=data
dataLogDir=log
tickTime=100
maxSessionTimeout=60000
initLimit=300
syncLimit=300
leaderTimeoutMs=20000
preAllocSize=2048
maxClientCnxns=0
4lw.commands.whitelist=*
";

#[derive(Clone, Copy)]
pub enum Cores {
    /// What a server chooses for itself on two CPUs.
    OneThread,
    /// A pipeline thread and four connection threads, which take new connections in turn.
    Four,
}

pub struct Server {
    pub address: SocketAddr,
    /// The CPUs that the process may use. Both are the same on a machine with only one.
    pub cpus: [usize; 2],
    pub ports: Ports,
    config: String,
    process: Option<Child>,
    dir: TempDir,
}

impl Server {
    /// A running standalone server. `config` adds to the usual keys, or overrides them.
    pub fn standalone(cores: Cores, config: &str) -> Server {
        let mut server = Server::prepare(cores, config);
        server.start();
        server
    }

    pub fn prepare(cores: Cores, config: &str) -> Server {
        // Unlike /tmp, the build directory is rarely in memory.
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let (ports, cpus @ [a, b]) = (Ports::reserve(), pick_two_cpus());
        let (address, port) = (ports.address(0), ports.address(0).port());
        let common = format!("{COMMON_CONFIG}clientPortAddress=127.0.0.1\nclientPort={port}\n");
        let mut server = Server { address, cpus, ports, config: common, process: None, dir };
        if let Cores::Four = cores {
            server.configure(&format!("cores.connections={a},{b},{a},{b}"));
        }
        server.configure(config);
        server
    }

    /// Adds lines to `zoo.cfg`, for the next start.
    pub fn configure(&mut self, lines: &str) {
        self.config += &format!("{lines}\n");
        fs::write(self.path("zoo.cfg"), &self.config).unwrap();
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.dir.path().join(relative)
    }

    /// Starts the process, and does not wait for it.
    pub fn launch(&mut self) {
        assert!(self.process.is_none(), "it is running already");
        let output = File::options().create(true).append(true).open(self.path("output")).unwrap();
        let mut command = Command::new(ZABRA);
        command.args(["serve", "zoo.cfg", "--parent", &std::process::id().to_string()]);
        command.current_dir(&self.dir).stdin(Stdio::null()).stderr(output);

        // A child inherits the affinity of the thread that starts it.
        let (ours, mut theirs) = (sched_getaffinity(None).unwrap(), CpuSet::new());
        self.cpus.iter().for_each(|&cpu| theirs.set(cpu));
        sched_setaffinity(None, &theirs).unwrap();
        self.process = Some(command.spawn().unwrap());
        sched_setaffinity(None, &ours).unwrap();
    }

    #[track_caller]
    pub fn start(&mut self) {
        self.launch();
        self.wait_until_serving();
    }

    #[track_caller]
    pub fn wait_until_serving(&mut self) {
        wait_until("the server to serve", || {
            assert_eq!(self.exit_status(), None, "the server ended");
            self.mode().is_some()
        });
    }

    /// Expects a start to fail, and returns the exit code and what was logged.
    #[track_caller]
    pub fn refused_start(&mut self) -> (i32, String) {
        let earlier = self.output().len();
        self.launch();
        let status = wait_for("the server to give up", || self.exit_status());
        assert!(!status.success());
        (status.code().expect("an exit, not a signal"), self.output().split_off(earlier))
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.process.as_mut().expect("a launched server").try_wait().unwrap()?;
        self.process = None;
        Some(status)
    }

    pub fn is_launched(&self) -> bool {
        self.process.is_some()
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(self.process.as_ref().expect("a launched server"))
    }

    /// `kill -9`.
    #[track_caller]
    pub fn kill(&mut self) {
        assert_eq!(self.end_by(Signal::KILL).code(), None, "it had ended by itself");
    }

    /// SIGTERM, which must end in a clean exit.
    #[track_caller]
    pub fn stop(&mut self) {
        let status = self.end_by(Signal::TERM);
        assert!(status.success(), "{status}");
    }

    #[track_caller]
    fn end_by(&mut self, signal: Signal) -> ExitStatus {
        kill_process(self.pid(), signal).unwrap();
        wait_for("the server to end", || self.exit_status())
    }

    /// Returns once every thread has stopped.
    pub fn freeze(&self) {
        kill_process(self.pid(), Signal::STOP).unwrap();
        let (_, status) = waitpid(Some(self.pid()), WaitOptions::UNTRACED).unwrap().unwrap();
        assert!(status.stopped(), "{status:?}");
    }

    pub fn thaw(&self) {
        kill_process(self.pid(), Signal::CONT).unwrap();
    }

    #[track_caller]
    pub fn connect(&self) -> Client {
        self.resume(Session::NEW).expect("a new session")
    }

    /// One client for each connection thread of [`Cores::Four`].
    pub fn connect_four(&self) -> [Client; 4] {
        std::array::from_fn(|_| self.connect())
    }

    /// `None` if the session has expired. Tries again, as clients do, if the server is behind.
    #[track_caller]
    pub fn resume(&self, session: Session) -> Option<Client> {
        wait_for("a handshake", || Client::connect(self.address, session).ok())
    }

    /// The answer to a four-letter word, or nothing if the server is not listening.
    pub fn ask(&self, word: &str) -> String {
        let answer = Wire::open(self.address).ok().and_then(|mut wire| {
            wire.write(word.as_bytes()).and_then(|()| wire.read_to_end()).ok()
        });
        String::from_utf8(answer.unwrap_or_default()).unwrap()
    }

    /// One line of `srvr`, if the server is serving.
    pub fn srvr(&self, label: &str) -> Option<String> {
        let prefix = format!("{label}: ");
        self.ask("srvr").lines().find_map(|line| Some(line.strip_prefix(&prefix)?.into()))
    }

    /// One value of `mntr`, named without its `zk_`.
    pub fn metric(&self, key: &str) -> Option<String> {
        let prefix = format!("zk_{key}\t");
        self.ask("mntr").lines().find_map(|line| Some(line.strip_prefix(&prefix)?.into()))
    }

    pub fn mode(&self) -> Option<String> {
        self.srvr("Mode")
    }

    /// What the process has written to standard error, over all its starts.
    pub fn output(&self) -> String {
        fs::read_to_string(self.path("output")).unwrap_or_default()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            _ = process.kill();
            _ = process.wait();
        }
        let output = self.output();
        if std::thread::panicking() {
            eprintln!("--- the server on {} logged:\n{output}", self.address);
        } else {
            assert!(!output.contains("panicked"), "{output}");
        }
    }
}

/// At random, so that tests running side by side spread over a large machine.
fn pick_two_cpus() -> [usize; 2] {
    let mask = sched_getaffinity(None).unwrap();
    let mut cpus: Vec<usize> = (0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu)).collect();
    fastrand::shuffle(&mut cpus);
    [cpus[0], cpus[cpus.len() - 1]]
}
