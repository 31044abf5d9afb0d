//! `tree`, `du` and `find`. They show what they may read, then fail if there was more.

use wildmatch::WildMatch;
use zabra_proto::{ErrorCode, SessionId};

use super::Call;
use crate::client::Error;
use crate::failure::{Failure, Outcome};
use crate::shell::Shell;
use crate::walk::{Node, Subtree};

pub fn tree(shell: &mut Shell, call: &Call) -> Outcome {
    let tree = Subtree::read(&shell.client, call.path(), depth(call, "d")?.unwrap_or(usize::MAX))?;
    draw(&tree, |line| shell.console.out(line));
    report(shell, tree.refusals())
}

pub fn du(shell: &mut Shell, call: &Call) -> Outcome {
    let shown_depth = depth(call, "d")?.unwrap_or(1);
    let tree = Subtree::read(&shell.client, call.path(), usize::MAX)?;
    let totals = totals(&tree);
    shell.console.out(format!("{:>10} {:>14}  PATH", "NODES", "BYTES"));
    for index in tree.depth_first().filter(|&index| tree.nodes[index].depth <= shown_depth) {
        let (nodes, bytes) = totals[index];
        shell.console.out(format!("{nodes:>10} {bytes:>14}  {}", tree.nodes[index].path));
    }
    report(shell, tree.refusals())
}

pub fn find(shell: &mut Shell, call: &Call) -> Outcome {
    let max_depth = depth(call, "maxdepth")?.unwrap_or(usize::MAX);
    let tree = Subtree::read(&shell.client, call.path(), max_depth)?;
    let pattern = WildMatch::new(call.value("name").unwrap_or("*"));
    let needle = call.value("data").map(memchr::memmem::Finder::new);
    let passes = |node: &&Node| {
        let is_ephemeral = node.stat.as_ref().is_ok_and(|s| s.ephemeral_owner != SessionId::NONE);
        pattern.matches(node.name())
            && (is_ephemeral || !call.has("ephemeral"))
            && (needle.is_none() || node.stat.is_ok())
    };
    let nodes = tree.depth_first().map(|index| &tree.nodes[index]).filter(passes);
    let paths: Vec<_> = nodes.map(|node| node.path.as_str()).collect();
    let verdicts = match &needle {
        Some(needle) => shell.client.test_all(&paths, |data| needle.find(data).is_some())?,
        None => vec![Ok(true); paths.len()],
    };
    for (path, _) in paths.iter().zip(&verdicts).filter(|(_, verdict)| **verdict == Ok(true)) {
        shell.console.out(*path);
    }
    let unread = verdicts.iter().filter_map(|verdict| verdict.as_ref().err());
    report(shell, tree.refusals().chain(unread.filter(|error| !error.is(ErrorCode::NoNode))))
}

/// Reads a depth flag, and refuses a second path, which is usually a forgotten `-name`.
fn depth(call: &Call, flag: &str) -> Result<Option<usize>, Failure> {
    if call.operands.len() > 1 {
        return Err(call.misuse());
    }
    let bad = |text| Failure::new(format!("-{flag} must be a number of levels, not \"{text}\""));
    call.value(flag).map(|text| text.parse().map_err(|_| bad(text))).transpose()
}

fn report<'a>(shell: &mut Shell, refusals: impl Iterator<Item = &'a Error>) -> Outcome {
    let mut failures: Vec<_> = refusals.cloned().map(Failure::from).collect();
    let last = failures.pop();
    failures.into_iter().for_each(|failure| shell.console.err(failure.message));
    last.map_or(Ok(()), Err)
}

fn draw(tree: &Subtree, mut print: impl FnMut(String)) {
    print(tree.nodes[0].path.clone());
    // For each level on the way down, the siblings that are still to be drawn.
    let mut levels = vec![tree.sorted_children(0).into_iter()];
    while let Some((level, above)) = levels.split_last_mut() {
        let Some(index) = level.next() else {
            levels.pop();
            continue;
        };
        let rails: String =
            above.iter().map(|rest| if rest.len() > 0 { "│   " } else { "    " }).collect();
        let branch = if level.len() > 0 { "├── " } else { "└── " };
        print(format!("{rails}{branch}{}", tree.nodes[index].name()));
        levels.push(tree.sorted_children(index).into_iter());
    }
}

/// The nodes and bytes of data in each node's subtree, itself included.
fn totals(tree: &Subtree) -> Vec<(u64, i64)> {
    let mut totals = vec![(0, 0); tree.nodes.len()];
    for (index, node) in tree.nodes.iter().enumerate().rev().filter(|(_, node)| !node.is_gone()) {
        let own = (1, node.stat.as_ref().map_or(0, |stat| stat.data_length.into()));
        let below = totals[node.children.clone()].iter();
        totals[index] = below.fold(own, |sum, child| (sum.0 + child.0, sum.1 + child.1));
    }
    totals
}

#[cfg(test)]
mod tests {
    use zabra_proto::Stat;

    use super::*;

    /// `/t/gone` was deleted during the walk, and `/t/b` may not be read.
    fn sample() -> Subtree {
        let bytes = |data_length| Ok(Stat { data_length, ..Stat::default() });
        let nodes = [
            ("/t", 0, bytes(1), 1..4),
            ("/t/b", 1, Err(Error::refused(ErrorCode::NoAuth, "/t/b")), 0..0),
            ("/t/gone", 1, Err(Error::refused(ErrorCode::NoNode, "/t/gone")), 0..0),
            ("/t/a", 1, bytes(10), 4..5),
            ("/t/a/x", 2, bytes(100), 0..0),
        ];
        let node = |(path, depth, stat, children): (&str, _, _, _)| Node {
            path: path.into(),
            depth,
            stat,
            children,
        };
        Subtree { nodes: nodes.map(node).into() }
    }

    #[test]
    fn a_tree_is_drawn_in_order_of_name() {
        let mut lines = Vec::new();
        draw(&sample(), |line| lines.push(line));
        assert_eq!(lines, ["/t", "├── a", "│   └── x", "└── b"]);
    }

    #[test]
    fn totals_count_what_is_there() {
        assert_eq!(totals(&sample()), [(4, 111), (1, 0), (0, 0), (2, 110), (1, 100)]);
        assert_eq!(sample().refusals().count(), 1);
    }
}
