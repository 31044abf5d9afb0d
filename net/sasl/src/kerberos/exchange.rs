//! The tokens of one login: first Kerberos's own, and then an offer of security layers and the
//! client's choice. ZooKeeper offers only "none".

use super::gssapi::{Context, Credential};
use crate::LoginError::{self, Malformed};
use crate::server::Proven;

const NO_LAYER: u8 = 1;

/// The offer and the choice alike: no layer, and hence no buffer size.
const PLAIN: [u8; 4] = [NO_LAYER, 0, 0, 0];

/// The server's side.
pub struct Accepting {
    context: Context,
    awaited: Awaited,
}

enum Awaited {
    Ticket,
    /// The server has proved itself, and the client acknowledges that with an empty token.
    Receipt {
        client: String,
    },
    Choice {
        client: String,
    },
}

pub enum Progress {
    Challenge(Accepting, Vec<u8>),
    Done(Proven),
}

impl Accepting {
    pub(super) fn new(keys: Credential) -> Accepting {
        Accepting { context: Context::new(keys), awaited: Awaited::Ticket }
    }

    pub fn step(self, token: &[u8]) -> Result<Progress, LoginError> {
        let Accepting { mut context, awaited } = self;
        let (awaited, challenge) = match awaited {
            Awaited::Ticket if token.is_empty() => {
                return Err(Malformed(
                    "it has no Kerberos ticket; is the client using a password?",
                ));
            }
            Awaited::Ticket => match context.accept(token)? {
                // With an escaped `/` or `@`, one name could pass for another with more parts.
                (client, _) if client.contains('\\') => return Err(LoginError::BadName(client)),
                (client, proof) if proof.is_empty() => {
                    (Awaited::Choice { client }, context.wrap(&PLAIN)?)
                }
                (client, proof) => (Awaited::Receipt { client }, proof),
            },
            Awaited::Receipt { client } => (Awaited::Choice { client }, context.wrap(&PLAIN)?),
            Awaited::Choice { client } => {
                let choice = context.unwrap(token)?;
                let [NO_LAYER, _, _, _, claimed @ ..] = choice.as_slice() else {
                    return Err(Malformed("it asks for a security layer"));
                };
                let claimed =
                    (!claimed.is_empty()).then(|| String::from_utf8_lossy(claimed).into());
                return Ok(Progress::Done(Proven { name: client, claimed }));
            }
        };
        Ok(Progress::Challenge(Accepting { context, awaited }, challenge))
    }
}

/// The client's side.
pub struct Initiating {
    context: Context,
    server: String,
    server_is_proven: bool,
}

impl Initiating {
    pub(super) fn new(tickets: Credential, server: String) -> Initiating {
        Initiating { context: Context::new(tickets), server, server_is_proven: false }
    }

    /// Gives the answer, and itself back unless that is the last.
    pub fn step(mut self, token: &[u8]) -> Result<(Option<Initiating>, Vec<u8>), LoginError> {
        if !self.server_is_proven {
            let answer;
            (self.server_is_proven, answer) = self.context.initiate(&self.server, token)?;
            return Ok((Some(self), answer));
        }
        match self.context.unwrap(token)?[..] {
            [layers, _, _, _] if layers & NO_LAYER != 0 => Ok((None, self.context.wrap(&PLAIN)?)),
            _ => Err(Malformed("the server insists on a security layer")),
        }
    }
}
