//! Members that join, leave and change their roles.

use zabra_proto::ErrorCode;
use zabra_sim::{Changes, INIT_LIMIT, LEADER_TIMEOUT, membership};
use zabra_zab::{Membership, Mode, Stance};

use crate::*;

const ONE_OF_FIVE: Shape = Shape::voters(1).changing(Changes::ByReconfig, 4);
const THREE_OF_FOUR: Shape = THREE.changing(Changes::ByReconfig, 1);
const THREE_OF_SIX: Shape = THREE.changing(Changes::ByReconfig, 3);

fn try_change(cluster: &mut Cluster, client: ClientId, to: Membership) -> Option<ErrorCode> {
    let ticket = cluster.reconfigure(client, to);
    cluster.wait(client, ticket).expect("the connection holds").body.err()
}

#[track_caller]
fn change(cluster: &mut Cluster, client: ClientId, to: Membership) {
    assert_eq!(try_change(cluster, client, to), None);
    cluster.run_until_stable();
}

#[test]
fn one_member_grows_to_five_by_way_of_observers_and_shrinks_again() {
    story(ONE_OF_FIVE, |cluster| {
        cluster.run_until_stable();
        let (operator, user) = (cluster.connect_to(1), keep_busy(cluster, 1));
        for id in 2..=5 {
            change(cluster, operator, membership(1..id, [id]));
            assert_eq!(cluster.mode(id), Mode::Observer);
            // The Pravega operator takes an observer out before it adds it as a voter.
            if id % 2 == 0 {
                change(cluster, operator, membership(1..id, []));
            }
            change(cluster, operator, membership(1..=id, []));
            assert_eq!(cluster.mode(id), Mode::Follower);
        }
        for id in (2..=5).rev() {
            change(cluster, operator, membership(1..id, []));
            cluster.kill(id);
        }
        cluster.write(operator, Op::create("/alone", b""));
        assert!(cluster.has_stayed(user));
    });
}

#[test]
fn all_members_are_replaced_with_no_wait_for_a_timeout() {
    story(THREE_OF_SIX, |cluster| {
        cluster.run_until_stable();
        let (operator, user) = (cluster.connect_to(4), keep_busy(cluster, 5));
        for old in 1..=3 {
            let began = cluster.now();
            change(cluster, operator, membership(old + 1..=old + 3, []));
            cluster.kill(old);
            cluster.write(operator, Op::create(&format!("/without-{old}"), b""));
            assert!(cluster.now() - began < LEADER_TIMEOUT / 2);
        }
        assert!(cluster.has_stayed(user));
    });
}

#[test]
fn a_change_that_cannot_be_made_is_refused() {
    story(THREE_OF_SIX, |cluster| {
        [5, 6].into_iter().for_each(|id| cluster.kill(id));
        let leader = cluster.run_until_stable();
        let operator = cluster.connect_to(leader);
        let refusal = try_change(cluster, operator, membership([leader, 5, 6], []));
        assert_eq!(refusal, Some(ErrorCode::NewConfigNoQuorum));

        cluster.hang_disk(leader);
        let tickets = [4, 5].map(|id| cluster.reconfigure(operator, membership([1, 2, 3, id], [])));
        cluster.run_for(A_MOMENT);
        cluster.mend_disk(leader);
        let errors = tickets.map(|ticket| cluster.wait(operator, ticket).unwrap().body.err());
        assert_eq!(errors, [None, Some(ErrorCode::ReconfigInProgress)]);
        assert_eq!(cluster.membership().lines(), membership(1..=4, []).lines());
    });
}

#[test]
fn old_and_new_members_never_both_go_on_wherever_they_are_parted() {
    sweep(THREE_OF_SIX, 80, |cluster, steps| {
        let leader = cluster.run_until_stable();
        let operator = cluster.connect_to(leader);
        cluster.reconfigure(operator, membership(4..=6, []));
        cluster.run_events(steps);
        (1..=3).for_each(|old| (4..=6).for_each(|new| cluster.separate(old, new)));
        cluster.power_cycle(leader);
        cluster.run_for(3 * LEADER_TIMEOUT);
        assert!((1..=6).filter(|&id| cluster.mode(id) == Mode::Leader).count() <= 1);
    });
}

#[test]
fn a_voter_is_added_while_it_syncs_and_the_leader_crashes_at_any_step() {
    sweep(THREE_OF_FOUR.forgetful(), 100, |cluster, steps| {
        cluster.kill(4);
        let leader = cluster.run_until_stable();
        let operator = cluster.connect_to(leader);
        fill(cluster, operator, 30);
        cluster.start(4);
        cluster.run_until(|cluster| cluster.learners(leader) == 3);
        cluster.reconfigure(operator, membership(1..=4, []));
        cluster.run_events(steps);
        cluster.cut_power(leader);

        // Three of four may lack a quorum that has data, but a leader that they elect can commit.
        if cluster.run_at_most(2 * INIT_LIMIT, |cluster| cluster.leader().is_some()) {
            let heir = cluster.run_until_stable();
            let client = cluster.connect_to(heir);
            cluster.write(client, Op::create("/after", b""));
        }
    });
}

#[test]
fn three_grow_to_four_by_edited_files_and_the_leader_crashes_at_any_step() {
    sweep(THREE.changing(Changes::ByFiles, 1), 96, |cluster, steps| {
        cluster.run_until_stable();
        let (files, mut order) = (membership(1..=4, []), [4, 1, 2, 3]);
        order.rotate_left(steps as usize % 4);
        for (id, turn) in order.into_iter().zip(0..) {
            cluster.restart_with(id, &files);
            if turn == steps / 4 % 4 {
                cluster.run_events(steps / 16 * 10);
                cluster.leader().into_iter().for_each(|leader| cluster.power_cycle(leader));
            }
            let leader = cluster.run_until_stable();
            let client = cluster.connect_to(leader);
            cluster.write(client, Op::create(&format!("/after-{id}"), b""));
        }
    });
}

#[test]
fn a_member_that_slept_through_every_change_finds_the_new_members() {
    story(THREE_OF_SIX, |cluster| {
        cluster.run_until_stable();
        let operator = cluster.connect_to(4);
        cluster.kill(1);
        cluster.run_until_stable();
        change(cluster, operator, membership([1, 4, 5], []));
        [2, 3, 5, 6].into_iter().for_each(|id| cluster.kill(id));

        cluster.start(1);
        assert_eq!(cluster.run_until_stable(), 4, "it needs the vote of member 1");
    });
}

#[test]
fn a_joiner_that_is_ahead_of_the_voters_who_need_it_leads_them_out() {
    story(THREE_OF_FOUR, |cluster| {
        cluster.run_until_stable();
        pass_lead_to(cluster, 1);
        let operator = cluster.connect_to(1);
        cluster.run_for(A_MOMENT);
        cluster.isolate(1);
        let before = cluster.last_on_disk(1);
        cluster.reconfigure(operator, membership(1..=4, []));
        cluster.run_until(|cluster| cluster.last_on_disk(1) > before);

        // The next leader's marker reaches the joiner alone.
        cluster.hold(3, 2, is_proposal);
        cluster.run_until(|cluster| cluster.last_on_disk(4).epoch() > before.epoch());
        cluster.kill(3);
        cluster.break_links_to(3);
        cluster.rejoin(1);
        cluster.run_until(|cluster| cluster.has_stance(4, Stance::Leading));
        cluster.run_until_stable();
    });
}

#[test]
fn a_client_cannot_write_over_the_membership() {
    let mut cluster = Cluster::new(THREE_OF_FOUR, Seed(0));
    let leader = cluster.run_until_stable();
    let (client, text) = (cluster.connect_to(leader), cluster.membership().to_string());
    let reply =
        cluster.call(client, Op::set("/zookeeper/config", b"server.9=a:1:2\nversion=ff00000000"));
    assert_eq!(reply.body, Err(ErrorCode::BadArguments));
    assert_eq!(cluster.data_at(leader, "/zookeeper/config"), Some(text.as_bytes()));
}

#[test]
fn a_half_filled_member_does_not_take_itself_for_the_only_one_that_it_once_was() {
    sweep(Shape { window: 300, ..ONE_OF_FIVE }, 40, |cluster, steps| {
        cluster.run_until_stable();
        let operator = cluster.connect_to(2);
        fill(cluster, operator, 20);
        change(cluster, operator, membership(1..=3, []));
        cluster.wipe(1);
        cluster.run_until_stable();
        // Until then it has only the history to learn from.
        (2..=5).for_each(|peer| {
            let is_news = |body: &Body| matches!(body, Body::Members { .. });
            cluster.intercept(peer, 1, move |body| match is_news(body) {
                true => zabra_sim::Verdict::Drop,
                false => zabra_sim::Verdict::Pass,
            })
        });
        cluster.start(1);
        cluster.run_until(|cluster| cluster.last_on_disk(1).counter() > 2);
        cluster.run_events(steps);
        cluster.isolate(1);
        cluster.power_cycle(1);
        cluster.run_for(2 * INIT_LIMIT);
        assert_eq!(cluster.mode(1), Mode::Looking);
    });
}

#[test]
fn two_of_five_are_a_quorum_if_they_carry_two_of_three_groups() {
    story(FIVE.changing(Changes::ByReconfig, 0), |cluster| {
        cluster.run_until_stable();
        let operator = cluster.connect_to(1);
        let lines = membership(1..=5, []).lines() + "group.1=1,group.2=2:3:4,group.3=5,weight.2=3";
        change(cluster, operator, lines.parse().unwrap());
        (3..=5).for_each(|id| cluster.kill(id));
        cluster.write(operator, Op::create("/w", b""));

        [1, 2].into_iter().for_each(|id| cluster.kill(id));
        (3..=5).for_each(|id| cluster.start(id));
        cluster.run_for(2 * INIT_LIMIT);
        assert_eq!(cluster.leader(), None, "these three carry one group");
    });
}
