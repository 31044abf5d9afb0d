//! Whether a certificate is for a host. Java still accepts the common name, which rustls does not.

use std::net::{IpAddr, ToSocketAddrs};

use x509_parser::prelude::{GeneralName, X509Certificate};

use crate::subject;

#[derive(Debug, Default)]
pub struct Names {
    hosts: Vec<String>,
    addresses: Vec<IpAddr>,
}

impl Names {
    pub fn of(certificate: &X509Certificate) -> Names {
        let mut names = Names::default();
        let Ok(alternatives) = certificate.subject_alternative_name() else { return names };
        for name in alternatives.iter().flat_map(|extension| &extension.value.general_names) {
            match *name {
                GeneralName::DNSName(host) => names.hosts.push(host.to_ascii_lowercase()),
                GeneralName::IPAddress(bytes) => names.addresses.extend(address(bytes)),
                _ => {}
            }
        }
        let common = certificate.subject().iter_common_name().last();
        let common = common.and_then(|name| subject::text(name.attr_value()));
        if let Some(common) = common.filter(|_| names.hosts.is_empty()) {
            match common.parse() {
                Ok(address) if names.addresses.is_empty() => names.addresses.push(address),
                Ok(_) => {}
                Err(_) => names.hosts.push(common.to_ascii_lowercase()),
            }
        }
        names
    }

    pub fn include(&self, host: &str) -> bool {
        match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => self.addresses.contains(&address.to_canonical()),
            Err(_) => {
                let host = host.trim_end_matches('.').to_ascii_lowercase();
                self.hosts.iter().any(|pattern| matches(pattern, &host))
            }
        }
    }
}

fn address(bytes: &[u8]) -> Option<IpAddr> {
    let short = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    short.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

/// A `*` stands for a label, or a part of one.
fn matches(pattern: &str, host: &str) -> bool {
    let Some((before, after)) = pattern.split_once('*') else { return pattern == host };
    let covered = host.strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
    covered.is_some_and(|covered| !covered.contains('.'))
}

/// The name of an address, if that name leads back to it: whoever has an address can give it any
/// name.
pub fn canonical_host(address: IpAddr) -> Option<String> {
    let name = dns_lookup::lookup_addr(&address).ok()?;
    let mut addresses = (name.as_str(), 0).to_socket_addrs().ok()?;
    addresses.any(|found| found.ip() == address).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::Names;

    #[test]
    fn a_wildcard_covers_one_label_and_no_address() {
        let hosts = ["*.zk.test", "db*.test", "*.0.0.1"].map(String::from).into();
        let names = Names { hosts, addresses: Vec::new() };
        assert!(names.include("One.ZK.test") && names.include("db1.test."));
        for other in ["zk.test", "a.b.zk.test", "one.zk.test.org", "xdb.test", "127.0.0.1"] {
            assert!(!names.include(other), "{other}");
        }
    }
}
