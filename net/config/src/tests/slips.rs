//! What people, editors and templates do to a file.

use super::{assert_warnings, load_from, standalone};
use crate::Config;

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
