//! Who and what may turn up on the ports between members.

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};

use zabra_proto::jute::Put;

use crate::harness::*;

/// No resolver is ever asked about a name with an empty label.
const UNRESOLVABLE: &str = "no..such..host";

/// What one member says first to another.
pub fn greeting(from: u32, to: u32) -> Vec<u8> {
    Vec::new().put(*b"ZABRAZAB").put(1u32).put(from).put(to).put(fastrand::u64(..)).clone()
}

#[test]
fn garbage_and_silence_on_the_peer_ports_delay_nothing() {
    let mut cluster = Cluster::of_three(Cores::OneThread, "");
    let (leader, followers) = cluster.roles();
    let mut client = cluster[followers[0]].connect();
    let epoch = client.call(set("/", b"")).stat().mzxid.epoch();

    let mut random = fastrand::Rng::with_seed(2);
    let noise: Vec<u8> = (0..4096).map(|_| random.u8(..)).collect();
    let handshake = handshake_frame(Session::NEW.request());
    let garbage =
        [&b"GET / HTTP/1.1\r\n\r\n"[..], &[0xff; 64], &[0x7f; 64], &[0; 64], &noise, &handshake];
    let mut silent = Vec::new();
    for address in (0..3).flat_map(|index| cluster.peer_addresses(index)) {
        for bytes in garbage {
            let mut wire = Wire::open(address).unwrap();
            // It may be closed with a reset; what matters is that it is closed.
            _ = wire.write(bytes).and_then(|()| wire.read_to_end());
        }
        silent.extend((0..20).map(|_| Wire::open(address).unwrap()));
    }
    assert_eq!(client.call(set("/", b"")).stat().mzxid.epoch(), epoch, "a needless election");

    cluster[leader].kill();
    client.call(create("/after", b"")).ok();
    cluster[leader].start();
    assert!(cluster[leader].connect().sees("/after"));
}

#[test]
fn a_member_whose_name_does_not_resolve_holds_nobody_up() {
    let mut cluster = Cluster::of_three(Cores::OneThread, "");
    cluster[0].connect().call(create("/node", b"")).ok();
    let line = cluster.server_line(0, UNRESOLVABLE, "participant");
    for member in &mut cluster.members {
        member.kill();
        member.configure(&line);
    }
    cluster.members.iter_mut().for_each(Server::launch);

    cluster[cluster.leader_among(&[1, 2])].connect().call(set("/node", b"")).ok();
    // The name may yet appear, so its owner says what is wrong and keeps trying.
    wait_until("a message", || cluster[0].output().contains(UNRESOLVABLE));
    wait_until("imok", || cluster[0].ask("ruok") == "imok");
    cluster[0].stop();
}

#[test]
fn peer_ports_listen_on_every_address_only_when_told_to() {
    for everywhere in [false, true] {
        let config = format!("quorumListenOnAllIPs={everywhere}");
        let cluster = Cluster::of_three(Cores::OneThread, &config);
        for address in cluster.peer_addresses(cluster.roles().0) {
            let other_address = SocketAddr::from(([127, 0, 0, 2], address.port()));
            assert_eq!(TcpStream::connect(other_address).is_ok(), everywhere);
        }
    }
}

#[test]
fn data_of_another_ensemble_is_neither_used_nor_overwritten() {
    let mut ours = Cluster::of_three(Cores::OneThread, "");
    let mut theirs = Cluster::of_three(Cores::OneThread, "");
    let mut our_client = ours[0].connect();
    let mut our_ledger = Ledger::create(&mut our_client, "/ours");
    // The longer history, which would win an election.
    let mut their_client = theirs[2].connect();
    let mut their_ledger = Ledger::create(&mut their_client, "/theirs");
    their_ledger.append(&mut their_client, 500);
    theirs.members.iter_mut().for_each(Server::stop);
    ours.members.iter_mut().for_each(Server::stop);
    let swap_disks = |ours: &Server, theirs: &Server| {
        for dir in ["data", "log"] {
            fs::rename(ours.path(dir), ours.path("aside")).unwrap();
            fs::rename(theirs.path(dir), ours.path(dir)).unwrap();
            fs::rename(ours.path("aside"), theirs.path(dir)).unwrap();
        }
    };
    swap_disks(&ours[2], &theirs[2]);

    ours.members.iter_mut().for_each(Server::launch);
    let mut client = ours[ours.leader_among(&[0, 1])].connect();
    our_ledger.append(&mut client, 100);
    wait_until("the refusal", || ours[2].output().contains("another ensemble"));
    assert_stays("out of service", || ours[2].mode().is_none());
    our_ledger.audit(&mut client);
    assert!(!client.sees("/theirs") && !ours[2].has_logged("/ours"));

    if ours[2].exit_status().is_none() {
        ours[2].kill();
    }
    swap_disks(&ours[2], &theirs[2]);
    [1, 2].into_iter().for_each(|index| theirs[index].launch());
    theirs.leader_among(&[1, 2]);
    their_ledger.audit(&mut theirs[2].connect());
}

#[test]
fn a_server_that_is_not_a_member_is_kept_out() {
    let mut cluster = Cluster::prepare(Cores::OneThread, &["participant"; 3], "");
    cluster.start();
    let mut client = cluster[0].connect();
    client.call(create("/secret", b"")).ok();

    cluster.members.push(Server::prepare(Cores::OneThread, ""));
    cluster.write_myid(3);
    let lines = [0, 1, 2, 3].map(|index| cluster.server_line(index, "127.0.0.1", "participant"));
    cluster[3].configure(&lines.join("\n"));
    cluster[3].launch();
    wait_until("imok", || cluster[3].ask("ruok") == "imok");
    assert_stays("out of service", || cluster[3].mode().is_none());
    assert!(!cluster[3].has_logged("/secret"));
    client.call(set("/secret", b"")).ok();
}

#[test]
fn members_that_list_themselves_as_the_wildcard_outlast_a_restart_of_the_lowest_id() {
    // Reconfiguration spreads the first leader's own line to the others.
    ["", "reconfigEnabled=true"].into_iter().for_each(restart_members_of_wildcards);
}

fn restart_members_of_wildcards(config: &str) {
    let mut cluster = Cluster::prepare(Cores::OneThread, &["participant"; 3], config);
    for index in 0..3 {
        let line = cluster.server_line(index, "0.0.0.0", "participant");
        cluster[index].configure(&line);
    }
    cluster.start();
    cluster[0].connect().call(create("/before", b"")).ok();

    cluster[0].kill();
    cluster[cluster.leader_among(&[1, 2])].connect().call(create("/meanwhile", b"")).ok();
    cluster[0].start();
    assert!(cluster[0].connect().sees("/meanwhile"));

    // Each of the others in turn can make a quorum only with the one that came back.
    for (gone, left) in [(1, 2), (2, 1)] {
        cluster[gone].kill();
        cluster.leader_among(&[0, left]);
        cluster[0].connect().call(set("/before", b"")).ok();
        cluster[gone].start();
    }
}

#[test]
fn members_with_several_addresses_listen_on_all_and_use_one_that_works() {
    let mut cluster =
        Cluster::prepare(Cores::OneThread, &["participant"; 2], "multiAddress.enabled=true");
    let mut mute = Vec::new();
    for index in 0..2 {
        let [quorum, election] = cluster.peer_addresses(index).map(|address| address.port());
        let line = |hosts: [u8; 2]| {
            let addresses = hosts.map(|host| format!("127.0.0.{host}:{quorum}:{election}"));
            format!("server.{}={}", index + 1, addresses.join("|"))
        };
        // The address that the other tries first takes the call and never answers.
        mute.push(TcpListener::bind(("127.0.0.2", quorum)).unwrap());
        cluster[index].configure(&line([1, 3]));
        cluster[1 - index].configure(&(line([2, 3]) + "\ncnxTimeout=500"));
    }
    cluster.start();
    cluster[0].connect().call(create("/node", b"")).ok();
    assert!(cluster.peer_addresses(0).iter().all(|first| TcpStream::connect(first).is_ok()));
}

#[test]
fn a_hierarchical_quorum_counts_groups_and_weights() {
    let groups = "group.1=1\ngroup.2=2\ngroup.3=3:4:5\nweight.3=3";
    let mut cluster = Cluster::prepare(Cores::OneThread, &["participant"; 5], groups);
    cluster.start();
    let mut ledger = Ledger::create(&mut cluster[0].connect(), "/ledger");

    // Two of five, who carry two groups.
    [1, 3, 4].into_iter().for_each(|index| cluster[index].kill());
    ledger.append(&mut cluster[cluster.leader_among(&[0, 2])].connect(), 10);

    // Three of five, who carry only one.
    [0, 2].into_iter().for_each(|index| cluster[index].kill());
    [1, 3, 4].into_iter().for_each(|index| cluster[index].launch());
    wait_until("imok", || [1, 3, 4].iter().all(|&index| cluster[index].ask("ruok") == "imok"));
    assert_stays("without a leader", || cluster[1].mode().is_none());
    cluster[2].start();
    ledger.audit(&mut cluster[1].connect());
}

#[test]
fn an_observer_is_served_by_a_follower_and_outlives_it() {
    let roles = ["participant", "participant", "participant", "observer"];
    let mut cluster = Cluster::prepare(Cores::OneThread, &roles, "");
    // The port is the same on every voter, so each needs an address of its own.
    let mut lines = format!("observerMasterPort={}", cluster[0].ports.address(3).port());
    for (index, role) in roles.iter().enumerate() {
        lines +=
            &format!("\n{}", cluster.server_line(index, &format!("127.0.0.{}", index + 1), role));
    }
    cluster.members.iter_mut().for_each(|member| member.configure(&lines));
    cluster.start();
    let mut client = cluster[3].connect();
    let mut ledger = Ledger::create(&mut client, "/ledger");
    client.call(create_ephemeral("/ephemeral")).ok();

    let serves = |server: &Server| server.ask("mntr").contains("zk_synced_observers\t1\n");
    for kills_leader in [false, true] {
        let (leader, followers) = cluster.roles();
        let master = wait_for("a master", || followers.into_iter().find(|&i| serves(&cluster[i])));
        assert!(!serves(&cluster[leader]));
        cluster[if kills_leader { leader } else { master }].kill();
        ledger.append(&mut client, 100);
        cluster.start();
    }
    ledger.audit(&mut client);
    assert!(client.sees("/ephemeral"));
}

#[test]
fn a_call_that_is_given_up_half_way_does_not_keep_its_caller_out() {
    let mut cluster = Cluster::prepare(Cores::OneThread, &["participant"; 2], "cnxTimeout=600000");
    cluster[1].launch();
    let mut wire = wait_for("the port", || Wire::open(cluster.peer_addresses(1)[0]).ok());
    wire.write(&greeting(1, 2)).unwrap();
    assert!(wire.socket().peek(&mut [0]).unwrap() > 0, "it was not answered");
    drop(wire);
    cluster.start();
}
