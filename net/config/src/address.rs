//! Where a server listens for clients, which the file can say in two places.

use std::net::{Ipv6Addr, SocketAddr};

use zabra_membership::Server;

use crate::ConfigError;
use crate::keys::{CLIENT_PORT, CLIENT_PORT_ADDRESS};
use crate::settings::Settings;

/// `me` is this server's own `server.N` line, if there is one.
pub fn client_address(
    settings: &mut Settings,
    me: Option<&Server>,
) -> Result<SocketAddr, ConfigError> {
    let from_keys = from_keys(settings)?;
    let Some(Server { id, client: Some((host, port)), .. }) = me else {
        let mut remedy = String::from("add clientPort=2181");
        if let Some(me) = me {
            remedy += &format!(", or end the server.{} line with ;2181", me.id);
        }
        return from_keys.ok_or_else(|| settings.missing(CLIENT_PORT.name, remedy));
    };
    let key = format!("server.{id}");
    let from_line = settings.resolve(&key, host, *port)?;
    match from_keys {
        Some(other) if other.port() != *port => {
            let remedy = format!("its client port differs from clientPort={}", other.port());
            Err(settings.invalid(&key, remedy + "; make them agree or remove one"))
        }
        Some(other) if !other.ip().is_unspecified() && other != from_line => {
            let remedy = format!("its client host differs from clientPortAddress={}", other.ip());
            Err(settings.invalid(&key, remedy + "; make them agree or remove one"))
        }
        _ => Ok(from_line),
    }
}

fn from_keys(settings: &mut Settings) -> Result<Option<SocketAddr>, ConfigError> {
    match (settings.optional(&CLIENT_PORT_ADDRESS)?, settings.optional(&CLIENT_PORT)?) {
        (Some(host), Some(port)) => {
            settings.resolve(CLIENT_PORT_ADDRESS.name, &host, port).map(Some)
        }
        (Some(_), None) => Err(settings.invalid(CLIENT_PORT_ADDRESS.name, "set clientPort too")),
        (None, port) => Ok(port.map(|port| (Ipv6Addr::UNSPECIFIED, port).into())),
    }
}
