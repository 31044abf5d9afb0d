//! What a secured server asks of a client, from the Java client's properties.

use std::error::Error;
use std::path::Path;

use zabra_config::ClientSettings;
use zabra_tls::Endpoint;

use super::login::Login;

#[derive(Clone)]
pub struct Security {
    pub tls: Option<Endpoint>,
    pub login: Option<Login>,
}

impl Security {
    /// From `file`, and the `-D` flags in the environment.
    pub fn load(file: Option<&Path>) -> Result<Security, Box<dyn Error>> {
        let settings = ClientSettings::load(file)?;
        let tls = settings.tls.as_ref().map(Endpoint::client).transpose()?;
        Ok(Security { tls, login: Login::load(settings)? })
    }
}
