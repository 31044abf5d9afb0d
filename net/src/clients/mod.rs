//! One core's clients: their sockets, joined to the [`Front`] that answers them.

mod acceptor;
mod socket;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io;
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use slab::Slab;
use zabra_engine::front::{self, ConnectionReport, Feed, Front, Report, Upstream};
use zabra_engine::txn::Lane;
use zabra_engine::{Time, tree};
use zabra_ring::{Completion, End};

use self::acceptor::Ticket;
pub use self::acceptor::accept;
use self::socket::{Socket, Stage};
use crate::clock;
use crate::lane::CoreEnd;
use crate::mail::Doorbell;
use crate::monitor::{Probe, four_letter_word};
use crate::reactor::{Completions, Reactor, Ring, Token};

/// The kernel would otherwise hold megabytes for each client that does not read.
pub const UNSENT_IN_KERNEL: u32 = 128 << 10;
/// How long a client has to take its last bytes and close.
const LINGER: Duration = Duration::from_secs(5);
/// When to try again if the pipeline's ring was full.
const RETRY_AFTER: Duration = Duration::from_millis(1);

pub enum Mail {
    Accepted {
        stream: TcpStream,
        peer: SocketAddr,
        ticket: Ticket,
    },
    Report(mpsc::Sender<Report>),
    /// The monitor's answer to a [`Probe`].
    Answer {
        key: usize,
        text: String,
    },
}

/// What a core's clients are made from.
pub struct Plan {
    pub lane: Lane,
    pub settings: front::Settings,
    pub reader: tree::Reader,
    pub mail: mpsc::Receiver<Mail>,
    pub probes: mpsc::Sender<Probe>,
}

pub struct Clients {
    lane: Lane,
    front: Front,
    /// A socket stays until its last operation has ended, so no completion finds another's.
    sockets: Slab<Socket>,
    /// The key of each connection's socket, by its slot.
    keys: Vec<usize>,
    deadlines: BTreeSet<(Time, usize)>,
    handshake_timeout: Duration,
    mail: mpsc::Receiver<Mail>,
    probes: mpsc::Sender<Probe>,
    now: Time,
}

impl Clients {
    pub fn new(Plan { lane, settings, reader, mail, probes }: Plan) -> Clients {
        Clients {
            lane,
            handshake_timeout: settings.handshake_timeout,
            front: Front::new(lane, settings, reader, Box::new(clock::random)),
            sockets: Slab::new(),
            keys: Vec::new(),
            deadlines: BTreeSet::new(),
            mail,
            probes,
            now: Time::ZERO,
        }
    }

    /// The whole of a connection thread.
    pub fn run(mut self, bell: Arc<Doorbell>, mut lane: CoreEnd) -> io::Result<Infallible> {
        let (mut reactor, mut completions) = (Reactor::new(bell)?, Completions::new());
        let mut retry_at = None;
        loop {
            reactor.wait(clock::earliest([self.next_deadline(), retry_at]), &mut completions)?;
            self.turn(&mut reactor.ring, &mut completions, || lane.next_feed());
            retry_at = (!lane.send(|| self.take_upstream())).then(|| self.now + RETRY_AFTER);
        }
    }

    pub fn next_deadline(&self) -> Option<Time> {
        clock::earliest([self.front.next_deadline(), self.deadlines.first().map(|&(at, _)| at)])
    }

    pub fn take_upstream(&mut self) -> Option<Upstream> {
        self.front.take_upstream()
    }

    /// The completions were reaped before the commit mark is loaded here, so every request sees
    /// each write that any core answered before it was sent.
    pub fn turn(
        &mut self,
        ring: &mut Ring,
        completions: &mut Completions,
        feed: impl FnMut() -> Option<Feed>,
    ) {
        self.now = clock::now();
        self.front.catch_up(self.now, feed);
        for (token, completion) in completions.drain(..) {
            if let Token::Client { key } = token {
                self.complete(ring, key, completion);
            }
        }
        while let Ok(mail) = self.mail.try_recv() {
            self.open_mail(ring, mail);
        }
        while let Some(&(_, key)) = self.deadlines.first().filter(|(at, _)| *at <= self.now) {
            self.abort(ring, key);
        }
        while let Some(id) = self.front.next_ready() {
            if self.front.needs(id).is_some() {
                self.serve(ring, self.keys[id.slot()]);
            }
        }
    }

    fn open_mail(&mut self, ring: &mut Ring, mail: Mail) {
        match mail {
            Mail::Accepted { stream, peer, ticket } => {
                let key = self.sockets.vacant_key();
                self.sockets.insert(Socket::new(key, stream, peer, ticket));
                self.sockets[key].set_receiving(ring, true);
                self.set_deadline(key, Some(self.now + self.handshake_timeout));
            }
            Mail::Report(reply) => {
                let mut report = self.front.report();
                let others = self.sockets.iter().map(|(_, socket)| socket);
                let others =
                    others.filter(|one| matches!(one.stage, Stage::Opening(_) | Stage::Asking));
                report
                    .connections
                    .extend(others.map(|one| ConnectionReport::idle(one.peer, self.now)));
                _ = reply.send(report);
            }
            Mail::Answer { key, text } => {
                self.sockets[key].send(ring, |buffer| buffer.extend(text.as_bytes()));
                self.close(ring, key);
            }
        }
    }

    #[inline]
    fn complete(&mut self, ring: &mut Ring, key: usize, completion: Completion) {
        let (sockets, socket) = (self.sockets.len(), &mut self.sockets[key]);
        let has_failed = match (completion, &mut socket.stage) {
            (Completion::Received(bytes), &mut Stage::Connected(id)) => {
                return self.front.receive(id, &bytes);
            }
            (Completion::Received(bytes), Stage::Opening(first)) => {
                first.extend_from_slice(&bytes);
                return self.identify(key);
            }
            (Completion::Sent(buffer, result), stage) => {
                let mut has_more = false;
                if let Stage::Connected(id) = *stage {
                    self.front.on_sent(id);
                    has_more = self.front.needs(id).is_some_and(|needs| needs.send);
                }
                socket.on_sent(buffer, has_more, sockets);
                result.is_err()
            }
            (Completion::ReceiveEnded(end), stage) => {
                socket.receiving = None;
                socket.input_ended |= !matches!(end, End::Cancelled);
                match (end, stage) {
                    (End::Closed, &mut Stage::Connected(id)) => {
                        self.front.end_input(id);
                        false
                    }
                    (_, Stage::Asking) => false,
                    (End::Failed(_), _) | (End::Closed, Stage::Opening(_)) => true,
                    _ => false,
                }
            }
            _ => return,
        };
        if has_failed { self.abort(ring, key) } else { self.serve(ring, key) }
    }

    /// Tells a four-letter word from a handshake, once there is enough to go by.
    fn identify(&mut self, key: usize) {
        let socket = &mut self.sockets[key];
        let Stage::Opening(first) = &socket.stage else { return };
        let Some(start) = first.first_chunk() else { return };
        socket.stage = match four_letter_word(start) {
            Some(word) => {
                _ = self.probes.send(Probe { word, lane: self.lane, key });
                Stage::Asking
            }
            None => {
                let id = self.front.connect(socket.peer, self.now);
                self.keys.resize(self.keys.len().max(id.slot() + 1), 0);
                self.keys[id.slot()] = key;
                self.front.receive(id, first);
                Stage::Connected(id)
            }
        };
        self.set_deadline(key, None);
    }

    /// Brings a socket's operations in line with its stage.
    #[inline]
    fn serve(&mut self, ring: &mut Ring, key: usize) {
        let socket = &mut self.sockets[key];
        match socket.stage {
            Stage::Connected(id) => {
                let needs = self.front.needs(id).expect("the front has the connection");
                socket.set_receiving(ring, needs.receive);
                if needs.close && self.front.is_abandoned(id) {
                    self.abort(ring, key);
                } else if needs.send {
                    socket.send(ring, |buffer| self.front.take_output(id, buffer));
                } else if needs.close && !socket.is_sending() {
                    self.close(ring, key);
                }
            }
            Stage::Closing if socket.is_sending() => {}
            Stage::Closing if socket.input_ended && socket.receiving.is_none() => {
                self.set_deadline(key, None);
                self.sockets.remove(key);
            }
            Stage::Closing => {
                _ = socket.stream.shutdown(Shutdown::Write);
                socket.set_receiving(ring, !socket.input_ended);
            }
            Stage::Opening(_) | Stage::Asking => {}
        }
    }

    fn close(&mut self, ring: &mut Ring, key: usize) {
        let socket = &mut self.sockets[key];
        if let Stage::Connected(id) = std::mem::replace(&mut socket.stage, Stage::Closing) {
            self.front.disconnect(id);
        }
        socket.ticket.place = None;
        self.set_deadline(key, Some(self.now + LINGER));
        self.serve(ring, key);
    }

    /// Ends a socket's operations at once.
    fn abort(&mut self, ring: &mut Ring, key: usize) {
        let socket = &mut self.sockets[key];
        _ = socket.stream.shutdown(Shutdown::Both);
        socket.input_ended = true;
        self.close(ring, key);
    }

    fn set_deadline(&mut self, key: usize, deadline: Option<Time>) {
        if let Some(earlier) = std::mem::replace(&mut self.sockets[key].deadline, deadline) {
            self.deadlines.remove(&(earlier, key));
        }
        self.deadlines.extend(deadline.map(|deadline| (deadline, key)));
    }
}
