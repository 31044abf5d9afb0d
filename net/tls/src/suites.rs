//! Protocol versions and cipher suites, by Java's names.

use rustls::SupportedProtocolVersion;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::version::{TLS12, TLS13};
use zabra_config::TlsSettings;

use crate::SetupError;

type Versions = Vec<&'static SupportedProtocolVersion>;

/// What the settings allow of what we have. Java's lists often name CBC suites and old versions
/// too, which are passed over.
pub fn choose(settings: &TlsSettings) -> Result<(CryptoProvider, Versions), SetupError> {
    let (key, names) = match settings.enabled_protocols.as_slice() {
        [] => ("protocol", settings.protocol.as_slice()),
        listed => ("enabledProtocols", listed),
    };
    let allows = |version: &str| names.iter().any(|name| name == version || name == "TLS");
    let known = [("TLSv1.3", &TLS13), ("TLSv1.2", &TLS12)].into_iter();
    let allowed = known.filter(|(name, _)| names.is_empty() || allows(name));
    let mut versions: Versions = allowed.map(|(_, version)| version).collect();
    if versions.is_empty() {
        return Err(SetupError::setting(settings, key, "name TLSv1.3 or TLSv1.2"));
    }

    let mut provider = provider();
    provider.cipher_suites.retain(|suite| versions.contains(&suite.version()));
    let names: Vec<_> = provider.cipher_suites.iter().map(java_name).collect();
    if !settings.cipher_suites.is_empty() {
        let position = |wanted| names.iter().position(|name| name == wanted);
        let positions = settings.cipher_suites.iter().filter_map(position);
        provider.cipher_suites = positions.map(|at| provider.cipher_suites[at]).collect();
    }
    versions.retain(|&one| provider.cipher_suites.iter().any(|suite| suite.version() == one));
    if versions.is_empty() {
        let remedy = format!("name at least one of {}", names.join(", "));
        return Err(SetupError::setting(settings, "ciphersuites", remedy));
    }
    Ok((provider, versions))
}

pub fn provider() -> CryptoProvider {
    aws_lc_rs::default_provider()
}

fn java_name(suite: &rustls::SupportedCipherSuite) -> String {
    suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_")
}
