//! Who is dropped when clients hold too much memory, and who is not.

use zabra_proto::{ErrorCode, EventType, Request, frame};

use super::rig::*;
use crate::auth::MAX_IDENTITIES;
use crate::front::watches::{FORGOTTEN_AT_ONCE, OVERHEAD};
use crate::state::testing::{create, set};

const LIMIT: usize = 1 << 20;
const LARGE: &[u8] = &[7; 200_000];

fn rig() -> Rig {
    Rig::with(|settings| settings.limits.buffers = LIMIT)
}

fn is_dropped(rig: &mut Rig, client: Client) -> bool {
    rig.fronts[client.core].is_abandoned(client.id)
}

fn count_kept(rig: &mut Rig, clients: &[Client]) -> usize {
    clients.iter().filter(|&&client| !is_dropped(rig, client)).count()
}

fn large_write() -> Vec<u8> {
    let mut bytes = Vec::new();
    write(set("/", LARGE)).encode(1, &mut bytes);
    bytes
}

#[test]
fn the_oldest_unfinished_frames_make_room_for_a_client_that_finishes_its_own() {
    let (mut rig, frame) = (rig(), large_write());
    let (most, rest) = frame.split_at(frame.len() - 1);
    let (idle, healthy, stuck) = (rig.open(0), rig.open(0), [(); 20].map(|()| rig.open(0)));
    for client in stuck {
        rig.send_bytes(client, most);
        rig.pass(INTERVAL, Rig::settle);
    }
    assert!(is_dropped(&mut rig, stuck[0]) && !is_dropped(&mut rig, stuck[19]));
    assert!((5..=6).contains(&count_kept(&mut rig, &stuck)));

    rig.send_bytes(healthy, most);
    rig.send_bytes(healthy, rest);
    assert_eq!(rig.exchange(healthy, &[])[0].error(), None);
    assert_eq!(rig.ask(idle, get("/")).get::<&[u8]>(), LARGE);
}

#[test]
fn readers_of_one_large_value_are_charged_for_it_once() {
    let mut rig = rig();
    let readers = [(); 30].map(|()| rig.open(0));
    rig.change(readers[0], &[set("/", LARGE)]);
    readers.iter().for_each(|&reader| _ = rig.send(reader, &[get("/")]));
    for reader in readers {
        assert_eq!(rig.answers(reader)[0].get::<&[u8]>(), LARGE);
    }
}

#[test]
fn slow_readers_cannot_keep_every_version_of_a_large_value() {
    let mut rig = rig();
    let (writer, readers) = (rig.open(0), [(); 30].map(|()| rig.open(0)));
    for reader in readers {
        rig.change(writer, &[set("/", LARGE)]);
        rig.send(reader, &[get("/")]);
    }
    assert!((5..=6).contains(&count_kept(&mut rig, &readers)));
}

#[test]
fn one_reply_may_be_larger_than_the_limit() {
    let mut rig = Rig::with(|settings| settings.limits.buffers = LARGE.len() / 4);
    let client = rig.open(0);
    rig.change(client, &[set("/", LARGE)]);
    assert_eq!(rig.ask(client, get("/")).get::<&[u8]>(), LARGE);
}

#[test]
fn unread_events_are_bounded_for_all_watchers_together() {
    let (mut rig, path) = (rig(), format!("/{}", "x".repeat(10_000)));
    let (writer, watchers) = (rig.open(0), [(); 20].map(|()| rig.open(0)));
    watchers.iter().for_each(|&watcher| _ = rig.ask(watcher, watch_recursively("/")));
    rig.change(writer, &[create(&path)]);
    for _ in 0..30 {
        rig.change(writer, &[set(&path, b"")]);
        assert!(!rig.answers(watchers[0]).is_empty(), "the one that reads is kept");
        rig.pass(INTERVAL, |_| ());
    }
    assert!((2..=5).contains(&count_kept(&mut rig, &watchers)));
}

#[test]
fn a_closed_connection_counts_no_more() {
    let (mut rig, frame) = (rig(), large_write());
    let patient = rig.open(0);
    rig.send_bytes(patient, &frame[..frame.len() - 1]);
    for _ in 0..20 {
        let leaver = rig.open(0);
        rig.send_bytes(leaver, &frame[..frame.len() - 1]);
        rig.fronts[0].disconnect(leaver.id);
    }
    assert!(!is_dropped(&mut rig, patient) && !rig.fronts[0].core.is_short_of_memory());
}

#[test]
fn large_writes_wait_for_those_outstanding_and_small_ones_do_not() {
    let mut rig = Rig::with(|settings| settings.outstanding_limit = 1000);
    let writers = [(); 40].map(|()| rig.open(0));
    let small = rig.open(0);
    writers.iter().for_each(|&writer| _ = rig.send(writer, &[write(set("/", &[0; 1_000_000]))]));
    rig.send(small, &[write(set("/", b""))]);
    assert_eq!([rig.commit(), rig.commit()], [35, 6]);
}

#[test]
fn a_handshake_cannot_be_long() {
    let mut rig = rig();
    let (client, mut bytes) = (rig.connect(0), Vec::new());
    frame::write(&mut bytes, |out| out.extend_from_slice(LARGE));
    rig.send_bytes(client, &bytes[..4]);
    assert!(rig.needs(client).close);
}

fn watch_many(rig: &mut Rig, client: Client, count: usize) {
    let paths: Vec<_> = (0..count).map(|number| format!("/{number:05}")).collect();
    for paths in paths.chunks(1000) {
        rig.exchange(client, &paths.iter().map(|path| watch(path)).collect::<Vec<Request>>());
    }
}

#[test]
fn the_client_with_the_most_watches_makes_room_for_the_others() {
    let mut rig = Rig::with(|settings| settings.limits.watches = 100 * (OVERHEAD + 6));
    let (greedy, modest) = (rig.open(0), rig.open(0));
    watch_many(&mut rig, greedy, 100);
    assert!(!is_dropped(&mut rig, greedy));
    watch_many(&mut rig, modest, 10);
    assert!(is_dropped(&mut rig, greedy));
    let answers = rig.exchange(modest, &[write(create("/00000"))]);
    assert_eq!(events(&answers), [(EventType::Created, "/00000")]);
}

#[test]
fn the_watches_of_a_closed_connection_are_forgotten_in_parts() {
    let mut rig = rig();
    let client = rig.open(0);
    watch_many(&mut rig, client, 3 * FORGOTTEN_AT_ONCE);
    rig.fronts[0].disconnect(client.id);
    for left in [2, 1, 0] {
        assert_eq!(rig.fronts[0].next_deadline(), Some(rig.now));
        rig.catch_up();
        assert_eq!(rig.fronts[0].report().watches, left * FORGOTTEN_AT_ONCE);
    }
}

#[test]
fn a_connection_has_only_so_many_identities() {
    let mut rig = rig();
    let client = rig.open(0);
    // Its address is the first.
    for number in 1..MAX_IDENTITIES {
        assert_eq!(rig.ask(client, log_in(&format!("user{number}:secret"))).error(), None);
    }
    assert_eq!(rig.ask(client, log_in("user1:secret")).error(), None);
    assert_eq!(rig.ask(client, log_in("one:more")).error(), Some(ErrorCode::AuthFailed));
}
