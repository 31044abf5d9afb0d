//! The loop that keeps every connection busy: one thread, one ring, one clock read a turn.

use std::mem;
use std::net::TcpStream;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use zabra_ring::{Completion, End, Ring};

use super::Plan;
use super::check::Checker;
use super::framer::Framer;
use super::schedule::Schedule;
use super::script::{Script, Share};
use super::tally::Tally;
use super::tree::Tree;
use crate::client::{Client, SESSION_TIMEOUT};
use crate::host::Cipher;
use crate::interrupt;

/// Not a power of two, or the starts of all buffers would compete for the same cache sets.
const BUFFER_SIZE: u32 = (64 << 10) + 64;
/// So many requests are worth a system call. Holding back more would leave the server idle.
const SUBMIT_AFTER: u32 = 256;
/// How soon a silent run notices Ctrl-C.
const LONGEST_SLEEP: Duration = Duration::from_millis(200);

struct Connection<'a> {
    #[expect(clippy::redundant_allocation, reason = "the ring takes an `Rc`")]
    socket: Rc<Arc<TcpStream>>,
    cipher: &'a mut Cipher,
    script: Script,
    checker: Checker,
    framer: Framer,
    unsent: Vec<u8>,
    /// The other send buffer, while the ring does not have it.
    spare: Option<Vec<u8>>,
    /// At a fixed rate, the number in the schedule of this connection's next request.
    next_request: u64,
}

/// Times are nanoseconds since `start`.
pub struct Driver<'a> {
    ring: Ring<usize>,
    connections: Vec<Connection<'a>>,
    tree: &'a mut Tree,
    outstanding: usize,
    schedule: Option<Schedule>,
    /// How many requests the schedule has called for.
    released: u64,
    is_issuing: bool,
    unsubmitted: u32,
    start: Instant,
    now: u64,
    last_heard: u64,
    issued: u64,
    pub answered: u64,
    pub tally: Tally,
}

impl<'a> Driver<'a> {
    /// Takes over the connections of `sessions`, until [`Driver::drain`] has returned.
    pub fn new(sessions: &'a mut [Client], plan: &Plan, tree: &'a mut Tree) -> Result<Driver<'a>> {
        let mut ring = Ring::new(1024, BUFFER_SIZE, 512).context(
            "cannot use io_uring: it needs Linux 6.1, the sysctl kernel.io_uring_disabled=0, \
             and in a container a seccomp profile that allows it",
        )?;
        let (mut connections, count) = (Vec::new(), sessions.len());
        for (index, session) in sessions.iter_mut().enumerate() {
            let socket = Rc::new(session.line.socket.clone());
            let share = Share { index: index as u32, connections: count as u32 };
            ring.receive(&socket, index);
            connections.push(Connection {
                socket,
                script: Script::new(plan.operation, share, tree),
                checker: Checker::new(tree, session.last_zxid()),
                cipher: &mut session.line.cipher,
                framer: Framer::default(),
                unsent: Vec::new(),
                spare: Some(Vec::new()),
                next_request: index as u64,
            });
        }
        let mut driver = Driver {
            ring,
            connections,
            outstanding: tree.shape.outstanding as usize,
            tree,
            schedule: plan.rate.map(|per_second| Schedule { per_second }),
            released: 0,
            is_issuing: true,
            unsubmitted: 0,
            start: Instant::now(),
            now: 0,
            last_heard: 0,
            issued: 0,
            answered: 0,
            tally: Tally::new(),
        };
        (0..count).try_for_each(|index| driver.fill(index))?;
        Ok(driver)
    }

    pub fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.now)
    }

    /// The newest epoch in any reply.
    pub fn epoch(&self) -> u32 {
        self.connections.iter().map(|each| each.checker.last_zxid().epoch()).max().unwrap_or(0)
    }

    /// Requests that are due and not sent, because their connections are full.
    pub fn backlog(&self) -> u64 {
        self.released.saturating_sub(self.issued)
    }

    /// Whether all is answered, and nothing more will be asked.
    pub fn is_finished(&self) -> bool {
        self.answered == self.issued
            && (!self.is_issuing || self.connections.iter().all(|each| each.script.is_finished()))
    }

    /// Stops asking, and waits for the replies that are still to come.
    pub fn drain(&mut self) -> Result<()> {
        (self.is_issuing, self.schedule) = (false, None);
        self.run_until(Duration::MAX)
    }

    pub fn run_until(&mut self, end: Duration) -> Result<()> {
        let mut completions = Vec::new();
        while self.elapsed() < end && !self.is_finished() {
            let wake = self.release()?.min(end);
            let timeout = wake.saturating_sub(self.elapsed()).min(LONGEST_SLEEP);
            self.unsubmitted = 0;
            self.ring.wait(Some(timeout), &mut completions)?;
            self.now = self.start.elapsed().as_nanos() as u64;
            for (index, completion) in completions.drain(..) {
                self.complete(index, completion).with_context(|| format!("connection {index}"))?;
            }
            let silence = Duration::from_nanos(self.now - self.last_heard);
            ensure!(silence < SESSION_TIMEOUT, "no reply for {SESSION_TIMEOUT:?}");
            interrupt::check()?;
        }
        Ok(())
    }

    /// Issues what the schedule calls for, and returns when it will call for more.
    fn release(&mut self) -> Result<Duration> {
        let Some(schedule) = self.schedule else { return Ok(Duration::MAX) };
        let first = mem::replace(&mut self.released, schedule.due_by(self.now));
        let count = self.connections.len();
        for request in (first..self.released).take(count) {
            self.fill(request as usize % count)?;
        }
        Ok(Duration::from_nanos(schedule.due(self.released)))
    }

    fn complete(&mut self, index: usize, completion: Completion) -> Result<()> {
        let Connection { cipher, framer, checker, spare, .. } = &mut self.connections[index];
        match completion {
            Completion::Received(bytes) => {
                self.last_heard = self.now;
                cipher.decrypt(&bytes, |text| {
                    framer.feed(text, |reply| {
                        self.tally.record(self.now - checker.check(reply, self.tree)?);
                        self.answered += 1;
                        Ok(())
                    })
                })?;
            }
            Completion::Sent(mut buffer, result) => {
                result?;
                buffer.clear();
                *spare = Some(buffer);
            }
            Completion::ReceiveEnded(End::Failed(error)) => bail!(error),
            _ => bail!("the server closed the connection"),
        }
        self.fill(index)
    }

    /// Issues as many requests as the connection may have, and sends them if it can.
    fn fill(&mut self, index: usize) -> Result<()> {
        let count = self.connections.len() as u64;
        let Connection { socket, cipher, script, checker, unsent, spare, next_request, .. } =
            &mut self.connections[index];
        while self.is_issuing && checker.outstanding() < self.outstanding && !script.is_finished() {
            let due = match self.schedule {
                None => self.now,
                // A request that had to wait for room is late, and its latency says so.
                Some(schedule) if *next_request < self.released => schedule.due(*next_request),
                Some(_) => break,
            };
            script.issue(due, self.tree, checker, unsent);
            *next_request += count;
            self.issued += 1;
            self.unsubmitted += 1;
        }
        if let Some(empty) = spare.take_if(|_| !unsent.is_empty()) {
            cipher.encrypt(unsent);
            self.ring.send(socket, mem::replace(unsent, empty), index);
        }
        if self.unsubmitted >= SUBMIT_AFTER {
            self.unsubmitted = 0;
            self.ring.submit()?;
        }
        Ok(())
    }
}
