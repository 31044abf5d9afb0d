//! Losing the leader, or everyone.

use zabra_proto::{ErrorCode, Read};

use crate::harness::*;

on_both_layouts! {
    clients_of_survivors_do_not_notice_a_killed_leader,
    clients_of_survivors_do_not_notice_a_stopped_leader,
    killing_every_member_loses_no_acknowledged_write,
}

fn clients_of_survivors_do_not_notice_a_killed_leader(cores: Cores) {
    lose_leaders_under_load(cores, Server::kill);
}

fn clients_of_survivors_do_not_notice_a_stopped_leader(cores: Cores) {
    lose_leaders_under_load(cores, Server::stop);
}

/// Each client has its own parent, so its nth create must get the sequence number n.
fn lose_leaders_under_load(cores: Cores, end: fn(&mut Server)) {
    let mut cluster = Cluster::of_three(cores, "");
    for round in 0..3 {
        let (leader, followers) = cluster.roles();
        let clients =
            [0, 1, 2, 3].map(|n| (format!("/{round}-{n}"), cluster[followers[n % 2]].connect()));
        let write = |(parent, mut client): (String, Client), worker: &Worker| {
            client.call(create(&parent, b"")).ok();
            client.call(create_ephemeral(&format!("{parent}-alive"))).ok();
            client.call(get_and_watch(&parent)).ok();
            let (prefix, mut count) = (format!("{parent}/"), 0);
            let creates = worker.rounds().map(|_| create_sequential(&prefix).into());
            let check = |n, reply: Reply| {
                assert_eq!(reply.text(), format!("{prefix}{n:010}"));
                count += 1;
                worker.step();
            };
            client.pipeline(creates, check).expect("the connection should outlive the leader");

            let reply = client.call(set(&parent, b""));
            assert_eq!(reply.stat().num_children, count);
            assert_eq!(reply.events, [format!("DataChanged {parent}")]);
            assert!(client.sees(&format!("{parent}-alive")));
        };
        alongside(clients, write, |load| {
            load.wait_for_steps(200);
            end(&mut cluster[leader]);
            load.wait_for_steps(300);
        });
        cluster[leader].start();
    }
    let parents = ["/0-0", "/0-1", "/1-2", "/2-3"];
    let stats =
        [0, 1, 2].map(|index| cluster[index].connect().call(get_together(&parents)).stats());
    assert!(stats[0] == stats[1] && stats[1] == stats[2], "{stats:?}");
}

fn killing_every_member_loses_no_acknowledged_write(cores: Cores) {
    let mut cluster = Cluster::of_three(cores, "snapCount=1000");
    let mut owner = cluster[0].connect();
    owner.call(create_ephemeral("/ephemeral")).ok();
    let mut ledgers = ["/a", "/b", "/c"].map(|path| Ledger::create(&mut owner, path));
    for round in 0..3 {
        let (leader, followers) = cluster.roles();
        let writers = ledgers.iter_mut().zip([0, 1, 2].map(|index| cluster[index].connect()));
        let write = |(ledger, mut client): (&mut Ledger, Client), worker: &Worker| {
            _ = ledger.append_as(&mut client, worker);
        };
        alongside(writers, write, |load| {
            load.wait_for_steps(300);
            cluster.members.iter().for_each(Server::freeze);
            cluster.members.iter_mut().for_each(Server::kill);
        });

        // Any majority holds every acknowledged write, even without the old leader.
        followers.iter().for_each(|&follower| cluster[follower].launch());
        cluster.leader_among(&followers);
        owner = cluster[followers[round % 2]].resume(owner.session).expect("the session lives");
        ledgers.iter_mut().for_each(|ledger| ledger.audit(&mut owner));
        assert!(owner.sees("/ephemeral"));
        cluster[leader].start();
        ledgers.iter_mut().for_each(|ledger| ledger.audit(&mut cluster[leader].connect()));
    }
}

#[test]
fn a_write_that_only_the_old_leader_logged_is_never_seen() {
    let mut cluster = Cluster::of_three(Cores::OneThread, "");
    let (leader, followers) = cluster.roles();
    let mut client = cluster[leader].connect();
    followers.iter().for_each(|&follower| cluster[follower].freeze());
    client.send(create("/orphan", b"")).flush().unwrap();
    wait_until("the leader to log it", || cluster[leader].has_logged("/orphan"));
    cluster.members.iter_mut().for_each(Server::kill);

    followers.iter().for_each(|&follower| cluster[follower].launch());
    cluster[cluster.leader_among(&followers)].connect().call(create("/later", b"")).ok();
    for _ in 0..2 {
        cluster[leader].start();
        assert_eq!(cluster[leader].connect().call(list("/")).children(), ["later", "zookeeper"]);
        cluster[leader].kill();
    }
}

#[test]
fn a_frozen_leader_gives_no_stale_read_after_a_sync() {
    let cluster = Cluster::of_three(Cores::OneThread, "leaderTimeoutMs=1000");
    let (leader, followers) = cluster.roles();
    let mut stranded = cluster[leader].connect();
    stranded.call(create("/node", b"old")).ok();
    cluster[leader].freeze();
    cluster[cluster.leader_among(&followers)].connect().call(set("/node", b"new")).ok();

    stranded.send(sync()).send(get("/node")).flush().unwrap();
    cluster[leader].thaw();
    // It may close the connection instead of answering.
    if let (Ok(synced), Ok(read)) = (stranded.try_reply(), stranded.try_reply()) {
        synced.ok();
        assert_eq!(read.text(), "new");
    }
    assert_eq!(cluster[leader].resume(stranded.session).unwrap().call(get("/node")).text(), "new");
}

#[test]
fn the_next_leader_expires_the_sessions_of_a_dead_one() {
    let mut cluster = Cluster::of_three(Cores::OneThread, "");
    let (leader, [follower, _]) = cluster.roles();
    let mut watcher = cluster[follower].connect();
    let mut owner = cluster[leader].resume(Session { timeout_ms: 2000, ..Session::NEW }).unwrap();
    owner.call(create_ephemeral("/lock")).ok();
    watcher.call(sync()).ok();
    watcher.call(get_and_watch("/lock")).ok();
    cluster[leader].kill();

    assert_eq!(wait_for("the expiry", || watcher.call(Read::Ping).events.pop()), "Deleted /lock");
    assert_eq!(watcher.call(get("/lock")).error, Some(ErrorCode::NoNode));
    assert!(cluster[follower].resume(owner.session).is_none());
}

#[test]
fn a_member_without_a_quorum_lets_its_clients_go_and_recovers() {
    let mut cluster = Cluster::of_three(Cores::OneThread, "");
    let (leader, followers) = cluster.roles();
    let mut client = cluster[leader].resume(Session { timeout_ms: 6000, ..Session::NEW }).unwrap();
    client.call(create_ephemeral("/mine")).ok();
    followers.iter().for_each(|&follower| cluster[follower].kill());
    assert!(client.send(set("/mine", b"")).try_reply().is_err());
    assert_eq!(cluster[leader].mode(), None);

    cluster[followers[0]].start();
    let mut client = cluster[leader].resume(client.session).expect("no leader, no expiry");
    client.call(set("/mine", b"")).ok();
}

#[test]
fn the_zxid_counter_rolls_over_under_load_unnoticed() {
    let config = "testing.zxidsPerEpoch=500";
    let (cluster, alone) =
        (Cluster::of_three(Cores::Four, config), Server::standalone(Cores::OneThread, config));
    let clients = cluster.members.iter().chain([&alone]).map(Server::connect);
    let write = |(path, mut client): (&str, Client), _: &_| {
        let mut ledger = Ledger::create(&mut client, path);
        ledger.append(&mut client, 2000);
        ledger.audit(&mut client);
        assert!(client.session.last_zxid.epoch() > 4, "{}", client.session.last_zxid);
    };
    alongside(["/a", "/b", "/c", "/d"].into_iter().zip(clients), write, |_| {});
}
