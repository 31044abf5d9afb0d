//! TLS for clients, under `ssl.`, and for members and the admin server, under `ssl.quorum.`.

use std::path::PathBuf;

use crate::keys::*;
use crate::settings::Settings;
use crate::{Admin, ClientPort, ConfigError, Secret, Security, unsupported};

pub const CLIENTS: &str = "ssl.";
pub const QUORUM: &str = "ssl.quorum.";

/// Settings are present exactly when something uses them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tls {
    pub clients: Option<TlsSettings>,
    /// Present if members may call over TLS.
    pub quorum: Option<TlsSettings>,
    /// Present if the admin server speaks HTTPS. It has the members' stores.
    pub admin: Option<TlsSettings>,
    /// Whether this member dials the others with TLS.
    pub dial_peers: bool,
    /// What its own ports for members accept.
    pub accept_peers: Security,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TlsSettings {
    /// `ssl.` or `ssl.quorum.`, with which an error can name a key.
    pub prefix: &'static str,
    /// A server always has one.
    pub key_store: Option<Store>,
    pub trust_store: Option<Store>,
    pub protocol: Option<String>,
    /// Java's names. Empty if not set, like `cipher_suites`.
    pub enabled_protocols: Vec<String>,
    pub cipher_suites: Vec<String>,
    pub client_auth: ClientAuth,
    pub verify_server_host: bool,
    /// Never without `verify_server_host`.
    pub verify_client_host: bool,
    pub allow_reverse_dns: bool,
    pub check_revocation: bool,
    /// A file of revocation lists.
    pub revocation_lists: Option<PathBuf>,
    /// Whether to follow changes to the stores.
    pub reload: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Store {
    pub path: PathBuf,
    /// Empty if not set.
    pub password: Secret,
    /// Holds the password, and wins over `password`.
    pub password_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientAuth {
    Need,
    Want,
    None,
}

impl Tls {
    pub(crate) fn read(
        s: &mut Settings,
        client_ports: &[ClientPort],
        has_peers: bool,
        admin: Option<&Admin>,
    ) -> Result<Tls, ConfigError> {
        let dial_peers = has_peers && s.get(&PEER_TLS)?;
        let accept_peers = match (has_peers && s.get(&PEER_PORT_UNIFICATION)?, dial_peers) {
            (true, _) => Security::Either,
            (false, true) => Security::Tls,
            (false, false) => Security::Plain,
        };
        let for_clients = client_ports.iter().any(|port| port.security != Security::Plain);
        let for_peers = accept_peers != Security::Plain;
        let admin = admin.filter(|admin| admin.security != Security::Plain);
        let clients = for_clients.then(|| serving(s, CLIENTS, &CLIENT_CERT_RELOAD)).transpose()?;
        let is_quorum_used = for_peers || admin.is_some();
        let quorum = is_quorum_used.then(|| serving(s, QUORUM, &PEER_CERT_RELOAD)).transpose()?;
        Ok(Tls {
            clients,
            admin: admin.zip(quorum.clone()).map(|(admin, stores)| TlsSettings {
                client_auth: if admin.need_client_auth {
                    ClientAuth::Need
                } else {
                    ClientAuth::None
                },
                // Callers are people and scripts, whose certificates name no host.
                verify_client_host: false,
                ..stores
            }),
            quorum: quorum.filter(|_| for_peers),
            dial_peers,
            accept_peers,
        })
    }
}

fn serving(
    s: &mut Settings,
    prefix: &'static str,
    reload: &Key<bool>,
) -> Result<TlsSettings, ConfigError> {
    let settings = TlsSettings { reload: s.get(reload)?, ..TlsSettings::read(s, prefix)? };
    if settings.key_store.is_none() {
        let key = if prefix == QUORUM { "ssl.quorum.keyStore.location" } else { KEY_STORE.name };
        return Err(s.missing(key, "TLS is switched on, so name the file with this server's key"));
    }
    Ok(settings)
}

impl TlsSettings {
    pub(crate) fn read(s: &mut Settings, prefix: &'static str) -> Result<TlsSettings, ConfigError> {
        unsupported::refuse(s, unsupported::WITH_TLS, |name| twin(prefix, name))?;
        let mut keys = Under { settings: s, prefix };
        let between_members = prefix == QUORUM;
        let verify_server_host = keys.get(&VERIFY_HOST)?.unwrap_or_default();
        let verify_client_host = keys.get(&VERIFY_CLIENT_HOST)?.unwrap_or(between_members);
        Ok(TlsSettings {
            prefix,
            key_store: keys.store(&KEY_STORE_KEYS)?,
            trust_store: keys.store(&TRUST_STORE_KEYS)?,
            protocol: keys.get(&TLS_PROTOCOL)?,
            enabled_protocols: keys.get(&TLS_PROTOCOLS)?.unwrap_or_default(),
            cipher_suites: keys.get(&CIPHER_SUITES)?.unwrap_or_default(),
            client_auth: keys.get(&TLS_CLIENT_AUTH)?.unwrap_or(ClientAuth::Need),
            verify_server_host,
            verify_client_host: verify_server_host && verify_client_host,
            allow_reverse_dns: keys.get(&REVERSE_DNS)?.unwrap_or(between_members),
            check_revocation: keys.get(&CHECK_REVOCATION)?.unwrap_or_default(),
            revocation_lists: keys.get(&REVOCATION_LISTS)?,
            reload: false,
        })
    }
}

/// The key `name`, which is under `ssl.`, as it is spelled under `prefix`.
pub fn twin(prefix: &str, name: &str) -> String {
    name.replacen(CLIENTS, prefix, 1)
}

/// The keys under one of the two prefixes.
struct Under<'a> {
    settings: &'a mut Settings,
    prefix: &'static str,
}

impl Under<'_> {
    /// Templates leave a key empty to mean that it is not set, and ZooKeeper reads it so.
    fn get<T>(&mut self, key: &Key<T>) -> Result<Option<T>, ConfigError> {
        let name = twin(self.prefix, key.name);
        self.settings.drop_if_empty(&name);
        self.settings.named(&name, key)
    }

    fn store(&mut self, keys: &StoreKeys) -> Result<Option<Store>, ConfigError> {
        let Some(path) = self.get(&keys.location)? else { return Ok(None) };
        // Only checked: a store's content tells its type.
        self.get(&keys.kind)?;
        let password = self.get(&keys.password)?.unwrap_or_default();
        Ok(Some(Store { path, password, password_file: self.get(&keys.password_file)? }))
    }
}

struct StoreKeys {
    location: Key<PathBuf>,
    kind: Key<()>,
    password: Key<Secret>,
    password_file: Key<PathBuf>,
}

const KEY_STORE_KEYS: StoreKeys = StoreKeys {
    location: KEY_STORE,
    kind: KEY_STORE_KIND,
    password: KEY_STORE_PASSWORD,
    password_file: KEY_STORE_PASSWORD_FILE,
};

const TRUST_STORE_KEYS: StoreKeys = StoreKeys {
    location: TRUST_STORE,
    kind: TRUST_STORE_KIND,
    password: TRUST_STORE_PASSWORD,
    password_file: TRUST_STORE_PASSWORD_FILE,
};
