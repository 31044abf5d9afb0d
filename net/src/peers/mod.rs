//! The links between members. Each is two TCP connections, which the higher id dials: one to the
//! election port for [control](Channel::Control), and one to the quorum port for data.

mod connector;
mod links;
mod wire;

use std::net::TcpStream;
use std::sync::mpsc;

use zabra_zab::{Channel, MemberId};

pub use self::connector::connect;
pub use self::links::Links;

/// One of a link's connections, past its handshake.
pub struct Half {
    peer: MemberId,
    /// The same in both halves.
    link: u64,
    channel: Channel,
    stream: TcpStream,
    /// The dialler waits for this to be dropped, and then dials again.
    _in_use: Option<mpsc::Sender<()>>,
}
