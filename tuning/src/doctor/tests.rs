//! Hosts that this machine is not, made of files like the kernel's.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::time::Duration;

use tempfile::TempDir;

use super::cpus::Topology;
use super::disks::Volume;
use super::*;

struct Machine {
    root: TempDir,
    cpus: usize,
}

impl Machine {
    /// Numbered as on x86: the first thread of every core, node by node, and then the second.
    fn new(nodes: usize, cores_per_node: usize, threads: usize) -> Machine {
        let cores = nodes * cores_per_node;
        let machine = Machine { root: tempfile::tempdir().unwrap(), cpus: cores * threads };
        for cpu in 0..machine.cpus {
            let (dir, core) = (format!("sys/devices/system/cpu/cpu{cpu}"), cpu % cores);
            let siblings: Vec<String> =
                (0..threads).map(|n| (core + n * cores).to_string()).collect();
            machine.write(&format!("{dir}/topology/thread_siblings_list"), &siblings.join(","));
            machine.write(&format!("{dir}/node{}", core / cores_per_node), "");
        }
        machine
    }

    fn place(&self, path: &str) -> PathBuf {
        let path = self.root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn write(&self, path: &str, text: &str) {
        fs::write(self.place(path), format!("{text}\n")).unwrap();
    }

    /// Makes `sys/devices/PATH`, and its link in `sys/class/CLASS`.
    fn device(&self, class: &str, path: &str) {
        self.write(&format!("sys/devices/{path}/uevent"), "");
        let link = self.place(&format!("sys/class/{class}/{}", path.rsplit('/').next().unwrap()));
        symlink(self.place(&format!("sys/devices/{path}")), link).unwrap();
    }

    fn kernel(&self) -> Kernel {
        Kernel::at(self.root.path())
    }

    fn host(&self) -> Host {
        Host { allowed_cpus: (0..self.cpus).collect(), parallelism: self.cpus }
    }

    fn topology(&self) -> Topology {
        Topology::read(&self.kernel(), self.host(), &["nvme0n1".into()])
    }
}

/// Two nodes of 8 cores with 2 threads. The disk is on node 1, and the card interrupts CPUs 8 and 9.
fn two_sockets() -> Machine {
    let machine = Machine::new(2, 8, 2);
    machine.device("block", "pci1/slot1/nvme/nvme0/nvme0n1");
    machine.write("sys/devices/pci1/slot1/numa_node", "1");
    machine.device("net", "pci1/slot2/net/eth0");
    for (irq, cpu) in [(70, "8"), (71, "9"), (72, "8")] {
        machine.write(&format!("sys/devices/pci1/slot2/msi_irqs/{irq}"), "msix");
        machine.write(&format!("proc/irq/{irq}/effective_affinity_list"), cpu);
    }
    machine
}

#[track_caller]
fn assert_advises(finding: &Finding, part: &str) {
    assert!(finding.verdict == Verdict::Advice && finding.text.contains(part), "{finding:?}");
}

#[test]
fn the_suggested_layout_is_near_the_disk_and_passes_every_check() {
    let topology = two_sockets().topology();
    let cores = placement::suggest(&topology).unwrap();
    let expected = "cores.pipeline=10\ncores.connections=8-9,11-15,24\ncores.background=0\n";
    assert_eq!(cores.to_string(), expected);
    let findings = placement::check(&topology, &cores, Some(&cores));
    assert!(findings.iter().all(|finding| finding.verdict == Verdict::Fine), "{findings:?}");
}

#[test]
fn a_suggestion_never_gives_one_cpu_two_threads() {
    for (nodes, cores, threads) in
        [(1, 4, 1), (1, 2, 2), (1, 3, 2), (2, 2, 1), (4, 1, 1), (1, 64, 1)]
    {
        let machine = Machine::new(nodes, cores, threads);
        let request = placement::suggest(&machine.topology()).unwrap();
        assert!((2..=8).contains(&request.connections.len()), "{request}");
        let mut all = request.connections.clone();
        all.extend([request.pipeline.unwrap(), request.background.unwrap()]);
        all.sort();
        assert!(all.is_sorted_by(|a, b| a < b), "{request}");
    }
}

#[test]
fn small_and_shared_hosts_are_left_unpinned() {
    assert_eq!(placement::suggest(&Machine::new(1, 3, 1).topology()), None);
    let mut shared = two_sockets().topology();
    shared.host.parallelism = 8;
    assert_eq!(placement::suggest(&shared), None);
}

#[test]
fn a_poor_layout_is_told_why() {
    let topology = two_sockets().topology();
    let check = |pipeline, connections: &[usize]| {
        let request = CoreRequest { pipeline, connections: connections.into(), background: None };
        placement::check(&topology, &request, None)
    };
    assert_advises(&check(Some(10), &[11, 26])[0], "CPU 26 is on the pipeline's core");
    assert_eq!(check(Some(32), &[])[0].verdict, Verdict::Failure);
    assert_advises(&check(None, &[])[1], "span nodes 0-1");
    assert_advises(&check(Some(1), &[2, 3])[1], "disk is on node 1");
    assert_advises(&check(Some(8), &[10, 11])[2], "for irq in 70 72; do echo 9-15,25-31 >");
}

#[test]
fn slow_governors_are_listed() {
    let machine = Machine::new(1, 3, 1);
    assert_eq!(cpus::governor(&machine.kernel(), &machine.host()).verdict, Verdict::Fine);
    for (cpu, name) in ["performance", "powersave", "powersave"].iter().enumerate() {
        machine.write(&format!("sys/devices/system/cpu/cpu{cpu}/cpufreq/scaling_governor"), name);
    }
    assert_advises(&cpus::governor(&machine.kernel(), &machine.host()), "cpupower -c 1-2 ");
}

#[test]
fn swap_matters_only_where_there_is_some() {
    let machine = Machine::new(1, 1, 1);
    machine.write("proc/sys/vm/swappiness", "60");
    machine.write("proc/swaps", "Filename Type");
    assert_eq!(limits::swap(&machine.kernel()).verdict, Verdict::Fine);
    machine.write("proc/swaps", "Filename Type\n/swapfile file");
    assert_advises(&limits::swap(&machine.kernel()), "vm.swappiness=1");
    machine.write("proc/sys/net/core/somaxconn", "128");
    assert_advises(&limits::backlog(&machine.kernel()), "somaxconn=4096");
}

#[test]
fn a_shared_disk_is_found_under_partitions_and_lvm() {
    let machine = Machine::new(1, 1, 1);
    for path in ["pci/sda", "pci/sda/sda1", "pci/sda/sda2", "pci/sdb", "virtual/dm-0"] {
        machine.device("block", path);
    }
    for file in ["pci/sda/sda1/partition", "pci/sda/sda2/partition", "virtual/dm-0/slaves/sda2"] {
        machine.write(&format!("sys/devices/{file}"), "");
    }
    let on = |device, block| Volume {
        device,
        disks: disks::disks_under(&machine.kernel(), block),
        ..Volume::of(&machine.kernel(), "/".as_ref())
    };
    assert_advises(&disks::sharing(&on(1, "sda1"), &on(2, "dm-0")), "share sda,");
    assert_advises(&disks::sharing(&on(1, "unseen"), &on(1, "unseen")), "one file system");
    assert_eq!(disks::sharing(&on(1, "sdb"), &on(2, "dm-0")).verdict, Verdict::Fine);
}

#[test]
fn the_innermost_mount_decides_the_file_system() {
    let machine = Machine::new(1, 1, 1);
    let dir = machine.place("in memory/data");
    let place = dir.parent().unwrap().canonicalize().unwrap().display().to_string();
    let place = place.replace(' ', "\\040");
    machine.write("proc/self/mounts", &format!("none {place} tmpfs rw\n/dev/sda1 / ext4 rw"));
    assert_advises(&Volume::of(&machine.kernel(), &dir).check("dataDir"), "a reboot empties");
}

#[test]
fn flush_times_are_judged_by_their_median_and_their_worst() {
    let judge = |usual, worst| {
        let times = [usual; 199].into_iter().chain([worst]).map(Duration::from_micros);
        flush::judge(times.collect())
    };
    assert_eq!(judge(100, 9000).verdict, Verdict::Fine);
    assert_advises(&judge(8000, 9000), "median 8.0ms");
    assert_advises(&judge(100, 400_000), "stalls");
}
