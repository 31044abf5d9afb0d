//! What one client's haste or slowness costs the others.

use zabra_proto::{
    Acl, AclList, CreateMode, ErrorCode, Identity, Multi, Op, OpCode, Read, ReadOp, Request, Write,
    perms,
};

use super::rig::*;
use crate::front::leases::MAX_LINGER;
use crate::front::{Feed, READ_AHEAD};
use crate::state::testing::{create, create_as, create_with, multi, set};

const LARGE: &[u8] = &[7; 500_000];

/// A client that asks for many large replies behind a write, and reads none.
fn stall(rig: &mut Rig) -> Client {
    let client = rig.open(0);
    rig.change(client, &[create("/large")]);
    let mut requests = vec![get("/large"); 2 * OUTSTANDING_LIMIT];
    requests[0] = write(set("/large", LARGE));
    rig.send(client, &requests);
    rig.settle();
    client
}

#[test]
fn a_long_pipeline_is_taken_up_in_bounded_parts_and_answered_whole() {
    let mut rig = Rig::new();
    let client = rig.open(0);
    let sent = rig.send(client, &[write(set("/", b"1")); 10 * OUTSTANDING_LIMIT]);
    assert_eq!(rig.commit(), OUTSTANDING_LIMIT as u64);
    assert_eq!(xids(&rig.exchange(client, &[])), sent);
}

#[test]
fn a_client_that_does_not_read_is_not_read_from() {
    let mut rig = Rig::new();
    let client = stall(&mut rig);
    assert!(rig.needs(client).receive);
    rig.send(client, &vec![PING; READ_AHEAD / 12]);
    assert!(!rig.needs(client).receive);
    let answers: Vec<_> = (0..4).flat_map(|_| rig.exchange(client, &[])).collect();
    assert_eq!(answers.len(), 2 * OUTSTANDING_LIMIT + READ_AHEAD / 12);
    assert!(answers[1..2 * OUTSTANDING_LIMIT].iter().all(|answer| answer.get::<&[u8]>() == LARGE));
    assert!(rig.needs(client).receive);
}

#[test]
fn a_client_that_does_not_read_holds_no_other_back() {
    let mut rig = Rig::new();
    stall(&mut rig);
    let other = rig.open(0);
    rig.send(other, &[write(set("/", b"1")); OUTSTANDING_LIMIT]);
    assert_eq!(rig.commit(), OUTSTANDING_LIMIT as u64);
}

#[test]
fn a_client_that_does_not_read_is_not_kept_alive() {
    let mut rig = Rig::new();
    stall(&mut rig);
    rig.pass(INTERVAL, Rig::settle);
    rig.reported.clear();
    rig.pass(TIMEOUT, Rig::settle);
    assert_eq!(rig.reported, []);
}

#[test]
fn a_closed_connection_waits_only_so_long_for_its_client_to_read() {
    let mut rig = Rig::new();
    let client = stall(&mut rig);
    rig.tell(|| Feed::Serving(false));
    while !rig.needs(client).close {
        rig.pass(INTERVAL, |_| ());
    }
    rig.pass(MAX_LINGER, |rig| assert!(!rig.fronts[0].is_abandoned(client.id)));
    assert!(rig.take_ready(client) && rig.needs(client).send);
    rig.pass(INTERVAL, |_| ());
    assert!(rig.take_ready(client) && rig.fronts[0].is_abandoned(client.id));
    assert!(!rig.needs(client).send);
}

#[test]
fn clients_held_for_an_election_go_on_after_it_even_while_others_fill_the_core() {
    let mut rig = Rig::new();
    let (busy, quiet) = (rig.open(0), rig.open(0));
    rig.send(busy, &[write(set("/", b"1")); OUTSTANDING_LIMIT]);
    rig.tell(|| Feed::Serving(false));
    let sent = rig.send(quiet, &[get("/")]);
    rig.tell(|| Feed::Serving(true));
    assert_eq!(xids(&rig.answers(quiet)), sent);

    // It has all its answers, so from here on its silence is its own.
    for alive in [2, 1] {
        rig.pass(INTERVAL, |_| ());
        assert_eq!(rig.fronts[0].take_upstream().unwrap().barrier.unwrap().sessions.len(), alive);
    }
}

#[test]
fn busy_clients_take_turns() {
    let mut rig = Rig::new();
    let clients = [(); 3].map(|()| rig.open(0));
    for client in clients {
        rig.send(client, &[write(set("/", b"1")); 20 * OUTSTANDING_LIMIT]);
    }
    (0..12).for_each(|_| _ = rig.commit());
    for client in clients {
        assert!(rig.answers(client).len() >= 3 * OUTSTANDING_LIMIT);
    }
}

#[test]
fn writes_wait_for_room_while_everything_else_goes_on() {
    let mut rig = Rig::new();
    let (writer, leaver) = (rig.open(0), rig.open(0));
    rig.tell(|| Feed::Writable(false));
    let sent = rig.send(writer, &[get("/"), write(create("/a")), get("/a")]);
    assert_eq!(rig.commit(), 0);
    assert_eq!(xids(&rig.answers(writer)), sent[..1]);

    let reader = rig.open(0);
    assert_eq!(rig.exchange(reader, &[get("/"), Request::Sync { path: None }, PING]).len(), 3);
    assert_eq!(rig.ask(leaver, Request::Write(Write::CloseSession)).error(), None);
    rig.pass(2 * TIMEOUT, Rig::settle);
    rig.reported.clear();
    rig.pass(INTERVAL, Rig::settle);
    assert_eq!(rig.reported.len(), 1, "only the waiting session is kept alive");

    rig.tell(|| Feed::Writable(true));
    let answers = rig.exchange(writer, &[]);
    assert_eq!(xids(&answers), sent[1..]);
    assert!(answers.iter().all(|answer| answer.error().is_none()));
}

#[test]
fn a_client_that_asks_for_much_work_gets_only_its_share_of_each_turn() {
    let mut rig = Rig::new();
    let (greedy, other) = (rig.open(0), rig.open(0));
    let child = write(create_as("/n", CreateMode::EphemeralSequential));
    (0..10).for_each(|_| _ = rig.exchange(greedy, &[child; 500]));
    rig.pass(INTERVAL, Rig::settle);

    let search = Request::Read(Read::GetEphemerals { prefix: b"/none" });
    rig.send(greedy, &[child, search, search, search, child]);
    assert_eq!(rig.commit(), 1, "the searches would else be answered all at once");
    for _ in 0..3 {
        let found = rig.answers(greedy).pop().unwrap();
        assert_eq!((found.get::<u32>(), rig.fronts[0].next_deadline()), (0, Some(rig.now)));
        rig.send(other, &[PING]);
        assert_eq!(rig.answers(other).len(), 1);
        rig.catch_up();
    }
}

#[test]
fn a_small_request_cannot_cause_much_work_on_acls() {
    let mut rig = Rig::new();
    let (client, [mut entries, mut ops]) = (rig.open(0), [Vec::new(), Vec::new()]);
    rig.ask(client, log_in(&"n".repeat(60_000)));
    let mine = |perms| Acl { perms, who: Identity { scheme: b"auth", id: b"" } };
    let thrice = create_with("/a", AclList::build(&mut entries, [1, 2, 4].map(mine)));
    assert_eq!(rig.ask(client, write(thrice)).error(), Some(ErrorCode::InvalidAcl));
    rig.change(client, &[create_with("/a", AclList::build(&mut entries, [mine(perms::ALL)]))]);

    let mut set_often = |count| {
        rig.ask(client, Request::Write(multi(&mut ops, &vec![set("/a", b""); count])));
        rig.leader.state.head().node(b"/a").unwrap().meta.version
    };
    assert_eq!([5, 100].map(&mut set_often), [5, 5]);
    let reads = [ReadOp { opcode: OpCode::GetData, path: b"/a" }; 1000];
    let read = Request::Read(Read::Multi(Multi::build(&mut ops, reads)));
    assert_eq!(rig.ask(client, read).error(), Some(ErrorCode::MarshallingError));
}

#[test]
fn a_multi_pays_for_the_acls_of_the_nodes_that_it_deletes() {
    let mut rig = Rig::new();
    let (client, [mut entries, mut ops]) = (rig.open(0), [Vec::new(), Vec::new()]);
    rig.ask(client, log_in(&"n".repeat(60_000)));
    let mine = Acl { perms: perms::ALL, who: Identity { scheme: b"auth", id: b"" } };
    let (acl, paths) = (AclList::build(&mut entries, [mine]), (0..20).map(|n| format!("/{n}")));
    let paths: Vec<_> = paths.collect();
    paths.iter().for_each(|path| _ = rig.ask(client, write(create_with(path, acl))));
    let deletes: Vec<_> =
        paths.iter().map(|path| Op::Delete { path: path.as_bytes(), version: -1 }).collect();

    let mut is_deleted_among = |count| {
        rig.ask(client, Request::Write(multi(&mut ops, &deletes[..count])));
        rig.leader.state.head().node(b"/0").is_none()
    };
    assert_eq!([20, 5].map(&mut is_deleted_among), [false, true]);
}
