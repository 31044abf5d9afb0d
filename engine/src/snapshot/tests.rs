//! What is written is read back, and no damage passes for a snapshot.

use std::io;

use zabra_proto::path;

use super::*;
use crate::tree::testing::{create, data, rooted};
use crate::tree::{Body, Tree};

/// Freezes all that `tree` holds.
fn job(mut tree: Tree, zxid: Zxid) -> SnapshotJob {
    tree.freeze();
    tree.commit(zxid).publish();
    tree.prune();
    let summary = b"summary".to_vec();
    SnapshotJob { tree: tree.frozen().unwrap(), totals: tree.totals(), summary, zxid }
}

fn job_with(values: &[&[u8]]) -> SnapshotJob {
    let mut tree = rooted();
    for (number, value) in values.iter().enumerate() {
        create(&mut tree, Zxid(1), format!("/{number}").as_bytes(), data(value));
    }
    job(tree, Zxid(1))
}

fn small_file() -> Vec<u8> {
    job_with(&[b"one", b"", b"three"]).in_memory().bytes().to_vec()
}

fn refusal(file: Vec<u8>) -> SnapshotError {
    Snapshot::open(file.into()).err().expect("damage is refused")
}

#[test]
fn everything_written_is_read_back() {
    let large = vec![9; 2 * CHUNK_SIZE + 5];
    let values = [&b"one"[..], b"", &large];
    let job = job_with(&values);
    let snapshot = job.in_memory();
    assert_eq!((snapshot.zxid(), snapshot.totals()), (Zxid(1), job.totals));
    assert_eq!((snapshot.summary(), snapshot.records().count()), (&b"summary"[..], 4));
    for (key, value) in [b"/0", b"/1", b"/2"].into_iter().zip(values) {
        assert_eq!(snapshot.get(key).unwrap().node.data(), Some(value));
    }
    assert_eq!(snapshot.get(path::ROOT).unwrap().node.data(), None);
    assert!(snapshot.get(b"/3").is_none());
}

#[test]
fn a_node_inserted_without_a_body_can_be_written() {
    let mut tree = rooted();
    create(&mut tree, Zxid(1), b"/a", Body::default());
    assert_eq!(job(tree, Zxid(1)).in_memory().get(b"/a").unwrap().node.data(), Some(&[][..]));
}

#[test]
fn the_content_may_end_anywhere_in_a_chunk() {
    let content = |size| job_with(&[&vec![1; size]]).in_memory().trailer.checksums_offset as usize;
    let filling = CHUNK_SIZE - content(0);
    assert_eq!(
        [filling - 1, filling, filling + 1].map(content),
        [0, 1, 2].map(|n| CHUNK_SIZE - 1 + n)
    );
}

#[test]
fn any_flipped_bit_is_refused() {
    let file = small_file();
    let checksums = file.len() - TRAILER_SIZE - 4;
    for (offset, bit) in (0..file.len()).flat_map(|offset| (0..8).map(move |bit| (offset, bit))) {
        let mut damaged = file.clone();
        damaged[offset] ^= 1 << bit;
        let version = u32::from_be_bytes(damaged[8..HEADER_SIZE].try_into().unwrap());
        let expected = match offset {
            ..8 => SnapshotError::NotASnapshot,
            8..HEADER_SIZE => SnapshotError::UnknownVersion(version),
            _ if offset < checksums => SnapshotError::BadChunk(0),
            _ => SnapshotError::BadTrailer,
        };
        assert_eq!(refusal(damaged), expected, "bit {bit} of byte {offset}");
    }
}

#[test]
fn a_file_that_is_shorter_or_longer_is_refused() {
    let file = small_file();
    for length in (0..file.len() + 200).filter(|&length| length != file.len()) {
        let mut damaged = file.clone();
        damaged.resize(length, 0);
        let expected = match length {
            ..HEADER_SIZE => SnapshotError::NotASnapshot,
            _ => SnapshotError::BadTrailer,
        };
        assert_eq!(refusal(damaged), expected, "{length} bytes");
    }
    assert_eq!(refusal(file.repeat(2)), SnapshotError::BadTrailer);
}

#[test]
fn lost_and_misplaced_blocks_are_refused_by_their_place() {
    let value: Vec<u8> = (0..4 * CHUNK_SIZE).map(|index| (index % 251) as u8).collect();
    let file = job_with(&[&value]).in_memory().bytes().to_vec();

    let mut zeroed = file.clone();
    zeroed[2 * CHUNK_SIZE + 4096..][..4096].fill(0);
    assert_eq!(refusal(zeroed), SnapshotError::BadChunk(2 * CHUNK_SIZE));

    let mut swapped = file.clone();
    swapped[CHUNK_SIZE..3 * CHUNK_SIZE].rotate_left(CHUNK_SIZE);
    assert_eq!(refusal(swapped), SnapshotError::BadChunk(CHUNK_SIZE));

    let mut shortened = file;
    shortened.drain(CHUNK_SIZE..2 * CHUNK_SIZE);
    assert_eq!(refusal(shortened), SnapshotError::BadTrailer);
}

#[test]
fn rot_in_the_base_never_gets_a_fresh_checksum() {
    let sound = job_with(&[b"one", b"", b"three"]).in_memory();
    for offset in 0..sound.trailer.checksums_offset as usize {
        let mut bytes = sound.bytes.to_vec();
        bytes[offset] ^= 0x10;
        let rotten = Snapshot { bytes: bytes.into(), index: sound.index.clone(), ..*sound };
        let written = job(Tree::new(Some(rotten.into())), Zxid(1)).write([0; 16], io::sink());
        assert!(matches!(written, Err(WriteError::DamagedBase(_))), "byte {offset}: {written:?}");
    }
}

#[test]
fn a_tree_that_differs_from_its_digest_is_not_written() {
    let sound = job_with(&[b"one"]);
    let Totals { digest, keys, .. } = sound.totals;
    for totals in
        [Totals { digest: digest ^ 1, ..sound.totals }, Totals { keys: keys - 1, ..sound.totals }]
    {
        let written = SnapshotJob { totals, ..sound.clone() }.write([0; 16], io::sink());
        assert!(matches!(written, Err(WriteError::DamagedTree)), "{written:?}");
    }
}

#[test]
fn a_full_disk_fails_the_write() {
    let job = job_with(&[&vec![1; CHUNK_SIZE]]);
    for room in [0, CHUNK_SIZE, job.in_memory().bytes().len() - 1] {
        let written = job.write([0; 16], &mut vec![0; room][..]);
        assert!(matches!(written, Err(WriteError::Io(_))), "{room} bytes: {written:?}");
    }
}
