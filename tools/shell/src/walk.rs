//! Reading a whole subtree.

use std::ops::Range;

use zabra_proto::{ErrorCode, Stat};

use crate::client::{Client, Error, Listing, Result};

/// How many nodes are asked about in one go, which bounds the requests held in memory.
const CHUNK: usize = 8192;

pub fn join(parent: &str, name: &str) -> String {
    [parent.trim_end_matches('/'), "/", name].concat()
}

/// A subtree in breadth-first order, so that each node comes after its parent.
pub struct Subtree {
    pub nodes: Vec<Node>,
}

pub struct Node {
    pub path: String,
    /// 0 for the top of the subtree.
    pub depth: usize,
    /// Or why the node could not be read, in which case it has no children here.
    pub stat: Result<Stat>,
    /// Indices into [`Subtree::nodes`].
    pub children: Range<usize>,
}

impl Node {
    /// Whether it was deleted after its parent was listed.
    pub fn is_gone(&self) -> bool {
        self.stat.as_ref().is_err_and(|error| error.is(ErrorCode::NoNode))
    }

    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

impl Subtree {
    /// Reads `top` and `max_depth` levels below it. Requests are pipelined, so the time goes with
    /// the tree's depth and the server's speed, not with a round trip for each node.
    pub fn read(client: &Client, top: &str, max_depth: usize) -> Result<Subtree> {
        let unread = |path, depth| Node { path, depth, stat: Ok(Stat::default()), children: 0..0 };
        let (mut nodes, mut next) = (vec![unread(top.into(), 0)], 0);
        while let Some(&Node { depth, .. }) = nodes.get(next) {
            let level = nodes[next..].iter().take_while(|node| node.depth == depth).take(CHUNK);
            let paths: Vec<_> = level.map(|node| node.path.as_str()).collect();
            let listings = if depth < max_depth {
                client.list_all(&paths)?
            } else {
                let childless = |stat| Listing { children: Vec::new(), stat };
                client.stat_all(&paths)?.into_iter().map(|stat| stat.map(childless)).collect()
            };
            for listing in listings {
                let first = nodes.len();
                nodes[next].stat = listing.map(|Listing { children, stat }| {
                    for name in children {
                        nodes.push(unread(join(&nodes[next].path, &name), depth + 1));
                    }
                    stat
                });
                nodes[next].children = first..nodes.len();
                next += 1;
            }
        }
        nodes[0].stat.clone().map(|_| Subtree { nodes })
    }

    /// The indices of a node's children, by name.
    pub fn sorted_children(&self, index: usize) -> Vec<usize> {
        let mut children: Vec<_> = self.nodes[index].children.clone().collect();
        children.retain(|&child| !self.nodes[child].is_gone());
        children.sort_unstable_by_key(|&child| &self.nodes[child].path);
        children
    }

    /// Every index: a node, then each of its children's subtrees, by name.
    pub fn depth_first(&self) -> impl Iterator<Item = usize> {
        let mut stack = vec![0];
        std::iter::from_fn(move || {
            let index = stack.pop()?;
            stack.extend(self.sorted_children(index).into_iter().rev());
            Some(index)
        })
    }

    /// Why parts of the subtree are missing.
    pub fn refusals(&self) -> impl Iterator<Item = &Error> {
        self.nodes.iter().filter(|node| !node.is_gone()).filter_map(|node| node.stat.as_ref().err())
    }
}

/// Visits `top` and all below it in zkCli's order: all of a node's children before any grandchild.
/// It goes one request at a time, for when a visit or a watch must not run ahead of a refusal.
pub fn step_by_step(
    client: &Client,
    top: &str,
    watch: bool,
    mut visit: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    client.get_data(top, watch)?;
    visit(top)?;
    let mut stack = vec![top.to_string()];
    while let Some(parent) = stack.pop() {
        let mut names = match client.list(&parent, watch) {
            Err(error) if error.is(ErrorCode::NoNode) => continue,
            listing => listing?.children,
        };
        names.sort();
        let children: Vec<_> = names.iter().map(|name| join(&parent, name)).collect();
        children.iter().try_for_each(|child| visit(child))?;
        stack.extend(children.into_iter().rev());
    }
    Ok(())
}
