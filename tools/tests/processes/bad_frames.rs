//! A client that sends nonsense harms only its own connection.

use zabra_proto::{ErrorCode, OpCode, Read};

use crate::harness::*;

on_both_layouts! {
    a_bad_length_closes_only_its_connection,
    an_undecodable_request_fails_alone,
    mangled_requests_harm_nobody_else,
}

fn a_bad_length_closes_only_its_connection(cores: Cores) {
    let server = Server::standalone(cores, "");
    let mut bystanders = server.connect_four();
    for length in [-1, i32::MIN, 0x10_0000, i32::MAX] {
        let mut client = server.connect();
        for wire in [&mut client.wire, &mut Wire::open(server.address).unwrap()] {
            wire.write(&length.to_be_bytes()).unwrap();
            assert_eq!(wire.read_frame(), Err(Closed));
        }
        assert!(server.resume(client.session).is_some(), "the session outlives its connection");
    }
    for handshake in [&b"GET / HTTP/1.1\r\n\r\n"[..], b"\0\0\0\0", b"\0\0\0\x03abc"] {
        let mut wire = Wire::open(server.address).unwrap();
        wire.write(handshake).unwrap();
        assert_eq!(wire.read_frame(), Err(Closed));
    }
    bystanders.iter_mut().for_each(|client| _ = client.call(set("/", b"")).ok());
}

#[test]
fn the_frame_limit_is_exact_and_configurable() {
    for (config, limit) in [("", 0xf_ffff), ("jute.maxbuffer=0x300000", 0x30_0000)] {
        let mut server = Server::standalone(Cores::OneThread, config);
        let mut client = server.connect();
        let overhead = Call::from(set("/", b"")).0.len() - 4;
        let fits = vec![1; limit - overhead];
        client.call(set("/", &fits)).ok();
        assert!(client.send(set("/", &vec![2; fits.len() + 1])).try_reply().is_err());

        server.kill();
        server.start();
        assert!(server.connect().call(get("/")).data() == fits);
    }
}

fn an_undecodable_request_fails_alone(cores: Cores) {
    let server = Server::standalone(cores, "");
    let mut client = server.connect();
    for opcode in [OpCode::Create, OpCode::GetData, OpCode::Multi] {
        for body in [&b""[..], b"\x7f\xff\xff\xff\0short"] {
            client.send(set("/", b"")).send(raw(opcode as i32, body)).send(set("/", b""));
            let errors = [(); 3].map(|()| client.reply().error);
            assert_eq!(errors, [None, Some(ErrorCode::MarshallingError), None], "{opcode:?}");
        }
    }
}

#[test]
fn unknown_and_internal_opcodes_are_refused() {
    const DELETE_CONTAINER: i32 = 20;
    let server = Server::standalone(Cores::OneThread, "");
    let mut bystander = server.connect();
    bystander.call(create("/node", b"")).ok();
    for opcode in [9999, DELETE_CONTAINER, OpCode::Check as i32] {
        let mut client = server.connect();
        assert_eq!(client.call(raw(opcode, b"/node")).error, Some(ErrorCode::Unimplemented));
        assert_eq!(client.wire.read_frame(), Err(Closed));
    }
    assert!(bystander.sees("/node"));
}

fn mangled_requests_harm_nobody_else(cores: Cores) {
    let mut server = Server::standalone(cores, "");
    let mut bystander = server.connect();
    let mut ledger = Ledger::create(&mut bystander, "/ledger");
    let samples: [Call; 6] = [
        create("/x", b"data").into(),
        create_sequential("/x/").into(),
        multi([create_ephemeral("/y"), set("/y", b"data"), delete("/y")]),
        get_together(&["/x", "/y"]),
        get_and_watch("/x").into(),
        Read::AddWatch { path: b"/x", mode: 1 }.into(),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut client = server.connect();
    for _ in 0..1000 {
        let mut bytes = random.choice(&samples).unwrap().0.clone();
        for _ in 0..random.u8(1..4) {
            // The length, xid and opcode stay, so that each request has exactly one reply.
            let (index, any) = (random.usize(12..bytes.len()), random.u8(..));
            bytes[index] = random.choice([0, 1, 0xff, b'/', any]).unwrap();
        }
        client.call(Call(bytes));
    }
    ledger.append(&mut bystander, 10);
    server.kill();
    server.start();
    ledger.audit(&mut server.connect());
}
