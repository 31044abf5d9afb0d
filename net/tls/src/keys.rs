//! Our own keys and certificates.

use std::sync::Arc;

use rustls::SignatureScheme;
use rustls::client::ResolvesClientCert;
use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::pki_types::UnixTime;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use crate::certificate::{check_dates, parse};
use crate::store::Identity;
use crate::subject::rfc2253;

#[derive(Debug, Default)]
pub struct Keys(Vec<Arc<CertifiedKey>>);

impl Keys {
    /// One usable key is enough, as a store may still hold the key that was replaced.
    pub fn new(identities: Vec<Identity>) -> Result<Keys, String> {
        let (mut keys, mut problem) = (Vec::new(), "it holds no private key".to_string());
        for identity in identities {
            match certify(identity) {
                Ok(key) => keys.push(Arc::new(key)),
                Err(reason) => problem = reason,
            }
        }
        if keys.is_empty() { Err(problem) } else { Ok(Keys(keys)) }
    }

    fn usable<'a>(
        &'a self,
        schemes: &'a [SignatureScheme],
    ) -> impl Iterator<Item = &'a Arc<CertifiedKey>> {
        self.0.iter().filter(|one| one.key.choose_scheme(schemes).is_some())
    }
}

fn certify(Identity { key, chain }: Identity) -> Result<CertifiedKey, String> {
    let own = chain.first().ok_or("it holds a key but no certificate")?;
    let own = parse(own).map_err(|_| "a certificate in it is damaged")?;
    let (subject, dates) = (rfc2253(own.subject()), own.validity());
    check_dates(&own, UnixTime::now()).map_err(|problem| match problem {
        rustls::CertificateError::Expired => {
            format!("the certificate of {subject:?} expired on {}. Renew it", dates.not_after)
        }
        _ => format!("the certificate of {subject:?} is not valid before {}", dates.not_before),
    })?;
    let key = any_supported_type(&key).map_err(|_| {
        format!(
            "the key of {subject:?} cannot be used. Make one that is RSA of 2048 to 8192 bits, EC \
             on P-256, P-384 or P-521, or Ed25519"
        )
    })?;
    if key.public_key().is_some_and(|public| *public != *own.public_key().raw) {
        return Err(format!("its key does not belong to its first certificate, of {subject:?}"));
    }
    Ok(CertifiedKey::new(chain, key))
}

impl ResolvesServerCert for Keys {
    fn resolve(&self, hello: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.usable(hello.signature_schemes()).next().cloned()
    }
}

impl ResolvesClientCert for Keys {
    /// Prefers a certificate from an issuer that the server names.
    fn resolve(&self, issuers: &[&[u8]], schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        let is_named = |key: &&Arc<CertifiedKey>| {
            let mut chain = key.cert.iter().filter_map(|der| parse(der).ok());
            chain.any(|one| issuers.contains(&one.issuer().as_raw()))
        };
        self.usable(schemes).find(is_named).or_else(|| self.usable(schemes).next()).cloned()
    }

    fn has_certs(&self) -> bool {
        !self.0.is_empty()
    }
}
