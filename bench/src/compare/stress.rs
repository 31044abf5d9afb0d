//! What a healthy client notices while others misbehave, or end all at once.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use zabra_proto::jute::List;
use zabra_proto::{CreateMode, Op, Read, Request, SetWatches, Stat};

use super::Product;
use super::cluster::Cluster;
use crate::client::Client;
use crate::host::Host;
use crate::load::set_data;
use crate::report::Sample;
use crate::workload::Stress;
use crate::{interrupt, table};

const PARENT: &str = "/stress";
const MEMORY_CAP: u64 = 512 << 20;
const UNFINISHED_FRAMES: usize = 1000;
const SLOW_READERS: usize = 500;
const SESSIONS: usize = 10_000;
/// Long enough for the first session to last until the last is open.
const SESSION_TIMEOUT: Duration = Duration::from_secs(16);
const MILLION: usize = 1_000_000;
/// Between a healthy client's requests.
const PAUSE: Duration = Duration::from_millis(1);
/// How long the servers are watched while they clean up.
const AFTER: Duration = Duration::from_secs(1);

pub fn measure(cluster: &mut Cluster, stress: Stress) -> Result<Sample> {
    let mut admin = Client::connect(cluster.hosts()[0])?;
    admin.create(PARENT)?;
    let waits = match stress {
        Stress::Flood => flood(cluster, &mut admin)?,
        Stress::Expiry => expire_sessions(cluster, &mut admin)?,
        Stress::Close => close_large_session(cluster)?,
        Stress::Watches => while_probing(cluster, || set_many_watches(cluster.hosts()[0]))?,
    };
    admin.delete_family(PARENT)?;
    admin.close()?;
    let rank = if stress == Stress::Flood { waits.len() * 99 / 100 } else { waits.len() - 1 };
    Ok(Sample::plain(waits[rank].as_secs_f64() * 1e6))
}

fn flood(cluster: &Cluster, admin: &mut Client) -> Result<Vec<Duration>> {
    let (server, path, value) = (&cluster.members[0], format!("{PARENT}/large"), [7; 1_000_000]);
    admin.create(&path)?;
    let (mut reads, mut frame) = (Vec::new(), Vec::new());
    let read = Request::Read(Read::GetData { path: path.as_bytes(), watch: false });
    (1..=500).for_each(|xid| read.encode(xid, &mut reads));
    Request::Write(zabra_proto::Write::One(set_data(path.as_bytes(), &value)))
        .encode(1, &mut frame);

    // A JVM reserves its whole heap at the start, so this cap would mean nothing for it.
    server.process.cap_memory((cluster.product == Product::Zabra).then_some(MEMORY_CAP))?;
    let mut offenders = Vec::new();
    let mut offend = |bytes: &[u8]| {
        interrupt::check()?;
        let socket = Client::connect(server.host)?.line.socket;
        // The server may drop an offender at any time.
        _ = (&*socket).write_all(bytes);
        offenders.push(socket);
        anyhow::Ok(())
    };
    let waits = while_probing(cluster, || {
        for _ in 0..SLOW_READERS {
            admin.write(set_data(path.as_bytes(), &value))?;
            offend(&reads)?;
        }
        (0..UNFINISHED_FRAMES).try_for_each(|_| offend(&frame[..frame.len() - 1]))?;
        admin.write(set_data(path.as_bytes(), &value)).map(drop)
    })?;
    eprintln!("the server holds {} MiB", server.process.resident_bytes()? >> 20);
    server.process.cap_memory(None)?;
    Ok(waits)
}

/// Half of the clients close their sockets, and half only go silent.
fn expire_sessions(cluster: &Cluster, admin: &mut Client) -> Result<Vec<Duration>> {
    let mut clients = Vec::new();
    for (number, &host) in cluster.hosts().iter().cycle().take(SESSIONS).enumerate() {
        interrupt::check()?;
        let mut client = Client::connect_for(host, SESSION_TIMEOUT)?;
        let path = format!("{PARENT}/{number}");
        client.write(Op::create(path.as_bytes(), b"", CreateMode::Ephemeral))?;
        clients.push(client);
    }
    for (number, client) in clients.iter_mut().enumerate() {
        let neighbour = format!("{PARENT}/{}", number.saturating_sub(100));
        client.call(Request::Read(Read::Exists { path: neighbour.as_bytes(), watch: true }))?;
    }
    ensure!(children(admin)? == SESSIONS as i32, "some sessions expired too early");
    while_probing(cluster, || {
        clients.truncate(SESSIONS / 2);
        interrupt::wait_for("the sessions to expire", || Ok((children(admin)? == 0).then_some(())))
    })
}

fn close_large_session(cluster: &Cluster) -> Result<Vec<Duration>> {
    let mut owner = Client::connect(cluster.hosts()[0])?;
    let paths: Vec<_> = (0..MILLION).map(|number| format!("{PARENT}/{number}")).collect();
    owner.apply(&paths, 100, |path| Op::create(path.as_bytes(), b"", CreateMode::Ephemeral))?;
    cluster.await_rest()?;
    while_probing(cluster, || {
        let start = Instant::now();
        owner.close()?;
        eprintln!("the close took {}", table::microseconds(start.elapsed().as_secs_f64() * 1e6));
        Ok(())
    })
}

fn set_many_watches(host: Host) -> Result<()> {
    let (mut client, mut encoded) = (Client::connect(host)?, Vec::new());
    for first in (0..MILLION).step_by(1000) {
        let paths: Vec<_> =
            (first..first + 1000).map(|number| format!("/absent/{number}")).collect();
        let exist = List::build(&mut encoded, paths.iter().map(String::as_bytes));
        let (since, data, child) = (client.last_zxid(), List::EMPTY, List::EMPTY);
        let watches = SetWatches { since, data, exist, child, lasting: None };
        client.call(Request::Read(Read::SetWatches(watches)))?;
    }
    client.close()
}

fn children(client: &mut Client) -> Result<i32> {
    let exists = Read::Exists { path: PARENT.as_bytes(), watch: false };
    Ok(client.call(Request::Read(exists))?.get::<Stat>()?.num_children)
}

/// How long each request of a healthy client on each member took during `trouble`, in order.
fn while_probing(cluster: &Cluster, trouble: impl FnOnce() -> Result<()>) -> Result<Vec<Duration>> {
    let clients = cluster.hosts().into_iter().map(healthy_client).collect::<Result<Vec<_>>>()?;
    let is_over = &AtomicBool::new(false);
    thread::scope(|scope| {
        let probes: Vec<_> =
            clients.into_iter().map(|client| scope.spawn(|| probe(client, is_over))).collect();
        let caused = trouble().and_then(|()| interrupt::sleep(AFTER));
        is_over.store(true, Relaxed);
        let mut waits = Vec::new();
        for probe in probes {
            waits.extend(probe.join().expect("a client panicked")?);
        }
        waits.sort();
        caused.map(|()| waits)
    })
}

/// It has a watch, so that the server cannot skip looking for watches to fire.
fn healthy_client(host: Host) -> Result<Client> {
    let mut client = Client::connect(host)?;
    client.sync()?;
    client.call(Request::Read(Read::Exists { path: b"/zookeeper", watch: true }))?;
    Ok(client)
}

/// Reads the parent of the nodes that go, and pings, in turn.
fn probe(mut client: Client, is_over: &AtomicBool) -> Result<Vec<Duration>> {
    let mut waits = Vec::new();
    while waits.is_empty() || !is_over.load(Relaxed) {
        let start = Instant::now();
        if waits.len() % 2 == 0 { children(&mut client).map(drop) } else { client.ping() }?;
        waits.push(start.elapsed());
        thread::sleep(PAUSE);
    }
    client.close()?;
    Ok(waits)
}
