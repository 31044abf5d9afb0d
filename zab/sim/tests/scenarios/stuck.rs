//! Members that are alive and make no progress.

use zabra_sim::{INIT_LIMIT, LEADER_TIMEOUT, Mishap, Op, SYNC_LIMIT, Shape, Verdict};
use zabra_zab::{Fault, Mode, Stance};

use crate::*;

#[test]
fn a_leader_whose_disk_hangs_steps_aside_though_its_heartbeats_go_on() {
    story(THREE, |cluster| {
        let (a, [b, _]) = cluster.elect();
        let client = cluster.connect_to(b);
        cluster.hang_disk(a);
        let start = cluster.now();
        cluster.write(client, Op::create("/w", b""));
        assert!(cluster.now() - start < SYNC_LIMIT + LEADER_TIMEOUT / 2);
        assert!(cluster.has_stance(a, Stance::Unfit));
    });
}

#[test]
fn a_leader_whose_pipeline_is_stuck_is_replaced_though_its_other_cores_go_on() {
    story(THREE, |cluster| {
        let (a, [b, _]) = cluster.elect();
        let client = cluster.connect_to(b);
        cluster.stall_pipeline(a);
        let start = cluster.now();
        cluster.write(client, Op::create("/w", b""));
        assert!(cluster.now() - start < 2 * LEADER_TIMEOUT);
    });
}

#[test]
fn a_leader_that_cannot_extend_its_log_exits() {
    story(THREE, |cluster| {
        let (a, [b, _]) = cluster.elect();
        let client = cluster.connect_to(b);
        cluster.trap_disk(a, 0, Mishap::Error);
        fill(cluster, client, 20);
        assert!(matches!(cluster.fault(a), Some(Fault::Store(_))) && cluster.has_stayed(client));
    });
}

#[test]
fn a_leader_whose_disk_is_full_hands_over_and_returns_when_there_is_room() {
    story(THREE, |cluster| {
        let (a, [b, _]) = cluster.elect();
        let client = cluster.connect_to(b);
        cluster.fill_disk(a);
        fill(cluster, client, 40);
        assert!(cluster.has_stance(a, Stance::Unfit) && cluster.has_stayed(client));

        cluster.mend_disk(a);
        cluster.run_until(|cluster| cluster.mode(a) == Mode::Follower);
    });
}

#[test]
fn a_round_that_lost_a_voter_is_finished_by_one_that_joins_later() {
    story(FIVE, |cluster| {
        let (a, [_, mute, late, wiped]) = cluster.elect();
        cluster.run_for(A_MOMENT);
        cluster.kill(late);
        cluster.kill(wiped);
        cluster.wipe(wiped);
        cluster.intercept(mute, a, |body| match body {
            Body::Pong { .. } => Verdict::Drop,
            _ => Verdict::Pass,
        });
        cluster.start(wiped);
        cluster.run_for(A_MOMENT);
        assert_eq!(cluster.mode(wiped), Mode::Looking, "no quorum has confirmed the leader");

        cluster.start(late);
        assert!(cluster.run_until(|cluster| cluster.mode(wiped) == Mode::Follower) < 2 * A_MOMENT);
    });
}

#[test]
fn a_follower_that_stops_reading_a_snapshot_holds_up_nobody_and_is_dropped_on_time() {
    let shape = THREE.forgetful();
    story(shape, |cluster| {
        let (a, [_, c]) = cluster.elect();
        let client = cluster.connect_to(a);
        cluster.kill(c);
        cluster.write(client, Op::create("/large", &[0; 20_000]));
        fill(cluster, client, 40);
        cluster.hold(a, c, |body| matches!(body, Body::Snap { offset: 10_000.., .. }));
        cluster.start(c);
        cluster.run_for(3 * A_MOMENT);
        let stuck_by = cluster.now();

        fill(cluster, client, 20);
        assert!(cluster.now() - stuck_by < LEADER_TIMEOUT);
        assert!((1..2 * shape.window).contains(&cluster.unread(a, c)));
        cluster.run_until(|cluster| cluster.learners(a) == 1);
        assert!(cluster.now() - stuck_by < INIT_LIMIT + A_MOMENT);
        assert!(cluster.has_stayed(client));
    });
}

#[test]
fn a_follower_that_stops_reading_the_log_costs_one_window_and_is_dropped_on_time() {
    let shape = Shape { window: 1024, ..THREE };
    story(shape, |cluster| {
        let (a, [_, c]) = cluster.elect();
        let client = cluster.connect_to(a);
        cluster.hold(a, c, is_proposal);
        let start = cluster.now();
        fill(cluster, client, 40);
        assert!((1..shape.window).contains(&cluster.unread(a, c)));
        cluster.run_until(|cluster| cluster.learners(a) == 1);
        assert!(cluster.now() - start < SYNC_LIMIT + A_MOMENT);
    });
}
