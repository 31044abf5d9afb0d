//! Certificates for tests, written as PEM stores. Everything here panics on failure.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

pub use rcgen;
use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer,
    CrlDistributionPoint, DistinguishedName, DnType, IsCa, KeyIdMethod, KeyPair, RevokedCertParams,
    date_time_ymd,
};
use zabra_config::{ClientAuth, Secret, Store, TlsSettings};

/// Every way to name this host.
pub const LOOPBACK: &[&str] = &["localhost", "127.0.0.1", "::1"];

/// A certificate authority, with its files in a directory.
pub struct Authority {
    directory: PathBuf,
    name: String,
    issuer: CertifiedIssuer<'static, KeyPair>,
    serials: AtomicU64,
}

/// A key store, and a trust store that holds its authority.
#[derive(Clone, Debug)]
pub struct Stores {
    pub key_store: PathBuf,
    pub trust_store: PathBuf,
    serial: u64,
}

impl Authority {
    pub fn new(directory: &Path, name: &str) -> Authority {
        let mut params = described(name, &[]);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, new_key()).unwrap();
        let (directory, name, serials) = (directory.into(), name.into(), AtomicU64::new(1));
        let authority = Authority { directory, name, issuer, serials };
        fs::write(authority.file("trust.pem"), authority.issuer.pem()).unwrap();
        authority.revoke(&[]);
        authority
    }

    /// Stores for the subject `CN=name`, with these host names and addresses.
    pub fn issue(&self, name: &str, hosts: &[&str]) -> Stores {
        self.issue_with(name, hosts, |_| {})
    }

    pub fn issue_expired(&self, name: &str, hosts: &[&str]) -> Stores {
        self.issue_with(name, hosts, |params| params.not_after = date_time_ymd(2020, 1, 1))
    }

    pub fn issue_with(
        &self,
        name: &str,
        hosts: &[&str],
        change: impl FnOnce(&mut CertificateParams),
    ) -> Stores {
        let (mut params, key) = (described(name, hosts), new_key());
        let serial = self.serials.fetch_add(1, Ordering::Relaxed);
        let uris = vec![format!("file://{}", self.revocation_list().display())];
        params.serial_number = Some(serial.into());
        params.crl_distribution_points = vec![CrlDistributionPoint { uris }];
        change(&mut params);
        let certificate = params.signed_by(&key, &self.issuer).unwrap();
        let key_store = self.file(&format!("{serial}.pem"));
        fs::write(&key_store, key.serialize_pem() + &certificate.pem()).unwrap();
        Stores { key_store, trust_store: self.file("trust.pem"), serial }
    }

    /// The file that its certificates name as their distribution point.
    pub fn revocation_list(&self) -> PathBuf {
        self.file("revoked.crl")
    }

    /// Replaces the revocation list.
    pub fn revoke(&self, revoked: &[&Stores]) {
        let entry = |stores: &&Stores| RevokedCertParams {
            serial_number: stores.serial.into(),
            revocation_time: date_time_ymd(2020, 1, 1),
            reason_code: None,
            invalidity_date: None,
        };
        let list = CertificateRevocationListParams {
            this_update: date_time_ymd(2020, 1, 1),
            next_update: date_time_ymd(4000, 1, 1),
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: revoked.iter().map(entry).collect(),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        fs::write(self.revocation_list(), list.signed_by(&self.issuer).unwrap().der()).unwrap();
    }

    fn file(&self, ending: &str) -> PathBuf {
        self.directory.join(format!("{}-{ending}", self.name))
    }
}

fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

fn described(name: &str, hosts: &[&str]) -> CertificateParams {
    let hosts: Vec<_> = hosts.iter().map(|host| host.to_string()).collect();
    let mut params = CertificateParams::new(hosts).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

impl Stores {
    /// Lines of a properties file, under `ssl.`, `ssl.quorum.` or a client's `zookeeper.ssl.`.
    pub fn lines(&self, prefix: &str) -> String {
        let (keys, trust) = (self.key_store.display(), self.trust_store.display());
        format!("{prefix}keyStore.location={keys}\n{prefix}trustStore.location={trust}\n")
    }

    /// These stores, with the defaults under `ssl.`.
    pub fn settings(&self) -> TlsSettings {
        let store = |path: &PathBuf| {
            let (path, password) = (path.clone(), Secret::default());
            Some(Store { path, password, password_file: None })
        };
        TlsSettings {
            prefix: "ssl.",
            key_store: store(&self.key_store),
            trust_store: store(&self.trust_store),
            protocol: None,
            enabled_protocols: Vec::new(),
            cipher_suites: Vec::new(),
            client_auth: ClientAuth::Need,
            verify_server_host: true,
            verify_client_host: false,
            allow_reverse_dns: false,
            check_revocation: false,
            revocation_lists: None,
            reload: false,
        }
    }
}
