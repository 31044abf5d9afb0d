//! The side that logs in.

use std::sync::Arc;

use crate::{Jaas, LoginError, SetupError, digest, kerberos};

/// What a client or a peer logs in with. Clones share it.
#[derive(Clone)]
pub struct Initiator(Arc<Mechanism>);

enum Mechanism {
    Digest(digest::Account),
    Kerberos(kerberos::User),
}

impl Initiator {
    pub fn for_client(jaas: &Jaas, section: &str) -> Result<Initiator, SetupError> {
        Initiator::new(jaas, section, digest::CLIENTS)
    }

    pub fn for_peer(jaas: &Jaas, section: &str) -> Result<Initiator, SetupError> {
        Initiator::new(jaas, section, digest::PEERS)
    }

    fn new(jaas: &Jaas, section: &str, service: digest::Service) -> Result<Self, SetupError> {
        let section = jaas.section(section)?;
        let mechanism = if section.is_kerberos() {
            Mechanism::Kerberos(kerberos::User::new(&section)?)
        } else {
            let (user, password) = (section.option("username").zip(section.option("password")))
                .ok_or_else(|| section.error("give both username and password."))?;
            Mechanism::Digest(digest::Account {
                service,
                user: user.into(),
                password: password.into(),
            })
        };
        Ok(Initiator(Arc::new(mechanism)))
    }

    pub fn is_kerberos(&self) -> bool {
        matches!(*self.0, Mechanism::Kerberos(_))
    }

    /// `server` is the other side's principal, such as `zookeeper/host`, and matters only to
    /// Kerberos. Without a realm it is taken to be in the user's. Never blocks.
    pub fn start(&self, server: &str) -> ClientLogin {
        ClientLogin { mechanism: self.0.clone(), state: State::New { server: server.into() } }
    }
}

/// One connection's login.
pub struct ClientLogin {
    mechanism: Arc<Mechanism>,
    state: State,
}

enum State {
    New { server: String },
    AwaitingChallenge,
    AwaitingProof(digest::ServerProof),
    Kerberos(kerberos::Initiating),
    AwaitingConsent,
    Over,
}

impl ClientLogin {
    /// Takes the server's last token, which is empty at first, and gives the next one to send.
    /// `None` means that the login is complete, and that the server has proved itself too.
    pub fn step(&mut self, token: &[u8]) -> Result<Option<Vec<u8>>, LoginError> {
        let kerberos = |login: kerberos::Initiating| {
            let (rest, answer) = login.step(token)?;
            Ok((rest.map_or(State::AwaitingConsent, State::Kerberos), answer))
        };
        let state = std::mem::replace(&mut self.state, State::Over);
        let (state, answer) = match (&*self.mechanism, state) {
            (Mechanism::Digest(_), State::New { .. }) => (State::AwaitingChallenge, Vec::new()),
            (Mechanism::Digest(account), State::AwaitingChallenge) => {
                let (answer, proof) = account.answer(token, &digest::nonce()?)?;
                (State::AwaitingProof(proof), answer)
            }
            (_, State::AwaitingProof(proof)) => return proof.check(token).map(|()| None),
            (Mechanism::Kerberos(user), State::New { server }) => {
                kerberos(user.initiate(&server)?)?
            }
            (_, State::Kerberos(login)) => kerberos(login)?,
            (_, State::AwaitingConsent) => return Ok(None),
            _ => return Err(LoginError::Over),
        };
        self.state = state;
        Ok(Some(answer))
    }
}
