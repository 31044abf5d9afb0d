//! SASL and Kerberos, for clients and between members.

use std::path::PathBuf;

use crate::keys::*;
use crate::settings::Settings;
use crate::{ConfigError, Secret};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sasl {
    pub jaas_file: Option<PathBuf>,
    /// The section of the JAAS file for clients, if not the usual `Server`, which may be absent.
    pub section: Option<String>,
    /// Whether a connection stays open after its login has failed.
    pub allow_failed_clients: bool,
    /// The values of `superUser` and `superUser.*`.
    pub super_users: Vec<String>,
    /// With which the user `super` may log in through DIGEST-MD5.
    pub super_password: Option<Secret>,
    /// An id that, in a `sasl` ACL, matches every SASL user.
    pub reader: Option<String>,
    pub krb5_file: Option<PathBuf>,
    pub auth_to_local: String,
    pub remove_host: bool,
    pub remove_realm: bool,
    pub canonicalize_hosts: bool,
    /// `None` if members do not authenticate each other.
    pub peers: Option<PeerAuth>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PeerAuth {
    /// Whether this member logs in to those that it dials.
    pub learner_requires: bool,
    /// Whether it refuses those that dial it and do not log in.
    pub server_requires: bool,
    pub learner_section: String,
    pub server_section: String,
    pub service_principal: String,
}

impl Sasl {
    pub(crate) fn read(s: &mut Settings) -> Result<Sasl, ConfigError> {
        let others = s.family("superUser.").into_iter().map(|(_, user)| user);
        let others = others.filter(|user| !user.is_empty());
        let section = s.get(&SASL_SECTION)?;
        Ok(Sasl {
            jaas_file: jaas_file(s)?,
            section: s.text(SASL_SECTION.name).map(|_| section),
            allow_failed_clients: s.get(&SASL_ALLOW_FAILED)?,
            super_users: s.user(&SASL_SUPER_USER)?.into_iter().chain(others).collect(),
            super_password: s.optional(&SASL_SUPER_PASSWORD)?,
            reader: s.user(&SASL_READER)?,
            krb5_file: s.optional(&KRB5_FILE)?,
            auth_to_local: s.get(&AUTH_TO_LOCAL)?,
            remove_host: s.get(&REMOVE_HOST)?,
            remove_realm: s.get(&REMOVE_REALM)?,
            canonicalize_hosts: s.get(&CANONICALIZE_HOSTS)?,
            peers: PeerAuth::read(s)?,
        })
    }
}

/// Java also takes a `file:` URL here, and a leading `=` to mean "this file only".
pub fn jaas_file(s: &mut Settings) -> Result<Option<PathBuf>, ConfigError> {
    Ok(s.optional(&JAAS_FILE)?.map(|path| {
        let path = path.to_string_lossy();
        let path = path.trim_start_matches('=');
        path.strip_prefix("file://").or(path.strip_prefix("file:")).unwrap_or(path).into()
    }))
}

impl PeerAuth {
    fn read(s: &mut Settings) -> Result<Option<PeerAuth>, ConfigError> {
        for (key, needs) in
            [(LEARNER_REQUIRES_SASL, PEER_SASL), (SERVER_REQUIRES_SASL, LEARNER_REQUIRES_SASL)]
        {
            if s.get(&key)? && !s.get(&needs)? {
                return Err(s.invalid(key.name, format!("set {}=true too", needs.name)));
            }
        }
        if !s.get(&PEER_SASL)? {
            return Ok(None);
        }
        Ok(Some(PeerAuth {
            learner_requires: s.get(&LEARNER_REQUIRES_SASL)?,
            server_requires: s.get(&SERVER_REQUIRES_SASL)?,
            learner_section: s.get(&LEARNER_SECTION)?,
            server_section: s.get(&SERVER_SECTION)?,
            service_principal: s.get(&PEER_PRINCIPAL)?,
        }))
    }
}
