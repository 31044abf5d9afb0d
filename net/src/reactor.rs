//! Where a hot thread sleeps: one ring for its sockets, its log writes, its timer and its doorbell.

use std::io;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use zabra_engine::Time;
use zabra_ring::Completion;
use zabra_zab::Channel;

use crate::clock;
use crate::mail::Doorbell;

const ENTRIES: u32 = 1024;
const BUFFER_SIZE: u32 = 16 << 10;
const BUFFER_COUNT: u16 = 512;

/// Whom an operation belongs to.
#[derive(Clone, Copy, Debug)]
pub enum Token {
    Doorbell,
    Log,
    Peer { link: u64, channel: Channel },
    Client { key: usize },
}

pub type Ring = zabra_ring::Ring<Token>;
pub type Completions = Vec<(Token, Completion)>;

pub struct Reactor {
    pub ring: Ring,
    bell: Arc<Doorbell>,
    eventfd: Rc<OwnedFd>,
}

impl Reactor {
    pub fn new(bell: Arc<Doorbell>) -> io::Result<Reactor> {
        let mut ring = Ring::new(ENTRIES, BUFFER_SIZE, BUFFER_COUNT)?;
        let eventfd = Rc::new(bell.eventfd.try_clone()?);
        ring.read_event(&eventfd, Token::Doorbell);
        Ok(Reactor { ring, bell, eventfd })
    }

    /// Submits, and sleeps until something completes, the bell rings or the deadline comes.
    pub fn wait(
        &mut self,
        deadline: Option<Time>,
        completions: &mut Completions,
    ) -> io::Result<()> {
        let timeout = match self.bell.may_sleep() {
            true => deadline.map(|deadline| deadline.saturating_sub(clock::now())),
            false => Some(Duration::ZERO),
        };
        self.ring.wait(timeout, completions)?;
        self.bell.wake();
        if completions.iter().any(|(token, _)| matches!(token, Token::Doorbell)) {
            self.ring.read_event(&self.eventfd, Token::Doorbell);
        }
        Ok(())
    }
}
