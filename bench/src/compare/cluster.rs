//! The running members of one product, on loopback.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::Signal;
use rustix::thread::CpuSet;
use tempfile::TempDir;

use super::Product;
use super::lab::Lab;
use super::process::Process;
use super::proxy::Proxy;
use super::settings::{self, Tuning};
use crate::host::Host;
use crate::load::Observer;
use crate::workload::Group;
use crate::{interrupt, table};

pub struct Member {
    pub host: Host,
    pub process: Process,
    home: PathBuf,
}

impl Member {
    pub fn data(&self) -> PathBuf {
        self.home.join("data")
    }
}

/// Dropping it kills the members, and then removes their data.
pub struct Cluster<'a> {
    pub product: Product,
    /// Applies to members that start from now on.
    pub tuning: Tuning,
    /// After [`Cluster::await_service`], the leader is the last.
    pub members: Vec<Member>,
    lab: &'a Lab<'a>,
    cpus: CpuSet,
    _proxies: Vec<Proxy>,
    directory: TempDir,
}

impl<'a> Cluster<'a> {
    pub fn start(lab: &'a Lab, product: Product, group: Group, cpus: usize) -> Result<Cluster<'a>> {
        let cpus = lab.divide_cpus(group, cpus)?;
        let (tuning, tls) = (Tuning::of(group), (group == Group::Secure).then_some(lab.tls));
        let directory = TempDir::with_prefix_in(product.name(), &lab.directory)?;
        let (peers, _proxies) = link(group.members(), lab.options.link_delay)?;
        let mut members = Vec::new();
        for id in 1..=group.members() {
            let (address, home) = (free_address()?, directory.path().join(id.to_string()));
            let mut keys = settings::shared_keys(lab, product, group);
            keys.insert("clientPort".into(), address.port().to_string());
            if tls.is_some() {
                keys.insert("clientPort".into(), free_address()?.port().to_string());
                keys.insert("secureClientPort".into(), address.port().to_string());
            }
            keys.insert("dataDir".into(), home.join("data").display().to_string());
            fs::create_dir_all(home.join("data"))?;
            for (peer, ports) in (1..).zip(&peers) {
                let [quorum, election] = if peer == id { ports.own } else { ports.dialled };
                let role = if peer > group.voters() { "observer" } else { "participant" };
                keys.insert(
                    format!("server.{peer}"),
                    format!("{quorum}:{}:{role}", election.port()),
                );
            }
            if !peers.is_empty() {
                fs::write(home.join("data/myid"), format!("{id}\n"))?;
            }
            let config: String =
                keys.iter().map(|(key, value)| format!("{key}={value}\n")).collect();
            fs::write(home.join("zoo.cfg"), config)?;
            let command = settings::command(lab, product, tuning, &home);
            let process = Process::spawn(command, cpus, &home.join("output"))?;
            members.push(Member { host: Host { address, tls }, process, home });
        }
        Ok(Cluster { product, tuning, members, lab, cpus, _proxies, directory })
    }

    pub fn hosts(&self) -> Vec<Host> {
        self.members.iter().map(|member| member.host).collect()
    }

    /// Waits until every member serves, and exactly one leads.
    pub fn await_service(&mut self) -> Result<()> {
        let leader = interrupt::wait_for("every member to serve", || {
            self.check_alive()?;
            let modes: Option<Vec<_>> = self.hosts().into_iter().map(Host::mode).collect();
            let modes = modes.unwrap_or_default();
            let mut leaders =
                (0..modes.len()).filter(|&index| matches!(&*modes[index], "leader" | "standalone"));
            Ok(leaders.next().filter(|_| leaders.next().is_none()))
        })?;
        self.members[leader..].rotate_left(1);
        Ok(())
    }

    pub fn check_alive(&mut self) -> Result<()> {
        for member in &mut self.members {
            if let Some(status) = member.process.exit_status()? {
                bail!("the server at {} ended with {status}", member.host);
            }
        }
        Ok(())
    }

    /// Kills a member and starts it again, without waiting for it to serve.
    pub fn restart(&mut self, index: usize) -> Result<()> {
        let Member { process, home, .. } = &mut self.members[index];
        process.kill();
        let command = settings::command(self.lab, self.product, self.tuning, home);
        *process = Process::spawn(command, self.cpus, &home.join("output"))?;
        Ok(())
    }

    /// Background work that the members owe falls into their own next turn.
    pub fn pause(&mut self) -> Result<()> {
        self.signal_all(Signal::STOP)
    }

    pub fn resume(&mut self) -> Result<()> {
        self.signal_all(Signal::CONT)
    }

    /// Waits, for a few seconds at most, until the members together use a twentieth of a CPU.
    pub fn await_rest(&self) -> Result<()> {
        const WINDOW: Duration = Duration::from_millis(200);
        for _ in 0..25 {
            let before = self.server_cpu().unwrap_or_default();
            interrupt::sleep(WINDOW)?;
            if self.server_cpu().unwrap_or_default() <= before + WINDOW / 20 {
                return Ok(());
            }
        }
        eprintln!("{} is busy without load, at the other side's cost", self.product.name());
        Ok(())
    }

    /// Flushes what the members left in the page cache, which would else be written at any time.
    pub fn write_out(&self) -> Result<()> {
        Ok(rustix::fs::syncfs(File::open(&self.directory)?)?)
    }

    fn signal_all(&mut self, signal: Signal) -> Result<()> {
        self.check_alive()?;
        self.members.iter_mut().try_for_each(|member| member.process.signal(signal))
    }

    /// The last lines that each member printed.
    pub fn log_tails(&self) -> String {
        let mut tails = String::new();
        for member in &self.members {
            let log = fs::read_to_string(member.home.join("output")).unwrap_or_default();
            let lines = log.lines().skip(log.lines().count().saturating_sub(15));
            tails.extend(lines.map(|line| format!("  {}: {line}\n", member.host)));
        }
        tails
    }
}

impl Observer for Cluster<'_> {
    fn server_cpu(&self) -> Option<Duration> {
        self.members.iter().map(|member| member.process.cpu_time()).sum()
    }

    /// A JVM has too many to be worth telling apart.
    fn thread_cpu(&self) -> BTreeMap<String, Duration> {
        let mut times = BTreeMap::<_, Duration>::new();
        for member in self.members.iter().filter(|_| self.product == Product::Zabra) {
            member
                .process
                .thread_times()
                .for_each(|(name, time)| *times.entry(name).or_default() += time);
        }
        times
    }

    /// A line every half minute, so only long runs say anything.
    fn progress(&self, elapsed: Duration, per_second: f64) {
        let seconds = elapsed.as_secs();
        if seconds > 0 && seconds.is_multiple_of(30) {
            eprintln!("{seconds:6} s  {:>8}", table::rate(per_second));
        }
    }
}

/// A member's quorum and election addresses, as it binds them and as its peers dial them.
struct PeerPorts {
    own: [SocketAddr; 2],
    dialled: [SocketAddr; 2],
}

/// A lone server has no peer ports.
fn link(members: usize, delay: Option<Duration>) -> Result<(Vec<PeerPorts>, Vec<Proxy>)> {
    let (mut peers, mut proxies) = (Vec::new(), Vec::new());
    while members > 1 && peers.len() < members {
        let own = [free_address()?, free_address()?];
        let mut dialled = own;
        if let Some(delay) = delay {
            for address in &mut dialled {
                let proxy = Proxy::start(*address, delay)?;
                *address = proxy.address;
                proxies.push(proxy);
            }
        }
        peers.push(PeerPorts { own, dialled });
    }
    Ok((peers, proxies))
}

/// Ports come from below the kernel's range for outgoing connections, so that none of those takes
/// a member's port while it restarts.
fn free_address() -> Result<SocketAddr> {
    const FIRST: u32 = 12_000;
    const COUNT: u32 = 20_000;
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| fastrand::u32(..COUNT).into());
    let candidate = |_| {
        let port = FIRST + NEXT.fetch_add(1, Ordering::Relaxed) % COUNT;
        TcpListener::bind((Ipv4Addr::LOCALHOST, port as u16)).ok()?.local_addr().ok()
    };
    (0..1000).find_map(candidate).context("found no free port on loopback")
}
