//! The load generator: one measured run against servers that hold some [`Tree`]s.

mod check;
mod driver;
mod fixture;
mod framer;
mod outcome;
mod schedule;
mod script;
mod tally;
mod tree;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::client::Client;
use crate::host::Host;
use crate::workload::{Operation, Shape};
use driver::Driver;
pub use outcome::{Observer, Outcome, Stopwatch, time_of_ticks, with_latencies};
use script::Share;
pub use script::set_data;
pub use tally::Tally;
pub use tree::Tree;

#[derive(Clone, Copy)]
pub struct Plan {
    pub operation: Operation,
    /// Requests a second over all connections. Without one, each reply releases the next request.
    pub rate: Option<u64>,
    /// Load that is checked but not measured.
    pub lead_in: Duration,
    pub duration: Duration,
}

/// A tree for each of the generator's threads, which then share nothing. None is planted yet.
pub fn forest(root: &str, shape: Shape, threads: u32) -> Result<Vec<Tree>> {
    ensure!(shape.nodes >= shape.connections, "each connection needs a node: raise --nodes");
    let threads = threads.min(shape.connections);
    let tree = |index| {
        let share = |total| Share { index, connections: threads }.below(total).len() as u32;
        let shape =
            Shape { connections: share(shape.connections), nodes: share(shape.nodes), ..shape };
        Tree::new(&if index == 0 { root.into() } else { format!("{root}-{index}") }, shape)
    };
    Ok((0..threads).map(tree).collect())
}

pub fn run(
    hosts: &[Host],
    trees: &mut [Tree],
    plan: &Plan,
    observer: &impl Observer,
) -> Result<Outcome> {
    for tree in &*trees {
        with_session(hosts[0], |client| fixture::prepare_server(client, plan.operation, tree))?;
    }
    let driven = drive(hosts, trees, plan, observer);
    let cleared = trees.iter().enumerate().try_for_each(|(index, tree)| {
        let acknowledged = driven.as_ref().ok().map(|(_, checked)| checked[index]);
        with_session(hosts[0], |client| fixture::clear(client, plan.operation, tree, acknowledged))
    });
    driven.and_then(|(outcome, _)| cleared.map(|()| outcome))
}

/// Each step has its own session, because an idle one would expire during a long run.
pub fn with_session<T>(host: Host, work: impl FnOnce(&mut Client) -> Result<T>) -> Result<T> {
    let mut client = Client::connect(host)?;
    let result = work(&mut client)?;
    client.close()?;
    Ok(result)
}

/// Reads one node and checks it.
pub fn verify_node(client: &mut Client, tree: &Tree, key: u32) -> Result<()> {
    let mut path = tree.node_path();
    let mut reply = client.call(script::get_data(path.of(key)))?;
    Ok(check::check_data(&mut reply, tree.read(key), tree)?)
}

/// Also returns how many replies each tree's thread checked.
fn drive(
    hosts: &[Host],
    trees: &mut [Tree],
    plan: &Plan,
    observer: &impl Observer,
) -> Result<(Outcome, Vec<u64>)> {
    let mut hosts = hosts.iter().copied().cycle();
    let sessions = trees.iter().map(|tree| open_sessions(&mut hosts, tree, plan.operation));
    let mut sessions = sessions.collect::<Result<Vec<_>>>()?;
    let plan = &Plan { rate: plan.rate.map(|rate| rate.div_ceil(trees.len() as u64)), ..*plan };
    let answered = &AtomicU64::new(0);
    let mut shares = sessions.iter_mut().zip(trees);
    let (first_sessions, first_tree) = shares.next().context("there is no tree")?;

    // The first thread is this one, and times them all.
    let runs = thread::scope(|scope| {
        let work = |(sessions, tree)| {
            scope.spawn(move || measure(Driver::new(sessions, plan, tree)?, plan, answered, &()))
        };
        let others: Vec<_> =
            shares.map(|(sessions, tree)| work((&mut sessions[..], tree))).collect();
        let first = Driver::new(first_sessions, plan, first_tree)
            .and_then(|driver| measure(driver, plan, answered, observer));
        let others = others.into_iter().map(|other| other.join().expect("a generator panicked"));
        std::iter::once(first).chain(others).collect::<Result<Vec<_>>>()
    })?;
    sessions.into_iter().flatten().try_for_each(Client::close)?;

    let checked: Vec<_> = runs.iter().map(|(run, _)| run.checked).collect();
    let mut outcome = Outcome {
        requests: runs.iter().map(|(run, _)| run.requests).sum(),
        per_second: runs.iter().map(|(run, _)| run.per_second).sum(),
        unsent: runs.iter().map(|(run, _)| run.unsent).sum(),
        checked: checked.iter().sum(),
        ..runs[0].0.clone()
    };
    let first_share = runs[0].0.per_second / outcome.per_second;
    outcome.nanoseconds_per_request.values_mut().for_each(|time| *time *= first_share);
    let mut tally = Tally::new();
    runs.into_iter().for_each(|(_, part)| tally.merge(part));
    Ok((with_latencies(outcome, tally)?, checked))
}

impl Observer for () {}

fn open_sessions(
    hosts: &mut impl Iterator<Item = Host>,
    tree: &Tree,
    operation: Operation,
) -> Result<Vec<Client>> {
    let connections = tree.shape.connections;
    let open = |(index, host)| {
        let mut client = Client::connect(host).with_context(|| {
            format!("connection {index} of {connections} (does maxClientCnxns allow so many?)")
        })?;
        fixture::prepare_session(&mut client, operation, Share { index, connections }, tree)?;
        Ok(client)
    };
    (0..connections).zip(hosts).map(open).collect()
}

/// `answered` counts the replies of all threads.
fn measure(
    mut driver: Driver,
    plan: &Plan,
    answered: &AtomicU64,
    observer: &impl Observer,
) -> Result<(Outcome, Tally)> {
    run_for(&mut driver, plan.lead_in, answered, observer)?;
    driver.tally = Tally::new();
    let (stopwatch, epoch) = (Stopwatch::start(observer), driver.epoch());
    run_for(&mut driver, plan.duration, answered, observer)?;
    let outcome = stopwatch.stop(observer, driver.tally.count());

    // The last replies add to the latencies, or a stall at the very end would go unseen.
    driver.drain()?;
    let (elections, unsent, checked) = (driver.epoch() - epoch, driver.backlog(), driver.answered);
    Ok((Outcome { elections, unsent, checked, ..outcome }, driver.tally))
}

fn run_for(
    driver: &mut Driver,
    duration: Duration,
    answered: &AtomicU64,
    observer: &impl Observer,
) -> Result<()> {
    let end = driver.elapsed().saturating_add(duration);
    while driver.elapsed() < end && !driver.is_finished() {
        let (start, own, all) = (driver.elapsed(), driver.answered, answered.load(Relaxed));
        driver.run_until(end.min(start + Duration::from_secs(1)))?;
        answered.fetch_add(driver.answered - own, Relaxed);
        let seconds = (driver.elapsed() - start).as_secs_f64();
        observer.progress(driver.elapsed(), (answered.load(Relaxed) - all) as f64 / seconds);
    }
    Ok(())
}
