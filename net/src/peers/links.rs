//! The open links, on the pipeline's ring.

use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;

use zabra_ring::Completion;
use zabra_zab::{Channel, Input, MemberId, Message};

use super::{Half, wire};
use crate::reactor::{Ring, Token};

/// A buffer that a burst has grown past this is not kept.
const KEPT_BUFFER: usize = 2 << 20;

impl AsFd for Half {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}

struct Pipe {
    half: Rc<Half>,
    input: Vec<u8>,
    output: Vec<u8>,
    /// The buffer to fill next, which is away while a send is in flight.
    spare: Option<Vec<u8>>,
}

impl Pipe {
    fn token(&self) -> Token {
        Token::Peer { link: self.half.link, channel: self.half.channel }
    }

    /// False if the bytes are not messages.
    fn receive(&mut self, bytes: &[u8], inputs: &mut Vec<Input>) -> bool {
        self.input.extend_from_slice(bytes);
        let mut rest = &self.input[..];
        loop {
            match wire::decode(&mut rest) {
                Ok(Some(message)) => inputs.push(Input::Message(self.half.peer, message)),
                Ok(None) => break,
                Err(_) => return false,
            }
        }
        self.input.drain(..self.input.len() - rest.len());
        if self.input.is_empty() {
            self.input.shrink_to(KEPT_BUFFER);
        }
        true
    }
}

/// The ring's operations end with the socket, and then let go of it.
impl Drop for Pipe {
    fn drop(&mut self) {
        _ = self.half.stream.shutdown(Shutdown::Both);
    }
}

#[derive(Default)]
pub struct Links {
    /// Two for each linked peer, in the order that they are to be flushed in.
    pipes: Vec<Pipe>,
    /// At most one for each peer.
    unpaired: Vec<Half>,
}

impl Links {
    /// Returns the peer, if this completes a link to it. That replaces any other.
    pub fn add(&mut self, ring: &mut Ring, half: Half) -> Option<MemberId> {
        let peer = half.peer;
        let earlier = self.unpaired.extract_if(.., |other| other.peer == peer).next();
        let is_partner = |other: &Half| other.link == half.link && other.channel != half.channel;
        let Some(partner) = earlier.filter(is_partner) else {
            self.unpaired.push(half);
            return None;
        };
        self.close(peer);
        for half in [half, partner].map(Rc::new) {
            let pipe =
                Pipe { half, input: Vec::new(), output: Vec::new(), spare: Some(Vec::new()) };
            ring.receive(&pipe.half, pipe.token());
            self.pipes.push(pipe);
        }
        Some(peer)
    }

    pub fn close(&mut self, peer: MemberId) {
        self.pipes.retain(|pipe| pipe.half.peer != peer);
    }

    pub fn close_all(&mut self) {
        self.pipes.clear();
    }

    pub fn send(&mut self, peer: MemberId, message: Message) {
        let channel = message.channel();
        let is_it = |pipe: &Pipe| (pipe.half.peer, pipe.half.channel) == (peer, channel);
        let Some(index) = self.pipes.iter().position(is_it) else { return };
        let was_empty = self.pipes[index].output.is_empty();
        wire::encode(message, &mut self.pipes[index].output);
        if was_empty {
            self.pipes[index..].rotate_left(1);
        }
    }

    /// Starts sending what has gathered.
    pub fn flush(&mut self, ring: &mut Ring) {
        for pipe in self.pipes.iter_mut().filter(|pipe| !pipe.output.is_empty()) {
            if let Some(spare) = pipe.spare.take() {
                let output = std::mem::replace(&mut pipe.output, spare);
                ring.send(&pipe.half, output, pipe.token());
            }
        }
    }

    pub fn complete(
        &mut self,
        link: u64,
        channel: Channel,
        completion: Completion,
        inputs: &mut Vec<Input>,
    ) {
        let is_it = |pipe: &&mut Pipe| (pipe.half.link, pipe.half.channel) == (link, channel);
        let Some(pipe) = self.pipes.iter_mut().find(is_it) else { return };
        let peer = pipe.half.peer;
        match completion {
            Completion::Received(bytes) if pipe.receive(&bytes, inputs) => return,
            Completion::Received(_) => tracing::error!("member {peer} sent a damaged message"),
            Completion::Sent(mut buffer, Ok(())) => {
                buffer.clear();
                buffer.shrink_to(KEPT_BUFFER);
                pipe.spare = Some(buffer);
                return;
            }
            _ => tracing::info!("the link to member {peer} has closed"),
        }
        self.close(peer);
        inputs.push(Input::LinkDown(peer));
    }
}
