//! What a membership means for one server's sockets: whom it dials, and where it listens.

use std::net::IpAddr;

use zabra_config::Ensemble;
use zabra_membership::{Address, Membership, Server};
use zabra_zab::{Channel, MemberId};

use super::switchboard::Directory;
use crate::port::Place;

/// `known` is the committed membership, and then any that may follow it.
pub fn directory(me: MemberId, ensemble: &Ensemble, known: &[&Membership]) -> Directory {
    let votes = |id| known.iter().any(|membership| membership.votes(id));
    let has_masters = ensemble.links.observer_master_port.is_some();
    let observes = !votes(me) && known.iter().any(|membership| membership.observes(me));
    let mut directory = Directory { uses_masters: has_masters && observes, ..Directory::default() };
    for server in known.iter().flat_map(|membership| membership.servers()) {
        let addresses = reachable(server, &ensemble.membership);
        directory.ids.insert(server.id);
        directory.hosts.extend(server.addresses.iter().chain(&addresses).map(|at| at.host.clone()));
        // Observers have nothing to say to each other, and choose their masters themselves.
        let is_wanted = votes(server.id) || votes(me) && !has_masters;
        if is_wanted && server.id != me && !addresses.is_empty() {
            let all = directory.to_dial.entry(server.id).or_default();
            all.extend(addresses);
            all.sort();
            all.dedup();
        }
    }
    directory
}

/// A server that lists itself as `0.0.0.0` has that spread by reconfiguration, and dialling it
/// would reach this host. The line in this server's own files may know better.
fn reachable(server: &Server, own_files: &Membership) -> Vec<Address> {
    let is_wildcard = |host: &str| host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified());
    let written = own_files.server(server.id).map_or(&[][..], |server| &server.addresses);
    let by_hand = own_files.version.0 == 0;
    let stand_ins = written.iter().filter(|address| by_hand || !is_wildcard(&address.host));
    let choices = |address: &Address| match is_wildcard(&address.host) {
        true => stand_ins.clone().map(|at| Address { host: at.host.clone(), ..*address }).collect(),
        false => vec![address.clone()],
    };
    server.addresses.iter().flat_map(choices).collect()
}

/// The ports for peers that `me` asks for, without repeats.
pub fn ports(me: &Server, ensemble: &Ensemble) -> Vec<(Place, Channel)> {
    let master_port = ensemble.links.observer_master_port.filter(|_| !me.observer);
    let mut ports = Vec::new();
    for Address { host, quorum_port, election_port } in &me.addresses {
        let host = if ensemble.links.listen_on_all_ips { "0.0.0.0" } else { host };
        let own = [(*quorum_port, Channel::Data), (*election_port, Channel::Control)];
        for (port, channel) in own.into_iter().chain(master_port.map(|port| (port, Channel::Data)))
        {
            let port = (Place { host: host.into(), port }, channel);
            if !ports.contains(&port) {
                ports.push(port);
            }
        }
    }
    ports
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_from_another_member_is_never_dialled() {
        let hosts = |line, own_files: &str| {
            let found = reachable(&Server::parse(2, line).unwrap(), &own_files.parse().unwrap());
            found.iter().map(|at| format!("{}:{}", at.host, at.quorum_port)).collect::<Vec<_>>()
        };
        assert_eq!(hosts("0.0.0.0:3:4", "server.2=zk2:1:2"), ["zk2:3"]);
        assert_eq!(hosts("[::]:3:4|zk9:3:4", "server.1=zk1:1:2"), ["zk9:3"]);
        assert_eq!(hosts("0.0.0.0:1:2", "server.2=0.0.0.0:1:2,version=5"), [""; 0]);
        assert_eq!(hosts("0.0.0.0:1:2", "server.2=0.0.0.0:1:2"), ["0.0.0.0:1"]);
    }
}
