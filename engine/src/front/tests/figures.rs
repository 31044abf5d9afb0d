//! What the monitor and the audit log are told, and the operator's throttles.

use zabra_proto::{CreateMode, ErrorCode, OpCode, Request, Write};

use super::rig::*;
use crate::front::AuditEvent;
use crate::state::testing::{create, create_as, delete, multi, set};

#[test]
fn a_report_counts_traffic_and_a_reset_starts_its_part_again() {
    let mut rig = Rig::new();
    let client = rig.open(0);
    let other = rig.open(1);
    rig.change(other, &[create("/a"), create("/ab")]);
    rig.send(client, &[set("/a", b""), set("/ab", b""), set("/a", b"12345")].map(write));
    rig.now += INTERVAL;
    rig.catch_up();
    let last_xid = *xids(&rig.exchange(client, &[get("/a")])).last().unwrap();

    let report = rig.fronts[0].report();
    assert_eq!((report.received, report.sent, report.latency.max), (5, 5, 100_000));
    assert_eq!((report.update_latency.spread.count, report.read_latency.spread.max), (4, 0));
    let (a, ab) = (report.namespaces["a"], report.namespaces["ab"]);
    assert_eq!((a.writes.total, a.reads.total, ab.writes.total), (2 + 7, 7 + 68, 3));
    let connection = &report.connections[0];
    assert_eq!((connection.last_opcode, connection.last_xid), (Some(OpCode::GetData), last_xid));

    rig.fronts[0].reset_connection_stats();
    let report = rig.fronts[0].report();
    assert_eq!((report.received, report.connections[0].received), (5, 0));
    rig.fronts[0].reset_server_stats();
    rig.ask(client, PING);
    let report = rig.fronts[0].report();
    assert_eq!((report.received, report.sent, report.latency.max), (1, 1, 0));
}

#[test]
fn watches_are_listed_without_the_one_shot_child_watches() {
    let mut rig = Rig::new();
    let client = rig.open(0);
    rig.exchange(client, &[watch("/a"), watch_children("/"), watch_recursively("/b")]);
    let parts = (0..).map_while(|part| rig.fronts[0].list_watches(part));
    let mut paths: Vec<_> = parts.flatten().map(|watch| watch.path.to_vec()).collect();
    paths.sort();
    assert_eq!(paths, [b"/a", b"/b"]);
}

#[test]
fn every_write_is_audited_with_its_result_even_after_its_client_has_gone() {
    let mut rig = Rig::with(|settings| settings.audit = true);
    let (client, [mut good, mut bad]) = (rig.open(0), [Vec::new(), Vec::new()]);
    rig.send(
        client,
        &[
            log_in("ann:secret"),
            write(create_as("/s", CreateMode::EphemeralSequential)),
            write(delete("/missing")),
            Request::Write(multi(&mut good, &[create("/a"), set("/a", b"")])),
            Request::Write(multi(&mut bad, &[create("/b"), create("/a")])),
            Request::Write(Write::CloseSession),
        ],
    );
    rig.fronts[0].disconnect(client.id);
    rig.settle();

    let events = rig.fronts[0].take_audit();
    assert_eq!(events[0].user.as_deref(), Some("127.0.0.1,ann"));
    let line = |AuditEvent { operation, path, succeeded, .. }| {
        format!("{operation} {} {succeeded}", path.unwrap_or_default())
    };
    assert_eq!(
        events.into_iter().map(line).collect::<Vec<_>>(),
        [
            "create /s0000000000 true",
            "delete /missing false",
            "create /a true",
            "setData /a true",
            "multiOperation  false",
            "ephemeralZNodeDeletionOnSessionCloseOrExpire /s0000000000 true",
        ]
    );
    assert_eq!(rig.fronts[1].take_audit(), []);
}

#[test]
fn a_request_that_is_throttled_for_too_long_fails_in_its_turn() {
    let mut rig = Rig::with(|settings| settings.max_throttled_wait = Some(INTERVAL));
    let [busy, client] = [0, 0].map(|core| rig.open(core));
    rig.send(busy, &[write(set("/", b"")); OUTSTANDING_LIMIT]);
    rig.send(client, &[write(create("/a")), write(create("/b")), get("/b")]);
    rig.pass(INTERVAL * 2, |_| ());
    rig.settle();
    let expected = [None, Some(ErrorCode::ThrottledOp), Some(ErrorCode::NoNode)];
    assert_eq!(errors(&rig.answers(client)), expected);
}

#[test]
fn a_large_write_beyond_the_budget_ends_its_connection() {
    let mut rig =
        Rig::with(|settings| (settings.large_threshold, settings.max_large_bytes) = (500, 1500));
    let (client, large) = (rig.open(0), write(set("/", &[0; 1000])));
    assert_eq!([(); 2].map(|()| rig.ask(client, large).error()), [None; 2]);
    assert_eq!((rig.exchange(client, &[large, large]).len(), rig.needs(client).close), (1, true));
}
