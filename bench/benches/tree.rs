//! Reading and writing the tree, in the overlay and in a snapshot, and taking that snapshot.

use std::hint::black_box;
use std::io;
use std::sync::Arc;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use fastrand::Rng;
use zabra_engine::snapshot::{Snapshot, SnapshotJob};
use zabra_engine::state::{Draft, Rules, Stamp, State};
use zabra_engine::submission::{Command, Submission};
use zabra_engine::tree::PREFETCH_GROUP;
use zabra_engine::txn::{Origin, Serial};
use zabra_proto::{CreateMode, Op, SessionId, Write, Zxid};

/// With a thousand children each: far more than a CPU's cache holds.
const PARENTS: u32 = 1000;
const VALUE: &[u8] = &[7; 100];
const ORIGIN: Origin = Origin { member: 1, boot: 1 };
/// Writes are committed, and their old versions freed, this many at a time.
const BATCH: u64 = 64;

/// A leader without a log or peers.
struct Leader {
    state: State,
    draft: Draft,
    session: SessionId,
    request: Vec<u8>,
}

impl Leader {
    fn with_full_tree() -> Leader {
        let (state, draft, session) = (State::genesis(), Draft::default(), SessionId::NONE);
        let mut leader = Leader { state, draft, session, request: Vec::new() };
        leader.state.reply_to(ORIGIN);
        let open = Command::Open { timeout_ms: 30_000, password: [0; 16] };
        leader.session = leader.order(open).expect("a session opens");
        for parent in 0..PARENTS {
            leader.write(create(&path(parent, 0)[..PARENT_LENGTH]));
            (0..1000).for_each(|child| leader.write(create(&path(parent, child))));
        }
        leader
    }

    fn order(&mut self, command: Command) -> Option<SessionId> {
        let number = self.state.zxid().0 + 1;
        let (stamp, serial) =
            (Stamp { zxid: Zxid(number), time: 1 }, Serial { origin: ORIGIN, number });
        let submission = Submission { lane: 0, session: self.session, command };
        let opened = self.state.order(stamp, serial, submission, Rules::default(), &mut self.draft);
        if number.is_multiple_of(BATCH) {
            self.commit();
        }
        opened
    }

    fn write(&mut self, op: Op) {
        let mut body = std::mem::take(&mut self.request);
        body.clear();
        Write::One(op).write_body(&mut body);
        let opcode = op.opcode();
        self.order(Command::Write { generation: 0, xid: 1, credentials: &[], opcode, body: &body });
        self.request = body;
    }

    fn commit(&mut self) {
        assert!(self.draft.outcomes.take().iter().all(|outcome| outcome.reply.is_ok()));
        self.draft.txns.clear();
        self.state.commit(self.state.zxid()).publish();
        self.state.tidy();
    }

    fn freeze(&mut self) -> SnapshotJob {
        self.state.freeze();
        self.commit();
        self.state.snapshot_job().expect("all is committed")
    }
}

const PARENT_LENGTH: usize = "/parent-000".len();

/// Made without formatting, which would cost more than a look-up.
fn path(parent: u32, child: u32) -> [u8; 21] {
    let digits = |number: u32| [100, 10, 1].map(|unit| b'0' + (number / unit % 10) as u8);
    let mut path = *b"/parent-000/child-000";
    path[PARENT_LENGTH - 3..PARENT_LENGTH].copy_from_slice(&digits(parent));
    path[18..].copy_from_slice(&digits(child));
    path
}

fn random_path(rng: &mut Rng) -> [u8; 21] {
    path(rng.u32(..PARENTS), rng.u32(..1000))
}

fn create(path: &[u8]) -> Op<'_> {
    Op::create(path, VALUE, CreateMode::Persistent)
}

fn reads(criterion: &mut Criterion, layer: &str, state: &State) {
    let (view, rng, mut out) = (state.head(), &mut Rng::with_seed(1), Vec::new());
    let mut get = |path: &[u8]| {
        out.clear();
        black_box(&mut out).extend_from_slice(view.node(path).unwrap().data().unwrap());
    };
    let mut group = criterion.benchmark_group(layer);
    group.bench_function("get_hot", |bencher| bencher.iter(|| get(black_box(&path(1, 1)))));
    group.bench_function("get_random", |bencher| bencher.iter(|| get(&random_path(rng))));
    group.throughput(Throughput::Elements(PREFETCH_GROUP as u64));
    group.bench_function("get_random_prefetched", |bencher| {
        bencher.iter(|| {
            let paths = [(); PREFETCH_GROUP].map(|()| random_path(rng));
            view.prefetch(paths.iter().map(|path| &path[..]));
            paths.iter().for_each(|path| get(path));
        })
    });
    group.throughput(Throughput::Elements(1000));
    group.bench_function("list_1000_children", |bencher| {
        bencher.iter(|| {
            out.clear();
            view.put_children(&random_path(rng)[..PARENT_LENGTH], black_box(&mut out));
        })
    });
}

/// Each is checked, encoded for the log, applied, and given its reply.
fn writes(criterion: &mut Criterion, leader: &mut Leader) {
    let (mut group, rng) = (criterion.benchmark_group("order"), &mut Rng::with_seed(2));
    let mut set = |path: &[u8]| leader.write(Op::SetData { path, data: Some(VALUE), version: -1 });
    group.bench_function("set_hot", |bencher| bencher.iter(|| set(&path(1, 1))));
    group.bench_function("set_random", |bencher| bencher.iter(|| set(&random_path(rng))));
    group.bench_function("delete_and_create", |bencher| {
        bencher.iter(|| {
            let path = &random_path(rng);
            leader.write(Op::Delete { path, version: -1 });
            leader.write(create(path));
        })
    });
}

fn snapshots(criterion: &mut Criterion, job: &SnapshotJob) -> Arc<Snapshot> {
    let mut file = Vec::new();
    job.write([1; 16], &mut file).unwrap();
    let snapshot = Snapshot::open(file.into()).unwrap();
    let mut group = criterion.benchmark_group("snapshot");
    group.sample_size(10).throughput(Throughput::Bytes(snapshot.bytes().len() as u64));
    group.bench_function("write", |bencher| {
        bencher.iter(|| job.write([1; 16], io::sink()).unwrap())
    });
    group.bench_function("open", |bencher| {
        bencher.iter(|| Snapshot::open(snapshot.bytes().clone()).unwrap())
    });
    snapshot.into()
}

fn tree(criterion: &mut Criterion) {
    let mut leader = Leader::with_full_tree();
    reads(criterion, "overlay", &leader.state);
    writes(criterion, &mut leader);
    let snapshot = snapshots(criterion, &leader.freeze());
    leader.state.rebase(snapshot);
    reads(criterion, "base", &leader.state);
}

criterion_group!(benches, tree);
criterion_main!(benches);
