//! Files and flags as well-known deployments write them.

use std::fs;

use super::{Variables, assert_warnings, load_from, standalone};
use crate::{Config, Security};

const TIMING: &str = "tickTime=2000\ninitLimit=10\nsyncLimit=5\n";
const PROMETHEUS: &str = "org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider";
const SASL: &str = "org.apache.zookeeper.server.auth.SASLAuthenticationProvider";

/// The first of `files` is `zoo.cfg`, in which `$DIR` stands for where they all are.
fn deploy(files: &[(&str, &str)], variables: Variables) -> Config {
    let dir = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(dir.path().join(name), text).unwrap());
    let text = files[0].1.replace("$DIR", dir.path().to_str().unwrap());
    load_from(dir.path(), text.as_bytes(), variables).unwrap()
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
        include_str!("../../../../tuning/profiles/small-vm.cfg"),
        include_str!("../../../../tuning/profiles/dedicated-nvme.cfg"),
        include_str!("../../../../tools/package/conf/zoo_sample.cfg"),
    ] {
        // With every line that is there to be switched on.
        let lines =
            text.lines().filter(|line| !line.starts_with("# ") && !line.contains("dataDir"));
        let text = Vec::from_iter(lines.map(|line| line.trim_start_matches('#'))).join("\n");
        let config = deploy(&[("zoo.cfg", &(text + "\ndataDir=$DIR")), ("myid", "1")], &[]);
        assert_eq!((config.ignored_keys, config.warnings), (vec![], vec![]));
    }
}
