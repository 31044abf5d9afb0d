//! The `cores.*` keys, checked against what the kernel says of each thread.

use std::collections::BTreeSet;
use std::fs;

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity};

use crate::harness::*;

/// The affinity of each thread whose name begins with `prefix`, in order of name.
fn affinities(server: &Server, prefix: &str) -> Vec<BTreeSet<usize>> {
    let mut threads = Vec::new();
    for task in fs::read_dir(format!("/proc/{}/task", server.pid().as_raw_pid())).unwrap().flatten()
    {
        // The kernel's io_uring workers come and go.
        let name = fs::read_to_string(task.path().join("comm")).unwrap_or_default();
        if name.starts_with(prefix) {
            let id = Pid::from_raw(task.file_name().to_str().unwrap().parse().unwrap());
            let mask = sched_getaffinity(id).unwrap();
            threads.push((name, (0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu)).collect()));
        }
    }
    threads.sort();
    threads.into_iter().map(|(_, cpus)| cpus).collect()
}

#[test]
fn each_thread_runs_where_its_key_says() {
    let mut server = Server::prepare(Cores::Four, "");
    let [a, b] = server.cpus;
    server.configure(&format!("cores.pipeline={b}\ncores.background={a}"));
    server.start();
    server.connect_four();

    for (name, cpus) in [
        ("pipeline", &[b][..]),
        ("connections-", &[a, b, a, b]),
        ("chores", &[a]),
        ("snapshots", &[a]),
    ] {
        let pinned: Vec<_> = cpus.iter().map(|&cpu| BTreeSet::from([cpu])).collect();
        assert_eq!(affinities(&server, name), pinned, "{name}");
    }
}

#[test]
fn without_keys_two_cpus_get_one_hot_thread_and_no_pinning() {
    let server = Server::standalone(Cores::OneThread, "");
    server.connect();
    assert_eq!(affinities(&server, "connections-"), []);
    for name in ["pipeline", "chores", "snapshots"] {
        assert_eq!(affinities(&server, name), [BTreeSet::from(server.cpus)], "{name}");
    }
}

#[test]
fn a_cpu_outside_the_affinity_mask_stops_the_start() {
    let mut server = Server::prepare(Cores::OneThread, "");
    let [allowed, other] = server.cpus;
    let other = if other == allowed { allowed + 1 } else { other };
    server.cpus = [allowed; 2];
    server.configure(&format!("cores.pipeline={other}"));
    let (code, output) = server.refused_start();
    assert_mentions(&output, &["cores.pipeline", &format!("CPU {other}")]);
    assert_eq!(code, 2);
}
