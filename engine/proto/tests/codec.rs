//! Records survive the round trip, match ZooKeeper's bytes, and no input makes a decoder panic.

use fastrand::Rng;
use zabra_proto::jute::{List, Malformed, Put, Reader, Record};
use zabra_proto::*;

const CASES: u64 = 3000;

/// Room for the lists that a request borrows.
type Buffers = [Vec<u8>; 5];

fn text(rng: &mut Rng) -> &'static [u8] {
    const SOURCE: &[u8] = b"/a/b\0\xff\xff\xff\xff/lock-0000000001\0\0\0\x01";
    let start = rng.usize(..SOURCE.len());
    &SOURCE[start..rng.usize(start..=SOURCE.len())]
}

fn nullable(rng: &mut Rng) -> Option<&'static [u8]> {
    (rng.u8(..4) > 0).then(|| text(rng))
}

fn few<T>(rng: &mut Rng, mut make: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    (0..rng.usize(..4)).map(|_| make(rng)).collect()
}

/// One of the operations that a multi may hold.
fn random_op<'a>(rng: &mut Rng, acl: AclList<'a>) -> Op<'a> {
    use OpCode::{Create2, CreateContainer, CreateTtl};
    let (path, data, version) = (text(rng), nullable(rng), rng.i32(..));
    match rng.u8(..4) {
        0 => Op::Delete { path, version },
        1 => Op::SetData { path, data, version },
        2 => Op::Check { path, version },
        _ => {
            let plain = rng.i32(0..4);
            let kinds =
                [(OpCode::Create, plain), (Create2, plain), (CreateContainer, 4), (CreateTtl, 5)];
            let (opcode, flags) = rng.choice(kinds).unwrap();
            let ttl_ms = if opcode == CreateTtl { rng.i64(..) } else { -1 };
            Op::Create(Create { opcode, path, data, acl, flags, ttl_ms })
        }
    }
}

fn random_write<'a>(rng: &mut Rng, [entries, ops, ..]: &'a mut Buffers) -> Write<'a> {
    let entry = |rng: &mut Rng| Acl {
        perms: rng.i32(..),
        who: Identity { scheme: text(rng), id: text(rng) },
    };
    let acl = List::build(entries, few(rng, entry));
    match (rng.u8(..8), random_op(rng, acl)) {
        (0, _) => Write::CloseSession,
        (1..4, _) => Write::Multi(Multi::build(ops, few(rng, |rng| random_op(rng, acl)))),
        (_, Op::Check { path, version }) => Write::One(Op::SetAcl { path, acl, version }),
        (_, op) => Write::One(op),
    }
}

fn random_read<'a>(rng: &mut Rng, buffers: &'a mut Buffers) -> Read<'a> {
    let (path, watch, kind) = (text(rng), rng.bool(), rng.i32(..));
    match rng.u8(..13) {
        0 => Read::Ping,
        1 => Read::Exists { path, watch },
        2 => Read::GetData { path, watch },
        3 => Read::GetChildren { path, watch, with_stat: rng.bool() },
        4 => Read::GetAcl { path },
        5 => Read::GetAllChildrenNumber { path },
        6 => Read::GetEphemerals { prefix: path },
        7 => Read::WhoAmI,
        8 => Read::AddWatch { path, mode: kind },
        9 => Read::CheckWatches { path, kind },
        10 => Read::RemoveWatches { path, kind },
        11 => {
            let opcode = if watch { OpCode::GetData } else { OpCode::GetChildren };
            Read::Multi(Multi::build(
                &mut buffers[0],
                few(rng, |rng| ReadOp { opcode, path: text(rng) }),
            ))
        }
        _ => {
            let [data, exist, child, lasting @ ..] =
                buffers.each_mut().map(|buffer| List::build(buffer, few(rng, text)));
            let (since, lasting) = (Zxid(rng.u64(..)), watch.then_some(lasting));
            Read::SetWatches(SetWatches { since, data, exist, child, lasting })
        }
    }
}

fn random_request<'a>(rng: &mut Rng, buffers: &'a mut Buffers) -> Request<'a> {
    match rng.u8(..20) {
        0 => Request::Sync { path: nullable(rng) },
        1 => Request::Auth { scheme: text(rng), credentials: text(rng) },
        2 => Request::Sasl { token: text(rng) },
        3 => {
            let [joining, leaving, members] = [(); 3].map(|()| nullable(rng));
            Request::Reconfig { joining, leaving, members, config_id: rng.i64(..) }
        }
        4..12 => Request::Read(random_read(rng, buffers)),
        _ => Request::Write(random_write(rng, buffers)),
    }
}

/// The opcode and the body.
fn encode(request: Request) -> (i32, Vec<u8>) {
    let mut bytes = Vec::new();
    request.encode(7, &mut bytes);
    let mut reader = Reader::new(&bytes);
    assert_eq!([(); 2].map(|()| reader.get()), [Ok(bytes.len() as i32 - 4), Ok(7)]);
    (reader.get().unwrap(), reader.rest().into())
}

fn for_random_requests(check: impl Fn(&mut Rng, Request)) {
    for seed in 0..CASES {
        let (rng, buffers) = (&mut Rng::with_seed(seed), &mut Buffers::default());
        let request = random_request(rng, buffers);
        check(rng, request);
    }
}

#[test]
fn every_request_survives_the_round_trip() {
    for_random_requests(|_, request| {
        let (opcode, body) = encode(request);
        assert_eq!(Request::decode(opcode, &body), Ok(request));
    });
}

#[test]
fn inside_a_multi_the_flags_correct_a_creates_opcode() {
    let opcode_after = |opcode, flags| {
        let create = Create { opcode, path: b"/a", data: None, acl: OPEN_ACL, flags, ttl_ms: 1 };
        let mut bytes = Vec::new();
        Reader::new(bytes.put(Op::Create(create))).get::<Op>().map(|op| op.opcode())
    };
    assert_eq!(opcode_after(OpCode::Create, 4), Ok(OpCode::CreateContainer));
    assert_eq!(opcode_after(OpCode::CreateTtl, 1), Ok(OpCode::Create));
    assert_eq!(opcode_after(OpCode::Create2, 5), Err(Malformed));
    assert_eq!(opcode_after(OpCode::Create2, 7), Err(Malformed));
}

#[test]
fn a_request_that_is_cut_short_is_malformed() {
    for_random_requests(|_, request| {
        let (opcode, body) = encode(request);
        for length in 0..body.len() {
            let decoded = Request::decode(opcode, &body[..length]);
            assert_eq!(decoded, Err(RequestError::Malformed), "{length} bytes of {request:?}");
        }
    });
}

#[test]
fn a_damaged_request_is_refused_or_means_something_definite() {
    for_random_requests(|rng, request| {
        let (opcode, mut body) = encode(request);
        let opcode = if rng.u8(..4) == 0 { rng.i32(-12..110) } else { opcode };
        body.extend([0; 4]);
        for _ in 0..4 {
            let place = rng.usize(..body.len());
            body[place] = [0, 1, 0x7f, 0xff, rng.u8(..)][rng.usize(..5)];
            let Ok(decoded) = Request::decode(opcode, &body) else { continue };
            let (opcode, body) = encode(decoded);
            assert_eq!(Request::decode(opcode, &body), Ok(decoded));
        }
    });
}

#[test]
fn internal_opcodes_and_a_bare_check_are_unknown() {
    for opcode in [-10, -1, 0, 13, 20, i32::MIN] {
        assert_eq!(Request::decode(opcode, &[0; 64]), Err(RequestError::UnknownOpcode));
    }
}

#[test]
fn a_multi_holds_only_the_operations_of_its_own_kind() {
    let (mut read, mut write, mut set_acl) = (Vec::new(), Vec::new(), Vec::new());
    read.put(ReadOp { opcode: OpCode::GetData, path: b"/" });
    write.put(Op::Delete { path: b"/", version: 0 });
    set_acl.put(Op::SetAcl { path: b"/", acl: OPEN_ACL, version: 0 });
    let decodes = |opcode: OpCode, ops: &[&[u8]]| {
        Request::decode(opcode as i32, ops.concat().put(MultiHeader::END)).is_ok()
    };
    assert!(decodes(OpCode::Multi, &[&write]) && decodes(OpCode::MultiRead, &[&read]));
    assert!(!decodes(OpCode::Multi, &[&write, &read]) && !decodes(OpCode::Multi, &[&set_acl]));
    assert!(!decodes(OpCode::MultiRead, &[&read, &write]));
}

#[test]
fn a_false_count_or_length_is_malformed() {
    for claim in [i32::MAX, 2] {
        let mut bytes = Vec::new();
        let reader = Reader::new(bytes.put(claim).put(0u8));
        assert_eq!({ reader }.get::<&[u8]>(), Err(Malformed));
        assert_eq!({ reader }.get::<Vec<u8>>(), Err(Malformed));
        assert_eq!({ reader }.get::<List<u8>>(), Err(Malformed));
    }
    assert_eq!(Reader::new(&(-2i32).to_be_bytes()).get::<Option<&[u8]>>(), Err(Malformed));
}

#[test]
fn a_frame_is_taken_only_when_whole_and_its_length_is_judged_at_once() {
    let bytes = b"\0\0\0\x02hi\0";
    for length in 0..6 {
        let mut rest = &bytes[..length];
        assert_eq!((frame::split(&mut rest, 2), rest.len()), (Ok(None), length));
    }
    let mut rest = &bytes[..];
    assert_eq!((frame::split(&mut rest, 2), rest), (Ok(Some(&b"hi"[..])), &b"\0"[..]));
    for length in [3, -1, i32::MIN] {
        assert_eq!(
            frame::size(&length.to_be_bytes(), 2),
            Err(frame::BadLength { length, limit: 2 })
        );
    }
}

#[test]
fn the_quick_check_of_a_path_agrees_with_the_plain_rule() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..10 * CASES {
        let path: String = (0..rng.usize(..8))
            .map(|_| rng.choice(['/', '/', '.', '-', 'é', '\n']).unwrap())
            .collect();
        let is_name = |name: &str| !matches!(name, "" | "." | "..") && !name.contains('\n');
        let expected =
            path == "/" || path.strip_prefix('/').is_some_and(|rest| rest.split('/').all(is_name));
        assert_eq!(path::is_valid(path.as_bytes()), expected, "{path:?}");
    }
}

/// Checks both directions against `parts`, which follow the fields of `zookeeper.jute`.
fn assert_bytes<'a, T: Record<'a> + Copy + PartialEq + std::fmt::Debug>(
    record: T,
    parts: &[&[u8]],
) {
    let bytes = parts.concat().leak();
    assert_eq!(Vec::new().put(record), bytes);
    assert_eq!(Reader::new(bytes).get(), Ok(record));
}

#[test]
fn records_have_zookeepers_layout() {
    let (int, long) = (i32::to_be_bytes, i64::to_be_bytes);
    let (session, password) = (SessionId(3), [4; 16]);
    let request = ConnectRequest {
        last_zxid_seen: Zxid(1),
        timeout_ms: 2,
        session,
        password: &password,
        read_only: None,
    };
    assert_bytes(request, &[&int(0), &long(1), &int(2), &long(3), &int(16), &password]);
    let response = ConnectResponse { timeout_ms: 2, session, password, read_only: Some(false) };
    assert_bytes(response, &[&int(0), &int(2), &long(3), &int(16), &password, &[0]]);
    assert_bytes(ReplyHeader { xid: 1, zxid: Zxid::NONE, err: 2 }, &[&int(1), &long(-1), &int(2)]);
    assert_bytes(
        Event { kind: EventType::Deleted, path: b"/" },
        &[&int(2), &int(3), &int(1), b"/"],
    );

    let header = [&int(1)[..], &[0], &int(-1)].concat();
    let acl = [&int(1)[..], &int(31), &int(5), b"world", &int(6), b"anyone"].concat();
    let create = Op::create(b"/a", b"x", CreateMode::EphemeralSequential);
    assert_bytes(create, &[&header, &int(2), b"/a", &int(1), b"x", &acl, &int(3)]);

    let stat = Stat {
        czxid: Zxid(1),
        mzxid: Zxid(2),
        ctime: 3,
        mtime: 4,
        version: 5,
        cversion: 6,
        aversion: 7,
        ephemeral_owner: SessionId(8),
        data_length: 9,
        num_children: 10,
        pzxid: Zxid(11),
    };
    let (times, versions) = ([1, 2, 3, 4].map(long), [5, 6, 7].map(int));
    assert_bytes(
        stat,
        &[times.as_flattened(), versions.as_flattened(), &long(8), &int(9), &int(10), &long(11)],
    );
    assert_eq!(Vec::new().put(stat).len(), Stat::SIZE);
}
