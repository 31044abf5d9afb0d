//! What a secured server asks of a client, from the Java client's properties.

use std::error::Error;
use std::path::Path;

use zabra_config::ClientSettings;
use zabra_tls::Endpoint;

#[derive(Clone)]
pub struct Security {
    pub tls: Option<Endpoint>,
}

impl Security {
    /// From `file`, and the `-D` flags in the environment.
    pub fn load(file: Option<&Path>) -> Result<Security, Box<dyn Error>> {
        let settings = ClientSettings::load(file)?;
        Ok(Security { tls: settings.tls.as_ref().map(Endpoint::client).transpose()? })
    }
}
