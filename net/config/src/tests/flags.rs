//! Settings from the environment.

use std::fs;

use super::{assert_warnings, look_up, standalone};
use crate::ClientSettings;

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
fn the_shell_reads_the_java_clients_properties() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "zookeeper.ssl.trustStore.location=file.pem\nsasl.client=false").unwrap();
    let flags = "-Dzookeeper.client.secure=true -Dzookeeper.ssl.trustStore.location=flag.pem";
    let variables = |name: &str| look_up(&[("CLIENT_JVMFLAGS", flags)], name);
    let settings = ClientSettings::load_with(Some(file.path()), &variables).unwrap();
    assert!(settings.sasl_enabled, "a key without the prefix is no property of the client");
    assert_eq!(settings.tls.unwrap().trust_store.unwrap().path.to_str(), Some("file.pem"));
}
