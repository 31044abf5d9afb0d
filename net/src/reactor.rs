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
/// After so many short waits in a row with one client, the next is likely to be short too.
const SHORT_WAITS_BEFORE_POLLING: u32 = 4;
const LOOKS_PER_YIELD: u32 = 32;
const REST_WHEN_CONTESTED: Duration = Duration::from_millis(250);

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
    /// The longest wait that counts as short.
    poll_for: Duration,
    short_waits: u32,
    /// The client that was last heard.
    speaker: usize,
    contested_until: Time,
}

impl Reactor {
    pub fn new(bell: Arc<Doorbell>, poll_for: Duration) -> io::Result<Reactor> {
        let mut ring = Ring::new(ENTRIES, BUFFER_SIZE, BUFFER_COUNT)?;
        let eventfd = Rc::new(bell.eventfd.try_clone()?);
        ring.read_event(&eventfd, Token::Doorbell);
        Ok(Reactor {
            ring,
            bell,
            eventfd,
            poll_for,
            short_waits: 0,
            speaker: 0,
            contested_until: Time::ZERO,
        })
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
        if completions.iter().any(|(token, _)| matches!(token, Token::Doorbell)) {
            self.ring.read_event(&self.eventfd, Token::Doorbell);
        }
        Ok(())
    }

    /// Waking an idle CPU takes about as long as answering a request, and a client that waits for
    /// each answer pays that every time. So in such a conversation the thread looks out for the
    /// next step for a moment. Among many clients it sleeps, or it would crowd out the host's
    /// other work, which then takes the CPU for milliseconds.
    fn poll_or_sleep(
        &mut self,
        deadline: Option<Time>,
        completions: &mut Completions,
    ) -> io::Result<()> {
        let start = clock::now();
        let short_until = start + self.poll_for;
        let may_poll =
            self.short_waits >= SHORT_WAITS_BEFORE_POLLING && start >= self.contested_until;
        if may_poll {
            self.ring.submit()?;
            self.poll(deadline.map_or(short_until, |deadline| deadline.min(short_until)));
        }
        let now = if may_poll { clock::now() } else { start };
        self.ring.wait(deadline.map(|deadline| deadline.saturating_sub(now)), completions)?;
        let was_short = clock::now() < short_until;
        let speaker = completions.iter().find_map(|completion| match completion {
            (Token::Client { key }, Completion::Received(_)) => Some(*key),
            _ => None,
        });
        let goes_on = speaker.is_none_or(|key| std::mem::replace(&mut self.speaker, key) == key);
        self.short_waits =
            if was_short && goes_on { self.short_waits.saturating_add(1) } else { 0 };
        Ok(())
    }

    /// It gives way to any thread that can run. One that then keeps the CPU would have had to give
    /// it back to a sleeper, so polling stops for a while.
    fn poll(&mut self, until: Time) {
        while !(0..LOOKS_PER_YIELD).any(|_| self.look()) {
            let before = clock::now();
            if before >= until {
                return;
            }
            std::thread::yield_now();
            let after = clock::now();
            if after - before > self.poll_for {
                self.contested_until = after + REST_WHEN_CONTESTED;
            }
        }
    }

    fn look(&mut self) -> bool {
        std::hint::spin_loop();
        self.ring.has_news()
    }
}
