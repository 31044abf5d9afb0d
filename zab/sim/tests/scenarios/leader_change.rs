//! What a new leader keeps, and what it drops.

use zabra_sim::{Call, Count, LEADER_TIMEOUT, Op, Shape};
use zabra_zab::{Mode, Stance};

use crate::*;

#[test]
fn a_write_that_has_been_read_survives_though_only_a_diff_spread_it() {
    story(THREE, |cluster| {
        let (a, [b, c]) = cluster.elect();
        let client = cluster.connect_to(a);
        log_alone(cluster, a, client, Op::create("/w", b"kept"));
        cluster.cut_power(c);
        cluster.break_links_to(a);

        cluster.slow_disk(b, A_MOMENT / 4);
        cluster.power_cycle(a);
        cluster.rejoin(a);
        assert_eq!(cluster.run_until_stable(), a, "only it holds the write");
        let reader = cluster.connect_to(a);
        assert_eq!(cluster.call(reader, Call::get("/w")).data(), Ok(&b"kept"[..]));

        cluster.cut_power(a);
        cluster.power_cycle(b);
        cluster.start(c);
        cluster.run_until_stable();
        assert_eq!(cluster.data_at(c, "/w").unwrap(), b"kept");
    });
}

#[test]
fn a_new_epoch_on_an_old_log_does_not_win() {
    sweep(THREE, 60, |cluster, steps| {
        let (a, [b, c]) = cluster.elect();
        let client = cluster.connect_to(a);
        cluster.cut_power(b);
        cluster.write(client, Op::create("/w", b"kept"));
        cluster.cut_power(c);

        cluster.power_cycle(a);
        cluster.start(b);
        cluster.run_until(|cluster| cluster.has_stance(b, Stance::Following { leader: a }));
        cluster.run_events(steps);
        cluster.cut_power(a);
        cluster.power_cycle(b);

        cluster.start(c);
        let leader = cluster.run_until_stable();
        assert_eq!(cluster.data_at(leader, "/w").unwrap(), b"kept");
    });
}

#[test]
fn a_write_that_only_a_deposed_leader_logged_is_seen_nowhere() {
    for (shape, way_back) in [(THREE, Count::Truncs), (THREE.forgetful(), Count::Snaps)] {
        for restarts in [false, true] {
            story(shape, |cluster| {
                let (a, [b, c]) = cluster.elect();
                let (stranded, client) = (cluster.connect_to(a), cluster.connect_to(b));
                cluster.write(stranded, Op::create("/before", b"kept"));
                log_alone(cluster, a, stranded, Op::create("/w", b"lost"));
                // A member that lives on would submit the write again, unless its session is over.
                assert!(!cluster.move_to(stranded, a));
                cluster.run_until_stable();
                assert!(cluster.move_to(stranded, c));
                fill(cluster, client, 40);

                if restarts {
                    cluster.power_cycle(a);
                }
                cluster.rejoin(a);
                cluster.run_until_stable();
                assert_eq!(cluster.count(way_back), 1);
                let after = cluster.write(client, Op::create("/after", b"kept"));
                cluster.run_until(|cluster| cluster.last_on_disk(a) >= after);

                cluster.power_cycle(a);
                assert_eq!(cluster.data_at(a, "/w"), None);
                assert_eq!(cluster.data_at(a, "/before").unwrap(), b"kept");
                assert_eq!(cluster.data_at(a, "/after").unwrap(), b"kept");
            });
        }
    }
}

#[test]
fn a_log_write_from_under_the_old_leader_acknowledges_nothing_to_the_new() {
    story(FIVE, |cluster| {
        let (a, [b, others @ ..]) = cluster.elect::<4>();
        let client = cluster.connect_to(a);
        log_alone(cluster, a, client, Op::create("/w", b"lost"));
        cluster.hang_disk(b);
        cluster.reconnect(a, b);
        cluster.run_until(|cluster| cluster.data_at(b, "/w").is_some());

        cluster.isolate(b);
        cluster.kill(a);
        cluster.break_links_to(a);
        let leader = cluster.run_until_stable();
        cluster.rejoin(b);
        cluster.run_until(|cluster| cluster.has_stance(b, Stance::Following { leader }));
        cluster.run_for(A_MOMENT);
        assert_eq!(cluster.learners(leader), 2, "it says nothing until its disk is done");

        cluster.mend_disk(b);
        cluster.run_until_stable();
        assert_eq!((cluster.count(Count::Truncs), cluster.data_at(b, "/w")), (1, None));

        let client = cluster.connect_to(leader);
        cluster.hang_disk(b);
        cluster.kill(others.into_iter().find(|&id| id != leader).unwrap());
        let write = cluster.send(client, Op::create("/new", b""));
        cluster.run_for(A_MOMENT);
        assert_eq!(cluster.effect(write), None, "the quorum needs the disk that hangs");
    });
}

#[test]
fn an_old_write_is_not_committed_until_the_new_epoch_is_on_a_quorum() {
    story(Shape { window: 1, ..THREE }, |cluster| {
        let (a, [b, c]) = cluster.elect();
        let client = cluster.connect_to(a);
        log_alone(cluster, a, client, Op::create("/w", b""));
        let (before, old_write) = (cluster.committed(), cluster.last_on_disk(a));
        cluster.cut_power(c);
        cluster.break_links_to(a);

        cluster.power_cycle(a);
        cluster.rejoin(a);
        cluster.hold(a, b, |body| matches!(body, Body::Propose { last, .. } if last.epoch() > 1));
        cluster.run_until(|cluster| cluster.last_on_disk(b) == old_write);
        cluster.run_for(A_MOMENT);
        assert_eq!(cluster.committed(), before, "a rival with a later epoch could still win");
    });
}

#[test]
fn sync_on_a_leader_that_is_cut_off_never_shows_stale_data() {
    story(THREE, |cluster| {
        let (a, [b, _]) = cluster.elect();
        let (reader, writer) = (cluster.connect_to(a), cluster.connect_to(b));
        cluster.write(writer, Op::create("/w", b"old"));
        cluster.run_until_stable();

        cluster.isolate(a);
        cluster.break_links_to(a);
        cluster.write(writer, Op::set("/w", b"new"));
        assert_eq!(cluster.mode(a), Mode::Leader, "it has not noticed");
        let read = sync_and_get(cluster, reader, "/w");
        cluster.run_for(LEADER_TIMEOUT);
        assert_eq!(cluster.reply(read), None);

        cluster.rejoin(a);
        assert_eq!(data(cluster, reader, read), b"new");
    });
}

#[test]
fn sync_on_a_leader_that_was_frozen_never_shows_stale_data() {
    story(THREE, |cluster| {
        let (a, [b, _]) = cluster.elect();
        let (reader, writer) = (cluster.connect_to(a), cluster.connect_to(b));
        cluster.write(writer, Op::create("/w", b"old"));

        cluster.pause(a);
        cluster.write(writer, Op::set("/w", b"new"));
        let read = sync_and_get(cluster, reader, "/w");
        cluster.run_for(A_MOMENT);
        cluster.resume(a);
        assert_eq!(data(cluster, reader, read), b"new");
    });
}

#[test]
fn writes_in_flight_take_effect_once_however_the_leader_goes() {
    for blow in [Cluster::kill, Cluster::terminate, Cluster::cut_power, Cluster::pause] {
        sweep(THREE, 40, |cluster, steps| {
            let (a, [b, _]) = cluster.elect();
            let client = cluster.connect_to(b);
            let writes = ["/1", "/2", "/3"].map(|path| cluster.send(client, Op::create(path, b"")));
            cluster.run_events(steps);
            blow(cluster, a);
            for write in writes {
                assert!(cluster.wait(client, write).expect("it stays connected").body.is_ok());
            }
        });
    }
}

#[test]
fn what_a_leader_sent_in_its_last_epoch_does_not_disturb_its_next() {
    story(Shape { first_counter: u32::MAX - 5, ..THREE }, |cluster| {
        let (a, [_, c]) = cluster.elect();
        let client = cluster.connect_to(a);
        cluster.hold(a, c, is_proposal);
        fill(cluster, client, 5);
        assert_eq!(cluster.count(Count::Rollovers), 1);

        cluster.reconnect(a, c);
        assert_eq!((cluster.run_until_stable(), cluster.count(Count::HangUps)), (a, 0));
    });
}

#[test]
fn a_spent_counter_starts_a_new_epoch_and_no_client_notices() {
    for voters in [3, 1] {
        story(Shape { first_counter: u32::MAX - 20, ..Shape::voters(voters) }, |cluster| {
            cluster.run_until_stable();
            let client = cluster.connect_to(1);
            cluster.write(client, Op::ephemeral("/mine"));
            let writes = cluster.send_all(client, (0..90).map(|n| Op::set("/mine", &[n]).into()));
            for write in writes {
                assert!(cluster.wait(client, write).expect("it stays connected").body.is_ok());
            }
            assert_eq!(cluster.count(Count::Rollovers), 4);
            assert_eq!(cluster.data_at(1, "/mine").unwrap(), [89]);
        });
    }
}
