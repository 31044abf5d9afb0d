//! Every key that Zabra acts on: its name, the values that it takes, and its default.

use std::path::PathBuf;

pub use crate::formats::*;
use crate::{ClientAuth, Compression, DigestAlgorithm, Secret};

/// A key whose values are read as `T`.
pub struct Key<T: 'static> {
    pub name: &'static str,
    pub format: Format<T>,
    /// As it would be written in the file. `None` if the key is optional, required, or takes its
    /// default from another key.
    pub default: Option<&'static str>,
}

macro_rules! keys {
    ($($constant:ident: $type:ty = $name:literal, $format:ident $(, $default:literal)?;)*) => {
        $(pub const $constant: Key<$type> = Key {
            name: $name,
            format: $format,
            default: [$(Some($default),)? None][0],
        };)*

        /// Names and defaults.
        pub const ALL: &[(&str, Option<&str>)] = &[$(($name, $constant.default)),*];
    };
}

keys! {
    CLIENT_PORT: u16 = "clientPort", PORT;
    CLIENT_PORT_ADDRESS: String = "clientPortAddress", HOST;
    SECURE_CLIENT_PORT: u16 = "secureClientPort", PORT;
    SECURE_CLIENT_PORT_ADDRESS: String = "secureClientPortAddress", HOST;
    CLIENT_PORT_UNIFICATION: bool = "client.portUnification", BOOLEAN, "false";
    LISTEN_BACKLOG: i32 = "clientPortListenBacklog", INTEGER, "-1";
    CLIENT_TCP_KEEPALIVE: bool = "clientTcpKeepAlive", BOOLEAN, "false";
    MAX_CLIENT_CONNECTIONS: i32 = "maxClientCnxns", INTEGER, "60";
    MAX_CONNECTIONS: i64 = "maxCnxns", PROPERTY, "0";
    BUFFERS_LIMIT: u32 = "limits.buffersMb", POSITIVE, "128";
    WATCHES_LIMIT: u32 = "limits.watchesMb", POSITIVE, "512";
    HANDSHAKE_TIMEOUT: u32 = "nio.sessionlessCnxnTimeout", POSITIVE_PROPERTY, "10000";
    MAX_FRAME: u32 = "jute.maxbuffer", POSITIVE_PROPERTY, "1048575";
    OUTSTANDING_LIMIT: u32 = "globalOutstandingLimit", POSITIVE_PROPERTY, "1000";
    FOUR_LETTER_WORDS: String = "4lw.commands.whitelist", TEXT, "srvr";

    MAX_REQUESTS: i64 = "request_throttle_max_requests", PROPERTY, "0";
    THROTTLED_WAIT: i64 = "throttled_op_wait_time", PROPERTY, "0";
    LARGE_REQUEST_THRESHOLD: i64 = "largeRequestThreshold", PROPERTY, "-1";
    LARGE_REQUEST_BYTES: u32 = "largeRequestMaxBytes", POSITIVE_PROPERTY, "104857600";
    MAX_HANDSHAKES: i64 = "netty.server.outstandingHandshake.limit", PROPERTY, "-1";
    THROTTLE_TOKENS: u32 = "connection_throttle_tokens", COUNT, "0";
    THROTTLE_FILL_TIME: u32 = "connection_throttle_fill_time", POSITIVE_PROPERTY, "1";
    THROTTLE_FILL_COUNT: u32 = "connection_throttle_fill_count", POSITIVE_PROPERTY, "1";
    THROTTLE_FREEZE_TIME: i64 = "connection_throttle_freeze_time", PROPERTY, "-1";
    THROTTLE_DROP_INCREASE: f64 = "connection_throttle_drop_increase", FRACTION, "0.02";
    THROTTLE_DROP_DECREASE: f64 = "connection_throttle_drop_decrease", FRACTION, "0.002";
    THROTTLE_DECREASE_RATIO: f64 = "connection_throttle_decrease_ratio", FRACTION, "0";
    THROTTLE_WEIGHTS: bool = "connection_throttle_weight_enabled", BOOLEAN, "false";
    GLOBAL_SESSION_WEIGHT: u32 = "connection_throttle_global_session_weight", POSITIVE_PROPERTY, "3";
    LOCAL_SESSION_WEIGHT: u32 = "connection_throttle_local_session_weight", POSITIVE_PROPERTY, "1";
    RENEW_SESSION_WEIGHT: u32 = "connection_throttle_renew_session_weight", POSITIVE_PROPERTY, "2";

    TICK: u32 = "tickTime", POSITIVE, "3000";
    MIN_SESSION_TIMEOUT: Option<u32> = "minSessionTimeout", TIMEOUT, "-1";
    MAX_SESSION_TIMEOUT: Option<u32> = "maxSessionTimeout", TIMEOUT, "-1";
    LOCAL_SESSIONS: bool = "localSessionsEnabled", BOOLEAN, "false";
    LOCAL_SESSIONS_UPGRADING: bool = "localSessionsUpgradingEnabled", BOOLEAN, "false";
    READ_ONLY_MODE: bool = "readonlymode.enabled", BOOLEAN, "false";

    DATA_DIR: PathBuf = "dataDir", DIRECTORY;
    DATA_LOG_DIR: PathBuf = "dataLogDir", DIRECTORY;
    SNAP_COUNT: u32 = "snapCount", POSITIVE_PROPERTY;
    SNAP_SIZE_LIMIT: i64 = "snapSizeLimitInKb", PROPERTY;
    SEGMENT_SIZE: u32 = "preAllocSize", POSITIVE;
    SNAP_RETAIN_COUNT: i32 = "autopurge.snapRetainCount", INTEGER, "3";
    PURGE_INTERVAL: i32 = "autopurge.purgeInterval", INTEGER;
    FORCE_SYNC: String = "forceSync", TEXT, "yes";
    SLOW_FLUSH: u32 = "fsync.warningthresholdms", COUNT, "1000";
    LOG_SIZE_LIMIT: i64 = "txnLogSizeLimitInKb", PROPERTY, "-1";
    CREATE_DIRECTORIES: bool = "datadir.autocreate", BOOLEAN, "true";
    CREATE_DATABASE: bool = "db.autocreate", BOOLEAN, "true";
    SNAPSHOT_COMPRESSION: Compression = "snapshot.compression.method", COMPRESSION;
    TRUST_EMPTY_SNAPSHOT: bool = "snapshot.trust.empty", BOOLEAN, "false";
    TREE_DIGEST: bool = "digest.enabled", BOOLEAN, "true";
    SERIALIZE_LAST_ZXID: bool = "serializeLastProcessedZxid.enabled", BOOLEAN, "true";

    ENFORCE_QUOTA: bool = "enforceQuota", BOOLEAN, "false";
    EXTENDED_TYPES: bool = "extendedTypesEnabled", BOOLEAN, "false";
    EMULATE_353_TTL: bool = "emulate353TTLNodes", BOOLEAN, "false";
    CONTAINER_CHECK_INTERVAL: u32 = "znode.container.checkIntervalMs", POSITIVE_PROPERTY, "60000";
    CONTAINER_MAX_PER_MINUTE: u32 = "znode.container.maxPerMinute", POSITIVE_PROPERTY, "10000";
    CONTAINER_MAX_NEVER_USED: i64 = "znode.container.maxNeverUsedIntervalMs", PROPERTY, "0";

    SKIP_ACL: String = "skipACL", TEXT, "no";
    SUPER_DIGEST: String = "DigestAuthenticationProvider.superDigest", DIGEST;
    ENFORCE_AUTH: bool = "enforce.auth.enabled", BOOLEAN, "false";
    ENFORCED_SCHEMES: Vec<String> = "enforce.auth.schemes", SCHEMES;
    DIGEST_ENABLED: bool = "DigestAuthenticationProvider.enabled", BOOLEAN, "true";
    DIGEST_ALGORITHM: DigestAlgorithm = "DigestAuthenticationProvider.digestAlg", HASH, "SHA1";
    X509_SUPER_USER: String = "X509AuthenticationProvider.superUser", TEXT;
    FORWARDED_FOR: bool = "IPAuthenticationProvider.usexforwardedfor", BOOLEAN, "false";
    ENSEMBLE_NAMES: Vec<String> = "ensembleAuthName", LIST;

    JAAS_FILE: PathBuf = "java.security.auth.login.config", FILE;
    KRB5_FILE: PathBuf = "java.security.krb5.conf", FILE;
    SASL_SECTION: String = "sasl.serverconfig", TEXT, "Server";
    SASL_REQUIRED: bool = "sessionRequireClientSASLAuth", BOOLEAN, "false";
    SASL_ALLOW_FAILED: bool = "allowSaslFailedClients", BOOLEAN, "false";
    SASL_SUPER_USER: String = "superUser", TEXT;
    SASL_SUPER_PASSWORD: Secret = "SASLAuthenticationProvider.superPassword", SECRET;
    SASL_READER: String = "letAnySaslUserDoX", TEXT;
    AUTH_TO_LOCAL: String = "security.auth_to_local", TEXT, "DEFAULT";
    REMOVE_HOST: bool = "kerberos.removeHostFromPrincipal", BOOLEAN, "false";
    REMOVE_REALM: bool = "kerberos.removeRealmFromPrincipal", BOOLEAN, "false";
    CANONICALIZE_HOSTS: bool = "kerberos.canonicalizeHostNames", BOOLEAN, "false";
    PEER_SASL: bool = "quorum.auth.enableSasl", BOOLEAN, "false";
    LEARNER_REQUIRES_SASL: bool = "quorum.auth.learnerRequireSasl", BOOLEAN, "false";
    SERVER_REQUIRES_SASL: bool = "quorum.auth.serverRequireSasl", BOOLEAN, "false";
    LEARNER_SECTION: String = "quorum.auth.learner.saslLoginContext", TEXT, "QuorumLearner";
    SERVER_SECTION: String = "quorum.auth.server.saslLoginContext", TEXT, "QuorumServer";
    PEER_PRINCIPAL: String = "quorum.auth.kerberos.servicePrincipal", TEXT, "zkquorum/localhost";

    PEER_TLS: bool = "sslQuorum", BOOLEAN, "false";
    PEER_PORT_UNIFICATION: bool = "portUnification", BOOLEAN, "false";
    PEER_CERT_RELOAD: bool = "sslQuorumReloadCertFiles", BOOLEAN, "false";
    CLIENT_CERT_RELOAD: bool = "client.certReload", BOOLEAN, "false";
    // Each key under `ssl.` has a twin under `ssl.quorum.`.
    KEY_STORE: PathBuf = "ssl.keyStore.location", FILE;
    KEY_STORE_KIND: () = "ssl.keyStore.type", STORE_KIND;
    KEY_STORE_PASSWORD: Secret = "ssl.keyStore.password", SECRET;
    KEY_STORE_PASSWORD_FILE: PathBuf = "ssl.keyStore.passwordPath", FILE;
    TRUST_STORE: PathBuf = "ssl.trustStore.location", FILE;
    TRUST_STORE_KIND: () = "ssl.trustStore.type", STORE_KIND;
    TRUST_STORE_PASSWORD: Secret = "ssl.trustStore.password", SECRET;
    TRUST_STORE_PASSWORD_FILE: PathBuf = "ssl.trustStore.passwordPath", FILE;
    TLS_PROTOCOL: String = "ssl.protocol", TEXT;
    TLS_PROTOCOLS: Vec<String> = "ssl.enabledProtocols", LIST;
    CIPHER_SUITES: Vec<String> = "ssl.ciphersuites", LIST;
    TLS_CLIENT_AUTH: ClientAuth = "ssl.clientAuth", CLIENT_AUTH, "need";
    VERIFY_HOST: bool = "ssl.hostnameVerification", BOOLEAN, "true";
    VERIFY_CLIENT_HOST: bool = "ssl.clientHostnameVerification", BOOLEAN;
    REVERSE_DNS: bool = "ssl.allowReverseDnsLookup", BOOLEAN;
    CHECK_REVOCATION: bool = "ssl.crl", BOOLEAN, "false";
    REVOCATION_LISTS: PathBuf = "ssl.crl.location", FILE;

    ADMIN_ENABLED: bool = "admin.enableServer", BOOLEAN, "true";
    ADMIN_ADDRESS: String = "admin.serverAddress", HOST, "127.0.0.1";
    ADMIN_PORT: u16 = "admin.serverPort", PORT, "8080";
    ADMIN_COMMAND_URL: String = "admin.commandURL", TEXT, "/commands";
    ADMIN_IDLE_TIMEOUT: u32 = "admin.idleTimeout", POSITIVE_PROPERTY, "30000";
    ADMIN_FORCE_HTTPS: bool = "admin.forceHttps", BOOLEAN, "false";
    ADMIN_PORT_UNIFICATION: bool = "admin.portUnification", BOOLEAN, "false";
    ADMIN_NEED_CLIENT_AUTH: bool = "admin.needClientAuth", BOOLEAN, "false";
    ADMIN_SNAPSHOT: bool = "admin.snapshot.enabled", BOOLEAN, "true";
    ADMIN_RESTORE: bool = "admin.restore.enabled", BOOLEAN, "true";
    ADMIN_RATE_INTERVAL: u32 = "admin.rateLimiterIntervalInMS", COUNT, "300000";
    METRICS_PROVIDER: String = "metricsProvider.className", TEXT;
    METRICS_HOST: String = "metricsProvider.httpHost", HOST, "0.0.0.0";
    METRICS_PORT: u16 = "metricsProvider.httpPort", PORT, "7000";
    AUDIT: bool = "audit.enable", BOOLEAN, "false";
    LOG_DIR: PathBuf = "log.dir", DIRECTORY, ".";
    AUDIT_FILE: PathBuf = "auditlog.file", FILE, "zookeeper_audit.log";

    INIT_LIMIT: u32 = "initLimit", POSITIVE;
    SYNC_LIMIT: u32 = "syncLimit", POSITIVE;
    LEADER_TIMEOUT: u32 = "leaderTimeoutMs", POSITIVE, "1000";
    LEADER_SERVES: String = "leaderServes", TEXT, "yes";
    LISTEN_ON_ALL_IPS: bool = "quorumListenOnAllIPs", BOOLEAN, "false";
    STANDALONE_ENABLED: bool = "standaloneEnabled", BOOLEAN, "true";
    PEER_TYPE: bool = "peerType", IS_OBSERVER;
    SYNC_ENABLED: bool = "syncEnabled", BOOLEAN, "true";
    OBSERVER_SYNC_ENABLED: bool = "observer.syncEnabled", BOOLEAN;
    CONNECT_LIMIT: i32 = "connectToLearnerMasterLimit", INTEGER;
    DYNAMIC_CONFIG_FILE: PathBuf = "dynamicConfigFile", FILE;
    RECONFIG_ENABLED: bool = "reconfigEnabled", BOOLEAN, "false";
    DIAL_TIMEOUT: u32 = "cnxTimeout", POSITIVE_PROPERTY, "5000";
    PEER_TIMEOUT: i64 = "quorumCnxnTimeoutMs", PROPERTY, "-1";
    PEER_TCP_KEEPALIVE: bool = "tcpKeepAlive", BOOLEAN, "false";
    MULTI_ADDRESS: bool = "multiAddress.enabled", BOOLEAN, "false";
    REACHABILITY_CHECK: bool = "multiAddress.reachabilityCheckEnabled", BOOLEAN, "true";
    REACHABILITY_TIMEOUT: u32 = "multiAddress.reachabilityCheckTimeoutMs", POSITIVE, "1000";
    OBSERVER_MASTER_PORT: u16 = "observerMasterPort", PORT;

    PIPELINE_CORE: usize = "cores.pipeline", CPU;
    CONNECTION_CORES: Vec<usize> = "cores.connections", CPU_LIST;
    BACKGROUND_CORE: usize = "cores.background", CPU;
    POLL_TIME: u32 = "cores.pollUs", COUNT, "200";

    // For the shell.
    CLIENT_SECURE: bool = "client.secure", BOOLEAN, "false";
    CLIENT_SASL: bool = "sasl.client", BOOLEAN, "true";
    CLIENT_SASL_SECTION: String = "sasl.clientconfig", TEXT, "Client";
    CLIENT_CANONICALIZE_HOST: bool = "sasl.client.canonicalize.hostname", BOOLEAN, "true";
    SERVER_USER: String = "sasl.client.username", TEXT, "zookeeper";
    SERVER_PRINCIPAL: String = "server.principal", TEXT;
    SERVER_REALM: String = "server.realm", TEXT;

    FLUSH_DELAY: u32 = "testing.flushDelayUs", POSITIVE;
    ZXIDS_PER_EPOCH: u32 = "testing.zxidsPerEpoch", POSITIVE;
}

/// Keys that only tune the insides of ZooKeeper or its JVM. A `*` stands for any ending.
pub const JAVA_ONLY: &str = "
    serverCnxnFactory clientCnxnSocket nio.num* nio.directBufferBytes nio.shutdownTimeout
    commitProcessor.* quorum.cnxn.threads.size netty.advancedFlowControl.enabled
    netty.server.earlyDropSecureConnectionHandshakes learner.asyncSending learner.closeSocketAsync
    leader.closeSocketAsync ssl.sslProvider ssl.quorum.sslProvider fips-mode admin.httpVersion
    flushDelay maxWriteQueuePollTime maxBatchSize commitLogCount enableEagerACLCheck
    forward_learner_requests_to_commit_processor_disabled follower.skipLearnerRequestToNextProcessor
    request_throttle_stall_time request_throttle_drop_stale request_stale_* request_throttler.*
    fastleader.* leader.maxTimeToWaitForEpoch leader.ackLoggingFrequency snapshotSizeFactor
    leaderConnectDelayDuringRetryMs observerMaster.sizeLimit closeSessionTxn.enabled
    maxResponseCacheSize maxGetChildrenResponseCacheSize watchManagerName watcherClean*
    maxInProcessingDeadWatchers bitHashCacheSize intBufferStartingSizeBytes messageTracker.*
    jvm.pause.* pathStats.* jmx.* log.file root.logger jaasLoginRenew kerberos.minReLoginTimeMs
    metricsProvider.exportJvmInfo metricsProvider.numWorkerThreads metricsProvider.maxQueueSize
    metricsProvider.workerShutdownTimeoutMs jute.maxbuffer.extrasize electionPortBindRetry
    leader.maxConcurrent* observer.reconnectDelayMs observer.election.DelayMs
    ssl.handshakeDetection* ssl.quorum.handshakeDetection*";

/// Keys that ZooKeeper reads from the file alone, so that a `-D` flag for one has never worked.
pub const FILE_ONLY: &str = "
    dataDir dataLogDir clientPort* secureClientPort* localSessions* observerMasterPort tickTime
    maxClientCnxns minSessionTimeout maxSessionTimeout initLimit syncLimit electionAlg peerType
    connectToLearnerMasterLimit quorumListenOnAllIPs syncEnabled dynamicConfigFile autopurge.*
    standaloneEnabled reconfigEnabled sslQuorum* portUnification quorum.auth.* metricsProvider.*
    oraclePath server.* group.* weight.*";

/// Headings in ZooKeeper's manual that look like keys, and the keys that they describe.
pub const MANUAL_LABELS: &[(&str, &str)] = &[
    ("connectionMaxTokens", THROTTLE_TOKENS.name),
    ("connectionTokenFillTime", THROTTLE_FILL_TIME.name),
    ("connectionTokenFillCount", THROTTLE_FILL_COUNT.name),
    ("connectionFreezeTime", THROTTLE_FREEZE_TIME.name),
    ("connectionDropIncrease", THROTTLE_DROP_INCREASE.name),
    ("connectionDropDecrease", THROTTLE_DROP_DECREASE.name),
    ("connectionDecreaseRatio", THROTTLE_DECREASE_RATIO.name),
    ("requestThrottleLimit", MAX_REQUESTS.name),
    ("outstandingHandshake.limit", MAX_HANDSHAKES.name),
];

/// Whether `key` is in a list such as [`JAVA_ONLY`].
pub fn matches(list: &str, key: &str) -> bool {
    let covers = |name: &str| name.strip_suffix('*').map_or(name == key, |s| key.starts_with(s));
    list.split_whitespace().any(covers)
}
