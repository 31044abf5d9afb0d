//! A store in a temporary directory, and the means to write to it and to damage it.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;
use zabra_engine::Time;
use zabra_engine::outcome::Outcomes;
use zabra_engine::state::{Draft, Stamp, State};
use zabra_engine::store::{
    BLOCK, Chore, Done, Log, LogSettings, Recovered, SnapshotName, Store, StoreError,
};
use zabra_engine::txn::{Batch, Change};
use zabra_net::Files;
use zabra_proto::{OpCode, SessionId, Zxid};

pub const BLOCKS_PER_SEGMENT: usize = 8;
pub const SEGMENT_SIZE: usize = BLOCKS_PER_SEGMENT * BLOCK;
/// Values that make a batch of one block, and of three.
pub const SMALL: usize = 100;
pub const LARGE: usize = 2 * BLOCK;
/// A byte of every batch's transactions, past its header.
pub const IN_PAYLOAD: usize = 100;

/// A last zxid, and the digest of the tree there.
pub type History = (Zxid, u64);

/// Where a batch begins, or a whole file.
#[derive(Clone, Debug)]
pub struct Spot {
    pub file: PathBuf,
    pub offset: u64,
}

impl Spot {
    pub fn overwrite(&self, at: usize, bytes: &[u8]) {
        let file = File::options().write(true).open(&self.file).unwrap();
        file.write_all_at(bytes, self.offset + at as u64).unwrap();
    }

    pub fn flip(&self, at: usize, bit: u8) {
        let byte = fs::read(&self.file).unwrap()[self.offset as usize + at];
        self.overwrite(at, &[byte ^ 1 << bit]);
    }

    pub fn zero_block(&self, block: usize) {
        self.overwrite(block * BLOCK, &[0; BLOCK]);
    }
}

pub fn open(root: &Path) -> Result<(Store<Files>, Recovered), StoreError> {
    let dirs = ["data", "log"].map(|name| root.join(name));
    dirs.iter().for_each(|dir| fs::create_dir_all(dir).unwrap());
    let settings = LogSettings { segment_size: SEGMENT_SIZE as u64, enabled: true };
    // Each root gets a salt of its own.
    let salt = crc32c::crc32c(root.as_os_str().as_encoded_bytes());
    Store::open(Files, dirs, settings, salt.into())
}

fn with_tail(mut state: State, tail: &[Batch]) -> State {
    tail.iter().for_each(|batch| state.apply(batch, &mut Outcomes::default()).unwrap());
    state
}

/// A store, driven as a replica drives it.
pub struct Member {
    pub root: TempDir,
    pub store: Store<Files>,
    pub log: Log,
    pub state: State,
    epoch: u32,
    now: Time,
}

impl Member {
    pub fn new() -> Member {
        Member::start(TempDir::new().unwrap(), 1)
    }

    fn start(root: TempDir, epoch: u32) -> Member {
        let (store, Recovered { state, tail, log, .. }) = open(root.path()).unwrap();
        Member { root, store, log, state: with_tail(state, &tail), epoch, now: Time::ZERO }
    }

    pub fn restart(self) -> Member {
        Member::start(self.root, self.epoch + 1)
    }

    pub fn history(&self) -> History {
        (self.state.zxid(), self.state.digest())
    }

    /// What a start would find now.
    pub fn recover(&self) -> Result<History, StoreError> {
        let (_, Recovered { state, tail, log, .. }) = open(self.root.path())?;
        let state = with_tail(state, &tail);
        assert_eq!(log.durable(), state.zxid());
        Ok((state.zxid(), state.digest()))
    }

    #[track_caller]
    pub fn assert_recovers(&self) {
        assert_eq!(self.recover().unwrap(), self.history());
    }

    #[track_caller]
    pub fn assert_damaged(&self, spot: &Spot) {
        match self.recover() {
            Err(StoreError::Damaged { file, offset }) => {
                assert_eq!((&file, offset), (&spot.file, spot.offset))
            }
            other => panic!("expected damage at {spot:?}, and got {other:?}"),
        }
    }

    #[track_caller]
    pub fn assert_missing(&self, lost: &Path) {
        match self.recover() {
            Err(StoreError::Missing { file }) => assert_eq!(file, lost),
            other => panic!("expected {lost:?} to be missed, and got {other:?}"),
        }
    }

    /// Queues the creation of a node, so that every transaction shows in the digest.
    pub fn append(&mut self, size: usize) {
        let (previous, mut draft) = (self.state.zxid(), Draft::default());
        let zxid = previous.next().unwrap().max(Zxid::new(self.epoch, 0));
        let (path, data) = (format!("/{zxid}"), vec![7; size]);
        let create = Change::Create {
            opcode: OpCode::Create,
            path: path.as_bytes(),
            data: Some(&data),
            acl: &[],
            owner: 0,
            parent_cversion: 0,
        };
        self.state.order_own(Stamp { zxid, time: 1 }, SessionId::NONE, create, &mut draft);
        self.log.append(Batch { previous, last: zxid, txns: draft.txns.into() });
    }

    /// Writes what is queued, or else a seal.
    fn flush(&mut self) -> Spot {
        while let Some(chore) = self.log.next_chore() {
            let Done::Prepared { segment, is_raw } = self.store.perform(chore) else {
                panic!("no segment")
            };
            self.log.on_prepared(segment, is_raw);
        }
        self.now += Duration::from_secs(1);
        let write = self.log.next_write(self.now).expect("there is something to write");
        let spot = Spot { file: self.store.segment_path(write.segment), offset: write.offset };
        spot.overwrite(0, &write.parts.concat());
        self.log.on_written();
        spot
    }

    pub fn write(&mut self, size: usize) -> Spot {
        self.append(size);
        self.flush()
    }

    pub fn write_small(&mut self, count: usize) -> Vec<Spot> {
        (0..count).map(|_| self.write(SMALL)).collect()
    }

    pub fn commit(&mut self) {
        self.state.commit(self.state.zxid()).publish();
        self.state.tidy();
        self.log.mark_committed(self.state.zxid());
    }

    pub fn seal(&mut self) -> Spot {
        self.commit();
        self.flush()
    }

    /// Drops what follows `zxid`, as the leader of the next epoch would ask.
    pub fn truncate(&mut self, zxid: Zxid) {
        self.state.roll_back(zxid);
        self.log.truncate(zxid);
        self.epoch += 1;
    }

    pub fn snapshot(&mut self) -> SnapshotName {
        self.state.freeze();
        self.commit();
        let job = self.state.snapshot_job().unwrap();
        let segment = self.log.segment_after(job.zxid);
        let done = self.store.perform(Chore::Snapshot { job, segment, hash_key: [1; 16] });
        let Done::Snapshotted(written) = done else { panic!("not a snapshot") };
        let (name, snapshot) = written.unwrap();
        self.state.rebase(snapshot);
        name
    }

    /// Takes `count` snapshots, each in the middle of a later segment than the one before.
    pub fn snapshots(&mut self, count: usize) -> Vec<SnapshotName> {
        let one = |_| {
            self.write_small(BLOCKS_PER_SEGMENT + 1);
            self.snapshot()
        };
        (0..count).map(one).collect()
    }

    pub fn snapshot_file(&self, name: SnapshotName) -> PathBuf {
        self.root.path().join("data").join(name.to_string())
    }

    pub fn rot(&self, name: SnapshotName) {
        Spot { file: self.snapshot_file(name), offset: 0 }.flip(IN_PAYLOAD, 0);
    }

    /// Keeps three snapshots, and returns the first segment kept.
    pub fn purge(&mut self, needed: u64, verified: SnapshotName) -> u64 {
        let done = self.store.perform(Chore::Purge { retain: 3, needed, verified });
        let Done::Purged { first_kept: Ok(first_kept) } = done else { panic!("not purged") };
        self.log.on_purged(first_kept);
        first_kept
    }

    pub fn receive(&self, snapshot: &[u8]) {
        for (part, offset) in snapshot.chunks(1000).zip((0..).step_by(1000)) {
            let done = self.store.perform(Chore::Receive { offset, bytes: part.to_vec().into() });
            assert!(matches!(done, Done::Received { .. }));
        }
    }

    pub fn install(&mut self, snapshot: &[u8]) -> Result<SnapshotName, StoreError> {
        self.receive(snapshot);
        match self.store.perform(Chore::Install { segment: self.log.set_aside() }) {
            Done::Installed(name, snapshot) => {
                self.log.restart_at(name.zxid);
                self.state = State::from_snapshot(snapshot).unwrap();
                Ok(name)
            }
            Done::Failed(error) => Err(error),
            _ => panic!("neither installed nor failed"),
        }
    }

    /// The files in both directories whose names begin with `prefix`, in order.
    pub fn files(&self, prefix: &str) -> Vec<PathBuf> {
        let list = |dir| fs::read_dir(self.root.path().join(dir)).unwrap().map(Result::unwrap);
        let entries = list("data").chain(list("log"));
        let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
        let mut files: Vec<_> = named.map(|entry| entry.path()).collect();
        files.sort();
        files
    }

    pub fn contents(&self) -> Vec<(PathBuf, Vec<u8>)> {
        self.files("").into_iter().map(|file| (file.clone(), fs::read(file).unwrap())).collect()
    }
}
