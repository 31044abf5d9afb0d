//! The writer against a reader, under every interleaving and reordering that loom can find.
//!
//! `RUSTFLAGS="--cfg loom" cargo test -p zabra-engine --lib --target-dir target/loom loom`
//!
//! Besides the assertions here, loom reports any version that is read before it is published or
//! after it is freed: see [`super::sync::Canary`].

use loom::thread;
use zabra_proto::{Zxid, path};

use super::testing::{create, data, delete, rooted};
use super::{Reader, Tree};
use crate::snapshot::SnapshotJob;

/// loom's own stacks are too small for a tree.
const STACK: usize = 64 << 10;

/// Runs `write` beside `read`, on a tree whose `/a` holds the byte 0.
fn check(write: fn(&mut Tree), read: fn(&mut Reader)) {
    loom::model(move || {
        let writer = spawn(move || {
            let mut tree = rooted();
            create(&mut tree, Zxid::ZERO, b"/a", data(&[0]));
            tree.prune();
            let mut reader = tree.reader();
            let reading = spawn(move || read(&mut reader));
            write(&mut tree);
            reading.join().unwrap();
        });
        writer.join().unwrap();
    });
}

fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> thread::JoinHandle<T> {
    thread::Builder::new().stack_size(STACK).spawn(work).unwrap()
}

fn set(tree: &mut Tree, zxid: u64, value: u8) {
    tree.update(Zxid(zxid), b"/a", data(&[value]), |_| ()).unwrap();
}

fn commit(tree: &mut Tree, zxid: u64) {
    tree.commit(Zxid(zxid)).publish();
    tree.prune();
}

/// The writers below give `/a` the number of the zxid that they commit.
fn assert_value_follows_cursor(reader: &Reader) {
    assert_eq!(reader.view().get(b"/a").unwrap().data(), Some(&[reader.cursor().0 as u8][..]));
}

fn read_catch_up_and_read(reader: &mut Reader) {
    assert_value_follows_cursor(reader);
    reader.catch_up();
    assert_value_follows_cursor(reader);
}

#[test]
fn the_mark_shows_a_transaction_whole_or_not_at_all() {
    check(
        |tree| {
            set(tree, 1, 1);
            create(tree, Zxid(1), b"/b", data(&[]));
            commit(tree, 1);
        },
        |reader| {
            let is_committed = reader.catch_up() == Zxid(1);
            assert_value_follows_cursor(reader);
            assert_eq!(reader.view().get(b"/b").is_some(), is_committed);
        },
    );
}

#[test]
fn keys_stay_findable_while_the_table_grows() {
    check(
        |tree| {
            for key in [b"b", b"c", b"d"] {
                tree.insert(Zxid(1), key, Default::default(), data(key)).unwrap();
            }
            set(tree, 1, 1);
            commit(tree, 1);
        },
        |reader| {
            let is_committed = reader.catch_up() == Zxid(1);
            assert_eq!(reader.view().get(b"d").is_some(), is_committed);
            assert_value_follows_cursor(reader);
        },
    );
}

#[test]
fn a_version_is_reused_only_after_the_reader_has_left_it() {
    check(
        |tree| {
            for zxid in 1..=3 {
                set(tree, zxid, zxid as u8);
                commit(tree, zxid);
            }
        },
        read_catch_up_and_read,
    );
}

#[test]
fn a_version_that_is_taken_back_is_never_shown_and_outlasts_those_passing_it() {
    check(
        |tree| {
            let savepoint = tree.savepoint();
            set(tree, 1, 99);
            tree.roll_back(savepoint);
            tree.prune();
            set(tree, 1, 1);
            commit(tree, 1);
            set(tree, 2, 99);
        },
        read_catch_up_and_read,
    );
}

#[test]
fn children_are_listed_as_of_the_cursor_while_their_list_changes() {
    check(
        |tree| {
            create(tree, Zxid(1), b"/b", data(&[]));
            delete(tree, Zxid(1), b"/a");
            commit(tree, 1);
        },
        |reader| {
            let expected = [b"a", b"b"][reader.catch_up().0 as usize];
            assert_eq!(reader.view().children(path::ROOT), [expected]);
        },
    );
}

#[test]
fn what_a_roll_back_uncovers_is_whole() {
    check(
        |tree| {
            create(tree, Zxid(1), b"/b", data(&[]));
            let savepoint = tree.savepoint();
            create(tree, Zxid(2), b"/c", data(&[]));
            tree.roll_back(savepoint);
        },
        |reader| {
            assert_eq!(reader.view().get(path::ROOT).unwrap().meta.num_children, 1);
            assert_eq!(reader.view().children(path::ROOT), [b"a"]);
        },
    );
}

#[test]
fn a_reader_follows_the_tree_through_a_freeze_and_a_rebase() {
    check(
        |tree| {
            let totals = tree.totals();
            tree.freeze();
            set(tree, 1, 1);
            commit(tree, 1);
            let (frozen, summary) = (tree.frozen().unwrap(), Vec::new());
            tree.rebase(
                SnapshotJob { tree: frozen, totals, summary, zxid: Zxid::ZERO }.in_memory(),
            );
        },
        read_catch_up_and_read,
    );
}
