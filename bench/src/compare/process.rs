//! Child processes that cannot outlive us.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{
    Pid, Resource, Rlimit, Signal, kill_process, prlimit, set_parent_process_death_signal,
};
use rustix::thread::{CpuSet, sched_setaffinity};

/// Killed when dropped.
pub struct Process(Child);

impl Process {
    /// Starts `command` on `cpus`, appending its output to `log`. Call it on the main thread: the
    /// kernel kills the child when the calling thread ends.
    pub fn spawn(mut command: Command, cpus: CpuSet, log: &Path) -> Result<Process> {
        let log = File::options().create(true).append(true).open(log)?;
        // A group of its own keeps Ctrl-C from the child, so that we choose when it ends.
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).process_group(0);
        let confine = move || {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            Ok(sched_setaffinity(None, &cpus)?)
        };
        #[allow(unsafe_code)]
        // SAFETY: `confine` makes two system calls, and neither allocates nor locks.
        let child = unsafe { command.pre_exec(confine) }.spawn();
        child.map(Process).with_context(|| format!("cannot run {:?}", command.get_program()))
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.0.try_wait()?)
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        // Once reaped, the id may be another process's.
        ensure!(self.exit_status()?.is_none(), "the server has ended");
        Ok(kill_process(Pid::from_child(&self.0), signal)?)
    }

    /// Like `kill -9`, and returns when the process is gone.
    pub fn kill(&mut self) {
        // Neither can fail on a child of ours, even one that has ended.
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }

    /// User and system time, over all threads.
    pub fn cpu_time(&self) -> Option<Duration> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.id())).ok()?;
        let fields = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        let ticks: u32 = fields.map(|field| field.parse::<u32>().ok()).sum::<Option<_>>()?;
        Some(crate::load::time_of_ticks(ticks.into()))
    }

    /// The name of each thread, and its time on a CPU.
    pub fn thread_times(&self) -> impl Iterator<Item = (String, Duration)> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.id())).into_iter().flatten();
        threads.flatten().filter_map(|thread| {
            let read = |file| fs::read_to_string(thread.path().join(file)).ok();
            let nanoseconds = read("schedstat")?.split(' ').next()?.parse().ok()?;
            Some((read("comm")?.trim().into(), Duration::from_nanos(nanoseconds)))
        })
    }

    /// Makes allocations fail once its private memory, touched or not, would pass `bytes`.
    pub fn cap_memory(&self, bytes: Option<u64>) -> Result<()> {
        let limit = Rlimit { current: bytes, maximum: None };
        Ok(prlimit(Some(Pid::from_child(&self.0)), Resource::Data, limit).map(drop)?)
    }

    /// The resident size, mapped files included.
    pub fn resident_bytes(&self) -> Result<u64> {
        let statm = fs::read_to_string(format!("/proc/{}/statm", self.id()))?;
        let pages: u64 = statm.split(' ').nth(1).context("statm is too short")?.parse()?;
        Ok(pages * rustix::param::page_size() as u64)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Runs a tool to its end, and shows its output only if it fails.
pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let said = [output.stdout, output.stderr].concat();
    ensure!(output.status.success(), "{program} failed: {}", String::from_utf8_lossy(&said).trim());
    Ok(())
}
