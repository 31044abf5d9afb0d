//! A socket's way from its first byte to a connection of the front, or to the monitor.

use std::fmt::Display;
use std::mem;
use std::sync::Arc;

use zabra_config::Security;
use zabra_tls::Handshake;

use super::Clients;
use super::handshakes::{Hatch, Job, Permit, Progress, Step};
use super::socket::Stage;
use crate::monitor::{Probe, four_letter_word};
use crate::reactor::Ring;

/// While a worker has the handshake, receiving stops at this much.
const MAX_WAITING_INPUT: usize = 64 << 10;

/// A TLS handshake under way.
pub struct Securing {
    hatch: Arc<Hatch>,
    permit: Arc<Permit>,
    /// `None` at first, and while a worker has it.
    handshake: Option<Box<Handshake>>,
    is_away: bool,
    is_answered: bool,
    pub input: Vec<u8>,
}

impl Clients {
    /// Takes the first bytes on a port that speaks TLS.
    pub(super) fn detect(&mut self, ring: &mut Ring, key: usize, bytes: &[u8]) {
        let socket = &mut self.sockets[key];
        let Stage::Detecting(security, hatch) = &socket.stage else { return };
        if zabra_tls::starts_handshake(bytes[0]) {
            let (hatch, input) = (hatch.clone(), bytes.to_vec());
            let Some(permit) = hatch.admit() else {
                self.tls.refused += 1;
                self.complain(
                    key,
                    "too many are under way (netty.server.outstandingHandshake.limit)",
                );
                return self.abort(ring, key);
            };
            let securing = Securing {
                hatch,
                permit,
                handshake: None,
                is_away: false,
                is_answered: false,
                input,
            };
            socket.stage = Stage::Securing(securing.into());
            self.secure(ring, key);
        } else if *security == Security::Either {
            socket.stage = Stage::Opening(Vec::new());
            self.open(ring, key, bytes);
        } else {
            self.fail_handshake(key, "it sent plain text to the secure port");
            self.close(ring, key, Vec::new());
        }
    }

    /// Passes a handshake's input to a worker, once the answer could be sent at once.
    pub(super) fn secure(&mut self, ring: &mut Ring, key: usize) {
        let socket = &mut self.sockets[key];
        let is_sending = socket.is_sending();
        let Stage::Securing(securing) = &mut socket.stage else { return };
        if !securing.is_away && !is_sending && !securing.input.is_empty() {
            securing.is_away = true;
            securing.hatch.submit(Job {
                key,
                address: socket.peer.ip(),
                handshake: securing.handshake.take(),
                input: mem::take(&mut securing.input),
                permit: Arc::downgrade(&securing.permit),
            });
        }
        // A client that has not heard from us cannot have sent all that a handshake needs.
        let may_finish = securing.is_answered && (securing.is_away || !securing.input.is_empty());
        if socket.input_ended && !may_finish {
            return self.abort(ring, key);
        }
        let has_room = securing.input.len() < MAX_WAITING_INPUT;
        socket.set_receiving(ring, has_room);
    }

    pub(super) fn take_step(&mut self, ring: &mut Ring, step: Step) {
        let Step { key, permit, mut output, result } = step;
        if permit.strong_count() == 0 {
            return;
        }
        let progress = match result {
            Ok(progress) => progress,
            Err(error) => {
                self.fail_handshake(key, error);
                return self.close(ring, key, output);
            }
        };
        let (socket, has_output) = (&mut self.sockets[key], !output.is_empty());
        if has_output {
            socket.send(ring, |buffer| buffer.append(&mut output));
        }
        let Stage::Securing(securing) = &mut socket.stage else { return };
        match progress {
            Progress::Unfinished(handshake) => {
                (securing.handshake, securing.is_away) = (Some(handshake), false);
                securing.is_answered |= has_output;
                self.secure(ring, key);
            }
            Progress::Finished(session) => {
                let input = mem::take(&mut securing.input);
                (socket.session, socket.stage) = (Some(session), Stage::Opening(Vec::new()));
                socket.set_receiving(ring, true);
                self.open(ring, key, &input);
            }
        }
    }

    pub(super) fn fail_handshake(&mut self, key: usize, reason: impl Display) {
        self.tls.failed += 1;
        self.complain(key, reason);
    }

    fn complain(&mut self, key: usize, reason: impl Display) {
        let peer = self.sockets[key].peer;
        self.complaints.warn(self.now, format_args!("no TLS handshake with {peer}: {reason}"));
    }

    /// Tells a four-letter word from a session's handshake, once there is enough to go by.
    pub(super) fn open(&mut self, ring: &mut Ring, key: usize, bytes: &[u8]) {
        let socket = &mut self.sockets[key];
        let Stage::Opening(first) = &mut socket.stage else { return };
        let mut first = mem::take(first);
        if let Err(error) = socket.read(bytes, |text| first.extend_from_slice(text)) {
            return self.break_off(ring, key, error);
        }
        let start = first.split_first_chunk();
        match start.map(|(start, rest)| (four_letter_word(start), rest.first_chunk())) {
            None if socket.input_ended => return self.close(ring, key, Vec::new()),
            None | Some((Some("stmk"), None)) if !socket.input_ended => {
                return socket.stage = Stage::Opening(first);
            }
            Some((Some(word), mask)) => {
                let argument = mask.filter(|_| word == "stmk").copied().map(i64::from_be_bytes);
                _ = self.probes.send(Probe { word, argument, lane: self.lane, key });
                socket.stage = Stage::Asking;
            }
            _ => self.connect(key, &first),
        }
        self.set_deadline(key, None);
    }

    fn connect(&mut self, key: usize, first: &[u8]) {
        let socket = &mut self.sockets[key];
        let id = self.front.connect(socket.peer, self.now);
        socket.stage = Stage::Connected(id);
        self.keys.resize(self.keys.len().max(id.slot() + 1), 0);
        self.keys[id.slot()] = key;
        if let Some(certificate) = socket.session.as_ref().and_then(|tls| tls.certificate()) {
            self.front.identify(id, certificate.subject());
        }
        self.front.receive(id, first);
        if socket.input_ended {
            self.front.end_input(id);
        }
    }
}
