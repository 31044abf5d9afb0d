//! One `server.N` line.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

use crate::{Invalid, MemberId};

const LINE_FORMAT: &str = "expected HOST:QUORUM_PORT:ELECTION_PORT, then optionally :participant \
                           or :observer, then optionally ;[HOST:]CLIENT_PORT, with IPv6 addresses \
                           in brackets, such as zk1:2888:3888;2181";

/// Any client can have a leader compare each address with every other.
const MAX_ADDRESSES: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    pub id: MemberId,
    /// In order of host.
    pub addresses: Vec<Address>,
    pub observer: bool,
    /// The part after the `;`. The host is `0.0.0.0` if only a port was given.
    pub client: Option<(String, u16)>,
}

/// Where peers reach a server. The host has no brackets, and is left for each dial to resolve.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub host: String,
    pub quorum_port: u16,
    pub election_port: u16,
}

impl Server {
    /// `line` is what follows `server.N=`.
    pub fn parse(id: MemberId, line: &str) -> Result<Server, Invalid> {
        let mut server = Server { id, addresses: Vec::new(), observer: false, client: None };
        let invalid = |remedy| Invalid::new(format!("server.{id}"), remedy);
        let (peers, client) = line.split_once(';').unwrap_or((line, ""));
        if peers.split('|').count() > MAX_ADDRESSES {
            return Err(invalid("give it at most 16 addresses"));
        }
        let mut role = None;
        for text in peers.split('|') {
            let (address, observer) = parse_address(text).ok_or_else(|| invalid(LINE_FORMAT))?;
            if address.quorum_port == address.election_port {
                return Err(invalid("give it different quorum and election ports"));
            }
            if observer.is_some_and(|observer| *role.get_or_insert(observer) != observer) {
                return Err(invalid("give all of its addresses the same role"));
            }
            server.addresses.push(address);
        }
        server.addresses.sort();
        server.addresses.dedup();
        server.observer = role == Some(true);
        if !client.trim().is_empty() {
            server.client = Some(parse_client(client.trim()).ok_or_else(|| invalid(LINE_FORMAT))?);
        }
        Ok(server)
    }

    pub fn key(&self) -> String {
        format!("server.{}", self.id)
    }

    /// Whether both would listen in one place. Names are compared as they are written. Loopback
    /// and wildcard addresses are exempt, since they may mean another place on each machine.
    pub(crate) fn clashes_with(&self, other: &Server) -> bool {
        let is_local = |host: &str| match host.parse::<IpAddr>() {
            Ok(address) => address.is_loopback() || address.is_unspecified(),
            Err(_) => host.eq_ignore_ascii_case("localhost"),
        };
        self.sockets().filter(|(host, _)| !is_local(host)).any(|(host, port)| {
            other.sockets().any(|theirs| theirs.1 == port && theirs.0.eq_ignore_ascii_case(host))
        })
    }

    fn sockets(&self) -> impl Iterator<Item = (&str, u16)> {
        let peers = self.addresses.iter().flat_map(|address| {
            [address.quorum_port, address.election_port].map(|port| (&*address.host, port))
        });
        peers.chain(self.client.iter().map(|(host, port)| (&**host, *port)))
    }
}

/// The address, and whether it names the role of observer, if it names any.
fn parse_address(text: &str) -> Option<(Address, Option<bool>)> {
    let (host, rest) = split_host(text.trim())?;
    let mut fields = rest.splitn(3, ':').map(str::trim);
    let mut port = || fields.next()?.parse().ok().filter(|&port| port != 0);
    let address = Address { host, quorum_port: port()?, election_port: port()? };
    match fields.next().map(str::to_ascii_lowercase).as_deref() {
        None => Some((address, None)),
        Some("participant") => Some((address, Some(false))),
        Some("observer") => Some((address, Some(true))),
        Some(_) => None,
    }
}

fn parse_client(text: &str) -> Option<(String, u16)> {
    let (host, port) = split_host(text).unwrap_or(("0.0.0.0".into(), text));
    Some((host, port.parse().ok()?))
}

/// Splits `host:rest` or `[host]:rest`. As in Java, an IPv6 address gets all eight groups.
fn split_host(text: &str) -> Option<(String, &str)> {
    let (host, rest) = match text.strip_prefix('[') {
        Some(text) => text.split_once("]:")?,
        None => text.split_once(':')?,
    };
    let host = match host.trim().parse::<Ipv6Addr>() {
        Ok(address) => address.segments().map(|group| format!("{group:x}")).join(":"),
        Err(_) => host.trim().into(),
    };
    // A client's host ends up in every member's configuration file, and must not add a line there.
    let is_plain = |letter: char| letter.is_alphanumeric() || "-_.:%".contains(letter);
    (!host.is_empty() && host.chars().all(is_plain)).then_some((host, rest))
}

/// The line as ZooKeeper writes it.
impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let addresses =
            self.addresses.iter().map(|Address { host, quorum_port, election_port }| {
                format!("{}:{quorum_port}:{election_port}", bracketed(host))
            });
        let role = if self.observer { "observer" } else { "participant" };
        write!(f, "{}={}:{role}", self.key(), addresses.collect::<Vec<_>>().join("|"))?;
        self.client.iter().try_for_each(|(host, port)| write!(f, ";{}:{port}", bracketed(host)))
    }
}

fn bracketed(host: &str) -> String {
    if host.contains(':') { format!("[{host}]") } else { host.into() }
}
