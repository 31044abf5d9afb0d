//! Leaders that make way for a named member.

use zabra_sim::{Count, LEADER_TIMEOUT};

use crate::*;

#[test]
fn each_voter_leads_when_it_is_named_and_no_client_notices() {
    story(FIVE, |cluster| {
        cluster.run_until_stable();
        let users = [1, 3, 5].map(|id| keep_busy(cluster, id));
        for (asked, named) in [(5, 1), (2, 2), (4, 3), (3, 5), (1, 4)] {
            cluster.run_for(A_MOMENT);
            cluster.hand_over(asked, named);
            let took = cluster.run_until(|cluster| cluster.leader() == Some(named));
            assert!(took < LEADER_TIMEOUT / 2, "it takes {took:?}");
        }
        assert!(users.iter().all(|&user| cluster.has_stayed(user)));
    });
}

#[test]
fn a_leader_stays_if_the_named_member_cannot_lead() {
    story(Shape { observers: 1, ..THREE }, |cluster| {
        let (leader, [gone, _, observer]) = cluster.elect();
        cluster.kill(gone);
        cluster.run_for(A_MOMENT);
        [gone, observer, leader, 9].into_iter().for_each(|named| cluster.hand_over(leader, named));
        cluster.run_for(2 * LEADER_TIMEOUT);
        assert_eq!((cluster.leader(), cluster.count(Count::Elections)), (Some(leader), 1));
    });
}

#[test]
fn another_leads_if_the_named_member_crashes_at_any_step() {
    sweep(THREE, 40, |cluster, steps| {
        let (leader, [named, _]) = cluster.elect();
        let client = cluster.connect_to(leader);
        cluster.hand_over(leader, named);
        cluster.run_events(steps);
        cluster.cut_power(named);
        cluster.write(client, Op::create("/w", b""));
    });
}
