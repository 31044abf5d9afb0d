//! Files and flags in the manner of well-known deployments, and of people.

use std::fs;
use std::path::Path;

use crate::{ClientSettings, Config, ConfigError, Security};

const TIMING: &str = "tickTime=2000\ninitLimit=10\nsyncLimit=5\n";
const PROMETHEUS: &str = "org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider";
const SASL: &str = "org.apache.zookeeper.server.auth.SASLAuthenticationProvider";

type Variables<'a> = &'a [(&'a str, &'a str)];

fn look_up(variables: Variables, name: &str) -> Option<String> {
    variables.iter().find(|(given, _)| *given == name).map(|(_, value)| value.to_string())
}

fn load_from(dir: &Path, bytes: &[u8], variables: Variables) -> Result<Config, ConfigError> {
    fs::write(dir.join("zoo.cfg"), bytes).unwrap();
    Config::load_with(Some(&dir.join("zoo.cfg")), &|name| look_up(variables, name))
}

/// The first of `files` is `zoo.cfg`, in which `$DIR` stands for where they all are.
fn deploy(files: &[(&str, &str)], variables: Variables) -> Config {
    let dir = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(dir.path().join(name), text).unwrap());
    let text = files[0].1.replace("$DIR", dir.path().to_str().unwrap());
    load_from(dir.path(), text.as_bytes(), variables).unwrap()
}

fn standalone(text: impl AsRef<[u8]>, variables: Variables) -> Result<Config, ConfigError> {
    let bytes = [b"dataDir=/data\nclientPort=2181\n", text.as_ref()].concat();
    load_from(tempfile::tempdir().unwrap().path(), &bytes, variables)
}

#[track_caller]
fn assert_warnings(config: &Config, parts: &[&str]) {
    let warnings = &config.warnings;
    assert_eq!(warnings.len(), parts.len(), "{warnings:#?}");
    for part in parts {
        assert!(warnings.iter().any(|warning| warning.contains(part)), "{part}: {warnings:#?}");
    }
}

#[test]
fn the_official_image_has_its_port_on_a_lone_server_line() {
    let text = format!(
        "dataDir=$DIR\ndataLogDir=/datalog\n{TIMING}autopurge.snapRetainCount=3\n\
         autopurge.purgeInterval=0\nmaxClientCnxns=60\nstandaloneEnabled=true\n\
         admin.enableServer=true\nserver.1=localhost:2888:3888;2181\n"
    );
    let config = deploy(&[("zoo.cfg", &text), ("myid", "1\n")], &[("ZOO_LOG_DIR", "/logs")]);
    assert!(config.ensemble.is_none() && config.admin.is_some());
    assert_eq!(config.client_address.to_string(), "[::]:2181");
    assert_warnings(&config, &[]);
}

#[test]
fn bitnami_secures_it_with_stores_and_flags() {
    let text = format!(
        "{TIMING}dataDir=$DIR\nclientPort=2181\nmaxCnxns=0\npreAllocSize=65536\nsnapCount=100000\n\
         reconfigEnabled=false\nquorumListenOnAllIPs=false\n4lw.commands.whitelist=srvr, mntr\n\
         server.1=zk-0:2888:3888;2181\nserver.2=zk-1:2888:3888;2181\nserver.3=zk-2:2888:3888;2181\n\
         authProvider.1={SASL}\nrequireClientAuthScheme=sasl\nsecureClientPort=3181\n\
         serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory\n\
         ssl.clientAuth=none\nssl.keyStore.location=/certs/keystore.jks\nssl.keyStore.password=a\n\
         ssl.trustStore.location=\nsslQuorum=true\nssl.quorum.keyStore.location=/certs/quorum.p12\n"
    );
    let flags = " -Xmx1024m -Xms1024m -Djava.security.auth.login.config=/conf/zoo_jaas.conf \
                 -Dzookeeper.electionPortBindRetry=0 -Dlog4j2.formatMsgNoLookups=true";
    let config = deploy(&[("zoo.cfg", &text), ("myid", "2")], &[("JVMFLAGS", flags)]);
    let ports = config.client_ports.iter().map(|port| (port.address.port(), port.security));
    assert_eq!(Vec::from_iter(ports), [(2181, Security::Plain), (3181, Security::Tls)]);
    assert_eq!(config.sasl.jaas_file, Some("/conf/zoo_jaas.conf".into()));
    assert_warnings(&config, &["sessionRequireClientSASLAuth"]);
    let ignored = ["electionPortBindRetry", "serverCnxnFactory", "log4j2.formatMsgNoLookups"];
    assert_eq!(config.ignored_keys, ignored);

    let (clients, quorum) = (config.tls.clients.unwrap(), config.tls.quorum.unwrap());
    assert!(clients.trust_store.is_none() && !clients.verify_client_host);
    assert!(quorum.verify_client_host && config.tls.accept_peers == Security::Tls);
    let (clients, quorum) = (clients.key_store.unwrap(), quorum.key_store.unwrap());
    assert_eq!(
        (clients.path.to_str(), clients.password.expose()),
        (Some("/certs/keystore.jks"), "a")
    );
    assert_eq!((quorum.path.to_str(), quorum.password.expose()), (Some("/certs/quorum.p12"), ""));
}

#[test]
fn the_pravega_operator_starts_one_member_from_a_dynamic_file() {
    let text = format!(
        "4lw.commands.whitelist=cons, envi, conf, crst, srvr, stat, mntr, ruok\ndataDir=$DIR\n\
         standaloneEnabled=false\nreconfigEnabled=true\nskipACL=yes\n\
         metricsProvider.className={PROMETHEUS}\nmetricsProvider.httpPort=7000\n\
         metricsProvider.exportJvmInfo=true\n{TIMING}globalOutstandingLimit=1000\n\
         commitLogCount=500\nsnapSizeLimitInKb=4194304\nminSessionTimeout=4000\n\
         admin.serverPort=8080\ndynamicConfigFile=$DIR/zoo.cfg.dynamic\n"
    );
    let dynamic = "server.1=zk-0.zk-headless.default.svc.cluster.local:2888:3888:participant;2181";
    let config = deploy(&[("zoo.cfg", &text), ("zoo.cfg.dynamic", dynamic), ("myid", "1\n")], &[]);
    assert!(
        config.ensemble.is_some() && config.skip_acl && config.four_letter_words.allows("ruok")
    );
    assert_eq!(config.client_address.port(), 2181);
    assert_eq!(config.metrics_address.unwrap().to_string(), "[::]:7000");
    assert_eq!(config.ignored_keys, ["commitLogCount", "metricsProvider.exportJvmInfo"]);
    assert_warnings(&config, &[]);
    assert!(!config.admin.unwrap().port_is_default);
}

#[test]
fn kafka_sets_almost_nothing() {
    let config = standalone("maxClientCnxns=0\nadmin.enableServer=false\n", &[]).unwrap();
    assert_eq!((config.tick.as_secs(), config.max_client_connections), (3, 0));
    assert!(config.admin.is_none() && config.ignored_keys.is_empty());
}

#[test]
fn pulsar_has_a_relative_directory_and_switches_that_are_off() {
    let text = format!(
        "{TIMING}dataDir=data/zookeeper\nadmin.enableServer=true\nadmin.serverPort=9990\n\
         forceSync=yes\nsslQuorum=false\nportUnification=false\n\
         metricsProvider.className={PROMETHEUS}\nmetricsProvider.httpPort=8000\n"
    );
    let flags = "-Djute.maxbuffer=10485760 -Djava.net.preferIPv4Stack=true";
    let config = standalone(text, &[("JVMFLAGS", flags)]).unwrap();
    assert_eq!((config.data_dir.to_str(), config.max_frame), (Some("data/zookeeper"), 10 << 20));
    assert_eq!(config.metrics_address.unwrap().port(), 8000);
    assert_warnings(&config, &[]);
    assert_eq!(config.admin.unwrap().address.to_string(), "127.0.0.1:9990");
}

#[test]
fn ambari_configures_kerberos_for_an_ensemble_that_counts_from_zero() {
    let text = format!(
        "clientPort=2181\n{TIMING}dataDir=$DIR\nserver.0=a:2888:3888\nserver.1=b:2888:3888\n\
         server.2=c:2888:3888\nauthProvider.1={SASL}\njaasLoginRenew=3600000\n\
         kerberos.removeHostFromPrincipal=true\nkerberos.removeRealmFromPrincipal=TRUE\n"
    );
    let flags = "-Xmx1024m -Djava.security.auth.login.config==file:/etc/zookeeper_jaas.conf";
    let config = deploy(&[("zoo.cfg", &text), ("myid", "0")], &[("SERVER_JVMFLAGS", flags)]);
    assert!(config.auth.sasl && config.sasl.remove_host && config.sasl.remove_realm);
    assert_eq!(config.sasl.jaas_file, Some("/etc/zookeeper_jaas.conf".into()));
    assert_eq!((config.my_id, config.ignored_keys), (0, vec!["jaasLoginRenew".into()]));
}

#[test]
fn debians_placeholder_for_myid_is_explained() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("etc-myid"), "replace this text with the id of this server").unwrap();
    std::os::unix::fs::symlink("etc-myid", dir.path().join("myid")).unwrap();
    let lines = "clientPort=2181\nserver.1=a:2888:3888\nserver.2=b:2888:3888";
    let text = format!("{TIMING}dataDir={}\n{lines}", dir.path().display());
    let error = load_from(dir.path(), text.as_bytes(), &[]).unwrap_err().to_string();
    assert!(error.contains("myid") && error.contains("must hold only the N"), "{error}");
}

#[test]
fn our_own_profiles_have_no_key_without_effect() {
    for text in [
        include_str!("../../../tuning/profiles/small-vm.cfg"),
        include_str!("../../../tuning/profiles/dedicated-nvme.cfg"),
        include_str!("../../../tools/package/conf/zoo_sample.cfg"),
    ] {
        // With every line that is there to be switched on.
        let lines =
            text.lines().filter(|line| !line.starts_with("# ") && !line.contains("dataDir"));
        let text = Vec::from_iter(lines.map(|line| line.trim_start_matches('#'))).join("\n");
        let config = deploy(&[("zoo.cfg", &(text + "\ndataDir=$DIR")), ("myid", "1")], &[]);
        assert_eq!((config.ignored_keys, config.warnings), (vec![], vec![]));
    }
}

#[test]
fn the_file_wins_over_jvmflags_and_those_over_server_jvmflags() {
    let variables = [
        ("SERVER_JVMFLAGS", "-Dzookeeper.snapCount=1 -Djute.maxbuffer=1 -Dzookeeper.maxCnxns=1"),
        ("JVMFLAGS", "-Dzookeeper.snapCount=2\n\t-Djute.maxbuffer=9 -Djute.maxbuffer=0x2"),
        ("ZOO_LOG_DIR", "/logs"),
        ("ZOO_DATADIR_AUTOCREATE_DISABLE", "1"),
    ];
    let config = standalone("snapCount=3\naudit.enable=true", &variables).unwrap();
    assert_eq!((config.snap_count, config.max_frame, config.max_connections), (Some(3), 2, 1));
    assert_eq!(config.audit_file, Some("/logs/zookeeper_audit.log".into()));
    assert!(!config.storage.create_directories);
}

#[test]
fn a_flag_that_zookeeper_would_not_read_changes_nothing() {
    let flags = "-DskipACL=yes -Dzookeeper.tickTime=1 -Dzookeeper.server.principal=zk/host";
    let config = standalone("", &[("JVMFLAGS", flags)]).unwrap();
    assert!(!config.skip_acl && config.tick.as_secs() == 3);
    assert_warnings(&config, &["JVMFLAGS: tickTime has no effect as a flag"]);
}

#[test]
fn a_bad_flag_names_its_variable() {
    let error = standalone("", &[("SERVER_JVMFLAGS", "-Djute.maxbuffer=4M")]).unwrap_err();
    assert!(error.to_string().starts_with("SERVER_JVMFLAGS: jute.maxbuffer=4M: "), "{error}");
}

#[test]
fn a_probable_typo_gets_a_suggestion() {
    for (written, meant) in [
        ("ticktime", "tickTime"),
        ("dataLogDri", "dataLogDir"),
        ("4lw.command.whitelist", "4lw.commands.whitelist"),
        ("zookeeper.skipACL", "skipACL"),
        ("sever.2", "server.2"),
        ("ssl.quorum.keystore.location", "ssl.quorum.keyStore.location"),
        ("requestThrottleLimit", "request_throttle_max_requests"),
    ] {
        let config = standalone(format!("{written}=1"), &[]).unwrap();
        assert_warnings(&config, &[&format!("{written} is not a key. Did you mean {meant}?")]);
    }
    let config = standalone("owner=ops\nmaxBatchSize=5\nssl.quorum.crl=true", &[]).unwrap();
    assert_warnings(&config, &[]);
    assert_eq!(config.ignored_keys, ["maxBatchSize", "owner", "ssl.quorum.crl"]);
}

#[test]
fn a_misspelt_key_that_is_required_is_suggested_too() {
    let dir = tempfile::tempdir().unwrap();
    let error = load_from(dir.path(), b"datadir=/data\nclientPort=2181", &[]).unwrap_err();
    assert!(error.to_string().contains("dataDir is not set: datadir is"), "{error}");
}

#[test]
fn editors_and_comments_change_no_value() {
    let text = "# C:\\users\\zk \\\r\n\tdataDir = /caf\\u00e9 \r\n\r\nclientPort=2181\\";
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let shift_jis_comment = [b"# \x95\x5cu \x83\x5c\n", text.as_bytes()].concat();
    let marked = format!("\u{feff}{text}").into();
    for bytes in [text.into(), text.replace('\n', "").into(), marked, utf16, shift_jis_comment] {
        let bytes: Vec<u8> = bytes;
        let config = load_from(tempfile::tempdir().unwrap().path(), &bytes, &[]).unwrap();
        assert_eq!((config.data_dir.to_str(), config.client_address.port()), (Some("/café"), 2181));
        assert_eq!((config.ignored_keys, config.warnings), (vec![], vec![]));
    }
}

#[test]
fn a_path_in_utf8_leads_where_it_led_zookeeper_and_says_so() {
    let config = standalone("dataLogDir=/voilà", &[]).unwrap();
    assert_eq!(config.data_log_dir.to_str(), Some("/voilÃ\u{a0}"));
    assert_warnings(&config, &["dataLogDir is read as ISO-8859-1"]);
}

#[test]
fn quotes_and_trailing_comments_are_pointed_out() {
    let config = standalone("dataLogDir=/log # fast\n4lw.commands.whitelist=\"*\"", &[]).unwrap();
    assert_eq!(config.data_log_dir.to_str(), Some("/log # fast"));
    assert_warnings(&config, &["a line of its own", "leave out the quotes"]);
    let error = standalone("tickTime='2000'", &[]).unwrap_err().to_string();
    assert!(error.ends_with("leave out the quotes."), "{error}");
}

#[test]
fn an_empty_name_makes_nobody_a_super_user() {
    let text = "X509AuthenticationProvider.superUser=\nsuperUser=\nsuperUser.1=\nsuperUser.2=ann\n\
                letAnySaslUserDoX=";
    let Config { auth, sasl, .. } = standalone(text, &[]).unwrap();
    assert_eq!((auth.x509_super_user, sasl.reader), (None, None));
    assert_eq!(sasl.super_users, ["ann"]);
}

#[test]
fn no_secret_is_in_anything_that_can_be_printed() {
    let text = "secureClientPort=2281\nssl.keyStore.location=k.jks\n\
                ssl.keyStore.password = first\\\n  hunter2\n  #ssl.trustStore.password=hunter2\n\
                ssl.keystore.pasword hunter2\nSASLAuthenticationProvider.superPassword:hunter2\n\
                sasl.jaas.config=a password=hunter2;\nvault.token=hunter2\n\
                ssl.trustStore.passwordPath=/shown\n";
    let flags =
        "-Djavax.net.ssl.keyStorePassword=hunter2 -Dzookeeper.ssl.quorum.keyStore.password=hunter2";
    let config = standalone(text, &[("JVMFLAGS", flags)]).unwrap();
    let Config { origin, tls, sasl, warnings, ignored_keys, .. } = &config;
    let printed = format!("{config:?} {origin:?} {tls:?} {sasl:?} {warnings:?} {ignored_keys:?}");
    assert!(!printed.contains("hunter2"), "{printed}");
    assert!(origin.text.contains("ssl.keyStore.password=(hidden)\n  #ssl.trustStore.password="));
    assert!(origin.text.ends_with("passwordPath=/shown\n"));
}

#[test]
fn the_shell_reads_the_java_clients_properties() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "zookeeper.ssl.trustStore.location=file.pem\nsasl.client=false").unwrap();
    let flags = "-Dzookeeper.client.secure=true -Dzookeeper.ssl.trustStore.location=flag.pem";
    let variables = |name: &str| look_up(&[("CLIENT_JVMFLAGS", flags)], name);
    let settings = ClientSettings::load_with(Some(file.path()), &variables).unwrap();
    assert!(settings.sasl_enabled, "a key without the prefix is no property of the client");
    assert_eq!(settings.tls.unwrap().trust_store.unwrap().path.to_str(), Some("file.pem"));
}
