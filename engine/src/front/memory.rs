//! Bounding the memory that clients can make a core hold: `docs/limits.md` has the rules.
//!
//! Making clients wait for room would let those that never finish a frame starve the others. So
//! past a limit, the core drops the connections that are most to blame.

use std::time::Duration;

use ahash::AHashSet;

use super::Front;
use super::connection::{Connection, Pending};
use super::core::Core;
use crate::Time;

/// A connection that holds no more than this is neither counted nor dropped.
const ALLOWANCE: usize = 4 << 10;
/// A client with more than this unread, in replies and events that could not wait, is dropped.
const MAX_UNSENT: usize = 128 << 20;

/// In bytes, for one core.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Requests that are unfinished or waiting, and replies and events that are unsent.
    pub buffers: usize,
    pub watches: usize,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits { buffers: 128 << 20, watches: 512 << 20 }
    }
}

/// What a core's connections hold in buffers.
#[derive(Default)]
pub(super) struct Buffered {
    /// Too high if connections refer to the same large value.
    estimate: usize,
    /// By how much the last close look found it to be, at least.
    pub discount: usize,
}

impl Connection {
    #[inline]
    fn buffered(&self) -> usize {
        let input = if self.input.is_empty() { 0 } else { self.input.capacity() };
        let pending = self.deferred.len() + self.pending.len() * size_of::<(Pending, Time)>();
        let size = input + pending + self.outbox.size();
        if size > ALLOWANCE && !self.abandoned { size } else { 0 }
    }

    /// Gives back the room that a burst has left behind.
    pub(super) fn shrink(&mut self) {
        for buffer in [&mut self.input, &mut self.deferred] {
            if buffer.is_empty() && buffer.try_reclaim(ALLOWANCE) {
                *buffer = Default::default();
            }
        }
        self.pending.shrink_to(ALLOWANCE / size_of::<(Pending, Time)>());
        self.outbox.shrink_to(ALLOWANCE);
    }
}

impl Core {
    /// Brings the total in line with what the connection holds now.
    #[inline]
    pub fn weigh(&mut self, connection: &mut Connection) {
        let size = connection.buffered();
        let before = std::mem::replace(&mut connection.weight, size);
        if before == 0 {
            connection.progress_at = self.now;
        }
        self.buffered.estimate = self.buffered.estimate - before + size;
    }

    #[inline]
    pub fn limit_unsent(&mut self, connection: &mut Connection) {
        if connection.outbox.private_size() > MAX_UNSENT {
            self.abandon(
                connection,
                format_args!("it has left over {} MiB of replies unread", MAX_UNSENT >> 20),
            );
        }
    }

    /// Whether replies should be taken in small parts, so that many fit.
    #[inline]
    pub fn is_short_of_memory(&self) -> bool {
        self.buffered.estimate > self.settings.limits.buffers / 4
    }
}

impl Front {
    #[inline]
    pub(super) fn enforce_limits(&mut self) {
        let Core { settings, buffered, watches, .. } = &self.core;
        let too_many_watches = watches.size() > settings.limits.watches;
        if buffered.estimate > settings.limits.buffers + buffered.discount {
            self.shed_buffers();
        }
        if too_many_watches {
            self.shed_watches();
        }
    }

    /// Keeps connections for as long as they fit, and last those that have sat longest on most.
    #[cold]
    fn shed_buffers(&mut self) {
        let (limit, core) = (self.core.settings.limits.buffers, &mut self.core);
        let mut holders: Vec<_> = self.connections.iter().filter(|one| one.weight > 0).collect();
        holders.sort_by_cached_key(|one| {
            let stuck_for = core.now.saturating_sub(one.progress_at) + Duration::from_millis(1);
            stuck_for.as_micros() * one.weight as u128
        });
        let (mut kept, mut largest, mut values) = (0, 0, AHashSet::new());
        for connection in holders {
            let mut own = AHashSet::new();
            let repeats = connection
                .outbox
                .parts()
                .filter(|&(identity, _)| values.contains(&identity) || !own.insert(identity));
            let size = connection.weight - repeats.map(|(_, size)| size).sum::<usize>();
            // The largest is left out, since one reply may be larger than a core's share. An
            // eighth is left free, so that the next look is not needed at once.
            if kept + size - largest.max(size) <= limit - limit / 8 {
                (kept, largest) = (kept + size, largest.max(size));
                values.extend(own);
            } else {
                let reason = "the clients' buffers are full (limits.buffersMb)";
                core.abandon(connection, format_args!("it holds {} KiB, and {reason}", size >> 10));
            }
        }
        core.buffered.discount = core.buffered.estimate - (kept - largest);
    }

    #[cold]
    fn shed_watches(&mut self) {
        while self.core.watches.size() > self.core.settings.limits.watches
            && let Some(greediest) =
                self.core.watches.greediest().and_then(|id| self.connections.get(id))
        {
            let reason = "it has the most watches, and there are too many (limits.watchesMb)";
            self.core.abandon(greediest, format_args!("{reason}"));
        }
    }
}
