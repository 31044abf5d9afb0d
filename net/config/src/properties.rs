//! From the bytes of a Java properties file to its keys and values.

use std::borrow::Cow;
use std::collections::BTreeMap;

use encoding_rs::{Encoding, UTF_8};
use java_properties::{LineContent, PropertiesError, PropertiesIter};

/// Of two entries with one key, the later wins.
pub fn parse(bytes: &[u8]) -> Result<BTreeMap<String, String>, PropertiesError> {
    let text = with_line_feeds(&decode(bytes)) + "\n";
    let is_comment = |number: usize| {
        text.lines().nth(number - 1).is_some_and(|line| line.trim_start().starts_with(['#', '!']))
    };
    // Java's idea of white space.
    let trim = |text: &str| text.trim_matches(|c| c <= ' ').to_owned();
    let mut values = BTreeMap::new();
    for line in PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8) {
        match line.map(|line| line.consume_content()) {
            Ok(LineContent::KVPair(key, value)) => _ = values.insert(trim(&key), trim(&value)),
            Ok(LineContent::Comment(_)) => {}
            // The library decodes escapes in comments too, where Java allows any text.
            Err(error) if error.line_number().is_some_and(is_comment) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(values)
}

pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    match Encoding::for_bom(bytes) {
        Some((encoding, _)) => encoding.decode(bytes).0,
        None => encoding_rs::mem::decode_latin1(bytes),
    }
}

/// Each comment, blank line, and setting with the lines that continue it.
pub fn entries(text: &str) -> Vec<String> {
    let mut entries: Vec<String> = Vec::new();
    for line in with_line_feeds(text).split_inclusive('\n') {
        match entries.last_mut().filter(|entry| is_continued(entry)) {
            Some(entry) => *entry += line,
            None => entries.push(line.into()),
        }
    }
    entries
}

fn is_continued(entry: &str) -> bool {
    let entry = entry.strip_suffix('\n').unwrap_or(entry);
    let is_comment = entry.trim_start().starts_with(['#', '!']);
    !is_comment && (entry.len() - entry.trim_end_matches('\\').len()) % 2 == 1
}

fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Whether `value` was most likely written in UTF-8, and so reads otherwise than it looks.
pub fn is_garbled(value: &str) -> bool {
    let bytes: Option<Vec<u8>> = value.chars().map(|c| u8::try_from(c).ok()).collect();
    !value.is_ascii() && bytes.is_some_and(|bytes| str::from_utf8(&bytes).is_ok())
}

/// What to say of a value that is written as other formats would have it.
pub fn foreign_habit(value: &str) -> Option<&'static str> {
    if value.contains(" #") || value.contains("\t#") {
        return Some("a comment needs a line of its own");
    }
    let is_quoted =
        ['"', '\''].iter().any(|&mark| value.starts_with(mark) && value.ends_with(mark));
    is_quoted.then_some("leave out the quotes")
}
