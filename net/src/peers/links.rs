//! The open links, on the pipeline's ring.

use std::net::{Shutdown, TcpStream};
use std::rc::Rc;

use zabra_ring::Completion;
use zabra_tls::Session;
use zabra_zab::{Channel, Input, MemberId, Message};

use super::switchboard::Claim;
use super::{Connection, Link, wire};
use crate::reactor::{Ring, Token};

/// A buffer that a burst has grown past this is not kept.
const KEPT_BUFFER: usize = 2 << 20;

/// One of a link's two connections.
struct Pipe {
    claim: Rc<Claim>,
    channel: Channel,
    socket: Rc<TcpStream>,
    tls: Option<Box<Session>>,
    input: Vec<u8>,
    output: Vec<u8>,
    /// The buffer to fill next, which is away while a send is in flight.
    spare: Option<Vec<u8>>,
}

impl Pipe {
    fn new(claim: Rc<Claim>, channel: Channel, Connection { socket, tls }: Connection) -> Pipe {
        let (input, output, spare) = (Vec::new(), Vec::new(), Some(Vec::new()));
        Pipe { claim, channel, socket: socket.into(), tls, input, output, spare }
    }

    fn token(&self) -> Token {
        Token::Peer { link: self.claim.link, channel: self.channel }
    }

    /// False if the bytes are not messages, or end the TLS session.
    fn receive(&mut self, bytes: &[u8], inputs: &mut Vec<Input>) -> bool {
        let mut take = |text: &[u8]| self.input.extend_from_slice(text);
        match self.tls.as_mut().map(|tls| tls.decrypt(bytes, &mut take)) {
            None => take(bytes),
            Some(Ok(())) => {}
            Some(Err(_)) => return false,
        }
        let mut rest = &self.input[..];
        loop {
            match wire::decode(&mut rest) {
                Ok(Some(message)) => inputs.push(Input::Message(self.claim.peer, message)),
                Ok(None) => break,
                Err(_) => return false,
            }
        }
        self.input.drain(..self.input.len() - rest.len());
        if self.input.is_empty() {
            self.input.shrink_to(KEPT_BUFFER);
        }
        self.tls.as_ref().is_none_or(|tls| !tls.is_closed())
    }

    fn flush(&mut self, ring: &mut Ring) {
        let Some(mut buffer) = self.spare.take() else { return };
        match &mut self.tls {
            None => std::mem::swap(&mut self.output, &mut buffer),
            Some(tls) => {
                tls.encrypt(&self.output, &mut buffer);
                empty(&mut self.output);
            }
        }
        ring.send(&self.socket, buffer, self.token());
    }
}

/// The ring's operations end with the socket, and then let go of it.
impl Drop for Pipe {
    fn drop(&mut self) {
        _ = self.socket.shutdown(Shutdown::Both);
    }
}

fn empty(buffer: &mut Vec<u8>) {
    buffer.clear();
    buffer.shrink_to(KEPT_BUFFER);
}

#[derive(Default)]
pub struct Links {
    /// Two for each linked peer, in the order that they are to be flushed in.
    pipes: Vec<Pipe>,
}

impl Links {
    /// The link replaces any other to its peer.
    pub fn add(&mut self, ring: &mut Ring, link: Link, inputs: &mut Vec<Input>) {
        let (peer, claim) = (link.claim.peer, Rc::new(link.claim));
        self.close(peer);
        inputs.push(Input::LinkUp(peer));
        for (channel, connection) in [(Channel::Control, link.control), (Channel::Data, link.data)]
        {
            let mut pipe = Pipe::new(claim.clone(), channel, connection);
            // The TLS handshake may have read the first messages along with the greeting.
            if !pipe.receive(&[], inputs) {
                return self.lose(peer, inputs);
            }
            ring.receive(&pipe.socket, pipe.token());
            self.pipes.push(pipe);
        }
    }

    fn lose(&mut self, peer: MemberId, inputs: &mut Vec<Input>) {
        self.close(peer);
        inputs.push(Input::LinkDown(peer));
    }

    pub fn close(&mut self, peer: MemberId) {
        self.pipes.retain(|pipe| pipe.claim.peer != peer);
    }

    pub fn close_all(&mut self) {
        self.pipes.clear();
    }

    pub fn send(&mut self, peer: MemberId, message: Message) {
        let channel = message.channel();
        let is_it = |pipe: &Pipe| (pipe.claim.peer, pipe.channel) == (peer, channel);
        let Some(index) = self.pipes.iter().position(is_it) else { return };
        let was_empty = self.pipes[index].output.is_empty();
        wire::encode(message, &mut self.pipes[index].output);
        // Pipes are flushed in the order of their first messages.
        if was_empty {
            self.pipes[index..].rotate_left(1);
        }
    }

    /// Starts sending what has gathered.
    pub fn flush(&mut self, ring: &mut Ring) {
        let waiting = self.pipes.iter_mut().filter(|pipe| !pipe.output.is_empty());
        waiting.for_each(|pipe| pipe.flush(ring));
    }

    pub fn complete(
        &mut self,
        link: u64,
        channel: Channel,
        completion: Completion,
        inputs: &mut Vec<Input>,
    ) {
        let is_it = |pipe: &&mut Pipe| (pipe.claim.link, pipe.channel) == (link, channel);
        let Some(pipe) = self.pipes.iter_mut().find(is_it) else { return };
        let peer = pipe.claim.peer;
        match completion {
            Completion::Received(bytes) if pipe.receive(&bytes, inputs) => return,
            Completion::Received(_) => tracing::error!("member {peer} sent a damaged message"),
            Completion::Sent(mut buffer, Ok(())) => {
                empty(&mut buffer);
                pipe.spare = Some(buffer);
                return;
            }
            _ => tracing::info!("the link to member {peer} has closed"),
        }
        self.lose(peer, inputs);
    }
}
