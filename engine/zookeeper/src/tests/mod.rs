//! `tools/interop` checks these formats against real servers. Here are the cases that those
//! cannot be made to produce at will.

mod miniature;

use std::fs;
use std::path::Path;

use zabra_engine::state::State;
use zabra_engine::tree::Lifetime;
use zabra_proto::jute::Put;
use zabra_proto::{OPEN_ACL, Zxid};

use self::miniature::{Miniature, Node, seal};
use crate::snapshot::StoredStat;
use crate::{Compression, Format, Options, read_snapshot};

const USUAL: Options = Options { trust_empty: false, has_old_ttls: false, ignores_digest: false };
const TRUSTING: Options = Options { trust_empty: true, ..USUAL };

/// A server with a fuzzy snapshot that lies in the middle of its one log. Also returns both files.
fn worked(seed: u64) -> (Miniature, [std::path::PathBuf; 2]) {
    let mut server = Miniature::new(seed);
    server.work(60);
    let snapshot = server.snapshot(8);
    server.work(3);
    let log = server.roll();
    (server, [snapshot, log])
}

fn edit(file: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    change(&mut bytes);
    fs::write(file, bytes).unwrap();
}

fn end_of_records(log: &[u8]) -> usize {
    log.iter().rposition(|&byte| byte != 0).unwrap() + 1
}

#[track_caller]
fn assert_refused(server: &Miniature, options: Options, file: &Path, reason: &str) {
    let error = server.convert(options).err().expect("it was converted").to_string();
    assert!(error.contains(reason) && error.contains(file.to_str().unwrap()), "{error}");
}

fn exported(state: &State, format: Format) -> Vec<u8> {
    let mut file = Vec::new();
    format.write(state.head(), state.zxid(), &mut file).unwrap();
    file
}

#[test]
fn a_fuzzy_snapshot_and_its_log_give_the_live_tree() {
    for seed in 0..150 {
        worked(seed).0.assert_converts(USUAL);
    }
}

#[test]
fn an_export_reads_back_as_the_same_state_in_every_format() {
    let state = worked(1).0.assert_converts(USUAL);
    for compression in [Compression::None, Compression::Gzip, Compression::Snappy] {
        for (omits_digest, omits_last_zxid) in [(false, false), (true, false), (false, true)] {
            let file = exported(&state, Format { compression, omits_digest, omits_last_zxid });
            let read = read_snapshot(&file[..], u64::MAX, USUAL).unwrap();
            let size = crate::decompress(file.clone()).unwrap().len() as u64;
            assert!(matches!(read_snapshot(&file[..], size, USUAL), Err(crate::Problem::TooLarge)));
            assert_eq!(read.zxid(), state.zxid());
            assert_eq!(read.committed_totals(), state.committed_totals());
        }
    }
}

#[test]
fn a_bad_snapshot_gives_way_to_an_older_one_only_if_the_log_leads_past_it() {
    let (mut server, _) = worked(2);
    server.work(10);
    let newest = server.snapshot(2);
    server.work(1);
    let log = server.roll();
    edit(&newest, |bytes| bytes[40] ^= 1);
    server.assert_converts(USUAL);
    fs::remove_file(log).unwrap();
    assert_refused(&server, TRUSTING, &newest, "Nothing was converted");
}

#[test]
fn logs_without_a_snapshot_count_only_if_trusted_and_whole() {
    let mut server = Miniature::new(3);
    server.writes_digests = false;
    let [first, second] = [(); 2].map(|()| {
        server.work(40);
        server.roll()
    });
    assert_refused(&server, USUAL, first.parent().unwrap(), "snapshot.trust.empty");
    server.assert_converts(TRUSTING);
    fs::remove_file(first).unwrap();
    assert_refused(&server, TRUSTING, &second, "between 0x0 and 0x29");
}

#[test]
fn a_new_epoch_is_no_gap_and_the_epoch_files_count() {
    let (mut server, _) = worked(4);
    server.zxid = Zxid::new(3, 0);
    server.work(5);
    server.roll();
    server.assert_converts(USUAL);
    assert_eq!(server.convert(USUAL).unwrap().epoch, 3);
    fs::write(server.file("acceptedEpoch"), "9").unwrap();
    assert_eq!(server.convert(USUAL).unwrap().epoch, 9);
    fs::write(server.file("acceptedEpoch"), "").unwrap();
    assert_refused(&server, USUAL, &server.file("acceptedEpoch"), "epoch");
}

#[test]
fn a_torn_last_record_is_dropped_wherever_it_ends() {
    let (mut server, _) = worked(5);
    let (whole, log) = (server.zxid, server.file("log.1"));
    let (before, mut after) = (fs::read(&log).unwrap(), Vec::new());
    server.work(1);
    edit(&server.roll(), |bytes| after = bytes.split_off(16));
    for kept in 0..end_of_records(&after) {
        for padding in [0, 512] {
            let torn = [&before[..end_of_records(&before)], &after[..kept], &vec![0; padding]];
            fs::write(&log, torn.concat()).unwrap();
            assert_eq!(server.convert(USUAL).unwrap().state.zxid(), whole, "{kept} bytes");
        }
    }
}

#[test]
fn no_changed_byte_of_a_log_passes_for_a_shorter_history() {
    let mut server = Miniature::new(6);
    server.snapshot(0);
    server.work(6);
    let log = server.roll();
    let intact = fs::read(&log).unwrap();
    for (at, bits) in (16..end_of_records(&intact)).flat_map(|at| [(at, 1), (at, 0x80)]) {
        edit(&log, |bytes| bytes[at] ^= bits);
        assert_refused(&server, USUAL, &log, "no torn write");
        fs::write(&log, &intact).unwrap();
    }
}

#[test]
fn rubbish_after_a_log_is_harmless_if_the_next_file_goes_on_from_there() {
    let (mut server, [_, log]) = worked(7);
    edit(&log, |bytes| bytes.push(1));
    assert_refused(&server, USUAL, &log, "no torn write");
    server.work(2);
    server.roll();
    server.assert_converts(USUAL);
}

#[test]
fn a_tree_without_zookeepers_digest_is_refused_unless_digests_are_off() {
    let (mut server, [snapshot, _]) = worked(8);
    server.nodes.get_mut(&b"/zookeeper"[..]).unwrap().stat.version += 1;
    server.zxid.0 += 1;
    server.append(1, (-11, vec![0; 4]));
    server.roll();
    assert_refused(&server, USUAL, &snapshot, "digest.enabled=false");
    assert!(!server.convert(Options { ignores_digest: true, ..USUAL }).unwrap().is_verified);
}

#[test]
fn an_acl_that_no_file_has_is_never_taken_for_an_open_one() {
    let refusals = (0..10).filter_map(|seed| {
        let (server, [_, log]) = worked(seed);
        fs::remove_file(log).unwrap();
        server.convert(USUAL).err().map(|error| error.to_string())
    });
    let refusals: Vec<_> = refusals.collect();
    assert!(!refusals.is_empty() && refusals.iter().all(|error| error.contains("the ACL of")));
}

#[test]
fn the_oldest_creates_and_closes_are_understood() {
    let mut server = Miniature::new(9);
    server.writes_digests = false;
    let create = |path: &[u8], is_ephemeral: bool| {
        (1, Vec::new().put(path).put(None::<&[u8]>).put(OPEN_ACL).put(is_ephemeral).clone())
    };
    for body in [create(b"/kept", false), create(b"/gone", true), (-11, Vec::new())] {
        server.zxid.0 += 1;
        server.append(5, body);
    }
    server.roll();
    let state = server.convert(TRUSTING).unwrap().state;
    let root = state.head().node(b"/").unwrap().meta;
    assert_eq!((root.cversion, root.pzxid, root.num_children), (2, 3, 2));
    assert_eq!(state.head().node(b"/kept").unwrap().data(), None);
}

#[test]
fn a_node_without_its_session_goes_unless_it_is_an_old_ttl_node() {
    let (mut server, _) = worked(10);
    let stat = StoredStat { owner: 1 << 63 | 5000, ..StoredStat::default() };
    server.nodes.insert(b"/old".into(), Node { stat, ..Node::default() });
    server.work(1);
    server.snapshot(0);
    let lifetime = |options| {
        let state = server.convert(options).unwrap().state;
        state.head().node(b"/old").map(|node| node.meta.lifetime())
    };
    assert_eq!(lifetime(USUAL), None);
    assert_eq!(
        lifetime(Options { has_old_ttls: true, ..USUAL }),
        Some(Lifetime::Ttl { millis: 5000 })
    );
}

#[test]
fn a_damaged_snapshot_is_refused_and_a_hostile_one_causes_no_panic() {
    let state = worked(11).0.assert_converts(USUAL);
    let mut random = fastrand::Rng::with_seed(11);
    for compression in [Compression::None, Compression::Gzip, Compression::Snappy] {
        let intact = exported(&state, Format { compression, ..Format::default() });
        for _ in 0..200 {
            let mut file = intact.clone();
            file[random.usize(..intact.len())] ^= 1 << random.u8(..8);
            // Some bits of a compressed file mean nothing.
            if let Ok(read) = read_snapshot(&file[..], u64::MAX, USUAL) {
                assert_ne!(compression, Compression::None);
                assert_eq!(read.digest(), state.digest());
            }
        }
    }
    let format = Format { omits_digest: true, omits_last_zxid: true, ..Format::default() };
    let (intact, mut accepted) = (exported(&state, format), 0);
    for _ in 0..600 {
        let mut file = intact[..intact.len() - 13].to_vec();
        let at = random.usize(..file.len());
        file[at] = random.choice([0, 1, b'/', b'!', b'a', 0x7f, 0xff]).unwrap();
        seal(&mut file);
        if let Ok(read) = read_snapshot(&file[..], u64::MAX, USUAL) {
            read.into_snapshot_job().write([0; 16], std::io::sink()).unwrap();
            accepted += 1;
        }
    }
    assert!((1..600).contains(&accepted));
}
