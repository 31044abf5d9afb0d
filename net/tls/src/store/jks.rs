//! Java's own store format.

use jks::{KeyStore, KeyStoreError};
use rustls::pki_types::PrivateKeyDer;

use super::{Entries, Identity, Problem, Wanted};

pub fn read(bytes: &[u8], password: &str, wanted: Wanted) -> Result<Entries, Problem> {
    // The library widens each byte to one of Java's characters.
    let password: Vec<u8> = password.chars().map(|character| character as u8).collect();
    let mut store = KeyStore::new();
    store.load(bytes, &password).map_err(|error| match error {
        KeyStoreError::InvalidDigest => Problem::Password,
        other => Problem::format(other),
    })?;
    let (mut entries, mut aliases) = (Entries::default(), store.aliases());
    aliases.sort();
    for alias in aliases {
        if let Ok(entry) = store.get_trusted_certificate_entry(&alias) {
            entries.trusted.push(entry.certificate.content.into());
        } else if wanted == Wanted::Identities {
            let entry = store.get_private_key_entry(&alias, &password);
            let entry = entry.map_err(|_| Problem::KeyPassword)?;
            entries.identities.push(Identity {
                key: PrivateKeyDer::Pkcs8(entry.private_key.into()),
                chain: entry.certificate_chain.into_iter().map(|one| one.content.into()).collect(),
            });
        }
    }
    Ok(entries)
}
