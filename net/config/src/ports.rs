//! The ports for clients, and whether they speak TLS.

use std::net::SocketAddr;

use zabra_membership::Server;

use crate::ConfigError;
use crate::address::client_address;
use crate::keys::*;
use crate::settings::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClientPort {
    /// `[::]` stands for all interfaces, and port 0 for any free port.
    pub address: SocketAddr,
    pub security: Security,
}

/// What a listener accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Security {
    Plain,
    /// Port unification: the first bytes decide.
    Either,
    Tls,
}

/// Never empty.
pub fn read(s: &mut Settings, me: Option<&Server>) -> Result<Vec<ClientPort>, ConfigError> {
    let secure = secure_port(s)?;
    let security =
        if s.get(&CLIENT_PORT_UNIFICATION)? { Security::Either } else { Security::Plain };
    let plain = match client_address(s, me) {
        Err(ConfigError::Missing { .. }) if secure.is_some() => None,
        address => Some(ClientPort { address: address?, security }),
    };
    if plain.zip(secure).is_some_and(|(a, b)| a.address == b.address && a.address.port() != 0) {
        let remedy = "this is the plain client port too: choose another, or remove this key and \
                      set client.portUnification=true";
        return Err(s.invalid(SECURE_CLIENT_PORT.name, remedy));
    }
    Ok(plain.into_iter().chain(secure).collect())
}

fn secure_port(s: &mut Settings) -> Result<Option<ClientPort>, ConfigError> {
    let host_key = SECURE_CLIENT_PORT_ADDRESS.name;
    match (s.optional(&SECURE_CLIENT_PORT_ADDRESS)?, s.optional(&SECURE_CLIENT_PORT)?) {
        (None, None) => Ok(None),
        (Some(_), None) => Err(s.invalid(host_key, "set secureClientPort too")),
        (host, Some(port)) => {
            let address = s.resolve(host_key, host.as_deref().unwrap_or("0.0.0.0"), port)?;
            Ok(Some(ClientPort { address, security: Security::Tls }))
        }
    }
}
