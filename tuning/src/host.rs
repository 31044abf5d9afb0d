//! What the machine grants this process.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity};

/// The CPUs that this process may use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// The affinity mask, in ascending order.
    pub allowed_cpus: Vec<usize>,
    /// How many threads can run at once: the mask's size, or the cgroup's quota if that is less.
    pub parallelism: usize,
}

impl Host {
    /// Call this before pinning, since it reads the calling thread's mask.
    pub fn detect() -> Host {
        // The standard library knows the quotas of both cgroup versions.
        let parallelism = std::thread::available_parallelism().map_or(1, usize::from);
        let allowed_cpus = match sched_getaffinity(None) {
            Ok(mask) => (0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu)).collect(),
            Err(_) => (0..parallelism).collect(),
        };
        Host { allowed_cpus, parallelism }
    }
}

/// Raises the soft limit on open files to the hard one, as the JVM does for ZooKeeper.
pub fn raise_file_limit() {
    let hard = getrlimit(Resource::Nofile).maximum;
    // A sandbox may forbid the call, and the server then works within the limit that it has.
    _ = setrlimit(Resource::Nofile, Rlimit { current: hard, maximum: hard });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrowed_mask_is_seen() {
        let cpu = *Host::detect().allowed_cpus.last().unwrap();
        let narrowed = std::thread::spawn(move || {
            let mut mask = CpuSet::new();
            mask.set(cpu);
            rustix::thread::sched_setaffinity(None, &mask).unwrap();
            Host::detect()
        });
        assert_eq!(narrowed.join().unwrap(), Host { allowed_cpus: vec![cpu], parallelism: 1 });
    }

    #[test]
    fn the_file_limit_rises_to_the_hard_one() {
        let hard = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: Some(256), maximum: hard }).unwrap();
        raise_file_limit();
        assert_eq!(getrlimit(Resource::Nofile).current, hard);
    }
}
