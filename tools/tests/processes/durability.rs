//! What a standalone server keeps through crashes, restarts and purges.

use std::fs;

use zabra_proto::Read;

use crate::harness::*;

on_both_layouts! {
    kills_under_load_lose_no_acknowledged_write,
    kills_during_snapshots_lose_no_acknowledged_write,
    nothing_that_was_read_is_taken_back,
}

fn kills_under_load_lose_no_acknowledged_write(cores: Cores) {
    kill_repeatedly(&mut Server::standalone(cores, ""), |_| true);
}

fn kills_during_snapshots_lose_no_acknowledged_write(cores: Cores) {
    let mut server = Server::standalone(cores, "snapCount=100");
    // Makes each snapshot last long enough to be caught unfinished.
    let (mut client, ballast) = (server.connect(), vec![7; 500_000]);
    (0..8).for_each(|n| _ = client.call(create(&format!("/ballast-{n}"), &ballast)).ok());

    kill_repeatedly(&mut server, |server| {
        let mut files = fs::read_dir(server.path("data/zabra")).unwrap().flatten();
        let unfinished = files.any(|file| file.path().extension().is_some_and(|end| end == "tmp"));
        unfinished && !server.snapshots().is_empty()
    });
    assert!(server.connect().call(get("/ballast-7")).data() == ballast);
}

/// Kills the server under pipelined writes, each time at a moment that `is_due` accepts.
fn kill_repeatedly(server: &mut Server, is_due: impl Fn(&Server) -> bool) {
    let mut client = server.connect();
    let mut ledgers = ["/a", "/b", "/c", "/d"].map(|path| Ledger::create(&mut client, path));
    for round in 0..5 {
        let writers = ledgers.iter_mut().zip(server.connect_four());
        let write = |(ledger, mut client): (&mut Ledger, Client), worker: &Worker| {
            _ = ledger.append_as(&mut client, worker);
        };
        alongside(writers, write, |load| {
            load.wait_for_steps(50 + 70 * round);
            wait_until("the moment to kill", || {
                server.freeze();
                let due = is_due(server);
                if !due {
                    server.thaw();
                }
                due
            });
            server.kill();
        });
        server.start();
        let mut client = server.connect();
        ledgers.iter_mut().for_each(|ledger| ledger.audit(&mut client));
    }
}

fn nothing_that_was_read_is_taken_back(cores: Cores) {
    let mut server = Server::standalone(cores, "");
    server.connect().call(create("/node", b"")).ok();
    for _ in 0..3 {
        let mut seen = [0; 4];
        let work = |(index, (mut client, seen)): (usize, (Client, &mut i32)), worker: &Worker| {
            let call = |_| if index == 0 { set("/node", b"").into() } else { get("/node").into() };
            _ = client.pipeline(worker.rounds().map(call), |_, reply| {
                if std::mem::replace(seen, reply.stat().version) != *seen {
                    worker.step();
                }
            });
        };
        alongside(server.connect_four().into_iter().zip(&mut seen).enumerate(), work, |load| {
            load.wait_for_steps(10);
            server.kill();
        });
        server.start();
        let version = server.connect().call(get("/node")).stat().version;
        assert!(seen.iter().all(|&seen| seen <= version), "{seen:?} were seen, {version} is left");
    }
}

#[test]
fn sessions_and_ephemerals_outlive_restarts_from_log_and_snapshot() {
    let mut server = Server::standalone(Cores::OneThread, "snapCount=100");
    let (mut kept, mut closed) = (server.connect(), server.connect());
    kept.call(create_ephemeral("/kept")).ok();
    closed.call(create_ephemeral("/closed")).ok();
    closed.call(close_session()).ok();
    let stat = kept.call(exists("/kept")).stat();

    for from_snapshot in [false, true] {
        if from_snapshot {
            Ledger::create(&mut kept, "/filler").append(&mut kept, 200);
            wait_until("a snapshot", || !server.snapshots().is_empty());
        }
        server.kill();
        server.start();
        kept = server.resume(kept.session).expect("the session lives");
        assert_eq!(kept.call(exists("/kept")).stat(), stat);
        assert!(server.resume(closed.session).is_none() && !kept.sees("/closed"));
        assert!(![kept.session.id, closed.session.id].contains(&server.connect().session.id));
    }
    kept.call(close_session()).ok();
    assert!(!server.connect().sees("/kept"));
}

#[test]
fn a_session_that_does_not_return_after_a_restart_expires() {
    let mut server = Server::standalone(Cores::OneThread, "");
    let mut owner = server.resume(Session { timeout_ms: 2000, ..Session::NEW }).unwrap();
    owner.call(create_ephemeral("/abandoned")).ok();
    server.kill();
    server.start();

    let mut watcher = server.connect();
    watcher.call(get_and_watch("/abandoned")).ok();
    let event = wait_for("the expiry", || watcher.call(Read::Ping).events.pop());
    assert_eq!(event, "Deleted /abandoned");
    assert!(server.resume(owner.session).is_none());
}

/// Writes until `count` snapshots have been seen, and returns the ledger that it wrote.
fn write_through_snapshots(server: &Server, count: usize) -> Ledger {
    let mut client = server.connect();
    let mut ledger = Ledger::create(&mut client, "/ledger");
    let mut seen = std::collections::BTreeSet::new();
    wait_until("snapshots", || {
        ledger.append(&mut client, 100);
        client.call(set("/", &[0; 100_000])).ok();
        seen.extend(server.snapshots());
        seen.len() >= count
    });
    ledger
}

#[test]
fn purging_keeps_three_snapshots_and_the_log_that_they_need() {
    let mut server = Server::standalone(Cores::OneThread, "snapCount=100\npreAllocSize=256");
    let first_segment = server.segments().remove(0);
    let mut ledger = write_through_snapshots(&server, 20);
    wait_until("the purge", || server.snapshots().len() == 3 && !first_segment.exists());
    server.stop();

    // The oldest snapshot that was kept must be enough.
    server.snapshots()[1..].iter().for_each(|newer| fs::write(newer, "rotten").unwrap());
    server.start();
    ledger.audit(&mut server.connect());
}

#[test]
fn a_purge_interval_of_zero_keeps_everything() {
    let config = "snapCount=100\npreAllocSize=256\nautopurge.purgeInterval=0";
    let server = Server::standalone(Cores::OneThread, config);
    let first_segment = server.segments().remove(0);
    write_through_snapshots(&server, 12);
    assert!(server.snapshots().len() >= 12 && first_segment.exists());
}
