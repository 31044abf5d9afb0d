//! Submission and completion.
//!
//! Soundness rests on one rule: an operation has at most one entry with the kernel, and leaves
//! `operations` only on that entry's last completion. Its buffers are on the heap, so they stay
//! where they are when the table grows.

use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::os::fd::{AsFd, AsRawFd};
use std::rc::Rc;
use std::time::Duration;
use std::{io, mem};

use io_uring::types::{Fd, SubmitArgs, Timespec};
use io_uring::{IoUring, cqueue, opcode, squeue};

use crate::operation::{Kind, Operation, Operations};
use crate::pool::{self, Pool};
use crate::{AlignedBuffer, Completion, End, OpId};

/// Marks the completion of a cancellation itself, which tells us nothing.
const IGNORED: u64 = u64::MAX;

/// A ring that belongs to the thread that made it. That thread must sleep in [`Ring::wait`],
/// because the kernel finishes operations only there.
pub struct Ring<T: Copy> {
    ring: IoUring,
    operations: Operations<T>,
    /// Entries that found the submission queue full, in order.
    overflow: VecDeque<squeue::Entry>,
    /// Receives that stopped for lack of a buffer, and have no entry with the kernel.
    starved: Vec<OpId>,
    pool: Rc<Pool>,
    /// Where the kernel puts eventfd counters. Never read.
    event_sink: Rc<UnsafeCell<u64>>,
}

impl<T: Copy> Ring<T> {
    /// `entries` is how many operations one system call can submit; any number may be in flight.
    /// `buffer_count` must be a power of two. Buffers take memory only once they are needed.
    pub fn new(entries: u32, buffer_size: u32, buffer_count: u16) -> io::Result<Self> {
        let ring = IoUring::builder()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_taskrun_flag()
            .setup_submit_all()
            .setup_cqsize(entries.saturating_mul(2).saturating_add(buffer_count.into()))
            .setup_clamp()
            .build(entries)?;
        // SAFETY: `drop` keeps the pool until every operation has ended.
        let pool = unsafe { Pool::register(&ring, buffer_size, buffer_count)? };
        Ok(Ring {
            ring,
            operations: Operations::new(),
            overflow: VecDeque::new(),
            starved: Vec::new(),
            pool,
            event_sink: Rc::default(),
        })
    }

    /// Yields one [`Completion::Readable`] when `listener` has a connection, or has been shut down.
    pub fn await_caller(&mut self, listener: &Rc<impl AsFd + 'static>, token: T) -> OpId {
        self.start(listener, Kind::Poll, token)
    }

    /// Yields [`Completion::Received`] as bytes arrive, until [`Completion::ReceiveEnded`].
    /// When buffers run out it pauses, and goes on by itself once one is recycled.
    pub fn receive(&mut self, socket: &Rc<impl AsFd + 'static>, token: T) -> OpId {
        self.start(socket, Kind::Receive, token)
    }

    /// Sends all of `bytes`. Keep one send in flight on a socket, or their bytes may interleave.
    #[inline]
    pub fn send(&mut self, socket: &Rc<impl AsFd + 'static>, bytes: Vec<u8>, token: T) -> OpId {
        self.start(socket, Kind::Send { bytes, sent: 0 }, token)
    }

    /// Writes with RWF_DSYNC. A short write is reported, and not continued.
    pub fn write_durably(
        &mut self,
        file: &Rc<impl AsFd + 'static>,
        buffer: AlignedBuffer,
        offset: u64,
        token: T,
    ) -> OpId {
        self.start(file, Kind::Write { buffer, offset }, token)
    }

    /// Yields one [`Completion::Event`] when `eventfd` is signalled.
    pub fn read_event(&mut self, eventfd: &Rc<impl AsFd + 'static>, token: T) -> OpId {
        self.start(eventfd, Kind::ReadEvent, token)
    }

    /// Asks an operation to end early. It still yields its last completion, and perhaps others
    /// before that. Does nothing if the operation has ended.
    pub fn cancel(&mut self, id: OpId) {
        let Some(operation) = self.operations.get_mut(id) else { return };
        if mem::replace(&mut operation.cancelled, true) {
            return;
        }
        if let Some(position) = self.starved.iter().position(|&starved| starved == id) {
            // The kernel has nothing to cancel, so a no-op supplies the last completion.
            self.starved.remove(position);
            self.push(opcode::Nop::new().build().user_data(id.0));
        } else {
            self.push(opcode::AsyncCancel::new(id.0).build().user_data(IGNORED));
        }
    }

    /// Hands the operations started so far to the kernel, without waiting.
    pub fn submit(&mut self) -> io::Result<()> {
        self.fill_queue()?;
        if self.ring.submission().is_empty() { Ok(()) } else { tolerate(self.ring.submit()) }
    }

    /// Whether the kernel has something for [`Ring::wait`]. It takes no system call.
    #[inline]
    pub fn has_news(&mut self) -> bool {
        let is_deferred = self.ring.submission().taskrun();
        is_deferred || !self.ring.completion().is_empty()
    }

    /// Submits, sleeps until something completes or `timeout` passes, and appends the completions
    /// to `out`. A zero timeout polls. It may return early with none, as after a signal.
    pub fn wait(
        &mut self,
        timeout: Option<Duration>,
        out: &mut Vec<(T, Completion)>,
    ) -> io::Result<()> {
        self.fill_queue()?;
        tolerate(match timeout {
            None => self.ring.submit_and_wait(1),
            Some(Duration::ZERO) => self.ring.submit(),
            Some(timeout) => {
                let timeout = Timespec::from(timeout);
                self.ring.submitter().submit_with_args(1, &SubmitArgs::new().timespec(&timeout))
            }
        })?;
        let starved_before = self.starved.len();
        while let Some(entry) = { self.ring.completion().next() } {
            if entry.user_data() != IGNORED {
                self.complete(&entry, out);
            }
        }
        if self.starved.len() > starved_before {
            self.pool.grow();
        }
        Ok(())
    }

    #[inline]
    fn start(&mut self, owner: &Rc<impl AsFd + 'static>, kind: Kind, token: T) -> OpId {
        let (fd, _owner) = (owner.as_fd().as_raw_fd(), Rc::clone(owner));
        let id = self.operations.insert(Operation { token, kind, fd, _owner, cancelled: false });
        self.arm(id);
        id
    }

    /// Queues the entry for an operation that has none.
    #[inline]
    fn arm(&mut self, id: OpId) {
        let operation = self.operations.get_mut(id).expect("only live operations are armed");
        let fd = Fd(operation.fd);
        let length = |bytes: &[u8]| bytes.len().min(i32::MAX as usize) as u32;
        let entry = match &operation.kind {
            Kind::Poll => opcode::PollAdd::new(fd, libc::POLLIN as u32).build(),
            Kind::Receive => opcode::RecvMulti::new(fd, pool::GROUP).build(),
            Kind::Send { bytes, sent } => {
                let rest = &bytes[*sent..];
                opcode::Send::new(fd, rest.as_ptr(), length(rest)).flags(libc::MSG_NOSIGNAL).build()
            }
            Kind::Write { buffer, offset } => {
                let write = opcode::Write::new(fd, buffer.as_ptr(), length(buffer));
                write.offset(*offset).rw_flags(libc::RWF_DSYNC).build()
            }
            Kind::ReadEvent => opcode::Read::new(fd, self.event_sink.get().cast(), 8).build(),
        };
        self.push(entry.user_data(id.0));
    }

    #[inline]
    fn push(&mut self, entry: squeue::Entry) {
        if !(self.overflow.is_empty() && try_push(&mut self.ring, &entry)) {
            self.overflow.push_back(entry);
        }
    }

    /// Puts all that waits for submission in the queue, submitting whenever that is full.
    #[inline]
    fn fill_queue(&mut self) -> io::Result<()> {
        if !self.starved.is_empty() && !self.pool.is_all_lent() {
            mem::take(&mut self.starved).into_iter().for_each(|id| self.arm(id));
        }
        while let Some(entry) = self.overflow.front() {
            if try_push(&mut self.ring, entry) {
                self.overflow.pop_front();
                continue;
            }
            tolerate(self.ring.submit())?;
            if self.ring.submission().is_full() {
                // The kernel wants its completions taken first.
                break;
            }
        }
        Ok(())
    }

    #[inline]
    fn complete(&mut self, entry: &cqueue::Entry, out: &mut Vec<(T, Completion)>) {
        let (id, result, flags) = (OpId(entry.user_data()), entry.result(), entry.flags());
        let operation = self.operations.get_mut(id).expect("a completion has an operation");
        // SAFETY: this completion reports that buffer and length, and is seen once.
        let buffer = cqueue::buffer_select(flags)
            .map(|buffer| unsafe { self.pool.lend(buffer, result.max(0) as u32) });

        let is_unfinished = match (&mut operation.kind, buffer) {
            (Kind::Receive, Some(bytes)) if result > 0 => {
                out.push((operation.token, Completion::Received(bytes)));
                true
            }
            (Kind::Receive, _) => result == -libc::ENOBUFS,
            (Kind::Send { bytes, sent }, _) if result > 0 => {
                *sent += result as usize;
                *sent < bytes.len()
            }
            _ => false,
        };
        if cqueue::more(flags) {
            return;
        }
        match (is_unfinished, operation.cancelled) {
            (true, false) if result == -libc::ENOBUFS => self.starved.push(id),
            (true, false) => self.arm(id),
            (true, true) => out.push(last_completion(self.operations.remove(id), -libc::ECANCELED)),
            (false, _) => out.push(last_completion(self.operations.remove(id), result)),
        }
    }
}

impl<T: Copy> Drop for Ring<T> {
    /// Cancels what is in flight, and waits until the kernel has let go of our memory.
    fn drop(&mut self) {
        self.operations.ids().into_iter().for_each(|id| self.cancel(id));
        while !self.operations.is_empty() {
            if self.wait(None, &mut Vec::new()).is_err() {
                // The kernel may still use these, so they can never be freed.
                mem::forget(mem::replace(&mut self.operations, Operations::new()));
                mem::forget((Rc::clone(&self.pool), Rc::clone(&self.event_sink)));
            }
        }
    }
}

#[inline]
fn try_push(ring: &mut IoUring, entry: &squeue::Entry) -> bool {
    // SAFETY: an entry points only at its operation's buffer, the pool or the event sink. All
    // of them, and its descriptor, are kept until its last completion.
    unsafe { ring.submission().push(entry).is_ok() }
}

#[inline]
fn last_completion<T>(operation: Operation<T>, result: i32) -> (T, Completion) {
    let count = usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result));
    let completion = match operation.kind {
        Kind::Poll => Completion::Readable(count.map(drop)),
        Kind::Receive => Completion::ReceiveEnded(match count {
            Err(error) if result != -libc::ECANCELED => End::Failed(error),
            Ok(_) if !operation.cancelled => End::Closed,
            _ => End::Cancelled,
        }),
        Kind::Send { bytes, sent } if sent == bytes.len() => Completion::Sent(bytes, Ok(())),
        Kind::Send { bytes, .. } => {
            Completion::Sent(bytes, count.and(Err(io::ErrorKind::WriteZero.into())))
        }
        Kind::Write { buffer, .. } => Completion::Written(buffer, count),
        Kind::ReadEvent => Completion::Event(count.map(drop)),
    };
    (operation.token, completion)
}

/// A timeout, a signal or a backlog of completions ends a system call early, and is no failure.
#[inline]
fn tolerate(entered: io::Result<usize>) -> io::Result<()> {
    use libc::{EAGAIN, EBUSY, EINTR, ETIME};
    match entered {
        Err(error) if matches!(error.raw_os_error(), Some(ETIME | EINTR | EBUSY | EAGAIN)) => {
            Ok(())
        }
        other => other.map(drop),
    }
}
