//! How each server is configured and started.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use super::Product;
use super::lab::Lab;
use crate::workload::Group;

/// What stock's JVM is tuned for. Zabra is started the same way for all of them.
#[derive(Clone, Copy, PartialEq)]
pub enum Tuning {
    Speed,
    Pauses,
    Memory,
    Restart,
}

impl Tuning {
    pub fn of(group: Group) -> Tuning {
        match group {
            Group::Footprint => Tuning::Memory,
            Group::Tails | Group::Snapshots | Group::EnsembleTails => Tuning::Pauses,
            _ => Tuning::Speed,
        }
    }

    fn jvm_flags(self) -> &'static str {
        match self {
            Tuning::Speed => {
                "-XX:+UseParallelGC -Xms3g -Xmx8g -Xmn2g -XX:+UseTransparentHugePages \
                 -XX:+AlwaysPreTouch"
            }
            Tuning::Pauses => {
                "-XX:+UseParallelGC -Xms3g -Xmx8g -Xmn16m -XX:+UseTransparentHugePages \
                 -XX:+AlwaysPreTouch"
            }
            Tuning::Memory => {
                "-XX:+UseSerialGC -Xms16m -Xmx8g -XX:MaxNewSize=16m -XX:-ShrinkHeapInSteps"
            }
            Tuning::Restart => "-XX:+UseParallelGC -Xms8g -Xmx8g -XX:+UseTransparentHugePages",
        }
    }
}

/// What `zkServer.sh` gives a JVM.
const UNTUNED_FLAGS: &str = "-Xmx1000m";

type Keys = &'static [(&'static str, &'static str)];

const COMMON: Keys = &[
    ("clientPortAddress", "127.0.0.1"),
    ("globalOutstandingLimit", "10000"),
    ("maxClientCnxns", "0"),
    ("tickTime", "2000"),
    ("initLimit", "10"),
    ("syncLimit", "5"),
    // Several servers run at once, and cannot share its port.
    ("admin.enableServer", "false"),
];

const TUNED: Keys = &[
    ("commitProcessor.numWorkerThreads", "0"),
    ("digest.enabled", "false"),
    ("nio.numWorkerThreads", "0"),
    ("snapCount", "1000000"),
    ("metricsProvider.className", "org.apache.zookeeper.metrics.impl.NullMetricsProvider"),
    ("ssl.sslProvider", "OPENSSL"),
];

pub fn describe() -> [(&'static str, String); 7] {
    let list = |keys: Keys| {
        keys.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ")
    };
    [
        ("Every server", list(COMMON)),
        ("Tuned ZooKeeper", list(TUNED)),
        ("Its JVM, for speed", Tuning::Speed.jvm_flags().into()),
        ("for tails", Tuning::Pauses.jvm_flags().into()),
        ("for memory", Tuning::Memory.jvm_flags().into()),
        ("for restarts", Tuning::Restart.jvm_flags().into()),
        ("The JVM at its defaults", UNTUNED_FLAGS.into()),
    ]
}

/// The keys of zoo.cfg that all members share.
pub fn shared_keys(lab: &Lab, product: Product, group: Group) -> BTreeMap<String, String> {
    let mut keys = BTreeMap::new();
    let mut set = |key: &str, value: &str| _ = keys.insert(key.into(), value.into());
    let tuned = if product == Product::Stock { TUNED } else { &[] };
    [COMMON, tuned, group.keys()].concat().into_iter().for_each(|(key, value)| set(key, value));
    if group == Group::Secure {
        set("secureClientPortAddress", "127.0.0.1");
        set("serverCnxnFactory", "org.apache.zookeeper.server.NettyServerCnxnFactory");
        set("ssl.keyStore.location", &lab.stores.key_store.to_string_lossy());
        set("ssl.trustStore.location", &lab.stores.trust_store.to_string_lossy());
    }
    if product == Product::Zabra {
        if let Some(delay) = lab.options.flush_delay {
            set("testing.flushDelayUs", &delay.as_micros().to_string());
        }
        lab.options.zabra_config.iter().for_each(|(key, value)| set(key, value));
    } else if !group.needs_timeouts() {
        // An election after each pause would give the members roles that they are cold in.
        set("syncLimit", "100000");
    }
    keys
}

/// The command that runs the member whose files are in `home`.
pub fn command(lab: &Lab, product: Product, tuning: Tuning, home: &Path) -> Command {
    let mut command;
    if product == Product::Zabra {
        command = Command::new(&lab.zabra);
        command.arg("serve");
    } else {
        let flags = if product == Product::Stock { tuning.jvm_flags() } else { UNTUNED_FLAGS };
        command = Command::new("java");
        command.args(flags.split(' ')).arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=error");
        command.args(["-cp", &lab.classpath, "org.apache.zookeeper.server.quorum.QuorumPeerMain"]);
        command.envs(lab.flush_shim.iter().map(|shim| ("LD_PRELOAD", shim)));
    }
    command.arg(home.join("zoo.cfg")).current_dir(home);
    command
}
