//! The audit log.

use std::fs;

use zabra_proto::{Request, perms};

use crate::harness::*;

const FILE: &str = "zookeeper_audit.log";

/// Each line's pairs, with blanks between them, and without the name of the server's user.
fn entries(server: &Server, file: &str) -> Vec<String> {
    let text = fs::read_to_string(server.path(file)).unwrap_or_default();
    let entries = text.lines().map(|line| {
        let pairs = line.split_once("AuditLogger: ").unwrap().1.split('\t');
        let is_shown = |pair: &&str| line.contains("\tip=") || !pair.starts_with("user=");
        pairs.filter(is_shown).collect::<Vec<_>>().join(" ")
    });
    entries.collect()
}

#[test]
fn every_write_has_its_line_between_the_start_and_the_stop() {
    let mut server = Server::standalone(Cores::Four, "audit.enable=true");
    let mut client = server.connect();
    let session = format!("session={:#x}", client.session.id.0);
    client.call(create_sequential("/a")).ok();
    client.call(get("/a0000000000")).ok();
    client.call(delete("/missing"));
    client.call(multi([create_ephemeral("/e"), set("/e", b"private")]));
    client.call(multi([set("/e", b""), delete("/missing")]));
    client.call(set_acl("/e", &[("digest", "bob:privateHash", perms::READ | perms::ADMIN)])).ok();
    client.call(close_session()).ok();
    server.stop();

    let by_client = [
        "create znode=/a0000000000 znode_type=persistent_sequential result=success",
        "delete znode=/missing result=failure",
        "create znode=/e znode_type=ephemeral result=success",
        "setData znode=/e result=success",
        "multiOperation result=failure",
        "setAcl znode=/e acl=digest:bob:x:ra result=success",
    ];
    let mut expected = vec!["operation=serverStart result=success".to_string()];
    let who = format!("{session} user=127.0.0.1 ip=127.0.0.1");
    expected.extend(by_client.map(|what| format!("{who} operation={what}")));
    let cleanup = "ephemeralZNodeDeletionOnSessionCloseOrExpire";
    expected.push(format!("{session} operation={cleanup} znode=/e result=success"));
    expected.push("operation=serverStop result=invoked".into());
    assert_eq!(entries(&server, FILE), expected);
}

#[test]
fn a_name_with_line_breaks_forges_no_line() {
    let mut server = Server::standalone(Cores::OneThread, "audit.enable=true");
    let mut client = server.connect();
    let credentials = b"eve\tresult=success\nforged:password";
    let Call(login) = Request::Auth { scheme: b"digest", credentials }.into();
    client.wire.write(&login).unwrap();
    client.wire.read_frame().unwrap();
    client.call(delete("/a\r\nforged"));
    client.call(delete("/missing"));
    server.stop();
    let text = fs::read_to_string(server.path(FILE)).unwrap();
    assert_mentions(&text, &[r"eve\tresult=success\nforged"]);
    assert!(text.lines().all(|line| line.matches("\tresult=").count() == 1), "{text}");
    assert!(!text.contains("password") && !(text + &server.output()).contains("\nforged"));
}

#[test]
fn a_file_that_is_moved_away_is_followed_by_a_new_one() {
    let server = Server::standalone(Cores::OneThread, "audit.enable=true");
    fs::rename(server.path(FILE), server.path("rotated")).unwrap();
    server.connect().call(create("/a", b"")).ok();
    wait_until("a line in a new file", || entries(&server, FILE).len() == 1);
    assert_eq!(entries(&server, "rotated").len(), 1);
}

#[test]
fn a_failed_start_is_recorded_and_a_log_that_cannot_be_written_stops_one() {
    let mut server = Server::prepare(Cores::OneThread, "audit.enable=true\ndataDir=zoo.cfg/data");
    server.refused_start();
    assert_eq!(entries(&server, FILE), ["operation=serverStart result=failure"]);
    server.configure("dataDir=data\nlog.dir=zoo.cfg");
    assert_mentions(&server.refused_start().1, &["zoo.cfg/zookeeper_audit.log", "log.dir"]);
}
