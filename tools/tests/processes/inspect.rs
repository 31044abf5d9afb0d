//! `zabra inspect` and `zabra salvage`, on files that servers wrote.

use std::fs;

use serde_json::{Value, json};
use zabra_engine::store::BLOCK;
use zabra_proto::{Zxid, perms};

use crate::harness::*;

const FOLDERS: &[&str] = &["data/zabra", "log/zabra"];

/// Creates `/a`, `/b` and `/c`, each in a batch of its own, and returns their zxids.
fn write_three(server: &Server) -> [Zxid; 3] {
    let mut client = server.connect();
    ["/a", "/b", "/c"].map(|path| {
        client.call(create(path, format!("value of {path}").as_bytes())).ok();
        client.call(exists(path)).stat().czxid
    })
}

fn salvage(server: &mut Server, parts: &[&str]) {
    expect(server, "salvage zoo.cfg --to new-data --log-to new-log", 0, parts);
    server.configure("dataDir=new-data\ndataLogDir=new-log");
}

#[test]
fn a_dump_shows_clients_text_as_text_and_no_secret() {
    const HOSTILE: &str = "\x1b[2J\nstarts \"\u{9b}\u{202e}😀";
    let mut server = Server::standalone(Cores::OneThread, "snapCount=4");
    let mut client = server.connect();
    client.call(multi([create("/text", HOSTILE.as_bytes()), create("/bytes", b"\xff\0")])).ok();
    client.call(set_acl("/text", &[("digest", "me:thehash", perms::READ | perms::WRITE)])).ok();
    let snapshots = server.snapshots().len();
    wait_until("a snapshot with it all", || {
        client.call(set("/", b"")).ok();
        server.snapshots().len() > snapshots + 1
    });
    server.stop();
    let before = server.contents(FOLDERS);

    let escaped = r#"acl=["digest:me:x:rw"] data="\u{1b}[2J\nstarts \"\u{9b}\u{202e}😀""#;
    let text = expect(&server, "inspect zoo.cfg --dump", 0, &[escaped, r#"data="\xff\0""#]);
    let lines = expect(&server, "inspect data --log-dir log --dump --json", 0, &[]);
    assert!(lines.bytes().all(|byte| byte == b'\n' || (b' '..=b'~').contains(&byte)));
    let password = client.session.password;
    let hex: String = password.iter().map(|byte| format!("{byte:02x}")).collect();
    for secret in [&hex, &password.escape_ascii().to_string(), "thehash", "password"] {
        assert!(!text.contains(secret) && !lines.contains(secret), "{secret}");
    }

    let lines: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(lines.len(), text.lines().count());
    let find = |key: &str, value: &str| lines.iter().rfind(|line| line[key] == value).unwrap();
    assert_eq!(find("op", "multi")["ops"][0]["data"], HOSTILE);
    assert_eq!(find("path", "/bytes")["data"], json!({"hex": "ff00"}));
    assert_eq!(find("type", "session")["id"], client.session.id.to_string());
    assert_eq!(find("type", "starts")["last"], find("type", "txn")["zxid"]);
    assert!(server.contents(FOLDERS) == before);
}

#[test]
fn the_exit_code_tells_how_bad_it_is() {
    let mut server = Server::standalone(Cores::OneThread, "snapCount=2");
    let [a, b, _] = write_three(&server);
    wait_until("a snapshot", || !server.snapshots().is_empty());
    expect(&server, "salvage zoo.cfg", 2, &["stop it first"]);
    server.stop();
    expect(&server, "inspect zoo.cfg", 0, &["starts last="]);
    expect(&server, "inspect log", 0, &["one of a member's two folders"]);
    expect(&server, "salvage log --to new", 2, &["name its zoo.cfg"]);
    expect(&server, "inspect .", 2, &["holds no data"]);
    expect(&server, "inspect nowhere", 2, &["nowhere"]);

    server.snapshots().iter().for_each(|file| fs::write(file, "rot").unwrap());
    expect(&server, "inspect zoo.cfg", 1, &["damage file=\"data/zabra/snapshot-", "starts last="]);

    server.rot("value of /b");
    let place = format!("after={a} last={b}");
    expect(&server, "inspect zoo.cfg", 3, &[&place, "refused reason="]);
    let aside = "data/zabra/damaged-7-log-0000000000000001";
    fs::rename(&server.segments()[0], server.path(aside)).unwrap();
    expect(&server, &format!("inspect {aside} --dump"), 1, &[&place, "value of /c"]);
}

#[test]
fn a_salvaged_server_starts_with_the_prefix_and_reuses_no_zxid() {
    let mut server = Server::standalone(Cores::OneThread, "");
    let [a, b, c] = write_three(&server);
    server.stop();
    server.rot("value of /b");
    assert_eq!(server.refused_start().0, 3);
    let before = server.contents(FOLDERS);

    let account = format!(
        "Gives up all after {a}, up to and including {c}:\n  after {a} up to {b}: unreadable\n  \
         after {b} up to {c}: readable, transactions: 1\n"
    );
    expect(&server, "salvage zoo.cfg", 0, &[&account, "Nothing was written"]);
    let rest = expect(&server, &format!("inspect zoo.cfg --after {a}"), 3, &["value of /c"]);
    assert!(!rest.contains("value of /a"));
    expect(&server, "salvage zoo.cfg --to data", 2, &["is not empty"]);
    salvage(&mut server, &[&account]);
    assert!(server.contents(FOLDERS) == before);

    server.start();
    let mut client = server.resume(Session { last_zxid: c, ..Session::NEW }).unwrap();
    assert_eq!(client.call(list("/")).children(), ["a", "zookeeper"]);
    assert!(client.call(set("/a", b"")).stat().mzxid.epoch() > c.epoch());
}

#[test]
fn a_salvage_goes_past_a_damaged_seal_and_lost_identities() {
    let mut server = Server::standalone(Cores::OneThread, "");
    let is_seal = |block: &[u8]| block.starts_with(b"ZABRALOG") && block[36..44] == block[44..52];
    let file = server.segments().remove(0);
    let seal = wait_for("a seal", || fs::read(&file).unwrap().chunks(BLOCK).position(is_seal));
    write_three(&server);
    server.stop();
    let mut bytes = fs::read(&file).unwrap();
    bytes[seal * BLOCK..][..BLOCK].fill(0);
    fs::write(file, bytes).unwrap();
    for identity in ["data/zabra/identity", "log/zabra/identity"] {
        fs::remove_file(server.path(identity)).unwrap();
    }

    salvage(&mut server, &["would refuse", "Gives up nothing"]);
    server.start();
    assert!(server.connect().sees("/c"));
}

/// Stops three members that have all logged `/a`, `/b` and `/c`, and damages `/b` on the first two.
fn with_a_damaged_majority() -> Cluster {
    let mut cluster = Cluster::of_three(Cores::OneThread, "");
    write_three(&cluster[0]);
    for member in &cluster.members {
        let mut client = member.connect();
        client.call(sync()).ok();
        wait_until("its log to have it all", || member.has_logged("value of /c"));
    }
    cluster.members.iter_mut().for_each(Server::stop);
    cluster.members[..2].iter().for_each(|member| member.rot("value of /b"));
    cluster
}

#[test]
fn salvaged_members_wait_for_an_intact_one_whose_history_wins() {
    let mut cluster = with_a_damaged_majority();
    for member in &mut cluster.members[..2] {
        salvage(member, &["Gives up all after"]);
        member.launch();
        wait_until("imok", || member.ask("ruok") == "imok");
    }
    assert_stays("without a leader", || {
        cluster.members[..2].iter().all(|one| one.mode().is_none())
    });
    cluster.start();
    assert_eq!(cluster.roles().0, 2);
    assert_eq!(cluster[0].connect().call(list("/")).children(), ["a", "b", "c", "zookeeper"]);
}

#[test]
fn salvaged_members_go_on_alone_when_told_to_and_destroy_no_better_history() {
    let mut cluster = with_a_damaged_majority();
    for member in &mut cluster.members[..2] {
        salvage(member, &["Gives up all after"]);
        fs::write(member.path("new-data/initialize"), "").unwrap();
        member.launch();
    }
    let mut client = cluster[cluster.leader_among(&[0, 1])].connect();
    assert_eq!(client.call(list("/")).children(), ["a", "zookeeper"]);

    assert_mentions(&cluster[2].refused_start().1, &["that the leader lacks"]);
    assert!(cluster[2].has_logged("value of /c"));
    client.call(create("/new", b"")).ok();
}

#[test]
fn a_history_that_ends_in_a_large_transaction_can_be_salvaged() {
    let mut server = Server::standalone(Cores::OneThread, "");
    let mut client = server.connect();
    let creates = (0..20_000).map(|n| create_ephemeral(&format!("/{n}")).into());
    client.pipeline(creates, |_, reply| _ = reply.ok()).unwrap();
    client.call(close_session()).ok();
    server.stop();
    salvage(&mut server, &[]);
    server.start();
    assert_eq!(server.connect().call(list("/")).children(), ["zookeeper"]);
}
