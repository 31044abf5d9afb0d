//! Disks that change what they hold, or do not hold what they said they would.

use zabra_proto::Zxid;
use zabra_sim::{Count, Damage, INIT_LIMIT, Mishap, Rot, WriteFault};

use crate::*;

/// Has `/w` reach only the leader and `b`, with good batches after it, while `write` harms the copy
/// on `b`. That member must then not help the third to lead, and be repaired by the first.
fn harm_one_of_two_copies(write: impl Fn(&mut Cluster, MemberId, ClientId)) {
    sweep(THREE, 40, |cluster, later_writes| {
        let (a, [b, c]) = cluster.elect();
        let client = cluster.connect_to(a);
        cluster.cut_power(c);
        write(cluster, b, client);
        fill(cluster, client, later_writes as u32 % 5);

        [a, b].into_iter().for_each(|id| cluster.cut_power(id));
        [b, c].into_iter().for_each(|id| cluster.start(id));
        cluster.run_for(2 * INIT_LIMIT);
        assert_eq!((cluster.leader(), cluster.count(Count::Repairs)), (None, 0));

        cluster.start(a);
        cluster.run_until_stable();
        assert_eq!(cluster.data_at(b, "/w").unwrap(), b"kept");
        assert_eq!(cluster.count(Count::Repairs), 1);
    });
}

fn write_w(cluster: &mut Cluster, client: ClientId) -> Zxid {
    cluster.write(client, Op::create("/w", b"kept"))
}

fn spoil_one_of_two_copies(fault: WriteFault) {
    harm_one_of_two_copies(|cluster, b, client| {
        cluster.run_for(A_MOMENT);
        cluster.spoil_write(b, fault);
        write_w(cluster, client);
    });
}

#[test]
fn a_flipped_bit_inside_the_log_is_not_taken_for_a_torn_write() {
    harm_one_of_two_copies(|cluster, b, client| {
        let zxid = write_w(cluster, client);
        cluster.rot(b, Rot::BatchOf(zxid));
    });
}

#[test]
fn a_flipped_bit_in_an_identity_costs_the_member_its_vote() {
    harm_one_of_two_copies(|cluster, b, client| {
        write_w(cluster, client);
        cluster.rot(b, Rot::Identity);
    });
}

#[test]
fn a_lost_log_write_is_found_at_the_next_start() {
    spoil_one_of_two_copies(WriteFault::Lost);
}

#[test]
fn a_log_write_at_a_wrong_offset_is_found_at_the_next_start() {
    spoil_one_of_two_copies(WriteFault::WrongOffset);
}

#[test]
fn a_log_write_in_a_wrong_segment_is_found_at_the_next_start() {
    spoil_one_of_two_copies(WriteFault::WrongSegment);
}

#[test]
fn a_rotten_last_batch_passes_for_a_torn_write_only_until_it_is_sealed() {
    for (idle, dropped) in [(A_MOMENT, 1), (4 * A_MOMENT, 0)] {
        story(THREE, |cluster| {
            let (a, [b, _]) = cluster.elect();
            let client = cluster.connect_to(a);
            let zxid = write_w(cluster, client);
            cluster.run_for(idle);
            cluster.rot(b, Rot::BatchOf(zxid));
            cluster.power_cycle(b);
            cluster.run_until_stable();
            assert_eq!(cluster.count(Count::DroppedTails), dropped);
            assert_eq!(cluster.count(Count::Repairs), 1 - dropped);
            assert_eq!(cluster.data_at(b, "/w").unwrap(), b"kept");
        });
    }
}

#[test]
fn a_snapshot_that_rots_under_a_leader_is_installed_nowhere() {
    story(THREE.forgetful(), |cluster| {
        let (a, c) = leave_one_behind(cluster);

        cluster.rot(a, Rot::Snapshot);
        cluster.start(c);
        cluster.run_until_stable();
        assert!(cluster.count(Count::RottenParts) > 0);
        assert_eq!(cluster.count(Count::Snaps), 1);
    });
}

#[test]
fn a_snapshot_whose_format_version_has_rotted_is_damage_like_any_other() {
    story(THREE.forgetful(), |cluster| {
        let (a, [b, _]) = cluster.elect();
        let client = cluster.connect_to(a);
        fill(cluster, client, 40);
        cluster.run_for(3 * A_MOMENT);

        cluster.damage(b, Damage::SnapshotVersion);
        cluster.power_cycle(b);
        cluster.run_until_stable();
        assert_eq!(cluster.count(Count::Repairs), 1);
    });
}

#[test]
fn a_member_that_met_one_disk_error_rejoins_restarts_and_leads_with_no_hole() {
    sweep(THREE, 24, |cluster, steps| {
        let (a, [b, c]) = cluster.elect();
        let client = cluster.connect_to(a);
        fill(cluster, client, steps as u32 / 2);
        match steps % 2 {
            0 => cluster.spoil_write(b, WriteFault::Failed),
            _ => cluster.trap_disk(b, steps as u32 / 2, Mishap::Error),
        }
        write_w(cluster, client);
        fill(cluster, client, 30);
        assert!(!cluster.is_running(b));

        cluster.start(b);
        cluster.run_until_stable();
        cluster.power_cycle(b);
        pass_lead_to(cluster, b);
        cluster.wipe(c);
        cluster.start(c);
        assert_eq!(cluster.run_until_stable(), b);
        assert_eq!(cluster.data_at(c, "/w").unwrap(), b"kept");
    });
}
