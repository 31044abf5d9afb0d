//! Replies, watches, and what replicas make of the same writes.

use zabra_proto::{CreateMode, ErrorCode, EventType};
use zabra_sim::{Call, Habit, Op, Shape, Verdict};
use zabra_zab::{Fault, Mode, Payload};

use crate::*;

#[test]
fn the_leader_fixes_identities_and_replicas_only_apply_them() {
    story(THREE, |cluster| {
        let (a, [b, c]) = cluster.elect();
        let client = cluster.connect_to(b);
        cluster.log_in(client, "ann:secret");
        let (path, mode) = ("/own".into(), CreateMode::Persistent);
        cluster.write(client, Op::Create { path, data: "".into(), mode, private: true });
        cluster.run_until_stable();

        let acl_at = |cluster: &Cluster, id| {
            cluster.replica(id).unwrap().state().head().node(b"/own").unwrap().acl().to_vec()
        };
        let acl = acl_at(cluster, a);
        assert!(String::from_utf8_lossy(&acl).contains("ann:"));
        cluster.finish();
        assert!([a, b, c].into_iter().all(|id| acl_at(cluster, id) == acl), "after a replay too");
    });
}

/// Makes one member hold `evil` where the others hold `good`, without anyone noticing yet.
fn corrupt(cluster: &mut Cluster, leader: MemberId, victim: MemberId) {
    let client = cluster.connect_to(leader);
    cluster.expect_corruption(victim);
    cluster.intercept(leader, victim, |body| {
        if let Body::Propose { txns: Payload(txns), digest, .. } = body
            && let Some(at) = txns.windows(4).position(|bytes| bytes == b"good")
        {
            (*txns, *digest) = ([&txns[..at], b"evil", &txns[at + 4..]].concat().into(), 0);
        }
        Verdict::Pass
    });
    cluster.write(client, Op::create("/w", b"good"));
    cluster.run_until_stable();
    assert_eq!(cluster.data_at(victim, "/w").unwrap(), b"evil");
}

#[test]
fn a_follower_that_has_diverged_stops_and_says_so() {
    story(THREE, |cluster| {
        let (a, [b, _]) = cluster.elect();
        corrupt(cluster, a, b);
        cluster.connect_to(a);
        cluster.run_until(|cluster| !cluster.is_running(b));
        assert!(matches!(cluster.fault(b), Some(Fault::Diverged(_))));
        assert_eq!(cluster.mode(a), Mode::Leader);
        cluster.wipe(b);
    });
}

#[test]
fn a_leader_that_has_diverged_stops_and_the_majority_goes_on() {
    story(THREE, |cluster| {
        pass_lead_to(cluster, 1);
        corrupt(cluster, 1, 3);
        cluster.run_for(A_MOMENT);
        // Of equal histories, the highest member's wins.
        cluster.kill(1);
        cluster.run_until(|cluster| cluster.learners(3) == 1);
        cluster.start(1);
        cluster.run_until(|cluster| !cluster.is_running(3));
        assert!(matches!(cluster.fault(3), Some(Fault::Diverged(_))));

        let leader = cluster.run_until_stable();
        assert_eq!(cluster.data_at(leader, "/w").unwrap(), b"good");
        cluster.wipe(3);
    });
}

#[test]
fn pipelined_reads_see_the_writes_before_them_and_none_after() {
    story(THREE, |cluster| {
        let (a, [b, _]) = cluster.elect();
        for member in [a, b, b] {
            let neighbour = cluster.connect_to(member);
            cluster.set_habit(neighbour, Habit::Busy(Duration::from_millis(1)));
        }
        let client = cluster.connect_to(b);
        cluster.write(client, Op::create("/w", b""));
        let calls = (0..50).flat_map(|n| [Op::set("/w", &[n]).into(), Call::get("/w")]);
        for (pair, n) in cluster.send_all(client, calls).chunks(2).zip(0..) {
            assert_eq!(data(cluster, client, pair[1]), [n]);
        }
    });
}

#[test]
fn a_lone_write_waits_for_no_timer_and_no_other_traffic() {
    story(
        Shape { network_delay: Duration::ZERO, disk_delay: Duration::ZERO, ..THREE },
        |cluster| {
            let (a, [b, _]) = cluster.elect();
            for client in [cluster.connect_to(a), cluster.connect_to(b)] {
                let start = cluster.now();
                fill(cluster, client, 20);
                // One heartbeat, the shortest of the periodic wake-ups, takes longer than all of them.
                assert!(cluster.now() - start < zabra_sim::LEADER_TIMEOUT / 8);
            }
        },
    );
}

#[test]
fn each_change_missed_while_away_fires_once_and_other_watches_stay_armed() {
    story(THREE, |cluster| {
        let (a, [b, c]) = cluster.elect();
        let (watcher, writer, owner) =
            (cluster.connect_to(b), cluster.connect_to(a), cluster.connect_to(a));
        for path in ["/changed", "/parent", "/quiet"] {
            cluster.write(writer, Op::create(path, b""));
        }
        cluster.write(owner, Op::ephemeral("/parent/owned"));
        cluster.call(watcher, Call::Sync);
        for path in ["/changed", "/parent/owned", "/quiet", "/born", "/unborn"] {
            cluster.call(watcher, Call::Exists { path: path.into(), watch: true });
        }
        cluster.call(watcher, Call::Children { path: "/parent".into(), watch: true });
        cluster.disconnect(watcher);

        cluster.write(writer, Op::set("/changed", b"once"));
        cluster.write(writer, Op::set("/changed", b"twice"));
        cluster.write(writer, Op::create("/born", b""));
        cluster.write(owner, Call::CloseSession);
        cluster.power_cycle(c);
        cluster.run_until_stable();

        assert!(cluster.move_to(watcher, c));
        cluster.call(watcher, Call::Ping);
        let missed = [
            (EventType::DataChanged, "/changed"),
            (EventType::Deleted, "/parent/owned"),
            (EventType::Created, "/born"),
            (EventType::ChildrenChanged, "/parent"),
        ];
        assert_eq!(cluster.events(watcher), missed);

        for op in [Op::delete("/changed"), Op::delete("/quiet"), Op::create("/unborn", b"")] {
            cluster.write(watcher, op);
        }
        let later = [(EventType::Deleted, "/quiet"), (EventType::Created, "/unborn")];
        assert_eq!(cluster.events(watcher)[missed.len()..], later);
    });
}

#[test]
fn a_sync_is_not_released_by_an_answer_from_before_a_restart() {
    story(THREE, |cluster| {
        let (a, [b, c]) = cluster.elect();
        let restart = |cluster: &mut Cluster| {
            cluster.kill(b);
            cluster.start(b);
            cluster.run_until_stable();
            cluster.connect_to(b)
        };
        let client = restart(cluster);
        (0..10).for_each(|_| _ = cluster.call(client, Call::Sync));
        for follower in [b, c] {
            cluster.hold(follower, a, |body| matches!(body, Body::Pong { .. }));
        }
        cluster.send(client, Call::Sync);
        cluster.run_for(A_MOMENT / 2);

        let (client, writer) = (restart(cluster), cluster.connect_to(a));
        cluster.hold(a, b, is_proposal);
        cluster.write(writer, Op::create("/w", b"new"));
        let read = sync_and_get(cluster, client, "/w");
        cluster.run_for(A_MOMENT / 2);
        cluster.reconnect(a, c);
        cluster.run_for(A_MOMENT / 2);
        cluster.reconnect(a, b);
        assert_eq!(data(cluster, client, read), b"new");
    });
}

#[test]
fn a_sync_sees_a_write_that_a_follower_has_answered_ahead_of_the_leader() {
    story(THREE, |cluster| {
        let (a, [b, c]) = cluster.elect();
        let (reader, writer) = (cluster.connect_to(a), cluster.connect_to(b));
        cluster.run_for(A_MOMENT);
        for follower in [b, c] {
            cluster.hold(follower, a, |body| matches!(body, Body::Ack { .. }));
        }
        let zxid = cluster.write(writer, Op::create("/w", b"new"));
        assert!(cluster.replica(a).unwrap().state().committed() < zxid);

        let read = sync_and_get(cluster, reader, "/w");
        cluster.run_for(A_MOMENT);
        cluster.rejoin(a);
        assert_eq!(data(cluster, reader, read), b"new");
    });
}

#[test]
fn a_request_that_does_not_decode_fails_alone() {
    story(THREE, |cluster| {
        let (a, [b, _]) = cluster.elect();
        let (careless, neighbour) = (cluster.connect_to(b), cluster.connect_to(a));
        let calls = [Op::create("/1", b"").into(), Call::Malformed, Op::create("/2", b"").into()];
        let tickets = cluster.send_all(careless, calls).into_iter();
        let errors: Vec<_> =
            tickets.map(|one| cluster.wait(careless, one).unwrap().body.err()).collect();
        assert_eq!(errors, [None, Some(ErrorCode::MarshallingError), None]);
        cluster.write(neighbour, Op::create("/3", b""));
    });
}
