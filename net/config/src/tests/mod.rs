//! Tests that load a whole configuration.

mod deployments;
mod flags;
mod slips;
mod values;

use std::fs;
use std::path::Path;

use crate::{Config, ConfigError};

type Variables<'a> = &'a [(&'a str, &'a str)];

fn look_up(variables: Variables, name: &str) -> Option<String> {
    variables.iter().find(|(given, _)| *given == name).map(|(_, value)| value.to_string())
}

fn load_from(dir: &Path, bytes: &[u8], variables: Variables) -> Result<Config, ConfigError> {
    fs::write(dir.join("zoo.cfg"), bytes).unwrap();
    Config::load_with(Some(&dir.join("zoo.cfg")), &|name| look_up(variables, name))
}

fn standalone(text: impl AsRef<[u8]>, variables: Variables) -> Result<Config, ConfigError> {
    let bytes = [b"dataDir=/data\nclientPort=2181\n", text.as_ref()].concat();
    load_from(tempfile::tempdir().unwrap().path(), &bytes, variables)
}

#[track_caller]
fn assert_warnings(config: &Config, parts: &[&str]) {
    let warnings = &config.warnings;
    assert_eq!(warnings.len(), parts.len(), "{warnings:#?}");
    for part in parts {
        assert!(warnings.iter().any(|warning| warning.contains(part)), "{part}: {warnings:#?}");
    }
}
