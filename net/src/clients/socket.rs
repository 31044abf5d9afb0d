//! One client's socket, and its operations on the ring.

use std::net::{SocketAddr, TcpStream};
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use zabra_config::Security;
use zabra_engine::Time;
use zabra_engine::front::ConnectionId;
use zabra_ring::OpId;
use zabra_tls::Session;

use super::door::Ticket;
use super::handshakes::Hatch;
use super::opening::Securing;
use crate::reactor::{Ring, Token};

/// A buffer that a large reply has grown past this is not kept.
const KEPT_BUFFER: usize = 64 << 10;
/// What the sockets of a core may keep between them, if each keeps as much.
const KEPT_BUFFERS: usize = 32 << 20;
/// A long answer to a four-letter word is copied and encrypted this much at a time.
const LAST_BYTES_PER_SEND: usize = 256 << 10;

pub enum Stage {
    /// The port speaks TLS, and no byte has come.
    Detecting(Security, Arc<Hatch>),
    Securing(Box<Securing>),
    /// Too few bytes have come to tell a four-letter word from a session's handshake.
    Opening(Vec<u8>),
    /// A four-letter word is with the monitor.
    Asking,
    Connected(ConnectionId),
    /// The last bytes go out, and then the client is given a moment to close first. Closing with
    /// its bytes unread would reset the connection, and could take those last bytes with it.
    Closing(Bytes),
}

pub struct Socket {
    pub stream: Rc<TcpStream>,
    pub peer: SocketAddr,
    pub ticket: Ticket,
    pub stage: Stage,
    /// From the end of the TLS handshake until its closing record is sent.
    pub session: Option<Box<Session>>,
    pub deadline: Option<Time>,
    pub receiving: Option<OpId>,
    pub input_ended: bool,
    token: Token,
    /// Away while a send is in flight.
    buffer: Option<Vec<u8>>,
}

impl Socket {
    pub fn new(
        key: usize,
        stream: TcpStream,
        peer: SocketAddr,
        ticket: Ticket,
        stage: Stage,
    ) -> Socket {
        Socket {
            stream: Rc::new(stream),
            peer,
            ticket,
            stage,
            session: None,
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

    /// Hands on the text in what has been received.
    #[inline]
    pub fn read(
        &mut self,
        bytes: &[u8],
        mut text: impl FnMut(&[u8]),
    ) -> Result<(), zabra_tls::Error> {
        match &mut self.session {
            None => text(bytes),
            Some(session) => {
                session.decrypt(bytes, text)?;
                self.input_ended |= session.is_closed();
            }
        }
        Ok(())
    }

    pub fn is_sending(&self) -> bool {
        self.buffer.is_none()
    }

    /// Sends what `fill` gives, unless a send is in flight.
    #[inline]
    pub fn send(&mut self, ring: &mut Ring, fill: impl FnOnce(&mut Vec<u8>)) {
        if let Some(mut buffer) = self.buffer.take() {
            fill(&mut buffer);
            if let Some(session) = &mut self.session {
                session.encrypt_in_place(&mut buffer);
            }
            ring.send(&self.stream, buffer, self.token);
        }
    }

    /// Sends more of a closing socket's last bytes, if there are any. No send may be in flight.
    pub fn send_last(&mut self, ring: &mut Ring) -> bool {
        if let Stage::Closing(last) = &mut self.stage
            && !last.is_empty()
        {
            let piece = last.split_to(last.len().min(LAST_BYTES_PER_SEND));
            self.send(ring, |buffer| buffer.extend_from_slice(&piece));
        } else if let Some(mut session) = self.session.take() {
            self.send(ring, |buffer| session.close(buffer));
        }
        self.is_sending()
    }

    #[inline]
    pub fn on_sent(&mut self, mut buffer: Vec<u8>, has_more: bool, sockets: usize) {
        buffer.clear();
        let is_kept = has_more
            || (buffer.capacity() <= KEPT_BUFFER && buffer.capacity() * sockets <= KEPT_BUFFERS);
        self.buffer = Some(if is_kept { buffer } else { Vec::new() });
    }
}
