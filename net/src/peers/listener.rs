//! Taking peers' calls. Each handshake has a thread and a deadline of its own, so that none can
//! hold up another.

use std::io;
use std::net::{IpAddr, Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use zabra_zab::Channel;

use super::lobby::Lobby;
use super::stream::Timed;
use super::switchboard::Directory;
use super::wire::Greeting;
use super::{Connection, Link, Station};
use crate::port::Port;
use crate::{clock, cores};

const LOOK_FOR_HANG_UP_EVERY: Duration = Duration::from_millis(10);

impl Station {
    /// Returns when the port is closed.
    pub(super) fn keep_listening(self: &Arc<Self>, port: &Port, channel: Channel) {
        let mut lobby = Lobby::new();
        for (socket, caller) in port.connections() {
            let port = socket.local_addr().map_or(0, |own| own.port());
            let (station, socket) = (self.clone(), Arc::new(socket));
            if let Some(evicted) = lobby.enter(caller.ip(), &socket) {
                _ = evicted.shutdown(Shutdown::Both);
            }
            let answer = move || {
                if let Err(error) = station.answer(socket, caller.ip(), channel) {
                    station.complain(caller, port, error);
                }
            };
            if let Err(error) = cores::start_waiter("peer-greeter", answer) {
                self.complain(caller, port, error);
            }
        }
    }

    fn complain(&self, caller: SocketAddr, port: u16, error: io::Error) {
        let mut complaints = self.complaints.lock().expect("a panic ends the process");
        complaints.warn(clock::now(), format_args!("refused {caller} on port {port}: {error}"));
    }

    fn answer(&self, socket: Arc<TcpStream>, caller: IpAddr, channel: Channel) -> io::Result<()> {
        self.tune(&socket)?;
        let socket = Timed::new(socket, self.handshake_limit(channel));
        let Directory { ids, hosts, .. } = self.board.directory();
        let Some((mut stream, greeting)) = self.guard.admit(socket, caller, &hosts)? else {
            return Ok(());
        };
        let Greeting { from, to, link } = greeting;
        let may_call = self.admits_strangers || ids.contains(&from);
        if to != self.me || from == self.me || !may_call {
            let problem = format!("it is member {from} calling member {to}, against this zoo.cfg");
            return Err(io::Error::other(problem));
        }
        let accept = || greeting.answer().send(&mut stream).and_then(|()| stream.finish());
        match channel {
            Channel::Data => {
                let Some((claim, partner)) = self.board.claim_incoming(from, link) else {
                    return Ok(());
                };
                let data = accept()?;
                let control = self.await_partner(&data, &partner).ok_or_else(|| {
                    io::Error::other(format!("member {from} did not get to the election port too"))
                })?;
                self.deliver(Link { claim, data, control });
            }
            Channel::Control => {
                let partner = self.board.partner(from, link).ok_or_else(|| {
                    io::Error::other(format!("member {from} has not come by the quorum port"))
                })?;
                _ = partner.send(accept()?);
            }
        }
        Ok(())
    }

    /// The caller is neither dialled nor answered again meanwhile, so this ends when it gives up.
    fn await_partner(
        &self,
        first: &Connection,
        partner: &Receiver<Connection>,
    ) -> Option<Connection> {
        let deadline = Instant::now() + self.handshake_limit(Channel::Control);
        let is_still_there = || {
            let mut hang_up = [PollFd::new(&first.socket, PollFlags::RDHUP)];
            poll(&mut hang_up, Some(&Timespec::default())) == Ok(0)
        };
        loop {
            match partner.recv_timeout(LOOK_FOR_HANG_UP_EVERY) {
                Err(RecvTimeoutError::Timeout) if Instant::now() < deadline && is_still_there() => {
                }
                received => return received.ok(),
            }
        }
    }
}
