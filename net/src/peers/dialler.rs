//! Calling a peer. Each has a thread of its own, so that no look-up or dial holds up another.

use std::io;
use std::net::TcpStream;
use std::time::Duration;

use zabra_membership::Address;
use zabra_zab::{Channel, MemberId};

use super::stream::Timed;
use super::switchboard::Directory;
use super::wire::Greeting;
use super::{Connection, Link, Station};
use crate::clock;
use crate::port::Place;
use crate::retry::Retry;

impl Station {
    /// Returns when `peer` is no longer to be dialled.
    pub(super) fn keep_dialling(&self, peer: MemberId) {
        let mut retry = Retry::default();
        // Each attempt takes the next address, since the one before has failed or lost its link.
        for attempt in 0.. {
            let Some(directory) = self.board.wait_to_dial(peer) else { return };
            let addresses = &directory.to_dial[&peer];
            let address = &addresses[attempt % addresses.len()];
            match self.dial(peer, address, &directory) {
                Ok(link) => {
                    if let Some(link) = link {
                        self.deliver(link);
                    }
                    retry = Retry::default();
                    retry.pause();
                }
                // The peer has declined, in favour of its own call.
                Err(_) if self.board.is_claimed(peer) => retry.pause(),
                Err(error) => {
                    retry.after(format!("cannot reach member {peer} at {}: {error}", address.host))
                }
            }
        }
    }

    /// `None` if the peer's own call came first.
    fn dial(
        &self,
        peer: MemberId,
        address: &Address,
        directory: &Directory,
    ) -> io::Result<Option<Link>> {
        let Address { host, quorum_port, election_port } = address;
        let settings = &self.ensemble.links;
        let timeout = match directory.to_dial[&peer].len() {
            1 => settings.dial_timeout,
            _ => settings.reachability_timeout,
        };
        let master_port = settings.observer_master_port.filter(|_| directory.uses_masters);
        let greeting = Greeting { from: self.me, to: peer, link: clock::random_number() };

        let socket = connect(host, master_port.unwrap_or(*quorum_port), timeout)?;
        // Only now, or an address that swallows packets would have the peer's own calls declined.
        let Some(claim) = self.board.claim_outgoing(peer, greeting.link) else { return Ok(None) };
        let data = self.greet(socket, host, Channel::Data, greeting)?;
        let socket = connect(host, *election_port, timeout)?;
        let control = self.greet(socket, host, Channel::Control, greeting)?;
        Ok(Some(Link { claim, data, control }))
    }

    fn greet(
        &self,
        socket: TcpStream,
        host: &str,
        channel: Channel,
        greeting: Greeting,
    ) -> io::Result<Connection> {
        self.tune(&socket)?;
        let address = socket.peer_addr()?.ip();
        let socket = Timed::new(socket.into(), self.handshake_limit(channel));
        let mut stream = self.guard.call(socket, host, address)?;
        greeting.send(&mut stream)?;
        match Greeting::receive(&mut stream)? == greeting.answer() {
            true => stream.finish(),
            false => Err(io::Error::other("another server answered")),
        }
    }
}

fn connect(host: &str, port: u16, timeout: Duration) -> io::Result<TcpStream> {
    let place = Place { host: host.into(), port };
    place.with_address(|address| TcpStream::connect_timeout(&address, timeout))
}
