//! Clients over TLS. Stores made by `keytool`, and other clients, are in `tools/interop`.

use std::fs;
use std::io::{self, Read as _, Write as _};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::process::{Command, Output};

use tempfile::TempDir;
use zabra_proto::jute::Reader;
use zabra_proto::{ErrorCode, ReplyHeader};
use zabra_tls::testing::{Authority, LOOPBACK, Stores};
use zabra_tls::{Endpoint, Handshake, Stream};

use crate::harness::*;

/// A server with a secure port beside its plain one.
struct Secured {
    server: Server,
    address: SocketAddr,
    authority: Authority,
    own: Stores,
    ann: Stores,
    _files: TempDir,
}

impl Secured {
    fn prepare(cores: Cores, config: &str) -> Secured {
        let (mut server, files) = (Server::prepare(cores, ""), TempDir::new().unwrap());
        let (authority, address) = (Authority::new(files.path(), "ca"), server.ports.address(1));
        let (own, ann) = (authority.issue("server", LOOPBACK), authority.issue("ann", &[]));
        let port =
            format!("secureClientPortAddress=127.0.0.1\nsecureClientPort={}", address.port());
        server.configure(&format!("{port}\n{}{config}", own.lines("ssl.")));
        Secured { server, address, authority, own, ann, _files: files }
    }

    fn start(cores: Cores, config: &str) -> Secured {
        let mut secured = Secured::prepare(cores, config);
        secured.server.start();
        secured
    }

    fn open(&self, stores: &Stores) -> io::Result<Stream<TcpStream>> {
        handshake(stores).complete(dial(self.address))
    }

    fn connect(&self, stores: &Stores) -> io::Result<Stream<TcpStream>> {
        let mut stream = self.open(stores)?;
        stream.write_all(&handshake_frame(Session::NEW.request()))?;
        read_frame(&mut stream).map(|_| stream)
    }

    /// A handshake that the server has answered, and that goes no further.
    fn stall(&self) -> Option<TcpStream> {
        let (mut socket, mut hello) = (dial(self.address), Vec::new());
        handshake(&self.ann).advance(&[], &mut hello).unwrap();
        socket.write_all(&hello).unwrap();
        socket.read_exact(&mut [0]).is_ok().then_some(socket)
    }

    /// Runs `zabra cli` on the secure port, with a properties file that names these stores.
    fn shell(&self, stores: &Stores, command: &str) -> Output {
        let (file, lines) = (self.server.path("client.cfg"), stores.lines("zookeeper.ssl."));
        fs::write(&file, format!("zookeeper.client.secure=true\n{lines}")).unwrap();
        let mut shell = shell(self.address);
        shell.arg("-client-configuration").arg(file).args(command.split(' ')).output().unwrap()
    }

    fn wait_for_log(&self, text: &str) {
        wait_until(text, || self.server.output().contains(text));
    }
}

fn shell(address: SocketAddr) -> Command {
    let mut command = Command::new(ZABRA);
    command.args(["cli", "-server", &address.to_string()]);
    command
}

fn dial(address: SocketAddr) -> TcpStream {
    Wire::open(address).unwrap().socket().try_clone().unwrap()
}

fn handshake(stores: &Stores) -> Handshake {
    Endpoint::client(&stores.settings()).unwrap().connect("localhost", [127, 0, 0, 1].into())
}

fn read_frame(stream: &mut Stream<TcpStream>) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut body = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut body).map(|()| body)
}

fn reply(stream: &mut Stream<TcpStream>) -> Reply {
    let frame = read_frame(stream).unwrap();
    let mut reader = Reader::new(&frame);
    let ReplyHeader { err, .. } = reader.get().unwrap();
    let error = (err != 0).then(|| ErrorCode::from_code(err).unwrap());
    Reply { error, body: reader.rest().to_vec(), events: Vec::new() }
}

fn frames(calls: impl IntoIterator<Item = Call>) -> Vec<u8> {
    calls.into_iter().flat_map(|call| call.0).collect()
}

fn answer(mut stream: Stream<TcpStream>) -> String {
    let text = io::read_to_string(&mut stream).unwrap();
    assert!(stream.session().is_closed(), "the answer may have been cut");
    text
}

fn wait_for_close(mut socket: TcpStream) {
    _ = socket.read_to_end(&mut Vec::new()).map_err(Closed::from);
}

on_both_layouts!(pipelined_values_of_every_size_come_back_whole);

fn pipelined_values_of_every_size_come_back_whole(cores: Cores) {
    let secured = Secured::start(cores, "");
    let value: Vec<u8> = (0..1_000_000u32).map(|number| (number % 251) as u8).collect();
    let sizes = [0, 1, 4096, 16 << 10, (16 << 10) + 1, 300_000, value.len()];
    for path in ["/a", "/b"] {
        let mut stream = secured.connect(&secured.ann).unwrap();
        let writes = sizes.map(|size| [set(path, &value[..size]).into(), get(path).into()]);
        let calls = [create(path, b"").into()].into_iter().chain(writes.into_iter().flatten());
        stream.write_all(&frames(calls.chain((0..8).map(|_| get(path).into())))).unwrap();
        reply(&mut stream).ok();
        for size in sizes {
            reply(&mut stream).ok();
            assert!(reply(&mut stream).data() == &value[..size], "at {size} bytes");
        }
        // Requests that came before the closing record are still answered.
        stream.close().unwrap();
        assert!((0..8).all(|_| reply(&mut stream).data() == value));
        assert_eq!(answer(stream), "");
    }
}

/// Runs a handshake up to the client's last flight, and returns that with `text` behind it.
fn last_flight(secured: &Secured, text: &[u8]) -> (TcpStream, zabra_tls::Session, Vec<u8>) {
    let (mut socket, mut handshake) = (dial(secured.address), handshake(&secured.ann));
    let (mut input, mut output) = ([0; 4096], Vec::new());
    handshake.advance(&[], &mut output).unwrap();
    while !handshake.is_done() {
        output.drain(..).for_each(|byte| socket.write_all(&[byte]).unwrap());
        let length = socket.read(&mut input).unwrap();
        handshake.advance(&input[..length], &mut output).unwrap();
    }
    let mut session = handshake.finish().unwrap();
    session.encrypt(text, &mut output);
    (socket, session, output)
}

#[test]
fn requests_that_come_with_the_end_of_the_handshake_are_served() {
    let secured = Secured::start(Cores::OneThread, "");
    let writes = frames([create("/big", &[7; 900_000]).into(), create("/last", b"").into()]);
    let text = [handshake_frame(Session::NEW.request()), writes].concat();
    let (mut socket, mut session, flight) = last_flight(&secured, &text);
    socket.write_all(&flight).unwrap();
    socket.shutdown(Shutdown::Write).unwrap();

    let (mut records, mut replies) = (Vec::new(), Vec::<u8>::new());
    socket.read_to_end(&mut records).unwrap();
    session.decrypt(&records, |text| replies.extend(text)).unwrap();
    assert!(replies.ends_with(b"/last"), "{replies:?}");
    assert_eq!(secured.server.connect().call(get("/big")).data().len(), 900_000);
}

#[test]
fn a_changed_record_ends_the_connection_and_nothing_in_it_runs() {
    let secured = Secured::start(Cores::OneThread, "");
    let (mut session, mut socket) = secured.connect(&secured.ann).unwrap().into_parts();
    let mut records = Vec::new();
    session.encrypt(&frames([create("/forged", b"").into()]), &mut records);
    *records.last_mut().unwrap() ^= 1;
    session.encrypt(&frames([create("/behind", b"").into()]), &mut records);
    socket.write_all(&records).unwrap();
    wait_for_close(socket);
    secured.wait_for_log("has failed: cannot decrypt");
    assert_eq!(secured.server.connect().call(list("/")).children(), ["zookeeper"]);
}

#[test]
fn four_letter_words_are_answered_however_the_probe_ends() {
    let secured = Secured::start(Cores::OneThread, "");
    type Ending = fn(&mut Stream<TcpStream>) -> io::Result<()>;
    let endings: [Ending; 4] = [
        |_| Ok(()),
        |stream| stream.write_all(b"\r\n"),
        |stream| stream.close(),
        |stream| stream.socket().shutdown(Shutdown::Write),
    ];
    for end in endings {
        let mut stream = secured.open(&secured.ann).unwrap();
        b"ruok".iter().for_each(|&byte| stream.write_all(&[byte]).unwrap());
        end(&mut stream).unwrap();
        assert_eq!(answer(stream), "imok");
    }
}

#[test]
fn a_unified_port_takes_both_and_the_secure_port_only_tls() {
    let secured = Secured::start(Cores::OneThread, "client.portUnification=true");
    secured.server.connect().call(create("/plain", b"")).ok();
    let mut stream = handshake(&secured.ann).complete(dial(secured.server.address)).unwrap();
    stream.write_all(b"srvr").unwrap();
    assert_mentions(&answer(stream), &["Mode: standalone"]);

    assert!(Client::connect(secured.address, Session::NEW).is_err());
    secured.wait_for_log("it sent plain text to the secure port");
}

#[test]
fn a_certificate_is_an_identity_that_acls_can_name() {
    let secured = Secured::start(Cores::OneThread, "X509AuthenticationProvider.superUser=CN=root");
    let [bob, root] = ["bob", "root"].map(|name| secured.authority.issue(name, &[]));
    let run = |stores, command| printed(secured.shell(stores, command));
    assert_mentions(&run(&secured.ann, "whoami"), &["x509: CN=ann\n"]);
    assert_mentions(&run(&secured.ann, "create /own secret auth::ra"), &["Created /own"]);
    assert_mentions(&run(&secured.ann, "getAcl /own"), &["'x509,'CN=ann"]);
    assert_mentions(&run(&bob, "get /own"), &["Insufficient permission"]);
    assert_mentions(&run(&root, "get /own"), &["secret\n"]);
    assert_eq!(secured.server.connect().call(get("/own")).error, Some(ErrorCode::NoAuth));
}

#[test]
fn a_client_with_a_bad_certificate_gets_no_session_and_the_log_says_why() {
    let secured =
        Secured::start(Cores::OneThread, "ssl.crl=true\nssl.clientHostnameVerification=true");
    let issue = |name, hosts| secured.authority.issue(name, hosts);
    let (good, revoked) = (issue("good", LOOPBACK), issue("gone", LOOPBACK));
    secured.authority.revoke(&[&revoked]);
    let mut stranger = Authority::new(&secured.server.path(""), "other").issue("eve", LOOPBACK);
    stranger.trust_store = good.trust_store.clone();
    for (stores, reason) in [
        (stranger, "is in the trust store"),
        (revoked, "\"CN=gone\" has been revoked"),
        // Only a reverse look-up would match it.
        (issue("two\nlines", &["localhost"]), "\"CN=two\\nlines\" is not for 127.0.0.1"),
    ] {
        assert!(secured.connect(&stores).is_err(), "{reason}");
        secured.wait_for_log(reason);
    }
    secured.connect(&good).unwrap();
}

#[test]
fn stalled_handshakes_hold_up_nobody() {
    let secured = Secured::start(Cores::OneThread, "nio.sessionlessCnxnTimeout=600000");
    let stalled: Vec<_> = (0..100).map(|_| secured.stall().unwrap()).collect();
    let mut stream = secured.connect(&secured.ann).unwrap();
    stream.write_all(&frames([create("/served", b"").into()])).unwrap();
    assert_eq!(reply(&mut stream).text(), "/served");
    drop(stalled);
}

#[test]
fn a_handshake_that_takes_too_long_is_ended() {
    let secured = Secured::start(Cores::OneThread, "nio.sessionlessCnxnTimeout=1000");
    let (silent, mut partial) = (dial(secured.address), dial(secured.address));
    partial.write_all(&[0x16, 3, 1]).unwrap();
    [silent, partial].into_iter().for_each(wait_for_close);
    secured.wait_for_log("took longer than nio.sessionlessCnxnTimeout");
}

#[test]
fn handshakes_above_the_limit_are_dropped_on_any_core() {
    let config = "netty.server.outstandingHandshake.limit=2\nnio.sessionlessCnxnTimeout=600000";
    let secured = Secured::start(Cores::Four, config);
    let _finished = secured.connect(&secured.ann).unwrap();
    let [first, _second] = [(); 2].map(|()| secured.stall().unwrap());
    assert!(secured.stall().is_none());
    secured.wait_for_log("netty.server.outstandingHandshake.limit");
    drop(first);
    wait_for("room for a handshake", || secured.connect(&secured.ann).ok());
}

#[test]
fn a_renewed_certificate_is_served_without_a_restart() {
    let secured = Secured::start(Cores::OneThread, "client.certReload=true");
    let mut earlier = secured.connect(&secured.ann).unwrap();
    let renewed = secured.authority.issue("renewed", LOOPBACK);
    fs::rename(renewed.key_store, &secured.own.key_store).unwrap();
    let later = secured.connect(&secured.ann).unwrap();
    assert_eq!(later.session().certificate().unwrap().subject(), "CN=renewed");
    earlier.write_all(&frames([exists("/").into()])).unwrap();
    reply(&mut earlier).ok();
}

#[test]
fn an_unusable_store_or_a_plug_in_stops_the_start() {
    let mut secured = Secured::prepare(Cores::OneThread, "ssl.keyStore.password=hunter2");
    let file = secured.own.key_store.display().to_string();
    fs::rename(secured.authority.issue_expired("old", LOOPBACK).key_store, &file).unwrap();
    let (code, log) = secured.server.refused_start();
    assert_eq!(code, 2);
    assert_mentions(&log, &[&file, "\"CN=old\" expired on"]);
    fs::remove_file(&file).unwrap();
    assert_mentions(&secured.server.refused_start().1, &[&file, "No such file"]);
    secured.server.configure("ssl.authProvider=custom");
    assert_mentions(&secured.server.refused_start().1, &["ssl.authProvider"]);
    assert!(!secured.server.output().contains("hunter2"));
}

#[test]
fn the_shell_takes_flags_from_the_environment_and_checks_the_servers_name() {
    let mut secured = Secured::prepare(Cores::OneThread, "");
    secured.server.configure(&secured.authority.issue("zk", &["zk.test"]).lines("ssl."));
    secured.server.start();
    let flags = secured.ann.lines("-Dzookeeper.ssl.") + "-Dzookeeper.client.secure=true";
    let run = |more: &str| {
        let mut shell = shell(secured.address);
        shell.env("CLIENT_JVMFLAGS", &flags).env("JVMFLAGS", more).arg("whoami").output().unwrap()
    };
    let refused = run("-Xmx1g");
    assert_eq!(refused.status.code(), Some(1));
    assert_mentions(&printed(refused), &["\"CN=zk\" is not for 127.0.0.1"]);
    assert_mentions(&printed(run("-Dzookeeper.ssl.hostnameVerification=false")), &["x509: CN=ann"]);

    fs::remove_file(&secured.ann.key_store).unwrap();
    let unusable = secured.shell(&secured.ann, "whoami");
    assert_eq!(unusable.status.code(), Some(2));
    assert_mentions(&printed(unusable), &[secured.ann.key_store.to_str().unwrap()]);
}

#[test]
fn the_shell_gets_no_digest_identity_without_a_password() {
    let server = Server::standalone(Cores::OneThread, "");
    let output = shell(server.address).args(["addauth", "digest"]).output().unwrap();
    assert_mentions(&printed(output), &["state:AuthFailed"]);
}

#[test]
fn only_with_its_flag_does_the_shell_accept_a_read_only_server() {
    let config = "readonlymode.enabled=true\nlocalSessionsEnabled=true";
    let mut cluster = Cluster::of_three(Cores::OneThread, config);
    cluster[0].connect().call(create("/kept", b"value")).ok();
    [1, 2].into_iter().for_each(|index| cluster[index].kill());
    let run =
        |words: &str| printed(shell(cluster[0].address).args(words.split(' ')).output().unwrap());
    let has_read = |text: String| text.contains("ConnectedReadOnly") && text.contains("value\n");
    wait_until("a read-only session", || has_read(run("-r -timeout 2000 get /kept")));
    assert_mentions(&run("-r set /kept other"), &["Not a read-only call"]);
    assert_mentions(&run("get /kept"), &["ConnectionLoss"]);
}
