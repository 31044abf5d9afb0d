//! One client's socket, and its operations on the ring.

use std::net::{SocketAddr, TcpStream};
use std::rc::Rc;

use zabra_engine::Time;
use zabra_engine::front::ConnectionId;
use zabra_ring::OpId;

use super::acceptor::Ticket;
use crate::reactor::{Ring, Token};

/// A buffer that a large reply has grown past this is not kept.
const KEPT_BUFFER: usize = 64 << 10;
/// What the sockets of a core may keep between them, if each keeps as much.
const KEPT_BUFFERS: usize = 32 << 20;

pub enum Stage {
    /// Too few bytes have come to tell a four-letter word from a handshake.
    Opening(Vec<u8>),
    /// A four-letter word is with the monitor.
    Asking,
    Connected(ConnectionId),
    /// The last bytes go out, and then the client is given a moment to close first. Closing with
    /// its bytes unread would reset the connection, and could take those last bytes with it.
    Closing,
}

pub struct Socket {
    pub stream: Rc<TcpStream>,
    pub peer: SocketAddr,
    pub ticket: Ticket,
    pub stage: Stage,
    pub deadline: Option<Time>,
    pub receiving: Option<OpId>,
    pub input_ended: bool,
    token: Token,
    /// Away while a send is in flight.
    buffer: Option<Vec<u8>>,
}

impl Socket {
    pub fn new(key: usize, stream: TcpStream, peer: SocketAddr, ticket: Ticket) -> Socket {
        Socket {
            stream: Rc::new(stream),
            peer,
            ticket,
            stage: Stage::Opening(Vec::new()),
            deadline: None,
            receiving: None,
            input_ended: false,
            token: Token::Client { key },
            buffer: Some(Vec::new()),
        }
    }

    /// Starts or stops receiving. A receive that is stopped still ends with a completion.
    #[inline]
    pub fn set_receiving(&mut self, ring: &mut Ring, wanted: bool) {
        match self.receiving {
            None if wanted && !self.input_ended => {
                self.receiving = Some(ring.receive(&self.stream, self.token))
            }
            Some(receive) if !wanted => ring.cancel(receive),
            _ => {}
        }
    }

    pub fn is_sending(&self) -> bool {
        self.buffer.is_none()
    }

    /// Sends what `fill` gives, unless a send is in flight.
    #[inline]
    pub fn send(&mut self, ring: &mut Ring, fill: impl FnOnce(&mut Vec<u8>)) {
        if let Some(mut buffer) = self.buffer.take() {
            fill(&mut buffer);
            ring.send(&self.stream, buffer, self.token);
        }
    }

    #[inline]
    pub fn on_sent(&mut self, mut buffer: Vec<u8>, has_more: bool, sockets: usize) {
        buffer.clear();
        let is_kept = has_more
            || (buffer.capacity() <= KEPT_BUFFER && buffer.capacity() * sockets <= KEPT_BUFFERS);
        self.buffer = Some(if is_kept { buffer } else { Vec::new() });
    }
}
