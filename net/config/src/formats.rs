//! The kinds of value that keys take.

use std::path::PathBuf;

use crate::{ClientAuth, Compression, DigestAlgorithm, Secret};

pub struct Format<T> {
    /// Completes "expected ..." in an error.
    pub expected: &'static str,
    pub parse: fn(&str) -> Option<T>,
}

pub const TEXT: Format<String> = Format { expected: "text", parse: |text| Some(text.into()) };

pub const HOST: Format<String> = Format {
    expected: "an IP address or a host name",
    parse: |text| (!text.is_empty()).then(|| text.trim_matches(['[', ']']).into()),
};

pub const DIRECTORY: Format<PathBuf> = Format {
    expected: "the path of a directory",
    parse: |text| (!text.is_empty()).then(|| text.into()),
};

pub const PORT: Format<u16> =
    Format { expected: "a port number, such as 2181", parse: |text| text.parse().ok() };

pub const INTEGER: Format<i32> =
    Format { expected: "a whole number", parse: |text| text.parse().ok() };

pub const POSITIVE: Format<u32> = Format {
    expected: "a whole number from 1 to 2147483647",
    parse: |text| positive(text.parse().ok()?),
};

/// For what ZooKeeper reads as a system property, which may be hexadecimal or octal.
pub const PROPERTY: Format<i64> = Format { expected: INTEGER.expected, parse: decode };

pub const POSITIVE_PROPERTY: Format<u32> =
    Format { expected: POSITIVE.expected, parse: |text| positive(decode(text)?) };

pub const TIMEOUT: Format<Option<u32>> = Format {
    expected: "a number of milliseconds, or -1 for the default",
    parse: |text| if text == "-1" { Some(None) } else { (POSITIVE.parse)(text).map(Some) },
};

pub const BOOLEAN: Format<bool> =
    Format { expected: "true or false", parse: |text| text.to_ascii_lowercase().parse().ok() };

pub const DIGEST: Format<String> = Format {
    expected: "USER:HASH, where HASH is the base64 of the SHA-1 of USER:PASSWORD",
    parse: |text| text.contains(':').then(|| text.into()),
};

pub const SCHEMES: Format<Vec<String>> = Format {
    expected: "one or more of digest, ip, sasl and x509, with commas between",
    parse: |text| {
        let known = |scheme: &str| matches!(scheme, "digest" | "ip" | "sasl" | "x509");
        text.split(',').map(str::trim).map(|name| known(name).then(|| name.into())).collect()
    },
};

pub const CPU: Format<usize> =
    Format { expected: "the number of one CPU", parse: |text| text.parse().ok() };

pub const CPU_LIST: Format<Vec<usize>> = Format {
    expected: "a list of CPUs, such as 3-6 or 0,1,0,1",
    parse: zabra_tuning::parse_cpu_list,
};

pub const FILE: Format<PathBuf> = Format { expected: "the path of a file", parse: DIRECTORY.parse };

pub const SECRET: Format<Secret> = Format { expected: "text", parse: |text| Some(text.into()) };

pub const LIST: Format<Vec<String>> = Format {
    expected: "names with commas between",
    parse: |text| {
        let names = text.split(',').map(str::trim).filter(|name| !name.is_empty());
        Some(names.map(Into::into).collect())
    },
};

pub const COUNT: Format<u32> =
    Format { expected: "a whole number, 0 or more", parse: |text| decode(text)?.try_into().ok() };

pub const FRACTION: Format<f64> = Format {
    expected: "a number from 0 to 1",
    parse: |text| text.parse().ok().filter(|number| (0.0..=1.0).contains(number)),
};

/// A format whose values are a few words, in any case.
macro_rules! words {
    ($constant:ident: $type:ty, $expected:literal, $($word:pat => $value:expr),*) => {
        pub const $constant: Format<$type> = Format {
            expected: $expected,
            parse: |text| match text.to_ascii_lowercase().as_str() {
                $($word => Some($value),)*
                _ => None,
            },
        };
    };
}

words!(IS_OBSERVER: bool, "participant or observer", "participant" => false, "observer" => true);

words!(COMPRESSION: Compression, "gz, snappy or nothing",
    "" => Compression::None, "gz" => Compression::Gzip, "snappy" => Compression::Snappy);

words!(HASH: DigestAlgorithm, "SHA1, SHA-256, SHA-384, SHA-512 or SHA3-256",
    "sha" | "sha1" | "sha-1" => DigestAlgorithm::Sha1,
    "sha256" | "sha-256" => DigestAlgorithm::Sha256,
    "sha384" | "sha-384" => DigestAlgorithm::Sha384,
    "sha512" | "sha-512" => DigestAlgorithm::Sha512,
    "sha3-256" => DigestAlgorithm::Sha3_256);

words!(STORE_KIND: (), "JKS, PEM or PKCS12; keytool -importkeystore converts the others",
    "jks" | "pem" | "pkcs12" => ());

words!(CLIENT_AUTH: ClientAuth, "need, want or none",
    "" | "need" => ClientAuth::Need, "want" => ClientAuth::Want, "none" => ClientAuth::None);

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
