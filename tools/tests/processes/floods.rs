//! Many connections, many sessions and very large sessions cost the others nothing.

use rustix::process::{Resource, Rlimit, prlimit};
use zabra_proto::jute::Put;
use zabra_proto::{Acl, AclList, Create, Identity, Op, OpCode, Read, Request, perms};

use crate::harness::*;

on_both_layouts! {
    connections_from_all_addresses_are_limited,
    unfinished_frames_make_room_for_healthy_clients,
    a_session_with_megabytes_of_paths_closes_at_once_on_every_member,
}

fn wait_for_warning(server: &Server, text: &str) {
    wait_until(text, || server.output().contains(text));
}

fn connections_from_all_addresses_are_limited(cores: Cores) {
    let server = Server::standalone(cores, "maxCnxns=4");
    let mut clients = Vec::from(server.connect_four());
    assert!(Client::connect(server.address, Session::NEW).is_err());
    wait_for_warning(&server, "4 connections (maxCnxns)");
    clients.pop();
    server.connect().call(Read::Ping).ok();
}

#[test]
fn a_flood_of_connections_leaves_descriptors_for_log_snapshots_and_peers() {
    const FILES: u64 = 150;
    let mut cluster = Cluster::of_three(Cores::OneThread, "snapCount=20\npreAllocSize=256");
    let (leader, [restarted, stopped]) = cluster.roles();
    let mut client = cluster[leader].connect();
    let limit = Rlimit { current: Some(FILES), maximum: Some(FILES) };
    prlimit(Some(cluster[leader].pid()), Resource::Nofile, limit).unwrap();
    let address = cluster[leader].address;
    let mut flood: Vec<_> = (0..2 * FILES).map(|_| Wire::open(address).unwrap()).collect();
    assert_eq!(flood.last_mut().unwrap().read_frame(), Err(Closed));
    wait_for_warning(&cluster[leader], "(ulimit -n)");

    cluster[restarted].kill();
    cluster[restarted].start();
    cluster[stopped].kill();
    (0..50).for_each(|_| _ = client.call(set("/", &[0; 40_000])).ok());
    wait_until("a snapshot", || !cluster[leader].snapshots().is_empty());
    assert!(!cluster[leader].output().contains("Too many open files"));

    drop(flood);
    assert_eq!(cluster[leader].connect().call(get("/")).stat().version, 50);
}

fn unfinished_frames_make_room_for_healthy_clients(cores: Cores) {
    let server = Server::standalone(cores, "limits.buffersMb=8");
    let (mut healthy, value) = (server.connect_four(), vec![1; 500_000]);
    let Call(request) = set("/", &value).into();
    let mut offenders: Vec<Client> = (0..60).map(|_| server.connect()).collect();
    for offender in &mut offenders {
        _ = offender.wire.write(&request[..request.len() - 1]);
    }
    wait_for_warning(&server, "(limits.buffersMb)");
    wait_until("offenders to be dropped", || {
        offenders.iter().filter(|offender| offender.wire.is_quiet()).count() <= 20
    });
    healthy[0].call(set("/", &value)).ok();
    assert!(healthy[1].call(get("/")).data() == value);
}

#[test]
fn a_request_that_grows_past_the_frame_limit_is_replicated_and_read_back() {
    let mut cluster = Cluster::of_three(Cores::OneThread, "");
    let mut client = cluster[cluster.roles().1[0]].connect();
    let (user, value) = ("u".repeat(50_000), vec![1; 1_040_000]);
    let mut body = Vec::new();
    body.put(0i32).put(&b"digest"[..]).put(user.as_bytes());
    client.wire.write(&raw(OpCode::Auth as i32, &body).0).unwrap();
    client.wire.read_frame().unwrap();

    // The `auth` entry turns into the client's long identity.
    let entry = |perms, scheme, id| Acl { perms, who: Identity { scheme, id } };
    let (entries, mut acl) =
        ([entry(perms::ADMIN, b"auth", b""), entry(perms::READ, b"world", b"anyone")], Vec::new());
    let Op::Create(plain) = create("/grown", &value) else { unreachable!() };
    client.call(Op::Create(Create { acl: AclList::build(&mut acl, entries), ..plain })).ok();

    (0..3).for_each(|member| cluster[member].kill());
    cluster.start();
    for member in 0..3 {
        let mut client = cluster[member].connect();
        assert!(client.call(get("/grown")).data() == value);
        let acl = client.call(Request::Read(Read::GetAcl { path: b"/grown" }));
        assert!(acl.ok().body.len() > user.len());
    }
}

fn a_session_with_megabytes_of_paths_closes_at_once_on_every_member(cores: Cores) {
    const NODES: i32 = 10_000;
    let mut cluster = Cluster::of_three(cores, "");
    let mut owner = cluster[cluster.roles().1[0]].connect();
    owner.call(create("/p", b"")).ok();
    let paths: Vec<_> = (0..NODES).map(|number| format!("/p/{number:0300}")).collect();
    let creates = paths.chunks(500).map(|paths| multi(paths.iter().map(|p| create_ephemeral(p))));
    owner.pipeline(creates, |_, reply| assert!(reply.multi_succeeded())).unwrap();

    let mut witnesses = [0, 1, 2].map(|member| cluster[member].connect());
    owner.send(close_session()).flush().unwrap();
    let mut ends = [None; 3];
    while ends.contains(&None) {
        for (witness, end) in witnesses.iter_mut().zip(&mut ends) {
            let parent = witness.call(exists("/p")).stat();
            assert!([0, NODES].contains(&parent.num_children), "{parent:?}");
            *end = (parent.num_children == 0).then_some(parent.pzxid);
        }
    }
    owner.reply().ok();
    assert_eq!(ends, [Some(owner.session.last_zxid); 3]);

    (0..3).for_each(|member| cluster[member].kill());
    cluster.start();
    (0..3).for_each(|id| assert!(cluster[id].connect().call(list("/p")).children().is_empty()));
}

#[test]
fn a_mass_expiry_costs_no_healthy_session_and_starts_no_election() {
    let cluster = Cluster::of_three(Cores::OneThread, "");
    let mut healthy = [0, 1, 2].map(|member| cluster[member].connect());
    healthy[0].call(create("/p", b"")).ok();
    let epoch = healthy[0].session.last_zxid.epoch();

    // Each sends all that it has to say at once, and then falls silent.
    let mut doomed = Vec::new();
    for number in 0..300 {
        let mut wire = Wire::open(cluster[number % 3].address).unwrap();
        let mut bytes = handshake_frame(Session { timeout_ms: 1500, ..Session::NEW }.request());
        let path = format!("/p/{number}");
        bytes.extend(Call::from(create_ephemeral(&path)).0);
        bytes.extend(Call::from(get_and_watch(&path)).0);
        wire.write(&bytes).unwrap();
        doomed.push(wire);
    }
    wait_until("every doomed session to end", || {
        healthy.iter_mut().for_each(|client| _ = client.call(Read::Ping).ok());
        doomed.retain_mut(|wire| {
            while !wire.is_quiet() {
                if wire.read_frame().is_err() {
                    return false;
                }
            }
            true
        });
        doomed.is_empty() && healthy[0].call(exists("/p")).stat().num_children == 0
    });
    for client in &mut healthy {
        assert_eq!(client.call(set("/p", b"")).stat().mzxid.epoch(), epoch);
    }
}
