//! One product's servers, loaded and warmed once, taking their turns at the workloads of a group.

use std::time::Duration;

use anyhow::Result;

use super::cluster::Cluster;
use super::lab::Lab;
use super::{Options, Product, failover, footprint, stress};
use crate::contest;
use crate::load::{self, Outcome, Plan, Tree, with_session};
use crate::report::Sample;
use crate::workload::{Contest, Group, Kind, MILLION, Offer, Operation, STANDARD, Shape};

/// Zabra compiles nothing as it runs, so it needs only to fault its memory in.
const ZABRA_WARMUP: Duration = Duration::from_secs(2);
const SECOND: Duration = Duration::from_secs(1);

/// One measurement.
#[derive(Clone, Copy)]
pub struct Turn {
    pub kind: Kind,
    /// For the workloads that have a fixed one.
    pub rate: Option<u64>,
    /// Whether the servers have yet to meet this workload.
    pub is_first: bool,
}

pub struct Contestant<'a> {
    options: &'a Options,
    group: Group,
    cluster: Cluster<'a>,
    trees: Vec<Tree>,
    is_warm: bool,
    is_paused: bool,
}

impl<'a> Contestant<'a> {
    pub fn start(
        lab: &'a Lab,
        product: Product,
        group: Group,
        cpus: usize,
    ) -> Result<Contestant<'a>> {
        let (options, cluster) = (lab.options, Cluster::start(lab, product, group, cpus)?);
        Ok(Contestant {
            options,
            group,
            cluster,
            trees: Vec::new(),
            is_warm: false,
            is_paused: false,
        })
    }

    pub fn log_tails(&self) -> String {
        self.cluster.log_tails()
    }

    pub fn take_turn(&mut self, turn: Turn) -> Result<Sample> {
        if self.is_paused {
            self.cluster.resume()?;
        }
        self.cluster.await_service()?;
        let sample = self.measure(turn)?;
        if self.options.only.is_none() {
            self.step_aside()?;
        }
        Ok(sample)
    }

    /// Leaves the CPUs and the disk to the other product.
    fn step_aside(&mut self) -> Result<()> {
        // Members with their usual timeouts would take a pause for a failure, and elect.
        let is_patient = self.cluster.product != Product::Zabra && !self.group.needs_timeouts();
        self.is_paused = self.group.members() == 1 || is_patient;
        if self.is_paused { self.cluster.pause() } else { self.cluster.await_rest() }?;
        self.cluster.write_out()
    }

    fn measure(&mut self, Turn { kind, rate, is_first }: Turn) -> Result<Sample> {
        match kind {
            Kind::Throughput(operation, shape) => {
                let plan = self.plan(operation, shape.nodes, is_first)?;
                self.load(shape, plan).map(|outcome| Sample::of_load(outcome.per_second, outcome))
            }
            Kind::Latency(operation, shape) => {
                let plan = self.plan(operation, shape.nodes, is_first)?;
                self.load(shape, plan)
                    .map(|outcome| Sample::of_load(outcome.latency_us.p50, outcome))
            }
            Kind::Tail(Offer { catches_up, .. }) => {
                let plan =
                    Plan { rate, ..self.plan(Operation::Mix(70), STANDARD.nodes, is_first)? };
                let outcome = if catches_up {
                    self.load_during_catch_up(plan)
                } else {
                    self.load(STANDARD, plan)
                }?;
                Ok(Sample::of_load(outcome.latency_us.p99, outcome))
            }
            Kind::Contest(contest) => {
                let Plan { lead_in, duration, .. } =
                    self.plan(Operation::Mix(70), STANDARD.nodes, is_first)?;
                let outcome = contest::run(
                    contest,
                    &self.cluster.hosts(),
                    [lead_in, duration],
                    &self.cluster,
                )?;
                let value = if contest == Contest::Fanout {
                    outcome.latency_us.p50
                } else {
                    outcome.per_second
                };
                Ok(Sample::of_load(value, outcome))
            }
            Kind::IdleMemory => footprint::memory(&self.cluster, SECOND),
            Kind::LoadedMemory => {
                let (operation, lead_in, duration) =
                    (Operation::Scan, Duration::ZERO, Duration::MAX);
                self.load(MILLION, Plan { operation, rate: None, lead_in, duration })?;
                footprint::memory(&self.cluster, 5 * SECOND)
            }
            Kind::Restart => {
                self.plant(MILLION)?;
                if is_first {
                    footprint::prepare_restart(&mut self.cluster, &self.trees[0])?;
                }
                footprint::restart(&mut self.cluster, &self.trees[0])
            }
            Kind::Failover(signal) => failover::measure(&mut self.cluster, signal),
            Kind::Stress(kind) => stress::measure(&mut self.cluster, kind),
        }
    }

    /// Warms the servers if they are not, and plans a run.
    fn plan(&mut self, operation: Operation, nodes: u32, is_first: bool) -> Result<Plan> {
        let usual = if self.group == Group::Operations { SECOND } else { 5 * SECOND };
        let (duration, warmup) = (self.options.seconds.unwrap_or(usual), self.warmup());
        let plan = Plan { operation, rate: None, lead_in: Duration::ZERO, duration };
        if !std::mem::replace(&mut self.is_warm, true) && !warmup.is_zero() {
            // Plain requests on the tree that is needed anyway, unless its values are unusual.
            let shape = Shape { nodes: nodes.max(STANDARD.connections), ..STANDARD };
            self.load(shape, Plan { operation: Operation::Mix(50), duration: warmup, ..plan })?;
        }
        // A new workload takes new paths through the code, which a JVM must compile.
        let settling = if is_first { (warmup / 5).min(2 * duration) } else { Duration::ZERO };
        Ok(Plan { lead_in: settling.max(duration / 10).min(4 * SECOND), ..plan })
    }

    fn warmup(&self) -> Duration {
        let usual = if self.group.members() > 1 { 21 * SECOND } else { 16 * SECOND };
        let warmup = self.options.warmup.unwrap_or(usual);
        if self.cluster.product == Product::Zabra { warmup.min(ZABRA_WARMUP) } else { warmup }
    }

    fn load(&mut self, shape: Shape, plan: Plan) -> Result<Outcome> {
        self.plant(shape)?;
        load::run(&self.cluster.hosts(), &mut self.trees, &plan, &self.cluster)
    }

    /// The other members take `plan` while the first, a follower, fetches what it has missed.
    fn load_during_catch_up(&mut self, plan: Plan) -> Result<Outcome> {
        let others = &self.cluster.hosts()[1..];
        self.plant(STANDARD)?;
        self.cluster.members[0].process.kill();
        // The same number of writes for every product.
        let missed = Plan { operation: Operation::Mix(0), duration: 4 * SECOND, ..plan };
        load::run(others, &mut self.trees, &Plan { lead_in: Duration::ZERO, ..missed }, &())?;
        self.cluster.restart(0)?;
        let outcome =
            load::run(others, &mut self.trees, &Plan { lead_in: Duration::ZERO, ..plan }, &());
        self.cluster.await_service().and(outcome)
    }

    /// Has the trees that `shape` calls for. Those before them are kept if they fit.
    fn plant(&mut self, shape: Shape) -> Result<()> {
        let (host, wanted) =
            (self.cluster.hosts()[0], load::forest("/bench", shape, self.options.threads)?);
        if self.trees.len() == wanted.len()
            && self.trees.iter().zip(&wanted).all(|(ours, new)| ours.fits(new))
        {
            self.trees.iter_mut().zip(wanted).for_each(|(ours, new)| ours.shape = new.shape);
            return Ok(());
        }
        eprintln!("creating {} nodes on {}", shape.nodes, self.cluster.product.name());
        let unfit = std::mem::replace(&mut self.trees, wanted);
        with_session(host, |client| {
            unfit.iter().try_for_each(|tree| tree.remove(client))?;
            self.trees.iter().try_for_each(|tree| tree.plant(client))
        })
    }
}
