//! A server that cannot start safely says why, and what to do.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::harness::*;

/// The log is written in blocks of this size, and each batch begins a new one.
const BLOCK: usize = 4096;

#[test]
fn a_bad_value_names_file_and_key() {
    for line in ["tickTime=5)", "oraclePath=/oracle"] {
        let (code, output) = Server::prepare(Cores::OneThread, line).refused_start();
        assert_mentions(&output, &["zoo.cfg", line]);
        assert_eq!(code, BAD_CONFIG);
    }
}

#[test]
fn unknown_keys_are_named_once_and_without_their_values() {
    let config = "maxBatchSize=5\nssl.keyStore.password=hunter2";
    let output = Server::standalone(Cores::OneThread, config).output();
    assert_eq!(output.matches("maxBatchSize, ").count(), 1, "{output}");
    assert!(!output.contains("hunter2") && !output.contains('\x1b'), "{output}");
}

#[test]
fn port_zero_takes_a_free_port_and_logs_it() {
    let mut server = Server::prepare(Cores::OneThread, "clientPort=0");
    server.launch();
    server.address = wait_for("the address", || {
        server.output().split_once("serving clients on ")?.1.split_once('\n')?.0.parse().ok()
    });
    assert!(server.connect().sees("/zookeeper"));
}

#[test]
fn a_taken_port_is_named() {
    let mut server = Server::prepare(Cores::OneThread, "");
    let _holder = TcpListener::bind(server.address).unwrap();
    assert_mentions(&server.refused_start().1, &[&server.address.to_string()]);
}

#[test]
fn a_directory_that_another_server_holds_is_refused() {
    let holder = Server::standalone(Cores::OneThread, "");
    let mut client = holder.connect();
    let intrude = |(key, dir): (&str, &str), _: &_| {
        let dir = holder.path(dir).display().to_string();
        let (code, output) =
            Server::prepare(Cores::OneThread, &format!("{key}={dir}")).refused_start();
        assert_mentions(&output, &[&dir, "another"]);
        assert_eq!(code, BAD_DATA);
    };
    alongside([("dataDir", "data"), ("dataLogDir", "log")], intrude, |_| {});
    client.call(create("/unharmed", b"")).ok();
}

#[test]
fn zookeepers_data_is_never_shadowed_by_an_empty_tree() {
    for file in ["data/version-2/snapshot.1f", "log/version-2/log.1"] {
        let mut server = Server::prepare(Cores::OneThread, "");
        let file = server.path(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, "ZooKeeper's").unwrap();
        // A first refusal must leave nothing that passes for Zabra's data at the second.
        for _ in 0..2 {
            let (code, output) = server.refused_start();
            assert_mentions(&output, &["version-2"]);
            assert_eq!(code, BAD_DATA);
        }
        assert_eq!(fs::read_to_string(file).unwrap(), "ZooKeeper's");
    }
}

#[test]
fn a_refusal_of_io_uring_names_the_fix() {
    for call in [libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register] {
        let mut server = Server::prepare(Cores::OneThread, "");
        let refusal = SeccompAction::Errno(libc::EPERM as u32);
        let arch = std::env::consts::ARCH.try_into().unwrap();
        let filter =
            SeccompFilter::new([(call, vec![])].into(), SeccompAction::Allow, refusal, arch);
        let program = BpfProgram::try_from(filter.unwrap()).unwrap();
        // A filter binds the thread that installs it, and that thread's children.
        let confined = std::thread::spawn(move || {
            seccompiler::apply_filter(&program).unwrap();
            server.refused_start().1
        });
        assert_mentions(&confined.join().unwrap(), &["io_uring", "seccomp"]);
    }
}

/// A stopped server whose log holds the nodes `/a`, `/b` and `/c`, each full of its own letter.
fn three_batches(end: fn(&mut Server)) -> Server {
    let mut server = Server::standalone(Cores::OneThread, "");
    let mut client = server.connect();
    for path in ["/a", "/b", "/c"] {
        client.call(create(path, &[path.as_bytes()[1]; 3 * BLOCK])).ok();
    }
    end(&mut server);
    server
}

/// Edits the segment that holds the node full of `letter`, given the offset of its batch.
fn edit_log(server: &Server, letter: u8, edit: impl Fn(&mut [u8], usize)) -> (PathBuf, usize) {
    let batch_at = |offset| offset / BLOCK * BLOCK;
    let (file, offset) = server.edit_log(&[letter; 64], |bytes, at| edit(bytes, batch_at(at)));
    (file, batch_at(offset))
}

#[test]
fn a_damaged_log_names_file_offset_and_remedy() {
    let flip_a_bit: fn(&mut [u8], usize) = |log, batch| log[batch + BLOCK] ^= 1;
    let zero_the_header: fn(&mut [u8], usize) = |log, batch| log[batch..][..BLOCK].fill(0);
    // A clean stop seals the log, so even its last batch cannot pass for a torn one.
    for (letter, damage) in [(b'b', flip_a_bit), (b'b', zero_the_header), (b'c', flip_a_bit)] {
        let mut server = three_batches(Server::stop);
        let (file, offset) = edit_log(&server, letter, damage);
        let damaged = fs::read(&file).unwrap();

        let (code, output) = server.refused_start();
        let name = file.file_name().unwrap().to_str().unwrap();
        assert_mentions(&output, &[name, &format!("byte {offset}"), "backup"]);
        assert_eq!(code, BAD_DATA);
        assert!(fs::read(&file).unwrap() == damaged, "the evidence must be left alone");
    }
}

#[test]
fn a_torn_tail_is_dropped() {
    let mut server = three_batches(Server::kill);
    // As if the power had failed with only the first block of the last batch on disk.
    edit_log(&server, b'c', |log, batch| log[batch + BLOCK..].fill(0));
    server.start();
    let mut client = server.connect();
    assert_eq!(client.call(list("/")).children(), ["a", "b", "zookeeper"]);

    client.call(create("/d", b"")).ok();
    server.kill();
    server.start();
    assert_eq!(server.connect().call(list("/")).children(), ["a", "b", "d", "zookeeper"]);
}

#[test]
fn a_lost_log_is_not_taken_for_an_empty_one() {
    let lose_the_segment = |server: &Server| fs::remove_file(edit_log(server, b'c', |_, _| {}).0);
    let lose_the_disk = |server: &Server| fs::remove_dir_all(server.path("log"));
    for lose in [lose_the_segment, lose_the_disk] {
        let mut server = three_batches(Server::stop);
        lose(&server).unwrap();
        let (code, output) = server.refused_start();
        assert_mentions(&output, &["log/zabra"]);
        assert_eq!(code, BAD_DATA);
    }
}
