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
use crate::polling::Polling;

const ENTRIES: u32 = 1024;
const BUFFER_SIZE: u32 = 16 << 10;
const BUFFER_COUNT: u16 = 512;
const LOOKS_PER_YIELD: u32 = 32;

/// Whom an operation belongs to.
#[derive(Clone, Copy, Debug)]
pub enum Token {
    Doorbell,
    Log,
    Peer { link: u64, channel: Channel },
    Listener { key: usize },
    Client { key: usize },
}

pub type Ring = zabra_ring::Ring<Token>;
pub type Completions = Vec<(Token, Completion)>;

pub struct Reactor {
    pub ring: Ring,
    bell: Arc<Doorbell>,
    eventfd: Rc<OwnedFd>,
    polling: Polling,
}

impl Reactor {
    pub fn new(bell: Arc<Doorbell>, poll_for: Duration) -> io::Result<Reactor> {
        let mut ring = Ring::new(ENTRIES, BUFFER_SIZE, BUFFER_COUNT)?;
        let eventfd = Rc::new(bell.eventfd.try_clone()?);
        ring.read_event(&eventfd, Token::Doorbell);
        Ok(Reactor { ring, bell, eventfd, polling: Polling::new(poll_for) })
    }

    /// Submits, and sleeps until something completes, the bell rings or the deadline comes.
    pub fn wait(
        &mut self,
        deadline: Option<Time>,
        completions: &mut Completions,
    ) -> io::Result<()> {
        match self.bell.may_sleep() {
            true => self.poll_or_sleep(deadline, completions)?,
            false => self.ring.wait(Some(Duration::ZERO), completions)?,
        }
        self.bell.wake();
        for completion in &*completions {
            match *completion {
                (Token::Doorbell, _) => _ = self.ring.read_event(&self.eventfd, Token::Doorbell),
                (Token::Client { key }, Completion::Sent(..)) => self.polling.on_sent(key),
                (Token::Client { key }, Completion::Received(_)) => self.polling.on_heard(key),
                _ => {}
            }
        }
        Ok(())
    }

    fn poll_or_sleep(
        &mut self,
        deadline: Option<Time>,
        completions: &mut Completions,
    ) -> io::Result<()> {
        let start = clock::now();
        let mut now = start;
        if let Some(until) = self.polling.until(start) {
            self.ring.submit()?;
            self.poll(deadline.map_or(until, |deadline| deadline.min(until)));
            now = clock::now();
        }
        self.ring.wait(deadline.map(|deadline| deadline.saturating_sub(now)), completions)?;
        self.polling.on_waited(clock::now() - start);
        Ok(())
    }

    /// It gives way to any thread that can run.
    fn poll(&mut self, until: Time) {
        while !(0..LOOKS_PER_YIELD).any(|_| self.look()) {
            let before = clock::now();
            if before >= until {
                return;
            }
            std::thread::yield_now();
            self.polling.on_gave_way(before, clock::now());
        }
    }

    fn look(&mut self) -> bool {
        std::hint::spin_loop();
        self.ring.has_news()
    }
}
