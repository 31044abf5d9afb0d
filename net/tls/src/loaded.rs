//! From settings and files to the configurations of rustls.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use rustls::client::Resumption;
use rustls::pki_types::CertificateDer;
use rustls::server::NoServerSessionStorage;
use rustls::{ClientConfig, ServerConfig};
use zabra_config::{ClientAuth, Store, TlsSettings};

use crate::keys::Keys;
use crate::store::{self, Entries, Wanted};
use crate::trust::Trust;
use crate::{SetupError, suites};

/// Where distributions keep the authorities that they trust.
const SYSTEM_BUNDLES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

/// The stores as they were at one moment.
#[derive(Clone)]
pub struct Loaded {
    pub server: Arc<ServerConfig>,
    pub client: Arc<ClientConfig>,
    pub trust: Arc<Trust>,
}

impl Loaded {
    pub fn read(settings: &TlsSettings) -> Result<Loaded, SetupError> {
        let keys = Arc::new(keys(settings)?);
        let must_show = settings.client_auth == ClientAuth::Need;
        let trust = Arc::new(Trust::new(trusted(settings)?, must_show));
        let (provider, versions) = suites::choose(settings)?;
        let provider = Arc::new(provider);

        let server = ServerConfig::builder_with_provider(provider.clone());
        let server = server.with_protocol_versions(&versions).expect("each version has a suite");
        // The system's authorities may vouch for servers, but give no client an identity.
        let server = match (settings.client_auth, &settings.trust_store) {
            (ClientAuth::None, _) | (_, None) => server.with_no_client_auth(),
            _ => server.with_client_cert_verifier(trust.clone()),
        };
        let mut server = server.with_cert_resolver(keys.clone());
        server.ignore_client_order = !settings.cipher_suites.is_empty();
        // Connections are long-lived, and a resumed one would skip the checks of its certificate.
        server.session_storage = Arc::new(NoServerSessionStorage {});
        server.send_tls13_tickets = 0;

        let client = ClientConfig::builder_with_provider(provider);
        let client = client.with_protocol_versions(&versions).expect("each version has a suite");
        let client = client.dangerous().with_custom_certificate_verifier(trust.clone());
        let mut client = client.with_client_cert_resolver(keys);
        client.resumption = Resumption::disabled();
        Ok(Loaded { server: Arc::new(server), client: Arc::new(client), trust })
    }
}

fn keys(settings: &TlsSettings) -> Result<Keys, SetupError> {
    let Some(store) = &settings.key_store else { return Ok(Keys::default()) };
    let name = format!("{}keyStore", settings.prefix);
    Keys::new(open(store, &name, Wanted::Identities)?.identities)
        .map_err(|problem| SetupError::file(&store.path, format!("{name}.location"), problem))
}

fn trusted(settings: &TlsSettings) -> Result<Vec<CertificateDer<'static>>, SetupError> {
    let Some(store) = &settings.trust_store else { return Ok(trusted_by_system()) };
    let name = format!("{}trustStore", settings.prefix);
    let trusted = open(store, &name, Wanted::Trusted)?.trusted;
    if trusted.is_empty() {
        let problem = "it holds no trusted certificate. Add one with keytool -importcert";
        return Err(SetupError::file(&store.path, format!("{name}.location"), problem));
    }
    Ok(trusted)
}

fn trusted_by_system() -> Vec<CertificateDer<'static>> {
    let named = env::var_os("SSL_CERT_FILE").map(PathBuf::from);
    let mut bundles = named.into_iter().chain(SYSTEM_BUNDLES.map(PathBuf::from));
    let bundle = bundles.find_map(|path| fs::read(path).ok()).unwrap_or_default();
    store::read(&bundle, "", Wanted::Trusted).unwrap_or_default().trusted
}

fn open(store: &Store, name: &str, wanted: Wanted) -> Result<Entries, SetupError> {
    let blame = |file: &Path, key: &str, problem: &dyn ToString| {
        SetupError::file(file, format!("{name}.{key}"), problem.to_string())
    };
    let from_file = store
        .password_file
        .as_ref()
        .map(|file| fs::read_to_string(file).map_err(|error| blame(file, "passwordPath", &error)));
    let from_file = from_file.transpose()?;
    let password = match &from_file {
        Some(line) => line.strip_suffix('\n').unwrap_or(line),
        None => store.password.expose(),
    };
    let bytes = fs::read(&store.path).map_err(|error| blame(&store.path, "location", &error))?;
    store::read(&bytes, password, wanted).map_err(|problem| {
        let key = match (&problem, &from_file) {
            (store::Problem::Password, Some(_)) => "passwordPath",
            (store::Problem::Password, None) => "password",
            _ => "location",
        };
        blame(&store.path, key, &problem)
    })
}
