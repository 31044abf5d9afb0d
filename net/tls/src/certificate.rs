//! What a certificate says of its holder.

use rustls::CertificateError;
use rustls::pki_types::UnixTime;
use x509_parser::prelude::{FromDer, X509Certificate};

use crate::host::Names;
use crate::subject;

/// The certificate that the other side has proved to be its own.
#[derive(Debug)]
pub struct Certificate {
    subject: String,
    names: Names,
}

impl Certificate {
    pub(crate) fn read(der: &[u8]) -> Result<Certificate, rustls::Error> {
        let parsed = parse(der)?;
        Ok(Certificate { subject: subject::rfc2253(parsed.subject()), names: Names::of(&parsed) })
    }

    /// The subject as Java writes it, which is the id of the `x509` scheme.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// Whether it was issued for this host name or address.
    pub(crate) fn is_for(&self, host: &str) -> bool {
        self.names.include(host)
    }
}

pub(crate) fn parse(der: &[u8]) -> Result<X509Certificate<'_>, CertificateError> {
    match X509Certificate::from_der(der) {
        Ok(([], parsed)) => Ok(parsed),
        _ => Err(CertificateError::BadEncoding),
    }
}

pub(crate) fn check_dates(parsed: &X509Certificate, now: UnixTime) -> Result<(), CertificateError> {
    let (validity, now) = (parsed.validity(), now.as_secs() as i64);
    if now < validity.not_before.timestamp() {
        Err(CertificateError::NotValidYet)
    } else if now > validity.not_after.timestamp() {
        Err(CertificateError::Expired)
    } else {
        Ok(())
    }
}
