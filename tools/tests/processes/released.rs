//! Data that a release has written opens whole. `tools/tests/released` has a sample of each format.

use std::process::Command;

use zabra_proto::{ErrorCode, SessionId};

use crate::harness::*;

/// A snapshot and a log tail, in which one session made `/app` with a lock and twelve sequential
/// nodes, and `/secret`. In the tail it changed `/app` and deleted the second of the twelve.
const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/format-1.tar.gz");
/// The same history, all of it in a snapshot.
const FORMAT_2: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/format-2.tar.gz");
const ITS_SESSION: Session = Session {
    id: SessionId(0x122_e105_6732_0000),
    password: [5, 94, 143, 51, 245, 97, 1, 218, 237, 150, 242, 232, 13, 175, 84, 65],
    ..Session::NEW
};

#[test]
fn every_released_format_opens_whole_and_survives_being_rewritten() {
    [FORMAT_1, FORMAT_2].into_iter().for_each(open_twice);
}

fn open_twice(sample: &str) {
    let mut server = Server::prepare(Cores::OneThread, "snapCount=1");
    let mut tar = Command::new("tar");
    assert!(tar.args(["xzf", sample]).current_dir(server.path("")).status().unwrap().success());
    for round in 0..2 {
        server.start();
        let mut client = server.resume(ITS_SESSION).expect("the session lives on");
        let app = client.call(get("/app"));
        assert_eq!(app.text(), "after the snapshot");
        assert_eq!(client.call(exists("/app")).stat().cversion, 14);
        assert_eq!(client.call(exists("/app/lock")).stat().ephemeral_owner, ITS_SESSION.id);
        assert_eq!(client.call(list("/app")).children().len(), 12);
        assert_eq!(client.call(get("/app/n0000000012")).text(), "11");
        assert_eq!(client.call(get("/secret")).error, Some(ErrorCode::NoAuth));
        wait_until("a snapshot in today's format", || {
            round > 0 || server.output().contains("wrote snapshot")
        });
        server.stop();
    }
}
