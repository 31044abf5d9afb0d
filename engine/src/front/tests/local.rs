//! Local sessions, and read-only mode.

use std::time::Duration;

use zabra_proto::ErrorCode::{EphemeralOnLocalSession, NotReadOnly};
use zabra_proto::jute::Reader;
use zabra_proto::{ConnectRequest, ConnectResponse, CreateMode, Request, SessionId, Write, Zxid};

use super::rig::*;
use crate::front::{Feed, LocalRules};
use crate::state::State;
use crate::state::testing::{create, create_as, multi};

const READ_ONLY_AFTER: Duration = Duration::from_secs(2);
const CLOSE: Request = Request::Write(Write::CloseSession);

fn rig(upgrades: bool) -> Rig {
    Rig::with(|settings| {
        settings.local_sessions = Some(LocalRules { member: 1, upgrades });
        settings.read_only_after = Some(READ_ONLY_AFTER);
    })
}

fn response(rig: &mut Rig, client: Client) -> Option<ConnectResponse> {
    rig.frames(client).first().map(|frame| Reader::new(frame).get().unwrap())
}

fn has_expired(rig: &mut Rig, session: SessionId) -> bool {
    rig.handshake(1, resuming(session)).1.session == SessionId::NONE
}

#[test]
fn a_local_session_opens_lives_and_closes_without_the_leader() {
    let mut rig = rig(false);
    let (before, (client, ConnectResponse { session, .. })) =
        (rig.zxid(), rig.handshake(0, new_session()));
    rig.pass(TIMEOUT * 2, |rig| assert_eq!(rig.ask(client, PING).error(), None));
    assert_eq!(errors(&rig.exchange(client, &[get("/"), CLOSE])), [None, None]);
    assert_eq!((rig.zxid(), rig.reported.len(), rig.needs(client).close), (before, 0, true));
    assert!(has_expired(&mut rig, session));
}

#[test]
fn a_silent_local_session_expires_with_or_without_its_connection() {
    for disconnects in [false, true] {
        let mut rig = rig(false);
        let (client, ConnectResponse { session, .. }) = rig.handshake(0, new_session());
        if disconnects {
            rig.fronts[0].disconnect(client.id);
        }
        rig.pass(TIMEOUT - INTERVAL, |_| ());
        assert_eq!(rig.fronts[1].report().local_sessions, 1);
        rig.pass(INTERVAL * 2, |_| ());
        assert!(has_expired(&mut rig, session));
    }
}

#[test]
fn an_ephemeral_needs_an_upgrade_and_other_writes_do_not() {
    let (mut rig, mut buffer) = (rig(false), Vec::new());
    let (client, ephemeral) = (rig.open(0), create_as("/e", CreateMode::Ephemeral));
    let both = Request::Write(multi(&mut buffer, &[create("/b"), ephemeral]));
    let answers = rig.exchange(client, &[write(create("/a")), write(ephemeral), both, get("/a")]);
    let refused = Some(EphemeralOnLocalSession);
    assert_eq!(errors(&answers), [None, refused, refused, None]);
}

#[test]
fn an_upgraded_session_keeps_its_id_and_takes_its_ephemerals_with_it() {
    let mut rig = rig(true);
    let (client, ConnectResponse { session, .. }) = rig.handshake(0, new_session());
    let ephemeral = write(create_as("/e", CreateMode::Ephemeral));
    assert_eq!(errors(&rig.exchange(client, &[get("/"), ephemeral, get("/e")])), [None; 3]);
    assert_eq!(rig.leader.state.head().ephemeral_count(session), 1);
    assert_eq!(rig.fronts[0].report().local_sessions, 0);

    let (moved, response) = rig.handshake(1, resuming(session));
    assert_eq!((response.session, rig.needs(client).close), (session, true));
    rig.ask(moved, CLOSE);
    assert!(rig.leader.state.head().node(b"/e").is_none());
}

#[test]
fn a_client_that_comes_back_on_another_core_waits_for_its_earlier_writes() {
    let mut rig = rig(false);
    let (old, ConnectResponse { session, .. }) = rig.handshake(0, new_session());
    rig.send(old, &[write(create("/a"))]);
    let new = rig.greet(1, resuming(session));
    rig.pass(INTERVAL * 3, |_| ());
    assert_eq!((rig.needs(old).close, response(&mut rig, new)), (true, None));
    rig.commit();
    assert_eq!(response(&mut rig, new).unwrap().session, session);
    assert_eq!(rig.ask(new, get("/a")).error(), None);
}

#[test]
fn a_wrong_password_neither_gets_a_local_session_nor_disturbs_it() {
    let mut rig = rig(false);
    let (client, ConnectResponse { session, .. }) = rig.handshake(0, new_session());
    let guess = ConnectRequest { password: &[1; 16], ..resuming(session) };
    assert_eq!(rig.handshake(1, guess).1.session, SessionId::NONE);
    rig.pass(INTERVAL * 2, |_| ());
    assert_eq!(rig.ask(client, PING).error(), None);
}

#[test]
fn without_a_leader_a_server_serves_reads_to_clients_that_allow_it() {
    let mut rig = rig(true);
    let (earlier, ConnectResponse { session, .. }) = rig.handshake(0, new_session());
    rig.change(earlier, &[create("/a")]);
    rig.tell(|| Feed::Serving(false));
    rig.pass(READ_ONLY_AFTER, |_| ());
    assert!(rig.needs(earlier).close && rig.fronts[0].report().is_read_only);

    let read_only = |session| ConnectRequest { read_only: Some(true), ..resuming(session) };
    for refused in [resuming(session), read_only(SessionId(5))] {
        let client = rig.greet(0, refused);
        assert_eq!((response(&mut rig, client), rig.needs(client).close), (None, true));
    }
    let client = rig.greet(1, read_only(session));
    assert_eq!(response(&mut rig, client).unwrap().read_only, Some(true));
    rig.pass(TIMEOUT * 2, |rig| {
        rig.send(client, &[write(create("/b")), get("/a"), Request::Sync { path: Some(b"/") }]);
        assert_eq!(errors(&rig.answers(client)), [Some(NotReadOnly), None, Some(NotReadOnly)]);
    });

    rig.tell(|| Feed::Serving(true));
    assert!(rig.needs(client).close && !rig.fronts[0].report().is_read_only);
}

#[test]
fn a_restored_state_ends_local_sessions_and_is_not_shown_before_it_is_committed() {
    let mut rig = rig(false);
    let (_, ConnectResponse { session, .. }) = rig.handshake(0, new_session());
    let mut restored = State::import(Zxid::new(1, u32::MAX), [], []).unwrap();
    rig.feeds.iter_mut().for_each(|feed| feed.push_back(Feed::Restart(restored.reader())));
    rig.tell(|| Feed::Serving(false));
    rig.now += READ_ONLY_AFTER;
    rig.catch_up();
    assert!(!rig.fronts[0].report().is_read_only);

    rig.feeds.iter_mut().for_each(|feed| feed.push_back(Feed::Restart(rig.leader.state.reader())));
    rig.tell(|| Feed::Serving(true));
    assert!(has_expired(&mut rig, session));
}

#[test]
fn a_leader_that_serves_nobody_is_not_read_only_until_it_has_lost_its_quorum() {
    let mut rig = rig(false);
    rig.tell(|| Feed::Serving(false));
    for only_leads in [true, false] {
        rig.tell(|| Feed::OnlyLeads(only_leads));
        assert!(!rig.fronts[0].report().is_read_only);
        rig.pass(READ_ONLY_AFTER, |_| ());
        assert_eq!(rig.fronts[0].report().is_read_only, !only_leads);
    }
}
