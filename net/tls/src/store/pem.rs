//! PEM. A key store is one file, with a key and its chain of certificates.

use rustls::pki_types::PrivateKeyDer;
use x509_parser::pem::Pem;

use super::{Entries, Identity, Problem, Wanted, pkcs12};

pub fn read(bytes: &[u8], password: &str, wanted: Wanted) -> Result<Entries, Problem> {
    let (mut key, mut certificates) = (None, Vec::new());
    for block in Pem::iter_from_buffer(bytes) {
        let Pem { label, contents } = block.map_err(Problem::format)?;
        match label.as_str() {
            "CERTIFICATE" | "X509 CERTIFICATE" => certificates.push(contents.into()),
            _ if wanted == Wanted::Trusted || key.is_some() => {}
            "PRIVATE KEY" => key = Some(PrivateKeyDer::Pkcs8(contents.into())),
            "RSA PRIVATE KEY" => key = Some(PrivateKeyDer::Pkcs1(contents.into())),
            "EC PRIVATE KEY" => key = Some(PrivateKeyDer::Sec1(contents.into())),
            "ENCRYPTED PRIVATE KEY" => key = Some(pkcs12::decrypt_key(&contents, password)?),
            _ => {}
        }
    }
    let mut entries = Entries::default();
    match key {
        Some(key) => entries.identities.push(Identity { key, chain: certificates }),
        None if certificates.is_empty() => return Err(Problem::format("no certificate was found")),
        None => entries.trusted = certificates,
    }
    Ok(entries)
}
