//! Whatever a file holds, even under good checksums, reading it gives a state or an error.

use bytes::Bytes;
use zabra_engine::state::State;
use zabra_engine::store::BLOCK;
use zabra_proto::path;

use crate::input::Choices;
use crate::{MemoryDisk, Sample};

// The layouts are those of `docs/storage.md`.
const BATCH_HEADER: usize = 72;
const BATCH_LENGTH: usize = 60;
const TRAILER: usize = 84;

pub fn log(input: &[u8]) {
    let (mut choices, mut files) = (Choices(input), Sample::get().files.clone());
    // Without the snapshot, all of the log is replayed.
    if choices.below(2) == 0 {
        files.retain(|name, _| !name.contains("snapshot-"));
    }
    let mut segments: Vec<_> =
        files.values_mut().filter(|it| it.starts_with(b"ZABRALOG")).collect();
    while !choices.is_spent() {
        let chosen = choices.below(segments.len());
        let mut segment = segments[chosen].to_vec();
        let start = BLOCK * choices.below(segment.len() / BLOCK);
        let batch = &mut segment[start..];
        let end = batch_end(batch);
        choices.edit(&mut batch[..end]);
        if choices.below(8) > 0 {
            put_checksum(batch, BATCH_HEADER..batch_end(batch), BATCH_HEADER - 8);
            put_checksum(batch, 0..BATCH_HEADER - 4, BATCH_HEADER - 4);
        }
        *segments[chosen] = segment.into();
    }
    read_everything(&MemoryDisk::with(files));
}

fn batch_end(batch: &[u8]) -> usize {
    let length = u32::from_be_bytes(*batch[BATCH_LENGTH..].first_chunk().expect("a whole block"));
    batch.len().min(BATCH_HEADER + length as usize)
}

pub fn snapshot(input: &[u8]) {
    let (mut choices, mut files) = (Choices(input), Sample::get().files.clone());
    let file = files.values_mut().rfind(|it| it.starts_with(b"ZABRASNP")).expect("a snapshot");
    let mut bytes = file.to_vec();
    while !choices.is_spent() {
        choices.edit(&mut bytes);
    }
    // It is smaller than a chunk, so there is one checksum before the trailer.
    let (checksums, last) = (bytes.len() - TRAILER - 4, bytes.len() - 4);
    put_checksum(&mut bytes, 0..checksums, checksums);
    put_checksum(&mut bytes, checksums..last, last);
    *file = Bytes::from(bytes);
    read_everything(&MemoryDisk::with(files));
}

fn put_checksum(bytes: &mut [u8], of: std::ops::Range<usize>, at: usize) {
    let checksum = crc32c::crc32c(&bytes[of]);
    bytes[at..at + 4].copy_from_slice(&checksum.to_be_bytes());
}

/// Recovers and salvages. What a salvage has written must start, and hold what it said it keeps.
fn read_everything(disk: &MemoryDisk) {
    let inspector = disk.inspector();
    if let Ok(recovered) = inspector.recover() {
        read_tree(&recovered.state);
    }
    let salvage = inspector.salvage().expect("the identities are intact");
    read_tree(salvage.state());
    let (kept, fresh) = (salvage.kept(), MemoryDisk::default());
    if salvage.write(fresh.clone(), MemoryDisk::dirs(), 9, [9; 16]).is_ok() {
        assert_eq!(fresh.inspector().recover().expect("it starts").log.durable(), kept);
    }
}

fn read_tree(state: &State) {
    let tree = state.head();
    tree.walk(path::ROOT, |_, node| {
        let acl = zabra_engine::access::entries(node.acl());
        std::hint::black_box((node.meta.stat(), node.shared_data(), acl.iter().count()));
    });
    let ephemerals = tree.sessions().flat_map(|session| tree.ephemerals(session.id));
    std::hint::black_box((ephemerals.count(), tree.history()));
}
