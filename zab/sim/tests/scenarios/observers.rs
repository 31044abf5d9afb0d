//! Observers that get the history from a follower.

use zabra_sim::{Changes, Count, membership};
use zabra_zab::Mode;

use crate::*;

const SERVED: Shape = Shape { observers: 1, observer_masters: true, ..THREE };
const OBSERVER: MemberId = 4;

/// Waits until a follower serves the observer, and returns that follower.
fn find_master(cluster: &mut Cluster) -> MemberId {
    let master = |cluster: &Cluster| {
        let summary = cluster.replica(OBSERVER)?.summary();
        let is_served = summary.mode == Mode::Observer && summary.source != summary.leader;
        summary.source.filter(|&master| is_served && cluster.mode(master) == Mode::Follower)
    };
    cluster.run_until(|cluster| master(cluster).is_some());
    master(cluster).unwrap()
}

#[test]
fn an_observer_needs_no_link_to_the_leader() {
    story(SERVED.forgetful(), |cluster| {
        let leader = cluster.run_until_stable();
        let writer = cluster.connect_to(leader);
        cluster.kill(OBSERVER);
        cluster.separate(OBSERVER, leader);
        fill(cluster, writer, 40);
        cluster.start(OBSERVER);
        find_master(cluster);

        let client = cluster.connect_to(OBSERVER);
        cluster.write(client, Op::create("/w", b"old"));
        cluster.write(writer, Op::set("/w", b"new"));
        let read = sync_and_get(cluster, client, "/w");
        assert_eq!(data(cluster, client, read), b"new");
        assert_eq!(cluster.learners(leader), 2);
    });
}

#[test]
fn a_write_that_an_earlier_master_delays_is_not_taken_for_a_new_one() {
    story(SERVED, |cluster| {
        let (leader, master) = (cluster.run_until_stable(), find_master(cluster));
        // A restart begins the numbers again, so that this write is the first of its run.
        cluster.power_cycle(OBSERVER);
        let first = (1..=3).find(|&id| id != leader && id != master).unwrap();
        cluster.separate(OBSERVER, master);
        assert_eq!(find_master(cluster), first);
        cluster.hold(first, leader, |body| matches!(body, Body::Submit { .. }));
        let early = cluster.add_client(zabra_sim::SESSION_TIMEOUT);
        cluster.dial(early, OBSERVER);
        cluster.run_until(|cluster| cluster.count(Count::RelayedWrites) > 0);

        cluster.power_cycle(OBSERVER);
        cluster.separate(OBSERVER, first);
        cluster.reconnect(OBSERVER, master);
        find_master(cluster);
        let client = cluster.connect_to(OBSERVER);
        cluster.reconnect(first, leader);
        cluster.run_for(A_MOMENT);
        cluster.write(client, Op::create("/w", b""));
        assert_eq!(cluster.replica(leader).unwrap().summary().sessions, 1);
    });
}

#[test]
fn an_observers_clients_stay_when_its_master_goes_and_when_it_becomes_a_voter() {
    story(SERVED.changing(Changes::ByReconfig, 0), |cluster| {
        let (leader, master) = (cluster.run_until_stable(), find_master(cluster));
        let (operator, user) = (cluster.connect_to(OBSERVER), keep_busy(cluster, OBSERVER));
        cluster.run_for(A_MOMENT);
        cluster.power_cycle(master);
        cluster.write(operator, Op::create("/w", b""));
        cluster.run_for(2 * A_MOMENT);

        let ticket = cluster.reconfigure(operator, membership(1..=4, []));
        assert_eq!(cluster.wait(operator, ticket).unwrap().body.err(), None);
        cluster.run_until(|cluster| cluster.learners(leader) == 3);
        assert!(cluster.has_stayed(user));
    });
}
