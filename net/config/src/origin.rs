//! The configuration as it was given, for the admin commands that show it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::secret::{HIDDEN, is_secret};
use crate::settings::Settings;
use crate::{keys, properties};

/// Secrets are masked throughout.
#[derive(Clone, Debug)]
pub struct Origin {
    /// `None` for the built-in configuration.
    pub file: Option<PathBuf>,
    /// The file's text.
    pub text: String,
    /// Every key that is set or has a default, without the prefix `zookeeper.`.
    pub properties: BTreeMap<String, String>,
}

impl Origin {
    pub(crate) fn new(settings: &Settings, text: Option<&[u8]>) -> Origin {
        let defaults = keys::ALL.iter();
        let defaults = defaults.filter_map(|&(key, value)| Some((key.into(), value?.into())));
        let given = settings.entries().map(|(key, _)| (key.into(), settings.shown(key)));
        Origin {
            file: text.map(|_| settings.file.clone()),
            text: masked(&encoding_rs::UTF_8.decode(text.unwrap_or_default()).0),
            properties: defaults.chain(given).collect(),
        }
    }
}

/// Also masks a password that has been commented out.
fn masked(text: &str) -> String {
    let mut masked = String::new();
    for entry in properties::entries(text) {
        let start = entry.len() - entry.trim_start_matches([' ', '\t', '#', '!']).len();
        match secret_key(&entry[start..]) {
            Some(key) => masked += &format!("{}{key}={HIDDEN}\n", &entry[..start]),
            None => masked += &entry,
        }
    }
    masked
}

fn secret_key(entry: &str) -> Option<String> {
    // A comment need not be valid properties, so its first word stands in for the key.
    let first_word = entry.split(['=', ':', ' ', '\t', '\n']).next().map(String::from);
    let key = properties::parse(entry.as_bytes()).ok().and_then(|found| found.into_keys().next());
    key.or(first_word).filter(|key| is_secret(key))
}
