//! Reaching a hot thread from another.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::AcqRel;
use std::sync::{Arc, mpsc};

use rustix::event::{EventfdFlags, eventfd};

const AWAKE: u8 = 0;
const ASLEEP: u8 = 1;
const RUNG: u8 = 2;

/// Wakes a thread, with a system call only if it sleeps.
///
/// Its thread writes to it in every turn, so it has a cache line of its own.
#[repr(align(128))]
pub struct Doorbell {
    state: AtomicU8,
    pub eventfd: OwnedFd,
}

impl Doorbell {
    pub fn new() -> io::Result<Arc<Doorbell>> {
        let eventfd = eventfd(0, EventfdFlags::CLOEXEC)?;
        Ok(Arc::new(Doorbell { state: AtomicU8::new(AWAKE), eventfd }))
    }

    /// The thread will take another turn, and see in it all that was done before this call.
    pub fn ring(&self) {
        if self.state.swap(RUNG, AcqRel) == ASLEEP {
            rustix::io::write(&self.eventfd, &1u64.to_ne_bytes()).expect("an eventfd has room");
        }
    }

    /// Whether the thread may sleep. It may not if the bell has rung since [`Doorbell::wake`].
    pub fn may_sleep(&self) -> bool {
        self.state.swap(ASLEEP, AcqRel) != RUNG
    }

    pub fn wake(&self) {
        self.state.swap(AWAKE, AcqRel);
    }
}

/// For what is rare. Writes and their outcomes go by [`crate::lane`].
pub struct Mailbox<T> {
    sender: mpsc::Sender<T>,
    bell: Arc<Doorbell>,
}

impl<T> Mailbox<T> {
    pub fn new(bell: &Arc<Doorbell>) -> (Mailbox<T>, mpsc::Receiver<T>) {
        let (sender, receiver) = mpsc::channel();
        (Mailbox { sender, bell: bell.clone() }, receiver)
    }

    pub fn post(&self, mail: T) {
        // The receiver is gone only when the process is ending.
        _ = self.sender.send(mail);
        self.bell.ring();
    }

    /// Posts a question. The answer comes through what is returned.
    pub fn ask<A>(&self, question: impl FnOnce(mpsc::Sender<A>) -> T) -> mpsc::Receiver<A> {
        let (reply, answer) = mpsc::channel();
        self.post(question(reply));
        answer
    }
}

impl<T> Clone for Mailbox<T> {
    fn clone(&self) -> Self {
        Mailbox { sender: self.sender.clone(), bell: self.bell.clone() }
    }
}
