//! PKCS12, which `keytool` writes by default.

use der::asn1::{Any, ObjectIdentifier};
use der::{Encode, Tag, TagNumber};
use p12_keystore::error::Error;
use p12_keystore::{KeyStore, KeyStoreEntry, Pkcs12Archive, Pkcs12ImportPolicy};
use rustls::pki_types::PrivateKeyDer;

use super::{Entries, Identity, Problem};

const DATA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.7.1");
const KEY_BAG: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.12.10.1.2");

pub fn read(bytes: &[u8], password: &str) -> Result<Entries, Problem> {
    let store = KeyStore::from_pkcs12(bytes, password, Pkcs12ImportPolicy::Strict);
    let store = store.map_err(|error| match error {
        Error::MacError(_) | Error::UnpadError | Error::Pkcs5Error(_) => Problem::Password,
        other => Problem::format(other),
    })?;
    let mut entries = Entries::default();
    for (_, entry) in store.entries() {
        match entry {
            KeyStoreEntry::Certificate(one) => entries.trusted.push(one.as_der().to_vec().into()),
            KeyStoreEntry::PrivateKeyChain(entry) => entries.identities.push(Identity {
                key: PrivateKeyDer::Pkcs8(entry.key().as_der().to_vec().into()),
                chain: entry.certs().iter().map(|one| one.as_der().to_vec().into()).collect(),
            }),
            KeyStoreEntry::Secret(_) => {}
        }
    }
    Ok(entries)
}

/// Decrypts a PKCS8 key. Java's are encrypted with the ciphers of PKCS12, which the library offers
/// only for whole stores, so the key is put in a store of its own.
pub fn decrypt_key(encrypted: &[u8], password: &str) -> Result<PrivateKeyDer<'static>, Problem> {
    let store = store_around(encrypted).map_err(Problem::format)?;
    let archive = Pkcs12Archive::from_pkcs12(&store, password).map_err(|error| match error {
        Error::UnsupportedEncryptionScheme => Problem::format(error),
        _ => Problem::Password,
    })?;
    let bag = archive.keys.first().ok_or(Problem::Password)?;
    Ok(PrivateKeyDer::Pkcs8(bag.key.as_der().to_vec().into()))
}

fn store_around(encrypted_key: &[u8]) -> der::Result<Vec<u8>> {
    let wrap = |tag, content: &[u8]| Any::new(tag, content)?.to_der();
    let typed = |kind: ObjectIdentifier, content: &[u8]| {
        let tag = Tag::ContextSpecific { constructed: true, number: TagNumber(0) };
        wrap(Tag::Sequence, &[kind.to_der()?, wrap(tag, content)?].concat())
    };
    let list_of = |one: &[u8]| typed(DATA, &wrap(Tag::OctetString, &wrap(Tag::Sequence, one)?)?);
    let (version, safes) = (3u8.to_der()?, list_of(&list_of(&typed(KEY_BAG, encrypted_key)?)?)?);
    wrap(Tag::Sequence, &[version, safes].concat())
}
