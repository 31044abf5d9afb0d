//! Which CPU suits which thread.

use std::collections::BTreeSet;

use super::Finding;
use super::cpus::{Cpu, Topology};
use crate::layout::{automatic_connection_threads, cpu_list};
use crate::{CoreRequest, Layout};

/// With fewer, some threads must share a CPU, and the scheduler knows best which.
const MIN_CPUS_TO_PIN: usize = 4;

/// `None` also under a CPU quota, which means that others use the same CPUs.
pub fn suggest(topology: &Topology) -> Option<CoreRequest> {
    let Topology { host, cpus, log_node } = topology;
    if cpus.len() < MIN_CPUS_TO_PIN || host.parallelism < cpus.len() {
        return None;
    }
    // The kernel does its own chores on the first CPU.
    let (background, others) = cpus.split_first()?;
    let node = log_node.unwrap_or(background.node);
    let pipeline = others.iter().min_by_key(|cpu| {
        (cpu.node != node, cpu.core == background.core, !cpu.network_irqs.is_empty())
    })?;

    let slows_pipeline = |cpu: &Cpu| cpu.node != pipeline.node || cpu.core == pipeline.core;
    let mut rest: Vec<&Cpu> = others.iter().filter(|cpu| cpu.id != pipeline.id).collect();
    rest.sort_by_key(|cpu| (slows_pipeline(cpu), cpu.id != cpu.core, cpu.core == background.core));
    // Fewer than two would serve no more reads than the pipeline's own thread.
    let good = rest.iter().filter(|cpu| !slows_pipeline(cpu)).count().max(2);
    let count = good.min(automatic_connection_threads(host.parallelism));
    let mut connections: Vec<usize> = rest.iter().take(count).map(|cpu| cpu.id).collect();
    connections.sort();
    Some(CoreRequest { pipeline: Some(pipeline.id), connections, background: Some(background.id) })
}

/// Judges the `cores.*` keys that are set.
pub fn check(
    topology: &Topology,
    request: &CoreRequest,
    suggested: Option<&CoreRequest>,
) -> Vec<Finding> {
    let pipeline = request.pipeline.and_then(|id| topology.cpu(id));
    // Interrupts have to move whichever CPU is chosen, so that advice need not wait for the choice.
    let intended = pipeline.or_else(|| topology.cpu(suggested?.pipeline?));
    vec![threads(topology, request), numa(topology, request), interrupts(topology, intended)]
}

fn threads(topology: &Topology, request: &CoreRequest) -> Finding {
    let Topology { host, .. } = topology;
    let layout = match Layout::plan(request, host) {
        Ok(layout) => layout,
        Err(error) => return Finding::failure("CPUs", error),
    };
    let mut seen = format!("CPUs {}", cpu_list(&host.allowed_cpus));
    if host.parallelism < host.allowed_cpus.len() {
        seen += &format!(" with a quota of {}", host.parallelism);
    }
    seen += &match layout.connections.len() {
        0 => ": one thread for the pipeline and the connections".into(),
        count => format!(": the pipeline's thread, and {count} for connections"),
    };
    let core = |id: &usize| topology.cpu(*id).map(|cpu| cpu.core);
    let mut others = request.connections.iter().chain(&request.background);
    match request.pipeline.and_then(|own| others.find(|other| core(other) == core(&own))) {
        Some(other) => {
            let trouble = "is on the pipeline's core, and every write passes through that";
            Finding::advice("CPUs", format!("{seen}. CPU {other} {trouble}: leave it free."))
        }
        None => Finding::fine("CPUs", seen),
    }
}

fn numa(topology: &Topology, request: &CoreRequest) -> Finding {
    let is_pinned = request.pipeline.is_some() && !request.connections.is_empty();
    let is_used = |cpu: &&Cpu| {
        !is_pinned || request.pipeline == Some(cpu.id) || request.connections.contains(&cpu.id)
    };
    let nodes: BTreeSet<usize> = topology.cpus.iter().filter(is_used).map(|cpu| cpu.node).collect();
    let nodes = Vec::from_iter(nodes);
    let trouble = match (nodes.as_slice(), topology.log_node) {
        ([node], Some(disk)) if *node != disk => {
            format!("the threads run on node {node}, but the log's disk is on node {disk}")
        }
        ([node], _) => return Finding::fine("NUMA", format!("the threads run on node {node}")),
        _ => format!("the threads span nodes {}, and share one tree", cpu_list(&nodes)),
    };
    Finding::advice("NUMA", trouble + ". Keep them on the node of the log's disk with cores.*.")
}

fn interrupts(topology: &Topology, pipeline: Option<&Cpu>) -> Finding {
    const TOPIC: &str = "interrupts";
    let Some(Cpu { id, core, node, network_irqs }) = pipeline else {
        return Finding::fine(TOPIC, "left to the kernel, since the pipeline is not pinned");
    };
    let near = topology.cpus.iter().filter(|cpu| cpu.node == *node && cpu.core != *core);
    let near: Vec<usize> = near.map(|cpu| cpu.id).collect();
    if network_irqs.is_empty() || near.is_empty() {
        return Finding::fine(TOPIC, format!("none to move off the pipeline's CPU {id}"));
    }
    let irqs: Vec<String> = network_irqs.iter().map(usize::to_string).collect();
    let text = format!(
        "network cards interrupt the pipeline's CPU {id}. Run `for irq in {}; do echo {} > \
         /proc/irq/$irq/smp_affinity_list; done`, and set IRQBALANCE_BANNED_CPULIST={id} if \
         irqbalance runs.",
        irqs.join(" "),
        cpu_list(&near)
    );
    Finding::advice(TOPIC, text)
}
