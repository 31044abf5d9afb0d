//! The CPUs that a server may use: their cores, nodes, interrupts and speed.

use super::{Finding, Kernel};
use crate::Host;
use crate::layout::cpu_list;

pub struct Topology {
    pub host: Host,
    /// One for each of the host's allowed CPUs.
    pub cpus: Vec<Cpu>,
    /// The NUMA node of the log's disk, if the kernel knows it.
    pub log_node: Option<usize>,
}

pub struct Cpu {
    pub id: usize,
    /// The lowest CPU among those that are threads of the same core.
    pub core: usize,
    pub node: usize,
    /// The interrupts of network cards that it serves.
    pub network_irqs: Vec<usize>,
}

impl Topology {
    pub fn read(kernel: &Kernel, host: Host, log_disks: &[String]) -> Topology {
        let irqs = network_irqs(kernel);
        let cpu = |&id: &usize| {
            let dir = format!("sys/devices/system/cpu/cpu{id}");
            let node = kernel.names(&dir).iter().find_map(|n| n.strip_prefix("node")?.parse().ok());
            let threads = kernel.cpus(format!("{dir}/topology/thread_siblings_list"));
            let own = irqs.iter().filter(|(_, cpus)| cpus.contains(&id));
            Cpu {
                id,
                core: threads.into_iter().min().unwrap_or(id),
                node: node.unwrap_or(0),
                network_irqs: own.map(|(irq, _)| *irq).collect(),
            }
        };
        let node_of =
            |disk| kernel.number(kernel.attribute(format!("sys/class/block/{disk}"), "numa_node")?);
        let cpus = host.allowed_cpus.iter().map(cpu).collect();
        Topology { host, cpus, log_node: log_disks.iter().find_map(node_of) }
    }

    pub fn cpu(&self, id: usize) -> Option<&Cpu> {
        self.cpus.iter().find(|cpu| cpu.id == id)
    }
}

/// Each with the CPUs on which it arrives.
fn network_irqs(kernel: &Kernel) -> Vec<(usize, Vec<usize>)> {
    let cards = kernel.names("sys/class/net").into_iter();
    let lists =
        cards.filter_map(|card| kernel.attribute(format!("sys/class/net/{card}"), "msi_irqs"));
    let mut irqs: Vec<usize> =
        lists.flat_map(|list| kernel.names(list)).filter_map(|irq| irq.parse().ok()).collect();
    irqs.sort();
    irqs.dedup();
    let cpus = |irq| kernel.cpus(format!("proc/irq/{irq}/effective_affinity_list"));
    irqs.into_iter().map(|irq| (irq, cpus(irq))).collect()
}

pub fn governor(kernel: &Kernel, host: &Host) -> Finding {
    let of = |&cpu: &usize| {
        let file = format!("sys/devices/system/cpu/cpu{cpu}/cpufreq/scaling_governor");
        Some((cpu, kernel.text(file)?))
    };
    let all: Vec<(usize, String)> = host.allowed_cpus.iter().filter_map(of).collect();
    let (slow, names): (Vec<usize>, Vec<String>) =
        all.iter().filter(|(_, name)| name != "performance").cloned().unzip();
    let Some(name) = names.first() else {
        let seen = if all.is_empty() { "none: the speed is not set here" } else { "performance" };
        return Finding::fine("governor", seen);
    };
    let cpus = cpu_list(&slow);
    let text = format!(
        "{name} on CPUs {cpus}, which slows the first requests after a pause. Run \
         `cpupower -c {cpus} frequency-set -g performance`."
    );
    Finding::advice("governor", text)
}
