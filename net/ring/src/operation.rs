//! Operations in flight, and what they end in.

use std::io;
use std::os::fd::{AsFd, RawFd};
use std::rc::Rc;

use crate::{AlignedBuffer, Received};

/// What an operation yields. After `Received` it goes on; any other is its last.
#[derive(Debug)]
pub enum Completion {
    Readable(io::Result<()>),
    Received(Received),
    ReceiveEnded(End),
    /// `Ok` means that every byte was sent. The buffer comes back unchanged.
    Sent(Vec<u8>, io::Result<()>),
    /// How many bytes are durable, which may be fewer than the buffer holds.
    Written(AlignedBuffer, io::Result<usize>),
    /// The eventfd was signalled, and its counter is zero again.
    Event(io::Result<()>),
}

/// Why a receive ended.
#[derive(Debug)]
pub enum End {
    /// The peer will send no more.
    Closed,
    /// Nothing was lost: a new receive continues where this one stopped.
    Cancelled,
    Failed(io::Error),
}

/// Names an operation. Once that has ended it names nothing, even if its slot is used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpId(pub(crate) u64);

impl OpId {
    fn slot(self) -> usize {
        self.0 as u32 as usize
    }
}

pub(crate) struct Operation<T> {
    pub token: T,
    pub kind: Kind,
    pub fd: RawFd,
    /// Keeps `fd` open.
    pub _owner: Rc<dyn AsFd>,
    pub cancelled: bool,
}

pub(crate) enum Kind {
    Poll,
    Receive,
    Send { bytes: Vec<u8>, sent: usize },
    Write { buffer: AlignedBuffer, offset: u64 },
    ReadEvent,
}

/// The operations in flight. An id is a count of the slot's uses, then the slot's index.
pub(crate) struct Operations<T> {
    slots: Vec<(OpId, Option<Operation<T>>)>,
    free: Vec<usize>,
}

impl<T> Operations<T> {
    pub fn new() -> Self {
        Operations { slots: Vec::new(), free: Vec::new() }
    }

    #[inline]
    pub fn insert(&mut self, operation: Operation<T>) -> OpId {
        let index = self.free.pop().unwrap_or_else(|| {
            self.slots.push((OpId(self.slots.len() as u64), None));
            self.slots.len() - 1
        });
        let (id, slot) = &mut self.slots[index];
        *id = OpId(id.0.wrapping_add(1 << 32));
        *slot = Some(operation);
        *id
    }

    #[inline]
    pub fn get_mut(&mut self, id: OpId) -> Option<&mut Operation<T>> {
        self.slots.get_mut(id.slot()).filter(|(current, _)| *current == id)?.1.as_mut()
    }

    #[inline]
    pub fn remove(&mut self, id: OpId) -> Operation<T> {
        self.free.push(id.slot());
        self.slots[id.slot()].1.take().expect("an operation ends once")
    }

    pub fn is_empty(&self) -> bool {
        self.free.len() == self.slots.len()
    }

    pub fn ids(&self) -> Vec<OpId> {
        self.slots.iter().filter(|(_, slot)| slot.is_some()).map(|(id, _)| *id).collect()
    }
}
