//! `zabra ensemble` and `zabra status`.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::*;

/// Whether `zabra status` found all well, and the words of each row below the header.
fn status(hosts: &str, timeout_ms: u32) -> (bool, Vec<Vec<String>>) {
    let timeout = timeout_ms.to_string();
    let output =
        Command::new(ZABRA).args(["status", hosts, "--timeout", &timeout]).output().unwrap();
    let table = String::from_utf8(output.stdout).unwrap();
    assert!(!table.contains(|c: char| c.is_control() && c != '\n'), "{table:?}");
    let words = |line: &str| line.split_whitespace().map(String::from).collect();
    (output.status.success(), table.lines().skip(1).map(words).collect())
}

#[test]
fn status_shows_roles_and_fails_when_a_member_does() {
    let mut cluster = Cluster::of_three(Cores::OneThread, "");
    let (leader, [frozen, killed]) = cluster.roles();
    let zxid = cluster[leader].connect().call(set("/", b"")).stat().mzxid.to_string();
    wait_until("all to apply", || cluster.members.iter().all(|m| m.srvr("Zxid").unwrap() == zxid));

    let (healthy, rows) = status(&cluster.connect_string(), 30_000);
    assert!(healthy && rows.len() == 3, "{rows:?}");
    for (index, row) in rows.iter().enumerate() {
        let role = if index == leader { "leader" } else { "follower" };
        assert_eq!(row[..5], [&cluster[index].address.to_string(), role, &zxid, "0", "5"]);
        assert_eq!(row[6], "ok");
    }

    cluster[frozen].freeze();
    cluster[killed].kill();
    let (healthy, rows) = status(&cluster.connect_string(), 1000);
    assert!(!healthy);
    assert_mentions(&rows[frozen].join(" "), &["no answer within 1s"]);
    assert_mentions(&rows[killed].join(" "), &["unreachable"]);
}

#[test]
fn status_prints_what_a_server_says_as_plain_text() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        socket.read_exact(&mut [0; 4]).unwrap();
        socket.write_all(b"Zxid: 0x1\nMode: \x1b[2Jleader\rok\xff\n").unwrap();
    });
    let (healthy, rows) = status(&address, 30_000);
    assert!(!healthy);
    assert_eq!(rows[0][1], "?[2Jleader?ok?");
}

/// A running `zabra ensemble`, whose members end with it.
struct Supervisor(Child);

impl Supervisor {
    fn launch(dir: &Path, ports: &Ports, members: &str) -> Supervisor {
        let base_port = ports.address(0).port().to_string();
        let mut command = Command::new(ZABRA);
        command.args(["ensemble", "-n", members, "--base-port", &base_port]).current_dir(dir);
        command.stdout(File::create(dir.join("stdout")).unwrap());
        command.stderr(File::create(dir.join("stderr")).unwrap());
        Supervisor(command.spawn().unwrap())
    }

    fn succeeds(&mut self) -> bool {
        wait_for("the ensemble to end", || self.0.try_wait().unwrap()).success()
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
fn a_local_ensemble_keeps_its_data_and_ends_with_its_command() {
    let (dir, ports) =
        (tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), Ports::reserve());
    let read = |name| fs::read_to_string(dir.path().join(name)).unwrap();
    let addresses = [0, 1, 2].map(|index| ports.address(index));
    let all_gone = || addresses.iter().all(|address| TcpStream::connect(address).is_err());

    for (starts, signal) in [(1, Signal::INT), (2, Signal::KILL)] {
        let mut supervisor = Supervisor::launch(dir.path(), &ports, "3");
        wait_until("the connect string", || {
            assert_eq!(supervisor.0.try_wait().unwrap(), None, "{}", read("stderr"));
            read("stdout").ends_with('\n')
        });
        assert_eq!(read("stdout").trim(), addresses.map(|address| address.to_string()).join(","));
        let connect = || Client::connect(addresses[starts], Session::NEW).ok().flatten();
        assert_eq!(
            wait_for("a session", connect).call(set("/", b"")).stat().version,
            starts as i32
        );

        kill_process(Pid::from_child(&supervisor.0), signal).unwrap();
        if signal == Signal::INT {
            assert!(supervisor.succeeds());
        }
        wait_until("the members to end", all_gone);
    }
    assert!(!Supervisor::launch(dir.path(), &ports, "1").succeeds());
    assert_mentions(&read("stderr"), &["ensemble of 3"]);
}

#[test]
fn a_local_ensemble_names_a_port_that_is_taken() {
    let (dir, ports) = (tempfile::tempdir().unwrap(), Ports::reserve());
    let _holder = TcpListener::bind(ports.address(4)).unwrap();
    assert!(!Supervisor::launch(dir.path(), &ports, "3").succeeds());
    let message = fs::read_to_string(dir.path().join("stderr")).unwrap();
    assert_mentions(&message, &[&ports.address(4).port().to_string(), "--base-port"]);
}
