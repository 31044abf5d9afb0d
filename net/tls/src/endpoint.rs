//! One party's keys and trust, kept in step with its files.

use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex};

use rustls::pki_types::ServerName;
use rustls::{ClientConnection, Connection, ServerConnection};
use zabra_config::{ClientAuth, TlsSettings};

use crate::loaded::Loaded;
use crate::revocation::Lists;
use crate::{Handshake, Session, SetupError};

/// Starts handshakes. Clones share everything.
///
/// If the settings ask for reloading, each start first looks whether the files have changed. So it
/// may read the disk, and no thread has to watch.
#[derive(Clone)]
pub struct Endpoint(Arc<Shared>);

struct Shared {
    settings: TlsSettings,
    current: Mutex<(Stamps, Loaded)>,
    lists: Lists,
}

/// Each file's inode, size and time of change, which tell whether it is still the same.
type Stamps = Vec<Option<(u64, u64, i64, i64)>>;

impl Endpoint {
    /// For a party that accepts connections, and may also make them.
    pub fn server(settings: &TlsSettings) -> Result<Endpoint, SetupError> {
        if settings.key_store.is_none() {
            let remedy = "name the file with this server's key";
            return Err(SetupError::setting(settings, "keyStore.location", remedy));
        }
        if settings.trust_store.is_none() && settings.client_auth == ClientAuth::Need {
            let remedy = format!(
                "name the file with the certificates to trust, or set {}clientAuth=none",
                settings.prefix
            );
            return Err(SetupError::setting(settings, "trustStore.location", remedy));
        }
        Endpoint::open(settings)
    }

    /// For a party that only makes connections. With no trust store, it trusts what the system does.
    pub fn client(settings: &TlsSettings) -> Result<Endpoint, SetupError> {
        Endpoint::open(settings)
    }

    fn open(settings: &TlsSettings) -> Result<Endpoint, SetupError> {
        let current = Mutex::new((stamps(settings), Loaded::read(settings)?));
        let (settings, lists) = (settings.clone(), Lists::new(settings)?);
        Ok(Endpoint(Arc::new(Shared { settings, current, lists })))
    }

    /// Starts the handshake of a connection that came from `address`.
    pub fn accept(&self, address: IpAddr) -> Handshake {
        let loaded = self.current();
        let connection = ServerConnection::new(loaded.server.clone());
        self.start(connection.expect("the defaults are valid").into(), loaded, address, None)
    }

    /// Starts the handshake of a connection to `host`, which was found at `address`.
    pub fn connect(&self, host: &str, address: IpAddr) -> Handshake {
        let loaded = self.current();
        let is_address = host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        let name = (!is_address).then(|| host.to_string());
        let announced = ServerName::try_from(host.to_string()).unwrap_or(address.into());
        let connection = ClientConnection::new(loaded.client.clone(), announced);
        self.start(connection.expect("the system has randomness").into(), loaded, address, name)
    }

    /// Whether [`Handshake::finish`] may wait for a name server or a revocation list, in a
    /// handshake that was accepted.
    pub fn accepting_may_wait(&self) -> bool {
        let settings = self.settings();
        self.checks_revocation() || (settings.verify_client_host && settings.allow_reverse_dns)
    }

    pub fn settings(&self) -> &TlsSettings {
        &self.0.settings
    }

    pub(crate) fn checks_revocation(&self) -> bool {
        self.settings().check_revocation || self.settings().revocation_lists.is_some()
    }

    pub(crate) fn lists(&self) -> &Lists {
        &self.0.lists
    }

    fn start(
        &self,
        connection: Connection,
        Loaded { trust, .. }: Loaded,
        address: IpAddr,
        name: Option<String>,
    ) -> Handshake {
        let (session, address) = (Session::new(connection), address.to_canonical());
        Handshake { session, endpoint: self.clone(), trust, address, name }
    }

    fn current(&self) -> Loaded {
        let (settings, prefix) = (self.settings(), self.settings().prefix);
        let (seen, loaded) = &mut *self.0.current.lock().expect("no panic");
        if let Some(now) = settings.reload.then(|| stamps(settings)).filter(|now| now != seen) {
            *seen = now;
            match Loaded::read(settings) {
                Ok(fresh) => {
                    tracing::info!("reloaded the stores of {prefix}*");
                    *loaded = fresh;
                }
                Err(error) => tracing::warn!("keeping the certificates in use: {error}"),
            }
        }
        loaded.clone()
    }
}

fn stamps(settings: &TlsSettings) -> Stamps {
    let stores = settings.key_store.iter().chain(&settings.trust_store);
    let files = stores.flat_map(|store| [&store.path].into_iter().chain(&store.password_file));
    let found = files.map(|file| file.metadata().ok());
    found.map(|it| it.map(|it| (it.ino(), it.size(), it.ctime(), it.ctime_nsec()))).collect()
}
