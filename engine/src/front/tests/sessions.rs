//! Handshakes, leases, and the ways in which a connection ends.

use std::time::Duration;

use zabra_proto::jute::Put;
use zabra_proto::{
    ConnectRequest, ConnectResponse, CreateMode, ErrorCode, Request, SessionId, Write, Zxid, frame,
};

use super::rig::*;
use crate::front::Feed;
use crate::state::State;
use crate::state::testing::{Leader, PASSWORD, create, create_as};
use crate::txn::Change;

#[test]
fn a_handshake_clamps_the_timeout_and_echoes_the_read_only_flag_only_if_it_was_sent() {
    let mut rig = Rig::new();
    let (_, long) = rig.handshake(0, new_session());
    let (_, short) =
        rig.handshake(0, ConnectRequest { timeout_ms: 1, read_only: Some(true), ..new_session() });
    assert_eq!((long.timeout_ms, long.read_only, long.password), (6000, None, PASSWORD));
    assert_eq!((short.timeout_ms, short.read_only), (3000, Some(false)));
    assert_ne!(long.session, short.session);
}

#[test]
fn requests_may_follow_the_handshake_at_once_and_outlast_the_input() {
    let mut rig = Rig::new();
    let client = rig.greet(0, new_session());
    rig.send(client, &[write(create("/a")), get("/a")]);
    rig.fronts[0].end_input(client.id);
    rig.settle();
    assert_eq!((rig.frames(client).len(), rig.needs(client).close), (3, true));
}

#[test]
fn a_bad_length_behind_the_handshake_closes_the_connection() {
    let mut rig = Rig::new();
    let client = rig.greet(0, new_session());
    rig.send_bytes(client, Vec::new().put(MAX_FRAME as u32 + 1));
    rig.commit();
    assert_eq!((rig.frames(client).len(), rig.needs(client).close), (1, true));
}

#[test]
fn a_client_that_has_seen_more_gets_no_verdict_on_its_session() {
    let mut rig = Rig::new();
    let last_zxid_seen = Zxid(rig.zxid().0 + 1);
    let client = rig.greet(0, ConnectRequest { last_zxid_seen, ..resuming(SessionId(5)) });
    assert_eq!((rig.commit(), rig.frames(client).len(), rig.needs(client).close), (0, 0, true));
}

#[test]
fn a_resume_ends_the_older_connection_on_any_core() {
    let mut rig = Rig::new();
    let (mut older, ConnectResponse { session, .. }) = rig.handshake(0, new_session());
    for core in [0, 1] {
        let (newer, response) = rig.handshake(core, resuming(session));
        assert_eq!((response.session, rig.needs(older).close), (session, true));
        assert_eq!(
            rig.ask(newer, write(create_as("/", CreateMode::PersistentSequential))).error(),
            None
        );
        older = newer;
    }
}

#[test]
fn a_write_that_a_resume_overtook_never_lands() {
    let mut rig = Rig::new();
    let (older, ConnectResponse { session, .. }) = rig.handshake(1, new_session());
    rig.send(older, &[write(create("/stale"))]);
    let (newer, _) = rig.handshake(0, resuming(session));
    assert_eq!((rig.answers(older), rig.needs(older).close), (vec![], true));
    assert_eq!(rig.ask(newer, get("/stale")).error(), Some(ErrorCode::NoNode));
}

#[test]
fn a_wrong_password_is_told_expired_and_disturbs_nobody() {
    let mut rig = Rig::new();
    let (owner, ConnectResponse { session, .. }) = rig.handshake(0, new_session());
    for password in [&[0; 16][..], &PASSWORD[..15], b""] {
        let (guesser, response) =
            rig.handshake(0, ConnectRequest { password, ..resuming(session) });
        assert_eq!((response, rig.needs(guesser).close), (ConnectResponse::default(), true));
    }
    rig.change(owner, &[create("/a")]);
}

#[test]
fn closing_a_session_is_answered_and_takes_its_ephemerals() {
    let mut rig = Rig::new();
    let (client, other) = (rig.open(0), rig.open(1));
    let close = Request::Write(Write::CloseSession);
    let answers =
        rig.exchange(client, &[write(create_as("/a", CreateMode::Ephemeral)), close, PING]);
    assert_eq!(answers.iter().map(Answer::error).collect::<Vec<_>>(), [None, None]);
    assert!(rig.needs(client).close);
    assert_eq!(rig.ask(other, get("/a")).error(), Some(ErrorCode::NoNode));
}

#[test]
fn an_expired_session_loses_its_connection_and_cannot_come_back() {
    let mut rig = Rig::new();
    let (client, ConnectResponse { session, .. }) = rig.handshake(0, new_session());
    rig.leader.order_own(session, Change::CloseSession);
    rig.commit();
    assert!(rig.take_ready(client) && rig.needs(client).close);
    assert_eq!(rig.handshake(0, resuming(session)).1, ConnectResponse::default());
}

#[test]
fn only_clients_that_are_heard_are_kept_alive() {
    let mut rig = Rig::new();
    let (_silent, (pinging, response)) = (rig.open(0), rig.handshake(0, new_session()));
    rig.pass(2 * TIMEOUT, |rig| assert_eq!(rig.ask(pinging, PING).error(), None));
    rig.reported.dedup();
    assert_eq!(rig.reported, [response.session]);
}

#[test]
fn a_client_is_let_go_before_its_session_can_expire_unnoticed() {
    let mut rig = Rig::new();
    let client = rig.open(0);
    rig.pass(TIMEOUT * 2 / 3, |rig| _ = rig.send(client, &[PING]));
    assert!(!rig.needs(client).close);
    rig.pass(INTERVAL, |_| ());
    assert!(rig.needs(client).close);
}

#[test]
fn a_client_that_was_silent_too_long_is_answered_only_once_the_leader_has_confirmed_it() {
    let mut rig = Rig::new();
    let client = rig.open(0);
    rig.pass(TIMEOUT, |_| ());
    rig.send(client, &[get("/")]);
    rig.pass(INTERVAL, |rig| assert_eq!(rig.answers(client), []));
    rig.commit();
    assert_eq!(rig.answers(client).len(), 1);
}

#[test]
fn clients_are_held_through_a_short_election_and_let_go_in_a_long_one() {
    let mut rig = Rig::new();
    let client = rig.open(0);
    rig.tell(|| Feed::Serving(false));
    let sent = rig.send(client, &[get("/"), write(create("/a"))]);
    rig.pass(TIMEOUT / 3, |rig| assert_eq!(rig.answers(client), []));
    rig.tell(|| Feed::Serving(true));
    assert_eq!(xids(&rig.exchange(client, &[])), sent);

    rig.tell(|| Feed::Serving(false));
    rig.pass(TIMEOUT / 3 + INTERVAL, |_| ());
    assert!(rig.needs(client).close);
}

#[test]
fn a_new_state_ends_every_connection_and_serves_new_ones() {
    let mut rig = Rig::new();
    let client = rig.open(0);
    rig.send(client, &[write(create("/lost")), Request::Sync { path: None }]);
    rig.leader = Leader::over(State::genesis());
    for feed in &mut rig.feeds {
        feed.push_back(Feed::Restart(rig.leader.state.reader()));
    }
    rig.catch_up();
    assert_eq!((rig.commit(), rig.needs(client).close), (0, true));
    let client = rig.open(0);
    rig.change(client, &[create("/lost")]);
}

#[test]
fn a_connection_that_never_finishes_its_handshake_is_closed() {
    let mut rig = Rig::new();
    let client = rig.connect(0);
    let mut bytes = Vec::new();
    frame::write(&mut bytes, |out| _ = out.put(new_session()));
    rig.send_bytes(client, &bytes[..10]);
    rig.pass(Duration::from_secs(10), |rig| assert!(!rig.needs(client).close));
    rig.pass(INTERVAL, |rig| assert!(rig.needs(client).close));
}

#[test]
fn writes_behind_a_failed_login_never_run() {
    let mut rig = Rig::with(|settings| settings.authority.enforced_schemes = vec!["digest".into()]);
    let unknown = Request::Auth { scheme: b"unknown", credentials: b"" };
    for (first, error) in
        [(unknown, ErrorCode::AuthFailed), (PING, ErrorCode::SessionClosedRequireAuth)]
    {
        let client = rig.open(0);
        let [answer] = rig.exchange(client, &[first, write(create("/a"))]).try_into().unwrap();
        assert_eq!((answer.error(), rig.needs(client).close), (Some(error), true));
    }
    let client = rig.open(0);
    assert_eq!(rig.exchange(client, &[log_in("a:b"), write(create("/a"))])[1].text(), "/a");
}
