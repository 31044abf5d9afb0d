//! The rules for node paths.

pub const ROOT: &[u8] = b"/";

/// Whether a node may have this path.
#[inline]
pub fn is_valid(path: &[u8]) -> bool {
    let Some((b'/', rest)) = path.split_first() else { return false };
    let (mut plain, mut previous) = (true, b'/');
    for &byte in rest {
        // `.` and `/` are neighbours in ASCII, and only after a slash can either be wrong.
        plain &= (0x20..0x7f).contains(&byte) & !((previous == b'/') & (byte | 1 == b'/'));
        previous = byte;
    }
    rest.is_empty() || (plain && previous != b'/') || segments_are_valid(rest)
}

fn segments_are_valid(segments: &[u8]) -> bool {
    // ZooKeeper tests UTF-16 units, so its ban on surrogates covers everything above U+FFFF.
    let allowed = |c| !matches!(c, '\0'..='\x1f' | '\x7f'..='\u{9f}' | '\u{e000}'..='\u{f8ff}' | '\u{fff0}'..);
    str::from_utf8(segments).is_ok_and(|text| {
        text.chars().all(allowed) && text.split('/').all(|name| !matches!(name, "" | "." | ".."))
    })
}

/// The parent's path and the node's name, or `None` if there is no slash.
#[inline]
pub fn split(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let slash = path.iter().rposition(|&byte| byte == b'/')?;
    Some((if slash == 0 { ROOT } else { &path[..slash] }, &path[slash + 1..]))
}

/// The path of the child `name` of `parent`.
pub fn join(parent: &[u8], name: &[u8]) -> Vec<u8> {
    [if parent == ROOT { b"" } else { parent }, b"/", name].concat()
}

/// `path` itself, then each node above it up to the root.
pub fn lineage(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::successors(Some(path), |&path| Some(split(path).filter(|_| path != ROOT)?.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_follow_zookeepers_rules() {
        for path in ["/", "/a", "/a/b", "/.a", "/a./..b/...", "/é/\u{d7ff}", "/\u{f900}", "/ "] {
            assert!(is_valid(path.as_bytes()), "{path:?}");
        }
        for path in [
            "",
            "a",
            "/a/",
            "//",
            "/a//b",
            "/.",
            "/a/../b",
            "/\0",
            "/\x7f",
            "/\u{9f}",
            "/\u{e000}",
            "/😀",
        ] {
            assert!(!is_valid(path.as_bytes()), "{path:?}");
        }
        assert!(!is_valid(b"/\xff"));
    }

    #[test]
    fn a_lineage_ends_at_the_root() {
        assert_eq!(lineage(b"/a/b").collect::<Vec<_>>(), [&b"/a/b"[..], b"/a", b"/"]);
        assert_eq!(lineage(ROOT).count(), 1);
    }
}
