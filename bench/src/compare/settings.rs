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
    Memory,
    Restart,
}

impl Tuning {
    fn jvm_flags(self) -> &'static str {
        match self {
            Tuning::Speed => {
                "-XX:+UseParallelGC -Xms3g -Xmx8g -Xmn2g -XX:+UseTransparentHugePages \
                 -XX:+AlwaysPreTouch"
            }
            Tuning::Memory => {
                "-XX:+UseSerialGC -Xms16m -Xmx8g -XX:MaxNewSize=16m -XX:-ShrinkHeapInSteps"
            }
            Tuning::Restart => "-XX:+UseParallelGC -Xms8g -Xmx8g -XX:+UseTransparentHugePages",
        }
    }
}

const STOCK_PROPERTIES: &[&str] = &[
    "zookeeper.admin.enableServer=false",
    "zookeeper.commitProcessor.numWorkerThreads=0",
    "zookeeper.digest.enabled=false",
    "zookeeper.nio.numWorkerThreads=0",
    "zookeeper.snapCount=1000000",
    "org.slf4j.simpleLogger.defaultLogLevel=error",
];

/// The keys of zoo.cfg that all members share.
pub fn shared_keys(lab: &Lab, product: Product, group: Group) -> BTreeMap<String, String> {
    let mut keys = BTreeMap::new();
    let mut set = |key: &str, value: &str| _ = keys.insert(key.into(), value.into());
    set("clientPortAddress", "127.0.0.1");
    set("globalOutstandingLimit", "10000");
    set("maxClientCnxns", "0");
    set("tickTime", "2000");
    set("initLimit", "10");
    set("syncLimit", "5");
    if group == Group::Operations {
        set("extendedTypesEnabled", "true");
        set("enforceQuota", "true");
    }
    match product {
        Product::Stock => {
            let no_metrics = "org.apache.zookeeper.metrics.impl.NullMetricsProvider";
            set("metricsProvider.className", no_metrics);
            if group == Group::Ensemble {
                // An election after each pause would give the members roles that they are cold in.
                set("syncLimit", "100000");
            }
        }
        Product::Zabra => {
            if let Some(delay) = lab.options.flush_delay {
                set("testing.flushDelayUs", &delay.as_micros().to_string());
            }
            lab.options.zabra_config.iter().for_each(|(key, value)| set(key, value));
        }
    }
    keys
}

/// The command that runs the member whose files are in `home`.
pub fn command(lab: &Lab, product: Product, tuning: Tuning, home: &Path) -> Command {
    let mut command;
    match product {
        Product::Zabra => {
            command = Command::new(&lab.zabra);
            command.arg("serve");
        }
        Product::Stock => {
            command = Command::new("java");
            command.args(tuning.jvm_flags().split(' '));
            command.args(STOCK_PROPERTIES.iter().map(|property| format!("-D{property}")));
            command.args([
                "-cp",
                &lab.classpath,
                "org.apache.zookeeper.server.quorum.QuorumPeerMain",
            ]);
            command.envs(lab.flush_shim.iter().map(|shim| ("LD_PRELOAD", shim)));
        }
    }
    command.arg(home.join("zoo.cfg")).current_dir(home);
    command
}
