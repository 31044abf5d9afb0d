//! Text in the shapes that zkCli prints, and text made safe for a terminal.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use zabra_proto::Stat;

pub fn stat(stat: &Stat, zone: &TimeZone) -> String {
    let date = |ms| match Timestamp::from_millisecond(ms) {
        Ok(time) => time.to_zoned(zone.clone()).strftime("%a %b %d %H:%M:%S %Z %Y").to_string(),
        Err(_) => format!("{ms} ms since 1970"),
    };
    [
        format!("cZxid = {}", stat.czxid),
        format!("ctime = {}", date(stat.ctime)),
        format!("mZxid = {}", stat.mzxid),
        format!("mtime = {}", date(stat.mtime)),
        format!("pZxid = {}", stat.pzxid),
        format!("cversion = {}", stat.cversion),
        format!("dataVersion = {}", stat.version),
        format!("aclVersion = {}", stat.aversion),
        format!("ephemeralOwner = {}", stat.ephemeral_owner),
        format!("dataLength = {}", stat.data_length),
        format!("numChildren = {}", stat.num_children),
    ]
    .join("\n")
}

pub fn list(items: &[String]) -> String {
    format!("[{}]", items.join(", "))
}

pub fn hex_dump(data: &[u8]) -> String {
    const RULE: &str =
        "+--------+-------------------------------------------------+----------------+";
    if data.is_empty() {
        return String::new();
    }
    let mut lines = vec![
        format!("         +{}+", "-".repeat(49)),
        "         |  0  1  2  3  4  5  6  7  8  9  a  b  c  d  e  f |".into(),
        RULE.into(),
    ];
    lines.extend(data.chunks(16).enumerate().map(|(row, bytes)| {
        let hex: String = bytes.iter().map(|byte| format!(" {byte:02x}")).collect();
        let shown = |&byte: &u8| if (0x20..0x7f).contains(&byte) { byte as char } else { '.' };
        let text: String = bytes.iter().map(shown).collect();
        format!("|{:08x}|{hex:48} |{text:16}|", row * 16)
    }));
    lines.push(RULE.into());
    lines.join("\n")
}

/// Whether a terminal would obey `c` rather than show it: a control character, or one that
/// reorders the text around it.
pub fn is_hazard(c: char) -> bool {
    let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders || (c.is_control() && c != '\n' && c != '\t')
}

/// Spells out each hazard, as `\x1b` or `\u{202e}`.
pub fn harmless(text: &str) -> Cow<'_, str> {
    if !text.contains(is_hazard) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            _ if !is_hazard(c) => safe.push(c),
            ..='\x7f' => safe += &format!("\\x{:02x}", c as u8),
            _ => safe.extend(c.escape_unicode()),
        }
    }
    safe.into()
}

#[cfg(test)]
mod tests {
    use zabra_proto::{SessionId, Zxid};

    use super::*;

    #[test]
    fn a_stat_has_hexadecimal_ids_and_local_dates() {
        let (czxid, ephemeral_owner) = (Zxid::new(1, 10), SessionId(u64::MAX));
        let node = Stat { czxid, ephemeral_owner, mtime: i64::MAX, ..Stat::default() };
        let text = stat(&node, &TimeZone::posix("EST5").unwrap());
        assert!(text.starts_with("cZxid = 0x10000000a\nctime = Wed Dec 31 19:00:00 EST 1969\n"));
        assert!(text.contains("\nephemeralOwner = 0xffffffffffffffff\n"));
    }

    #[test]
    fn a_hex_dump_pads_its_last_row() {
        let dump = hex_dump(b"0123456789abcdef\x1bz");
        let row = "|00000010| 1b 7a                                           |.z              |";
        assert_eq!(dump.lines().nth(4), Some(row));
    }

    #[test]
    fn control_sequences_are_spelt_out() {
        assert_eq!(harmless("a\x1b[2J\r\u{9b}\u{202e}"), r"a\x1b[2J\x0d\u{9b}\u{202e}");
        assert_eq!(harmless("é\n\t\\"), "é\n\t\\");
    }
}
