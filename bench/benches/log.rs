//! Encoding a group commit, and recovering a full segment from the temporary directory's disk.

use std::fs::File;
use std::hint::black_box;
use std::os::unix::fs::FileExt;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use tempfile::TempDir;
use zabra_engine::Time;
use zabra_engine::state::{Draft, Stamp, State};
use zabra_engine::store::{Log, LogSettings, LogWrite, Recovered, Store};
use zabra_engine::txn::{Batch, Change};
use zabra_net::Files;
use zabra_proto::{SessionId, Zxid, path};

const SETTINGS: LogSettings = LogSettings { segment_size: 16 << 20, enabled: true };
const VALUE: &[u8] = &[7; 100];
/// Transactions in each write: a lone client, a busy server, and a saturated one.
const GROUP_SIZES: [u64; 3] = [1, 64, 4096];

fn open(dir: &TempDir) -> (Store<Files>, Recovered) {
    let dirs = [dir.path().into(), dir.path().into()];
    Store::open(Files, dirs, SETTINGS, 1).expect("the store opens")
}

/// Orders and commits `count` changes to one node.
fn order(state: &mut State, count: u64) -> Batch {
    let (previous, mut draft) = (state.zxid(), Draft::default());
    for zxid in (1..=count).map(|number| Zxid(previous.0 + number)) {
        let change = Change::SetData { path: path::ROOT, data: Some(VALUE), version: 1 };
        state.order_own(Stamp { zxid, time: 1 }, SessionId::NONE, change, &mut draft);
    }
    state.commit(state.zxid()).publish();
    state.tidy();
    Batch { previous, last: state.zxid(), txns: draft.txns.into() }
}

/// Takes a batch through the log, as if segments were prepared and written in no time.
fn encode(log: &mut Log, batch: Batch) -> LogWrite {
    log.on_prepared(log.blank_segments().start + 1, false);
    log.mark_committed(batch.previous);
    log.append(batch);
    let write = log.next_write(Time::ZERO).expect("the log is free");
    log.on_written();
    write
}

fn group_commit(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("log/encode");
    for size in GROUP_SIZES {
        let (_, Recovered { mut state, mut log, .. }) = open(&TempDir::new().unwrap());
        let Batch { txns, .. } = order(&mut state, size);
        group.throughput(Throughput::Bytes(txns.len() as u64));
        group.bench_function(BenchmarkId::from_parameter(size), |bencher| {
            bencher.iter(|| {
                // The log never looks inside, so the same transactions do for every batch.
                let (previous, txns) = (log.durable(), black_box(txns.clone()));
                let write =
                    encode(&mut log, Batch { previous, last: Zxid(previous.0 + size), txns });
                log.on_purged(write.segment);
                write
            })
        });
    }
}

/// Fills the first segment with writes of `size` transactions, and returns how many it holds.
fn fill_segment(dir: &TempDir, size: u64) -> u64 {
    let (store, Recovered { mut state, mut log, .. }) = open(dir);
    let first = log.blank_segments().start;
    let file = File::options().write(true).open(store.segment_path(first)).unwrap();
    let writes = std::iter::repeat_with(|| encode(&mut log, order(&mut state, size)));
    let written = writes
        .take_while(|write| write.segment == first)
        .map(|write| file.write_all_at(&write.parts.concat(), write.offset).unwrap());
    size * written.fold(0, |count, ()| count + 1)
}

fn recovery(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("log/recover_segment");
    group.sample_size(10);
    for size in GROUP_SIZES {
        let dir = TempDir::new().unwrap();
        let txns = fill_segment(&dir, size);
        group.throughput(Throughput::Elements(txns));
        group.bench_function(BenchmarkId::from_parameter(size), |bencher| {
            bencher.iter(|| assert_eq!(open(&dir).1.log.durable(), Zxid(txns)))
        });
    }
}

criterion_group!(benches, group_commit, recovery);
criterion_main!(benches);
