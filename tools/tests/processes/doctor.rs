//! `zabra doctor`.

use std::fs;
use std::process::Command;

use zabra_tls::testing::{Authority, LOOPBACK};

use crate::harness::*;

/// The exit code, and all that was printed.
fn doctor(server: &Server, args: &[&str], flags: &str) -> (i32, String) {
    let mut command = Command::new(ZABRA);
    command.args(["doctor", "zoo.cfg"]).args(args).env("JVMFLAGS", flags);
    let ended = command.current_dir(server.path("")).output().unwrap();
    (ended.status.code().unwrap(), printed(ended))
}

#[test]
fn it_measures_the_disk_and_leaves_no_trace() {
    let server = Server::prepare(Cores::OneThread, "maxClientCnxn=9\nautopurge.purgeInterval=0");
    let state = || {
        let changed = server.path("").metadata().unwrap().modified().unwrap();
        (changed, fs::read_dir(server.path("")).unwrap().count())
    };
    let before = state();
    let (code, output) = doctor(&server, &[], "");
    assert_mentions(&output, &["Did you mean maxClientCnxns?", "the disk will fill"]);
    assert_mentions(&output, &["durable writes of 4 KiB: median", "the snapshots share"]);
    assert_mentions(
        &output,
        &["io_uring", "open files", "governor", "NUMA", "interrupts", "cores."],
    );
    assert_eq!((code, state()), (0, before), "{output}");
}

#[test]
fn what_would_stop_a_start_fails_it() {
    for (line, expected_code, part) in [
        ("tickTime=5)", 2, "tickTime=5)"),
        ("cores.pipeline=1023", 1, "cores.pipeline names CPU 1023"),
        ("dataLogDir=zoo.cfg/log", 1, "cannot write in"),
        ("secureClientPort=0\nssl.keyStore.location=no.jks\nssl.clientAuth=none", 1, "no.jks"),
        ("java.security.auth.login.config=no-jaas.conf", 1, "no-jaas.conf"),
    ] {
        let (code, output) = doctor(&Server::prepare(Cores::OneThread, line), &[], "");
        assert_mentions(&output, &[part]);
        assert_eq!(code, expected_code, "{output}");
    }
}

#[test]
fn https_for_the_admin_server_needs_no_trust_store() {
    let folder = tempfile::tempdir().unwrap();
    let keys = Authority::new(folder.path(), "ops").issue("localhost", LOOPBACK).key_store;
    let lines = format!(
        "admin.enableServer=true\nadmin.forceHttps=true\nssl.quorum.keyStore.location={}",
        keys.display()
    );
    let (code, output) = doctor(&Server::prepare(Cores::OneThread, &lines), &[], "");
    assert_mentions(&output, &["the stores of ssl.quorum.* open"]);
    assert_eq!(code, 0, "{output}");
}

#[test]
fn it_lists_the_settings_that_apply_without_their_secrets() {
    let server = Server::prepare(Cores::OneThread, "snapCount=7");
    let flags =
        "-Dzookeeper.snapCount=8 -Djute.maxbuffer=9 -Dzookeeper.ssl.keyStore.password=hunter2";
    let (code, output) = doctor(&server, &["--settings"], flags);
    assert_mentions(&output, &["\nsnapCount=7\n", "\njute.maxbuffer=9\n", "\nskipACL=no\n"]);
    assert_mentions(&output, &["\nssl.keyStore.password=(hidden)\n"]);
    assert_eq!(code, 0);
}
