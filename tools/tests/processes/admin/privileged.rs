//! The commands that need every permission on `/`, and HTTPS.

use zabra_proto::perms;
use zabra_tls::Endpoint;
use zabra_tls::testing::{Authority, LOOPBACK, Stores};

use super::http::{Answer, Site, ensemble_with_admin, exchange, with_admin};
use crate::harness::*;

const SNAPSHOT: &str = "GET /commands/snapshot";
const RESTORE: &str = "POST /commands/restore";
const HAND_OVER: &str = "POST /commands/hand_over";
const BY_ADDRESS: &str = "Authorization: ip";
const NO_RATE_LIMIT: &str = "admin.rateLimiterIntervalInMS=0";
/// The id of `admin:admin`.
const ADMIN: &str = "admin:x1nq8J5GOJVPY6zgzhtTtA9izLc=";

#[track_caller]
fn assert_refused(admin: Site, headers: &str, status: u16) {
    for command in [SNAPSHOT, RESTORE, HAND_OVER] {
        assert_eq!(admin.send(command, headers, b"").status, status, "{command} {headers}");
    }
}

#[test]
fn every_single_permission_is_needed() {
    let (server, admin) = with_admin(Cores::OneThread, "");
    let (mut client, login) = (server.connect(), "Authorization: digest admin:admin");
    let keeper = ("ip", "127.0.0.1", perms::ADMIN);
    for lacking in [perms::READ, perms::WRITE, perms::CREATE, perms::DELETE, perms::ADMIN] {
        client.call(set_acl("/", &[keeper, ("digest", ADMIN, perms::ALL & !lacking)])).ok();
        assert_refused(admin, login, 403);
    }
    client.call(set_acl("/", &[("digest", ADMIN, perms::ALL)])).ok();
    for claim in ["", "Authorization: digest", "Authorization: x509", "Authorization: super"] {
        assert_refused(admin, claim, 401);
    }
    assert_refused(admin, "Authorization: digest admin:guess", 403);
    assert_refused(admin, &format!("Authorization: digest {ADMIN}"), 403);
    assert_eq!(admin.send(SNAPSHOT, login, b"").status, 200);
    assert!(!server.output().contains("admin:"));
}

#[test]
fn a_forwarded_address_counts_only_if_the_operator_says_so() {
    let (mut server, admin) = with_admin(Cores::OneThread, "");
    server.connect().call(set_acl("/", &[("ip", "192.0.2.7", perms::ALL)])).ok();
    let forwarded = format!("{BY_ADDRESS}\nX-Forwarded-For: 192.0.2.7, 192.0.2.8");
    assert_refused(admin, &forwarded, 403);
    assert_refused(admin, "Authorization: ip 192.0.2.7", 403);

    server.stop();
    server.configure("IPAuthenticationProvider.usexforwardedfor=true");
    server.start();
    assert_refused(admin, BY_ADDRESS, 403);
    assert_eq!(admin.send(SNAPSHOT, &forwarded, b"").status, 200);
}

#[test]
fn a_web_page_whose_name_resolves_to_loopback_gets_no_backup() {
    let (_server, admin) = with_admin(Cores::OneThread, NO_RATE_LIMIT);
    for host in ["example.org:8080", "localhost.example.org", "127.0.0.1.example.org", ""] {
        assert_refused(admin, &format!("{BY_ADDRESS}\nHost: {host}"), 421);
    }
    for host in ["localhost", "LOCALHOST:1", "127.0.0.1:8080", "[::1]:8080"] {
        assert_eq!(admin.send(SNAPSHOT, &format!("{BY_ADDRESS}\nHost: {host}"), b"").status, 200);
    }
}

#[test]
fn backups_are_limited_in_rate_and_can_be_turned_off() {
    let (_server, admin) = with_admin(Cores::OneThread, "admin.restore.enabled=false");
    assert_eq!([(); 2].map(|()| admin.send(SNAPSHOT, BY_ADDRESS, b"").status), [200, 429]);
    assert_eq!(admin.metric("snapshot_rate_limited_count"), 1.0);
    assert_eq!(admin.send(RESTORE, BY_ADDRESS, b"").status, 503);
    assert_eq!(admin.send("GET /commands/restore", BY_ADDRESS, b"").status, 405);
}

#[test]
fn a_snapshot_that_is_not_streamed_stays_on_the_server() {
    let (server, admin) = with_admin(Cores::Four, NO_RATE_LIMIT);
    let mut client = server.connect();
    client.call(create("/a", b"")).ok();
    for _ in 0..2 {
        let answer = admin.send(&format!("{SNAPSHOT}?streaming=false"), BY_ADDRESS, b"");
        let size = server.snapshots().last().unwrap().metadata().unwrap().len();
        assert_eq!(answer.header("last_zxid"), Some(&*client.session.last_zxid.to_string()));
        assert_eq!(answer.header("snapshot_size"), Some(&*size.to_string()));
    }
    let last = admin.get("/commands/last_snapshot").json();
    assert_eq!(last["zxid"], format!("{:x}", client.session.last_zxid.0));
}

#[test]
fn a_restore_brings_back_the_tree_of_the_backup_and_a_damaged_one_changes_nothing() {
    let (mut server, admin) = with_admin(Cores::Four, NO_RATE_LIMIT);
    let mut client = server.connect();
    client.call(create("/kept", b"then")).ok();
    let stat = client.call(exists("/kept")).stat();
    let backup = admin.send(SNAPSHOT, BY_ADDRESS, b"");
    assert_eq!(backup.header("snapshot_size"), Some(&*backup.body.len().to_string()));
    client.call(set("/kept", b"now")).ok();
    client.call(create("/later", b"")).ok();

    let mut flipped = backup.body.clone();
    flipped[backup.body.len() / 2] ^= 1;
    for damaged in [&flipped, &backup.body[..backup.body.len() / 2], b""] {
        assert_eq!(admin.send(RESTORE, BY_ADDRESS, damaged).status, 500);
        assert!(client.sees("/later"));
    }
    assert_eq!(admin.metric("restore_error_count"), 3.0);

    let restored = admin.send(RESTORE, BY_ADDRESS, &backup.body);
    assert!(restored.json()["last_zxid"].is_u64(), "{}", restored.text());
    for _ in 0..2 {
        let mut client = server.connect();
        assert_eq!(client.call(get("/kept")).text(), "then");
        assert_eq!((client.call(exists("/kept")).stat(), client.sees("/later")), (stat, false));
        client.call(set("/", b"it takes writes")).ok();
        server.kill();
        server.start();
    }
}

#[test]
fn a_backup_of_one_server_restores_a_whole_ensemble_through_a_follower() {
    let (source, admin) = with_admin(Cores::OneThread, "");
    source.connect().call(create("/kept", b"then")).ok();
    let backup = admin.send(SNAPSHOT, BY_ADDRESS, b"").body;

    let (cluster, admins) = ensemble_with_admin("");
    let (leader, [follower, _]) = cluster.roles();
    cluster[leader].connect().call(create("/lost", b"")).ok();
    let restored = admins[follower].send(RESTORE, BY_ADDRESS, &backup);
    assert_eq!(restored.status, 200, "{}", restored.text());
    for member in &cluster.members {
        let mut client = member.connect();
        assert_eq!((client.sees("/kept"), client.sees("/lost")), (true, false));
        assert_mentions(client.call(get("/zookeeper/config")).text(), &["server.3="]);
    }
}

#[test]
fn leadership_goes_to_the_named_member_and_clients_stay() {
    let (mut cluster, admins) = ensemble_with_admin("");
    let ask = |asked: usize, member: usize| {
        admins[asked].send(&format!("{HAND_OVER}?member={}", member + 1), BY_ADDRESS, b"")
    };
    let mut clients = [0, 1, 2].map(|index| cluster[index].connect());
    for round in 0..3 {
        let (leader, [next, third]) = cluster.roles();
        let answer = ask([leader, next, third][round], next);
        assert_eq!(answer.json()["leader_id"], next + 1, "{}", answer.text());
        assert_eq!(cluster.roles().0, next);
        clients.iter_mut().for_each(|client| _ = client.call(set("/", b"")).ok());
    }

    let (leader, [_, dead]) = cluster.roles();
    assert_eq!(ask(leader, leader).status, 200);
    assert_eq!(ask(leader, 8).status, 400);
    cluster[dead].kill();
    wait_until("it to be missed", || admins[leader].metric("synced_followers") == 1.0);
    assert_eq!(ask(leader, dead).status, 409);
    assert_eq!(cluster[leader].mode().as_deref(), Some("leader"));
}

fn over_tls(admin: Site, stores: &Stores, request: &str, headers: &str) -> Option<Answer> {
    let handshake =
        Endpoint::client(&stores.settings()).unwrap().connect("127.0.0.1", admin.0.ip());
    exchange(handshake.complete(admin.connect()).ok()?, request, headers, b"").ok()
}

#[test]
fn a_unified_port_takes_both_and_a_certificate_authorises() {
    let files = tempfile::tempdir().unwrap();
    let [ours, theirs] = ["ours", "theirs"].map(|name| Authority::new(files.path(), name));
    let [operator, visitor] = ["operator", "visitor"].map(|name| ours.issue(name, &[]));
    let mut impostor = theirs.issue("operator", &[]);
    impostor.trust_store = operator.trust_store.clone();
    let config = ours.issue("server", LOOPBACK).lines("ssl.quorum.")
        + "admin.portUnification=true\nadmin.needClientAuth=true\n"
        + "authProvider.x509=org.apache.zookeeper.server.auth.X509AuthenticationProvider";
    let (server, admin) = with_admin(Cores::OneThread, &config);
    server.connect().call(set_acl("/", &[("x509", "CN=operator", perms::ALL)])).ok();

    assert_eq!(admin.get("/commands/ruok").header("strict-transport-security"), None);
    assert_refused(admin, "Authorization: x509 CN=operator", 401);
    let backup = |stores| over_tls(admin, stores, SNAPSHOT, "Authorization: x509");
    let statuses = [&impostor, &visitor, &operator].map(|one| Some(backup(one)?.status));
    assert_eq!(statuses, [None, Some(403), Some(200)]);
}

#[test]
fn forced_https_takes_no_plain_text_and_needs_its_stores() {
    let files = tempfile::tempdir().unwrap();
    let stores = Authority::new(files.path(), "ca").issue("server", LOOPBACK);
    let mut server = Server::prepare(Cores::OneThread, &stores.lines("ssl.quorum."));
    let admin = super::open_admin_port(&mut server);
    server.configure("admin.forceHttps=true");
    server.start();
    let _silent = admin.connect();
    let answer = over_tls(admin, &stores, "GET /readyz", "").unwrap();
    assert!(answer.status == 200 && answer.header("strict-transport-security").is_some());
    assert!(exchange(admin.connect(), "GET /readyz", "", b"").is_err());

    server.stop();
    std::fs::remove_file(&stores.key_store).unwrap();
    assert_mentions(&server.refused_start().1, &[stores.key_store.to_str().unwrap()]);
}
