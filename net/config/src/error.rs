use std::io;
use std::path::PathBuf;

/// Why a server cannot start from its configuration. Every message ends in a remedy.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("{file}: cannot be read: {source}. Give the path of a readable zoo.cfg.")]
    Unreadable { file: PathBuf, source: io::Error },
    #[error(
        "{file}: not a Java properties file: {source}. A backslash begins an escape, so write \
         two to mean one."
    )]
    Syntax { file: PathBuf, source: java_properties::PropertiesError },
    #[error("{file}: {key}={value}: {remedy}.")]
    Invalid { file: PathBuf, key: String, value: String, remedy: String },
    #[error("{file}: {key} is not set: {remedy}.")]
    Missing { file: PathBuf, key: &'static str, remedy: String },
    #[error(
        "{file}: {problem}. This file must hold only the N of this member's own server.N line \
         in {config}: one of {ids:?}."
    )]
    MyId { file: PathBuf, problem: String, config: PathBuf, ids: Vec<u32> },
}
