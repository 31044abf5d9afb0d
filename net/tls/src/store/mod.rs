//! Reading key stores and trust stores.
//!
//! The format is told from the content, as `keytool` writes PKCS12 whatever the file is called.

mod jks;
mod pem;
mod pkcs12;

use rustls::pki_types::{CertificateDer, PrivateKeyDer};

const JKS_MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const DER_SEQUENCE: u8 = 0x30;

/// A private key, and its certificate followed by the issuers' own.
pub struct Identity {
    pub key: PrivateKeyDer<'static>,
    pub chain: Vec<CertificateDer<'static>>,
}

/// Which entries of a store to read. A trust store's keys may have passwords of their own.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Identities,
    Trusted,
}

#[derive(Default)]
pub struct Entries {
    pub identities: Vec<Identity>,
    pub trusted: Vec<CertificateDer<'static>>,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("the password is wrong, or the file is damaged")]
    Password,
    #[error("a key's password is not the store's. Change it with keytool -keypasswd")]
    KeyPassword,
    #[error(
        "it cannot be read as PEM, PKCS12 or JKS ({0}). Convert it to PKCS12 with keytool \
         -importkeystore, or a PEM key to PKCS8 with openssl pkcs8 -topk8"
    )]
    Format(String),
}

impl Problem {
    fn format(cause: impl ToString) -> Problem {
        Problem::Format(cause.to_string())
    }
}

pub fn read(bytes: &[u8], password: &str, wanted: Wanted) -> Result<Entries, Problem> {
    if bytes.starts_with(&JKS_MAGIC) {
        jks::read(bytes, password, wanted)
    } else if matches!(bytes, [DER_SEQUENCE, 0x80..=0x84, ..]) {
        pkcs12::read(bytes, password)
    } else {
        pem::read(bytes, password, wanted)
    }
}
