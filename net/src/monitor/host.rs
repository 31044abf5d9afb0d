//! What the kernel knows about this process.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::process::{Resource, geteuid, getrlimit};

/// The threads whose load is worth showing, by how their names begin.
const WORKERS: [&str; 4] = ["pipeline", "connections-", "snapshots", "chores"];

pub fn build_time() -> SystemTime {
    let modified = fs::metadata("/proc/self/exe").and_then(|program| program.modified());
    modified.unwrap_or(SystemTime::UNIX_EPOCH)
}

pub fn name() -> String {
    kernel("hostname")
}

fn kernel(key: &str) -> String {
    fs::read_to_string(Path::new("/proc/sys/kernel").join(key)).unwrap_or_default().trim().into()
}

/// The name and home of the user that we run as, or else the id and a question mark.
pub fn user() -> (String, String) {
    let (id, users) = (geteuid().as_raw().to_string(), fs::read_to_string("/etc/passwd"));
    let mut users = users.iter().flat_map(|users| users.lines());
    let found = users.find_map(|line| match line.split(':').collect::<Vec<_>>()[..] {
        [name, _, uid, _, _, home, ..] if uid == id => Some((name.into(), home.into())),
        _ => None,
    });
    found.unwrap_or((id, "?".into()))
}

/// The keys of `envi` after the version, in ZooKeeper's order. `<NA>` is its word too.
pub fn environment() -> Vec<(&'static str, String)> {
    let megabytes = |key| format!("{}MB", bytes_in("/proc/meminfo", key) >> 20);
    let java = [
        "java.version",
        "java.vendor",
        "java.home",
        "java.class.path",
        "java.library.path",
        "java.io.tmpdir",
        "java.compiler",
    ];
    let (user, home) = user();
    let others = [
        ("os.name", kernel("ostype")),
        ("os.arch", std::env::consts::ARCH.replace("x86_64", "amd64")),
        ("os.version", kernel("osrelease")),
        ("user.name", user),
        ("user.home", home),
        ("user.dir", std::env::current_dir().unwrap_or_default().display().to_string()),
        ("os.memory.free", megabytes("MemAvailable:")),
        ("os.memory.max", megabytes("MemTotal:")),
        ("os.memory.total", megabytes("MemTotal:")),
    ];
    let java = java.map(|key| (key, "<NA>".into()));
    [("host.name", name())].into_iter().chain(java).chain(others).collect()
}

pub fn open_files() -> u64 {
    // From Linux 6.2 the directory's size is the count, which saves listing it.
    match fs::metadata("/proc/self/fd").map_or(0, |directory| directory.len()) {
        0 => fs::read_dir("/proc/self/fd").map_or(0, Iterator::count) as u64,
        count => count,
    }
}

pub fn max_files() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

pub fn resident_bytes() -> u64 {
    bytes_in("/proc/self/status", "VmRSS:")
}

pub fn available_memory() -> u64 {
    bytes_in("/proc/meminfo", "MemAvailable:")
}

/// From a line such as `VmRSS: 4096 kB`.
fn bytes_in(file: &str, key: &str) -> u64 {
    let text = fs::read_to_string(file).unwrap_or_default();
    let line = text.lines().find_map(|line| line.strip_prefix(key)?.strip_suffix(" kB"));
    line.and_then(|kb| kb.trim().parse().ok()).unwrap_or(0u64) << 10
}

/// Of the files directly in it.
pub fn directory_size(directory: &Path) -> u64 {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.flat_map(|entry| entry.metadata()).map(|file| file.len()).sum()
}

/// The kernel counts each thread's CPU time anyway, so showing the load costs the threads nothing.
pub struct Workers(Vec<(String, PathBuf)>);

impl Workers {
    pub fn find() -> Workers {
        let threads = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
        let workers = threads.filter_map(|thread| {
            let name = fs::read_to_string(thread.path().join("comm")).ok()?;
            let is_worker = WORKERS.iter().any(|start| name.starts_with(start));
            is_worker.then(|| (name.trim().into(), thread.path().join("stat")))
        });
        Workers(workers.collect())
    }

    pub fn cpu_times(&self) -> BTreeMap<String, Duration> {
        let times = self.0.iter().filter_map(|(name, file)| {
            let stat = fs::read_to_string(file).ok()?;
            // User and system time, in hundredths of a second on every architecture.
            let ticks = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
            let ticks: u64 = ticks.flat_map(str::parse::<u64>).sum();
            Some((name.clone(), Duration::from_millis(10 * ticks)))
        });
        times.collect()
    }
}
