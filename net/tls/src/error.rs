//! What goes wrong with the settings, and with one connection. No message holds a secret.

use std::io;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use rustls::CertificateError;
use zabra_config::TlsSettings;

/// The settings or the stores cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("{} ({key}): {problem}", file.display())]
    File { file: PathBuf, key: String, problem: String },
    #[error("{key}: {problem}")]
    Setting { key: String, problem: String },
}

impl SetupError {
    pub(crate) fn setting(settings: &TlsSettings, key: &str, problem: impl ToString) -> Self {
        let key = format!("{}{key}", settings.prefix);
        SetupError::Setting { key, problem: problem.to_string() }
    }

    pub(crate) fn file(file: &Path, key: String, problem: impl ToString) -> Self {
        SetupError::File { file: file.into(), key, problem: problem.to_string() }
    }
}

/// Why a connection cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", explain(.0))]
    Protocol(#[from] rustls::Error),
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error(
        "the certificate of {subject:?} is not for {}. Give it that name or address as a subject \
         alternative name, or turn {key} off",
        name.as_ref().map_or(address.to_string(), |name| format!("{name:?} or {address}"))
    )]
    WrongHost { subject: String, name: Option<String>, address: IpAddr, key: String },
    #[error("the certificate of {subject:?} has been revoked")]
    Revoked { subject: String },
    #[error("cannot tell whether the certificate of {subject:?} has been revoked: {reason}")]
    RevocationUnknown { subject: String, reason: String },
}

fn explain(error: &rustls::Error) -> String {
    match error {
        rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
            "neither its certificate nor that certificate's issuer is in the trust store".into()
        }
        rustls::Error::InvalidCertificate(CertificateError::Expired) => {
            "its certificate has expired".into()
        }
        rustls::Error::InvalidMessage(rustls::InvalidMessage::InvalidContentType) => {
            "the other side does not speak TLS".into()
        }
        other => other.to_string(),
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> io::Error {
        match error {
            Error::Io(error) => error,
            other => io::Error::new(io::ErrorKind::InvalidData, other),
        }
    }
}
