//! Local sessions and read-only mode.

use zabra_proto::{ConnectRequest, ErrorCode};

use crate::harness::*;

const LOCAL: &str = "localSessionsEnabled=true\nlocalSessionsUpgradingEnabled=true\n";

on_both_layouts! {
    a_local_session_stays_on_its_server_until_it_is_upgraded,
    a_member_without_a_quorum_serves_reads_until_it_has_one_again,
}

fn a_local_session_stays_on_its_server_until_it_is_upgraded(cores: Cores) {
    let cluster = Cluster::of_three(cores, LOCAL);
    let mut client = cluster[0].connect();
    client.call(create("/kept", b"")).ok();
    // In turn, so that it comes back on every core.
    for _ in 0..4 {
        client = cluster[0].resume(client.session).expect("its server knows it");
    }
    assert!(
        cluster[1].resume(Session { last_zxid: Default::default(), ..client.session }).is_none()
    );

    client.call(create_ephemeral("/mine")).ok();
    cluster[1].connect().call(sync()).ok();
    let mut moved = cluster[1].resume(client.session).expect("it is global now");
    assert_eq!(moved.call(exists("/mine")).stat().ephemeral_owner, moved.session.id);
    moved.call(close_session()).ok();
    let mut other = cluster[1].connect();
    assert!(other.sees("/kept") && !other.sees("/mine"));
}

fn a_member_without_a_quorum_serves_reads_until_it_has_one_again(cores: Cores) {
    let mut cluster = Cluster::of_three(cores, &format!("{LOCAL}readonlymode.enabled=true"));
    cluster[0].connect().call(create("/a", b"known")).ok();
    // The survivor serves what it recovers from its own disk.
    cluster.members.iter_mut().for_each(Server::stop);
    cluster[0].launch();
    let request = ConnectRequest { read_only: Some(true), ..Session::NEW.request() };
    let mut client = wait_for("read-only mode", || {
        let mut wire = Wire::open(cluster[0].address).ok()?;
        let response = wire.handshake(request).ok()?;
        assert_eq!(response.read_only, Some(true));
        Some(Client::over(wire, Session::NEW))
    });
    assert_eq!(client.call(get("/a")).text(), "known");
    assert_eq!(client.call(set("/a", b"")).error, Some(ErrorCode::NotReadOnly));
    assert!(Client::connect(cluster[0].address, Session::NEW).is_err());

    cluster[1].launch();
    assert_eq!(client.wire.read_frame(), Err(Closed));
    cluster[1].wait_until_serving();
    cluster[0].connect().call(set("/a", b"")).ok();
}
