//! Epochs, quorums, and how soon an election settles.

use zabra_sim::{Count, INIT_LIMIT, LEADER_TIMEOUT, Mishap, Op, Seed, Shape};
use zabra_zab::{Mode, Stance};

use crate::*;

#[test]
fn a_member_restarts_unaided_from_any_step_of_storing_an_epoch() {
    for mishap in [Mishap::Error, Mishap::Kill, Mishap::PowerCut] {
        // Open, write, flush, rename, flush the directory: as the follower, and as the candidate.
        sweep(THREE, 10, |cluster, run| {
            let (a, others) = cluster.elect::<2>();
            let (victim, step) = (others[run as usize / 5], run as u32 % 5);
            cluster.run_for(LEADER_TIMEOUT);
            let epoch = cluster.status(a).epoch;

            cluster.trap_disk(victim, step, mishap);
            cluster.kill(a);
            cluster.run_until(|cluster| !cluster.is_running(victim));
            let highest =
                others.into_iter().filter(|&id| id != victim).map(|id| cluster.status(id));
            let highest = highest.map(|status| status.epoch).max().unwrap();
            cluster.start(victim);
            assert!(cluster.status(victim).epoch >= epoch);

            let leader = cluster.run_until_stable();
            assert!(cluster.status(leader).epoch >= highest.max(epoch + 1));
        });
    }
}

#[test]
fn observers_count_toward_no_quorum() {
    story(Shape { observers: 2, ..THREE }, |cluster| {
        let (a, [b, c, ..]) = cluster.elect::<4>();
        let client = cluster.connect_to(a);
        cluster.cut_power(b);
        cluster.cut_power(c);
        let write = cluster.send(client, Op::create("/w", b""));
        cluster.run_for(3 * INIT_LIMIT);
        assert_eq!((cluster.effect(write), cluster.leader()), (None, None));
        assert_eq!(cluster.count(Count::Elections), 1);
    });
}

#[test]
fn a_peer_that_swallows_packets_or_says_nothing_does_not_slow_an_election() {
    for silence in [Cluster::isolate, Cluster::pause] {
        story(FIVE, |cluster| {
            let (a, [.., best]) = cluster.elect::<4>();
            silence(cluster, best);
            cluster.kill(a);
            assert!(cluster.run_until(|cluster| cluster.leader().is_some()) < A_MOMENT);
        });
    }
}

#[test]
fn a_member_that_is_out_of_reach_for_its_first_minute_joins_afterwards() {
    let mut cluster = Cluster::with_voters(3, Seed(1));
    cluster.isolate(1);
    let leader = cluster.run_until_stable();
    cluster.run_for(Duration::from_secs(60));

    cluster.rejoin(1);
    assert!(cluster.run_until(|cluster| cluster.mode(1) == Mode::Follower) < A_MOMENT);
    // The lowest member dials nobody, so the others must find it again.
    cluster.kill(1);
    cluster.start(1);
    assert_eq!((cluster.run_until_stable(), cluster.count(Count::Elections)), (leader, 1));
    cluster.finish();
}

#[test]
fn an_election_settles_soon_after_the_network_does() {
    sweep(FIVE, 100, |cluster, run| {
        let (a, others) = cluster.elect::<4>();
        let mut random = fastrand::Rng::with_seed(run);
        for (from, to) in others.into_iter().flat_map(|from| others.map(|to| (from, to))) {
            cluster.delay(from, to, Duration::from_millis(random.u64(..80)));
        }
        cluster.kill(a);
        // By then the others have promised different epochs to different candidates.
        cluster.run_for(Duration::from_millis(random.u64(..300)));
        let restarted = others[random.usize(..4)];
        cluster.kill(restarted);
        cluster.start(restarted);
        cluster.run_for(Duration::from_millis(random.u64(..100)));

        cluster.heal();
        let healed_at = cluster.now();
        cluster.run_until_stable();
        assert!(cluster.now() - healed_at < INIT_LIMIT, "it took {:?}", cluster.now() - healed_at);
    });
}

#[test]
fn a_winner_whose_voters_turn_to_another_gives_up_early() {
    story(FIVE, |cluster| {
        let (a, [others @ .., winner]) = cluster.elect::<4>();
        cluster.run_for(LEADER_TIMEOUT);
        // It hears that the others are free, but they do not hear it stand.
        others.into_iter().for_each(|id| cluster.cut_one_way(winner, id));
        cluster.kill(a);
        cluster.run_until(|cluster| cluster.has_stance(winner, Stance::Standing));
        let gave_up_after =
            cluster.run_until(|cluster| !cluster.has_stance(winner, Stance::Standing));
        assert!(gave_up_after < LEADER_TIMEOUT / 2);
        assert_ne!(cluster.run_until_stable(), winner);
    });
}

#[test]
fn a_newcomer_joins_the_sitting_leader() {
    story(FIVE, |cluster| {
        let (former, _) = cluster.elect::<4>();
        cluster.kill(former);
        let leader = cluster.run_until_stable();
        cluster.run_for(A_MOMENT);
        let epoch = cluster.status(leader).epoch;

        cluster.start(former);
        assert_eq!(cluster.run_until_stable(), leader);
        assert_eq!(cluster.status(former).epoch, epoch);
    });
}

#[test]
fn a_member_that_still_hears_its_leader_does_not_help_depose_it() {
    story(THREE, |cluster| {
        let (a, [_, c]) = cluster.elect();
        cluster.separate(a, c);
        cluster.run_for(3 * INIT_LIMIT);
        cluster.reconnect(a, c);
        assert_eq!((cluster.run_until_stable(), cluster.count(Count::Elections)), (a, 1));
    });
}
