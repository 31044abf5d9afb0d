//! Quotas. A quota is two ordinary nodes under `/zookeeper/quota`, which the client makes.

use std::collections::BTreeMap;
use std::fmt;

use zabra_proto::ErrorCode;

use super::Call;
use crate::client::{self, Client, NewNode};
use crate::failure::{Failure, Outcome};
use crate::flags::complaint;
use crate::shell::Shell;
use crate::walk::Subtree;

const ROOT: &str = "/zookeeper/quota";
const LIMITS: &str = "zookeeper_limits";
const STATS: &str = "zookeeper_stats";

/// Each flag's key in the limits node.
const KEYS: [(&str, &str); 4] =
    [("n", "count"), ("b", "bytes"), ("N", "countHardLimit"), ("B", "byteHardLimit")];

pub fn set(shell: &mut Shell, call: &Call) -> Outcome {
    let (flag, key) = chosen_limit(call)?.ok_or_else(|| {
        let choices =
            "-n num soft quota, -b bytes soft quota, -N num hard quota, -B bytes hard quota";
        complaint("MissingOption", &format!("Missing required option: [{choices}]"))
    })?;
    let path = call.operand(0).ok_or_else(|| call.misuse())?;
    let limit = match parse_limit(flag, call.value(flag).unwrap_or_default()) {
        _ if path.starts_with(ROOT) => Err("cannot set a quota under the path: /zookeeper/quota"),
        limit => limit,
    };
    match limit {
        Ok(limit) => set_limit(shell, path, key, limit),
        // zkCli counts these as successes.
        Err(message) => {
            shell.console.err(message);
            Ok(())
        }
    }
}

pub fn list(shell: &mut Shell, call: &Call) -> Outcome {
    let path = call.path();
    shell.console.err(format!("absolute path is {}", node(path, LIMITS)));
    let read = |name| shell.client.get_data(&node(path, name), false);
    match read(LIMITS).and_then(|limits| Ok((limits.0, read(STATS)?.0))) {
        Ok((limits, stats)) => {
            let (limits, stats) = (Tally::parse(limits)?, Tally::parse(stats)?);
            shell.console.out(format!("Output quota for {path} {limits}"));
            shell.console.out(format!("Output stat for {path} {stats}"));
        }
        Err(error) if error.is(ErrorCode::NoNode) => {
            shell.console.err(format!("quota for {path} does not exist."));
        }
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

pub fn delete(shell: &mut Shell, call: &Call) -> Outcome {
    let chosen = chosen_limit(call)?;
    let path = call.operand(0).ok_or_else(|| call.misuse())?;
    let (client, limits_node) = (&shell.client, node(path, LIMITS));
    if client.exists(&limits_node, false)?.is_none() {
        shell.console.out(format!("Quota does not exist for {path}"));
    } else if let Some((_, key)) = chosen {
        let mut limits = Tally::read(client, &limits_node)?;
        limits.0.insert(key.into(), -1);
        client.set_data(&limits_node, limits.to_string().as_bytes(), -1)?;
    } else {
        let mut folder = &*format!("{ROOT}{path}");
        for name in client.list(folder, false)?.children {
            client.delete(&node(path, &name), -1)?;
        }
        while folder != ROOT && client.list(folder, false)?.children.is_empty() {
            client.delete(folder, -1)?;
            folder = folder.rsplit_once('/').map_or(ROOT, |(parent, _)| parent);
        }
    }
    Ok(())
}

fn node(path: &str, name: &str) -> String {
    format!("{ROOT}{path}/{name}")
}

fn chosen_limit(call: &Call) -> Result<Option<(&'static str, &'static str)>, Failure> {
    let chosen = call.only_flag()?;
    Ok(KEYS.into_iter().find(|(flag, _)| Some(*flag) == chosen))
}

fn parse_limit(flag: &str, text: &str) -> Result<i64, &'static str> {
    let counts_nodes = flag.eq_ignore_ascii_case("n");
    match if counts_nodes { text.parse::<i32>().map(i64::from) } else { text.parse() } {
        Err(_) => Err("NumberFormatException happens when parsing the option value"),
        Ok(..=0) if counts_nodes => Err("the num quota must be greater than zero"),
        Ok(..0) => Err("the bytes quota must be greater than or equal to zero"),
        Ok(limit) => Ok(limit),
    }
}

fn set_limit(shell: &mut Shell, path: &str, key: &str, limit: i64) -> Outcome {
    let client = &shell.client;
    if client.exists(path, false)?.is_none() {
        return Err(Failure::new(format!("{path} does not exist.")));
    }
    refuse_nesting(client, path)?;
    let folder = format!("{ROOT}{path}/");
    for (end, _) in folder.match_indices('/').skip(1) {
        if client.exists(&folder[..end], false)?.is_none() {
            // Another client may be making the same folders.
            tolerate(client.create(&folder[..end], &NewNode::open(None)), ErrorCode::NodeExists)?;
        }
    }
    let (limits_node, stats_node) = (node(path, LIMITS), node(path, STATS));
    let is_new = client.exists(&limits_node, false)?.is_none();
    let mut limits = match is_new {
        true => Tally(KEYS.iter().map(|(_, key)| (key.to_string(), -1)).collect()),
        false => Tally::read(client, &limits_node)?,
    };
    limits.0.insert(key.into(), limit);
    let text = limits.to_string();
    if is_new {
        client.create(&limits_node, &NewNode::open(Some(text.as_bytes())))?;
        // The server counts the subtree when this node appears.
        client.create(&stats_node, &NewNode::open(Some(b"count=0,bytes=0")))?;
    }
    let stats = Tally::read(client, &stats_node)?;
    for (what, hard) in [("count", "countHardLimit"), ("bytes", "byteHardLimit")] {
        let used = stats.get(what);
        if [what, hard].iter().any(|key| (0..used).contains(&limits.get(key))) {
            shell.console.out(format!(
                "[Warning]: the {what} quota you create is less than the existing {what}:{used}"
            ));
        }
    }
    if !is_new {
        client.set_data(&limits_node, text.as_bytes(), -1)?;
    }
    Ok(())
}

/// The server applies only the nearest quota, so one inside another would hide it.
fn refuse_nesting(client: &Client, path: &str) -> Outcome {
    let nested = |relation, other: &str| {
        Err(Failure::new(format!("{path} has a {relation} {other} which has a quota")))
    };
    let below = Subtree::read(client, &format!("{ROOT}{path}"), usize::MAX);
    if let Some(tree) = tolerate(below, ErrorCode::NoNode)? {
        let has_limits = |&index: &usize| {
            tree.nodes[tree.nodes[index].children.clone()].iter().any(|node| node.name() == LIMITS)
        };
        let mut folders = tree.depth_first().flat_map(|index| tree.sorted_children(index));
        if let Some(index) = folders.find(has_limits) {
            return nested("child", &tree.nodes[index].path[ROOT.len()..]);
        }
    }
    for (end, _) in path.match_indices('/').skip(1) {
        if client.exists(&node(&path[..end], LIMITS), false)?.is_some() {
            return nested("parent", &path[..end]);
        }
    }
    Ok(())
}

fn tolerate<T>(outcome: client::Result<T>, code: ErrorCode) -> client::Result<Option<T>> {
    outcome.map(Some).or_else(|error| if error.is(code) { Ok(None) } else { Err(error) })
}

/// The text in a limits node or a stats node.
#[derive(Debug, PartialEq)]
struct Tally(BTreeMap<String, i64>);

impl Tally {
    fn read(client: &Client, path: &str) -> Result<Tally, Failure> {
        Tally::parse(client.get_data(path, false)?.0)
    }

    fn parse(data: Option<Vec<u8>>) -> Result<Tally, Failure> {
        let text = String::from_utf8_lossy(data.as_deref().unwrap_or_default());
        let pairs = text.split([',', ';']).filter(|pair| !pair.is_empty()).map(|pair| {
            let mut parts = pair.split('=');
            Some((parts.next()?.to_string(), parts.next()?.parse().ok()?))
        });
        let damaged = || Failure::new(format!("A quota node holds \"{text}\", which is no quota"));
        pairs.collect::<Option<_>>().map(Tally).ok_or_else(damaged)
    }

    fn get(&self, key: &str) -> i64 {
        self.0.get(key).copied().unwrap_or(-1)
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "count={},bytes={}", self.get("count"), self.get("bytes"))?;
        let newer = self.0.iter().filter(|(key, _)| *key != "count" && *key != "bytes");
        for (index, (key, value)) in newer.enumerate() {
            // The stray `=` makes older servers stop reading here.
            write!(f, "{};{key}={value}", if index == 0 { "=" } else { "" })?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tally_reads_back_as_it_was_written() {
        for text in ["count=5,bytes=-1", "count=-1,bytes=7=;byteHardLimit=100;countHardLimit=5"] {
            assert_eq!(Tally::parse(Some(text.into())).unwrap().to_string(), text);
        }
        assert_eq!(Tally::parse(None).unwrap().to_string(), "count=-1,bytes=-1");
        assert!(Tally::parse(Some("count=many".into())).is_err());
    }
}
