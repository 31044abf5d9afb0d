//! The ports for clients, and whether they speak TLS.

use std::net::SocketAddr;

use zabra_membership::Server;

use crate::ConfigError;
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

/// Never empty. `me` is this server's own `server.N` line, if there is one.
pub fn read(s: &mut Settings, me: Option<&Server>) -> Result<Vec<ClientPort>, ConfigError> {
    let secure = from_keys(s, &SECURE_CLIENT_PORT_ADDRESS, &SECURE_CLIENT_PORT)?;
    let security =
        if s.get(&CLIENT_PORT_UNIFICATION)? { Security::Either } else { Security::Plain };
    let plain = plain_address(s, me)?;
    if plain.is_none() && secure.is_none() {
        let mut remedy = String::from("add clientPort=2181");
        if let Some(me) = me {
            remedy += &format!(", or end the server.{} line with ;2181", me.id);
        }
        return Err(s.missing(CLIENT_PORT.name, remedy));
    }
    if plain == secure && plain.is_some_and(|address| address.port() != 0) {
        let remedy = "this is the plain client port too: choose another, or remove this key and \
                      set client.portUnification=true";
        return Err(s.invalid(SECURE_CLIENT_PORT.name, remedy));
    }
    let plain = plain.map(|address| ClientPort { address, security });
    let secure = secure.map(|address| ClientPort { address, security: Security::Tls });
    Ok(plain.into_iter().chain(secure).collect())
}

/// The keys and the server line can both give it, and must then agree.
fn plain_address(s: &mut Settings, me: Option<&Server>) -> Result<Option<SocketAddr>, ConfigError> {
    let from_keys = from_keys(s, &CLIENT_PORT_ADDRESS, &CLIENT_PORT)?;
    let Some(me @ Server { client: Some((host, port)), .. }) = me else { return Ok(from_keys) };
    let from_line = s.resolve(&me.key(), host, *port)?;
    let conflict = match from_keys {
        Some(other) if other.port() != *port => {
            format!("its client port differs from clientPort={}", other.port())
        }
        Some(other) if !other.ip().is_unspecified() && other != from_line => {
            format!("its client host differs from clientPortAddress={}", other.ip())
        }
        _ => return Ok(Some(from_line)),
    };
    Err(s.invalid(&me.key(), conflict + "; make them agree or remove one"))
}

fn from_keys(
    s: &mut Settings,
    host_key: &Key<String>,
    port_key: &Key<u16>,
) -> Result<Option<SocketAddr>, ConfigError> {
    match (s.optional(host_key)?, s.optional(port_key)?) {
        (None, None) => Ok(None),
        (Some(_), None) => Err(s.invalid(host_key.name, format!("set {} too", port_key.name))),
        (host, Some(port)) => {
            s.resolve(host_key.name, host.as_deref().unwrap_or("0.0.0.0"), port).map(Some)
        }
    }
}
