//! One product's servers, loaded and warmed once, taking their turns at the workloads of a group.

use std::time::Duration;

use anyhow::Result;

use super::cluster::Cluster;
use super::lab::Lab;
use super::report::Sample;
use super::{Options, Product, failover, footprint, stress};
use crate::load::{self, Outcome, Plan, Tree, with_session};
use crate::workload::{Group, Kind, MILLION, Operation, STANDARD, Shape};

/// Zabra compiles nothing as it runs, so it needs only to fault its memory in.
const ZABRA_WARMUP: Duration = Duration::from_secs(2);
const SECOND: Duration = Duration::from_secs(1);

pub struct Contestant<'a> {
    options: &'a Options,
    group: Group,
    cluster: Cluster<'a>,
    tree: Option<Tree>,
    is_warm: bool,
    is_paused: bool,
}

impl<'a> Contestant<'a> {
    pub fn start(lab: &'a Lab, product: Product, group: Group) -> Result<Contestant<'a>> {
        let (options, cluster) = (lab.options, Cluster::start(lab, product, group)?);
        Ok(Contestant { options, group, cluster, tree: None, is_warm: false, is_paused: false })
    }

    pub fn log_tails(&self) -> String {
        self.cluster.log_tails()
    }

    /// Measures once. `is_first` says that the servers have not met this workload before.
    pub fn take_turn(&mut self, kind: Kind, is_first: bool) -> Result<Sample> {
        if self.is_paused {
            self.cluster.resume()?;
        }
        self.cluster.await_service()?;
        let sample = self.measure(kind, is_first)?;
        if self.options.only.is_none() {
            self.step_aside()?;
        }
        Ok(sample)
    }

    /// Leaves the CPUs and the disk to the other product.
    fn step_aside(&mut self) -> Result<()> {
        // Members with their usual timeouts would take a pause for a failure, and elect.
        self.is_paused = match self.group {
            Group::Failover | Group::EnsembleStress => false,
            Group::Ensemble => self.cluster.product == Product::Stock,
            _ => true,
        };
        if self.is_paused { self.cluster.pause() } else { self.cluster.await_rest() }?;
        self.cluster.write_out()
    }

    fn measure(&mut self, kind: Kind, is_first: bool) -> Result<Sample> {
        match kind {
            Kind::Throughput(operation, shape) => {
                let outcome = self.time(operation, shape, is_first)?;
                Ok(Sample::of_load(outcome.per_second, outcome))
            }
            Kind::Latency(operation, shape) => {
                let outcome = self.time(operation, shape, is_first)?;
                Ok(Sample::of_load(outcome.latency_us.p50, outcome))
            }
            Kind::IdleMemory => footprint::memory(&self.cluster, SECOND),
            Kind::LoadedMemory => {
                self.load(Operation::Scan, MILLION, Duration::ZERO, Duration::MAX)?;
                footprint::memory(&self.cluster, 5 * SECOND)
            }
            Kind::Restart => {
                let tree = plant(&mut self.tree, &self.cluster, MILLION)?;
                if is_first {
                    footprint::prepare_restart(&mut self.cluster, tree)?;
                }
                footprint::restart(&mut self.cluster, tree)
            }
            Kind::Failover(signal) => failover::measure(&mut self.cluster, signal),
            Kind::Stress(kind) => stress::measure(&mut self.cluster, kind),
        }
    }

    fn time(&mut self, operation: Operation, shape: Shape, is_first: bool) -> Result<Outcome> {
        let usual = if self.group == Group::Operations { SECOND } else { 5 * SECOND };
        let duration = self.options.seconds.unwrap_or(usual);
        let warmup = self.warmup();
        if !self.is_warm && !warmup.is_zero() {
            // Plain requests on the tree that is needed anyway, unless its values are unusual.
            let shape = Shape { nodes: shape.nodes.max(STANDARD.connections), ..STANDARD };
            self.load(Operation::Mix(50), shape, Duration::ZERO, warmup)?;
        }
        self.is_warm = true;
        // A new workload takes new paths through the code, which a JVM must compile.
        let settling = if is_first { (warmup / 5).min(2 * duration) } else { Duration::ZERO };
        self.load(operation, shape, settling.max(duration / 10).min(4 * SECOND), duration)
    }

    fn warmup(&self) -> Duration {
        let usual = if self.group == Group::Ensemble { 21 * SECOND } else { 16 * SECOND };
        let warmup = self.options.warmup.unwrap_or(usual);
        if self.cluster.product == Product::Zabra { warmup.min(ZABRA_WARMUP) } else { warmup }
    }

    fn load(
        &mut self,
        operation: Operation,
        shape: Shape,
        lead_in: Duration,
        duration: Duration,
    ) -> Result<Outcome> {
        let tree = plant(&mut self.tree, &self.cluster, shape)?;
        let plan = Plan { operation, shape, rate: None, lead_in, duration };
        load::run(&self.cluster.hosts(), tree, &plan, &self.cluster)
    }
}

/// The tree that `shape` calls for. The one before it is kept if it fits, and otherwise removed.
fn plant<'t>(slot: &'t mut Option<Tree>, cluster: &Cluster, shape: Shape) -> Result<&'t mut Tree> {
    let host = cluster.hosts()[0];
    if let Some(unfit) = slot.take_if(|tree| !tree.fits(shape)) {
        with_session(host, |client| unfit.remove(client))?;
    }
    if let Some(tree) = slot {
        return Ok(tree);
    }
    eprintln!("creating {} nodes on {}", shape.nodes, cluster.product.name());
    let tree = Tree::new("/bench", shape);
    with_session(host, |client| client.create(&tree.root).and_then(|()| tree.plant(client)))?;
    Ok(slot.insert(tree))
}
