//! Settings that Zabra lacks, and that it would be unsafe to ignore.

use crate::ConfigError;
use crate::keys::BOOLEAN;
use crate::settings::Settings;

/// The values with which a setting asks for nothing that Zabra lacks.
enum Harmless {
    Never,
    Boolean(bool),
    OneOf(&'static [&'static str]),
}

const TLS: &str = "TLS";
const SASL: &str = "SASL";
const HIERARCHY: &str = "hierarchical quorums";

const BUILT_IN_PROVIDERS: &[&str] = &[
    "org.apache.zookeeper.server.auth.DigestAuthenticationProvider",
    "org.apache.zookeeper.server.auth.IPAuthenticationProvider",
];

/// The key, or a prefix if it ends in a dot; its harmless values; and what the others ask for.
const UNSUPPORTED: &[(&str, Harmless, &str)] = &[
    ("secureClientPort", Harmless::Never, TLS),
    ("secureClientPortAddress", Harmless::Never, TLS),
    ("client.portUnification", Harmless::Boolean(false), TLS),
    ("sslQuorum", Harmless::Boolean(false), TLS),
    ("portUnification", Harmless::Boolean(false), TLS),
    ("java.security.auth.login.config", Harmless::Never, SASL),
    ("sessionRequireClientSASLAuth", Harmless::Boolean(false), SASL),
    ("quorum.auth.enableSasl", Harmless::Boolean(false), SASL),
    ("quorum.auth.learnerRequireSasl", Harmless::Boolean(false), SASL),
    ("quorum.auth.serverRequireSasl", Harmless::Boolean(false), SASL),
    ("authProvider.", Harmless::OneOf(BUILT_IN_PROVIDERS), "this authentication provider"),
    ("DigestAuthenticationProvider.enabled", Harmless::Boolean(true), "turning digests off"),
    ("DigestAuthenticationProvider.digestAlg", Harmless::OneOf(&["SHA1", "SHA-1"]), "this hash"),
    ("audit.enable", Harmless::Boolean(false), "an audit log"),
    ("group.", Harmless::Never, HIERARCHY),
    ("weight.", Harmless::Never, HIERARCHY),
    ("oraclePath", Harmless::Never, "an oracle quorum"),
    ("dynamicConfigFile", Harmless::Never, "server lines in a separate file"),
    ("electionAlg", Harmless::OneOf(&["3"]), "any election algorithm but 3"),
];

pub fn refuse(settings: &Settings) -> Result<(), ConfigError> {
    for (key, value) in settings.entries() {
        let rule = UNSUPPORTED
            .iter()
            .find(|(name, ..)| key == *name || name.ends_with('.') && key.starts_with(name));
        let Some((_, harmless, feature)) = rule else { continue };
        let is_harmless = match harmless {
            Harmless::Never => false,
            Harmless::Boolean(off) => (BOOLEAN.parse)(value) == Some(*off),
            Harmless::OneOf(values) => values.iter().any(|v| v.eq_ignore_ascii_case(value)),
        };
        if !is_harmless {
            let remedy = format!(
                "Zabra does not support {feature}, and will not ignore a setting that guards \
                 access or decides the quorum. Remove the key if you can do without it"
            );
            return Err(settings.invalid(key, remedy));
        }
    }
    Ok(())
}

#[cfg(test)]
pub fn names() -> impl Iterator<Item = &'static str> {
    UNSUPPORTED.iter().map(|(name, ..)| *name)
}
