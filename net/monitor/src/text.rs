//! Clients' text and numbers, made fit for a line of output.

use std::fmt::{self, Display, Write};

use zabra_engine::front::Spread;

/// Escapes whatever could end a line or a field, or steer a terminal.
pub fn one_line(text: &str) -> impl Display {
    fmt::from_fn(move |f| {
        text.chars().try_for_each(|c| match c {
            '\\' | '\u{2028}' | '\u{2029}' => c.escape_default().fmt(f),
            _ if c.is_control() => c.escape_default().fmt(f),
            _ => f.write_char(c),
        })
    })
}

/// Only what collectors accept in a key. Other bytes are spelled in hex, as `.20` for a blank.
pub fn one_word(text: &str) -> impl Display {
    fmt::from_fn(move |f| {
        text.bytes().try_for_each(|byte| match byte {
            b'_' | b'-' | b'.' => f.write_char(byte.into()),
            _ if byte.is_ascii_alphanumeric() => f.write_char(byte.into()),
            _ => write!(f, ".{byte:02x}"),
        })
    })
}

/// For the value of an HTML attribute, in double quotes.
pub fn attribute(text: &str) -> String {
    text.replace('&', "&amp;").replace('"', "&quot;").replace('<', "&lt;")
}

pub fn endpoint(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// How many of the measured unit make one of the shown.
pub const AS_MEASURED: u64 = 1;
pub const MICROS_AS_MILLIS: u64 = 1000;

/// As ZooKeeper gives them: only the average has a fraction, of four digits.
pub fn min_average_max(spread: Spread, unit: u64) -> (u64, f64, u64) {
    let average = spread.total as f64 / (spread.count.max(1) * unit) as f64;
    (spread.min.min(spread.max) / unit, (average * 1e4).round() / 1e4, spread.max / unit)
}

/// -1 stands for none yet.
pub fn last_min_max(sizes: Spread) -> [i64; 3] {
    [sizes.last, sizes.min, sizes.max].map(|size| if sizes.count > 0 { size as i64 } else { -1 })
}
