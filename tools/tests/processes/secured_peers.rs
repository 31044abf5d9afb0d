//! TLS and SASL between members.

use std::fs;
use std::net::SocketAddr;

use tempfile::TempDir;
use zabra_tls::testing::{Authority, LOOPBACK, Stores};

use crate::harness::*;
use crate::peers::greeting;

const PASSWORD: &str = "correct-horse";
const SASL_STEPS: [&str; 3] = [
    "quorum.auth.enableSasl=true",
    "quorum.auth.learnerRequireSasl=true",
    "quorum.auth.serverRequireSasl=true",
];

/// Certificates and JAAS files, and the lines of `zoo.cfg` that name them.
struct Secrets {
    authority: Authority,
    dir: TempDir,
}

impl Secrets {
    fn new() -> Secrets {
        let dir = tempfile::tempdir().unwrap();
        Secrets { authority: Authority::new(dir.path(), "ours"), dir }
    }

    fn stores(&self, hosts: &[&str]) -> String {
        self.authority.issue("member", hosts).lines("ssl.quorum.")
    }

    fn tls(&self) -> String {
        self.stores(LOOPBACK) + "sslQuorum=true\n"
    }

    fn jaas(&self, password: &str) -> String {
        let module = "org.apache.zookeeper.server.auth.DigestLoginModule required";
        let text = format!(
            r#"QuorumServer {{ {module} user_member="{password}"; }};
               QuorumLearner {{ {module} username="member" password="{password}"; }};"#
        );
        let file = self.dir.path().join(format!("{}.jaas", fastrand::u64(..)));
        fs::write(&file, text).unwrap();
        format!("java.security.auth.login.config={}\n", file.display())
    }

    fn sasl(&self) -> String {
        self.jaas(PASSWORD) + &SASL_STEPS.join("\n") + "\n"
    }
}

/// A fourth server that lists itself beside the three members, and is not waited for.
fn launch_outsider(cluster: &mut Cluster, config: &str) {
    cluster.members.truncate(3);
    cluster.members.push(Server::prepare(Cores::OneThread, config));
    cluster.write_myid(3);
    let lines = [0, 1, 2, 3].map(|index| cluster.server_line(index, "127.0.0.1", "participant"));
    cluster[3].configure(&lines.join("\n"));
    cluster[3].launch();
}

/// Greets member 1 as member 9, with no credentials, and returns the size of the answer.
fn greet_bare(address: SocketAddr) -> usize {
    let mut wire = Wire::open(address).unwrap();
    wire.write(&greeting(9, 1)).unwrap();
    wire.read_to_end().map_or(0, |answer| answer.len())
}

/// Adds each step's lines to one member after another, with a write after every restart.
fn roll_out(cluster: &mut Cluster, steps: &[&str]) {
    let mut ledger = Ledger::create(&mut cluster[0].connect(), "/ledger");
    for (step, index) in steps.iter().flat_map(|step| [0, 1, 2].map(|index| (step, index))) {
        cluster[index].stop();
        cluster[index].configure(step);
        cluster.start();
        ledger.append(&mut cluster[index].connect(), 5);
    }
    ledger.audit(&mut cluster[0].connect());
}

#[test]
fn an_ensemble_with_tls_and_logins_survives_failover_and_refuses_outsiders() {
    let secrets = Secrets::new();
    // With reconfiguration on, nothing but its credentials keeps a server out.
    let config = secrets.tls() + &secrets.sasl() + "reconfigEnabled=true\ncnxTimeout=600000\n";
    let mut cluster = Cluster::of_three(Cores::OneThread, &config);
    let (leader, [follower, _]) = cluster.roles();
    let mut client = cluster[follower].connect();
    let mut ledger = Ledger::create(&mut client, "/secret");
    client.call(create("/large", &[7; 1_000_000])).ok();
    // More than a port has room for, and each stalls after the first byte of a TLS handshake.
    let ports = (0..3).flat_map(|index| cluster.peer_addresses(index));
    let mut stalled: Vec<_> = ports.flat_map(|port| [port; 70]).flat_map(Wire::open).collect();
    stalled.iter_mut().for_each(|wire| _ = wire.write(&[0x16]));
    cluster[leader].kill();
    ledger.append(&mut client, 200);
    cluster[leader].start();
    ledger.audit(&mut cluster[leader].connect());
    drop(stalled);

    let mut foreign = Authority::new(secrets.dir.path(), "theirs").issue("member", LOOPBACK);
    foreign.trust_store = secrets.authority.issue("unused", &[]).trust_store;
    let no_login = "quorum.auth.learnerRequireSasl=false\nquorum.auth.serverRequireSasl=false";
    for (flaw, complaint) in [
        ("sslQuorum=false".into(), "does not speak TLS"),
        (foreign.lines("ssl.quorum."), "trust"),
        (secrets.stores(&["elsewhere.example"]), "clientHostnameVerification"),
        (no_login.into(), "did not log in"),
        (secrets.jaas("a-guess"), "login failed"),
    ] {
        let earlier = [0, 1, 2].map(|index| cluster[index].output().len());
        launch_outsider(&mut cluster, &(config.clone() + &flaw));
        for (member, earlier) in cluster.members.iter().zip(earlier) {
            wait_until(complaint, || member.output()[earlier..].contains(complaint));
        }
        assert!(cluster[3].mode().is_none() && !cluster[3].has_logged("/secret"), "{flaw}");
    }
    launch_outsider(&mut cluster, &config);
    ledger.audit(&mut cluster[3].connect());
    assert!(cluster.members.iter().all(|member| !member.output().contains(PASSWORD)));
}

#[test]
fn every_peer_port_stays_mute_to_a_caller_without_credentials() {
    let secrets = Secrets::new();
    let alone = "standaloneEnabled=false\nreconfigEnabled=true\ncnxTimeout=300\n";
    for (guard, complaint) in
        [("".into(), None), (secrets.tls(), Some("speak TLS")), (secrets.sasl(), Some("log in"))]
    {
        let mut cluster = Cluster::prepare(Cores::OneThread, &["participant"], &(guard + alone));
        let [quorum, election, masters] = [1, 2, 3].map(|port| cluster[0].ports.address(port));
        cluster[0].configure(&format!("observerMasterPort={}", masters.port()));
        cluster.start();
        wait_until("the ports", || cluster[0].output().matches("listening for peers").count() == 3);
        let Some(complaint) = complaint else {
            assert!(greet_bare(quorum) > 0 && greet_bare(masters) > 0, "the greeting is no test");
            continue;
        };
        assert_eq!([quorum, election, masters].map(greet_bare), [0; 3]);
        wait_until("a reason for each", || cluster[0].output().matches(complaint).count() == 3);
    }
}

#[test]
fn a_handshake_that_trickles_ends_at_its_deadline() {
    let secrets = Secrets::new();
    let config = secrets.tls() + "standaloneEnabled=false\ncnxTimeout=300";
    let mut cluster = Cluster::prepare(Cores::OneThread, &["participant"], &config);
    cluster.start();
    for address in cluster.peer_addresses(0) {
        let mut wire = wait_for("the port", || Wire::open(address).ok());
        // The header of a 16,000-byte record, which at this pace outlasts the test's patience.
        wire.write(&[0x16, 3, 1, 0x3e, 0x80]).unwrap();
        wait_until("the hang-up", || wire.write(&[0]).is_err());
    }
    wait_until("the reason", || cluster[0].output().contains("took too long"));
}

#[test]
fn a_dialler_checks_the_host_and_asks_reverse_dns_only_if_allowed() {
    let secrets = Secrets::new();
    // The server lines have addresses, so only a reverse look-up can lead to this name.
    let config = secrets.stores(&["localhost"]) + "sslQuorum=true";
    let mut cluster = Cluster::prepare(Cores::OneThread, &["participant"; 2], &config);
    cluster.start();
    for member in &mut cluster.members {
        member.stop();
        member.configure("ssl.quorum.allowReverseDnsLookup=false");
        member.configure("ssl.quorum.clientHostnameVerification=false");
        member.launch();
    }
    wait_until("the refusal", || cluster[0].output().contains("ssl.quorum.hostnameVerification"));
    assert_stays("out of service", || cluster[0].mode().is_none());
}

#[test]
fn tls_is_switched_on_by_rolling_restarts() {
    let secrets = Secrets::new();
    let mut cluster = Cluster::of_three(Cores::OneThread, &secrets.stores(LOOPBACK));
    roll_out(&mut cluster, &["portUnification=true", "sslQuorum=true", "portUnification=false"]);
    assert_eq!(cluster.peer_addresses(0).map(greet_bare), [0; 2]);
    wait_until("the refusal", || cluster[0].output().contains("does not speak TLS"));
}

#[test]
fn logins_are_switched_on_by_rolling_restarts() {
    let secrets = Secrets::new();
    let mut cluster = Cluster::of_three(Cores::OneThread, &secrets.jaas(PASSWORD));
    roll_out(&mut cluster, &SASL_STEPS);
    assert_eq!(cluster.peer_addresses(0).map(greet_bare), [0; 2]);
    wait_until("the refusal", || cluster[0].output().contains("did not log in"));
}

#[test]
fn running_members_take_up_new_certificates() {
    let secrets = Secrets::new();
    let in_use = secrets.authority.issue("member", LOOPBACK);
    let config = in_use.lines("ssl.quorum.") + "sslQuorum=true\nsslQuorumReloadCertFiles=true";
    let mut cluster = Cluster::of_three(Cores::OneThread, &config);
    let Stores { key_store, trust_store, .. } =
        Authority::new(secrets.dir.path(), "next").issue("member", LOOPBACK);
    fs::rename(key_store, &in_use.key_store).unwrap();
    fs::rename(trust_store, &in_use.trust_store).unwrap();

    // It knows only the new authority, and the others have not been restarted.
    cluster[0].kill();
    cluster[0].start();
    cluster[0].connect().call(create("/after", b"")).ok();
}

#[test]
fn a_member_that_cannot_secure_its_links_does_not_start() {
    let secrets = Secrets::new();
    for (config, named) in [
        (secrets.tls() + "ssl.quorum.keyStore.location=missing.pem", "missing.pem"),
        (SASL_STEPS[0].into(), "java.security.auth.login.config"),
        (secrets.sasl() + "quorum.auth.server.saslLoginContext=Absent", "Absent"),
    ] {
        let mut cluster = Cluster::prepare(Cores::OneThread, &["participant"; 2], &config);
        let (code, output) = cluster[0].refused_start();
        assert_eq!(code, 2);
        assert_mentions(&output, &[named]);
    }
}

#[test]
fn tls_that_asks_callers_for_no_certificate_is_warned_of() {
    let secrets = Secrets::new();
    let lax = "ssl.quorum.clientAuth=want\n";
    let configs = [lax.to_owned(), String::new(), secrets.sasl() + lax];
    let mut cluster = Cluster::prepare(Cores::OneThread, &["participant"; 3], &secrets.tls());
    for (member, config) in cluster.members.iter_mut().zip(configs) {
        member.configure(&config);
        member.launch();
        wait_until("the start", || member.output().contains("recovered up to"));
    }
    let is_warned = |index| cluster[index].output().contains("can pass for a member");
    assert_eq!([0, 1, 2].map(is_warned), [true, false, false]);
}
