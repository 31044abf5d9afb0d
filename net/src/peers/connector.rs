//! Dialling and accepting peers. Every look-up, dial and handshake has a thread and a deadline of
//! its own, so that none can hold up another.

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::{Arc, Weak, mpsc};
use std::thread::sleep;
use std::time::Duration;

use socket2::SockRef;
use zabra_config::{Config, Ensemble, Member};
use zabra_zab::{Channel, MemberId};

use super::Half;
use super::wire::Greeting;
use crate::mail::Mailbox;
use crate::pipeline::Mail;
use crate::{clock, cores, listen};

const CHANNELS: [Channel; 2] = [Channel::Data, Channel::Control];
const TIMEOUT: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// Past this many unfinished handshakes on a port, each new one ends the oldest.
const MAX_HANDSHAKES: usize = 64;

#[derive(Clone)]
struct Connector {
    me: Member,
    ensemble: Arc<Ensemble>,
    pipeline: Mailbox<Mail>,
}

/// Keeps this member linked to the others for as long as the process lives.
pub fn connect(config: &Config, pipeline: &Mailbox<Mail>) -> io::Result<()> {
    let Some(ensemble) = &config.ensemble else { return Ok(()) };
    let me = ensemble.members.iter().find(|member| member.id == config.my_id);
    let me = me.expect("the configuration has this member's line").clone();
    let connector = Connector { me, ensemble: ensemble.clone().into(), pipeline: pipeline.clone() };
    for channel in CHANNELS {
        let connector = connector.clone();
        cores::start_waiter("peer-listener", move || connector.keep_listening(channel))?;
    }
    for peer in ensemble.members.iter().filter(|peer| dials(&connector.me, peer)) {
        let (connector, peer) = (connector.clone(), peer.clone());
        cores::start_waiter("peer-dialler", move || connector.keep_dialling(&peer))?;
    }
    Ok(())
}

/// Observers have nothing to say to each other.
fn dials(one: &Member, other: &Member) -> bool {
    one.id > other.id && !(one.observer && other.observer)
}

fn port(member: &Member, channel: Channel) -> u16 {
    match channel {
        Channel::Control => member.election_port,
        Channel::Data => member.quorum_port,
    }
}

/// Tries each address that the member's name has now.
fn with_address<T>(
    member: &Member,
    channel: Channel,
    attempt: impl Fn(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    let mut addresses: Vec<_> = (&*member.host, port(member, channel)).to_socket_addrs()?.collect();
    // As in Java, so that both sides of a link choose alike.
    addresses.sort_by_key(SocketAddr::is_ipv6);
    let none = Err(io::ErrorKind::NotFound.into());
    addresses.into_iter().fold(none, |result, address| result.or_else(|_| attempt(address)))
}

/// Pauses between attempts, and logs each new reason for failing once.
struct Retry {
    pause: Duration,
    last_problem: String,
}

impl Retry {
    fn new() -> Retry {
        Retry { pause: FIRST_PAUSE, last_problem: String::new() }
    }

    fn after(&mut self, problem: String) {
        if problem != self.last_problem {
            tracing::warn!("{problem}; still trying");
            self.last_problem = problem;
        }
        sleep(self.pause);
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
    }
}

impl Connector {
    fn keep_dialling(&self, peer: &Member) {
        let mut retry = Retry::new();
        loop {
            let greeting = Greeting { from: self.me.id, to: peer.id, link: clock::random_number() };
            let (in_use, released) = mpsc::channel();
            let linked = CHANNELS.into_iter().try_for_each(|channel| {
                let stream = dial(peer, channel, greeting)?;
                self.hand_over(peer.id, greeting.link, channel, stream, Some(in_use.clone()))
            });
            drop(in_use);
            match linked {
                Ok(()) => {
                    _ = released.recv();
                    retry = Retry::new();
                    sleep(FIRST_PAUSE);
                }
                Err(error) => retry
                    .after(format!("cannot reach member {} at {}: {error}", peer.id, peer.host)),
            }
        }
    }

    fn keep_listening(&self, channel: Channel) {
        let (mut retry, host, port) = (Retry::new(), &self.me.host, port(&self.me, channel));
        let listener = loop {
            match self.bind(channel) {
                Ok(listener) => break listener,
                Err(error) => {
                    retry.after(format!("cannot listen for peers on {host}:{port}: {error}"))
                }
            }
        };
        let mut handshakes = VecDeque::<Weak<TcpStream>>::new();
        for (stream, address) in listen::connections(&listener) {
            handshakes.retain(|stream| stream.strong_count() > 0);
            if handshakes.len() >= MAX_HANDSHAKES {
                let oldest = handshakes.pop_front().and_then(|oldest| oldest.upgrade());
                oldest.inspect(|oldest| _ = oldest.shutdown(Shutdown::Both));
            }
            let (connector, stream) = (self.clone(), Arc::new(stream));
            handshakes.push_back(Arc::downgrade(&stream));
            let refused = move |error| tracing::warn!("refused {address} on port {port}: {error}");
            let greet = move || connector.greet(&stream, channel).unwrap_or_else(refused);
            cores::start_waiter("peer-greeter", greet).unwrap_or_else(refused);
        }
    }

    fn bind(&self, channel: Channel) -> io::Result<TcpListener> {
        match self.ensemble.listen_on_all_ips {
            true => listen::bind((Ipv6Addr::UNSPECIFIED, port(&self.me, channel)).into(), None),
            false => with_address(&self.me, channel, |address| listen::bind(address, None)),
        }
    }

    fn greet(&self, stream: &TcpStream, channel: Channel) -> io::Result<()> {
        stream.set_read_timeout(Some(TIMEOUT))?;
        let greeting = match Greeting::receive(stream) {
            // Health checks connect and leave.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            greeting => greeting?,
        };
        let Greeting { from, to, link } = greeting;
        let is_peer = |peer: &Member| peer.id == from && dials(peer, &self.me);
        if to != self.me.id || !self.ensemble.members.iter().any(is_peer) {
            let problem = format!("it is member {from} calling member {to}, against this zoo.cfg");
            return Err(io::Error::other(problem));
        }
        greeting.answer().send(stream)?;
        self.hand_over(from, link, channel, stream.try_clone()?, None)
    }

    fn hand_over(
        &self,
        peer: MemberId,
        link: u64,
        channel: Channel,
        stream: TcpStream,
        _in_use: Option<mpsc::Sender<()>>,
    ) -> io::Result<()> {
        stream.set_nodelay(true)?;
        // Heartbeats watch over the control channel alone.
        SockRef::from(&stream).set_tcp_user_timeout(Some(self.ensemble.sync_limit))?;
        self.pipeline.post(Mail::Peer(Half { peer, link, channel, stream, _in_use }));
        Ok(())
    }
}

fn dial(peer: &Member, channel: Channel, greeting: Greeting) -> io::Result<TcpStream> {
    let stream =
        with_address(peer, channel, |address| TcpStream::connect_timeout(&address, TIMEOUT))?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    greeting.send(&stream)?;
    match Greeting::receive(&stream)? == greeting.answer() {
        true => Ok(stream),
        false => Err(io::Error::other("another server answered")),
    }
}
