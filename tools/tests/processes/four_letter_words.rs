//! The words that probes and monitors send, in the ways that they send them.

use std::net::Shutdown;

use crate::harness::*;

on_both_layouts! {
    every_way_of_ending_a_probe_gets_the_whole_answer,
    the_counts_cover_every_core,
    the_listings_cover_every_core,
    resets_reach_every_core,
}

const SRVR_LABELS: [&str; 9] = [
    "Zookeeper version",
    "Latency min/avg/max",
    "Received",
    "Sent",
    "Connections",
    "Outstanding",
    "Zxid",
    "Mode",
    "Node count",
];

fn labels<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    lines.map(|line| line.split_once(": ").map_or(line, |(label, _)| label)).collect()
}

fn every_way_of_ending_a_probe_gets_the_whole_answer(cores: Cores) {
    let server = Server::standalone(cores, "");
    let answers = [
        ("ruok", "imok"),
        ("srvr", "Node count: 5\n"),
        ("stat", "Node count: 5\n"),
        ("mntr", "\n"),
    ];
    for (word, last) in answers {
        for (ending, half_close) in
            ["", "\n", "\r\n"].into_iter().flat_map(|e| [(e, false), (e, true)])
        {
            let mut wire = Wire::open(server.address).unwrap();
            wire.write(format!("{word}{ending}").as_bytes()).unwrap();
            if half_close {
                wire.socket().shutdown(Shutdown::Write).unwrap();
            }
            let answer = wire.read_to_end().expect("an orderly close, not a reset");
            assert!(answer.ends_with(last.as_bytes()), "{word} {ending:?} {half_close}");
        }
    }
}

#[test]
fn monitors_find_each_line_in_its_place() {
    let server = Server::standalone(Cores::OneThread, "");
    let client = server.connect();
    let srvr = server.ask("srvr");
    assert_eq!(labels(srvr.lines()), SRVR_LABELS);
    assert_mentions(&srvr, &["Zookeeper version: 3.9.", ", built on ", "Mode: standalone\n"]);

    let stat = server.ask("stat");
    let (head, tail) = stat.split_once("\n\n").expect("a blank line after the clients");
    assert_eq!(labels(head.lines().take(2)), [SRVR_LABELS[0], "Clients:"]);
    assert_mentions(
        head,
        &[&format!("\n /{}[1](queued=0,", client.wire.socket().local_addr().unwrap())],
    );
    assert_eq!(labels(tail.lines()), SRVR_LABELS[1..]);

    let mntr = server.ask("mntr");
    assert!(mntr.starts_with("zk_version\t3.9."), "{mntr}");
    assert!(mntr.lines().all(|line| line.starts_with("zk_") && line.matches('\t').count() == 1));
    let read_by_exporters = "avg_latency min_latency max_latency packets_received packets_sent \
        outstanding_requests approximate_data_size open_file_descriptor_count \
        max_file_descriptor_count";
    for key in read_by_exporters.split(' ') {
        assert!(server.metric(key).is_some_and(|value| value.parse::<f64>().is_ok()), "{key}");
    }
}

fn the_counts_cover_every_core(cores: Cores) {
    let server = Server::standalone(cores, "");
    let mut clients = server.connect_four();
    for (client, path) in clients.iter_mut().zip(["/a", "/b", "/c", "/d"]) {
        client.call(create_ephemeral(path)).ok();
        client.call(get_and_watch(path)).ok();
    }
    assert_eq!(server.srvr("Zxid"), Some(clients[3].session.last_zxid.to_string()));
    for (key, value) in [
        ("server_state", "standalone"),
        ("znode_count", "9"),
        ("ephemerals_count", "4"),
        ("watch_count", "4"),
        // The probe's own connection counts.
        ("num_alive_connections", "5"),
    ] {
        wait_until(key, || server.metric(key).as_deref() == Some(value));
    }
    let stat = server.ask("stat");
    for client in clients {
        assert_mentions(&stat, &[&client.wire.socket().local_addr().unwrap().to_string()]);
    }
}

#[test]
fn only_listed_words_and_srvr_are_answered() {
    let server = Server::standalone(Cores::OneThread, "4lw.commands.whitelist=stat, ruok");
    assert_eq!(server.ask("ruok"), "imok");
    assert_eq!(server.mode().as_deref(), Some("standalone"));
    assert_eq!(server.ask("mntr"), "mntr is not executed because it is not in the whitelist.\n");
}

#[test]
fn a_member_without_a_quorum_is_alive_but_not_serving() {
    let mut cluster = Cluster::prepare(Cores::OneThread, &["participant"; 3], "");
    cluster[0].launch();
    wait_until("imok", || cluster[0].ask("ruok") == "imok");
    for word in ["srvr", "stat", "mntr"] {
        let answer = "This ZooKeeper instance is not currently serving requests\n";
        assert_eq!(cluster[0].ask(word), answer);
    }
    assert!(Client::connect(cluster[0].address, Session::NEW).is_err());
}

fn the_listings_cover_every_core(cores: Cores) {
    let server = Server::standalone(cores, "");
    let mut clients = server.connect_four();
    clients.sort_by_key(|client| client.session.id.0);
    let ids = clients.each_ref().map(|client| format!("{:#x}", client.session.id.0));
    clients[0].call(create_ephemeral("/shared")).ok();
    clients.iter_mut().for_each(|client| _ = client.call(get_and_watch("/shared")).ok());
    clients[3].call(get_and_watch("/")).ok();

    assert_eq!(server.ask("wchs"), "4 connections watching 2 paths\nTotal watches:5\n");
    assert_eq!(server.ask("wchp"), format!("/\n\t{}\n/shared\n\t{}\n\n", ids[3], ids.join("\n\t")));
    assert_eq!(server.ask("wchc"), ids.join("\n\t/shared\n") + "\n\t/\n\t/shared\n\n");
    let owner = format!("Sessions with Ephemerals (1):\n{}:\n\t/shared\n", ids[0]);
    assert_mentions(&server.ask("dump"), &[&owner, ")/(4):\n", &format!("sessionId: {}", ids[2])]);
    assert_mentions(&server.ask("cons"), &[&format!("recved=2,sent=2,sid={},lop=GETD,", ids[1])]);
}

fn resets_reach_every_core(cores: Cores) {
    let server = Server::standalone(cores, "");
    let _clients = server.connect_four();
    assert_eq!(server.ask("crst"), "Connection stats reset.\n");
    assert_eq!(server.ask("cons").matches("recved=0,sent=0,sid=").count(), 4);
    assert_eq!(server.srvr("Received").as_deref(), Some("4"));
    assert_eq!(server.ask("srst"), "Server stats reset.\n");
    assert_eq!(server.srvr("Received").as_deref(), Some("0"));
}

#[test]
fn the_trace_mask_is_kept() {
    let server = Server::standalone(Cores::OneThread, "");
    assert_eq!(server.ask("gtmk"), "306");
    assert_eq!(server.ask("stmk\0\0\0\0\0\0\x01\x02"), "258");
    assert_eq!(server.ask("gtmk"), "258");
}

#[test]
fn a_node_with_any_name_gives_a_key_that_collectors_accept() {
    let server = Server::standalone(Cores::OneThread, "");
    let mut client = server.connect();
    client.call(create("/a b=é", b"")).ok();
    client.call(set("/a b=é", b"")).ok();
    assert_eq!(server.metric("cnt_a.20b.3d.c3.a9_write_per_namespace").as_deref(), Some("1"));
}

#[test]
fn members_agree_on_their_digests_and_a_lone_one_is_read_only() {
    let config = "readonlymode.enabled=true\n4lw.commands.whitelist=hash";
    let mut cluster = Cluster::of_three(Cores::OneThread, config);
    let writes = (0..300).map(|n| set("/", &number(n)).into());
    cluster[0].connect().pipeline(writes, |_, reply| _ = reply.ok()).unwrap();
    let digests = cluster[0].ask("hash");
    assert_eq!(digests.lines().count(), 3, "{digests}");
    wait_until("the same digests", || cluster.members.iter().all(|one| one.ask("hash") == digests));

    assert_eq!(cluster[0].ask("isro"), "rw");
    cluster.members[1..].iter_mut().for_each(Server::kill);
    wait_until("read-only mode", || cluster[0].ask("isro") == "ro");
    let warning = "UTC\nREAD-ONLY mode; serving only read-only clients\nLatency";
    assert_mentions(&cluster[0].ask("srvr"), &[warning, "Mode: read-only\n"]);
}

#[test]
fn a_flood_of_listings_is_cut_short_while_clients_and_probes_are_answered() {
    const WATCHES: usize = 50_000;
    let server = Server::standalone(Cores::OneThread, "");
    let mut client = server.connect();
    let watches = (0..WATCHES).map(|n| {
        zabra_proto::Read::Exists { path: format!("/{n}").as_bytes(), watch: true }.into()
    });
    client.pipeline(watches, |_, _| ()).unwrap();

    let mut askers: Vec<Wire> = (0..60).map(|_| Wire::open(server.address).unwrap()).collect();
    askers.iter_mut().for_each(|wire| wire.write(b"wchs").unwrap());
    assert_eq!(server.ask("ruok"), "imok");
    client.call(set("/", b"")).ok();
    let answers = askers.iter_mut().map(|wire| String::from_utf8(wire.read_to_end().unwrap()));
    let answers: std::collections::BTreeSet<String> = answers.map(Result::unwrap).collect();
    let whole = format!("1 connections watching {WATCHES} paths\nTotal watches:{WATCHES}\n");
    assert_eq!(
        answers,
        [whole, "Too many listings are under way. Try again later.\n".into()].into()
    );
}
