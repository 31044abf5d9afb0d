//! What an operation needs on the server beside the tree, made before a run and removed after it.

use anyhow::{Result, ensure};
use zabra_proto::jute::List;
use zabra_proto::{CreateMode, Op, Read, Request, SetWatches};

use super::script::{CHILDREN, PERSISTENT_MODE, Share};
use super::tree::{NumberedPath, Tree};
use crate::client::Client;
use crate::workload::Operation;

const UNRELATED_QUOTAS: u32 = 10_000;
const BATCH: usize = 20;

pub fn prepare_server(client: &mut Client, operation: Operation, tree: &Tree) -> Result<()> {
    client.create(&tree.scratch())?;
    let children = match operation {
        Operation::Children => CHILDREN,
        Operation::WriteAmidQuotas => UNRELATED_QUOTAS,
        _ => 0,
    };
    let children = scratch_paths(tree, 0..children);
    client.apply(&children, BATCH, |path| Op::create(path, b"", CreateMode::Persistent))?;
    client.apply(&quota_nodes(operation, tree), BATCH, |(path, value)| {
        Op::create(path.as_bytes(), value.as_bytes(), CreateMode::Persistent)
    })
}

pub fn prepare_session(
    client: &mut Client,
    operation: Operation,
    share: Share,
    tree: &Tree,
) -> Result<()> {
    tree.admit(client)?;
    // This member may not yet have applied what went through another.
    client.sync()?;
    match operation {
        Operation::Ephemerals => {
            let paths = scratch_paths(tree, share.ephemerals());
            client.apply(&paths, BATCH, |path| Op::create(path, b"", CreateMode::Ephemeral))?;
        }
        Operation::CheckWatches => {
            let path = tree.scratch().into_bytes();
            client.call(Request::Read(Read::AddWatch { path: &path, mode: PERSISTENT_MODE }))?;
        }
        Operation::WriteAmidWatches(count) => {
            for paths in scratch_paths(tree, share.below(count)).chunks(1000) {
                watch_for_good(client, paths)?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// Also checks that a run of creates left exactly the nodes that were `acknowledged`.
pub fn clear(
    client: &mut Client,
    operation: Operation,
    tree: &Tree,
    acknowledged: Option<u64>,
) -> Result<()> {
    client.sync()?;
    let quotas: Vec<_> =
        quota_nodes(operation, tree).into_iter().rev().map(|node| node.0).collect();
    client.delete_all(&quotas)?;
    let found = client.delete_family(&tree.scratch())? as u64;
    if let (Operation::Create(_), Some(created)) = (operation, acknowledged) {
        ensure!(found == created, "{created} creates were acknowledged, and {found} nodes exist");
    }
    Ok(())
}

/// Sets persistent watches on half of `paths`, and recursive ones on the rest.
fn watch_for_good(client: &mut Client, paths: &[Vec<u8>]) -> Result<()> {
    let (persistent, recursive) = paths.split_at(paths.len() / 2);
    let (mut first, mut second) = (Vec::new(), Vec::new());
    let lasting = Some([
        List::build(&mut first, persistent.iter().map(Vec::as_slice)),
        List::build(&mut second, recursive.iter().map(Vec::as_slice)),
    ]);
    let (since, none) = (client.last_zxid(), List::EMPTY);
    let watches = SetWatches { since, data: none, exist: none, child: none, lasting };
    client.call(Request::Read(Read::SetWatches(watches))).map(drop)
}

fn scratch_paths(tree: &Tree, numbers: impl Iterator<Item = u32>) -> Vec<Vec<u8>> {
    let mut path = NumberedPath::under(&tree.scratch());
    numbers.map(|number| path.of(number).to_vec()).collect()
}

/// The paths and values that put a quota on each child of the scratch node, parents first.
fn quota_nodes(operation: Operation, tree: &Tree) -> Vec<(String, &'static str)> {
    if operation != Operation::WriteAmidQuotas {
        return Vec::new();
    }
    let [root, scratch] =
        [&tree.root, &tree.scratch()].map(|path| format!("/zookeeper/quota{path}"));
    let quotas = (0..UNRELATED_QUOTAS).flat_map(|number| {
        [
            ("", ""),
            ("/zookeeper_limits", "count=10,bytes=-1"),
            ("/zookeeper_stats", "count=0,bytes=0"),
        ]
        .map(|(name, value)| (format!("{scratch}/{number:08x}{name}"), value))
    });
    [(root, ""), (scratch.clone(), "")].into_iter().chain(quotas).collect()
}
