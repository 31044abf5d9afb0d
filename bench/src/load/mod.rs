//! The load generator: one measured run against servers that hold a [`Tree`].

mod check;
mod driver;
mod fixture;
mod framer;
mod schedule;
mod script;
mod tally;
mod tree;

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::time::{ClockId, clock_gettime};
use serde::Serialize;

use crate::client::Client;
use crate::workload::{Operation, Shape};
use driver::Driver;
use script::Share;
pub use script::set_data;
pub use tally::Latencies;
use tally::Tally;
pub use tree::Tree;

#[derive(Clone, Copy)]
pub struct Plan {
    pub operation: Operation,
    pub shape: Shape,
    /// Requests a second over all connections. Without one, each reply releases the next request.
    pub rate: Option<u64>,
    /// Load that is checked but not measured.
    pub lead_in: Duration,
    pub duration: Duration,
}

/// Follows a run from outside.
pub trait Observer {
    /// The CPU time that the servers have used, where that is known.
    fn server_cpu(&self) -> Option<Duration> {
        None
    }

    /// Called about once a second, with the rate of that second.
    fn progress(&self, _elapsed: Duration, _per_second: f64) {}
}

/// CPU use is in CPUs: 1.0 is one of them, always busy.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Outcome {
    pub seconds: f64,
    pub requests: u64,
    pub per_second: f64,
    pub latency_us: Latencies,
    pub generator_cpu: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_cpu: Option<f64>,
    /// How far the epoch in the replies advanced.
    pub elections: u32,
    /// At a fixed rate, the requests that were due and never sent.
    pub unsent: u64,
    /// All replies, also those before and after the measured time.
    pub checked: u64,
}

pub fn run(
    hosts: &[SocketAddr],
    tree: &mut Tree,
    plan: &Plan,
    observer: &impl Observer,
) -> Result<Outcome> {
    with_session(hosts[0], |client| fixture::prepare_server(client, plan.operation, tree))?;
    let outcome = drive(hosts, tree, plan, observer);
    let acknowledged = outcome.as_ref().ok().map(|outcome| outcome.checked);
    let cleared =
        with_session(hosts[0], |client| fixture::clear(client, plan.operation, tree, acknowledged));
    outcome.and_then(|outcome| cleared.map(|()| outcome))
}

/// Each step has its own session, because an idle one would expire during a long run.
pub fn with_session<T>(host: SocketAddr, work: impl FnOnce(&mut Client) -> Result<T>) -> Result<T> {
    let mut client = Client::connect(host)?;
    let result = work(&mut client)?;
    client.close()?;
    Ok(result)
}

/// Reads one node and checks it.
pub fn verify_node(client: &mut Client, tree: &Tree, key: u32) -> Result<()> {
    let mut path = tree::NumberedPath::under(&tree.parent());
    let mut reply = client.call(script::get_data(path.of(key)))?;
    Ok(check::check_data(&mut reply, tree.read(key), tree)?)
}

fn drive(
    hosts: &[SocketAddr],
    tree: &mut Tree,
    plan: &Plan,
    observer: &impl Observer,
) -> Result<Outcome> {
    let connections = plan.shape.connections;
    let open = |(index, &host)| {
        let mut client = Client::connect(host).with_context(|| {
            format!("connection {index} of {connections} (does maxClientCnxns allow so many?)")
        })?;
        fixture::prepare_session(&mut client, plan.operation, Share { index, connections }, tree)?;
        Ok(client)
    };
    let sessions: Vec<_> =
        (0..connections).zip(hosts.iter().cycle()).map(open).collect::<Result<_>>()?;
    let outcome = measure(Driver::new(&sessions, plan, tree)?, plan, observer)?;
    sessions.into_iter().try_for_each(Client::close)?;
    Ok(outcome)
}

fn measure(mut driver: Driver, plan: &Plan, observer: &impl Observer) -> Result<Outcome> {
    let own_cpu = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    run_for(&mut driver, plan.lead_in, observer)?;
    driver.tally = Tally::new();
    let (start, epoch) = (driver.elapsed(), driver.epoch());
    let (own_start, server_start) = (own_cpu(), observer.server_cpu());

    run_for(&mut driver, plan.duration, observer)?;
    let (seconds, requests) = ((driver.elapsed() - start).as_secs_f64(), driver.tally.count());
    let share = |start: Duration, end: Duration| end.saturating_sub(start).as_secs_f64() / seconds;
    let generator_cpu = share(own_start, own_cpu());
    let server_cpu = server_start.zip(observer.server_cpu()).map(|(start, end)| share(start, end));

    // The last replies add to the latencies, or a stall at the very end would go unseen.
    driver.drain()?;
    ensure!(requests > 0, "no reply came in the measured {seconds:.1} s");
    Ok(Outcome {
        seconds,
        requests,
        per_second: requests as f64 / seconds,
        latency_us: driver.tally.latencies(),
        generator_cpu,
        server_cpu,
        elections: driver.epoch() - epoch,
        unsent: driver.backlog(),
        checked: driver.answered,
    })
}

fn run_for(driver: &mut Driver, duration: Duration, observer: &impl Observer) -> Result<()> {
    let end = driver.elapsed().saturating_add(duration);
    while driver.elapsed() < end && !driver.is_finished() {
        let (start, answered) = (driver.elapsed(), driver.answered);
        driver.run_until(end.min(start + Duration::from_secs(1)))?;
        let seconds = (driver.elapsed() - start).as_secs_f64();
        observer.progress(driver.elapsed(), (driver.answered - answered) as f64 / seconds);
    }
    Ok(())
}
