//! The order of replies, and what reads return.

use fastrand::Rng;
use zabra_proto::jute::{List, Put, Reader};
use zabra_proto::{
    CreateMode, ErrorCode, Multi, MultiHeader, Op, OpCode, Read, ReadOp, Request, Stat, Write,
    frame,
};

use super::rig::*;
use crate::front::Feed;
use crate::state::testing::{create, create_as, delete, multi, set};

#[test]
fn a_write_is_answered_after_its_commit_and_then_seen_on_every_core() {
    let mut rig = Rig::new();
    let (writer, reader) = (rig.open(0), rig.open(1));
    rig.send(writer, &[write(create("/a"))]);
    assert_eq!(rig.answers(writer), []);
    rig.commit();
    let [created] = rig.answers(writer).try_into().unwrap();
    assert_eq!((created.text(), created.header.zxid), ("/a", rig.zxid()));
    assert_eq!(rig.ask(reader, watch("/a")).get::<Stat>().czxid, created.header.zxid);
}

#[test]
fn a_read_between_two_writes_sees_the_first_only_and_holds_neither_back() {
    let mut rig = Rig::new();
    let client = rig.open(0);
    let (one, two) = (write(set("/a", b"1")), write(set("/a", b"2")));
    let sent = rig.send(client, &[write(create("/a")), get("/a"), one, get("/a"), two, get("/a")]);
    assert_eq!(rig.commit(), 3);
    let answers = rig.answers(client);
    assert_eq!(xids(&answers), sent);
    assert_eq!([1, 3, 5].map(|index| answers[index].text()), ["", "1", "2"]);
}

#[test]
fn a_sync_and_the_reads_behind_it_wait_for_the_leader() {
    let mut rig = Rig::new();
    let (writer, reader) = (rig.open(0), rig.open(1));
    rig.send(writer, &[write(create("/a"))]);
    rig.send(reader, &[Request::Sync { path: Some(b"/") }, get("/a")]);
    rig.catch_up();
    assert_eq!(rig.answers(reader), []);
    rig.commit();
    assert_eq!(rig.answers(reader).iter().map(Answer::text).collect::<Vec<_>>(), ["/", ""]);
}

#[test]
fn outcomes_that_come_before_their_mark_are_held_and_keep_the_core_awake() {
    let mut rig = Rig::new();
    let (client, session) = (rig.open(0), rig.leader.open());
    rig.leader.write(session, Write::One(create("/a"))).unwrap();
    let (batch, outcomes) = rig.leader.take_batch();
    rig.feeds[0].push_back(Feed::Committed(outcomes.into()));
    rig.catch_up();
    rig.send(client, &[get("/a")]);
    assert_eq!(rig.answers(client)[0].error(), Some(ErrorCode::NoNode));
    assert_eq!(rig.fronts[0].next_deadline(), Some(rig.now));

    rig.leader.state.commit(batch.last).publish();
    rig.catch_up();
    assert_eq!(rig.ask(client, get("/a")).error(), None);
    assert!(rig.fronts[0].next_deadline() > Some(rig.now));
}

#[test]
fn listings_count_and_name_what_is_there() {
    let mut rig = Rig::new();
    let (client, other) = (rig.open(0), rig.open(0));
    rig.change(client, &[create("/a"), create("/a/b"), create_as("/a/b/c", CreateMode::Ephemeral)]);
    rig.change(other, &[create_as("/a/b/d", CreateMode::Ephemeral)]);
    let mut names = |request| {
        let answer = rig.ask(client, request);
        let names = answer.get::<List<&[u8]>>().iter().map(String::from_utf8_lossy);
        let mut names: Vec<String> = names.map(Into::into).collect();
        names.sort();
        names
    };
    assert_eq!(names(watch_children("/")), ["a", "zookeeper"]);
    assert_eq!(names(watch_children("/a/b")), ["c", "d"]);
    assert_eq!(names(Request::Read(Read::GetEphemerals { prefix: b"/a" })), ["/a/b/c"]);
    let count = Request::Read(Read::GetAllChildrenNumber { path: b"/a" });
    assert_eq!(rig.ask(client, count).get::<i32>(), 3);
    assert_eq!(rig.ask(client, get("!sessions")).error(), Some(ErrorCode::NoNode));
}

#[test]
fn each_operation_of_a_multi_read_fails_on_its_own() {
    let mut rig = Rig::new();
    let (client, mut buffer) = (rig.open(0), Vec::new());
    let ops = [(OpCode::GetData, &b"/absent"[..]), (OpCode::GetChildren, b"/")];
    let ops = Multi::build(&mut buffer, ops.map(|(opcode, path)| ReadOp { opcode, path }));
    let mut expected = Vec::new();
    MultiHeader::put_error(&mut expected, ErrorCode::NoNode as i32);
    MultiHeader::put_result(&mut expected, OpCode::GetChildren);
    expected.put(vec![&b"zookeeper"[..]]).put(MultiHeader::END);
    assert_eq!(rig.ask(client, Request::Read(Read::Multi(ops))).body, expected);
}

#[test]
fn a_request_that_does_not_decode_fails_alone_and_is_never_proposed() {
    let mut rig = Rig::new();
    let client = rig.open(0);
    let (before, mut bytes) = (rig.zxid(), Vec::new());
    frame::write(&mut bytes, |out| _ = out.put(1i32).put(OpCode::Create));
    frame::write(&mut bytes, |out| {
        out.put(2i32).put(OpCode::Multi).put(create("/a"));
        out.put(ReadOp { opcode: OpCode::GetData, path: b"/" }).put(MultiHeader::END);
    });
    rig.send_bytes(client, &bytes);
    let errors: Vec<_> = rig.exchange(client, &[get("/")]).iter().map(Answer::error).collect();
    let refused = Some(ErrorCode::MarshallingError);
    assert_eq!((&errors[..], rig.zxid()), (&[refused, refused, None][..], before));
}

#[test]
fn a_bare_check_is_refused_in_its_turn_and_ends_the_connection() {
    let mut rig = Rig::new();
    let client = rig.open(0);
    let check = write(Op::Check { path: b"/", version: -1 });
    let answers = rig.exchange(client, &[write(create("/a")), check, write(create("/b"))]);
    let errors: Vec<_> = answers.iter().map(Answer::error).collect();
    assert_eq!(errors, [None, Some(ErrorCode::Unimplemented)]);
    assert!(rig.needs(client).close && rig.leader.state.head().node(b"/b").is_none());
}

/// A client's stream of writes and reads on its own node, and the data that each read must return.
fn script(rng: &mut Rng, path: &str) -> (Vec<u8>, Vec<Option<Vec<u8>>>) {
    let (mut bytes, mut expected, mut value) = (Vec::new(), vec![None], Vec::new());
    write(create(path)).encode(0, &mut bytes);
    for xid in 1..300 {
        let (kind, mut buffer) = (rng.u8(..10), Vec::new());
        if kind < 3 {
            value = vec![rng.u8(..); [0, 9, 9, 2000, 16_000, 90_000][rng.usize(..6)]];
        }
        let request = match kind {
            0 | 1 => write(set(path, &value)),
            2 => Request::Write(multi(&mut buffer, &[set(path, b"unseen"), set(path, &value)])),
            3 => Request::Write(multi(&mut buffer, &[set(path, b"undone"), create(path)])),
            4 => Request::Sync { path: Some(b"/") },
            _ => get(path),
        };
        request.encode(xid, &mut bytes);
        expected.push((kind > 4).then(|| value.clone()));
    }
    (bytes, expected)
}

#[test]
fn pipelines_keep_their_order_however_bytes_commits_and_snapshots_interleave() {
    for seed in 0..10 {
        let (mut rig, mut rng, mut is_frozen) = (Rig::new(), Rng::with_seed(seed), false);
        let clients = [0, 0, 0, 1].map(|core| rig.open(core));
        let scripts = ["/a", "/b", "/c", "/d"].map(|path| script(&mut rng, path));
        let mut unsent = scripts.each_ref().map(|(bytes, _)| &bytes[..]);
        let mut answers = [(); 4].map(|()| Vec::new());
        for _ in 0..5000 {
            let index = rng.usize(..4);
            match rng.u8(..20) {
                0..12 if rig.needs(clients[index]).receive => {
                    let size = [3, 100, 500_000][rng.usize(..3)].min(unsent[index].len());
                    rig.send_bytes(clients[index], unsent[index].split_off(..size).unwrap());
                }
                0..15 => answers[index].extend(rig.answers(clients[index])),
                15..19 => _ = rig.commit(),
                _ if !std::mem::replace(&mut is_frozen, true) => rig.leader.state.freeze(),
                _ => {
                    let Some(job) = rig.leader.state.snapshot_job() else { continue };
                    rig.leader.state.rebase(job.in_memory());
                    is_frozen = false;
                }
            }
        }
        for (answers, (_, expected)) in answers.iter().zip(&scripts) {
            assert_eq!(xids(answers), (0..300).collect::<Vec<_>>(), "seed {seed}");
            assert!(answers.is_sorted_by_key(|answer| answer.header.zxid), "seed {seed}");
            for (answer, value) in answers.iter().zip(expected) {
                assert_eq!(answer.error(), None, "seed {seed}");
                let read = || Reader::new(&answer.body).get::<&[u8]>().unwrap();
                assert!(value.as_ref().is_none_or(|value| value == read()), "seed {seed}");
            }
        }
    }
}

#[test]
fn no_bytes_from_one_client_disturb_another() {
    let (mut rig, mut rng, mut buffer) = (Rig::new(), Rng::with_seed(1), Vec::new());
    let bystander = rig.open(0);
    let requests = [
        write(create_as("/a", CreateMode::EphemeralSequential)),
        Request::Write(multi(&mut buffer, &[create("/b"), set("/b", b"1")])),
        watch_children("/"),
        watch_recursively("/b"),
        log_in("user:password"),
        Request::Sync { path: None },
    ];
    for _ in 0..2000 {
        let (client, mut bytes) = (rig.open(0), Vec::new());
        (0..4).for_each(|xid| requests[rng.usize(..requests.len())].encode(xid, &mut bytes));
        for _ in 0..3 {
            let place = rng.usize(..bytes.len());
            bytes[place] = [0, 255, rng.u8(..24), b'/'][rng.usize(..4)];
        }
        rig.send_bytes(client, &bytes);
        rig.fronts[0].end_input(client.id);
        rig.settle();
        rig.frames(client);
        assert!(rig.needs(client).close, "{}", bytes.escape_ascii());
        rig.fronts[0].disconnect(client.id);
    }
    assert_eq!(rig.ask(bystander, get("/zookeeper/quota")).error(), None);
    assert_eq!(rig.fronts[0].report().watches, 0);
}

#[test]
fn a_long_list_of_children_follows_every_change() {
    let mut rig = Rig::new();
    let client = rig.open(0);
    let listed = |rig: &mut Rig| {
        let answer = rig.ask(client, watch_children("/"));
        answer.get::<Vec<&[u8]>>().iter().filter(|name| name.starts_with(b"n")).count()
    };
    // Long names, so that the list outgrows what a reply copies.
    let paths: Vec<_> = (0..40).map(|n| format!("/n{n:0>1000}")).collect();
    for (index, path) in paths.iter().enumerate() {
        rig.exchange(client, &[write(create(path))]);
        assert_eq!([(); 2].map(|()| listed(&mut rig)), [index + 1; 2]);
    }
    rig.exchange(client, &[write(delete(&paths[0])), write(create("/other"))]);
    assert_eq!(listed(&mut rig), 39);
}
