//! One core's clients: their sockets, joined to the [`Front`] that answers them.

mod acceptor;
mod door;
mod handshakes;
mod opening;
mod socket;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io;
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::mpsc;
use std::time::Duration;

use bytes::Bytes;
use slab::Slab;
use zabra_engine::front::{self, Complaints, ConnectionReport, Feed, Front, Report, Upstream};
use zabra_engine::txn::Lane;
use zabra_engine::{Time, tree};
use zabra_ring::{Completion, End};

use self::acceptor::Listener;
pub use self::acceptor::{Ports, grow_descriptor_table};
use self::door::Ticket;
use self::socket::{Socket, Stage};
use crate::lane::CoreEnd;
use crate::monitor::{AuditLog, Probe};
use crate::reactor::{Completions, Reactor, Ring, Token};
use crate::{clock, logins};

/// How long a client has to take its last bytes and close.
const LINGER: Duration = Duration::from_secs(5);
/// When to try again if the pipeline's ring was full.
const RETRY_AFTER: Duration = Duration::from_millis(1);

pub enum Mail {
    Listen(Listener),
    Accepted {
        stream: TcpStream,
        peer: SocketAddr,
        ticket: Ticket,
        stage: Stage,
    },
    Handshake(handshakes::Step),
    Report(mpsc::Sender<Report>),
    ReportTls(mpsc::Sender<TlsReport>),
    /// Brief work for the monitor.
    Visit(Box<dyn FnOnce(&mut Front) + Send>),
    /// The monitor's answer to a [`Probe`].
    Answer {
        key: usize,
        text: String,
    },
}

/// One core's figures.
#[derive(Clone, Debug, Default)]
pub struct TlsReport {
    /// The clients whose connections are encrypted.
    pub peers: Vec<SocketAddr>,
    /// Handshakes that are under way, that have failed, and that were over the limit.
    pub outstanding: usize,
    pub failed: u64,
    pub refused: u64,
}

/// What a core's clients are made from.
pub struct Plan {
    pub lane: Lane,
    pub settings: front::Settings,
    pub reader: tree::Reader,
    pub mail: mpsc::Receiver<Mail>,
    pub probes: mpsc::Sender<Probe>,
    pub audit: AuditLog,
    pub logins: Option<logins::Desk>,
}

pub struct Clients {
    lane: Lane,
    front: Front,
    listeners: Slab<Listener>,
    /// A socket stays until its last operation has ended, so no completion finds another's.
    sockets: Slab<Socket>,
    /// The key of each connection's socket, by its slot.
    keys: Vec<usize>,
    deadlines: BTreeSet<(Time, usize)>,
    handshake_timeout: Duration,
    mail: mpsc::Receiver<Mail>,
    probes: mpsc::Sender<Probe>,
    audit: AuditLog,
    logins: Option<logins::Desk>,
    tls: TlsReport,
    complaints: Complaints,
    now: Time,
}

impl Clients {
    pub fn new(Plan { lane, settings, reader, mail, probes, audit, logins }: Plan) -> Clients {
        Clients {
            lane,
            handshake_timeout: settings.handshake_timeout,
            front: Front::new(lane, settings, reader, Box::new(clock::random)),
            listeners: Slab::new(),
            sockets: Slab::new(),
            keys: Vec::new(),
            deadlines: BTreeSet::new(),
            mail,
            probes,
            audit,
            logins,
            tls: TlsReport::default(),
            complaints: Complaints::default(),
            now: Time::ZERO,
        }
    }

    /// The whole of a connection thread.
    pub fn run(mut self, mut reactor: Reactor, mut lane: CoreEnd) -> io::Result<Infallible> {
        let (mut completions, mut retry_at) = (Completions::new(), None);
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
            match token {
                Token::Client { key } => self.complete(ring, key, completion),
                Token::Listener { key } => {
                    let listener = self.listeners.remove(key);
                    self.accept(ring, listener);
                }
                _ => {}
            }
        }
        // Only what has come by now: a listing asks for its next part as soon as it has one.
        for mail in self.mail.try_iter().collect::<Vec<_>>() {
            self.open_mail(ring, mail);
        }
        while let Some(&(_, key)) = self.deadlines.first().filter(|(at, _)| *at <= self.now) {
            self.abort(ring, key);
        }
        if let Some(logins) = &mut self.logins {
            logins.deliver(&mut self.front);
        }
        while let Some(id) = self.front.next_ready() {
            if self.front.needs(id).is_some() {
                self.serve(ring, self.keys[id.slot()]);
            }
        }
        if let Some(logins) = &mut self.logins {
            logins.collect(&mut self.front);
        }
        self.audit.record(self.front.take_audit());
    }

    fn open_mail(&mut self, ring: &mut Ring, mail: Mail) {
        match mail {
            Mail::Listen(listener) => self.accept(ring, listener),
            Mail::Accepted { stream, peer, ticket, stage } => {
                let key = self.sockets.vacant_key();
                self.sockets.insert(Socket::new(key, stream, peer, ticket, stage));
                self.sockets[key].set_receiving(ring, true);
                self.set_deadline(key, Some(self.now + self.handshake_timeout));
            }
            Mail::Handshake(step) => self.take_step(ring, step),
            Mail::Report(reply) => _ = reply.send(self.report()),
            Mail::ReportTls(reply) => _ = reply.send(self.report_tls()),
            Mail::Visit(visit) => visit(&mut self.front),
            Mail::Answer { key, text } => self.close(ring, key, text.into_bytes()),
        }
    }

    fn report(&mut self) -> Report {
        let mut report = self.front.report();
        for (_, socket) in &self.sockets {
            if !matches!(socket.stage, Stage::Connected(_) | Stage::Closing(_)) {
                report.connections.push(ConnectionReport::idle(socket.peer, self.now));
            }
        }
        report
    }

    fn report_tls(&self) -> TlsReport {
        let mut report = self.tls.clone();
        for (_, socket) in &self.sockets {
            report.peers.extend(socket.session.is_some().then_some(socket.peer));
            report.outstanding += usize::from(matches!(socket.stage, Stage::Securing(_)));
        }
        report
    }

    #[inline]
    fn complete(&mut self, ring: &mut Ring, key: usize, completion: Completion) {
        let (sockets, socket) = (self.sockets.len(), &mut self.sockets[key]);
        let has_failed = match completion {
            Completion::Received(bytes) => return self.receive(ring, key, &bytes),
            Completion::Sent(buffer, result) => {
                let mut has_more = false;
                if let Stage::Connected(id) = socket.stage {
                    self.front.on_sent(id);
                    has_more = self.front.needs(id).is_some_and(|needs| needs.send);
                }
                socket.on_sent(buffer, has_more, sockets);
                result.is_err()
            }
            Completion::ReceiveEnded(end) => {
                socket.receiving = None;
                socket.input_ended |= !matches!(end, End::Cancelled);
                match (&end, &socket.stage) {
                    (End::Closed, &Stage::Connected(id)) => self.front.end_input(id),
                    (End::Closed, Stage::Opening(_)) => return self.open(ring, key, &[]),
                    (End::Closed, Stage::Detecting(..)) => return self.abort(ring, key),
                    _ => {}
                }
                matches!(end, End::Failed(_))
            }
            _ => return,
        };
        // The monitor's answer must find the socket that asked.
        if has_failed && !matches!(socket.stage, Stage::Asking) {
            self.abort(ring, key)
        } else {
            self.serve(ring, key)
        }
    }

    #[inline]
    fn receive(&mut self, ring: &mut Ring, key: usize, bytes: &[u8]) {
        let socket = &mut self.sockets[key];
        match &mut socket.stage {
            &mut Stage::Connected(id) => {
                match socket.read(bytes, |text| self.front.receive(id, text)) {
                    Ok(()) if socket.input_ended => self.front.end_input(id),
                    Ok(()) => {}
                    Err(error) => self.break_off(ring, key, error),
                }
            }
            Stage::Detecting(..) => self.detect(ring, key, bytes),
            Stage::Securing(securing) => {
                securing.input.extend_from_slice(bytes);
                self.secure(ring, key);
            }
            Stage::Opening(_) => self.open(ring, key, bytes),
            Stage::Asking | Stage::Closing(_) => {}
        }
    }

    #[cold]
    fn break_off(&mut self, ring: &mut Ring, key: usize, error: zabra_tls::Error) {
        let peer = self.sockets[key].peer;
        self.complaints.warn(self.now, format_args!("TLS with {peer} has failed: {error}"));
        self.close(ring, key, Vec::new());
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
                    self.close(ring, key, Vec::new());
                }
            }
            Stage::Closing(_) => self.wind_down(ring, key),
            Stage::Securing(_) => self.secure(ring, key),
            Stage::Detecting(..) | Stage::Opening(_) => socket.set_receiving(ring, true),
            Stage::Asking => {}
        }
    }

    fn wind_down(&mut self, ring: &mut Ring, key: usize) {
        let socket = &mut self.sockets[key];
        if socket.is_sending() {
            return;
        }
        if socket.send_last(ring) {
            self.set_deadline(key, Some(self.now + LINGER));
        } else if socket.input_ended && socket.receiving.is_none() {
            self.set_deadline(key, None);
            self.sockets.remove(key);
        } else {
            _ = socket.stream.shutdown(Shutdown::Write);
            socket.set_receiving(ring, !socket.input_ended);
        }
    }

    fn close(&mut self, ring: &mut Ring, key: usize, last: Vec<u8>) {
        let (socket, closing) = (&mut self.sockets[key], Stage::Closing(Bytes::from(last)));
        if let Stage::Connected(id) = std::mem::replace(&mut socket.stage, closing) {
            self.front.disconnect(id);
            if let Some(logins) = &mut self.logins {
                logins.forget(id);
            }
        }
        socket.ticket.place = None;
        self.set_deadline(key, Some(self.now + LINGER));
        self.wind_down(ring, key);
    }

    /// Ends a socket's operations at once.
    fn abort(&mut self, ring: &mut Ring, key: usize) {
        if let Stage::Securing(_) = self.sockets[key].stage {
            self.fail_handshake(key, "it left, or took longer than nio.sessionlessCnxnTimeout");
        }
        let socket = &mut self.sockets[key];
        _ = socket.stream.shutdown(Shutdown::Both);
        (socket.input_ended, socket.session) = (true, None);
        self.close(ring, key, Vec::new());
    }

    fn set_deadline(&mut self, key: usize, deadline: Option<Time>) {
        if let Some(earlier) = std::mem::replace(&mut self.sockets[key].deadline, deadline) {
            self.deadlines.remove(&(earlier, key));
        }
        self.deadlines.extend(deadline.map(|deadline| (deadline, key)));
    }
}
