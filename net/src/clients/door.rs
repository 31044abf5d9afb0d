//! The limits on how many clients may be connected.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Weak};

use rustix::process::{Resource, getrlimit};
use zabra_config::Config;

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
pub struct Door {
    by_address: HashMap<IpAddr, Weak<()>>,
    prune_at: usize,
    max_per_address: usize,
    connections: Arc<()>,
    max_connections: usize,
    descriptors: Arc<()>,
    reserved_files: usize,
}

impl Door {
    pub fn new(config: &Config, cores: usize) -> Door {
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

    pub fn admit(&mut self, address: IpAddr) -> Result<Ticket, String> {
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
