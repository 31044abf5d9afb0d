//! Recovery on real files: what a crash may leave must start, and damage must not.

mod member;

use std::fs;

use member::{
    BLOCKS_PER_SEGMENT, History, IN_PAYLOAD, LARGE, Member, SEGMENT_SIZE, SMALL, Spot, open,
};
use zabra_engine::store::{BLOCK, Chore, Done, Promise, Recovered, StoreError};
use zabra_proto::Zxid;

/// Another member's snapshot, and the history that it holds.
fn leaders_snapshot() -> (Vec<u8>, History) {
    let mut leader = Member::new();
    leader.write(LARGE);
    let name = leader.snapshot();
    (fs::read(leader.snapshot_file(name)).unwrap(), leader.history())
}

#[test]
fn only_what_a_commit_mark_covers_is_applied() {
    let mut member = Member::new();
    member.write_small(2);
    member.commit();
    let committed = member.history();
    member.write_small(BLOCKS_PER_SEGMENT);
    let (_, Recovered { state, tail, .. }) = open(member.root.path()).unwrap();
    assert_eq!(((state.zxid(), state.digest()), tail.len()), (committed, BLOCKS_PER_SEGMENT));

    member.seal();
    let (_, Recovered { state, tail, .. }) = open(member.root.path()).unwrap();
    assert_eq!(((state.committed(), state.digest()), tail.len()), (member.history(), 0));
}

#[test]
fn a_batch_may_be_larger_than_a_segment() {
    let mut member = Member::new();
    for size in [SMALL, 2 * SEGMENT_SIZE, SMALL] {
        member.write(size);
    }
    member.assert_recovers();
}

#[test]
fn a_torn_write_is_dropped_whichever_blocks_it_lacks() {
    // In the middle of a segment, and as the first write of the next.
    for earlier in [2, BLOCKS_PER_SEGMENT] {
        for lacking in [&[0][..], &[1], &[2], &[0, 1], &[0, 2], &[1, 2]] {
            let mut member = Member::new();
            member.write_small(earlier);
            let acknowledged = member.history();
            let torn = member.write(LARGE);
            lacking.iter().for_each(|&block| torn.zero_block(block));

            let mut member = member.restart();
            assert_eq!(member.history(), acknowledged, "without blocks {lacking:?}");
            member.write(SMALL);
            member.assert_recovers();
        }
    }
}

#[test]
fn a_bad_batch_with_another_after_it_is_damage() {
    for at in [0, IN_PAYLOAD] {
        let mut member = Member::new();
        let batches = member.write_small(3);
        batches[1].flip(at, 0);
        member.assert_damaged(&batches[1]);
    }
}

#[test]
fn a_seal_tells_damage_to_the_last_batch_from_a_torn_write() {
    // The second time, the seal begins a new segment.
    for count in [3, BLOCKS_PER_SEGMENT] {
        let mut member = Member::new();
        let last = member.write_small(count).pop().unwrap();
        member.seal();
        last.zero_block(0);
        member.assert_damaged(&last);
    }
}

#[test]
fn a_segment_that_ends_before_the_next_begins_is_damage() {
    let mut member = Member::new();
    let last = member.write_small(3).pop().unwrap();
    let mut member = member.restart();
    assert_ne!(member.write(SMALL).file, last.file, "a start continues in a new segment");
    last.zero_block(0);
    member.assert_damaged(&last);
}

#[test]
fn a_lost_first_header_is_damage_if_a_later_header_or_segment_exists() {
    let mut member = Member::new();
    let first = member.write_small(2).remove(0);
    first.zero_block(0);
    member.assert_damaged(&first);

    let mut member = Member::new();
    let only = member.write(SMALL);
    let mut member = member.restart();
    member.write(SMALL);
    only.zero_block(0);
    member.assert_damaged(&only);
}

#[test]
fn a_batch_in_the_wrong_place_is_damage() {
    let mut member = Member::new();
    let batches = member.write_small(3);
    let segment = fs::read(&batches[0].file).unwrap();
    batches[1].overwrite(0, &segment[2 * BLOCK..3 * BLOCK]);
    member.assert_damaged(&batches[1]);
}

#[test]
fn a_lost_segment_is_named() {
    let mut member = Member::new();
    let last = member.write_small(2 * BLOCKS_PER_SEGMENT + 1).pop().unwrap();
    let (written, blank): (Vec<_>, Vec<_>) =
        member.files("log-").into_iter().partition(|file| *file <= last.file);
    for file in &written {
        let aside = member.root.path().join("aside");
        fs::rename(file, &aside).unwrap();
        member.assert_missing(file);
        fs::rename(&aside, file).unwrap();
    }
    blank.iter().for_each(|file| fs::remove_file(file).unwrap());
    member.assert_missing(&blank[0]);
}

#[test]
fn a_last_segment_that_was_cut_short_is_damage() {
    let mut member = Member::new();
    member.write_small(3);
    let last = member.seal().file;
    for blocks in [2, 0] {
        let file = fs::File::options().write(true).open(&last).unwrap();
        file.set_len((blocks * BLOCK) as u64).unwrap();
        assert!(matches!(member.recover(), Err(StoreError::CutShort { file }) if file == last));
    }
}

#[test]
fn truncation_drops_exactly_the_tail() {
    let mut member = Member::new();
    member.write_small(2);
    // The cut falls inside one write, and whole segments lie beyond it.
    member.append(SMALL);
    let shared = member.state.zxid();
    member.write_small(2 * BLOCKS_PER_SEGMENT);
    let untruncated = member.history();
    member.truncate(shared);
    assert_eq!(member.recover().unwrap(), untruncated, "the disk learns with the next write");

    member.write_small(2);
    member.assert_recovers();
    let mut member = member.restart();
    member.write(SMALL);
    member.seal();
    member.assert_recovers();
}

#[test]
fn history_is_read_back_without_what_was_truncated() {
    let mut member = Member::new();
    member.append(SMALL);
    member.append(SMALL);
    member.write_small(2);
    member.truncate(Zxid::new(1, 1));
    member.write_small(2);

    let (mut reached, mut ends) = (Zxid::new(1, 0), Vec::new());
    while reached < member.log.durable() {
        let span = member.log.span_after(reached).unwrap();
        let done = member.store.perform(Chore::Read { reader: 1, span });
        let Done::Read { batches: Ok(batches), .. } = done else { panic!("not read") };
        for batch in batches {
            assert_eq!(std::mem::replace(&mut reached, batch.last), batch.previous);
            ends.push(reached);
        }
    }
    assert_eq!(ends, [Zxid::new(1, 1), Zxid::new(2, 0), Zxid::new(2, 1)]);
}

#[test]
fn the_old_batches_in_a_recycled_segment_count_for_nothing() {
    let mut member = Member::new();
    let names = member.snapshots(5);
    member.purge(u64::MAX, names[0]);
    assert!(!member.files("spare-").is_empty());

    // Every state on the way: blank with old batches, partly overwritten, and full.
    let mut has_met_old_batches = false;
    for _ in 0..6 * BLOCKS_PER_SEGMENT {
        let Spot { file, offset } = member.write(SMALL);
        let rest = &fs::read(file).unwrap()[offset as usize + BLOCK..];
        has_met_old_batches |= rest.starts_with(b"ZABRALOG");
        member.assert_recovers();
    }
    assert!(has_met_old_batches && member.files("spare-").is_empty());
}

#[test]
fn a_bad_snapshot_gives_way_to_the_one_before_and_then_to_the_whole_log() {
    let mut member = Member::new();
    let names = member.snapshots(2);
    member.write(SMALL);
    for (rotten, loaded) in [(names[1], Some(names[0])), (names[0], None)] {
        member.rot(rotten);
        let (_, Recovered { snapshot, is_fallback, .. }) = open(member.root.path()).unwrap();
        assert_eq!((snapshot, is_fallback), (loaded, true));
        member.assert_recovers();
    }
}

#[test]
fn a_purged_log_is_never_served_without_its_snapshot() {
    let mut member = Member::new();
    let names = member.snapshots(3);
    member.purge(u64::MAX, names[0]);
    names.iter().for_each(|&name| member.rot(name));
    let newest = member.snapshot_file(names[2]);
    assert!(
        matches!(member.recover(), Err(StoreError::BadSnapshot { file, .. }) if file == newest)
    );

    member.files("snapshot-").iter().for_each(|file| fs::remove_file(file).unwrap());
    member.assert_missing(&member.store.segment_path(1));
}

#[test]
fn purge_keeps_three_snapshots_and_the_log_that_they_and_followers_need() {
    let mut member = Member::new();
    let names = member.snapshots(5);
    for (needed, first_kept) in [(2, 2), (u64::MAX, names[2].segment)] {
        assert_eq!(member.purge(needed, names[0]), first_kept);
        assert_eq!(member.files("log-")[0], member.store.segment_path(first_kept));
    }
    assert_eq!(member.files("snapshot-").len(), 3);
    names[3..].iter().for_each(|&name| member.rot(name));
    member.assert_recovers();
}

#[test]
fn purge_does_not_count_rotten_snapshots() {
    let mut member = Member::new();
    let names = member.snapshots(7);
    names[3..6].iter().for_each(|&name| member.rot(name));
    assert_eq!(member.purge(u64::MAX, names[6]), names[1].segment);
    assert_eq!(member.files("snapshot-")[0], member.snapshot_file(names[1]));
    [names[6], names[2]].into_iter().for_each(|name| member.rot(name));
    member.assert_recovers();
}

#[test]
fn a_leaders_snapshot_replaces_everything_even_higher_zxids() {
    let (snapshot, leaders) = leaders_snapshot();
    let mut member = Member::new();
    member.snapshots(2);
    assert!(member.history().0 > leaders.0);
    let before = member.contents();

    let name = member.install(&snapshot).unwrap();
    assert_eq!(member.recover().unwrap(), leaders);
    assert_eq!(member.files("snapshot-"), [member.snapshot_file(name)]);
    assert_eq!(member.files("log-")[0], member.store.segment_path(name.segment));

    // A crash may bring back what was deleted.
    for (file, bytes) in before.iter().filter(|(file, _)| !file.exists()) {
        fs::write(file, bytes).unwrap();
    }
    assert_eq!(member.recover().unwrap(), leaders);
    member.write_small(2);
    member.assert_recovers();
}

#[test]
fn a_leaders_snapshot_that_is_not_whole_changes_nothing() {
    let (snapshot, _) = leaders_snapshot();
    let mut member = Member::new();
    member.write_small(2);
    let before = member.contents();
    let refused = member.install(&snapshot[..snapshot.len() - 1]);
    assert!(matches!(refused, Err(StoreError::BadSnapshot { .. })));

    member.receive(&snapshot);
    member.assert_recovers();
    assert!(member.contents() == before, "a start deletes what was unfinished");
}

#[test]
fn nothing_stands_in_for_a_leaders_snapshot_that_has_rotted() {
    for later_writes in [0, 1] {
        let mut member = Member::new();
        let name = member.install(&leaders_snapshot().0).unwrap();
        member.write_small(later_writes);
        member.rot(name);
        let recovered = member.recover();
        assert!(matches!(recovered, Err(StoreError::BadSnapshot { .. })), "{recovered:?}");
    }
}

#[test]
fn a_promise_outlives_a_restart_and_a_later_one_that_was_torn() {
    let member = Member::new();
    assert_eq!(open(member.root.path()).unwrap().1.promise, Promise::BLANK);
    let promise = Promise { epoch: 7, blank_until: Zxid::ZERO };
    assert!(matches!(member.store.perform(Chore::Promise(promise)), Done::Promised(_)));
    fs::write(member.root.path().join("data/identity.tmp"), b"ZABRA").unwrap();
    assert_eq!(open(member.root.path()).unwrap().1.promise, promise);
}

#[test]
fn an_interrupted_set_up_is_begun_again() {
    let member = Member::new();
    let made =
        [member.files("log-"), member.files("identity").into_iter().rev().collect()].concat();
    for finished in 0..made.len() {
        made[finished..].iter().for_each(|file| fs::remove_file(file).unwrap());
        member.assert_recovers();
    }
}

#[test]
fn directories_that_do_not_belong_together_are_refused_and_left_alone() {
    let (mut member, stranger) = (Member::new(), Member::new());
    member.write(SMALL);
    for (file, foreign) in member.files("identity").into_iter().zip(stranger.files("identity")) {
        let own = fs::read(&file).unwrap();
        fs::copy(foreign, &file).unwrap();
        assert!(matches!(member.recover(), Err(StoreError::Mismatched { .. })));
        Spot { file: file.clone(), offset: 0 }.flip(20, 0);
        assert!(matches!(member.recover(), Err(StoreError::BadIdentity { .. })));
        fs::remove_file(&file).unwrap();
        let before = member.contents();
        member.assert_missing(&file);
        assert!(member.contents() == before);
        fs::write(&file, own).unwrap();
    }
    member.assert_recovers();
}

#[test]
fn damage_anywhere_in_a_sealed_log_is_refused_or_harmless() {
    let (mut member, mut random) = (Member::new(), fastrand::Rng::with_seed(1));
    let mut write_some = |member: &mut Member| {
        (0..6).map(|_| member.write(random.usize(..LARGE))).collect::<Vec<_>>()
    };
    let mut batches = write_some(&mut member);
    let shared = member.state.zxid();
    batches.extend(write_some(&mut member));
    member.truncate(shared);
    batches.extend(write_some(&mut member));
    let mut member = member.restart();
    batches.extend(write_some(&mut member));
    batches.push(member.seal());

    let (mut refused, mut harmless) = (0, 0);
    let mut judge = |spot: &Spot, damage: &dyn Fn()| {
        let intact = fs::read(&spot.file).unwrap();
        damage();
        match member.recover() {
            Ok(history) => {
                assert_eq!(history, member.history(), "damage near {spot:?} went unnoticed");
                harmless += 1;
            }
            Err(StoreError::Damaged { file, .. }) if file == spot.file => refused += 1,
            Err(error) => panic!("damage near {spot:?} was misreported: {error}"),
        }
        Spot { offset: 0, ..spot.clone() }.overwrite(0, &intact);
    };
    for batch in batches.iter().cycle().take(16 * batches.len()) {
        let (at, bit) = (random.usize(..IN_PAYLOAD), random.u8(..8));
        judge(batch, &|| batch.flip(at, bit));
    }
    for segment in member.files("log-").into_iter().map(|file| Spot { file, offset: 0 }) {
        for block in 0..BLOCKS_PER_SEGMENT {
            let (at, bit) = (block * BLOCK + random.usize(..BLOCK), random.u8(..8));
            judge(&segment, &|| segment.flip(at, bit));
            judge(&segment, &|| segment.zero_block(block));
        }
    }
    assert!(refused > 100 && harmless > 100, "{refused} refused, {harmless} harmless");
}
