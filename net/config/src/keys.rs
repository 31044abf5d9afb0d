//! Every key that Zabra acts on: its name, the values that it takes, and its default.

use std::path::PathBuf;

/// A key whose values are read as `T`.
pub struct Key<T: 'static> {
    pub name: &'static str,
    pub format: Format<T>,
    /// As it would be written in the file. `None` if the key is optional, required, or takes its
    /// default from another key.
    pub default: Option<&'static str>,
}

pub struct Format<T> {
    /// Completes "expected ..." in an error.
    pub expected: &'static str,
    pub parse: fn(&str) -> Option<T>,
}

macro_rules! keys {
    ($($constant:ident: $type:ty = $name:literal, $format:ident $(, $default:literal)?;)*) => {
        $(pub const $constant: Key<$type> = Key {
            name: $name,
            format: $format,
            default: [$(Some($default),)? None][0],
        };)*

        /// Names and defaults, against which the manual is checked.
        #[cfg(test)]
        pub const ALL: &[(&str, Option<&str>)] = &[$(($name, $constant.default)),*];
    };
}

keys! {
    CLIENT_PORT: u16 = "clientPort", PORT;
    CLIENT_PORT_ADDRESS: String = "clientPortAddress", HOST;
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

    TICK: u32 = "tickTime", POSITIVE, "3000";
    MIN_SESSION_TIMEOUT: Option<u32> = "minSessionTimeout", TIMEOUT, "-1";
    MAX_SESSION_TIMEOUT: Option<u32> = "maxSessionTimeout", TIMEOUT, "-1";

    DATA_DIR: PathBuf = "dataDir", DIRECTORY;
    DATA_LOG_DIR: PathBuf = "dataLogDir", DIRECTORY;
    SNAP_COUNT: u32 = "snapCount", POSITIVE_PROPERTY;
    SNAP_SIZE_LIMIT: i64 = "snapSizeLimitInKb", PROPERTY;
    SEGMENT_SIZE: u32 = "preAllocSize", POSITIVE;
    SNAP_RETAIN_COUNT: i32 = "autopurge.snapRetainCount", INTEGER, "3";
    PURGE_INTERVAL: i32 = "autopurge.purgeInterval", INTEGER;

    ENFORCE_QUOTA: bool = "enforceQuota", BOOLEAN, "false";
    EXTENDED_TYPES: bool = "extendedTypesEnabled", BOOLEAN, "false";
    CONTAINER_CHECK_INTERVAL: u32 = "znode.container.checkIntervalMs", POSITIVE_PROPERTY, "60000";
    CONTAINER_MAX_PER_MINUTE: u32 = "znode.container.maxPerMinute", POSITIVE_PROPERTY, "10000";
    CONTAINER_MAX_NEVER_USED: i64 = "znode.container.maxNeverUsedIntervalMs", PROPERTY, "0";

    SKIP_ACL: String = "skipACL", TEXT, "no";
    SUPER_DIGEST: String = "DigestAuthenticationProvider.superDigest", DIGEST;
    ENFORCE_AUTH: bool = "enforce.auth.enabled", BOOLEAN, "false";
    ENFORCED_SCHEMES: Vec<String> = "enforce.auth.schemes", SCHEMES;

    INIT_LIMIT: u32 = "initLimit", POSITIVE;
    SYNC_LIMIT: u32 = "syncLimit", POSITIVE;
    LEADER_TIMEOUT: u32 = "leaderTimeoutMs", POSITIVE, "1000";
    LEADER_SERVES: String = "leaderServes", TEXT, "yes";
    LISTEN_ON_ALL_IPS: bool = "quorumListenOnAllIPs", BOOLEAN, "false";
    STANDALONE_ENABLED: bool = "standaloneEnabled", BOOLEAN, "true";
    PEER_TYPE: bool = "peerType", IS_OBSERVER;
    SYNC_ENABLED: bool = "syncEnabled", BOOLEAN, "true";
    OBSERVER_SYNC_ENABLED: bool = "observer.syncEnabled", BOOLEAN;

    PIPELINE_CORE: usize = "cores.pipeline", CPU;
    CONNECTION_CORES: Vec<usize> = "cores.connections", CPU_LIST;
    BACKGROUND_CORE: usize = "cores.background", CPU;

    FLUSH_DELAY: u32 = "testing.flushDelayUs", POSITIVE;
    ZXIDS_PER_EPOCH: u32 = "testing.zxidsPerEpoch", POSITIVE;
}

const TEXT: Format<String> = Format { expected: "text", parse: |text| Some(text.into()) };

const HOST: Format<String> = Format {
    expected: "an IP address or a host name",
    parse: |text| (!text.is_empty()).then(|| text.trim_matches(['[', ']']).into()),
};

const DIRECTORY: Format<PathBuf> = Format {
    expected: "the path of a directory",
    parse: |text| (!text.is_empty()).then(|| text.into()),
};

const PORT: Format<u16> =
    Format { expected: "a port number, such as 2181", parse: |text| text.parse().ok() };

const INTEGER: Format<i32> = Format { expected: "a whole number", parse: |text| text.parse().ok() };

const POSITIVE: Format<u32> = Format {
    expected: "a whole number from 1 to 2147483647",
    parse: |text| positive(text.parse().ok()?),
};

const PROPERTY: Format<i64> = Format { expected: INTEGER.expected, parse: decode };

const POSITIVE_PROPERTY: Format<u32> =
    Format { expected: POSITIVE.expected, parse: |text| positive(decode(text)?) };

const TIMEOUT: Format<Option<u32>> = Format {
    expected: "a number of milliseconds, or -1 for the default",
    parse: |text| if text == "-1" { Some(None) } else { (POSITIVE.parse)(text).map(Some) },
};

pub const BOOLEAN: Format<bool> =
    Format { expected: "true or false", parse: |text| text.to_ascii_lowercase().parse().ok() };

pub const IS_OBSERVER: Format<bool> = Format {
    expected: "participant or observer",
    parse: |text| match text.to_ascii_lowercase().as_str() {
        "participant" => Some(false),
        "observer" => Some(true),
        _ => None,
    },
};

const DIGEST: Format<String> = Format {
    expected: "USER:HASH, where HASH is the base64 of the SHA-1 of USER:PASSWORD",
    parse: |text| text.contains(':').then(|| text.into()),
};

const SCHEMES: Format<Vec<String>> = Format {
    expected: "digest, ip or both with a comma between; Zabra has no other scheme yet",
    parse: |text| {
        let schemes = text.split(',').map(str::trim);
        schemes.map(|scheme| matches!(scheme, "digest" | "ip").then(|| scheme.into())).collect()
    },
};

const CPU: Format<usize> =
    Format { expected: "the number of one CPU", parse: |text| text.parse().ok() };

const CPU_LIST: Format<Vec<usize>> = Format {
    expected: "a list of CPUs, such as 3-6 or 0,1,0,1",
    parse: |text| zabra_tuning::parse_cpu_list(text).ok(),
};

fn positive(number: i64) -> Option<u32> {
    (1..=i32::MAX.into()).contains(&number).then_some(number as u32)
}

/// Java's `Long.decode`, with which ZooKeeper reads the numbers that are system properties.
fn decode(text: &str) -> Option<i64> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let text = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (digits, radix) = [("0x", 16), ("0X", 16), ("#", 16), ("0", 8)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((text.strip_prefix(prefix)?, radix)))
        .filter(|(digits, _)| !digits.is_empty())
        .unwrap_or((text, 10));
    let magnitude = i64::from_str_radix(digits, radix).ok()?;
    (!digits.starts_with(['-', '+'])).then(|| sign * magnitude)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn properties_are_spelled_as_in_java() {
        let good = [("0xfffff", 0xfffff), ("#10", 16), ("010", 8), ("0", 0), ("-1", -1), ("+7", 7)];
        for (text, number) in good {
            assert_eq!(decode(text), Some(number), "{text}");
        }
        for bad in ["", "0x", "09", "0x-1", "--1", "4M", "5)"] {
            assert_eq!(decode(bad), None, "{bad}");
        }
    }
}
