//! The schemes in which clients can prove who they are.

use crate::keys::*;
use crate::settings::Settings;
use crate::{ConfigError, unsupported};

/// The schemes `world` and `ip` are always there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Auth {
    /// `None` if the `digest` scheme is switched off.
    pub digest: Option<DigestAlgorithm>,
    /// Whether an `authProvider.N` key names the `sasl` scheme's class.
    pub sasl: bool,
    /// Whether one names the `x509` scheme's class, or a client port speaks TLS.
    pub x509: bool,
    /// The subject of a certificate that passes every ACL check.
    pub x509_super_user: Option<String>,
    /// The names that this ensemble answers to, if the `ensemble` scheme is on.
    pub ensemble_names: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DigestAlgorithm {
    Sha1,
    Sha256,
    Sha384,
    Sha512,
    Sha3_256,
}

impl Auth {
    pub(crate) fn read(s: &mut Settings, tls_clients: bool) -> Result<Auth, ConfigError> {
        let mut digest = s.get(&DIGEST_ENABLED)?;
        let (mut sasl, mut x509, mut ensemble) = (false, tls_clients, false);
        for (key, class) in s.family("authProvider.") {
            let name = class.strip_prefix("org.apache.zookeeper.server.auth.");
            match name.and_then(|name| name.strip_suffix("AuthenticationProvider")) {
                Some("IP") => {}
                Some("Digest") => digest = true,
                Some("SASL") => sasl = true,
                Some("X509") => x509 = true,
                Some("Ensemble") => ensemble = true,
                _ => return Err(unsupported::refusal(s, &key, unsupported::PLUG_IN)),
            }
        }
        let names = ensemble.then(|| s.optional(&ENSEMBLE_NAMES)).transpose()?;
        Ok(Auth {
            digest: digest.then(|| s.get(&DIGEST_ALGORITHM)).transpose()?,
            sasl,
            x509,
            x509_super_user: s.user(&X509_SUPER_USER)?,
            ensemble_names: names.map(Option::unwrap_or_default),
        })
    }
}

pub fn enforced_schemes(s: &mut Settings) -> Result<Vec<String>, ConfigError> {
    // Widely copied from guides and images, although ZooKeeper has never read it.
    const FOLKLORE: &str = "requireClientAuthScheme";
    if s.text(FOLKLORE).is_some() {
        let advice = "has no effect, as in ZooKeeper: to require authentication, set \
                      sessionRequireClientSASLAuth=true, or enforce.auth.enabled and \
                      enforce.auth.schemes";
        s.warn(FOLKLORE, advice);
    }
    if s.get(&SASL_REQUIRED)? {
        return Ok(vec!["sasl".into()]);
    }
    if s.get(&ENFORCE_AUTH)? { s.get(&ENFORCED_SCHEMES) } else { Ok(Vec::new()) }
}
