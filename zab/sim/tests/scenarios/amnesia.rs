//! Members that have lost their data, or cannot tell whether they ever had any.

use zabra_sim::{Count, Damage, INIT_LIMIT, Op};

use crate::*;

#[test]
fn a_wiped_member_helps_elect_nobody_until_it_is_filled() {
    story(THREE, |cluster| {
        let (a, [b, c]) = cluster.elect();
        let client = cluster.connect_to(a);
        cluster.cut_power(c);
        cluster.write(client, Op::create("/w", b"kept"));

        cluster.wipe(b);
        cluster.cut_power(a);
        cluster.start(b);
        cluster.start(c);
        cluster.run_for(4 * INIT_LIMIT);
        assert_eq!(cluster.leader(), None, "neither of the two has the write");

        cluster.start(a);
        assert_eq!(cluster.run_until_stable(), a);
        assert_eq!(cluster.data_at(b, "/w").unwrap(), b"kept");
    });
}

#[test]
fn a_damaged_member_casts_no_vote_and_keeps_its_files_until_there_is_a_leader() {
    story(THREE, |cluster| {
        let (a, [b, c]) = cluster.elect();
        let client = cluster.connect_to(a);
        cluster.cut_power(c);
        cluster.write(client, Op::create("/w", b"kept"));
        fill(cluster, client, 3);

        [a, b].into_iter().for_each(|id| cluster.cut_power(id));
        cluster.damage(b, Damage::OldestSegment);
        [b, c].into_iter().for_each(|id| cluster.start(id));
        cluster.run_for(4 * INIT_LIMIT);
        assert_eq!((cluster.leader(), cluster.count(Count::Repairs)), (None, 0));

        cluster.start(a);
        cluster.run_until_stable();
        assert_eq!(cluster.data_at(b, "/w").unwrap(), b"kept");
    });
}

#[test]
fn a_first_start_waits_only_if_a_voter_is_missing() {
    story(THREE, |cluster| {
        assert!(cluster.run_until(|cluster| cluster.leader().is_some()) < INIT_LIMIT)
    });
    story(THREE, |cluster| {
        cluster.cut_power(3);
        assert!(cluster.run_until(|cluster| cluster.leader().is_some()) >= INIT_LIMIT);
    });
}

#[test]
fn blank_members_found_no_ensemble_beside_the_one_that_has_the_data() {
    story(THREE, |cluster| {
        let (keeper, [early, late]) = cluster.elect();
        let client = cluster.connect_to(keeper);
        cluster.write(client, Op::create("/w", b"kept"));
        cluster.cut_power(keeper);
        cluster.wipe(early);
        cluster.wipe(late);

        // Waiting alone proves nothing about the others.
        cluster.start(late);
        cluster.run_for(2 * INIT_LIMIT);
        cluster.start(early);
        cluster.run_for(A_MOMENT);
        assert_eq!(cluster.leader(), None);

        // Nor does it help the candidate that only its backer hears of the data.
        cluster.separate(keeper, late);
        cluster.start(keeper);
        cluster.run_for(2 * INIT_LIMIT);
        assert_eq!(cluster.leader(), None);

        cluster.reconnect(keeper, late);
        cluster.run_until_stable();
        assert_eq!(cluster.data_at(late, "/w").unwrap(), b"kept");
    });
}
