//! What clients may rely on about order, wherever they are connected.

use std::time::{Duration, Instant};

use zabra_proto::jute::List;
use zabra_proto::{ErrorCode, Read, SetWatches};

use crate::harness::*;

/// Makes three tests of each `fn(&Server)`.
macro_rules! everywhere {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use super::*;

            #[test]
            fn one_thread() {
                $test(&Server::standalone(Cores::OneThread, ""));
            }

            #[test]
            fn four_cores() {
                $test(&Server::standalone(Cores::Four, ""));
            }

            #[test]
            fn follower() {
                let cluster = Cluster::of_three(Cores::Four, "");
                let (_, [follower, _]) = cluster.roles();
                $test(&cluster[follower]);
            }
        }
    )*};
}

everywhere! {
    a_read_between_pipelined_writes_sees_its_place,
    conditional_writes_have_one_winner,
    an_answered_write_is_visible_on_every_core,
    a_multi_is_seen_whole_or_not_at_all,
    a_pipelined_watch_fires_for_the_next_write_only,
    an_event_precedes_the_reply_that_shows_its_change,
    watches_catch_up_after_a_reconnect,
    a_closed_sessions_ephemerals_are_gone_with_the_reply,
    only_a_silent_session_expires_and_its_ephemerals_go_first,
}

fn a_read_between_pipelined_writes_sees_its_place(server: &Server) {
    let work = |(index, mut client): (usize, Client), _: &_| {
        let path = format!("/{index}");
        let mut random = fastrand::Rng::with_seed(index as u64);
        // Each call, the error that it must get, and for a read the value that it must see.
        let mut value = None;
        let script = (0..3000).map(|n| {
            let (before, absent) = (value, value.is_none().then_some(ErrorCode::NoNode));
            match random.u8(..10) {
                0 => {
                    value = before.or(Some(n));
                    (
                        create(&path, &number(n)).into(),
                        (before.and(Some(ErrorCode::NodeExists)), None),
                    )
                }
                1 => {
                    value = None;
                    (delete(&path).into(), (absent, None))
                }
                2..5 => {
                    value = before.and(Some(n));
                    (set(&path, &number(n)).into(), (absent, None))
                }
                5 if n % 8 == 0 => (sync(), (None, None)),
                _ => (get(&path).into(), (absent, before)),
            }
        });
        let (calls, expected): (Vec<Call>, Vec<_>) = script.unzip();
        let check = |n: usize, reply: Reply| {
            let (error, value) = expected[n];
            assert_eq!((reply.error, value.map(|_| reply.number())), (error, value), "call {n}");
        };
        client.pipeline(calls, check).unwrap();
    };
    alongside(server.connect_four().into_iter().enumerate(), work, |_| {});
}

fn conditional_writes_have_one_winner(server: &Server) {
    const INCREMENTS: usize = 50;
    server.connect().call(create("/counter", &number(0))).ok();
    let work = |mut client: Client, _: &_| {
        let mut won = 0;
        while won < INCREMENTS {
            let old = client.call(get("/counter"));
            let new = number(old.number() + 1);
            match client.call(set_if("/counter", &new, old.stat().version)).error {
                None => won += 1,
                error => {
                    assert_eq!(error, Some(ErrorCode::BadVersion));
                    assert!(client.call(get("/counter")).number() > old.number(), "lost to nobody");
                }
            }
        }
    };
    alongside(server.connect_four(), work, |_| {});
    assert_eq!(server.connect().call(get("/counter")).number(), 4 * INCREMENTS);
}

fn an_answered_write_is_visible_on_every_core(server: &Server) {
    let mut clients = server.connect_four();
    clients[0].call(create("/node", b"")).ok();
    for n in 0..200 {
        clients[n % 4].call(set("/node", &number(n))).ok();
        clients.iter_mut().for_each(|client| client.send(get("/node")).flush().unwrap());
        clients.iter_mut().for_each(|client| assert_eq!(client.reply().number(), n));
    }
}

fn a_multi_is_seen_whole_or_not_at_all(server: &Server) {
    let mut writer = server.connect();
    assert!(writer.call(multi([create("/a", b""), create("/b", b"")])).multi_succeeded());
    let read = |mut client: Client, worker: &Worker| {
        let calls = worker.rounds().map(|n| match n % 3 {
            0 => get("/a").into(),
            1 => get("/b").into(),
            _ => get_together(&["/a", "/b"]),
        });
        // The two nodes change together, so their versions form one rising sequence.
        let mut latest = 0;
        let check = |n, reply: Reply| {
            let stats = if n % 3 == 2 { reply.stats() } else { vec![reply.stat()] };
            assert!(stats.iter().all(|stat| stat.version == stats[0].version), "{stats:?}");
            assert!(stats[0].version >= latest, "{stats:?} after version {latest}");
            latest = stats[0].version;
            worker.step();
        };
        client.pipeline(calls, check).unwrap();
    };
    alongside(server.connect_four(), read, |load| {
        load.wait_for_steps(1);
        let last = |n| if n % 2 == 0 { set("/b", b"") } else { delete("/missing") };
        let multis = (0..2000).map(|n| multi([set("/a", b""), last(n)]));
        writer
            .pipeline(multis, |n, reply| assert_eq!(reply.multi_succeeded(), n % 2 == 0))
            .unwrap();
    });
    assert_eq!(writer.call(get("/a")).stat().version, 1000);
}

fn a_pipelined_watch_fires_for_the_next_write_only(server: &Server) {
    let mut client = server.connect();
    client.call(create("/node", b"")).ok();
    let calls = (0..600).map(|n| match n % 3 {
        0 => get_and_watch("/node").into(),
        _ => set("/node", b"").into(),
    });
    let check = |n, reply: Reply| {
        let expected: &[&str] = if n % 3 == 1 { &["DataChanged /node"] } else { &[] };
        assert_eq!(reply.ok().events, expected, "before reply {n}");
    };
    client.pipeline(calls, check).unwrap();
}

fn an_event_precedes_the_reply_that_shows_its_change(server: &Server) {
    let mut writer = server.connect();
    writer.call(create("/node", b"")).ok();
    let watch = |mut client: Client, worker: &Worker| {
        let mut version = client.call(get_and_watch("/node")).stat().version;
        let check = |_, reply: Reply| {
            let changed = std::mem::replace(&mut version, reply.stat().version) != version;
            let expected: &[&str] = if changed { &["DataChanged /node"] } else { &[] };
            assert_eq!(reply.events, expected, "at version {version}");
            if changed {
                worker.step();
            }
        };
        client.pipeline(worker.rounds().map(|_| get_and_watch("/node").into()), check).unwrap();
    };
    alongside(server.connect_four(), watch, |watchers| {
        let write = |writer: &mut Client, worker: &Worker| {
            worker.rounds().for_each(|_| _ = writer.call(set("/node", b"")).ok());
        };
        alongside([&mut writer], write, |_| watchers.wait_for_steps(100));
    });
}

fn watches_catch_up_after_a_reconnect(server: &Server) {
    let mut other = server.connect();
    for path in ["/changed", "/deleted", "/untouched", "/parent"] {
        other.call(create(path, b"")).ok();
    }
    let mut client = server.connect();
    client.call(Read::Ping).ok();
    let session = client.session;
    drop(client);
    for op in [set("/changed", b""), delete("/deleted"), create("/parent/new", b"")] {
        other.call(op).ok();
    }

    let mut client = server.resume(session).unwrap();
    let [data, exist, child] = &mut [const { Vec::new() }; 3];
    let reply = client.call(Read::SetWatches(SetWatches {
        since: session.last_zxid,
        data: List::build(data, ["/changed", "/deleted", "/untouched"].map(str::as_bytes)),
        exist: List::build(exist, ["/parent/new".as_bytes()]),
        child: List::build(child, ["/parent".as_bytes()]),
        lasting: None,
    }));
    let missed = [
        "DataChanged /changed",
        "Deleted /deleted",
        "Created /parent/new",
        "ChildrenChanged /parent",
    ];
    assert_eq!(reply.ok().events, missed);
    other.call(set("/untouched", b"")).ok();
    assert_eq!(client.call(Read::Ping).events, ["DataChanged /untouched"]);
}

fn a_closed_sessions_ephemerals_are_gone_with_the_reply(server: &Server) {
    let (mut owner, mut watchers) = (server.connect(), server.connect_four());
    owner.call(create_ephemeral("/lock")).ok();
    for watcher in &mut watchers {
        assert_eq!(watcher.call(get_and_watch("/lock")).stat().ephemeral_owner, owner.session.id);
    }
    owner.call(close_session()).ok();
    for watcher in &mut watchers {
        let reply = watcher.call(exists("/lock"));
        assert_eq!(reply.error, Some(ErrorCode::NoNode));
        assert_eq!(reply.events, ["Deleted /lock"]);
    }
    assert_eq!(owner.wire.read_frame(), Err(Closed));
    assert!(server.resume(owner.session).is_none());
}

fn only_a_silent_session_expires_and_its_ephemerals_go_first(server: &Server) {
    const TIMEOUT: Duration = Duration::from_secs(2);
    let short = Session { timeout_ms: TIMEOUT.as_millis() as i32, ..Session::NEW };
    let mut watchers = server.connect_four();
    // The older session, which would be the first to go if pings did not count.
    let mut pinging = server.resume(short).unwrap();
    pinging.call(create_ephemeral("/pinging")).ok();
    let ping = |client: &mut Client, worker: &Worker| {
        for _ in worker.rounds() {
            client.call(Read::Ping).ok();
            worker.step();
            std::thread::sleep(TIMEOUT / 40);
        }
    };
    alongside([&mut pinging], ping, |pings| {
        let mut silent = server.resume(short).unwrap();
        let last_heard = Instant::now();
        silent.call(create_ephemeral("/silent")).ok();
        watchers.iter_mut().for_each(|watcher| _ = watcher.call(get_and_watch("/silent")).ok());

        // A close alone is no verdict: a member that has lost touch with its leader closes too.
        let mut connection = Some(silent);
        while let Some(mut silent) = connection {
            assert_eq!(silent.wire.read_frame(), Err(Closed));
            connection = server.resume(silent.session);
        }
        assert!(last_heard.elapsed() >= TIMEOUT, "expired after {:?}", last_heard.elapsed());
        for watcher in &mut watchers {
            let reply = watcher.call(exists("/silent"));
            assert_eq!(reply.error, Some(ErrorCode::NoNode));
            assert_eq!(reply.events, ["Deleted /silent"]);
        }
        pings.wait_for_steps(4);
    });
    assert!(pinging.sees("/pinging"));
}
