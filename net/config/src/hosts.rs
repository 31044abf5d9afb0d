//! From host names to addresses, by Java's rules.

use std::io;
use std::net::{Ipv6Addr, SocketAddr, ToSocketAddrs};

/// The addresses that `host` has now. IPv4 comes first, so that both sides of a link choose alike.
pub fn addresses_of(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    let mut addresses: Vec<_> = (host, port).to_socket_addrs()?.collect();
    addresses.sort_by_key(SocketAddr::is_ipv6);
    Ok(addresses)
}

/// Where to listen for `address`: `0.0.0.0` covers IPv6 too.
pub fn widened(address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        (Ipv6Addr::UNSPECIFIED, address.port()).into()
    } else {
        address
    }
}
