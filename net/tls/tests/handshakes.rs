//! Two endpoints, joined in memory.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{IpAddr, Ipv4Addr, TcpListener};

use tempfile::TempDir;
use zabra_config::{ClientAuth, TlsSettings};
use zabra_tls::testing::rcgen::{self, CrlDistributionPoint, ExtendedKeyUsagePurpose};
use zabra_tls::testing::{Authority, LOOPBACK};
use zabra_tls::{Endpoint, Error, Session};

const HERE: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

struct Pair {
    directory: TempDir,
    authority: Authority,
    server: TlsSettings,
    client: TlsSettings,
}

impl Pair {
    fn new() -> Pair {
        let directory = TempDir::new().unwrap();
        let authority = Authority::new(directory.path(), "ca");
        let server = authority.issue("server", LOOPBACK).settings();
        let client = authority.issue("client", &[]).settings();
        Pair { directory, authority, server, client }
    }

    fn dial(&self, host: &str) -> Result<(Session, Session), Error> {
        meet(&Endpoint::server(&self.server).unwrap(), &self.client, host)
    }

    fn refusal(&self, host: &str) -> String {
        self.dial(host).err().expect("the handshake is refused").to_string()
    }

    fn bad_start(&self) -> String {
        Endpoint::server(&self.server).err().expect("the start is refused").to_string()
    }
}

/// The server's session and the client's.
fn meet(server: &Endpoint, client: &TlsSettings, host: &str) -> Result<(Session, Session), Error> {
    let mut client = Endpoint::client(client).unwrap().connect(host, HERE);
    let (mut server, mut down) = (server.accept(HERE), Vec::new());
    for _flight in 0..3 {
        let mut up = Vec::new();
        client.advance(&std::mem::take(&mut down), &mut up)?;
        server.advance(&up, &mut down)?;
    }
    Ok((server.finish()?, client.finish()?))
}

fn subject(session: &Session) -> Option<&str> {
    session.certificate().map(|certificate| certificate.subject())
}

#[test]
fn text_arrives_whole_however_the_records_are_cut() {
    for version in ["TLSv1.2", "TLSv1.3"] {
        let mut pair = Pair::new();
        pair.server.protocol = Some(version.into());
        let (mut server, mut client) = pair.dial("localhost").unwrap();
        assert_eq!((subject(&server), subject(&client)), (Some("CN=client"), Some("CN=server")));

        let text: Vec<u8> = (0..200_000u32).map(|number| (number % 251) as u8).collect();
        for cut in [7, 5000, usize::MAX] {
            let (mut wire, mut arrived) = (Vec::new(), Vec::<u8>::new());
            client.encrypt(&text, &mut wire);
            for piece in wire.chunks(cut) {
                server.decrypt(piece, |chunk| arrived.extend(chunk)).unwrap();
            }
            assert!(arrived == text);
        }
        let mut wire = Vec::new();
        client.close(&mut wire);
        server.decrypt(&wire, |_| panic!("no text was sent")).unwrap();
        assert!(server.is_closed());
    }
}

#[test]
fn a_changed_record_gives_no_text() {
    let (mut server, mut client) = Pair::new().dial("localhost").unwrap();
    let mut wire = Vec::new();
    client.encrypt(b"delete /a", &mut wire);
    wire[10] ^= 1;
    assert!(server.decrypt(&wire, |_| panic!("it was believed")).is_err());
}

#[test]
fn client_auth_decides_whether_a_certificate_is_asked_for_and_needed() {
    let mut pair = Pair::new();
    pair.server.client_auth = ClientAuth::None;
    assert_eq!(subject(&pair.dial("localhost").unwrap().0), None);
    pair.server.client_auth = ClientAuth::Want;
    assert_eq!(subject(&pair.dial("localhost").unwrap().0), Some("CN=client"));
    pair.client.key_store = None;
    assert_eq!(subject(&pair.dial("localhost").unwrap().0), None);
    pair.server.client_auth = ClientAuth::Need;
    assert!(pair.refusal("localhost").contains("no certificates"));
}

#[test]
fn a_certificate_must_come_from_the_authority_and_be_meant_for_its_use() {
    let mut pair = Pair::new();
    let stranger = Authority::new(pair.directory.path(), "other").issue("client", &[]);
    pair.client.key_store = stranger.settings().key_store;
    assert!(pair.refusal("localhost").contains("trust store"));

    let usage = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let stores = pair.authority.issue_with("client", &[], |it| it.extended_key_usages = usage);
    pair.client = stores.settings();
    assert!(pair.refusal("localhost").contains("RequiredEkuNotFound"));
}

#[test]
fn a_certificate_in_the_trust_store_is_believed_but_cannot_vouch_for_another() {
    let mut pair = Pair::new();
    let (keys, trust) = (pair.client.key_store.clone(), pair.server.trust_store.as_mut().unwrap());
    let (key, params) = (rcgen::KeyPair::generate().unwrap(), rcgen::CertificateParams::default());
    let own = params.self_signed(&key).unwrap().pem();
    trust.path = pair.directory.path().join("pinned.pem");
    fs::write(&trust.path, &own).unwrap();
    let key_store = keys.unwrap().path;
    fs::write(&key_store, key.serialize_pem() + &own).unwrap();
    assert!(pair.dial("localhost").is_ok());

    let mut other = rcgen::CertificateParams::default();
    other.distinguished_name.push(rcgen::DnType::CommonName, "super");
    let issued = other.signed_by(&key, &rcgen::Issuer::from_params(&params, &key)).unwrap();
    fs::write(&key_store, key.serialize_pem() + &issued.pem() + &own).unwrap();
    assert!(pair.refusal("localhost").contains("trust store"));
}

#[test]
fn the_common_name_counts_only_where_there_is_no_other() {
    let mut pair = Pair::new();
    pair.server = pair.authority.issue("zk1.test", &[]).settings();
    assert!(pair.dial("zk1.test").is_ok());
    assert!(pair.refusal("zk2.test").contains("ssl.hostnameVerification"));
    pair.server = pair.authority.issue("zk1.test", &["zk2.test"]).settings();
    assert!(pair.dial("zk2.test").is_ok());
    assert!(pair.refusal("zk1.test").contains("is not for \"zk1.test\""));
    pair.client.verify_server_host = false;
    assert!(pair.dial("zk1.test").is_ok());
}

#[test]
fn the_reverse_name_of_an_address_counts_only_when_allowed() {
    let (mut pair, name) = (Pair::new(), dns_lookup::lookup_addr(&HERE).unwrap());
    pair.server = pair.authority.issue("server", &[&name]).settings();
    pair.client = pair.authority.issue("client", &[&name]).settings();
    assert!(pair.refusal("127.0.0.1").contains("CN=server"));
    pair.client.allow_reverse_dns = true;
    assert!(pair.dial("127.0.0.1").is_ok());

    pair.server.verify_client_host = true;
    assert!(pair.refusal("127.0.0.1").contains("ssl.clientHostnameVerification"));
    pair.server.allow_reverse_dns = true;
    assert!(pair.dial("127.0.0.1").is_ok());
}

#[test]
fn a_certificate_is_refused_if_it_is_revoked_or_its_list_is_missing() {
    let mut pair = Pair::new();
    let revoked = pair.authority.issue("gone", &[]);
    pair.authority.revoke(&[&revoked]);
    pair.server.check_revocation = true;
    assert!(pair.dial("localhost").is_ok());
    pair.client = revoked.settings();
    assert_eq!(pair.refusal("localhost"), "the certificate of \"CN=gone\" has been revoked");
    fs::remove_file(pair.authority.revocation_list()).unwrap();
    assert!(pair.refusal("localhost").contains("ca-revoked.crl"));
    pair.server.check_revocation = false;
    assert!(pair.dial("localhost").is_ok());
}

#[test]
fn a_file_of_lists_stands_in_for_distribution_points() {
    let mut pair = Pair::new();
    let issue =
        |name| pair.authority.issue_with(name, &[], |it| it.crl_distribution_points.clear());
    let (good, revoked) = (issue("good"), issue("gone"));
    pair.authority.revoke(&[&revoked]);
    (pair.server.check_revocation, pair.client) = (true, good.settings());
    assert!(pair.refusal("localhost").ends_with("it names no CRL distribution point"));
    pair.server.revocation_lists = Some(pair.authority.revocation_list());
    assert!(pair.dial("localhost").is_ok());
    pair.client = revoked.settings();
    assert!(pair.refusal("localhost").ends_with("has been revoked"));
    pair.server.revocation_lists = Some(good.trust_store);
    assert!(pair.bad_start().contains("(ssl.crl.location): it is no revocation list"));
}

#[test]
fn a_list_is_fetched_over_http_once_for_many_handshakes() {
    let (mut pair, web) = (Pair::new(), TcpListener::bind((HERE, 0)).unwrap());
    let uris = vec![format!("http://{}/ca.crl", web.local_addr().unwrap())];
    let points = vec![CrlDistributionPoint { uris }];
    let revoked = pair.authority.issue_with("gone", &[], |it| it.crl_distribution_points = points);
    pair.authority.revoke(&[&revoked]);
    let list = fs::read(pair.authority.revocation_list()).unwrap();
    std::thread::spawn(move || {
        let (mut stream, _) = web.accept().unwrap();
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", list.len()).unwrap();
        stream.write_all(&list).unwrap();
    });
    pair.server.check_revocation = true;
    let server = Endpoint::server(&pair.server).unwrap();
    for _ in 0..2 {
        let met = meet(&server, &revoked.settings(), "localhost");
        assert!(matches!(met, Err(Error::Revoked { .. })), "{:?}", met.err());
    }
}

#[test]
fn a_changed_store_is_used_at_once_and_a_broken_one_never() {
    let mut pair = Pair::new();
    let fixed = Endpoint::server(&pair.server).unwrap();
    pair.server.reload = true;
    let reloading = Endpoint::server(&pair.server).unwrap();
    let shown = |server| {
        let (_, client) = meet(server, &pair.client, "localhost").unwrap();
        subject(&client).unwrap().to_string()
    };
    let file = &pair.server.key_store.as_ref().unwrap().path;
    fs::rename(pair.authority.issue("renewed", LOOPBACK).key_store, file).unwrap();
    assert_eq!([shown(&fixed), shown(&reloading)], ["CN=server", "CN=renewed"]);
    fs::write(file, "-----BEGIN PRIV").unwrap();
    assert_eq!(shown(&reloading), "CN=renewed");
}

#[test]
fn versions_and_suites_go_by_the_names_that_java_gives_them() {
    let mut pair = Pair::new();
    let listed = |names: &str| names.split(',').map(String::from).collect();
    pair.server.cipher_suites = listed("TLS_RSA_WITH_AES_128_CBC_SHA");
    assert!(pair.bad_start().starts_with("ssl.ciphersuites: name at least one of TLS_AES_256"));
    pair.server.cipher_suites.push("TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256".into());
    assert!(pair.dial("localhost").is_ok());
    pair.client.enabled_protocols = listed("TLSv1.3");
    assert!(pair.refusal("localhost").contains("incompatible"));
    pair.server.enabled_protocols = listed("TLSv1,TLSv1.1");
    assert_eq!(pair.bad_start(), "ssl.enabledProtocols: name TLSv1.3 or TLSv1.2");
}

#[test]
fn a_store_that_cannot_serve_is_named() {
    let mut pair = Pair::new();
    let expired = pair.authority.issue_expired("old", LOOPBACK);
    pair.server = expired.settings();
    let file = format!("{} (ssl.keyStore.location): ", expired.key_store.display());
    assert!(pair.bad_start().starts_with(&format!("{file}the certificate of \"CN=old\" expired")));

    let certificate = fs::read_to_string(&expired.trust_store).unwrap();
    fs::write(&expired.key_store, &certificate).unwrap();
    assert_eq!(pair.bad_start(), format!("{file}it holds no private key"));
    let key = rcgen::KeyPair::generate().unwrap().serialize_pem();
    fs::write(&expired.key_store, key + &certificate).unwrap();
    assert!(pair.bad_start().starts_with(&format!("{file}its key does not belong")));
    pair.server.trust_store = None;
    assert!(pair.bad_start().starts_with("ssl.trustStore.location: "));
}
