//! Creating, reading, changing and deleting nodes.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use zabra_proto::{CreateMode, ErrorCode};

use super::{Call, acl};
use crate::client::{Error, NewNode};
use crate::failure::{Failure, Outcome};
use crate::format;
use crate::shell::Shell;
use crate::walk::{self, Subtree};

const MAX_TTL_MS: i64 = (1 << 40) - 1;
/// Keeps a batch of long paths within the usual `jute.maxbuffer`.
const BATCH_BYTES: usize = 512 * 1024;

/// As forgiving as Java's decoder.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

pub fn create(shell: &mut Shell, call: &Call) -> Outcome {
    let mut node = NewNode::open(call.operand(1).map(str::as_bytes));
    (node.mode, node.ttl_ms) = create_mode(call).map_err(Failure::new)?;
    if let Some(text) = call.operand(2) {
        node.acl = acl::parse(text, |warning| shell.console.err(warning));
    }
    let created = shell.client.create(call.path(), &node).inspect_err(|error| {
        if error.is(ErrorCode::EphemeralOnLocalSession) {
            shell.console.err("Unable to create ephemeral node on a local session");
        } else if error.is(ErrorCode::InvalidAcl) {
            shell.console.err(error.to_string());
        }
    })?;
    shell.console.err(format!("Created {created}"));
    Ok(())
}

fn create_mode(call: &Call) -> Result<(CreateMode, i64), String> {
    let [ephemeral, sequential, container] = ["e", "s", "c"].map(|flag| call.has(flag));
    if container && (ephemeral || sequential) {
        return Err("-c cannot be combined with -s or -e. \
                    Containers cannot be ephemeral or sequential."
            .into());
    }
    let Some(ttl) = call.value("t") else {
        let mode = match (ephemeral, sequential) {
            _ if container => CreateMode::Container,
            (true, true) => CreateMode::EphemeralSequential,
            (true, false) => CreateMode::Ephemeral,
            (false, true) => CreateMode::PersistentSequential,
            (false, false) => CreateMode::Persistent,
        };
        return Ok((mode, -1));
    };
    match ttl.parse::<i64>() {
        Err(_) => Err("-t argument must be a long value".into()),
        Ok(_) if ephemeral => Err("TTLs cannot be used with Ephemeral znodes".into()),
        Ok(_) if container => Err("TTLs cannot be used with Container znodes".into()),
        Ok(ttl @ 1..=MAX_TTL_MS) if sequential => Ok((CreateMode::TtlSequential, ttl)),
        Ok(ttl @ 1..=MAX_TTL_MS) => Ok((CreateMode::Ttl, ttl)),
        Ok(_) => Err(format!("ttl must be positive and cannot be larger than: {MAX_TTL_MS}")),
    }
}

pub fn get(shell: &mut Shell, call: &Call) -> Outcome {
    let (data, stat) = shell.client.get_data(call.path(), call.has("w"))?;
    let data = data.as_deref().unwrap_or(b"null");
    shell.console.out(match (call.has("x"), call.has("b")) {
        (true, _) => format::hex_dump(data),
        (false, true) => BASE64.encode(data),
        (false, false) => String::from_utf8_lossy(data).into(),
    });
    call.show_stat(shell, &stat)
}

pub fn set(shell: &mut Shell, call: &Call) -> Outcome {
    let text = &call.operands[1];
    let not_base64 = |error| Failure::fatal(format!("The data is not base64: {error}"));
    let data = match call.has("b") {
        true => BASE64.decode(text).map_err(not_base64)?,
        false => text.clone().into_bytes(),
    };
    let stat = shell.client.set_data(call.path(), &data, call.version()?)?;
    call.show_stat(shell, &stat)
}

pub fn stat(shell: &mut Shell, call: &Call) -> Outcome {
    let stat = shell.client.exists(call.path(), call.has("w"))?;
    shell.console.stat(&stat.ok_or_else(|| Error::refused(ErrorCode::NoNode, call.path()))?);
    Ok(())
}

pub fn list(shell: &mut Shell, call: &Call) -> Outcome {
    if call.has("?") {
        shell.console.out("usage: ls [options] path");
        shell.console.out(" -?   help\n -R   recurse\n -s   stat\n -w   watch");
    }
    let path = call.operand(0).ok_or_else(|| call.misuse())?;
    match (call.has("R"), call.has("w")) {
        (false, _) => list_children(shell, call, call.has("s")),
        (true, false) => list_subtree(shell, path),
        (true, true) => Ok(walk::step_by_step(&shell.client, path, true, |path| {
            shell.console.out(path);
            Ok(())
        })?),
    }
}

pub fn list_with_stat(shell: &mut Shell, call: &Call) -> Outcome {
    list_children(shell, call, true)
}

fn list_children(shell: &mut Shell, call: &Call, with_stat: bool) -> Outcome {
    let mut listing = shell.client.list(call.path(), call.has("w"))?;
    listing.children.sort();
    shell.console.out(format::list(&listing.children));
    if with_stat {
        shell.console.stat(&listing.stat);
    }
    Ok(())
}

/// Prints all of a node's children before any grandchild, and stops at the first refusal.
fn list_subtree(shell: &mut Shell, top: &str) -> Outcome {
    let tree = Subtree::read(&shell.client, top, usize::MAX)?;
    shell.console.out(top);
    for index in tree.depth_first() {
        tree.nodes[index].stat.as_ref().map_err(Error::clone)?;
        for child in tree.sorted_children(index) {
            shell.console.out(&tree.nodes[child].path);
        }
    }
    Ok(())
}

pub fn delete(shell: &mut Shell, call: &Call) -> Outcome {
    Ok(shell.client.delete(call.path(), call.version()?)?)
}

pub fn delete_all(shell: &mut Shell, call: &Call) -> Outcome {
    let batch = call.value("b").unwrap_or("1000").parse::<i32>();
    let batch = batch.map_err(|_| Failure::new("-b argument must be an int value"))?;
    let tree = Subtree::read(&shell.client, call.path(), usize::MAX)?;
    if let Some(refusal) = tree.refusals().next() {
        return Err(refusal.clone().into());
    }
    let leaves_first = tree.nodes.iter().rev().filter(|node| !node.is_gone());
    let paths: Vec<_> = leaves_first.map(|node| node.path.as_str()).collect();
    if batch <= 0 {
        return Ok(paths.iter().try_for_each(|path| shell.client.delete(path, -1))?);
    }
    let longest = paths.iter().map(|path| path.len()).max().unwrap_or(0);
    // Each operation has 17 bytes of its own around the path.
    let fitting = (BATCH_BYTES / (longest + 17)).max(1);
    for paths in paths.chunks(fitting.min(batch as usize)) {
        if !shell.client.delete_together(paths)? {
            shell.console.err("Failed to delete some node(s) in the subtree!");
            break;
        }
    }
    Ok(())
}

pub fn count_descendants(shell: &mut Shell, call: &Call) -> Outcome {
    shell.console.out(shell.client.count_descendants(call.path())?.to_string());
    Ok(())
}

pub fn ephemerals(shell: &mut Shell, call: &Call) -> Outcome {
    shell.console.out(format::list(&shell.client.ephemerals(call.path())?));
    Ok(())
}

pub fn sync(shell: &mut Shell, call: &Call) -> Outcome {
    match shell.client.sync(call.path()) {
        Ok(()) => shell.console.out("Sync is OK"),
        Err(Error::Refused { code, .. }) => {
            shell.console.out(format!("Sync has failed. rc={code}"))
        }
        Err(error) => return Err(error.into()),
    }
    Ok(())
}
