//! Java's own store format.

use jks::KeyStore;
use jks::common::{WHITENER_MESSAGE, password_bytes};
use jks::decoder::Decoder;
use rustls::pki_types::PrivateKeyDer;

use super::{Entries, Identity, Problem, Wanted};

const DIGEST_SIZE: usize = 20;

pub fn read(bytes: &[u8], password: &str, wanted: Wanted) -> Result<Entries, Problem> {
    // The library widens each byte to one of Java's characters.
    let password: Vec<u8> = password.chars().map(|character| character as u8).collect();
    check_digest(bytes, &password)?;
    let mut store = KeyStore::new();
    store.load(bytes, &password).map_err(Problem::format)?;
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

/// The library checks it only at the end, having allocated whatever a damaged length asked for.
fn check_digest(bytes: &[u8], password: &[u8]) -> Result<(), Problem> {
    let (body, mut digest) = bytes.split_at(bytes.len().saturating_sub(DIGEST_SIZE));
    let mut decoder = Decoder::new(&mut digest);
    for part in [&password_bytes(password), WHITENER_MESSAGE, body] {
        decoder.update_digest(part);
    }
    decoder.verify_digest().map_err(|_| Problem::Password)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_length_is_never_believed() {
        let numbers = |numbers: &[u32]| numbers.iter().flat_map(|n| n.to_be_bytes()).collect();
        // One key with an empty alias and four billion certificates.
        let parts: [Vec<u8>; 3] =
            [numbers(&[0xfeedfeed, 2, 1, 1]), vec![0; 2], numbers(&[0, 0, 0, u32::MAX])];
        assert!(matches!(read(&parts.concat(), "", Wanted::Identities), Err(Problem::Password)));
    }
}
