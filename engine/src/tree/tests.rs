//! The tree against a plain map, alone and with reader threads.

use std::collections::BTreeMap;
use std::sync::RwLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use bytes::Bytes;
use fastrand::Rng;
use zabra_proto::path;

use super::testing::{create, data, delete, parent, rooted};
use super::*;
use crate::snapshot::SnapshotJob;

#[derive(Clone, Debug, Default)]
struct Plain {
    data: Option<Bytes>,
    acl: Bytes,
    mzxid: u64,
}

/// What the tree should hold at one zxid.
#[derive(Clone, Default)]
struct Model(BTreeMap<Vec<u8>, Plain>);

impl Model {
    fn children(&self, parent: &[u8]) -> Vec<Vec<u8>> {
        let prefix = path::join(parent, b"");
        let below = self.0.range(prefix.clone()..).map_while(|(key, _)| key.strip_prefix(&*prefix));
        below.filter(|name| !name.is_empty() && !name.contains(&b'/')).map(Vec::from).collect()
    }

    fn assert_key(&self, view: View, key: &[u8]) {
        let (mut listed, children) = (view.children(key), self.children(key));
        listed.sort();
        assert_eq!(listed, children, "children of {}", key.escape_ascii());
        let found = view.get(key).map(|node| {
            (node.data(), node.acl(), node.meta.mzxid, node.meta.num_children as usize)
        });
        let expected = self
            .0
            .get(key)
            .map(|node| (node.data.as_deref(), &*node.acl, node.mzxid, listed.len()));
        assert_eq!(found, expected, "{}", key.escape_ascii());
    }

    fn assert_whole(&self, view: View) {
        self.0.keys().for_each(|key| self.assert_key(view, key));
        assert_eq!(view.count_descendants(path::ROOT) + 1, self.0.len());
    }
}

/// Few enough keys that each is created and deleted often, and enough to outgrow the first table.
fn random_key(rng: &mut Rng) -> Vec<u8> {
    (0..rng.usize(1..=3)).flat_map(|_| [b'/', rng.u8(b'a'..=b'd')]).collect()
}

/// Empty, short, near the limit for inline bodies, or well past it.
fn random_bytes(rng: &mut Rng) -> Bytes {
    let length = [0, rng.usize(..40), rng.usize(..40), rng.usize(1270..1290), 3000][rng.usize(..5)];
    vec![rng.u8(..); length].into()
}

/// A tree and its models, changed at random. Zxids that were rolled back are used again.
struct Twin {
    rng: Rng,
    tree: Tree,
    /// Indexed by zxid.
    history: Vec<(Arc<Model>, Savepoint)>,
    committed: usize,
    frozen_at: Option<usize>,
    rebases: usize,
}

impl Twin {
    fn new(seed: u64) -> Twin {
        let (tree, model) = (rooted(), Model([(path::ROOT.into(), Plain::default())].into()));
        let history = vec![(Arc::new(model), tree.savepoint())];
        Twin { rng: Rng::with_seed(seed), tree, history, committed: 0, frozen_at: None, rebases: 0 }
    }

    fn last(&self) -> usize {
        self.history.len() - 1
    }

    fn step(&mut self) -> Option<CommitMark> {
        match self.rng.u8(..20) {
            0..8 => self.write(),
            8 => self.roll_back(),
            9..14 => {
                self.committed = self.rng.usize(self.committed..=self.last());
                return Some(self.tree.commit(Zxid(self.committed as u64)));
            }
            14..19 => {
                self.tree.prune();
                self.tree.take_garbage();
            }
            _ => self.work_on_snapshot(),
        }
        None
    }

    fn write(&mut self) {
        let mut model = Model::clone(&self.history[self.last()].0);
        for _ in 0..self.rng.usize(..6) {
            self.change(&mut model, Zxid(self.history.len() as u64));
        }
        model.assert_key(self.tree.head(), &random_key(&mut self.rng));
        self.history.push((Arc::new(model), self.tree.savepoint()));
    }

    fn change(&mut self, model: &mut Model, zxid: Zxid) {
        let (rng, tree) = (&mut self.rng, &mut self.tree);
        let key = random_key(rng);
        let data = (rng.u8(..8) > 0).then(|| random_bytes(rng));
        let new = Plain { data, acl: random_bytes(rng), mzxid: zxid.0 };
        let whole = Body { data: Some(new.data.as_deref()), acl: Some(&new.acl) };
        let is_leaf = model.children(&key).is_empty();
        let has_parent = model.0.contains_key(parent(&key));
        match model.0.get_mut(&key) {
            None if has_parent => {
                create(tree, zxid, &key, whole);
                model.0.insert(key, new);
            }
            None => {
                assert_eq!(tree.update(zxid, &key, whole, |_| ()).err(), Some(Conflict));
                assert_eq!(tree.remove(zxid, &key).err(), Some(Conflict));
            }
            Some(_) if is_leaf && rng.bool() => {
                delete(tree, zxid, &key);
                model.0.remove(&key);
            }
            Some(node) => {
                assert_eq!(tree.insert(zxid, &key, Meta::default(), whole), Err(Conflict));
                assert!(is_leaf || tree.remove(zxid, &key).is_err());
                let data = whole.data.filter(|_| rng.bool());
                let acl = whole.acl.filter(|_| rng.bool());
                tree.update(zxid, &key, Body { data, acl }, |meta| meta.mzxid = zxid.0).unwrap();
                node.mzxid = zxid.0;
                data.inspect(|_| node.data.clone_from(&new.data));
                acl.inspect(|_| node.acl.clone_from(&new.acl));
            }
        }
    }

    fn roll_back(&mut self) {
        let kept = self.rng.usize(self.committed..=self.last());
        self.history.truncate(kept + 1);
        self.tree.roll_back(self.history[kept].1);
        self.frozen_at = self.frozen_at.map(|zxid| zxid.min(kept));
        self.history[kept].0.assert_whole(self.tree.head());
    }

    fn work_on_snapshot(&mut self) {
        match (self.frozen_at, self.tree.frozen()) {
            (None, _) if self.rng.bool() => {
                self.tree.freeze();
                self.frozen_at = Some(self.last());
            }
            (Some(at), Some(tree)) if at <= self.committed => {
                let (model, Savepoint { totals, .. }) = &self.history[at];
                let job =
                    SnapshotJob { tree, totals: *totals, summary: vec![], zxid: Zxid(at as u64) };
                let snapshot = job.in_memory();
                model.assert_whole(Tree::new(Some(snapshot.clone())).head());
                self.tree.rebase(snapshot);
                (self.frozen_at, self.rebases) = (None, self.rebases + 1);
            }
            _ => {}
        }
    }
}

#[test]
fn readers_see_the_tree_as_of_their_own_cursors() {
    for seed in 0..20 {
        let mut twin = Twin::new(seed);
        let mut readers = [(); 3].map(|()| twin.tree.reader());
        for _ in 0..1500 {
            twin.step().into_iter().for_each(CommitMark::publish);
            let reader = &mut readers[twin.rng.usize(..3)];
            match twin.rng.u8(..40) {
                0 => *reader = twin.tree.reader(),
                1..10 => {
                    let mark = reader.load_mark();
                    reader.advance(Zxid(twin.rng.u64(reader.cursor().0..=mark.0)));
                }
                10..20 => reader.announce(),
                20..22 => twin.history[reader.cursor().0 as usize].0.assert_whole(reader.view()),
                _ => {}
            }
            let keys = [(); 3].map(|()| random_key(&mut twin.rng));
            reader.view().prefetch(keys.iter().map(Vec::as_slice));
            twin.history[reader.cursor().0 as usize].0.assert_key(reader.view(), &keys[0]);
        }
        assert!(twin.rebases > 3, "seed {seed} hardly took snapshots");
    }
}

#[test]
fn reader_threads_see_only_committed_states_while_the_writer_works() {
    const READS: usize = 20_000;
    let mut twin = Twin::new(7);
    let (committed, reads) = (RwLock::new(vec![twin.history[0].0.clone()]), AtomicUsize::new(0));
    let read = |seed, mut reader: Reader| {
        let mut rng = Rng::with_seed(seed);
        while reads.fetch_add(1, Relaxed) < READS {
            let mark = reader.load_mark();
            reader.advance(Zxid(rng.u64(reader.cursor().0..=mark.0)));
            reader.announce();
            let model = committed.read().unwrap()[reader.cursor().0 as usize].clone();
            (0..8).for_each(|_| model.assert_key(reader.view(), &random_key(&mut rng)));
            if reader.cursor() == mark {
                thread::yield_now();
            }
        }
    };
    thread::scope(|scope| {
        let threads = [1, 2].map(|seed| {
            let reader = twin.tree.reader();
            scope.spawn(move || read(seed, reader))
        });
        while twin.rebases < 10 || !threads.iter().all(|thread| thread.is_finished()) {
            let Some(mark) = twin.step() else { continue };
            let mut committed = committed.write().unwrap();
            let fresh = &twin.history[committed.len()..=twin.committed];
            committed.extend(fresh.iter().map(|(model, _)| model.clone()));
            mark.publish();
        }
    });
}

#[test]
fn every_key_stays_findable_while_the_table_grows() {
    let (mut tree, mut rng) = (rooted(), Rng::with_seed(1));
    let key = |number: usize| format!("/{number}").into_bytes();
    for number in 0..20_000 {
        create(&mut tree, Zxid(1), &key(number), data(&key(number)));
        for probe in [number, rng.usize(..=number)].map(key) {
            assert_eq!(tree.head().get(&probe).unwrap().data(), Some(&*probe));
        }
        assert!(tree.head().get(&key(number + 1)).is_none());
    }
    assert_eq!(tree.head().count_descendants(path::ROOT), 20_000);
}

#[test]
fn old_versions_are_kept_for_a_slow_reader_and_reused_after_it() {
    let mut tree = rooted();
    let mut reader = tree.reader();
    let rewrite = |tree: &mut Tree, zxids: std::ops::Range<u64>| {
        let before = tree.overlay_size();
        for zxid in zxids.map(Zxid) {
            tree.update(zxid, path::ROOT, data(&[1; 1000]), |_| ()).unwrap();
            tree.commit(zxid).publish();
            tree.prune();
        }
        tree.overlay_size() - before
    };
    assert!(rewrite(&mut tree, 1..1000) > 900_000);
    assert_eq!(reader.view().get(path::ROOT).unwrap().data(), None);
    reader.catch_up();
    tree.prune();
    assert_eq!(rewrite(&mut tree, 1000..1990), 0);
}

#[test]
fn a_queue_lists_only_what_is_in_it() {
    let mut tree = rooted();
    let key = |number: u64| format!("/{number}").into_bytes();
    create(&mut tree, Zxid::ZERO, &key(0), Body::default());
    for zxid in (1..=500).map(Zxid) {
        create(&mut tree, zxid, &key(zxid.0), Body::default());
        delete(&mut tree, zxid, &key(zxid.0 - 1));
        tree.commit(zxid).publish();
        tree.prune();
    }
    assert_eq!(tree.head().children(path::ROOT), [b"500"]);
    assert_eq!(tree.active.overlay.entry(path::ROOT).unwrap().links().count(), 1);
}

#[test]
fn a_new_child_shares_its_parents_large_value() {
    let mut tree = rooted();
    create(&mut tree, Zxid(1), b"/a", data(&[7; 100_000]));
    let before = tree.head().get(b"/a").unwrap().shared_data();
    create(&mut tree, Zxid(2), b"/a/b", Body::default());
    assert_eq!(tree.head().get(b"/a").unwrap().shared_data().as_ptr(), before.as_ptr());

    create(&mut tree, Zxid(3), b"/a/c", Body::default());
    tree.roll_back(Savepoint { pushed: tree.pushed - 2, totals: tree.totals() });
    drop(tree);
    assert!(before.is_unique(), "live and popped versions all let go of it");
}

#[test]
fn replaced_layers_are_garbage_only_once_every_reader_has_let_go() {
    let mut tree = rooted();
    let mut reader = tree.reader();
    tree.freeze();
    assert!(tree.take_garbage().is_empty() && tree.has_retired_layers());
    reader.load_mark();
    assert_eq!((tree.take_garbage().len(), tree.has_retired_layers()), (1, false));
}

#[test]
fn a_reader_outlives_its_tree() {
    let mut tree = rooted();
    create(&mut tree, Zxid::ZERO, b"/a", data(&[7; 5000]));
    let reader = tree.reader();
    drop(tree);
    assert_eq!(reader.view().get(b"/a").unwrap().data(), Some(&[7; 5000][..]));
}

#[test]
#[should_panic = "a committed change cannot be taken back"]
fn what_readers_may_see_cannot_be_rolled_back() {
    let mut tree = rooted();
    let savepoint = tree.savepoint();
    create(&mut tree, Zxid(1), b"/a", Body::default());
    tree.commit(Zxid(1)).publish();
    tree.roll_back(savepoint);
}

#[test]
#[should_panic = "is outside"]
fn a_cursor_cannot_pass_the_mark() {
    rooted().reader().advance(Zxid(1));
}
