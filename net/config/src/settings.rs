//! The file's keys and values, with a record of which ones were put to use.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use java_properties::PropertiesIter;

use crate::ConfigError;
use crate::keys::{self, Key};

pub struct Settings {
    pub file: PathBuf,
    pub warnings: Vec<String>,
    values: BTreeMap<String, String>,
    used: BTreeSet<String>,
}

impl Settings {
    pub fn parse(file: &Path, bytes: &[u8]) -> Result<Settings, ConfigError> {
        let mut values = BTreeMap::new();
        PropertiesIter::new(bytes)
            .read_into(|key, value| _ = values.insert(key.trim().into(), value.trim().into()))
            .map_err(|source| ConfigError::Syntax { file: file.into(), source })?;
        Ok(Settings { file: file.into(), warnings: Vec::new(), values, used: BTreeSet::new() })
    }

    /// The key's value or its default, if it has either.
    pub fn optional<T>(&mut self, key: &Key<T>) -> Result<Option<T>, ConfigError> {
        self.used.insert(key.name.into());
        let Some(text) = self.text(key.name).or(key.default) else { return Ok(None) };
        let value = (key.format.parse)(text).ok_or_else(|| {
            let mut remedy = format!("expected {}", key.format.expected);
            if text.contains('#') {
                remedy += "; a comment needs a line of its own";
            }
            self.invalid(key.name, remedy)
        });
        value.map(Some)
    }

    /// The key's value or its default. A key with no default must be set.
    pub fn get<T>(&mut self, key: &Key<T>) -> Result<T, ConfigError> {
        let value = self.optional(key)?;
        value.ok_or_else(|| self.missing(key.name, format!("set it to {}", key.format.expected)))
    }

    /// For the keys where ZooKeeper takes every word but `yes` or `no`, even `true`, as the default.
    pub fn yes_or_no(&mut self, key: &Key<String>) -> Result<bool, ConfigError> {
        let word = self.get(key)?;
        if word == "yes" || word == "no" {
            return Ok(word == "yes");
        }
        self.warn(key.name, "has no effect, as in ZooKeeper: write yes or no, in lower case");
        Ok(key.default == Some("yes"))
    }

    /// The keys that begin with `prefix`, with their values.
    pub fn family(&mut self, prefix: &str) -> Vec<(String, String)> {
        let family = self.entries().filter(|(key, _)| key.starts_with(prefix));
        let family: Vec<(String, String)> = family.map(|(k, v)| (k.into(), v.into())).collect();
        self.used.extend(family.iter().map(|(key, _)| key.clone()));
        family
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    pub fn unused(&self) -> Vec<String> {
        self.values.keys().filter(|key| !self.used.contains(*key)).cloned().collect()
    }

    pub fn warn(&mut self, key: &str, advice: &str) {
        let (file, value) = (self.file.display(), self.shown(key));
        self.warnings.push(format!("{file}: {key}={value} {advice}."));
    }

    pub fn invalid(&self, key: &str, remedy: impl Into<String>) -> ConfigError {
        let (file, value) = (self.file.clone(), self.shown(key));
        ConfigError::Invalid { file, key: key.into(), value, remedy: remedy.into() }
    }

    pub fn missing(&self, key: &'static str, remedy: impl Into<String>) -> ConfigError {
        ConfigError::Missing { file: self.file.clone(), key, remedy: remedy.into() }
    }

    /// A malformed super digest is most likely the password itself, which must not reach a log.
    fn shown(&self, key: &str) -> String {
        let secret = key == keys::SUPER_DIGEST.name;
        if secret { "(hidden)" } else { self.text(key).unwrap_or_default() }.into()
    }
}
