//! A greedy or slow client gets bounded resources, and the others do not notice.

use std::io::Write;
use std::time::Duration;

use zabra_proto::Read;

use crate::harness::*;

on_both_layouts! {
    the_outstanding_limit_fails_no_request,
    the_outstanding_limit_stops_reading_and_spares_idle_connections,
    connections_from_one_address_are_limited,
    a_slow_reader_of_large_values_costs_little_memory,
    unfinished_frames_cost_only_what_has_arrived,
}

/// Resident memory that is not backed by a file.
fn megabytes_held(server: &Server) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid().as_raw_pid()));
    let line = status.as_ref().unwrap().lines().find_map(|line| line.strip_prefix("RssAnon:"));
    line.unwrap().trim_end_matches("kB").trim().parse::<usize>().unwrap() / 1024
}

fn the_outstanding_limit_fails_no_request(cores: Cores) {
    let server = Server::standalone(cores, "globalOutstandingLimit=3");
    let work = |(path, mut client): (&str, Client), _: &_| {
        let mut ledger = Ledger::create(&mut client, path);
        ledger.append(&mut client, 300);
        ledger.audit(&mut client);
    };
    alongside(["/a", "/b", "/c", "/d"].into_iter().zip(server.connect_four()), work, |_| {});
}

fn the_outstanding_limit_stops_reading_and_spares_idle_connections(cores: Cores) {
    let cluster = Cluster::of_three(cores, "globalOutstandingLimit=10");
    let (leader, followers) = cluster.roles();
    let (mut greedy, mut idle) = (cluster[leader].connect(), cluster[leader].connect_four());
    // With no quorum, every write that the leader takes in stays outstanding.
    followers.iter().for_each(|&follower| cluster[follower].freeze());

    let Call(request) = set("/", &[0; 16 * 1024]).into();
    let mut socket = greedy.wire.socket();
    socket.set_write_timeout(Some(Duration::from_millis(300))).unwrap();
    let whole = |_: &usize| socket.write(&request).is_ok_and(|count| count == request.len());
    let sent = (0..4000).take_while(whole).count();
    assert!(sent < 4000, "the server never stopped reading");
    let outstanding: usize = cluster[leader].srvr("Outstanding").unwrap().parse().unwrap();
    assert!((1..50).contains(&outstanding), "{outstanding} of {sent} are outstanding");
    idle.iter_mut().for_each(|client| assert_eq!(client.call(get("/")).stat().version, 0));

    followers.iter().for_each(|&follower| cluster[follower].thaw());
    (0..sent).for_each(|_| _ = greedy.wire.read_frame().unwrap());
    assert_eq!(idle[0].call(get("/")).stat().version as usize, sent);
}

fn connections_from_one_address_are_limited(cores: Cores) {
    let server = Server::standalone(cores, "maxClientCnxns=4");
    let mut clients = Vec::from(server.connect_four());
    for _ in 0..8 {
        assert!(Client::connect(server.address, Session::NEW).is_err());
    }
    clients.iter_mut().for_each(|client| _ = client.call(Read::Ping).ok());

    // Neither the refused connections nor a closed one may go on counting.
    clients.pop();
    clients.push(server.connect());
    assert!(Client::connect(server.address, Session::NEW).is_err());
}

fn a_slow_reader_of_large_values_costs_little_memory(cores: Cores) {
    const READS: usize = 300;
    let server = Server::standalone(cores, "");
    let (mut slow, mut others) = (server.connect(), server.connect_four());
    slow.call(create("/large", &vec![0; 1_000_000])).ok();
    let before = megabytes_held(&server);

    (0..READS).for_each(|_| _ = slow.send(get("/large")));
    slow.flush().unwrap();
    for version in 1..=8 {
        others[version % 4].call(set("/large", &vec![version as u8; 1_000_000])).ok();
    }
    let growth = megabytes_held(&server).saturating_sub(before);
    assert!(growth < READS / 3, "it grew by {growth} MB");

    for _ in 0..READS {
        let reply = slow.reply();
        assert!(reply.data() == vec![reply.stat().version as u8; 1_000_000], "a torn value");
    }
}

fn unfinished_frames_cost_only_what_has_arrived(cores: Cores) {
    const FRAMES: usize = 150;
    let server = Server::standalone(cores, "");
    let Call(request) = set("/", &vec![0; 1_000_000]).into();
    let before = megabytes_held(&server);
    let mut clients: Vec<Client> = (0..FRAMES).map(|_| server.connect()).collect();
    clients.iter_mut().for_each(|client| client.wire.write(&request[..100]).unwrap());

    server.connect_four().iter_mut().for_each(|client| _ = client.call(set("/", b"")).ok());
    let growth = megabytes_held(&server).saturating_sub(before);
    assert!(growth < FRAMES / 3, "it grew by {growth} MB");
    clients[0].wire.write(&request[100..]).unwrap();
    clients[0].wire.read_frame().unwrap();
    assert_eq!(clients[0].call(exists("/")).stat().data_length, 1_000_000);
}
