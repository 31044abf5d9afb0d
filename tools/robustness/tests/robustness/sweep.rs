//! Every single fault in a small, sealed data directory: a start is refused, or has everything.
//! Where it is refused, a salvage keeps a true prefix and owns up to the rest.

use std::collections::BTreeMap;

use bytes::Bytes;
use zabra_engine::store::{BLOCK, FileKind, Promise, Recovered, StoreError};
use zabra_proto::Zxid;
use zabra_robustness::{MemoryDisk, Sample};

type Files = BTreeMap<String, Bytes>;
/// Where the fault is, and what is left of the file.
type Faults<'a> = Box<dyn Iterator<Item = (usize, Option<Bytes>)> + 'a>;

#[test]
fn every_byte_damaged() {
    sweep("bytes damaged", |file| {
        Box::new((0..file.len()).map(|at| (at, changed(file, |it| it[at] ^= 1 << (at % 8)))))
    });
}

#[test]
fn every_block_and_sector_zeroed() {
    sweep("blocks and sectors zeroed", |file| {
        let zero = move |size: usize| {
            (0..file.len())
                .step_by(size)
                .map(move |at| (at, changed(file, |it| it[at..file.len().min(at + size)].fill(0))))
        };
        Box::new(zero(BLOCK).chain(zero(512)))
    });
}

#[test]
fn every_file_cut_short() {
    // Within a segment's padding, one length is as good as the next.
    sweep("files cut short", |file| {
        let matters = |&at: &usize| file.len() < BLOCK || at % 512 == 0 || file[at] != 0;
        let lengths = (0..file.len() - 1).filter(matters).chain([file.len() - 1]);
        Box::new(lengths.map(|at| (at, Some(file.slice(..at)))))
    });
}

#[test]
fn every_file_removed() {
    sweep("files removed", |_| Box::new([(0, None)].into_iter()));
}

fn changed(file: &Bytes, change: impl FnOnce(&mut [u8])) -> Option<Bytes> {
    let mut bytes = file.to_vec();
    change(&mut bytes);
    Some(bytes.into())
}

/// The sample as it is, and without the log that its snapshot has made needless.
fn layouts() -> [Files; 2] {
    let whole = &Sample::get().files;
    let kind = |name: &str| FileKind::of(name.split_once('/').unwrap().1);
    let disk = MemoryDisk::with(whole.clone());
    let snapshot = disk.inspector().recover().unwrap().snapshot.expect("a snapshot");
    let mut purged = whole.clone();
    purged.retain(
        |name, _| !matches!(kind(name), Some(FileKind::Segment(n)) if n < snapshot.segment),
    );
    let written = purged.values().filter(|file| file.starts_with(b"ZABRALOG")).count();
    assert!(purged.len() < whole.len() && written >= 2, "{:?}", whole.keys());
    [whole.clone(), purged]
}

fn sweep(what: &str, faults: fn(&Bytes) -> Faults) {
    let (&last, &digest) = Sample::get().digests.last_key_value().unwrap();
    let (mut refused, mut whole) = (0, 0);
    for files in layouts() {
        let promised = start(&MemoryDisk::with(files.clone())).unwrap().2;
        for (name, file) in &files {
            for (at, left) in faults(file) {
                let mut damaged = files.clone();
                damaged.remove(name);
                damaged.extend(left.map(|bytes| (name.clone(), bytes)));
                let disk = MemoryDisk::with(damaged);
                if let Ok(found) = start(&disk) {
                    assert_eq!(found, (last, digest, promised), "silent loss: {name} at {at}");
                    whole += 1;
                } else {
                    check_salvage(&disk, last, &format!("{name} at {at}"));
                    refused += 1;
                }
            }
        }
    }
    println!("{what}: {refused} refused, {whole} with the whole state");
    assert!(refused > 0 && whole > 0);
}

/// The last zxid, the digest there and the promise that a server would have.
fn start(disk: &MemoryDisk) -> Result<(Zxid, u64, Promise), StoreError> {
    let Recovered { mut state, tail, promise, .. } = disk.inspector().recover()?;
    tail.iter().for_each(|batch| state.apply(batch, &mut Default::default()).unwrap());
    Ok((state.zxid(), state.digest(), promise))
}

fn check_salvage(disk: &MemoryDisk, last: Zxid, case: &str) {
    let salvage = disk.inspector().salvage().unwrap();
    let kept = salvage.kept();
    let accounted = salvage.losses.iter().fold(kept, |reached, loss| {
        assert!(loss.after == reached && loss.last > reached, "{case}: {:?}", salvage.losses);
        loss.last
    });
    assert!(accounted == last || salvage.is_end_lost, "{case}: a loss after {accounted} is untold");
    if kept == Zxid::ZERO {
        return;
    }
    let fresh = MemoryDisk::default();
    salvage.write(fresh.clone(), MemoryDisk::dirs(), 9, [9; 16]).unwrap();
    let (zxid, digest, promise) = start(&fresh).unwrap();
    assert_eq!((zxid, digest), (kept, Sample::get().digests[&kept]), "{case}");
    assert!(promise.epoch > last.epoch() && promise.blank_until > kept, "{case}");
}
