//! Revocation lists, fetched as Java does from the distribution points that certificates name, or
//! read from one file.
//!
//! Only certificates on a verified path are asked, so a stranger cannot make us fetch anything.

use std::collections::HashMap;
use std::error::Error as AnyError;
use std::fs::File;
use std::io::Read;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, UnixTime};
use webpki::{
    CertRevocationList, ExpirationPolicy, KeyUsage, OwnedCertRevocationList,
    RevocationOptionsBuilder,
};
use x509_parser::extensions::{DistributionPointName, GeneralName, ParsedExtension};
use zabra_config::TlsSettings;

use crate::certificate::parse;
use crate::trust::Trust;
use crate::{Error, SetupError};

/// How long a list, or the failure to get it, is remembered. The same as in Java.
const KEPT_FOR: Duration = Duration::from_secs(30);
const FETCH_TIMEOUT_SECONDS: u64 = 5;
const MAX_LIST_BYTES: u64 = 32 << 20;

type Fetched = Result<Arc<Vec<CertRevocationList<'static>>>, String>;
/// Locked during a fetch, so that handshakes which need the same list share it.
type Kept = Arc<Mutex<Option<(Instant, Fetched)>>>;

pub struct Lists {
    /// Stands in for every distribution point.
    fixed_url: Option<String>,
    by_url: Mutex<HashMap<String, Kept>>,
}

impl Lists {
    pub fn new(settings: &TlsSettings) -> Result<Lists, SetupError> {
        let mut lists = Lists { fixed_url: None, by_url: Mutex::default() };
        if let Some(file) = &settings.revocation_lists {
            let url = lists.fixed_url.insert(format!("file:{}", file.display()));
            let key = format!("{}crl.location", settings.prefix);
            fetch(url).map_err(|problem| SetupError::file(file, key, problem))?;
        }
        Ok(lists)
    }

    /// A certificate whose status cannot be learned is refused.
    pub fn check(
        &self,
        trust: &Trust,
        chain: &[CertificateDer],
        usage: KeyUsage,
        subject: &str,
    ) -> Result<(), Error> {
        let Some((own, issuers)) = chain.split_first().filter(|(own, _)| !trust.holds(own)) else {
            return Ok(());
        };
        let unknown = |reason| Error::RevocationUnknown { subject: subject.into(), reason };
        let verify = |options| {
            trust.path(own, issuers, UnixTime::now(), usage, options).map_err(|error| match error {
                webpki::Error::CertRevoked => Error::Revoked { subject: subject.into() },
                other => unknown(other.to_string()),
            })
        };
        let lists: Result<Vec<_>, _> = verify(None)?.iter().map(|one| self.list_for(one)).collect();
        let lists = lists.map_err(unknown)?;
        let lists: Vec<_> = lists.iter().flat_map(Arc::as_ref).collect();
        let options = RevocationOptionsBuilder::new(&lists).expect("a path is not empty");
        verify(Some(options.with_expiration_policy(ExpirationPolicy::Enforce).build())).map(drop)
    }

    fn list_for(&self, certificate: &[u8]) -> Fetched {
        if let Some(url) = &self.fixed_url {
            return self.get(url);
        }
        let mut fetched = Err("it names no CRL distribution point".to_string());
        for url in distribution_points(certificate) {
            fetched = fetched.or_else(|_| self.get(url));
        }
        fetched
    }

    fn get(&self, url: &str) -> Fetched {
        let kept = self.by_url.lock().expect("no panic").entry(url.into()).or_default().clone();
        let mut kept = kept.lock().expect("no panic");
        kept.take_if(|(at, _)| at.elapsed() > KEPT_FOR);
        let (_, fetched) = kept.get_or_insert_with(|| {
            let fetched = fetch(url).map(Arc::new).map_err(|error| format!("{url:?}: {error}"));
            (Instant::now(), fetched)
        });
        fetched.clone()
    }
}

fn distribution_points(certificate: &[u8]) -> Vec<&str> {
    let Ok(parsed) = parse(certificate) else { return Vec::new() };
    let mut urls = Vec::new();
    for extension in parsed.extensions() {
        let ParsedExtension::CRLDistributionPoints(points) = extension.parsed_extension() else {
            continue;
        };
        for point in points.iter() {
            if let Some(DistributionPointName::FullName(names)) = &point.distribution_point {
                urls.extend(names.iter().filter_map(|name| match *name {
                    GeneralName::URI(url) => Some(url),
                    _ => None,
                }));
            }
        }
    }
    urls
}

fn fetch(url: &str) -> Result<Vec<CertRevocationList<'static>>, Box<dyn AnyError>> {
    let source: Box<dyn Read> = match url.split_once(':') {
        Some(("file", path)) => Box::new(File::open(path)?),
        Some(("http", _)) => {
            let response = minreq::get(url).with_timeout(FETCH_TIMEOUT_SECONDS).send_lazy()?;
            if response.status_code != 200 {
                return Err(format!("HTTP status {}", response.status_code).into());
            }
            Box::new(response)
        }
        _ => return Err("only http: and file: are supported".into()),
    };
    let mut bytes = Vec::new();
    source.take(MAX_LIST_BYTES).read_to_end(&mut bytes)?;
    let blocks = CertificateRevocationListDer::pem_slice_iter(&bytes);
    let mut lists = blocks.collect::<Result<Vec<_>, _>>()?;
    if lists.is_empty() {
        lists.push(bytes.into());
    }
    let read = |der: CertificateRevocationListDer| match OwnedCertRevocationList::from_der(&der) {
        Ok(list) => Ok(list.into()),
        Err(error) => Err(format!("it is no revocation list of version 2 ({error})").into()),
    };
    lists.into_iter().map(read).collect()
}
