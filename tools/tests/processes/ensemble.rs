//! An ensemble at work: replication, roles, and members that fall behind.

use std::fs;

use zabra_proto::{ErrorCode, OpCode};

use crate::harness::*;

on_both_layouts! {
    writes_through_any_member_reach_all,
    sync_makes_a_read_on_any_member_current,
    a_session_moves_between_members,
    nothing_shows_before_a_quorum_has_it,
}

const WITH_OBSERVER: [&str; 4] = ["participant", "participant", "participant", "observer"];

#[test]
fn three_members_elect_one_leader_and_publish_their_config() {
    let cluster = Cluster::of_three(Cores::OneThread, "");
    let (leader, followers) = cluster.roles();
    assert_eq!(followers.map(|index| cluster[index].mode().unwrap()), ["follower"; 2]);
    wait_until("followers", || cluster[leader].metric("synced_followers") == Some("2".into()));

    let lines = [0, 1, 2].map(|index| cluster.server_line(index, "127.0.0.1", "participant"));
    for (member, id) in cluster.members.iter().zip(1..) {
        let mut client = member.connect();
        assert_eq!(client.session.id.0 >> 56, id);
        assert_eq!(client.call(get("/zookeeper/config")).text(), lines.join("\n") + "\nversion=0");
    }
}

fn writes_through_any_member_reach_all(cores: Cores) {
    let cluster = Cluster::of_three(cores, "");
    let mut clients = [0, 1, 2].map(|index| cluster[index].connect());
    let paths = ["/a", "/b", "/c"];
    let mut ledgers = paths.map(|path| Ledger::create(&mut clients[0], path));
    let write = |(ledger, client): (&mut Ledger, &mut Client), _: &_| ledger.append(client, 1000);
    alongside(ledgers.iter_mut().zip(&mut clients), write, |_| {});

    let stats = clients.map(|mut client| {
        ledgers.iter_mut().for_each(|ledger| ledger.audit(&mut client));
        client.call(get_together(&paths)).stats()
    });
    assert!(stats[0] == stats[1] && stats[1] == stats[2], "{stats:?}");
}

fn sync_makes_a_read_on_any_member_current(cores: Cores) {
    let cluster = Cluster::of_three(cores, "");
    let (leader, [near, far]) = cluster.roles();
    let (mut writer, mut reader) = (cluster[near].connect(), cluster[far].connect());
    for n in 0..50 {
        // The read is waiting when the member wakes, beside the write that it has missed.
        cluster[far].freeze();
        writer.call(set("/", &number(n))).ok();
        reader.send(sync()).send(get("/")).flush().unwrap();
        cluster[far].thaw();
        reader.reply().ok();
        assert_eq!(reader.reply().number(), n);
    }
    assert_eq!(cluster.roles().0, leader);
}

fn a_session_moves_between_members(cores: Cores) {
    let cluster = Cluster::of_three(cores, "");
    let mut old = cluster[0].connect();
    old.call(create_ephemeral("/mine")).ok();
    for (n, index) in [1, 2, 0, 2].into_iter().enumerate() {
        old.call(set("/mine", &number(n))).ok();
        let mut new = cluster[index].resume(old.session).unwrap();
        assert_eq!(new.call(get("/mine")).number(), n, "it must not see an older state");

        let stale = old.send(set("/mine", b"stale")).try_reply().map(|reply| reply.error);
        assert!(matches!(stale, Err(Closed) | Ok(Some(ErrorCode::SessionMoved))), "{stale:?}");
        new.call(sync()).ok();
        assert_eq!(new.call(get("/mine")).number(), n);
        old = new;
    }
    old.call(close_session()).ok();
    assert!(cluster.members.iter().all(|member| member.resume(old.session).is_none()));
    assert!(cluster.members.iter().all(|member| !member.connect().sees("/mine")));
}

fn nothing_shows_before_a_quorum_has_it(cores: Cores) {
    let mut cluster = Cluster::prepare(cores, &WITH_OBSERVER, "");
    cluster.start();
    let (leader, followers) = cluster.roles();
    let [mut writer, mut rival, mut reader, _] = cluster[leader].connect_four();
    let mut observing = cluster[3].connect();
    reader.call(get_and_watch("/")).ok();
    followers.iter().for_each(|&follower| cluster[follower].freeze());

    // Whichever is ordered second fails, and its error would give the first away.
    for client in [&mut writer, &mut rival] {
        client.send(set_if("/", b"new", 0)).flush().unwrap();
    }
    wait_until("both writes", || cluster[leader].srvr("Outstanding") == Some("2".into()));
    for _ in 0..200 {
        for client in [&mut reader, &mut observing] {
            let reply = client.call(get("/"));
            assert_eq!((reply.stat().version, reply.events), (0, vec![]));
        }
    }
    assert!(writer.wire.is_quiet() && rival.wire.is_quiet(), "answered without a quorum");

    cluster[followers[0]].thaw();
    let errors = [writer.reply().error, rival.reply().error];
    assert!(errors.contains(&None) && errors.contains(&Some(ErrorCode::BadVersion)), "{errors:?}");
    assert_eq!(reader.call(get("/")).events, ["DataChanged /"]);
}

#[test]
fn an_empty_create_fails_alone_on_any_member() {
    let cluster = Cluster::of_three(Cores::OneThread, "");
    for member in &cluster.members {
        let mut client = member.connect();
        let reply = client.call(raw(OpCode::Create as i32, b""));
        assert_eq!(reply.error, Some(ErrorCode::MarshallingError));
        client.call(set("/", b"")).ok();
    }
}

#[test]
fn a_member_that_was_down_catches_up_from_the_log() {
    let mut cluster = Cluster::of_three(Cores::OneThread, "");
    let (leader, [behind, _]) = cluster.roles();
    let mut client = cluster[leader].connect();
    let mut ledger = Ledger::create(&mut client, "/ledger");
    let snapshots = cluster[behind].snapshots();
    cluster[behind].kill();
    ledger.append(&mut client, 2000);

    let write = |(ledger, client): (&mut Ledger, &mut Client), worker: &Worker| {
        ledger.append_as(client, worker).unwrap();
    };
    alongside([(&mut ledger, &mut client)], write, |_| cluster[behind].start());
    ledger.audit(&mut cluster[behind].connect());
    assert_eq!(cluster[behind].snapshots(), snapshots, "the log should have been enough");
}

#[test]
fn a_member_behind_the_purged_log_catches_up_from_a_snapshot() {
    let mut cluster = Cluster::of_three(Cores::OneThread, "snapCount=100\npreAllocSize=256");
    let (leader, [behind, other]) = cluster.roles();
    let mut client = cluster[leader].connect();
    let mut ledger = Ledger::create(&mut client, "/ledger");
    client.call(create_ephemeral("/ephemeral")).ok();
    cluster[behind].kill();
    let needed = [leader, other].map(|index| cluster[index].segments()).concat();
    wait_until("the purge", || {
        ledger.append(&mut client, 100);
        client.call(set("/", &[0; 100_000])).ok();
        needed.iter().all(|segment| !segment.exists())
    });
    // A restart takes the history out of memory too.
    [leader, other].into_iter().for_each(|index| cluster[index].kill());

    // The second start shows that the snapshot reached the member's own disk.
    for _ in 0..2 {
        cluster.start();
        client = cluster[behind].resume(client.session).expect("sessions are in the snapshot");
        ledger.audit(&mut client);
        assert!(client.sees("/ephemeral"));
        ledger.append(&mut client, 10);
        cluster[behind].kill();
    }
}

#[test]
fn a_wiped_member_does_not_vote_a_write_away() {
    let mut cluster = Cluster::of_three(Cores::OneThread, "");
    let (leader, [wiped, behind]) = cluster.roles();
    cluster[behind].kill();
    cluster[leader].connect().call(create("/precious", b"")).ok();
    [leader, wiped].into_iter().for_each(|index| cluster[index].kill());
    ["data", "log"].iter().for_each(|dir| fs::remove_dir_all(cluster[wiped].path(dir)).unwrap());
    cluster.write_myid(wiped);

    [wiped, behind].into_iter().for_each(|index| cluster[index].launch());
    wait_until("both to listen", || {
        [wiped, behind].iter().all(|&i| cluster[i].ask("ruok") == "imok")
    });
    assert_stays("without a leader", || {
        [wiped, behind].iter().all(|&i| cluster[i].mode().is_none())
    });
    cluster.start();
    assert!(cluster.members.iter().all(|member| member.connect().sees("/precious")));
}

#[test]
fn an_observer_serves_clients_with_or_without_a_log() {
    for keeps_log in [true, false] {
        let config = format!("syncEnabled={keeps_log}");
        let mut cluster = Cluster::prepare(Cores::OneThread, &WITH_OBSERVER, &config);
        cluster.start();
        assert_eq!(cluster[3].mode().unwrap(), "observer");
        let mut client = cluster[3].connect();
        let mut ledger = Ledger::create(&mut client, "/ledger");
        ledger.append(&mut client, 500);
        ledger.audit(&mut cluster[0].connect());

        cluster[3].stop();
        assert_eq!(cluster[3].has_logged("/ledger"), keeps_log);
        ledger.append(&mut cluster[0].connect(), 100);
        cluster[3].start();
        client = cluster[3].resume(client.session).unwrap();
        ledger.audit(&mut client);

        let (leader, followers) = cluster.roles();
        cluster[leader].kill();
        ledger.append(&mut client, 100);
        ledger.audit(&mut cluster[cluster.leader_among(&followers)].connect());
    }
}

#[test]
fn a_leader_that_does_not_serve_turns_clients_away() {
    let cluster = Cluster::of_three(Cores::OneThread, "leaderServes=no");
    let (leader, followers) = cluster.roles();
    assert!(Client::connect(cluster[leader].address, Session::NEW).is_err());
    cluster[followers[0]].connect().call(create("/node", b"")).ok();
    assert!(cluster[followers[1]].connect().sees("/node"));
}
