//! Accepting clients, and dealing them out to the cores in turn.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak};

use rustix::process::{Resource, getrlimit};
use socket2::SockRef;
use zabra_config::{ClientPort, Config, Security};
use zabra_engine::front::Complaints;
use zabra_tls::Endpoint;

use super::Mail;
use super::handshakes::{Hatch, Workers};
use super::socket::Stage;
use crate::mail::Mailbox;
use crate::port::Port;
use crate::{ServeError, clock, cores, listen};

/// The kernel would otherwise hold megabytes for each client that does not read.
const UNSENT_IN_KERNEL: u32 = 128 << 10;
/// Descriptors that clients never get: for the log, snapshots, rings, and peers with their
/// unfinished handshakes.
const RESERVED_FILES: usize = 256;
const RESERVED_PER_THREAD_OR_PEER: usize = 8;

/// Counts a connection against the limits until it is dropped.
pub struct Ticket {
    /// Given up as soon as the connection is over, while its socket may linger.
    pub place: Option<Place>,
    _descriptor: Arc<()>,
}

pub struct Place {
    _of_address: Arc<()>,
    _of_server: Arc<()>,
}

/// Each count is that of the clones of an `Arc`. A limit of 0 is none.
struct Door {
    by_address: HashMap<IpAddr, Weak<()>>,
    prune_at: usize,
    max_per_address: usize,
    connections: Arc<()>,
    max_connections: usize,
    descriptors: Arc<()>,
    reserved_files: usize,
}

impl Door {
    fn new(config: &Config, cores: usize) -> Door {
        let peers =
            config.ensemble.as_ref().map_or(0, |ensemble| ensemble.membership.servers().len());
        Door {
            by_address: HashMap::new(),
            prune_at: 0,
            max_per_address: config.max_client_connections,
            connections: Arc::default(),
            max_connections: config.max_connections,
            descriptors: Arc::default(),
            reserved_files: RESERVED_FILES + RESERVED_PER_THREAD_OR_PEER * (cores + peers),
        }
    }

    fn admit(&mut self, address: IpAddr) -> Result<Ticket, String> {
        // Read each time, so that an operator can raise it without a restart.
        let files = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize);
        if Arc::strong_count(&self.descriptors) > files - self.reserved_files.min(files * 3 / 4) {
            return Err(format!("the server needs the rest of its {files} open files (ulimit -n)"));
        }
        if (1..Arc::strong_count(&self.connections)).contains(&self.max_connections) {
            return Err(format!("the server has {} connections (maxCnxns)", self.max_connections));
        }
        if self.by_address.len() >= self.prune_at {
            self.by_address.retain(|_, places| places.strong_count() > 0);
            self.prune_at = 2 * self.by_address.len() + 64;
        }
        let (places, limit) = (self.by_address.entry(address).or_default(), self.max_per_address);
        if (1..=places.strong_count()).contains(&limit) {
            return Err(format!("that address has {limit} connections (maxClientCnxns)"));
        }
        let of_address = places.upgrade().unwrap_or_default();
        *places = Arc::downgrade(&of_address);
        let place = Place { _of_address: of_address, _of_server: self.connections.clone() };
        Ok(Ticket { place: Some(place), _descriptor: self.descriptors.clone() })
    }
}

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
    pub fn accept(self, config: &Config, cores: Vec<Mailbox<Mail>>) -> io::Result<()> {
        let workers = self.tls.map(|tls| Workers::start(tls, config.load.max_handshakes));
        let workers = workers.transpose()?.map(Arc::new);
        let hatch = |core: &Mailbox<Mail>| {
            Some(Arc::new(Hatch { workers: workers.clone()?, core: core.clone() }))
        };
        let dealer = Arc::new(Mutex::new(Dealer {
            door: Door::new(config, cores.len()),
            cores: cores.iter().map(|core| (core.clone(), hatch(core))).collect(),
            complaints: Complaints::default(),
        }));
        for (port, address, security) in self.listeners {
            let manner = match security {
                Security::Plain => "",
                Security::Either => " with or without TLS",
                Security::Tls => " with TLS",
            };
            tracing::info!("serving clients{manner} on {address}");
            let dealer = dealer.clone();
            cores::start_waiter("acceptor", move || {
                for (stream, peer) in port.connections() {
                    dealer.lock().expect("a panic ends the process").deal(stream, peer, security);
                }
            })?;
        }
        Ok(())
    }
}

fn bind(address: SocketAddr, backlog: Option<i32>, keepalive: bool) -> io::Result<TcpListener> {
    let listener = listen::bind(address, backlog)?;
    // Accepted sockets inherit both.
    SockRef::from(&listener).set_tcp_notsent_lowat(UNSENT_IN_KERNEL)?;
    SockRef::from(&listener).set_keepalive(keepalive)?;
    Ok(listener)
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
