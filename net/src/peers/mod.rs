//! The links between members. Each is two TCP connections: one to the quorum port for data, and
//! then one to the election port for [control](Channel::Control).
//!
//! Blocking threads make them ([`dialler`], [`listener`]) and check them ([`guard`]). Only a link
//! that has passed on both ports reaches the pipeline's ring ([`links`]). The [`steward`] and the
//! [`scribe`] carry a change of membership to the sockets and to the files.

mod dialler;
mod guard;
mod layout;
mod links;
mod listener;
mod lobby;
mod scribe;
mod steward;
mod stream;
mod switchboard;
mod wire;

use std::io;
use std::net::TcpStream;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use socket2::SockRef;
use zabra_config::{Config, Ensemble, MemberFiles, Security};
use zabra_engine::front::Complaints;
use zabra_zab::{Channel, MemberId, Roster};

pub use self::guard::Guard;
pub use self::links::Links;
use self::scribe::Scribe;
use self::steward::Steward;
use self::switchboard::{Claim, Switchboard};
use crate::cores;
use crate::mail::Mailbox;
use crate::pipeline::Mail;
use crate::port::{Place, Port};

/// Past both of its handshakes.
pub struct Link {
    claim: Claim,
    data: Connection,
    control: Connection,
}

pub struct Connection {
    socket: TcpStream,
    tls: Option<Box<zabra_tls::Session>>,
}

/// What the dialling and the listening threads share.
struct Station {
    me: MemberId,
    ensemble: Ensemble,
    /// A server that is to join, or that this one has yet to hear of, is in no line here.
    admits_strangers: bool,
    guard: Guard,
    board: Arc<Switchboard>,
    complaints: Mutex<Complaints>,
    pipeline: Mailbox<Mail>,
}

impl Station {
    fn handshake_limit(&self, channel: Channel) -> Duration {
        match channel {
            Channel::Control => self.ensemble.links.election_handshake,
            Channel::Data => self.ensemble.links.quorum_handshake,
        }
    }

    fn tune(&self, socket: &TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        SockRef::from(socket).set_keepalive(self.ensemble.links.keepalive)?;
        // Heartbeats watch over the control channel alone.
        SockRef::from(socket).set_tcp_user_timeout(Some(self.ensemble.sync_limit))
    }

    fn deliver(&self, link: Link) {
        self.pipeline.post(Mail::Peer(link));
    }
}

/// Keeps this member linked to the others for as long as the process lives. `client_port` is the
/// one that a server line can move. Each roster must be sent to all of what is returned.
pub fn connect(
    config: &Config,
    guard: Guard,
    client_port: Option<Arc<Port>>,
    pipeline: &Mailbox<Mail>,
) -> io::Result<Vec<mpsc::Sender<Roster>>> {
    let (Some(ensemble), me) = (&config.ensemble, config.my_id) else { return Ok(Vec::new()) };
    let station = Station {
        me,
        ensemble: ensemble.clone(),
        admits_strangers: config.reconfig.is_some(),
        guard,
        board: Switchboard::new(me),
        complaints: Mutex::default(),
        pipeline: pipeline.clone(),
    };
    let clients = client_place(config, ensemble);
    let steward = Steward::new(station, client_port.zip(clients.clone()));
    let mut followers = vec![follow("membership", |rosters| steward.run(rosters))?];
    if let Some(file) = config.origin.file.as_ref().filter(|_| config.reconfig.is_some()) {
        let files = MemberFiles { zoo_cfg: std::path::absolute(file)?, me };
        let scribe = Scribe { files, version: ensemble.membership.version, clients };
        followers.push(follow("config-files", |rosters| scribe.run(rosters))?);
    }
    Ok(followers)
}

fn follow(
    name: &str,
    task: impl FnOnce(&mpsc::Receiver<Roster>) + Send + 'static,
) -> io::Result<mpsc::Sender<Roster>> {
    let (sender, rosters) = mpsc::channel();
    cores::start_waiter(name, move || task(&rosters)).map(|()| sender)
}

/// Where the plain port for clients is at the start, in the words of a server line.
fn client_place(config: &Config, ensemble: &Ensemble) -> Option<Place> {
    let plain = config.client_ports.iter().find(|port| port.security != Security::Tls)?.address;
    let host = match &ensemble.membership.server(config.my_id)?.client {
        Some((host, _)) => host.clone(),
        None if plain.ip().is_unspecified() => "0.0.0.0".into(),
        None => plain.ip().to_string(),
    };
    Some(Place { host, port: plain.port() })
}
