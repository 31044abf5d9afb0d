//! Whose certificates we believe.
//!
//! webpki checks chains. Java accepts two more kinds of certificate, and so do we: one that is in
//! the trust store itself, and one of version 1, which `openssl x509 -req` long made by default.
//! Host names and revocation may need the network, so they wait for the end of the handshake.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{
    CertificateDer, ServerName, SubjectPublicKeyInfoDer, TrustAnchor, UnixTime,
};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, OtherError, SignatureScheme,
};
use webpki::{EndEntityCert, KeyUsage, RawPublicKeyEntity, RevocationOptions};
use x509_parser::prelude::{X509Certificate, X509Version};

use crate::certificate::{check_dates, parse};
use crate::suites;

/// A longer list of issuers is not sent, as Java refuses handshake messages above 32 KiB.
const MAX_HINT_BYTES: usize = 16 << 10;

type Signed = Result<HandshakeSignatureValid, Error>;

#[derive(Debug)]
pub struct Trust {
    certificates: Vec<CertificateDer<'static>>,
    /// Those of them that may vouch for others.
    authorities: Vec<TrustAnchor<'static>>,
    hints: Vec<DistinguishedName>,
    algorithms: WebPkiSupportedAlgorithms,
    client_must_show: bool,
}

impl Trust {
    pub fn new(certificates: Vec<CertificateDer<'static>>, client_must_show: bool) -> Trust {
        let (mut authorities, mut hints) = (Vec::new(), Vec::new());
        for (der, parsed) in certificates.iter().filter_map(|der| Some((der, parse(der).ok()?))) {
            hints.push(DistinguishedName::from(parsed.subject().as_raw().to_vec()));
            if may_vouch(&parsed) {
                authorities.extend(webpki::anchor_from_trusted_cert(der).map(|one| one.to_owned()));
            }
        }
        if hints.iter().map(|hint| hint.as_ref().len()).sum::<usize>() > MAX_HINT_BYTES {
            hints.clear();
        }
        let algorithms = suites::provider().signature_verification_algorithms;
        Trust { certificates, authorities, hints, algorithms, client_must_show }
    }

    pub fn holds(&self, certificate: &CertificateDer) -> bool {
        self.certificates.iter().any(|held| held == certificate)
    }

    /// The certificates that lead from `own` to an authority, which is left out.
    pub fn path(
        &self,
        own: &CertificateDer,
        issuers: &[CertificateDer],
        now: UnixTime,
        usage: KeyUsage,
        revocation: Option<RevocationOptions>,
    ) -> Result<Vec<CertificateDer<'static>>, webpki::Error> {
        let (own, all) = (EndEntityCert::try_from(own)?, self.algorithms.all);
        let path =
            own.verify_for_usage(all, &self.authorities, issuers, now, usage, revocation, None)?;
        let issuers = path.intermediate_certificates().map(|one| one.der());
        Ok([own.der()].into_iter().chain(issuers).map(CertificateDer::into_owned).collect())
    }

    fn verify(
        &self,
        own: &CertificateDer,
        issuers: &[CertificateDer],
        now: UnixTime,
        usage: KeyUsage,
    ) -> Result<(), CertificateError> {
        let parsed = parse(own)?;
        check_dates(&parsed, now)?;
        if self.holds(own) {
            return Ok(());
        }
        if parsed.version() == X509Version::V1 {
            return self.verify_version_1(&parsed);
        }
        self.path(own, issuers, now, usage, None).map(drop).map_err(|error| match error {
            webpki::Error::UnknownIssuer
            | webpki::Error::CaUsedAsEndEntity
            | webpki::Error::EndEntityUsedAsCa => CertificateError::UnknownIssuer,
            other => CertificateError::Other(OtherError(std::sync::Arc::new(other))),
        })
    }

    /// It has no extensions to check. Its issuer must be in the store, and unconstrained.
    fn verify_version_1(&self, own: &X509Certificate) -> Result<(), CertificateError> {
        let is_issuer = |held: X509Certificate| {
            held.subject().as_raw() == own.issuer().as_raw()
                && may_vouch(&held)
                && matches!(held.name_constraints(), Ok(None))
                && own.verify_signature(Some(held.public_key())).is_ok()
        };
        let mut held = self.certificates.iter().filter_map(|der| parse(der).ok());
        let is_trusted = own.extensions().is_empty() && held.any(is_issuer);
        is_trusted.then_some(()).ok_or(CertificateError::UnknownIssuer)
    }

    fn verify_tls12(&self, text: &[u8], own: &[u8], signed: &DigitallySignedStruct) -> Signed {
        let key = SubjectPublicKeyInfoDer::from(parse(own)?.tbs_certificate.subject_pki.raw);
        let key = RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        let schemes = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = schemes.flat_map(|(_, algorithms)| *algorithms);
        if algorithms.any(|&one| key.verify_signature(one, text, signed.signature()).is_ok()) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    fn verify_tls13(&self, text: &[u8], own: &[u8], signed: &DigitallySignedStruct) -> Signed {
        let key = SubjectPublicKeyInfoDer::from(parse(own)?.tbs_certificate.subject_pki.raw);
        verify_tls13_signature_with_raw_key(text, &key, signed, &self.algorithms)
    }
}

/// Otherwise anybody whose own certificate is in the store could issue one for the super user.
fn may_vouch(certificate: &X509Certificate) -> bool {
    let is_self_issued = certificate.subject().as_raw() == certificate.issuer().as_raw();
    certificate.is_ca() || (certificate.version() == X509Version::V1 && is_self_issued)
}

/// The methods that rustls's two verifiers have in common.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            text: &[u8],
            own: &CertificateDer,
            signed: &DigitallySignedStruct,
        ) -> Signed {
            self.verify_tls12(text, own, signed)
        }

        fn verify_tls13_signature(
            &self,
            text: &[u8],
            own: &CertificateDer,
            signed: &DigitallySignedStruct,
        ) -> Signed {
            self.verify_tls13(text, own, signed)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for Trust {
    signature_checks!();

    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        issuers: &[CertificateDer],
        _name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.verify(own, issuers, now, KeyUsage::server_auth())?;
        Ok(ServerCertVerified::assertion())
    }
}

impl ClientCertVerifier for Trust {
    signature_checks!();

    fn verify_client_cert(
        &self,
        own: &CertificateDer,
        issuers: &[CertificateDer],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.verify(own, issuers, now, KeyUsage::client_auth())?;
        Ok(ClientCertVerified::assertion())
    }

    fn client_auth_mandatory(&self) -> bool {
        self.client_must_show
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.hints
    }
}

#[cfg(test)]
mod tests {
    use rustls::pki_types::pem::PemObject;

    use super::*;
    use crate::Certificate;
    use crate::testing::{Authority, LOOPBACK};

    #[test]
    fn no_change_to_a_certificate_is_believed() {
        let directory = tempfile::tempdir().unwrap();
        let stores = Authority::new(directory.path(), "ca").issue("ann", LOOPBACK);
        let [own, authority] = [stores.key_store, stores.trust_store]
            .map(|file| CertificateDer::from_pem_file(file).unwrap());
        let trust = Trust::new(vec![authority], true);
        let verify = |der: &[u8]| {
            _ = Certificate::read(der);
            trust.verify(&der.into(), &[], UnixTime::now(), KeyUsage::client_auth())
        };
        assert_eq!(verify(&own), Ok(()));
        for (position, bits) in (0..own.len()).flat_map(|at| [1, 2, 0x20, 0x80].map(|b| (at, b))) {
            let mut changed = own.to_vec();
            changed[position] ^= bits;
            assert!(verify(&changed).is_err(), "{bits:#x} at {position}");
            assert!(verify(&own[..position]).is_err());
        }
    }
}
