//! Sessions that close, expire and move.

use zabra_proto::ErrorCode;
use zabra_sim::{Call, Count, Habit, Op, SHORT_SESSION_TIMEOUT};

use crate::*;

fn is_submission(body: &Body) -> bool {
    matches!(body, Body::Submit { .. })
}

/// A client whose session is short, and owns `/lock`.
fn lock_holder(cluster: &mut Cluster, member: MemberId) -> ClientId {
    let client = cluster.add_client(SHORT_SESSION_TIMEOUT);
    assert!(cluster.move_to(client, member));
    cluster.write(client, Op::ephemeral("/lock"));
    client
}

#[test]
fn an_ephemeral_create_that_arrives_after_its_session_has_expired_fails() {
    for create in [Op::ephemeral("/late").into(), Call::Multi(vec![Op::ephemeral("/late")])] {
        story(THREE, |cluster| {
            let (a, [b, _]) = cluster.elect();
            let client = lock_holder(cluster, b);
            cluster.hold(b, a, is_submission);
            let late = cluster.send(client, create.clone());
            cluster.disconnect(client);
            cluster.run_until(|cluster| cluster.count(Count::Expiries) == 1);

            cluster.reconnect(a, b);
            cluster.run_until(|cluster| cluster.effect(late).is_some());
            assert_eq!(cluster.effect(late).unwrap().body, Err(ErrorCode::SessionExpired));
        });
    }
}

#[test]
fn a_write_of_a_local_session_outlasts_a_short_outage_and_not_a_long_one() {
    for (seconds, takes_effect) in [(1, true), (5, false)] {
        story(THREE, |cluster| {
            let (a, [b, _]) = cluster.elect();
            cluster.isolate(b);
            cluster.create_locally(b, "/zookeeper/late");
            cluster.run_for(Duration::from_secs(seconds));

            cluster.rejoin(b);
            cluster.run_until_stable();
            let client = cluster.connect_to(b);
            cluster.write(client, Op::create("/next", b""));
            assert_eq!(cluster.data_at(a, "/zookeeper/late").is_some(), takes_effect);
        });
    }
}

#[test]
fn no_replica_keeps_an_ephemeral_though_its_link_breaks_during_the_close() {
    sweep(THREE, 40, |cluster, steps| {
        let (a, [b, c]) = cluster.elect();
        let client = lock_holder(cluster, b);
        let last = Call::Multi(vec![Op::ephemeral("/last")]);
        let close = cluster.send_all(client, [last, Call::CloseSession])[1];
        cluster.run_events(steps);
        cluster.break_link(c, a);

        cluster.run_until(|cluster| cluster.effect(close).is_some());
        cluster.run_until_stable();
        assert_eq!([cluster.data_at(c, "/lock"), cluster.data_at(c, "/last")], [None, None]);
    });
}

/// The leader has decided that the session has expired, and nobody else knows.
fn expire_without_commit(cluster: &mut Cluster) -> (ClientId, MemberId, MemberId) {
    let (a, [b, c]) = cluster.elect();
    let client = lock_holder(cluster, a);
    cluster.run_until_stable();
    cluster.disconnect(client);
    [b, c].into_iter().for_each(|follower| cluster.hold(a, follower, is_proposal));
    cluster.run_until(|cluster| cluster.data_at(a, "/lock").is_none());

    cluster.dial(client, a);
    cluster.run_for(A_MOMENT);
    assert!(!cluster.was_told_expired(client) && !cluster.is_connected(client));
    (client, a, b)
}

#[test]
fn expired_is_said_only_once_the_ephemerals_are_gone_for_good() {
    story(THREE, |cluster| {
        let (client, a, b) = expire_without_commit(cluster);
        cluster.rejoin(a);
        cluster.run_until(|cluster| cluster.was_told_expired(client));

        cluster.kill(a);
        cluster.run_until_stable();
        assert!(cluster.move_to(client, b));
        cluster.write(client, Op::ephemeral("/lock"));
    });
}

#[test]
fn an_expiry_that_dies_with_its_leader_never_happened() {
    story(THREE, |cluster| {
        let (client, a, b) = expire_without_commit(cluster);
        cluster.kill(a);
        cluster.run_until_stable();
        assert!(cluster.move_to(client, b) && !cluster.was_told_expired(client));
        assert!(cluster.data_at(b, "/lock").is_some());
    });
}

#[test]
fn a_member_that_is_cut_off_drops_its_client_before_the_session_can_expire() {
    for cut_off in [Cluster::isolate, Cluster::stall_pipeline] {
        story(THREE, |cluster| {
            let (_, [b, _]) = cluster.elect();
            let client = lock_holder(cluster, b);
            cut_off(cluster, b);
            cluster.run_until(|cluster| !cluster.is_connected(client));
            assert_eq!(cluster.count(Count::Expiries), 0);
        });
    }
}

#[test]
fn a_report_that_comes_just_after_the_expiry_vouches_for_nothing() {
    story(THREE, |cluster| {
        let (a, [b, c]) = cluster.elect();
        let client = lock_holder(cluster, b);
        cluster.run_until_stable();
        cluster.set_habit(client, Habit::Silent);
        [b, c].into_iter().for_each(|follower| cluster.hold(a, follower, is_proposal));
        cluster.run_until(|cluster| cluster.data_at(a, "/lock").is_none());

        let ping = cluster.send(client, Call::Ping);
        cluster.run_for(3 * A_MOMENT);
        assert_eq!(cluster.reply(ping), None, "the session is about to end");
    });
}

#[test]
fn a_write_delayed_past_a_move_never_lands_on_a_newer_one() {
    story(THREE, |cluster| {
        let (a, [b, c]) = cluster.elect();
        let client = cluster.connect_to(b);
        cluster.write(client, Op::create("/w", b""));
        cluster.hold(b, a, is_submission);
        let delayed = cluster.send(client, Op::set("/w", b"old"));
        cluster.run_for(A_MOMENT);

        assert!(cluster.move_to(client, c));
        cluster.write(client, Op::set("/w", b"new"));
        cluster.reconnect(a, b);
        cluster.run_until(|cluster| cluster.effect(delayed).is_some());
        assert_eq!(cluster.effect(delayed).unwrap().body, Err(ErrorCode::SessionMoved));
        assert_eq!(cluster.data_at(a, "/w").unwrap(), b"new");
    });
}

#[test]
fn a_server_that_is_behind_turns_a_client_away_with_no_verdict() {
    story(THREE, |cluster| {
        let (a, [b, _]) = cluster.elect();
        cluster.hold(a, b, is_proposal);
        let client = cluster.connect_to(a);
        cluster.write(client, Op::create("/w", b""));
        assert!(!cluster.move_to(client, b) && !cluster.was_told_expired(client));
        assert!(cluster.move_to(client, a));
    });
}

#[test]
fn a_server_that_is_still_taking_in_a_snapshot_serves_nobody() {
    story(THREE.forgetful(), |cluster| {
        let (a, [b, _]) = cluster.elect();
        let client = cluster.connect_to(a);
        cluster.kill(b);
        fill(cluster, client, 40);
        cluster.hold(a, b, |body| matches!(body, Body::Snap { offset: 1.., .. }));
        cluster.start(b);
        assert!(!cluster.move_to(client, b) && !cluster.was_told_expired(client));
    });
}
