//! A connection's unsent replies and events, in one queue.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};
use zabra_proto::jute::Put;
use zabra_proto::{ErrorCode, Event, ReplyHeader, Stat, Zxid, frame, xid};

use crate::tree::Node;

/// With this much unsent, a connection's next requests wait for its socket.
const BUDGET: usize = 256 << 10;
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
    pub frames: u64,
}

impl Outbox {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queued_size + self.tail.len() == 0
    }

    #[inline]
    pub fn is_over_budget(&self) -> bool {
        self.queued_size + self.tail.len() >= BUDGET
    }

    /// The memory that it holds for this connection alone.
    pub fn private_size(&self) -> usize {
        self.copied_size.min(self.queued_size) + self.tail.len()
    }

    #[inline]
    pub fn frame(&mut self, fill: impl FnOnce(&mut Vec<u8>)) {
        self.frames += 1;
        frame::write(&mut self.tail, fill);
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
        self.frames += 1;
        let length = ReplyHeader::SIZE + 4 + size + Stat::SIZE;
        self.tail.put(length as u32).put(ReplyHeader { xid, zxid, err: 0 }).put(size as u32);
        self.copied_size += self.tail.len();
        self.queue_tail();
        self.queued_size += size;
        self.queued.push_back(node.shared_data());
        self.tail.put(node.meta.stat());
    }

    pub fn discard(&mut self) {
        *self = Outbox { frames: self.frames, ..Outbox::default() };
    }

    fn queue_tail(&mut self) {
        self.queued_size += self.tail.len();
        self.queued.push_back(std::mem::take(&mut self.tail).into());
    }

    /// Moves the next bytes to send into `buffer`, which must be empty.
    #[inline]
    pub fn take(&mut self, buffer: &mut Vec<u8>) {
        if self.queued.is_empty() {
            self.copied_size = 0;
            return std::mem::swap(buffer, &mut self.tail);
        }
        while let Some(next) = self.queued.front_mut().filter(|_| buffer.len() < BUDGET) {
            let count = next.len().min(BUDGET);
            buffer.extend_from_slice(&next[..count]);
            next.advance(count);
            self.queued_size -= count;
            self.queued.pop_front_if(|next| next.is_empty());
        }
        if self.queued.is_empty() && self.tail.len() < BUDGET {
            buffer.append(&mut self.tail);
        }
    }
}
