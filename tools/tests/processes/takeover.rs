//! Taking over ZooKeeper's folders, and `zabra export`. The folders here are exports:
//! `tools/interop` has the tests with those of real servers.

use std::fs;

use crate::harness::*;

const THEIRS: &str = "data/version-2";

/// Stops `source`, and gives `heir` its history as ZooKeeper's.
fn bequeath(source: &mut Server, heir: &Server) {
    source.stop();
    let command = format!("export zoo.cfg --to {}", heir.path("data").display());
    expect(source, &command, 0, &["Exported"]);
}

/// A stopped server beside ZooKeeper's data, which has `/old`.
fn heir() -> Server {
    let mut source = Server::standalone(Cores::OneThread, "");
    source.connect().call(create("/old", b"")).ok();
    let heir = Server::prepare(Cores::OneThread, "");
    bequeath(&mut source, &heir);
    heir
}

fn remove(server: &Server, folders: &[&str]) {
    folders.iter().for_each(|folder| fs::remove_dir_all(server.path(folder)).unwrap());
}

#[test]
fn the_data_is_converted_once_and_the_originals_stay() {
    let mut server = heir();
    let before = server.contents(&[THEIRS]);
    let parts = ["snapshot.1000", "node path=\"/old\"", "converts", "digest=matches"];
    expect(&server, "inspect zoo.cfg --dump", 0, &parts);
    server.start();
    let mut client = server.connect();
    client.call(create("/new", b"")).ok();
    let [old, new] = ["/old", "/new"].map(|path| client.call(exists(path)).stat().czxid);
    assert!(new.epoch() > old.epoch());
    server.kill();
    server.start();
    assert!(server.connect().sees("/new"));
    assert_eq!(server.contents(&[THEIRS]), before);

    server.stop();
    remove(&server, &[THEIRS]);
    server.start();
    assert!(server.connect().sees("/old"));
}

#[test]
fn an_interrupted_conversion_starts_over() {
    let mut server = heir();
    server.start();
    server.stop();

    // As a crash between the snapshot and the identity leaves them.
    fs::remove_file(server.path("data/zabra/identity")).unwrap();
    fs::write(server.path("data/zabra/converting"), "").unwrap();
    // A log that has been used was never part of a conversion, and is not given up.
    assert_mentions(&server.refused_start().1, &["identity is missing"]);
    remove(&server, &["log/zabra"]);
    fs::write(server.path("data/zabra/snapshot.tmp"), "half").unwrap();
    server.start();
    assert!(server.connect().sees("/old"));
    assert!(!server.path("data/zabra/converting").exists());
}

#[test]
fn a_first_conversion_that_left_its_receipt_and_did_not_finish_is_no_repeat() {
    let mut server = heir();
    server.start();
    server.stop();
    remove(&server, &["log/zabra"]);
    fs::write(server.path("data/zabra/converting"), "first\n").unwrap();
    server.start();
    assert!(server.connect().sees("/old"));
    assert!(!server.output().contains("converted before"));
}

#[test]
fn a_log_without_transactions_is_no_second_history() {
    let mut server = Server::prepare(Cores::OneThread, "snapshot.trust.empty=true");
    fs::create_dir_all(server.path(THEIRS)).unwrap();
    fs::write(server.path(THEIRS).join("log.1"), "ZKLG").unwrap();
    server.start();
    server.connect().call(create("/new", b"")).ok();
    server.stop();
    server.start();
    assert!(server.connect().sees("/new"));
}

#[test]
fn two_histories_are_left_to_the_operator() {
    let mut server = heir();
    server.start();
    server.connect().call(create("/new", b"")).ok();
    expect(&server, "export zoo.cfg --to elsewhere", 2, &["stop it first"]);
    server.stop();
    expect(&server, "export zoo.cfg --to data", 2, &["is not empty"]);
    remove(&server, &[THEIRS]);
    expect(&server, "export zoo.cfg --to data", 0, &["Exported"]);

    let (code, output) = server.refused_start();
    assert_mentions(&output, &["two histories", THEIRS, "data/zabra"]);
    assert_eq!(code, BAD_DATA);
    remove(&server, &["data/zabra"]);
    assert_eq!(server.refused_start().0, BAD_DATA, "Zabra's log is still there");
    remove(&server, &["log/zabra"]);
    server.start();
    assert!(server.connect().sees("/new"));
}

#[test]
fn a_missing_directory_is_not_made_if_that_is_forbidden() {
    let mut server = Server::prepare(Cores::OneThread, "datadir.autocreate=false");
    assert_mentions(&server.refused_start().1, &["datadir.autocreate"]);
    ["data", "log"].iter().for_each(|dir| fs::create_dir(server.path(dir)).unwrap());
    server.start();
}

/// Three members with ZooKeeper's data. All have `/all`, and the last two have `/most`. The last
/// alone has `/tail`, as a leader has what it never committed.
fn uneven_heirs() -> Cluster {
    let cluster = Cluster::prepare(Cores::OneThread, &["participant"; 3], "");
    let mut source = Server::prepare(Cores::OneThread, "");
    for (member, path) in cluster.members.iter().zip(["/all", "/most", "/tail"]) {
        source.start();
        source.connect().call(create(path, b"")).ok();
        bequeath(&mut source, member);
    }
    // The epoch of that tail is one that a quorum had accepted.
    fs::write(cluster.members[1].path("data/version-2/acceptedEpoch"), "3").unwrap();
    cluster
}

fn seen(member: &Server) -> [bool; 3] {
    let mut client = member.connect();
    ["/all", "/most", "/tail"].map(|path| client.sees(path))
}

#[test]
fn members_that_converted_different_tails_end_with_the_leaders() {
    let mut cluster = uneven_heirs();
    cluster.members[..2].iter_mut().for_each(Server::launch);
    assert_eq!(cluster.leader_among(&[0, 1]), 1);
    cluster.start();
    for _ in 0..2 {
        cluster.members.iter().for_each(|member| assert_eq!(seen(member), [true, true, false]));
        cluster.members.iter_mut().for_each(Server::kill);
        cluster.start();
    }
}

#[test]
fn a_member_that_converts_a_second_time_has_lost_its_data() {
    let mut cluster = uneven_heirs();
    cluster.start();
    cluster.members[0].kill();
    cluster.leader_among(&[1, 2]);
    cluster.members[1].connect().call(create("/later", b"")).ok();
    cluster.members[1..].iter_mut().for_each(Server::kill);
    remove(&cluster.members[1], &["data/zabra", "log/zabra"]);

    cluster.members[..2].iter_mut().for_each(Server::launch);
    wait_until("the conversion", || cluster.members[1].output().contains("converted before"));
    assert_stays("no leader without /later", || cluster.members[0].mode().is_none());
    cluster.start();
    assert!(cluster.members.iter().all(|member| member.connect().sees("/later")));
}

#[test]
fn one_members_data_fills_the_empty_ones() {
    let mut cluster = uneven_heirs();
    cluster.members[1..].iter().for_each(|member| remove(member, &[THEIRS]));
    cluster.start();
    cluster.members.iter().for_each(|member| assert_eq!(seen(member), [true, false, false]));
}

#[test]
fn converted_data_is_not_given_up_for_an_ensemble_that_began_empty() {
    let mut cluster = uneven_heirs();
    for member in &mut cluster.members[1..] {
        remove(member, &[THEIRS]);
        fs::write(member.path("data/initialize"), "").unwrap();
        member.launch();
    }
    cluster.leader_among(&[1, 2]);
    assert_mentions(&cluster.members[0].refused_start().1, &["that the leader lacks"]);
}
