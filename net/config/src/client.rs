//! The settings of ZooKeeper's Java client that say how to reach a secured server.

use std::path::{Path, PathBuf};

use crate::environment::{self, Environment, Variables};
use crate::keys::*;
use crate::settings::Settings;
use crate::{ConfigError, TlsSettings, sasl, tls};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientSettings {
    /// Present if `zookeeper.client.secure` is true.
    pub tls: Option<TlsSettings>,
    pub sasl_enabled: bool,
    pub jaas_file: Option<PathBuf>,
    /// The section of the JAAS file, if not the usual `Client`, which may be absent.
    pub sasl_section: Option<String>,
    /// The first part of the server's Kerberos principal.
    pub server_user: String,
    /// The whole of it.
    pub server_principal: Option<String>,
    pub server_realm: Option<String>,
    pub canonicalize_host: bool,
    pub krb5_file: Option<PathBuf>,
}

impl ClientSettings {
    /// From `file`, whose keys begin with `zookeeper.`, and the `-D` flags in `CLIENT_JVMFLAGS` and
    /// `JVMFLAGS`. The file wins.
    pub fn load(file: Option<&Path>) -> Result<ClientSettings, ConfigError> {
        ClientSettings::load_with(file, &environment::of_this_process)
    }

    /// How to reach a port that is known to speak TLS, whatever `zookeeper.client.secure` says.
    pub fn tls_from_flags() -> Result<TlsSettings, ConfigError> {
        TlsSettings::read(&mut settings(None, &environment::of_this_process)?, tls::CLIENTS)
    }

    pub(crate) fn load_with(
        file: Option<&Path>,
        variables: Variables,
    ) -> Result<ClientSettings, ConfigError> {
        let s = &mut settings(file, variables)?;
        let section = s.get(&CLIENT_SASL_SECTION)?;
        Ok(ClientSettings {
            tls: s.get(&CLIENT_SECURE)?.then(|| TlsSettings::read(s, tls::CLIENTS)).transpose()?,
            sasl_enabled: s.get(&CLIENT_SASL)?,
            jaas_file: sasl::jaas_file(s)?,
            sasl_section: s.text(CLIENT_SASL_SECTION.name).map(|_| section),
            server_user: s.get(&SERVER_USER)?,
            server_principal: s.optional(&SERVER_PRINCIPAL)?,
            server_realm: s.optional(&SERVER_REALM)?,
            canonicalize_host: s.get(&CLIENT_CANONICALIZE_HOST)?,
            krb5_file: s.optional(&KRB5_FILE)?,
        })
    }
}

fn settings(file: Option<&Path>, variables: Variables) -> Result<Settings, ConfigError> {
    let mut settings = match file {
        Some(file) => Settings::parse(file, &crate::settings::read(file)?)?,
        None => Settings::parse(Path::new("CLIENT_JVMFLAGS"), b"")?,
    };
    settings.rename(environment::key_of);
    settings.add(Environment::for_client(variables).flags);
    Ok(settings)
}
