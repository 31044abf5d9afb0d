//! The file's keys and values, with a record of which ones were put to use.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use crate::environment::Flag;
use crate::keys::Key;
use crate::leftovers::intended;
use crate::{ConfigError, addresses_of, properties, secret, widened};

pub struct Settings {
    pub file: PathBuf,
    pub warnings: Vec<String>,
    values: BTreeMap<String, String>,
    /// The environment variable or the other file that each key came from, if it was not `file`.
    sources: BTreeMap<String, PathBuf>,
    used: BTreeSet<String>,
}

pub fn read(file: &Path) -> Result<Vec<u8>, ConfigError> {
    std::fs::read(file).map_err(|source| ConfigError::Unreadable { file: file.into(), source })
}

impl Settings {
    pub fn parse(file: &Path, bytes: &[u8]) -> Result<Settings, ConfigError> {
        let values = properties::parse(bytes)
            .map_err(|source| ConfigError::Syntax { file: file.into(), source })?;
        let garbled = values.iter().filter(|(_, value)| properties::is_garbled(value));
        let advice = "is read as ISO-8859-1, as in ZooKeeper, but looks like UTF-8: write each \
                      letter that is not ASCII as an escape such as \\u00e9";
        let warnings = garbled.map(|(key, _)| format!("{}: {key} {advice}.", file.display()));
        Ok(Settings {
            file: file.into(),
            warnings: warnings.collect(),
            values,
            sources: BTreeMap::new(),
            used: BTreeSet::new(),
        })
    }

    /// Takes the flags whose keys the file does not have.
    pub fn add(&mut self, flags: Vec<Flag>) {
        for Flag { variable, key, value } in flags.into_iter().rev() {
            if let Entry::Vacant(entry) = self.values.entry(key.clone()) {
                entry.insert(value);
                self.sources.insert(key, variable.into());
            }
        }
    }

    /// Takes in the keys of another file, so that errors about them name that file.
    pub fn include(&mut self, other: Settings) {
        self.sources.extend(other.values.keys().map(|key| (key.clone(), other.file.clone())));
        self.used.extend(other.values.keys().cloned());
        self.values.extend(other.values);
    }

    /// Drops the keys that get no new name.
    pub fn rename(&mut self, new_name: fn(&str) -> Option<&str>) {
        let values = std::mem::take(&mut self.values).into_iter();
        self.values = values.filter_map(|(key, v)| Some((new_name(&key)?.into(), v))).collect();
    }

    /// The key's value or its default, if it has either.
    pub fn optional<T>(&mut self, key: &Key<T>) -> Result<Option<T>, ConfigError> {
        self.named(key.name, key)
    }

    /// The same for a `name` that takes the values and the default of `key`.
    pub fn named<T>(&mut self, name: &str, key: &Key<T>) -> Result<Option<T>, ConfigError> {
        let is_first_use = self.used.insert(name.into());
        let Some(text) = self.text(name).or(key.default) else { return Ok(None) };
        let habit = properties::foreign_habit(text).filter(|_| !secret::is_secret(name));
        let Some(value) = (key.format.parse)(text) else {
            let habit = habit.map_or(String::new(), |habit| format!("; {habit}"));
            return Err(self.invalid(name, format!("expected {}{habit}", key.format.expected)));
        };
        if let Some(habit) = habit.filter(|_| is_first_use) {
            self.warn(name, &format!("is taken letter for letter, as in ZooKeeper: {habit}"));
        }
        Ok(Some(value))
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

    /// For a user's name, which templates leave empty to mean nobody.
    pub fn user(&mut self, key: &Key<String>) -> Result<Option<String>, ConfigError> {
        Ok(self.optional(key)?.filter(|name| !name.is_empty()))
    }

    pub fn drop_if_empty(&mut self, key: &str) {
        if self.text(key) == Some("") {
            self.values.remove(key);
        }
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
        self.used.insert(key.into());
        let (source, value) = (self.source(key).display(), self.shown(key));
        self.warnings.push(format!("{source}: {key}={value} {advice}."));
    }

    /// Leaves the value out, since nothing says whether it is a secret.
    pub fn warn_of_typo(&mut self, key: &str, meant: &str) {
        let source = self.source(key).display();
        self.warnings.push(format!("{source}: {key} is not a key. Did you mean {meant}?"));
    }

    fn source(&self, key: &str) -> &Path {
        self.sources.get(key).unwrap_or(&self.file)
    }

    pub fn invalid(&self, key: &str, remedy: impl Into<String>) -> ConfigError {
        let (file, value) = (self.source(key).into(), self.shown(key));
        ConfigError::Invalid { file, key: key.into(), value, remedy: remedy.into() }
    }

    pub fn missing(&self, key: &'static str, remedy: impl Into<String>) -> ConfigError {
        let remedy = match self.values.keys().find(|k| intended(k).is_some_and(|k| k == key)) {
            Some(written) => format!("{written} is not a key, so correct its spelling"),
            None => remedy.into(),
        };
        ConfigError::Missing { file: self.file.clone(), key, remedy }
    }

    /// Where to listen, if `key` says `host`.
    pub fn resolve(&self, key: &str, host: &str, port: u16) -> Result<SocketAddr, ConfigError> {
        match addresses_of(host, port).unwrap_or_default().first() {
            Some(&found) => Ok(widened(found)),
            None => {
                let remedy = format!("{host} does not resolve; give an address of this machine");
                Err(self.invalid(key, remedy + ", or 0.0.0.0 for all of them"))
            }
        }
    }

    pub fn shown(&self, key: &str) -> String {
        secret::shown(key, self.text(key).unwrap_or_default()).into()
    }
}
