//! Opening and resuming sessions.

use std::time::{Duration, Instant};

use zabra_proto::{ConnectRequest, ConnectResponse, Read, SessionId, Zxid};

use crate::harness::*;

on_both_layouts! {
    a_resume_keeps_the_session_and_closes_its_old_connection,
    a_wrong_password_affects_nobody_else,
    a_client_from_the_future_gets_no_answer,
}

fn handshake(server: &Server, request: ConnectRequest) -> Result<ConnectResponse, Closed> {
    Wire::open(server.address).unwrap().handshake(request)
}

#[test]
fn the_read_only_byte_is_sent_only_to_clients_that_send_it() {
    let server = Server::standalone(Cores::OneThread, "");
    for (sent, answered) in [(None, None), (Some(false), Some(false)), (Some(true), Some(false))] {
        let request = ConnectRequest { read_only: sent, ..Session::NEW.request() };
        let response = handshake(&server, request).unwrap();
        assert_eq!(response.read_only, answered);
        assert_eq!(response.session.0 >> 56, 1, "a standalone server's id is 1");
    }
}

#[test]
fn the_timeout_is_clamped_at_every_handshake() {
    let config = "minSessionTimeout=40000\nmaxSessionTimeout=50000";
    let server = Server::standalone(Cores::OneThread, config);
    let opened = server.connect().session;
    for (timeout_ms, granted) in [(-5, 40000), (0, 40000), (45000, 45000), (i32::MAX, 50000)] {
        for session in [Session::NEW, opened] {
            let client = server.resume(Session { timeout_ms, ..session }).unwrap();
            assert_eq!(client.session.timeout_ms, granted);
        }
    }
}

#[test]
fn requests_may_follow_the_handshake_in_the_same_packet() {
    let server = Server::standalone(Cores::OneThread, "");
    let mut wire = Wire::open(server.address).unwrap();
    wire.write(
        &[handshake_frame(Session::NEW.request()), Call::from(create("/eager", b"")).0].concat(),
    )
    .unwrap();
    wire.read_frame().unwrap();
    assert!(wire.read_frame().unwrap().ends_with(b"/eager"));
}

#[test]
fn a_connection_without_a_handshake_is_closed_in_time() {
    let server = Server::standalone(Cores::OneThread, "nio.sessionlessCnxnTimeout=500");
    let (mut client, opened) = (server.connect(), Instant::now());
    let [mut silent, mut unfinished] = [(); 2].map(|()| Wire::open(server.address).unwrap());
    unfinished.write(&handshake_frame(Session::NEW.request())[..10]).unwrap();
    assert_eq!((silent.read_frame(), unfinished.read_frame()), (Err(Closed), Err(Closed)));
    assert!(opened.elapsed() >= Duration::from_millis(400));
    client.call(Read::Ping).ok();
}

fn a_resume_keeps_the_session_and_closes_its_old_connection(cores: Cores) {
    let server = Server::standalone(cores, "");
    let mut old = server.connect();
    old.call(create_ephemeral("/mine")).ok();
    let Session { id, password, .. } = old.session;
    for _ in 0..5 {
        let mut new = server.resume(old.session).unwrap();
        assert_eq!((new.session.id, new.session.password), (id, password));
        assert_eq!(old.wire.read_frame(), Err(Closed));
        assert_eq!(new.call(set("/mine", b"")).stat().ephemeral_owner, id);
        old = new;
    }
}

fn a_wrong_password_affects_nobody_else(cores: Cores) {
    let server = Server::standalone(cores, "");
    let mut owner = server.connect();
    owner.call(create_ephemeral("/mine")).ok();
    let (session, anothers) = (owner.session, server.connect().session.password);
    let right = session.request();
    for request in [
        ConnectRequest { password: &anothers, ..right },
        ConnectRequest { password: &session.password[..15], ..right },
        ConnectRequest { password: b"", ..right },
        ConnectRequest { session: SessionId(session.id.0 + 1000), ..right },
    ] {
        let mut wire = Wire::open(server.address).unwrap();
        let expired = ConnectResponse { read_only: Some(false), ..ConnectResponse::default() };
        assert_eq!(wire.handshake(request), Ok(expired));
        assert_eq!(wire.read_frame(), Err(Closed));
        owner.call(set("/mine", b"")).ok();
    }
}

fn a_client_from_the_future_gets_no_answer(cores: Cores) {
    let server = Server::standalone(cores, "");
    let mut client = server.connect();
    client.call(create("/node", b"")).ok();
    let (session, seen) = (client.session, client.session.last_zxid);
    for request in [Session::NEW.request(), session.request()] {
        let ahead = ConnectRequest { last_zxid_seen: Zxid(seen.0 + 100), ..request };
        assert_eq!(handshake(&server, ahead), Err(Closed));
        assert!(handshake(&server, ConnectRequest { last_zxid_seen: seen, ..request }).is_ok());
    }
}
