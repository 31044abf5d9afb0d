//! The leader's search for containers and TTL nodes whose time is over.

use std::time::Duration;

use zabra_proto::jute::Reader;

use super::hidden;
use crate::Time;
use crate::tree::{Lifetime, Meta, View};

/// So that a million candidates do not hold up the pipeline.
const EXAMINED_AT_ONCE: usize = 256;

#[derive(Clone, Copy, Debug)]
pub struct SweepRules {
    pub interval: Duration,
    pub max_per_minute: u32,
    /// When a container that never had a child goes.
    pub max_never_used: Option<Duration>,
}

pub struct Sweeper {
    rules: SweepRules,
    /// The encoded names that this sweep began with, and how many of those bytes are done.
    candidates: Vec<u8>,
    examined: usize,
    next_sweep: Time,
    next_step: Time,
}

impl Sweeper {
    pub fn new(rules: SweepRules, now: Time) -> Sweeper {
        let next_sweep = now + rules.interval;
        Sweeper { rules, candidates: Vec::new(), examined: 0, next_sweep, next_step: next_sweep }
    }

    pub fn next_deadline(&self) -> Time {
        self.next_step
    }

    /// The path of a node to delete now, if there is one.
    pub fn poll(&mut self, now: Time, wall_ms: i64, tree: View) -> Option<Vec<u8>> {
        if now < self.next_step {
            return None;
        }
        if self.candidates.is_empty() {
            tree.put_children(hidden::SWEPT, &mut self.candidates);
            self.next_sweep = now + self.rules.interval;
        }
        for _ in 0..EXAMINED_AT_ONCE {
            let Ok(name) = Reader::new(&self.candidates[self.examined..]).get::<&[u8]>() else {
                (self.candidates, self.examined, self.next_step) = (Vec::new(), 0, self.next_sweep);
                break;
            };
            self.examined += 4 + name.len();
            let path = hidden::member_path(name);
            if tree.node(&path).is_some_and(|node| self.is_over(&node.meta, wall_ms)) {
                self.next_step = now + Duration::from_secs(60) / self.rules.max_per_minute.max(1);
                return Some(path);
            }
        }
        None
    }

    fn is_over(&self, meta: &Meta, wall_ms: i64) -> bool {
        let older_than =
            |millis: u128| i128::from(wall_ms) - i128::from(meta.mtime) > millis as i128;
        meta.num_children == 0
            && match meta.lifetime() {
                Lifetime::Container => {
                    meta.cversion > 0
                        || self
                            .rules
                            .max_never_used
                            .is_some_and(|limit| older_than(limit.as_millis()))
                }
                Lifetime::Ttl { millis } => older_than(millis.into()),
                Lifetime::Persistent | Lifetime::Session(_) => false,
            }
    }
}
