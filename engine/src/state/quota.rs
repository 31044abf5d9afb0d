//! Quotas. The quota on `/a` is two ordinary nodes under `/zookeeper/quota/a`, made by a client.

use std::collections::BTreeMap;

use zabra_proto::{ErrorCode, Zxid, path};

use super::State;
use super::check::Caller;
use crate::tree::{Body, Conflict, View};

pub(super) const ROOT: &[u8] = b"/zookeeper/quota";
const LIMITS: &[u8] = b"zookeeper_limits";
const STATS: &[u8] = b"zookeeper_stats";

/// The text of a limits or stats node, such as `count=5,bytes=-1`.
#[derive(Default)]
struct Figures(BTreeMap<String, i64>);

impl Figures {
    fn parse(text: &[u8]) -> Figures {
        let text = String::from_utf8_lossy(text);
        let pairs = text.split([',', ';']).filter_map(|pair| {
            let mut parts = pair.split('=');
            Some((parts.next()?.to_owned(), parts.next()?.parse().ok()?))
        });
        Figures(pairs.collect())
    }

    fn read(view: View, holder: &[u8], name: &[u8]) -> Option<Figures> {
        Some(Figures::parse(view.get(&path::join(holder, name))?.data().unwrap_or_default()))
    }

    /// -1 means unset.
    fn get(&self, name: &str) -> i64 {
        self.0.get(name).copied().unwrap_or(-1)
    }

    fn text(mut self, count: i64, bytes: i64) -> String {
        self.0.retain(|name, _| name != "count" && name != "bytes");
        let others: String =
            self.0.iter().map(|(name, value)| format!(";{name}={value}")).collect();
        // The stray `=` is ZooKeeper's.
        format!("count={count},bytes={bytes}{}{others}", if others.is_empty() { "" } else { "=" })
    }
}

/// The sums of the quotas under one top-level node. A hard limit counts in place of a soft one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct QuotaTotals {
    pub count_limit: i64,
    pub bytes_limit: i64,
    pub count: i64,
    pub bytes: i64,
}

impl View<'_> {
    /// By the name of the top-level node. It walks every quota, so it is not for a hot thread.
    pub fn quota_totals(self) -> BTreeMap<String, QuotaTotals> {
        let mut totals = BTreeMap::<String, QuotaTotals>::new();
        self.walk(ROOT, |holder, _| {
            let read = |name| Figures::read(self, holder, name);
            let top = holder[ROOT.len()..].split(|&byte| byte == b'/').nth(1);
            let Some((top, (limits, stats))) = top.zip(read(LIMITS).zip(read(STATS))) else {
                return;
            };
            let limit = |hard, soft| limits.get(if limits.get(hard) < 0 { soft } else { hard });
            let sums = totals.entry(String::from_utf8_lossy(top).into()).or_default();
            for (sum, part) in [
                (&mut sums.count_limit, limit("countHardLimit", "count")),
                (&mut sums.bytes_limit, limit("byteHardLimit", "bytes")),
                (&mut sums.count, stats.get("count")),
                (&mut sums.bytes, stats.get("bytes")),
            ] {
                *sum = sum.saturating_add(part);
            }
        });
        totals
    }
}

impl State {
    /// The node that holds the nearest quota at or above `path`. Its cost follows the path's depth.
    #[inline]
    fn quota_for(&self, path: &[u8]) -> Option<Vec<u8>> {
        if self.facts.quotas == 0 {
            return None;
        }
        let (view, mut holder, mut nearest) = (self.head(), ROOT.to_vec(), None);
        for name in path.split(|&byte| byte == b'/').skip(1) {
            holder.push(b'/');
            holder.extend_from_slice(name);
            if view.get(&holder).is_none() {
                break;
            }
            if view.get(&path::join(&holder, LIMITS)).is_some() {
                nearest = Some(holder.clone());
            }
        }
        nearest
    }

    /// Refuses growth by `nodes` and `bytes` past a hard limit, and reports passing a soft one.
    #[inline]
    pub(super) fn check_quota(
        &self,
        caller: &Caller,
        path: &[u8],
        nodes: i64,
        bytes: i64,
    ) -> Result<(), ErrorCode> {
        let Some(holder) = caller.rules.enforce_quota.then(|| self.quota_for(path)).flatten()
        else {
            return Ok(());
        };
        // As in ZooKeeper, each operation of a multi is measured against the usage before it began.
        let read = |name| Figures::read(self.tree.as_of(caller.previous), &holder, name);
        let Some((limits, stats)) = read(LIMITS).zip(read(STATS)) else {
            return Ok(());
        };
        for (soft, hard, growth) in
            [("count", "countHardLimit", nodes), ("bytes", "byteHardLimit", bytes)]
        {
            let (before, after) = (stats.get(soft), stats.get(soft).saturating_add(growth));
            match (limits.get(hard), limits.get(soft)) {
                (limit @ 0.., _) if growth != 0 && after > limit => {
                    return Err(ErrorCode::QuotaExceeded);
                }
                (..0, limit @ 0..) if before <= limit && after > limit => {
                    let path = String::from_utf8_lossy(&holder[ROOT.len()..]);
                    tracing::warn!(
                        "quota exceeded: {path:?} has {soft}={after}, over its soft limit of {limit}"
                    );
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Keeps the stats node over `path` current, with no new version and no watch event.
    #[inline]
    pub(super) fn count_against_quota(
        &mut self,
        zxid: Zxid,
        path: &[u8],
        nodes: i64,
        bytes: i64,
    ) -> Result<(), Conflict> {
        let Some(holder) = self.quota_for(path) else { return Ok(()) };
        let Some(stats) = Figures::read(self.head(), &holder, STATS) else { return Ok(()) };
        let (nodes, bytes) =
            (stats.get("count").wrapping_add(nodes), stats.get("bytes").wrapping_add(bytes));
        self.store_stats(zxid, &path::join(&holder, STATS), &stats.text(nodes, bytes))
    }

    /// Acts on a limits or stats node that was created (`change` 1) or deleted (-1).
    #[inline]
    pub(super) fn notice_quota_node(
        &mut self,
        zxid: Zxid,
        path: &[u8],
        change: i32,
    ) -> Result<(), Conflict> {
        let Some(rest) = path.strip_prefix(ROOT).filter(|rest| rest.starts_with(b"/")) else {
            return Ok(());
        };
        match path::split(rest) {
            Some((_, LIMITS)) => self.facts.quotas = self.facts.quotas.wrapping_add_signed(change),
            Some((counted, STATS)) if change > 0 => {
                let (mut nodes, mut bytes) = (0, 0);
                self.head().walk(counted, |_, node| {
                    (nodes, bytes) = (nodes + 1, bytes + node.meta.data_size() as i64)
                });
                self.store_stats(zxid, path, &Figures::default().text(nodes, bytes))?;
            }
            _ => {}
        }
        Ok(())
    }

    fn store_stats(&mut self, zxid: Zxid, path: &[u8], text: &str) -> Result<(), Conflict> {
        self.tree
            .update(zxid, path, Body { data: Some(Some(text.as_bytes())), acl: None }, |_| ())
            .map(drop)
    }
}
