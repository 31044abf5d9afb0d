//! The side that is logged in to.

use std::sync::Arc;

use crate::names::Principal;
use crate::{Jaas, LoginError, MAX_TOKEN, Naming, SetupError, digest, kerberos};

/// What a server checks logins against. Clones share it.
#[derive(Clone)]
pub struct Acceptor(Arc<Rules>);

struct Rules {
    mechanism: Mechanism,
    /// `None` for peers, whose names stay as they are.
    naming: Option<Naming>,
}

enum Mechanism {
    Digest(digest::Users),
    Kerberos(kerberos::Service),
}

impl Acceptor {
    /// `super_password` replaces that of `user_super`, if the section has that user. An empty
    /// one, as templates leave, does not: it would let anybody in as `super`.
    pub fn for_clients(
        jaas: &Jaas,
        section: &str,
        naming: Naming,
        super_password: Option<&str>,
    ) -> Result<Acceptor, SetupError> {
        let mut mechanism = Mechanism::new(jaas, section, digest::CLIENTS)?;
        if let Some(password) = super_password.filter(|password| !password.is_empty()) {
            if let Mechanism::Digest(users) = &mut mechanism
                && let Some(listed) = users.passwords.get_mut("super")
            {
                *listed = password.into();
            } else {
                tracing::warn!(
                    "SASLAuthenticationProvider.superPassword has no effect, since the JAAS \
                     section {section} has no user_super"
                );
            }
        }
        Ok(Acceptor(Arc::new(Rules { mechanism, naming: Some(naming) })))
    }

    /// The caller must still ask [`Identity::may_be_peer`] of whoever logs in.
    pub fn for_peers(jaas: &Jaas, section: &str) -> Result<Acceptor, SetupError> {
        let mechanism = Mechanism::new(jaas, section, digest::PEERS)?;
        Ok(Acceptor(Arc::new(Rules { mechanism, naming: None })))
    }

    /// The mechanism's name in SASL.
    pub fn mechanism(&self) -> &'static str {
        match self.0.mechanism {
            Mechanism::Digest(_) => "DIGEST-MD5",
            Mechanism::Kerberos(_) => "GSSAPI",
        }
    }

    /// Never blocks.
    pub fn start(&self) -> ServerLogin {
        ServerLogin { rules: self.0.clone(), state: State::New }
    }
}

impl Mechanism {
    fn new(jaas: &Jaas, section: &str, service: digest::Service) -> Result<Self, SetupError> {
        let section = jaas.section(section)?;
        Ok(if section.is_kerberos() {
            Mechanism::Kerberos(kerberos::Service::new(&section)?)
        } else {
            Mechanism::Digest(digest::Users { service, passwords: section.users() })
        })
    }
}

/// One connection's login. It shares nothing that changes with any other.
pub struct ServerLogin {
    rules: Arc<Rules>,
    state: State,
}

enum State {
    New,
    Challenged { nonce: String },
    Kerberos(kerberos::Accepting),
    Over,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    /// Send this, and step again with the answer.
    Challenge(Vec<u8>),
    /// Send `token`. For `None` the Java client needs a null buffer, not an empty one.
    Done { token: Option<Vec<u8>>, identity: Identity },
}

/// Who has logged in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// A client's `sasl` id, or a peer's whole name.
    pub name: String,
    /// The host part of a Kerberos principal.
    pub host: Option<String>,
    pub kerberos: bool,
}

impl Identity {
    /// Whoever knows the peers' password is a peer. A KDC vouches for many others, though, so a
    /// principal must also name a member's host.
    pub fn may_be_peer(&self, is_members_host: impl FnOnce(&str) -> bool) -> bool {
        !self.kerberos || self.host.as_deref().is_some_and(is_members_host)
    }
}

/// What a mechanism has established.
pub(crate) struct Proven {
    pub name: String,
    /// SASL's authorisation id: whom the other side would like to act as.
    pub claimed: Option<String>,
}

impl ServerLogin {
    /// Takes the client's next token. An error or [`Step::Done`] ends the login for good.
    pub fn step(&mut self, token: &[u8]) -> Result<Step, LoginError> {
        let state = std::mem::replace(&mut self.state, State::Over);
        if token.len() > MAX_TOKEN {
            return Err(LoginError::Malformed("it is too long"));
        }
        let progress = match (&self.rules.mechanism, state) {
            (Mechanism::Digest(_), State::New) if !token.is_empty() => {
                return Err(LoginError::Malformed("it does not open a DIGEST-MD5 login"));
            }
            (Mechanism::Digest(users), State::New) => {
                let nonce = digest::nonce()?;
                let challenge = users.challenge(&nonce);
                self.state = State::Challenged { nonce };
                return Ok(Step::Challenge(challenge));
            }
            (Mechanism::Digest(users), State::Challenged { nonce }) => {
                let (proven, proof) = users.verify(&nonce, token)?;
                return Ok(Step::Done { token: Some(proof), identity: self.identify(proven)? });
            }
            (Mechanism::Kerberos(service), State::New) => service.accept()?.step(token)?,
            (_, State::Kerberos(accepting)) => accepting.step(token)?,
            _ => return Err(LoginError::Over),
        };
        match progress {
            kerberos::Progress::Challenge(accepting, challenge) => {
                self.state = State::Kerberos(accepting);
                Ok(Step::Challenge(challenge))
            }
            kerberos::Progress::Done(proven) => {
                Ok(Step::Done { token: None, identity: self.identify(proven)? })
            }
        }
    }

    /// A client's claim is ignored and a peer's must be true, so a claim never gains anything.
    fn identify(&self, Proven { name, claimed }: Proven) -> Result<Identity, LoginError> {
        let (kerberos, host, realm) = match &self.rules.mechanism {
            Mechanism::Digest(_) => (false, None, ""),
            Mechanism::Kerberos(service) => {
                (true, Principal::parse(&name)?.host.map(Into::into), service.default_realm())
            }
        };
        let name = match (&self.rules.naming, claimed) {
            (Some(naming), _) => naming.id(&name, realm)?,
            (None, Some(claimed)) if claimed != name => {
                return Err(LoginError::Impersonation { proven: name, claimed });
            }
            (None, _) => name,
        };
        Ok(Identity { name, host, kerberos })
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::Initiator;

    fn jaas() -> Jaas {
        let text = "Both { org.apache.zookeeper.server.auth.DigestLoginModule required
            user_zk=secret username=zk password=secret; };";
        Jaas::parse(Path::new("jaas.conf"), text).unwrap()
    }

    fn log_in(initiator: Initiator, acceptor: &Acceptor) -> Result<Identity, LoginError> {
        let (mut client, mut server) = (initiator.start(""), acceptor.start());
        let mut answer = Vec::new();
        loop {
            match server.step(&client.step(&answer)?.unwrap())? {
                Step::Challenge(token) => answer = token,
                Step::Done { token, identity } => {
                    assert_eq!(client.step(&token.unwrap()), Ok(None));
                    assert_eq!(server.step(b""), Err(LoginError::Over));
                    return Ok(identity);
                }
            }
        }
    }

    #[test]
    fn a_clients_login_does_not_serve_for_a_peer() {
        let peers = Acceptor::for_peers(&jaas(), "Both").unwrap();
        let peer = log_in(Initiator::for_peer(&jaas(), "Both").unwrap(), &peers).unwrap();
        assert!(peer.name == "zk" && peer.may_be_peer(|_| false));
        assert!(log_in(Initiator::for_client(&jaas(), "Both").unwrap(), &peers).is_err());
    }

    #[test]
    fn an_empty_super_password_replaces_nothing() {
        let logs_in = |setting, password| {
            let text = format!(
                "Both {{ org.apache.zookeeper.server.auth.DigestLoginModule required
                user_super=listed username=super password='{password}'; }};"
            );
            let jaas = Jaas::parse(Path::new("jaas.conf"), &text).unwrap();
            let naming = Naming::new("DEFAULT", false, false).unwrap();
            let clients = Acceptor::for_clients(&jaas, "Both", naming, Some(setting)).unwrap();
            log_in(Initiator::for_client(&jaas, "Both").unwrap(), &clients).is_ok()
        };
        assert!(logs_in("set", "set") && !logs_in("set", "listed"));
        assert!(logs_in("", "listed") && !logs_in("", ""));
    }

    #[test]
    fn a_claim_to_be_another_gains_nothing() {
        let claim = || Proven { name: "eve@AWAY".into(), claimed: Some("super".into()) };
        let naming = Naming::new("DEFAULT", true, true).unwrap();
        let clients = Acceptor::for_clients(&jaas(), "Both", naming, None).unwrap();
        assert_eq!(clients.start().identify(claim()).unwrap().name, "eve@AWAY");
        let peers = Acceptor::for_peers(&jaas(), "Both").unwrap();
        assert!(matches!(peers.start().identify(claim()), Err(LoginError::Impersonation { .. })));
    }

    #[test]
    fn a_principal_is_a_peer_only_with_a_members_host() {
        for (host, is_peer) in [(Some("zk1"), true), (Some("elsewhere"), false), (None, false)] {
            let identity = Identity { name: "".into(), host: host.map(Into::into), kerberos: true };
            assert_eq!(identity.may_be_peer(|host| host == "zk1"), is_peer);
        }
    }
}
