//! Members that are behind: DIFF, TRUNC and SNAP.

use zabra_sim::{Call, Count, Damage, Op, Shape, Verdict};
use zabra_zab::{Mode, Payload};

use crate::*;

/// A rule that gives one verdict on the `nth` message that `counts`, and lets all others pass.
fn on_nth(
    nth: u64,
    counts: fn(&Body) -> bool,
    verdict: Verdict,
) -> impl FnMut(&mut Body) -> Verdict {
    let mut passed = 0;
    move |body| {
        let is_it = counts(body) && passed == nth;
        passed += u64::from(counts(body) && !(is_it && verdict == Verdict::Hold));
        if is_it { verdict } else { Verdict::Pass }
    }
}

#[test]
fn a_member_that_joins_under_load_applies_each_write_once_and_in_order() {
    sweep(THREE, 80, |cluster, steps| {
        let (a, [_, c]) = cluster.elect();
        let client = cluster.connect_to(a);
        cluster.kill(c);
        fill(cluster, client, 3);

        cluster.start(c);
        cluster.run_events(steps / 2);
        // The stream stops after each of its messages in turn, while writes go on committing.
        let is_history = |body: &Body| !matches!(body, Body::Status { .. } | Body::Ping { .. });
        cluster.intercept(a, c, on_nth(steps % 10, is_history, Verdict::Hold));
        fill(cluster, client, 3);
        cluster.reconnect(a, c);
        fill(cluster, client, 3);

        cluster.run_until_stable();
        let tree = cluster.replica(c).unwrap().state().head();
        assert_eq!(tree.node(b"/filler").unwrap().meta.version, 9);
    });
}

#[test]
fn a_proposal_that_repeats_or_leaves_a_gap_is_refused() {
    for verdict in [Verdict::Repeat, Verdict::Drop] {
        sweep(THREE, 4, |cluster, nth| {
            let (a, [_, c]) = cluster.elect();
            let (client, diffs) = (cluster.connect_to(a), cluster.count(Count::Diffs));
            cluster.intercept(a, c, on_nth(nth, is_proposal, verdict));
            fill(cluster, client, 6);
            cluster.run_until_stable();
            assert_eq!(cluster.count(Count::Diffs), diffs + 1, "it starts afresh");
            assert_eq!(cluster.data_at(c, "/filler"), cluster.data_at(a, "/filler"));
        });
    }
}

#[test]
fn a_member_restarts_with_the_snapshot_of_a_sync_that_broke_off() {
    story(Shape { retain: 3, ..THREE.forgetful() }, |cluster| {
        let (a, [b, _]) = cluster.elect();
        let client = cluster.connect_to(a);
        cluster.kill(b);
        fill(cluster, client, 65);
        cluster.hold(a, b, is_proposal);
        cluster.start(b);
        cluster.run_until(|cluster| cluster.count(Count::Snaps) == 1);

        cluster.kill(a);
        cluster.run_until_stable();
        assert_eq!(cluster.count(Count::Snaps), 1, "the next leader sends a DIFF");
        cluster.run_until(|cluster| cluster.last_on_disk(b) == cluster.status(b).last);
        let reported = cluster.status(b).last;
        cluster.power_cycle(b);
        assert_eq!(cluster.status(b).last, reported);
        assert_eq!(cluster.data_at(b, "/filler").unwrap(), 64u32.to_be_bytes());
    });
}

#[test]
fn a_member_restarts_whole_wherever_its_truncation_broke_off() {
    sweep(THREE, 30, |cluster, steps| {
        let (a, [b, _]) = cluster.elect();
        let (stranded, client) = (cluster.connect_to(a), cluster.connect_to(b));
        log_alone(cluster, a, stranded, Op::create("/w", b"lost"));
        cluster.kill(a);
        fill(cluster, client, 5);

        cluster.start(a);
        cluster.rejoin(a);
        cluster.run_until(|cluster| cluster.count(Count::Truncs) == 1);
        cluster.run_events(steps);
        cluster.kill(cluster.leader().unwrap());
        cluster.run_events(steps);
        cluster.power_cycle(a);
        cluster.run_until_stable();
        assert_eq!(cluster.data_at(a, "/w"), None);
        assert_eq!(cluster.data_at(a, "/filler").unwrap(), 4u32.to_be_bytes());
    });
}

#[test]
fn a_leader_that_once_caught_up_itself_leaves_out_nothing() {
    for (shape, snaps) in [(FIVE, 0), (FIVE.forgetful(), 2)] {
        story(shape, |cluster| {
            let (a, [b, c, ..]) = cluster.elect::<4>();
            let client = cluster.connect_to(a);
            cluster.kill(b);
            fill(cluster, client, 10);
            cluster.kill(c);
            cluster.write(client, Op::create("/missed", b"by both"));
            fill(cluster, client, 40);

            cluster.start(b);
            pass_lead_to(cluster, b);
            cluster.start(c);
            assert_eq!(cluster.run_until_stable(), b);
            assert_eq!(cluster.data_at(c, "/missed").unwrap(), b"by both");
            assert_eq!(cluster.count(Count::Snaps), snaps);
        });
    }
}

#[test]
fn a_snapshot_sent_under_load_holds_no_part_of_a_later_multi() {
    story(THREE.forgetful(), |cluster| {
        let (a, [_, c]) = cluster.elect();
        let client = cluster.connect_to(a);
        cluster.kill(c);
        cluster.write(client, Call::Multi(vec![Op::create("/x", &[0]), Op::create("/y", &[0])]));
        fill(cluster, client, 40);

        cluster.hold(a, c, is_proposal);
        cluster.start(c);
        let mut n = 0;
        while cluster.data_at(c, "/x").is_none() {
            n += 1;
            cluster.write(client, Call::Multi(vec![Op::set("/x", &[n]), Op::set("/y", &[n])]));
        }
        cluster.kill(a);
        assert_eq!(cluster.data_at(c, "/x"), cluster.data_at(c, "/y"));
        assert_eq!(cluster.status(c).last, cluster.last_on_disk(c));
        assert!(cluster.status(c).last < cluster.committed());

        assert_ne!(cluster.run_until_stable(), c, "it lacks the later writes, and says so");
        cluster.rejoin(a);
        cluster.start(a);
        pass_lead_to(cluster, c);
    });
}

#[test]
fn a_leader_whose_log_has_rotted_sends_a_snapshot_instead() {
    story(Shape { window: 1024, ..THREE }, |cluster| {
        let (a, [_, c]) = cluster.elect();
        let client = cluster.connect_to(a);
        cluster.kill(c);
        fill(cluster, client, 20);

        cluster.damage(a, Damage::OldestSegment);
        cluster.start(c);
        assert_eq!(cluster.run_until_stable(), a);
        assert_eq!(cluster.count(Count::Snaps), 1);
    });
}

#[test]
fn a_damaged_snapshot_is_refused_and_the_leader_checks_its_own() {
    story(THREE.forgetful(), |cluster| {
        let (a, c) = leave_one_behind(cluster);
        let snapshots = cluster.count(Count::Snapshots);

        cluster.intercept(a, c, |body| {
            if let Body::Snap { offset: 0, part: Payload(part), .. } = body {
                *part = vec![0; part.len()].into();
            }
            Verdict::Pass
        });
        cluster.start(c);
        cluster.run_until(|cluster| cluster.count(Count::Snapshots) > snapshots);
        assert!(cluster.is_running(c) && cluster.count(Count::Snaps) == 0);

        cluster.reconnect(a, c);
        assert_eq!((cluster.run_until_stable(), cluster.count(Count::Snaps)), (a, 1));
    });
}

#[test]
fn an_observer_without_a_log_catches_up_after_each_start() {
    story(Shape { observers: 1, observers_log: false, ..THREE.forgetful() }, |cluster| {
        let observer = 4;
        for writes in [3, 40, 3] {
            cluster.run_until_stable();
            let client = cluster.connect_to(observer);
            fill(cluster, client, writes);
            cluster.power_cycle(observer);
            cluster.run_until_stable();
            assert_eq!(cluster.mode(observer), Mode::Observer);
            assert_eq!(cluster.data_at(observer, "/filler").unwrap(), (writes - 1).to_be_bytes());
        }
    });
}
