//! What writes do on a leader, and that followers and snapshots arrive at the same state.

use std::collections::HashSet;
use std::time::Duration;

use fastrand::Rng;
use zabra_proto::CreateMode::*;
use zabra_proto::ErrorCode::{self, *};
use zabra_proto::{AclList, Create, MultiHeader, OPEN_ACL, Op, OpCode, Stat, Write};

use super::testing::*;
use super::*;
use crate::outcome::Outcomes;
use crate::submission::LOCAL;
use crate::txn::{Batch, Change};

/// A leader, and one session to write with.
struct Client {
    leader: Leader,
    session: SessionId,
}

impl Client {
    fn of(mut leader: Leader) -> Client {
        Client { session: leader.open(), leader }
    }

    fn new() -> Client {
        Client::of(Leader::new())
    }

    fn write(&mut self, op: Op) -> Reply {
        self.leader.write(self.session, Write::One(op))
    }

    fn change(&mut self, ops: &[Op]) {
        ops.iter().for_each(|op| assert_eq!(self.write(*op).err(), None, "{op:?}"));
    }

    fn multi(&mut self, ops: &[Op]) -> Vec<u8> {
        self.leader.write(self.session, multi(&mut Vec::new(), ops)).unwrap()
    }

    fn next_in(&mut self, prefix: &str) -> Result<String, ErrorCode> {
        let reply = self.write(create_as(prefix, PersistentSequential))?;
        Ok(String::from_utf8_lossy(Reader::new(&reply).get().unwrap()).into())
    }

    fn stat(&self, path: &str) -> Option<Stat> {
        Some(self.leader.state.head().node(path.as_bytes())?.meta.stat())
    }
}

/// Takes a snapshot of everything applied, and goes on from it.
fn snapshot(state: &mut State) -> Arc<Snapshot> {
    state.freeze();
    finish_snapshot(state)
}

fn finish_snapshot(state: &mut State) -> Arc<Snapshot> {
    state.commit(state.zxid()).publish();
    state.tidy();
    let snapshot = state.snapshot_job().unwrap().in_memory();
    state.rebase(snapshot.clone());
    snapshot
}

fn restart(state: &mut State) -> State {
    State::from_snapshot(snapshot(state)).unwrap()
}

/// All of the replicated state. The digest stands for the tree.
fn essence(state: &State) -> (Facts, Totals, Vec<Serial>) {
    (state.facts, state.tree.totals(), state.serials.clone())
}

fn random_path(rng: &mut Rng) -> String {
    let quota = ["", "/zookeeper_limits", "/zookeeper_stats"];
    match rng.u8(..20) {
        0 => rng.choice(["", "/", "a", "/a/", "//", "/a/.", "/\0", "!sessions"]).unwrap().into(),
        1..4 => format!("/zookeeper/quota/a{}", rng.choice(quota).unwrap()),
        _ => (0..rng.usize(1..=3)).flat_map(|_| ['/', rng.char('a'..='b')]).collect(),
    }
}

fn random_op<'a>(rng: &mut Rng, text: &'a str) -> Op<'a> {
    use OpCode::{Create2, CreateContainer, CreateTtl};
    let (path, version) = (text.as_bytes(), [-1, -1, 0, 1][rng.usize(..4)]);
    let data =
        [None, Some(&b""[..]), Some(b"countHardLimit=4"), Some(&[b'x'; 2000])][rng.usize(..4)];
    let (opcode, flags) = match rng.u8(..16) {
        0..4 => (OpCode::Create, 0),
        4..6 => (Create2, rng.i32(0..8)),
        6 => [(CreateContainer, 4), (CreateTtl, 5)][rng.usize(..2)],
        7..12 => return Op::Delete { path, version },
        12..15 => return Op::SetData { path, data, version },
        _ => return Op::Check { path, version },
    };
    let ttl_ms = if opcode == CreateTtl { 5 } else { -1 };
    Op::Create(Create { opcode, flags, data, ttl_ms, ..plain(text) })
}

/// Orders one transaction of any kind. Many fail, and some come from sessions that have ended.
fn order_at_random(rng: &mut Rng, leader: &mut Leader, sessions: &mut [SessionId; 3]) {
    let paths = [(); 4].map(|()| random_path(rng));
    let ops = paths.each_ref().map(|path| random_op(rng, path));
    let session = &mut sessions[rng.usize(..3)];
    let is_live = leader.state.head().session(*session).is_some();
    leader.wall_ms += rng.i64(-5..10);
    match rng.u8(..100) {
        0..30 if !is_live => *session = leader.open(),
        0 => leader.order_own(*session, Change::CloseSession),
        97..100 if is_live => close_in_slices(rng, leader, *session),
        1 => _ = leader.write(*session, Write::CloseSession),
        2..4 => _ = leader.resume(*session, &PASSWORD[rng.usize(..2)..]),
        4..8 => {
            let acl = OPEN_ACL;
            let op = Op::SetAcl { path: paths[0].as_bytes(), acl, version: -1 };
            _ = leader.write(*session, Write::One(op));
        }
        8..30 => _ = leader.write(*session, multi(&mut Vec::new(), &ops[..rng.usize(..=4)])),
        _ => _ = leader.write(*session, Write::One(ops[0])),
    }
}

/// Stages a close and then orders or abandons it. Followers apply it in one step.
fn close_in_slices(rng: &mut Rng, leader: &mut Leader, session: SessionId) {
    for path in ["/e", "/a/e", "/a/e", "/b/e"] {
        _ = leader.write(session, Write::One(create_as(path, EphemeralSequential)));
    }
    let state = &mut leader.state;
    let (before, sums) = (essence(state), (state.digest(), state.committed_totals()));
    while !state.stage_close(state.zxid().next().unwrap(), session, &mut rng.usize(..3)) {
        assert_eq!((state.digest(), state.committed_totals()), sums);
        if rng.u8(..8) == 0 {
            state.abandon_close();
            return assert_eq!(essence(state), before);
        }
    }
    leader.write(session, Write::CloseSession).unwrap();
}

fn assert_same_outcomes(left: &Outcomes, right: &Outcomes) {
    assert_eq!(left.len(), right.len());
    for (left, right) in left.iter().zip(right.iter()) {
        assert_eq!((left.zxid, left.lane, left.reply), (right.zxid, right.lane, right.reply));
        assert_eq!(left.superseded, right.superseded);
        // A session's ephemerals go in no fixed order.
        let [left, right] = [left, right].map(|outcome| {
            let mut effects: Vec<_> =
                outcome.effects().map(|effect| format!("{effect:?}")).collect();
            effects.sort();
            effects
        });
        assert_eq!(left, right);
    }
}

#[test]
fn a_follower_arrives_at_the_leaders_state_through_snapshots_restarts_and_roll_backs() {
    for seed in 0..20 {
        let (mut rng, mut leader) = (Rng::with_seed(seed), Leader::new());
        let (mut follower, mut sessions) = (State::genesis(), [SessionId::NONE; 3]);
        for epoch in 2..150 {
            let before = (follower.zxid(), essence(&follower));
            leader.origin.member = rng.u32(1..4);
            (0..rng.u8(1..30)).for_each(|_| order_at_random(&mut rng, &mut leader, &mut sessions));
            let (batch, ordered) = leader.take_batch();
            let mut applied = Outcomes::default();
            follower.reply_to(leader.origin);
            follower.apply(&batch, &mut applied).unwrap();
            assert_same_outcomes(&ordered, &applied);
            assert_eq!(essence(&follower), essence(&leader.state), "seed {seed}");

            match rng.u8(..10) {
                0 => _ = snapshot(&mut leader.state),
                1 => follower = restart(&mut follower),
                2 | 3 => {
                    follower.freeze();
                    follower.roll_back(before.0);
                    let restored = State::from_snapshot(finish_snapshot(&mut follower)).unwrap();
                    leader.roll_back(before.0);
                    for state in [&follower, &restored, &leader.state] {
                        assert_eq!(essence(state), before.1, "seed {seed}");
                    }
                    leader.start_epoch(epoch);
                }
                _ => {}
            }
        }
        assert!(follower.tree.totals().nodes > 10, "seed {seed} hardly wrote anything");
    }
}

#[test]
fn a_staged_close_shows_nothing_until_it_commits_and_outlasts_a_snapshot() {
    let mut client = Client::new();
    let own = [create_as("/e", EphemeralSequential); 10];
    client.change(&own);
    snapshot(&mut client.leader.state);
    client.change(&own);
    client.leader.state.freeze();
    client.change(&own);
    client.change(&[delete("/e0000000003"), delete("/e0000000013"), delete("/e0000000023")]);

    let state = &mut client.leader.state;
    let (zxid, mut slices) = (state.zxid().next().unwrap(), 0);
    assert!(!state.stage_close(zxid, client.session, &mut 4));
    finish_snapshot(state);
    let mut reader = state.reader();
    while !state.stage_close(zxid, client.session, &mut 4) {
        slices += 1;
        assert_eq!((reader.view().children(b"/").len(), state.ephemeral_count()), (28, 27));
    }
    assert!(slices >= 5 && state.head().ephemeral_count(client.session) == 0);

    client.leader.order_own(client.session, Change::CloseSession);
    client.leader.state.commit(zxid).publish();
    assert_eq!((reader.catch_up(), reader.view().children(b"/").len()), (zxid, 1));
    let root = client.stat("/").unwrap();
    assert_eq!((root.pzxid, root.num_children), (zxid, 1));
}

#[test]
fn a_commit_covers_exactly_the_transactions_up_to_its_zxid() {
    let mut client = Client::new();
    client.change(&[create("/a"), create("/b"), create("/c")]);
    let [a, b, c] = ["/a", "/b", "/c"].map(|path| client.stat(path).unwrap().czxid);
    let state = &mut client.leader.state;
    let mut reader = state.reader();
    state.commit(b).publish();
    assert_eq!((state.committed(), reader.catch_up()), (b, b));
    assert_eq!([a, b, c].map(|zxid| state.is_open(zxid)), [false, true, true]);
    assert_eq!([b"/b", b"/c"].map(|path| reader.view().node(path).is_some()), [true, false]);
    assert_eq!(state.committed_totals().nodes, 6);
}

#[test]
fn a_batch_with_a_gap_a_cut_or_a_change_that_does_not_fit_is_refused() {
    let mut client = Client::new();
    let (first, _) = client.leader.take_batch();
    client.change(&[create("/a"), create("/b")]);
    let (second, _) = client.leader.take_batch();
    let refusal = |batch: &Batch| {
        let (mut state, outcomes) = (State::genesis(), &mut Outcomes::default());
        state.apply(&first, outcomes).unwrap();
        let (before, error) = (essence(&state), state.apply(batch, outcomes).err());
        state.roll_back(first.last);
        assert_eq!(essence(&state), before);
        error
    };
    assert_eq!(refusal(&second), None);
    let (_, gapped) = second.split_after(Zxid(first.last.0 + 1)).unwrap();
    assert_eq!(refusal(&gapped), Some(ApplyError { after: first.last }));
    for length in 0..second.txns.len() {
        assert!(refusal(&Batch { txns: second.txns.slice(..length), ..second }).is_some());
    }
    let twice = second.txns.iter().map(|&byte| if byte == b'b' { b'a' } else { byte }).collect();
    assert!(refusal(&Batch { txns: twice, ..second }).is_some());
}

#[test]
fn each_fault_gets_zookeepers_error() {
    let mut client = Client::new();
    let locked = create_with("/locked", READ_ONLY_ACL);
    client.change(&[create("/a"), create_as("/a/own", Ephemeral), locked]);
    let ttl = |ttl_ms| Create { opcode: OpCode::CreateTtl, flags: 5, ttl_ms, ..plain("/b") };
    for (op, error) in [
        (create("/a"), NodeExists),
        (create("/"), NodeExists),
        (create("a"), BadArguments),
        (create("/a/"), BadArguments),
        (create("/absent/."), NoNode),
        (create("/a/own/b"), NoChildrenForEphemerals),
        (create("/locked/b"), NoAuth),
        (create("!sessions/b"), NoNode),
        (create_with("/b", AclList::EMPTY), InvalidAcl),
        (Op::Create(Create { flags: 7, ..plain("/b") }), BadArguments),
        (Op::Create(ttl(0)), BadArguments),
        (Op::Create(ttl(1 << 40)), BadArguments),
        (delete("/a"), NotEmpty),
        (delete("/zookeeper/quota"), BadArguments),
        (delete("/locked/absent"), NoAuth),
        (Op::Delete { path: b"/a", version: 1 }, BadVersion),
        (set("/absent", b""), NoNode),
        (set("/zookeeper/config", b""), NoAuth),
    ] {
        let (zxid, totals) = (client.leader.state.zxid(), client.leader.state.tree.totals());
        assert_eq!(client.write(op), Err(error), "{op:?}");
        let state = &client.leader.state;
        assert_eq!((Some(state.zxid()), state.tree.totals()), (zxid.next(), totals), "{op:?}");
    }
}

#[test]
fn a_failed_multi_leaves_no_trace_in_child_counts_sequence_numbers_or_events() {
    let mut client = Client::new();
    client.change(&[create("/p"), create("/p/old")]);
    let (parent, totals) = (client.stat("/p"), client.leader.state.tree.totals());
    client.leader.take_batch();

    let own = create_as("/p/n", EphemeralSequential);
    let reply = client.multi(&[own, delete("/p/old"), delete("/p/old"), set("/p", b"1")]);
    let mut expected = Vec::new();
    for code in [0, 0, NoNode as i32, RuntimeInconsistency as i32] {
        MultiHeader::put_error(&mut expected, code);
    }
    assert_eq!(&reply, expected.put(MultiHeader::END));
    assert_eq!(client.leader.take_batch().1.iter().flat_map(|one| one.effects()).count(), 0);
    assert_eq!((client.stat("/p"), client.leader.state.tree.totals()), (parent, totals));
    assert_eq!(client.leader.state.facts.ephemerals, 0);
    assert_eq!(client.next_in("/p/n").unwrap(), "/p/n0000000001");
    client.change(&[delete("/p/old"), delete("/p/n0000000001"), delete("/p")]);
}

#[test]
fn a_multi_is_one_transaction_whose_operations_see_each_other() {
    let mut client = Client::new();
    let check = Op::Check { path: b"/a", version: 1 };
    client.multi(&[create("/a"), create("/a/b"), set("/a", b"1"), check, delete("/a/b")]);
    let (stat, zxid) = (client.stat("/a").unwrap(), client.leader.state.zxid());
    assert_eq!([stat.czxid, stat.mzxid, stat.pzxid], [zxid; 3]);
    assert_eq!((stat.version, stat.cversion, stat.num_children), (1, 2, 0));
}

#[test]
fn no_ephemeral_outlives_its_session() {
    let mut client = Client::new();
    client.change(&[create("/a"), create_as("/a/old", Ephemeral)]);
    snapshot(&mut client.leader.state);
    client.change(&[create_as("/a/new", Ephemeral)]);
    client.leader.order_own(client.session, Change::CloseSession);
    assert_eq!(client.write(create_as("/a/late", Ephemeral)), Err(SessionExpired));
    assert_eq!(client.stat("/a").unwrap().num_children, 0);
    let state = &client.leader.state;
    assert_eq!((state.facts.ephemerals, state.head().session_count()), (0, 0));
}

#[test]
fn a_write_from_before_a_resume_is_refused() {
    let Client { mut leader, session } = Client::new();
    leader.write_in(0, session, Write::One(create("/a"))).unwrap();
    assert_eq!(leader.resume(session, &PASSWORD), Some(session));
    assert_eq!(leader.write_in(0, session, Write::One(delete("/a"))), Err(SessionMoved));
    leader.write_in(1, session, Write::One(delete("/a"))).unwrap();
}

#[test]
fn session_ids_stay_unique_when_the_clock_jumps_and_servers_restart() {
    let (mut leader, mut ids) = (Leader::new(), HashSet::new());
    for hours in [0, 0, -5, 5, 0] {
        leader = Leader::over(restart(&mut leader.state));
        leader.wall_ms += hours * 3_600_000;
        (0..10).for_each(|_| assert!(ids.insert(leader.open())));
    }
    assert_eq!(
        leader.state.head().sessions().map(|session| session.id).collect::<HashSet<_>>(),
        ids
    );
}

#[test]
fn negative_session_ids_own_ephemerals_like_any_other() {
    // At time zero, these members' ids come closest to the marks of containers and TTL nodes.
    for member in [128, 255] {
        let mut leader = Leader::new();
        (leader.origin.member, leader.wall_ms) = (member, 0);
        let mut client = Client::of(leader);
        assert!((client.session.0 as i64) < 0);
        client.change(&[create_as("/a", Ephemeral)]);
        client.leader = Leader::over(restart(&mut client.leader.state));
        assert_eq!(client.stat("/a").unwrap().ephemeral_owner, client.session);
        client.leader.write(client.session, Write::CloseSession).unwrap();
        assert_eq!(client.stat("/a"), None);
    }
}

#[test]
fn versions_wrap_and_skip_the_one_that_means_any() {
    for (version, next) in [(i32::MAX, i32::MIN), (-2, 0)] {
        let mut client = Client::new();
        client
            .leader
            .order_own(client.session, Change::SetData { path: b"/", data: None, version });
        client.leader.order_own(client.session, Change::SetAcl { path: b"/", acl: b"", version });
        client.leader = Leader::over(restart(&mut client.leader.state));
        let acl = OPEN_ACL;
        client.change(&[
            Op::SetData { path: b"/", data: None, version },
            Op::SetAcl { path: b"/", acl, version },
        ]);
        let stat = client.stat("/").unwrap();
        assert_eq!((stat.version, stat.aversion), (next, next));
    }
}

#[test]
fn a_sequence_counter_stops_at_its_largest_value() {
    let mut client = Client::new();
    let (opcode, parent_cversion) = (OpCode::Create, i32::MAX - 1);
    let last =
        Change::Create { opcode, path: b"/a", data: None, acl: b"", owner: 0, parent_cversion };
    client.leader.order_own(client.session, last);
    client.leader = Leader::over(restart(&mut client.leader.state));
    assert_eq!(client.next_in("/n").unwrap(), "/n2147483646");
    assert_eq!(client.next_in("/n").unwrap(), "/n2147483647");
    assert_eq!(client.next_in("/n"), Err(NodeExists));
    client.change(&[create("/b"), delete("/a")]);
}

#[test]
fn a_hard_quota_refuses_growth_and_its_stats_follow_the_subtree() {
    let mut client = Client::new();
    let (limits, stats) =
        (b"/zookeeper/quota/a/zookeeper_limits", "/zookeeper/quota/a/zookeeper_stats");
    let limit =
        Op::create(limits, b"count=-1,bytes=-1=;byteHardLimit=5;countHardLimit=2", Persistent);
    client.change(&[
        create("/a"),
        set("/a", b"12"),
        create("/zookeeper/quota/a"),
        limit,
        create(stats),
    ]);
    client.change(&[create("/a/b"), set("/a/b", b"345")]);
    assert_eq!(client.write(create("/a/c")), Err(QuotaExceeded));
    assert_eq!(client.write(set("/a", b"123")), Err(QuotaExceeded));
    client.change(&[delete("/a/b"), create("/elsewhere")]);
    let node = client.leader.state.head().node(stats.as_bytes()).unwrap();
    assert_eq!((node.data(), node.meta.version), (Some(&b"count=1,bytes=2"[..]), 0));
}

#[test]
fn a_sweep_finds_used_up_containers_and_overdue_ttl_nodes_only() {
    let mut client = Client::new();
    let kind =
        |path, opcode, flags, ttl_ms| Op::Create(Create { opcode, flags, ttl_ms, ..plain(path) });
    client.change(
        &["/unused", "/used", "/full"].map(|path| kind(path, OpCode::CreateContainer, 4, -1)),
    );
    client.change(&[create("/used/a"), delete("/used/a"), create("/full/a")]);
    client.change(
        &[("/overdue", 99), ("/fresh", 100)]
            .map(|(path, ttl)| kind(path, OpCode::CreateTtl, 5, ttl)),
    );

    let interval = Duration::from_secs(60);
    let rules = SweepRules { interval, max_per_minute: 100, max_never_used: None };
    let (mut sweeper, mut found) = (Sweeper::new(rules, Duration::ZERO), Vec::new());
    let Leader { state, wall_ms, .. } = &client.leader;
    while sweeper.next_deadline() < 2 * interval {
        found.extend(sweeper.poll(sweeper.next_deadline(), wall_ms + 100, state.head()));
    }
    found.sort();
    assert_eq!(found, [&b"/overdue"[..], b"/used"]);
}

#[test]
fn descendants_are_counted_at_every_depth() {
    let mut client = Client::new();
    let chain: Vec<_> = (1..=12).map(|depth| "/d".repeat(depth)).collect();
    let assert_counts = |client: &Client| {
        let tree = client.leader.state.head();
        for path in chain.iter().map(String::as_bytes).chain([path::ROOT, b"/zookeeper"]) {
            assert_eq!(tree.descendants(path), tree.count_descendants(path));
        }
    };
    for path in &chain {
        client.change(&[create(path), create_as(&format!("{path}/e"), Ephemeral)]);
        assert_counts(&client);
    }
    assert_eq!(client.leader.state.head().descendants(b"/d"), 23);
    client.leader.write(client.session, Write::CloseSession).unwrap();
    assert_counts(&client);
    client = Client::of(client.leader);
    for path in chain.iter().rev() {
        client.change(&[delete(path)]);
        assert_counts(&client);
    }
}

#[test]
fn a_local_session_owns_nodes_only_between_its_upgrade_and_its_close() {
    let (mut leader, session) = (Leader::new(), SessionId(0x0180_0100_0000_0001));
    let (lock, before) = (Write::One(create_as("/lock", Ephemeral)), leader.open());
    assert!(leader.write_in(LOCAL, session, Write::One(create("/plain"))).is_ok());
    assert_eq!(leader.write_in(LOCAL, session, lock), Err(EphemeralOnLocalSession));
    let ops = [create("/first"), create_as("/second", Ephemeral)];
    leader.write_in(LOCAL, session, multi(&mut Vec::new(), &ops)).unwrap();
    assert!(leader.state.head().node(b"/first").is_none());
    assert_eq!(leader.write_in(LOCAL, session, Write::CloseSession), Err(SessionExpired));

    assert_eq!((leader.upgrade(session), leader.upgrade(session)), (Some(session), None));
    assert_eq!(leader.open().0, before.0 + 1, "global ids go on where they were");
    assert!(leader.write(session, lock).is_ok());
    leader.order_own(session, Change::CloseSession);
    assert_eq!(leader.write(session, lock), Err(SessionExpired));
    assert!(leader.state.head().node(b"/lock").is_none());
}
