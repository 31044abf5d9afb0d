//! What the clients of followers notice when the leader is lost.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::process::Signal;
use zabra_proto::{CreateMode, Op, Stat};

use super::cluster::Cluster;
use crate::client::{Client, unless_disconnected};
use crate::host::Host;
use crate::interrupt;
use crate::load::set_data;
use crate::report::{Sample, TIMELINE_STEP};

/// Two on each follower.
pub const CLIENTS: usize = 4;
/// Between writes, and between attempts to reconnect, so that the members have the CPUs.
const PAUSE: Duration = Duration::from_millis(1);
const BEFORE: Duration = Duration::from_secs(2);
/// How long the new leader is watched for a second stumble.
const AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Shared {
    signalled_at: OnceLock<Instant>,
    is_over: AtomicBool,
    /// The epoch of each client's last write.
    epochs: [AtomicU32; CLIENTS],
}

#[derive(Default)]
struct Experience {
    longest_gap: Duration,
    was_disconnected: bool,
    answers: Vec<Instant>,
}

/// Sends the leader `signal` while clients write, and afterwards starts it again.
pub fn measure(cluster: &mut Cluster, signal: Signal) -> Result<Sample> {
    let (hosts, shared) = (cluster.hosts(), &Shared::default());
    let leader = hosts.len() - 1;
    let experiences = thread::scope(|scope| {
        let clients: Vec<_> = (hosts[..leader].iter().cycle().zip(&shared.epochs))
            .map(|(&host, epoch)| scope.spawn(move || keep_writing(host, shared, epoch)))
            .collect();
        let deposed = depose(cluster, signal, shared, &clients);
        shared.is_over.store(true, Relaxed);
        // No client is left waiting on a stopped process.
        cluster.members[leader].process.kill();
        let results = clients.into_iter().map(|client| client.join().expect("a client panicked"));
        results.collect::<Result<Vec<_>>>().and_then(|experiences| deposed.map(|()| experiences))
    })?;
    cluster.restart(leader)?;
    cluster.await_service()?;

    let gap = experiences.iter().map(|each| each.longest_gap).max().unwrap_or_default();
    let disconnected = experiences.iter().filter(|each| each.was_disconnected).count();
    let answers = experiences.iter().flat_map(|each| &each.answers);
    let timeline = timeline(*shared.signalled_at.wait(), answers);
    Ok(Sample {
        disconnected: Some(disconnected),
        timeline,
        ..Sample::plain(gap.as_secs_f64() * 1e6)
    })
}

/// From a little before the signal, in whole steps.
fn timeline<'a>(
    signalled_at: Instant,
    answers: impl Iterator<Item = &'a Instant>,
) -> Vec<(f64, u32)> {
    let (lead, mut counts) = (BEFORE / 4, Vec::new());
    for since_start in answers.filter_map(|at| at.checked_duration_since(signalled_at - lead)) {
        let step = since_start.div_duration_f64(TIMELINE_STEP) as usize;
        counts.resize(counts.len().max(step + 1), 0);
        counts[step] += 1;
    }
    counts.pop();
    (0..)
        .map(|step| (TIMELINE_STEP * step).as_secs_f64() - lead.as_secs_f64())
        .zip(counts)
        .collect()
}

fn depose<T>(
    cluster: &mut Cluster,
    signal: Signal,
    shared: &Shared,
    clients: &[ScopedJoinHandle<T>],
) -> Result<()> {
    let await_epoch_after = |past: u32| {
        interrupt::wait_for("every client to write", || {
            ensure!(!clients.iter().any(|client| client.is_finished()), "a client gave up");
            let oldest = shared.epochs.iter().map(|epoch| epoch.load(Relaxed)).min();
            Ok(oldest.filter(|&epoch| epoch > past))
        })
    };
    let epoch = await_epoch_after(0)?;
    interrupt::sleep(BEFORE)?;
    ensure!(await_epoch_after(0)? == epoch, "the leader changed before it was signalled");
    shared.signalled_at.get_or_init(Instant::now);
    cluster.members.last_mut().expect("a cluster has members").process.signal(signal)?;
    await_epoch_after(epoch)?;
    interrupt::sleep(AFTER)
}

/// Writes to an ephemeral node, which also shows that the session survives.
fn keep_writing(host: Host, shared: &Shared, epoch: &AtomicU32) -> Result<Experience> {
    let mut client = Client::connect(host)?;
    let create = Op::create(b"/failover-", b"", CreateMode::EphemeralSequential);
    let path = client.write(create)?.get::<&[u8]>()?.to_vec();
    let mut experience = Experience::default();
    let (mut version, mut in_doubt, mut last_answer) = (0, 0, Instant::now());
    while !shared.is_over.load(Relaxed) {
        let Some(mut reply) = unless_disconnected(client.write(set_data(&path, &[0; 100])))? else {
            experience.was_disconnected = true;
            in_doubt += 1;
            while unless_disconnected(client.resume())?.is_none() {
                ensure!(!shared.is_over.load(Relaxed), "{host} did not take its client back");
                thread::sleep(5 * PAUSE);
            }
            continue;
        };
        let stat: Stat = reply.get()?;
        ensure!(
            is_next_version(version, in_doubt, stat.version),
            "version {} followed {version}, with {in_doubt} writes in doubt",
            stat.version
        );
        if shared.signalled_at.get().is_some() {
            experience.longest_gap = experience.longest_gap.max(last_answer.elapsed());
        }
        (version, in_doubt, last_answer) = (stat.version, 0, Instant::now());
        experience.answers.push(last_answer);
        epoch.store(stat.mzxid.epoch(), Relaxed);
        thread::sleep(PAUSE);
    }
    client.close()?;
    Ok(experience)
}

/// A write takes effect exactly once, unless its connection broke: then at most once.
fn is_next_version(last: i32, in_doubt: i32, found: i32) -> bool {
    (last + 1..=last + 1 + in_doubt).contains(&found)
}
