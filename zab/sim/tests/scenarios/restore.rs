//! Backups that replace the state of a whole ensemble.

use zabra_proto::Zxid;
use zabra_sim::{Count, RESTORED};

use crate::*;

/// Has `id` take the lead, and begin to restore a backup from `epoch`.
fn begin_restore(cluster: &mut Cluster, id: MemberId, epoch: u32) -> Zxid {
    let mut attempt = |_| {
        cluster.run_for(A_MOMENT);
        cluster.try_restore(id, epoch)
    };
    (0..5).find_map(&mut attempt).expect("it comes to lead")
}

fn has_restored(cluster: &Cluster, id: MemberId, point: Zxid) -> bool {
    cluster.replica(id).is_some_and(|replica| replica.summary().restored == Some(point))
}

#[test]
fn a_backup_from_a_later_epoch_replaces_the_state_of_every_member() {
    for shape in [Shape::voters(1), Shape { observers: 1, ..THREE }] {
        story(shape, |cluster| {
            cluster.run_until_stable();
            let client = keep_busy(cluster, 1);
            fill(cluster, client, 3);
            let point = begin_restore(cluster, 1, 40);
            cluster.run_until(|cluster| has_restored(cluster, 1, point));
            cluster.run_until_stable();
            assert!(point.epoch() > 40);
            for id in shape.members() {
                assert!(cluster.data_at(id, RESTORED).is_some());
                assert_eq!(cluster.data_at(id, "/filler"), None);
            }
        });
    }
}

#[test]
fn a_restore_happens_everywhere_or_nowhere_if_the_leader_crashes_at_any_step() {
    let outcomes = std::cell::Cell::new((0, 0));
    sweep(THREE, 80, |cluster, steps| {
        let leader = cluster.run_until_stable();
        let client = cluster.connect_to(leader);
        fill(cluster, client, 3);
        begin_restore(cluster, leader, 0);
        cluster.run_events(steps);
        cluster.cut_power(leader);
        cluster.run_until_stable();
        cluster.start(leader);
        cluster.run_until_stable();

        let is_restored = cluster.count(Count::Restores) > 0;
        assert!((1..=3).all(|id| cluster.data_at(id, "/filler").is_none() == is_restored));
        let (done, undone) = outcomes.get();
        outcomes.set((done + u64::from(is_restored), undone + cluster.count(Count::Revocations)));
    });
    assert!(matches!(outcomes.get(), (1.., 1..)), "the sweep meets both: {outcomes:?}");
}
