//! Settings that Zabra lacks, and that it would be unsafe to ignore.

use crate::ConfigError;
use crate::keys::{BOOLEAN, Key, TEXT};
use crate::settings::Settings;

/// The values with which a setting asks for nothing that Zabra lacks.
pub enum Harmless {
    Never,
    Boolean(bool),
    OneOf(&'static [&'static str]),
}

/// The key, its harmless values, and what the others ask for.
type Rule = (&'static str, Harmless, &'static str);

pub const ALWAYS: &[Rule] = &[
    ("oraclePath", Harmless::Never, "an oracle quorum"),
    ("electionAlg", Harmless::OneOf(&["3"]), "any election algorithm but 3"),
];

/// Each has a twin under `ssl.quorum.`.
pub const WITH_TLS: &[Rule] = &[
    ("ssl.ocsp", Harmless::Boolean(false), "OCSP"),
    ("ssl.authProvider", Harmless::OneOf(&["x509"]), PLUG_IN),
    ("ssl.context.supplier.class", Harmless::Never, PLUG_IN),
];

pub const WITH_AUDIT: &[Rule] = &[(
    "audit.impl.class",
    Harmless::OneOf(&["org.apache.zookeeper.audit.Slf4jAuditLogger"]),
    PLUG_IN,
)];

pub const PLUG_IN: &str = "Java plug-in classes";

/// `spelled` turns the name in a rule into the key to look at.
pub fn refuse(
    settings: &mut Settings,
    rules: &[Rule],
    spelled: impl Fn(&str) -> String,
) -> Result<(), ConfigError> {
    for (name, harmless, feature) in rules {
        let key = spelled(name);
        let Some(value) = settings.named(&key, &ANY)? else { continue };
        let is_harmless = match harmless {
            Harmless::Never => false,
            Harmless::Boolean(off) => (BOOLEAN.parse)(&value) == Some(*off),
            Harmless::OneOf(values) => values.iter().any(|v| v.eq_ignore_ascii_case(&value)),
        };
        if !is_harmless {
            return Err(refusal(settings, &key, feature));
        }
    }
    Ok(())
}

pub fn refusal(settings: &Settings, key: &str, feature: &str) -> ConfigError {
    let remedy = format!(
        "Zabra does not support {feature}, and will not ignore a setting that guards access or \
         decides the quorum. Remove the key if you can do without it"
    );
    settings.invalid(key, remedy)
}

const ANY: Key<String> = Key { name: "", format: TEXT, default: None };

#[cfg(test)]
pub fn names() -> impl Iterator<Item = &'static str> {
    [ALWAYS, WITH_TLS, WITH_AUDIT].into_iter().flatten().map(|(name, ..)| *name)
}
