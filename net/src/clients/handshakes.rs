//! The threads that work out TLS handshakes.
//!
//! A socket stays on its core's ring throughout. Only the handshake travels, with the bytes that
//! have come for it, so a client that is slow or silent occupies no thread.

use std::io;
use std::net::IpAddr;
use std::sync::{Arc, Weak, mpsc};

use zabra_tls::{Endpoint, Error, Handshake, Session};

use super::Mail;
use crate::cores;
use crate::mail::Mailbox;

/// They take at most half of the CPUs, and leave the rest to the clients that are connected.
const MAX_COMPUTING_THREADS: usize = 8;
/// These wait for name servers and revocation lists, if the settings call for either.
const WAITING_THREADS: usize = 16;

type Task = Box<dyn FnOnce() + Send>;

/// What all cores share.
pub struct Workers {
    endpoint: Endpoint,
    computing: mpsc::Sender<Task>,
    waiting: mpsc::Sender<Task>,
    /// Its clones are the handshakes under way.
    outstanding: Arc<()>,
    limit: Option<usize>,
}

/// A handshake's place under the limit. Only its socket holds it.
pub struct Permit {
    _counted: Arc<()>,
}

/// The next step of a handshake.
pub struct Job {
    pub key: usize,
    pub address: IpAddr,
    /// `None` at first.
    pub handshake: Option<Box<Handshake>>,
    pub input: Vec<u8>,
    pub permit: Weak<Permit>,
}

pub struct Step {
    pub key: usize,
    /// Dead if the socket has closed meanwhile, and its key may be another's.
    pub permit: Weak<Permit>,
    pub output: Vec<u8>,
    pub result: Result<Progress, Error>,
}

pub enum Progress {
    Unfinished(Box<Handshake>),
    Finished(Box<Session>),
}

/// How one core reaches the workers, and they it.
pub struct Hatch {
    pub workers: Arc<Workers>,
    pub core: Mailbox<Mail>,
}

impl Workers {
    pub fn start(endpoint: Endpoint, limit: Option<usize>) -> io::Result<Workers> {
        let cpus = std::thread::available_parallelism().map_or(1, usize::from);
        let waiters = if endpoint.accepting_may_wait() { WAITING_THREADS } else { 0 };
        Ok(Workers {
            endpoint,
            computing: start_pool("handshakes", (cpus / 2).clamp(1, MAX_COMPUTING_THREADS))?,
            waiting: start_pool("look-ups", waiters)?,
            outstanding: Arc::default(),
            limit,
        })
    }
}

fn start_pool(name: &str, threads: usize) -> io::Result<mpsc::Sender<Task>> {
    cores::start_pool(name, threads, || |task: Task| task())
}

impl Hatch {
    /// `None` if too many handshakes are under way.
    pub fn admit(&self) -> Option<Arc<Permit>> {
        let permit = Permit { _counted: self.workers.outstanding.clone() };
        let count = Arc::strong_count(&self.workers.outstanding) - 1;
        self.workers.limit.is_none_or(|limit| count <= limit).then(|| Arc::new(permit))
    }

    /// A [`Step`] comes back by mail, unless the socket closes first.
    pub fn submit(self: &Arc<Self>, job: Job) {
        let hatch = self.clone();
        _ = self.workers.computing.send(Box::new(move || hatch.advance(job)));
    }

    fn advance(self: Arc<Self>, Job { key, address, handshake, input, permit }: Job) {
        // In a storm, no time goes to clients that have given up.
        if permit.strong_count() == 0 {
            return;
        }
        let (workers, mut output) = (self.workers.clone(), Vec::new());
        let mut handshake = handshake.unwrap_or_else(|| workers.endpoint.accept(address).into());
        let advanced = handshake.advance(&input, &mut output);
        let will_wait = handshake.is_done() && workers.endpoint.accepting_may_wait();
        let conclude = move || {
            if permit.strong_count() > 0 {
                let result = advanced.and_then(|()| match handshake.is_done() {
                    true => Ok(Progress::Finished(handshake.finish()?.into())),
                    false => Ok(Progress::Unfinished(handshake)),
                });
                self.core.post(Mail::Handshake(Step { key, permit, output, result }));
            }
        };
        if will_wait { _ = workers.waiting.send(Box::new(conclude)) } else { conclude() }
    }
}
