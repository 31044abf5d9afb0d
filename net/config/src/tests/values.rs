//! What each key means, and which values are refused.

use std::fs;
use std::time::Duration;

use super::load_from;
use crate::{Config, ConfigError, Security, keys, unsupported};

const THREE: &str = "initLimit=10\nsyncLimit=5\ntickTime=2000\n\
                     server.1=zk1:2888:3888\nserver.2=zk2:2888:3888\nserver.3=zk3:2888:3888\n";

const SECURED: &str = "secureClientPort=2281\nssl.keyStore.location=a.pem\naudit.enable=true\n\
                       sslQuorum=true\nssl.quorum.keyStore.location=b.pem\n";

/// Loads `text` with a fresh `dataDir`, which holds `myid` if one is given.
fn load(text: &str, myid: Option<&str>) -> Result<Config, ConfigError> {
    let dir = tempfile::tempdir().unwrap();
    if let Some(myid) = myid {
        fs::write(dir.path().join("myid"), myid).unwrap();
    }
    load_from(dir.path(), format!("dataDir={}\n{text}", dir.path().display()).as_bytes(), &[])
}

fn standalone(text: &str) -> Result<Config, ConfigError> {
    load(&format!("clientPort=2181\n{text}"), None)
}

fn member(text: &str) -> Result<Config, ConfigError> {
    load(&format!("{THREE}clientPort=2181\n{text}"), Some("2\n"))
}

#[track_caller]
fn assert_refused(result: Result<Config, ConfigError>, parts: &[&str]) {
    let message = result.expect_err(parts[0]).to_string();
    for part in parts.iter().chain(&["zoo.cfg"]) {
        assert!(message.contains(part), "no {part:?} in: {message}");
    }
}

#[test]
fn the_defaults_are_zookeepers() {
    let config = standalone("minSessionTimeout=-1").unwrap();
    assert_eq!(config.client_address.to_string(), "[::]:2181");
    assert_eq!(config.data_log_dir, config.data_dir);
    assert_eq!(config.min_session_timeout, Duration::from_secs(6));
    assert_eq!(config.max_session_timeout, Duration::from_secs(60));
    assert_eq!((config.max_frame, config.max_client_connections), (0xfffff, 60));
    assert_eq!(
        (config.snap_count, config.snap_size_limit, config.segment_size),
        (None, None, None)
    );
    assert_eq!((config.listen_backlog, config.container_max_never_used), (None, None));
    assert_eq!((config.my_id, config.ensemble), (1, None));
    assert!(config.four_letter_words.allows("srvr") && !config.four_letter_words.allows("ruok"));
    assert!(config.ignored_keys.is_empty() && config.warnings.is_empty());
}

#[test]
fn without_a_file_the_server_is_local() {
    let config = Config::load_with(None, &|_| None).unwrap();
    assert_eq!(config.client_address.to_string(), "127.0.0.1:2181");
    assert_eq!(config.data_dir.to_str(), Some("./zabra-data"));
    assert!(config.four_letter_words.allows("mntr"));
}

#[test]
fn the_file_is_java_properties() {
    let config = standalone(
        "! comment\r\n  tickTime : 500  \r\nsnapCount 7\nsnapCount=8\nenforceQuota=TRUE\n\
         dataLogDir=/caf\\u00e9\n4lw.commands.whitelist=ruok, \\\n  mntr\n",
    )
    .unwrap();
    assert_eq!((config.tick, config.snap_count), (Duration::from_millis(500), Some(8)));
    assert_eq!(config.data_log_dir.to_str(), Some("/café"));
    assert!(config.enforce_quota);
    assert!(config.four_letter_words.allows("mntr") && !config.four_letter_words.allows("stat"));
    assert_refused(standalone("dataLogDir=C:\\users"), &["backslash", "3"]);
}

#[test]
fn sizes_become_bytes() {
    let text = "jute.maxbuffer=0x400000\npreAllocSize=64\nsnapSizeLimitInKb=2";
    let config = standalone(text).unwrap();
    assert_eq!(config.max_frame, 4 << 20);
    assert_eq!((config.segment_size, config.snap_size_limit), (Some(65536), Some(2048)));
}

#[test]
fn purging_is_on_unless_switched_off() {
    let interval = |text| standalone(text).unwrap().purge_interval;
    assert_eq!(interval(""), Some(Duration::ZERO));
    assert_eq!(interval("autopurge.purgeInterval=0"), None);
    assert_eq!(interval("autopurge.purgeInterval=2"), Some(Duration::from_hours(2)));
    assert_eq!(standalone("autopurge.snapRetainCount=1").unwrap().snap_retain_count, 3);
}

#[test]
fn a_bad_value_is_named_with_its_key() {
    for line in [
        "syncLimit=5)",
        "tickTime=0",
        "clientPort=70000",
        "clientPort=",
        "jute.maxbuffer=4M",
        "enforceQuota=yes",
        "peerType=learner",
        "cores.connections=6-3",
        "minSessionTimeout=90000",
        "maxSessionTimeout=100",
        "server.x=zk1:2888:3888",
        "server.3=zk3:2888",
        "server.3=zk3:2888:2888",
        "server.3=zk3:2888:3888:voter",
        "server.3=::1:2888:3888",
        "server.3=zk3:2888:3888;2181;2182",
        "server.3=a:2888:3888|b:2888:3888",
        "server.257=zk4:2888:3888",
    ] {
        assert_refused(member(line), &[line]);
    }
    assert_refused(standalone("tickTime=2000 # ms"), &["a line of its own"]);
    assert_refused(member("extendedTypesEnabled=true\nserver.255=z:1:2"), &["server.255", "254"]);
}

#[test]
fn a_missing_key_is_named() {
    assert_refused(load("", None), &["clientPort is not set"]);
    assert_refused(load(THREE, Some("2")), &["clientPort is not set", "server.2 line with ;2181"]);
    assert_refused(load(&THREE.replace("initLimit", "x"), Some("2")), &["initLimit is not set"]);
    assert_refused(load("clientPortAddress=::1", None), &["set clientPort"]);
    assert_refused(Config::load("/no/such/zoo.cfg".as_ref()), &["cannot be read"]);
}

#[test]
fn a_lone_server_line_is_standalone_unless_that_is_disabled() {
    let text = "initLimit=5\nsyncLimit=2\nserver.7=localhost:2888:3888;2182\n";
    let config = load(text, None).unwrap();
    assert_eq!((config.my_id, config.ensemble, config.client_address.port()), (1, None, 2182));

    let config = load(&format!("{text}standaloneEnabled=false"), Some("7")).unwrap();
    assert_eq!((config.my_id, config.ensemble.unwrap().membership.servers().len()), (7, 1));

    assert_refused(standalone("standaloneEnabled=false"), &["server.N lines"]);
    assert_refused(standalone("server.1=a:1:2\nserver.2=b:1:2:observer"), &["server.2"]);
}

#[test]
fn the_two_places_for_a_client_address_must_agree() {
    let address = |text| member(text).unwrap().client_address.to_string();
    assert_eq!(address("server.2=zk2:2888:3888;2181"), "[::]:2181");
    assert_eq!(address("server.2=zk2:2888:3888;[::1]:2181"), "[::1]:2181");
    assert_eq!(address("clientPortAddress=127.0.0.2"), "127.0.0.2:2181");
    assert_refused(member("server.2=zk2:2888:3888;2182"), &["server.2", "clientPort=2181"]);
    let text = "server.2=zk2:2888:3888;2181\nclientPortAddress=127.0.0.2";
    assert_refused(member(text), &["server.2", "clientPortAddress=127.0.0.2"]);
}

#[test]
fn myid_must_name_a_server_line() {
    let with = |myid| load(&format!("{THREE}clientPort=2181\nserver.0=zk0:2888:3888"), myid);
    assert_eq!(with(Some("0\r\n")).unwrap().my_id, 0);
    assert_refused(with(None), &["myid", "cannot be read", "[0, 1, 2, 3]"]);
    assert_refused(with(Some("4")), &["myid", "no server.4"]);
    assert_refused(with(Some("replace this text")), &["myid", "\"replace this text\""]);
}

#[test]
fn ensemble_limits_count_ticks() {
    let ensemble = member("").unwrap().ensemble.unwrap();
    let limits = [ensemble.init_limit, ensemble.sync_limit, ensemble.leader_timeout];
    assert_eq!(limits, [20, 10, 1].map(Duration::from_secs));
    assert!(
        ensemble.leader_serves && ensemble.observer_keeps_log && !ensemble.links.listen_on_all_ips
    );

    let text = "leaderTimeoutMs=99000\nleaderServes=no\nobserver.syncEnabled=false";
    let ensemble = member(text).unwrap().ensemble.unwrap();
    assert_eq!(ensemble.leader_timeout, ensemble.sync_limit);
    assert!(!ensemble.leader_serves && !ensemble.observer_keeps_log);
}

#[test]
fn the_config_node_reads_as_zookeepers() {
    let text = "server.1=zk1:2888:3888;2181\nserver.16=[::1]:2889:3889:OBSERVER;127.0.0.1:2182";
    assert_eq!(
        member(text).unwrap().ensemble.unwrap().membership.to_string(),
        "server.16=[0:0:0:0:0:0:0:1]:2889:3889:observer;127.0.0.1:2182\n\
         server.1=zk1:2888:3888:participant;0.0.0.0:2181\n\
         server.2=zk2:2888:3888:participant\n\
         server.3=zk3:2888:3888:participant\n\
         version=0"
    );
}

#[test]
fn settings_without_effect_are_pointed_out() {
    let text = "peerType=observer\nskipACL=true\nrequireClientAuthScheme=sasl\n\
                admin.enableServer=false\nssl.keyStore.password=secret\nsslQuorum=False";
    let config = member(text).unwrap();
    assert!(!config.skip_acl && !config.ensemble.unwrap().membership.observes(2));
    assert_eq!(config.ignored_keys, ["ssl.keyStore.password"]);
    let advice = ["server.2 line decides", "yes or no", "enforce.auth.enabled"];
    assert_eq!(config.warnings.len(), advice.len());
    for (warning, advice) in config.warnings.iter().zip(advice) {
        assert!(warning.contains(advice), "{warning}");
    }
}

#[test]
fn what_cannot_be_honoured_stops_the_start() {
    for line in [
        "oraclePath=/oracle",
        "electionAlg=0",
        "authProvider.1=com.example.Provider",
        "audit.impl.class=com.example.Logger",
        "ssl.quorum.ocsp=TRUE",
        "ssl.authProvider=custom",
        "ssl.context.supplier.class=com.example.Supplier",
    ] {
        assert_refused(member(&format!("{SECURED}{line}")), &[line, "does not support"]);
    }
}

#[test]
fn half_a_secure_setup_is_refused() {
    for (line, remedy) in [
        ("ssl.keyStore.type=BCFKS", "keytool"),
        ("ssl.quorum.keyStore.location=", "ssl.quorum.keyStore.location is not set"),
        ("secureClientPort=2181", "client.portUnification=true"),
        ("quorum.auth.serverRequireSasl=true", "set quorum.auth.learnerRequireSasl=true"),
        ("quorum.auth.learnerRequireSasl=true", "set quorum.auth.enableSasl=true"),
        ("DigestAuthenticationProvider.digestAlg=MD5", "SHA-256"),
    ] {
        assert_refused(member(&format!("{SECURED}{line}")), &[remedy]);
    }
}

#[test]
fn a_secure_port_alone_opens_no_plain_one() {
    let ports = load(SECURED, None).unwrap().client_ports;
    assert_eq!(Vec::from_iter(ports.iter().map(|port| port.security)), [Security::Tls]);
}

#[test]
fn enforced_authentication_needs_known_schemes() {
    let with = |schemes| standalone(&format!("enforce.auth.enabled=true\n{schemes}"));
    assert_eq!(with("enforce.auth.schemes=digest, ip").unwrap().enforced_schemes, ["digest", "ip"]);
    assert_refused(with("enforce.auth.schemes=ldap"), &["enforce.auth.schemes=ldap"]);
    assert_refused(with(""), &["enforce.auth.schemes is not set"]);
    assert!(standalone("enforce.auth.schemes=sasl").unwrap().enforced_schemes.is_empty());
    assert_eq!(standalone("sessionRequireClientSASLAuth=true").unwrap().enforced_schemes, ["sasl"]);
}

#[test]
fn the_super_digest_is_never_printed() {
    let config = standalone("DigestAuthenticationProvider.superDigest=super:hunter2").unwrap();
    assert_eq!(config.super_digest.as_deref(), Some("super:hunter2"));
    assert!(!format!("{config:?}").contains("hunter2"));
    let error = standalone("DigestAuthenticationProvider.superDigest=hunter2").unwrap_err();
    assert!(!format!("{error} {error:?}").contains("hunter2"));
}

#[test]
fn the_manual_gives_every_key_and_its_default() {
    let manual = include_str!("../../../../docs/configuration.md");
    // One row stands for all of the trust store's keys.
    for (name, default) in keys::ALL.iter().filter(|(name, _)| !name.contains("trustStore.")) {
        let row = format!("| `{name}` | {}", default.map_or(String::new(), |d| format!("`{d}`")));
        assert!(manual.contains(&row), "no row begins with {row}");
    }
    for name in unsupported::names() {
        assert!(manual.contains(&format!("`{name}")), "{name} is not mentioned");
    }
}
