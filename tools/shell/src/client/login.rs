//! The SASL login that opens each connection, if a JAAS file asks for one.

use std::net::IpAddr;
use std::{fmt, io};

use zabra_config::ClientSettings;
use zabra_proto::jute::Reader;
use zabra_proto::{ReplyHeader, Request, xid};
use zabra_sasl::{Initiator, Jaas, SetupError};

use super::link::Link;

/// Nothing else is under way during a login, so any xid will do.
const XID: i32 = 1;

#[derive(Clone)]
pub struct Login {
    initiator: Initiator,
    settings: ClientSettings,
}

/// Why a login failed. Unlike a lost connection, this is not worth another try.
#[derive(Debug)]
pub struct Refusal(pub String);

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}

impl Login {
    /// May start the program over, so it must come before any input or output.
    pub fn load(settings: ClientSettings) -> Result<Option<Login>, SetupError> {
        let Some(file) = settings.jaas_file.as_ref().filter(|_| settings.sasl_enabled) else {
            return Ok(None);
        };
        let jaas = Jaas::read(file)?;
        let Some(section) = jaas.choose(settings.sasl_section.as_deref(), "Client") else {
            return Ok(None);
        };
        settings.krb5_file.as_deref().map(zabra_sasl::restart_with_krb5_conf).transpose()?;
        let initiator = Initiator::for_client(&jaas, section)?;
        Ok(Some(Login { initiator, settings }))
    }

    /// A [`Refusal`] comes inside the error.
    pub fn run(&self, link: &mut Link, host: &str, address: IpAddr) -> io::Result<()> {
        let refusal = |reason: &dyn fmt::Display| {
            io::Error::other(Refusal(format!("the login to {host} failed: {reason}")))
        };
        let mut login = self.initiator.start(&self.server_principal(host, address));
        let mut answer = Some(Vec::new());
        loop {
            let token = match (login.step(answer.as_deref().unwrap_or_default()), &answer) {
                (Ok(Some(token)), _) => token,
                (Ok(None), _) => return Ok(()),
                (Err(_), None) => return Err(refusal(&"the server takes none, or not this one")),
                (Err(error), _) => return Err(refusal(&error)),
            };
            answer = exchange(link, &token)?
                .map_err(|_| refusal(&"the server refused it, and its log says why"))?;
        }
    }

    fn server_principal(&self, host: &str, address: IpAddr) -> String {
        let ClientSettings { server_principal, server_user, server_realm, .. } = &self.settings;
        let principal = server_principal.clone().unwrap_or_else(|| {
            let look_up = self.settings.canonicalize_host && self.initiator.is_kerberos();
            let name = look_up.then(|| zabra_tls::canonical_host(address)).flatten();
            format!("{server_user}/{}", name.as_deref().unwrap_or(host).to_lowercase())
        });
        match server_realm {
            Some(realm) if !principal.contains('@') => format!("{principal}@{realm}"),
            _ => principal,
        }
    }
}

/// Gives the server's token, which may be null, or its error code.
fn exchange(link: &mut Link, token: &[u8]) -> io::Result<Result<Option<Vec<u8>>, i32>> {
    let mut request = Vec::new();
    Request::Sasl { token }.encode(XID, &mut request);
    link.send(&request)?;
    loop {
        let Some(frame) = link.next_frame()? else {
            link.receive()?;
            continue;
        };
        let mut reader = Reader::new(&frame);
        match reader.get().map_err(io::Error::other)? {
            ReplyHeader { xid: xid::PING, .. } => {}
            ReplyHeader { err: 0, .. } => {
                let token: Option<&[u8]> = reader.get().map_err(io::Error::other)?;
                return Ok(Ok(token.map(Vec::from)));
            }
            ReplyHeader { err, .. } => return Ok(Err(err)),
        }
    }
}
