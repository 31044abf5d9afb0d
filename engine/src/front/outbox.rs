//! A connection's unsent replies and events, in one queue.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};
use zabra_proto::jute::Put;
use zabra_proto::{ErrorCode, Event, ReplyHeader, Stat, Zxid, frame, xid};

use super::Spread;
use crate::tree::Node;

/// With this much unsent, a connection's next requests wait for its socket.
const BUDGET: usize = 256 << 10;
/// The same while the core is short of memory.
const FRUGAL_BUDGET: usize = 16 << 10;
/// Larger values are referred to, and copied only as the socket takes them.
const MAX_COPIED_VALUE: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Outbox {
    /// What precedes `tail`.
    queued: VecDeque<Bytes>,
    queued_size: usize,
    tail: Vec<u8>,
    /// The bytes copied in since the queue was last empty.
    copied_size: usize,
    /// The size of what the socket is sending.
    sending: usize,
    is_frugal: bool,
    /// Of the frames put in.
    pub sizes: Spread,
}

impl Outbox {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queued_size + self.tail.len() == 0
    }

    #[inline]
    pub fn is_over_budget(&self) -> bool {
        self.queued_size + self.tail.len() >= self.budget()
    }

    #[inline]
    fn budget(&self) -> usize {
        if self.is_frugal { FRUGAL_BUDGET } else { BUDGET }
    }

    #[inline]
    pub fn be_frugal(&mut self, is_frugal: bool) {
        self.is_frugal = is_frugal;
    }

    /// All that the socket has not taken, large values included.
    #[inline]
    pub fn size(&self) -> usize {
        self.queued_size + self.tail.len() + self.sending
    }

    /// The unsent size of each queued part, after a number that is the same for the same value.
    pub fn parts(&self) -> impl Iterator<Item = (usize, usize)> {
        self.queued.iter().map(|part| (part.as_ptr_range().end.addr(), part.len()))
    }

    pub fn shrink_to(&mut self, capacity: usize) {
        if self.is_empty() {
            self.tail.shrink_to(capacity);
        }
    }

    #[inline]
    pub fn on_sent(&mut self) {
        self.sending = 0;
    }

    /// The memory that it holds for this connection alone.
    pub fn private_size(&self) -> usize {
        self.copied_size.min(self.queued_size) + self.tail.len()
    }

    #[inline]
    pub fn frame(&mut self, fill: impl FnOnce(&mut Vec<u8>)) {
        let start = self.tail.len() + 4;
        frame::write(&mut self.tail, fill);
        self.sizes.record((self.tail.len() - start) as u64);
    }

    #[inline]
    pub fn reply(&mut self, xid: i32, zxid: Zxid, body: impl FnOnce(&mut Vec<u8>)) {
        self.frame(|out| body(out.put(ReplyHeader { xid, zxid, err: 0 })));
    }

    pub fn error(&mut self, xid: i32, zxid: Zxid, error: ErrorCode) {
        self.frame(|out| _ = out.put(ReplyHeader { xid, zxid, err: error as i32 }));
    }

    pub fn event(&mut self, zxid: Zxid, event: Event) {
        self.reply(xid::EVENT, zxid, |out| _ = out.put(event));
    }

    /// The reply to a getData.
    #[inline]
    pub fn data(&mut self, xid: i32, zxid: Zxid, node: &Node) {
        let size = node.meta.data_size();
        if size <= MAX_COPIED_VALUE {
            return self.reply(xid, zxid, |out| _ = out.put(node.data()).put(node.meta.stat()));
        }
        self.large_reply(xid, zxid, size, node.shared_data(), Some(node.meta.stat()));
    }

    /// The reply to a getChildren, from a list that others may share.
    pub fn children(
        &mut self,
        xid: i32,
        zxid: Zxid,
        parent: &Node,
        names: &Bytes,
        stat: Option<Stat>,
    ) {
        let count = parent.meta.num_children as usize;
        if names.len() > MAX_COPIED_VALUE {
            return self.large_reply(xid, zxid, count, names.clone(), stat);
        }
        self.reply(xid, zxid, |out| {
            out.put(count as u32).extend_from_slice(names);
            stat.into_iter().for_each(|stat| _ = out.put(stat));
        });
    }

    fn large_reply(
        &mut self,
        xid: i32,
        zxid: Zxid,
        count: usize,
        value: Bytes,
        stat: Option<Stat>,
    ) {
        let length = ReplyHeader::SIZE + 4 + value.len() + stat.map_or(0, |_| Stat::SIZE);
        self.sizes.record(length as u64);
        self.tail.put(length as u32).put(ReplyHeader { xid, zxid, err: 0 }).put(count as u32);
        self.copied_size += self.tail.len();
        self.queue_tail();
        self.queued_size += value.len();
        self.queued.push_back(value);
        stat.into_iter().for_each(|stat| _ = self.tail.put(stat));
    }

    pub fn discard(&mut self) {
        *self = Outbox { sizes: self.sizes, ..Outbox::default() };
    }

    fn queue_tail(&mut self) {
        self.queued_size += self.tail.len();
        self.queued.push_back(std::mem::take(&mut self.tail).into());
    }

    /// Moves the next bytes to send into `buffer`, which must be empty.
    #[inline]
    pub fn take(&mut self, buffer: &mut Vec<u8>) {
        if self.queued.is_empty() {
            (self.copied_size, self.sending) = (0, self.tail.len());
            return std::mem::swap(buffer, &mut self.tail);
        }
        let budget = self.budget();
        while let Some(next) = self.queued.front_mut().filter(|_| buffer.len() < budget) {
            let count = next.len().min(budget);
            buffer.extend_from_slice(&next[..count]);
            next.advance(count);
            self.queued_size -= count;
            self.queued.pop_front_if(|next| next.is_empty());
        }
        if self.queued.is_empty() && self.tail.len() < budget {
            buffer.append(&mut self.tail);
        }
        self.sending = buffer.len();
    }
}
