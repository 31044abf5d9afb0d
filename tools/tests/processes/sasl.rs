//! Clients' SASL logins, with DIGEST-MD5. Kerberos needs a KDC, and is tested in `tools/interop`.

use std::fs;
use std::path::Path;

use zabra_proto::ErrorCode::{self, AuthFailed, NoAuth, SessionClosedRequireAuth};
use zabra_proto::jute::Reader;
use zabra_proto::{Identity, Password, Read, Request, SessionId, perms};
use zabra_sasl::{ClientLogin, Initiator, Jaas, MAX_TOKEN};

use crate::harness::*;

on_both_layouts!(
    an_acl_admits_only_the_user_that_it_names,
    logins_side_by_side_do_not_mix,
    nothing_sent_behind_a_failed_login_runs,
    what_is_sent_behind_a_good_login_runs_as_that_user,
);

const DIGEST: &str = "org.apache.zookeeper.server.auth.DigestLoginModule required";
const REQUIRED: &str = "sessionRequireClientSASLAuth=true";

fn prepare(cores: Cores, jaas: &str, config: &str) -> Server {
    let mut server = Server::prepare(cores, config);
    server.configure("java.security.auth.login.config=jaas.conf");
    server.configure("authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider");
    fs::write(server.path("jaas.conf"), jaas).unwrap();
    server
}

/// Each user's password is `NAME-hunter2`.
fn start(cores: Cores, config: &str) -> Server {
    let users = ["ann", "bob", "root", "super"].map(|user| format!("user_{user}={user}-hunter2"));
    let mut server =
        prepare(cores, &format!("Server {{ {DIGEST} {}; }};", users.join(" ")), config);
    server.start();
    server
}

fn sasl(token: &[u8]) -> Request<'_> {
    Request::Sasl { token }
}

/// A login that has had its challenge, and has yet to send `answer`.
struct Challenged {
    client: Client,
    login: ClientLogin,
    answer: Vec<u8>,
}

impl Challenged {
    fn new(server: &Server, user: &str, password: &str) -> Challenged {
        let jaas = format!(r#"Client {{ {DIGEST} username="{user}" password="{password}"; }};"#);
        let jaas = Jaas::parse(Path::new("client.conf"), &jaas).unwrap();
        let mut login = Initiator::for_client(&jaas, "Client").unwrap().start("unused");
        let mut client = server.connect();
        let challenge = client.call(sasl(&login.step(b"").unwrap().unwrap()));
        let answer = login.step(challenge.data()).unwrap().unwrap();
        Challenged { client, login, answer }
    }

    fn finish(mut self) -> Result<Client, ErrorCode> {
        let reply = self.client.call(sasl(&self.answer));
        if let Some(error) = reply.error {
            assert_eq!(self.client.wire.read_frame(), Err(Closed));
            return Err(error);
        }
        assert_eq!(self.login.step(reply.data()), Ok(None));
        Ok(self.client)
    }
}

fn challenged(server: &Server, user: &str) -> Challenged {
    Challenged::new(server, user, &format!("{user}-hunter2"))
}

fn log_in(server: &Server, user: &str) -> Client {
    challenged(server, user).finish().unwrap()
}

fn sasl_ids(client: &mut Client) -> Vec<String> {
    let reply = client.call(Read::WhoAmI);
    let identities: Vec<Identity> = Reader::new(&reply.ok().body).get().unwrap();
    let ids = identities.iter().filter(|identity| identity.scheme == b"sasl");
    ids.map(|identity| identity.id.escape_ascii().to_string()).collect()
}

/// Makes a node that is open only to this identity.
fn create_for(client: &mut Client, path: &str, scheme: &str, id: &str) {
    client.call(create(path, b"")).ok();
    client.call(set_acl(path, &[(scheme, id, perms::ALL)])).ok();
}

fn an_acl_admits_only_the_user_that_it_names(cores: Cores) {
    let server = start(cores, "");
    let mut ann = log_in(&server, "ann");
    create_for(&mut ann, "/anns", "auth", "");
    ann.call(set("/anns", b"hers")).ok();
    assert_eq!(log_in(&server, "ann").call(get("/anns")).text(), "hers");
    assert_eq!(log_in(&server, "bob").call(get("/anns")).error, Some(NoAuth));
    // The login was the connection's, and does not come along with the session.
    assert_eq!(server.resume(ann.session).unwrap().call(get("/anns")).error, Some(NoAuth));
}

fn logins_side_by_side_do_not_mix(cores: Cores) {
    let server = start(cores, "");
    let users = || ["ann", "bob"].into_iter().cycle().take(100);
    let mut logins: Vec<Challenged> = users().map(|user| challenged(&server, user)).collect();
    for Challenged { client, answer, .. } in &mut logins {
        client.send(sasl(answer)).flush().unwrap();
    }
    // Some hang up with their step under way, and others take their places.
    logins.truncate(60);
    let mut newcomers = server.connect_four();
    for (Challenged { client, .. }, user) in logins.iter_mut().zip(users()) {
        client.reply().ok();
        assert_eq!(sasl_ids(client), [user]);
    }
    assert!(newcomers.iter_mut().all(|client| sasl_ids(client).is_empty()));
}

#[test]
fn one_users_login_lends_nothing_to_the_next() {
    let server = start(Cores::OneThread, "");
    let ann = challenged(&server, "ann");
    let overheard = ann.answer.clone();
    let _ann = ann.finish().unwrap();
    for user in ["nobody", "bob", ""] {
        assert_eq!(Challenged::new(&server, user, "ann-hunter2").finish().err(), Some(AuthFailed));
    }
    let replay = Challenged { answer: overheard, ..challenged(&server, "ann") };
    assert_eq!(replay.finish().err(), Some(AuthFailed));
}

fn nothing_sent_behind_a_failed_login_runs(cores: Cores) {
    for (config, error) in [("", AuthFailed), (REQUIRED, SessionClosedRequireAuth)] {
        let server = start(cores, config);
        let Challenged { mut client, answer, .. } = Challenged::new(&server, "ann", "guess");
        client.send(sasl(&answer));
        (0..50).for_each(|_| _ = client.send(create_sequential("/behind")));
        assert_eq!(client.reply().error, Some(error));
        assert_eq!(client.wire.read_frame(), Err(Closed));

        let mut bob = log_in(&server, "bob");
        bob.call(sync()).ok();
        assert_eq!(bob.call(list("/")).children(), ["zookeeper"]);
    }
}

fn what_is_sent_behind_a_good_login_runs_as_that_user(cores: Cores) {
    let server = start(cores, REQUIRED);
    create_for(&mut log_in(&server, "ann"), "/anns", "sasl", "ann");
    let Challenged { mut client, answer, .. } = challenged(&server, "ann");
    client.send(sasl(&answer)).send(set("/anns", b"next")).send(get("/anns"));
    client.reply().ok();
    client.reply().ok();
    assert_eq!(client.reply().text(), "next");
}

#[test]
fn a_required_login_cannot_be_skipped_or_left_unfinished() {
    let enforced = "enforce.auth.enabled=true\nenforce.auth.schemes=sasl";
    for config in [REQUIRED, enforced] {
        let server = start(Cores::OneThread, config);
        for mut client in [server.connect(), challenged(&server, "ann").client] {
            assert_eq!(client.call(create("/early", b"")).error, Some(SessionClosedRequireAuth));
            assert_eq!(client.wire.read_frame(), Err(Closed));
        }
        assert!(!log_in(&server, "ann").sees("/early"));
    }
}

#[test]
fn a_client_that_may_stay_after_a_failed_login_is_nobody_and_gets_no_second_try() {
    let server = start(Cores::OneThread, "allowSaslFailedClients=true");
    let Challenged { mut client, answer, .. } = challenged(&server, "ann");
    for token in [b"junk".as_slice(), &answer, b""] {
        assert_eq!(client.call(sasl(token)).ok().body, (-1i32).to_be_bytes());
    }
    assert!(sasl_ids(&mut client).is_empty());
    client.call(create("/open", b"")).ok();
}

#[test]
fn super_users_pass_acls() {
    let config = "superUser.1=root\nSASLAuthenticationProvider.superPassword=other-hunter2";
    let server = start(Cores::OneThread, config);
    create_for(&mut server.connect(), "/by-login", "sasl", "ann");
    create_for(&mut server.connect(), "/by-address", "ip", "192.0.2.1");
    let errors =
        |mut client: Client| ["/by-login", "/by-address"].map(|p| client.call(get(p)).error);

    assert_eq!(errors(log_in(&server, "root")), [None, None]);
    // The user called `super` matches every `sasl` entry, and no other.
    let named_super = Challenged::new(&server, "super", "other-hunter2").finish().unwrap();
    assert_eq!(errors(named_super), [None, Some(NoAuth)]);
    assert_eq!(challenged(&server, "super").finish().err(), Some(AuthFailed));
}

#[test]
fn bad_logins_leave_one_line_each_and_no_secret() {
    let mut server = start(Cores::OneThread, "SASLAuthenticationProvider.superPassword=hunter2");
    let forger = Challenged::new(&server, r"x\nforged line", "hunter2");
    for login in [forger, Challenged::new(&server, "ann", "hunter2")] {
        assert_eq!(login.finish().err(), Some(AuthFailed));
    }
    for answer in [b"hunter2".into(), b"username=\"hunter2".into(), vec![b'x'; 2 * MAX_TOKEN]] {
        let login = Challenged { answer, ..challenged(&server, "ann") };
        assert_eq!(login.finish().err(), Some(AuthFailed));
    }
    log_in(&server, "ann");
    let answers = ["conf", "envi", "cons", "mntr", "dump"].map(|word| server.ask(word)).concat();
    server.stop();
    let output = server.output();
    assert_eq!(output.matches("failed to log in").count(), 5, "{output}");
    assert_mentions(&output, &[r#"a wrong password for "ann""#, r#"no user "x\nforged line""#]);
    assert!(!output.contains("hunter2") && !answers.contains("hunter2"), "{output}{answers}");
}

#[test]
fn a_jaas_file_with_no_server_section_gives_no_identity() {
    let mut server = prepare(Cores::OneThread, "", "");
    server.start();
    let mut client = server.connect();
    client.call(sasl(b"")).ok();
    assert!(sasl_ids(&mut client).is_empty());
}

#[test]
fn a_jaas_file_that_cannot_be_used_stops_the_start() {
    let good = format!("Server {{ {DIGEST} user_ann=hunter2; }};");
    let unfinished = format!("Server {{\n{DIGEST}\nuser_ann=\"hunter2;\n}};");
    for (jaas, config, mentions) in [
        (unfinished.as_str(), "", ["jaas.conf, line 3", "closing quote"]),
        ("Server { my.Ldap required key=hunter2; };", "", ["jaas.conf", "my.Ldap"]),
        (&good, "sasl.serverconfig=Other", ["jaas.conf", "no section Other"]),
        (&good, "security.auth_to_local=RULE:[1", ["security.auth_to_local", "RULE:[1"]),
        (&good, "java.security.auth.login.config=absent.conf", ["absent.conf", "cannot read"]),
        (&good, "java.security.krb5.conf=absent.conf", ["absent.conf", "krb5.conf"]),
    ] {
        let mut server = prepare(Cores::OneThread, jaas, "");
        server.configure(config);
        let (code, output) = server.refused_start();
        assert_mentions(&output, &mentions);
        assert!(code == BAD_CONFIG && !output.contains("hunter2"), "{code}: {output}");
    }
}

/// ZooKeeper draws a session's password from `java.util.Random`, seeded with the id and this.
const ZOOKEEPERS_SECRET: u64 = 0xB341_5C00;

fn java_random_bytes(seed: u64) -> Password {
    const MULTIPLIER: u64 = 0x5_DEEC_E66D;
    let (mut state, mut bytes) = (seed ^ MULTIPLIER, [0; 16]);
    for word in bytes.chunks_mut(4) {
        state = state.wrapping_mul(MULTIPLIER).wrapping_add(11);
        word.copy_from_slice(&((state >> 16) as u32).to_le_bytes());
    }
    bytes
}

#[test]
fn a_sessions_id_does_not_give_its_password_away() {
    assert_eq!(java_random_bytes(0)[..4], (-1_155_484_576i32).to_le_bytes(), "as Java has it");
    let server = Server::standalone(Cores::OneThread, "");
    let mut owner = server.connect();
    owner.call(create_ephemeral("/lock")).ok();

    let id @ SessionId(number) = server.connect().call(exists("/lock")).stat().ephemeral_owner;
    let password = java_random_bytes(number ^ ZOOKEEPERS_SECRET);
    assert!(server.resume(Session { id, password, ..Session::NEW }).is_none());
    owner.call(set("/lock", b"")).ok();
}
