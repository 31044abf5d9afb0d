//! The memory that a lone server holds, and the time it takes to come back.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use zabra_proto::Zxid;

use super::cluster::Cluster;
use super::settings::Tuning;
use super::{Product, process};
use crate::client::{Client, unless_disconnected};
use crate::interrupt;
use crate::load::{self, Tree, with_session};
use crate::report::Sample;

/// The resident size after `rest`, and for stock after a full collection.
pub fn memory(cluster: &Cluster, rest: Duration) -> Result<Sample> {
    let server = &cluster.members[0].process;
    if cluster.product != Product::Zabra {
        collect_garbage(server.id())
            .context("measuring stock's memory needs jcmd, which comes with a JDK")?;
    }
    interrupt::sleep(rest)?;
    Ok(Sample::plain(server.resident_bytes()? as f64))
}

/// Has a JVM give back all the heap that it can. It gets its usual ratios again afterwards, since
/// with so little room any load would be one full collection after another.
fn collect_garbage(jvm: u32) -> Result<()> {
    [
        "VM.set_flag MinHeapFreeRatio 0",
        "VM.set_flag MaxHeapFreeRatio 0",
        "GC.run",
        "VM.set_flag MaxHeapFreeRatio 70",
        "VM.set_flag MinHeapFreeRatio 40",
    ]
    .iter()
    .try_for_each(|order| process::run(Command::new("jcmd").args([&jvm.to_string(), *order])))
}

/// Brings the server to where it restarts from a snapshot, and restarts it once.
pub fn prepare_restart(cluster: &mut Cluster, tree: &Tree) -> Result<()> {
    cluster.tuning = Tuning::Restart;
    let member = &cluster.members[0];
    if cluster.product == Product::Zabra {
        await_idle_snapshot(&member.data().join(zabra_config::FOLDER))?;
        return restart(cluster, tree).map(drop);
    }
    // Stock writes a snapshot whenever it starts.
    let directory = member.data().join("version-2");
    let loaded = with_session(member.host, |client| client.sync().map(|()| client.last_zxid()))?;
    let old_logs = files(&directory, "log.")?;
    restart(cluster, tree)?;
    let zxid = |file: &PathBuf| u64::from_str_radix(file.extension()?.to_str()?, 16).ok().map(Zxid);
    let newest = files(&directory, "snapshot.")?.iter().filter_map(zxid).max();
    ensure!(newest >= Some(loaded), "stock wrote no snapshot of zxid {loaded} or later");
    // It would read through these in search of its place, although the snapshot covers them.
    Ok(old_logs.iter().try_for_each(fs::remove_file)?)
}

/// The time from `kill -9` to the first right answer.
pub fn restart(cluster: &mut Cluster, tree: &Tree) -> Result<Sample> {
    let (start, host) = (Instant::now(), cluster.members[0].host);
    cluster.restart(0)?;
    let mut client = interrupt::wait_for("an answer after the restart", || {
        cluster.check_alive()?;
        // Stock never answers a handshake that comes just after it has opened its port.
        let patience = (start.elapsed() / 10).max(Duration::from_millis(250));
        unless_disconnected(Client::connect_within(host, patience))
    })?;
    load::verify_node(&mut client, tree, tree.nodes() - 1)?;
    let taken = start.elapsed();
    (0..tree.nodes()).step_by(997).try_for_each(|key| load::verify_node(&mut client, tree, key))?;
    client.close()?;
    Ok(Sample::plain(taken.as_secs_f64() * 1e6))
}

/// Zabra snapshots by itself when idle. It is done when a snapshot exists and none has changed
/// for longer than it waits before it starts one.
fn await_idle_snapshot(directory: &Path) -> Result<()> {
    const STILLNESS: Duration = Duration::from_secs(6);
    let start = SystemTime::now();
    interrupt::wait_for("Zabra to write a snapshot", || {
        let snapshots = files(directory, "snapshot-")?;
        let changed =
            snapshots.iter().filter_map(|file| file.metadata().ok()?.modified().ok()).max();
        Ok(changed.filter(|&at| at.max(start).elapsed().is_ok_and(|still| still > STILLNESS)))
    })
    .map(drop)
}

fn files(directory: &Path, prefix: &str) -> Result<Vec<PathBuf>> {
    let entries =
        fs::read_dir(directory).with_context(|| format!("cannot list {}", directory.display()))?;
    let entries = entries.flatten();
    let wanted = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    Ok(wanted.map(|entry| entry.path()).collect())
}
