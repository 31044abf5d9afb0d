//! The admin server, the Prometheus endpoint and the audit log.

mod audit;
mod http;
mod privileged;

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::json;

use self::http::{Site, open_admin_port, with_admin};
use crate::harness::*;

const PROMETHEUS: &str = "metricsProvider.httpHost=127.0.0.1
metricsProvider.className=org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider";

#[test]
fn every_listed_command_answers_and_none_shows_a_secret() {
    let secrets = "ssl.keyStore.password=hunter2\n#ssl.trustStore.password=hunter2
        DigestAuthenticationProvider.superDigest=super:hunter2AAAAAAAAAAAAAAAAAAAA=";
    let (server, admin) = with_admin(Cores::Four, secrets);
    let links = admin.get("/commands").text();
    let paths: Vec<&str> = links.split('"').filter(|part| part.starts_with('/')).collect();
    assert_eq!(paths.len(), 29);
    for path in paths {
        let (answer, name) = (admin.get(path), path.strip_prefix("/commands/").unwrap());
        let fails = ["hand_over", "leader", "restore", "set_trace_mask", "snapshot"];
        assert_eq!(answer.json()["command"], name);
        assert_eq!(answer.json()["error"].is_string(), fails.contains(&name), "{}", answer.text());
        assert!(!answer.text().contains("hunter2"), "{}", answer.text());
    }
    assert_mentions(&admin.get("/commands/icfg").text(), &["ssl.keyStore.password="]);
    let words = ["conf", "envi", "mntr"].map(|word| server.ask(word)).concat();
    assert!(!(words + &server.output()).contains("hunter2"));

    let unknown = admin.get("/commands/nope");
    let expected = json!({"command": "nope", "error": "Unknown command: nope"});
    assert_eq!((unknown.status, unknown.json()), (200, expected));
    assert_eq!(admin.get("/commandsruok").status, 404);
    assert_eq!(admin.send("TRACE /", "", b"").status, 405);
}

#[test]
fn the_commands_can_be_moved() {
    let (_server, admin) = with_admin(Cores::OneThread, "admin.commandURL=/zk/admin");
    assert_eq!(admin.get("/zk/admin/ruok").json()["command"], "ruok");
    assert_eq!(admin.get("/commands/ruok").status, 404);
    assert_mentions(&admin.get("/").text(), &["href=\"./zk/admin\""]);
}

#[test]
fn a_member_is_alive_at_once_and_ready_only_with_a_quorum() {
    let mut cluster = Cluster::prepare(Cores::OneThread, &["participant"; 3], "");
    let admin = open_admin_port(&mut cluster[0]);
    cluster[0].launch();
    wait_until("imok", || cluster[0].ask("ruok") == "imok");
    assert_eq!(["/livez", "/readyz"].map(|path| admin.get(path).status), [200, 503]);
    let ruok = admin.get("/commands/ruok");
    assert_eq!(ruok.status, 200);
    assert_mentions(&ruok.text(), &["\"error\" : \"This ZooKeeper instance is not currently"]);
    assert_eq!(admin.get("/commands/zabstate").json()["zabstate"], "election");
    assert_eq!(admin.send("GET /commands/snapshot", "Authorization: ip", b"").status, 503);
    assert_mentions(&admin.get("/metrics").text(), &["\nzabra_serving 0\n"]);

    cluster.start();
    assert_eq!(admin.get("/readyz").status, 200);
}

#[test]
fn the_leader_shows_how_far_a_frozen_follower_is_behind() {
    let (cluster, admins) = http::ensemble_with_admin("");
    let (leader, [frozen, _]) = cluster.roles();
    let mut client = cluster[leader].connect();
    let lag = || admins[leader].metric(&format!("zabra_replica_lag{{member=\"{}\"}}", frozen + 1));
    wait_until("no lag", || lag() == 0.0);
    cluster[frozen].freeze();
    (0..7).for_each(|_| _ = client.call(set("/", b"")).ok());
    assert_eq!(lag(), 7.0);
    assert_eq!(admins[leader].get("/status.json").json()["members"][frozen]["lag"], 7);
    cluster[frozen].thaw();
    wait_until("no lag", || lag() == 0.0);
}

#[test]
fn the_metrics_port_counts_what_clients_do_and_takes_no_commands() {
    let mut server = Server::prepare(Cores::Four, PROMETHEUS);
    let metrics = Site(server.ports.address(9));
    server.configure(&format!("metricsProvider.httpPort={}", metrics.0.port()));
    server.start();
    let before = metrics.metric("commit_count");
    for mut client in server.connect_four() {
        client.call(create_sequential("/a\"b\\c{}")).ok();
        (0..3).for_each(|_| _ = client.call(get("/zookeeper")).ok());
    }
    assert_eq!(metrics.metric("commit_count") - before, 8.0);
    assert_eq!(metrics.metric("readlatency_count"), 12.0);
    assert_eq!(metrics.metric("read_per_namespace_count{key=\"zookeeper\"}"), 12.0);
    assert!(metrics.metric("zabra_flush_time_us{quantile=\"0.99\"}") > 0.0);
    assert!(metrics.metric("zabra_thread_cpu_seconds_total{thread=\"connections-3\"}") >= 0.0);
    assert_mentions(&server.ask("mntr"), &["\nzk_readlatency_count\t12.0\n"]);
    let statuses = ["/readyz", "/", "/commands/dump"].map(|path| metrics.get(path).status);
    assert_eq!(statuses, [200, 404, 404]);
}

#[test]
fn slow_flushes_are_counted_and_logged() {
    let slow_disk = "testing.flushDelayUs=3000\nfsync.warningthresholdms=2";
    let (server, admin) = with_admin(Cores::OneThread, slow_disk);
    server.connect();
    let stats = admin.get("/commands/srvr").json();
    assert!(stats["server_stats"]["fsync_threshold_exceed_count"].as_u64() > Some(0));
    wait_until("a warning", || server.output().contains("a flush took"));
}

#[test]
fn silent_and_slow_clients_hold_up_nobody_and_are_bounded() {
    let (server, admin) = with_admin(Cores::OneThread, "admin.idleTimeout=600000");
    let loiterers = (0..200).map(|number| {
        let mut wire = Wire::open(admin.0).unwrap();
        _ = wire.write(&b"GET / HTTP/1.1\r\nHost:"[..number % 20]);
        wire
    });
    let mut loiterers: Vec<Wire> = loiterers.collect();
    assert_eq!(admin.get("/readyz").status, 200);
    _ = loiterers[0].socket().read(&mut [0]);
    assert!(!loiterers[0].is_quiet(), "the oldest has made room");
    assert!(loiterers.pop().unwrap().is_quiet(), "the newest may stay");
    let threads = format!("/proc/{}/task", server.pid().as_raw_nonzero());
    wait_until("few threads", || std::fs::read_dir(&threads).unwrap().count() < 100);
    server.connect().call(create("/a", b"")).ok();
}

#[test]
fn an_idle_or_garbled_connection_is_closed() {
    let (_server, admin) = with_admin(Cores::OneThread, "admin.idleTimeout=200");
    let said = |request: &[u8]| {
        let mut socket = TcpStream::connect(admin.0).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(request).unwrap();
        std::io::read_to_string(socket).unwrap()
    };
    assert_eq!(said(b"GET / HT"), "");
    assert!(said(b"\x16\x03\x01 hello").starts_with("HTTP/1.1 400"));
    assert!(said(&[b'G'; 100_000]).starts_with("HTTP/1.1 431"));
}

#[test]
fn a_chosen_port_that_is_taken_stops_the_start() {
    let mut server = Server::prepare(Cores::OneThread, "");
    let admin = open_admin_port(&mut server);
    let _holder = TcpListener::bind(admin.0).unwrap();
    assert_mentions(&server.refused_start().1, &[&admin.0.to_string(), "admin.serverPort"]);
}
