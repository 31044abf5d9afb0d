//! The host names in servers' principals.

use std::net::{IpAddr, ToSocketAddrs};

/// The principal of the member on `host`, given `quorum.auth.kerberos.servicePrincipal`.
pub fn peer_principal(pattern: &str, host: &str) -> String {
    pattern.replace("/_HOST", &format!("/{}", host.to_lowercase()))
}

/// The name of `address`, if it has one that leads back to it, as Java's `getCanonicalHostName`
/// finds it. Asks the resolver, and so blocks.
pub fn canonical_host(address: IpAddr) -> Option<String> {
    let name = dns_lookup::lookup_addr(&address).ok()?;
    let mut addresses = (name.as_str(), 0).to_socket_addrs().ok()?;
    addresses.any(|found| found.ip() == address).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peers_host_fills_the_pattern() {
        assert_eq!(peer_principal("zk/_HOST", "Zk1.Example"), "zk/zk1.example");
        assert_eq!(peer_principal("zkquorum/localhost", "zk1"), "zkquorum/localhost");
    }
}
