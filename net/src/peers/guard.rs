//! What a connection must pass before its greeting: TLS, and then a SASL login.

use std::collections::BTreeSet;
use std::io;
use std::net::IpAddr;

use zabra_config::{ClientAuth, Config, Security, addresses_of};
use zabra_sasl::{Acceptor, Initiator, Jaas, Step};
use zabra_tls::Endpoint;

use super::stream::{Stream, Timed};
use super::wire::{self, Greeting, Opening};
use crate::ServeError;

pub struct Guard {
    tls: Option<Endpoint>,
    dials_with_tls: bool,
    accepts: Security,
    /// With the pattern for the peers' principals.
    initiator: Option<(Initiator, String)>,
    acceptor: Option<Acceptor>,
    requires_login: bool,
    canonicalizes: bool,
}

impl Guard {
    /// Reads the stores, the JAAS file and the keytabs, so that a fault in them stops the start.
    pub fn new(config: &Config) -> Result<Guard, ServeError> {
        let (tls, auth) = (&config.tls, config.sasl.peers.as_ref());
        let stores = tls.quorum.as_ref();
        let mut guard = Guard {
            tls: stores.map(Endpoint::server).transpose()?,
            dials_with_tls: tls.dial_peers,
            accepts: tls.accept_peers,
            initiator: None,
            acceptor: None,
            requires_login: auth.is_some_and(|auth| auth.server_requires),
            canonicalizes: config.sasl.canonicalize_hosts,
        };
        let takes_anyone = stores.is_some_and(|stores| stores.client_auth != ClientAuth::Need);
        if tls.dial_peers && takes_anyone && !guard.requires_login {
            tracing::warn!(
                "sslQuorum encrypts the links between members, but a caller without a certificate \
                 can pass for a member. Set ssl.quorum.clientAuth=need."
            );
        }
        if let Some(auth) = auth.filter(|_| config.ensemble.is_some()) {
            let jaas = Jaas::read(config.sasl.jaas_file.as_ref().ok_or(ServeError::NoJaas)?)?;
            guard.acceptor = Some(Acceptor::for_peers(&jaas, &auth.server_section)?);
            let initiator = Initiator::for_peer(&jaas, &auth.learner_section)?;
            guard.initiator =
                auth.learner_requires.then(|| (initiator, auth.service_principal.clone()));
        }
        Ok(guard)
    }

    /// Secures a connection to `host`, which was found at `address`.
    pub fn call(&self, socket: Timed, host: &str, address: IpAddr) -> io::Result<Box<dyn Stream>> {
        let mut stream: Box<dyn Stream> = match self.tls.as_ref().filter(|_| self.dials_with_tls) {
            Some(tls) => Box::new(tls.connect(host, address).complete(socket)?),
            None => Box::new(socket),
        };
        if let Some((initiator, pattern)) = &self.initiator {
            let host = self.name_in_principals(host);
            let mut login = initiator.start(&zabra_sasl::peer_principal(pattern, &host));
            wire::begin_login(&mut stream)?;
            let mut token = Vec::new();
            while let Some(next) = login.step(&token).map_err(failed_login)? {
                wire::send_token(&mut stream, &next)?;
                token = wire::receive_token(&mut stream).map_err(failed_login)?;
            }
        }
        Ok(stream)
    }

    /// Checks a caller, and reads its greeting. `None` if it only looked whether the port is open.
    pub fn admit(
        &self,
        socket: Timed,
        address: IpAddr,
        members_hosts: &BTreeSet<String>,
    ) -> io::Result<Option<(Box<dyn Stream>, Greeting)>> {
        let Some(first) = socket.peek()? else { return Ok(None) };
        let mut stream: Box<dyn Stream> = match (&self.tls, zabra_tls::starts_handshake(first)) {
            (Some(tls), true) => Box::new(tls.accept(address).complete(socket)?),
            (None, true) => return refuse("it speaks TLS; set portUnification or sslQuorum here"),
            (_, false) if self.accepts == Security::Tls => {
                return refuse("it does not speak TLS, which sslQuorum requires");
            }
            (_, false) => Box::new(socket),
        };
        let greeting = match (Opening::receive(&mut stream)?, &self.acceptor) {
            (Opening::Greeting(_), _) if self.requires_login => {
                return refuse("it did not log in, which quorum.auth.serverRequireSasl requires");
            }
            (Opening::Greeting(greeting), _) => greeting,
            (Opening::Login, None) => {
                return refuse("it wants to log in; set quorum.auth.enableSasl here");
            }
            (Opening::Login, Some(acceptor)) => {
                let names = || members_hosts.iter().map(|host| self.name_in_principals(host));
                let is_known = |host: &str| names().any(|name| name.eq_ignore_ascii_case(host));
                check_login(acceptor, &mut stream, is_known)?;
                Greeting::receive(&mut stream)?
            }
        };
        Ok(Some((stream, greeting)))
    }

    /// A server line may have an alias, or an address.
    fn name_in_principals(&self, host: &str) -> String {
        let address = || addresses_of(host, 0).ok()?.first().copied();
        let canonical = self.canonicalizes.then(|| zabra_tls::canonical_host(address()?.ip()));
        canonical.flatten().unwrap_or_else(|| host.into())
    }
}

fn check_login(
    acceptor: &Acceptor,
    stream: &mut Box<dyn Stream>,
    is_members_host: impl Fn(&str) -> bool,
) -> io::Result<()> {
    let mut login = acceptor.start();
    loop {
        match login.step(&wire::receive_token(stream)?).map_err(failed_login)? {
            Step::Challenge(token) => wire::send_token(stream, &token)?,
            Step::Done { token, identity } if identity.may_be_peer(&is_members_host) => {
                return wire::send_token(stream, &token.unwrap_or_default());
            }
            Step::Done { identity, .. } => {
                return refuse(&format!("{:?} does not name a member's host", identity.name));
            }
        }
    }
}

fn failed_login(error: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("the SASL login failed: {error}"))
}

fn refuse<T>(reason: &str) -> io::Result<T> {
    Err(io::Error::other(reason))
}
