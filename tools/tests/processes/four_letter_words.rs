//! The words that probes and monitors send, in the ways that they send them.

use std::net::Shutdown;

use crate::harness::*;

on_both_layouts! {
    every_way_of_ending_a_probe_gets_the_whole_answer,
    the_counts_cover_every_core,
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

pub fn metric(server: &Server, key: &str) -> Option<String> {
    let prefix = format!("zk_{key}\t");
    server.ask("mntr").lines().find_map(|line| Some(line.strip_prefix(&prefix)?.into()))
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
        assert!(metric(&server, key).is_some_and(|value| value.parse::<f64>().is_ok()), "{key}");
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
        wait_until(key, || metric(&server, key).as_deref() == Some(value));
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
