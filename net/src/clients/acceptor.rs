//! Accepting clients, and dealing them out to the cores in turn.
//!
//! The first core accepts, since waking another thread for each caller takes a third of a
//! short session's time. Each port also has a thread, for the look-ups and waits of reopening it.

use std::collections::VecDeque;
use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::rc::Rc;
use std::sync::{Arc, Mutex, mpsc};

use rustix::process::{Resource, getrlimit};
use socket2::SockRef;
use zabra_config::{ClientPort, Config, Security};
use zabra_engine::front::Complaints;
use zabra_tls::Endpoint;

use super::door::Door;
use super::handshakes::{Hatch, Workers};
use super::socket::Stage;
use super::{Clients, Mail};
use crate::mail::Mailbox;
use crate::port::Port;
use crate::reactor::{Ring, Token};
use crate::{ServeError, clock, cores, listen};

/// The kernel would otherwise hold megabytes for each client that does not read.
const UNSENT_IN_KERNEL: u32 = 128 << 10;
/// A crowd of callers takes no more than this from each turn of the core.
const ACCEPTED_PER_TURN: usize = 32;
const DESCRIPTORS_PREPARED: u64 = 1 << 16;

/// The ports for clients: open, but not yet accepting.
pub struct Ports {
    listeners: Vec<(Arc<Port>, SocketAddr, Security)>,
    tls: Option<Endpoint>,
}

impl Ports {
    pub fn open(config: &Config) -> Result<Ports, ServeError> {
        let tls = config.tls.clients.as_ref().map(Endpoint::server).transpose()?;
        let open = |&ClientPort { address, security }| {
            let (backlog, keepalive) = (config.listen_backlog, config.client_tcp_keepalive);
            let opened = Port::open("clients", address, move |at| bind(at, backlog, keepalive));
            let (port, address) =
                opened.map_err(|source| ServeError::Listen { address, source })?;
            Ok::<_, ServeError>((port, address, security))
        };
        Ok(Ports {
            listeners: config.client_ports.iter().map(open).collect::<Result<_, _>>()?,
            tls,
        })
    }

    /// The one that a server line can move.
    pub fn plain(&self) -> Option<Arc<Port>> {
        let plain = self.listeners.iter().find(|(.., security)| *security != Security::Tls);
        plain.map(|(port, ..)| port.clone())
    }

    /// Starts a thread for each port. They share the limits on connections.
    pub fn accept(&self, config: &Config, cores: Vec<Mailbox<Mail>>) -> io::Result<()> {
        let workers = self.tls.clone().map(|tls| Workers::start(tls, config.load.max_handshakes));
        let workers = workers.transpose()?.map(Arc::new);
        let hatch = |core: &Mailbox<Mail>| {
            Some(Arc::new(Hatch { workers: workers.clone()?, core: core.clone() }))
        };
        let dealer = Arc::new(Mutex::new(Dealer {
            door: Door::new(config, cores.len()),
            cores: cores.iter().map(|core| (core.clone(), hatch(core))).collect(),
            complaints: Complaints::default(),
        }));
        for (port, address, security) in self.listeners.iter().cloned() {
            let manner = match security {
                Security::Plain => "",
                Security::Either => " with or without TLS",
                Security::Tls => " with TLS",
            };
            tracing::info!("serving clients{manner} on {address}");
            let dealer = dealer.clone();
            let core = cores[0].clone();
            cores::start_waiter("port", move || {
                while let Some(socket) = port.listener() {
                    let dealer = dealer.clone();
                    let listen =
                        |failed| Mail::Listen(Listener { socket, security, dealer, failed });
                    let Ok(error) = core.ask(listen).recv() else { return };
                    listen::recover_from(&error);
                }
            })?;
        }
        Ok(())
    }

    /// A ring outlives its process for a moment, and would keep them listening meanwhile.
    pub fn close(&self) {
        self.listeners.iter().for_each(|(port, ..)| port.move_to(None));
    }
}

/// The kernel doubles a process's table of descriptors as it fills, and the thread that caused it
/// waits milliseconds each time. This has it grown once, before a core accepts anyone.
pub fn grow_descriptor_table() -> io::Result<()> {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(DESCRIPTORS_PREPARED);
    cores::start_waiter("descriptors", move || {
        _ = rustix::io::fcntl_dupfd_cloexec(io::stderr(), limit as i32 - 1);
    })
}

fn bind(address: SocketAddr, backlog: Option<i32>, keepalive: bool) -> io::Result<TcpListener> {
    let listener = listen::bind(address, backlog)?;
    // Accepted sockets inherit both.
    SockRef::from(&listener).set_tcp_notsent_lowat(UNSENT_IN_KERNEL)?;
    SockRef::from(&listener).set_keepalive(keepalive)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// An open port, lent to a core until an accept fails.
pub struct Listener {
    socket: Arc<TcpListener>,
    security: Security,
    dealer: Arc<Mutex<Dealer>>,
    failed: mpsc::Sender<io::Error>,
}

impl Clients {
    /// Takes the callers that are waiting, and has the ring tell of the next.
    pub(super) fn accept(&mut self, ring: &mut Ring, listener: Listener) {
        let mut dealer = listener.dealer.lock().expect("a panic ends the process");
        for _ in 0..ACCEPTED_PER_TURN {
            match listen::accept(&listener.socket) {
                Ok((stream, peer)) => dealer.deal(stream, peer, listener.security),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) => return drop(listener.failed.send(error)),
            }
        }
        drop(dealer);
        let socket = Rc::new(listener.socket.clone());
        ring.await_caller(&socket, Token::Listener { key: self.listeners.insert(listener) });
    }
}

struct Dealer {
    door: Door,
    /// The first is next.
    cores: VecDeque<(Mailbox<Mail>, Option<Arc<Hatch>>)>,
    complaints: Complaints,
}

impl Dealer {
    fn deal(&mut self, stream: TcpStream, peer: SocketAddr, security: Security) {
        let ticket = match self.door.admit(peer.ip()) {
            Ok(ticket) => ticket,
            Err(reason) => {
                return self
                    .complaints
                    .warn(clock::now(), format_args!("refused {peer}: {reason}"));
            }
        };
        let (core, hatch) = &self.cores[0];
        let stage = match security {
            Security::Plain => Stage::Opening(Vec::new()),
            _ => Stage::Detecting(security, hatch.clone().expect("a TLS port has its settings")),
        };
        core.post(Mail::Accepted { stream, peer, ticket, stage });
        self.cores.rotate_left(1);
    }
}
