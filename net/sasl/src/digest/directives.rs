//! The `key=value,key="value"` lists that DIGEST-MD5's tokens consist of.

use std::collections::HashMap;

use crate::LoginError::{self, Malformed};

/// RFC 2831's limit.
const MAX_LENGTH: usize = 4096;

pub struct Directives(HashMap<String, String>);

impl Directives {
    pub fn parse(token: &[u8]) -> Result<Directives, LoginError> {
        if token.len() > MAX_LENGTH {
            return Err(Malformed("it is too long for DIGEST-MD5"));
        }
        // A client that does not announce UTF-8 writes Latin-1.
        let text = String::from_utf8(token.into())
            .unwrap_or_else(|_| token.iter().copied().map(char::from).collect());
        let mut directives = HashMap::new();
        let mut rest = text.as_str();
        loop {
            rest = rest.trim_start_matches(|c: char| c == ',' || c.is_ascii_whitespace());
            if rest.is_empty() {
                return Ok(Directives(directives));
            }
            let (key, after) = rest.split_once('=').ok_or(Malformed("a directive has no value"))?;
            let value;
            (value, rest) = split_value(after.trim_ascii_start())?;
            if directives.insert(key.trim_ascii().to_ascii_lowercase(), value).is_some() {
                return Err(Malformed("a directive is repeated"));
            }
        }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn require(&self, key: &str) -> Result<&str, LoginError> {
        self.get(key).ok_or(Malformed("a directive is missing"))
    }
}

fn split_value(text: &str) -> Result<(String, &str), LoginError> {
    let Some(quoted) = text.strip_prefix('"') else {
        let (value, rest) = text.split_once(',').unwrap_or((text, ""));
        return Ok((value.trim_ascii().into(), rest));
    };
    let mut value = String::new();
    let mut chars = quoted.chars();
    while let Some(c) = chars.next() {
        match c {
            '"' => return Ok((value, chars.as_str())),
            '\\' => value.extend(chars.next()),
            _ => value.push(c),
        }
    }
    Err(Malformed("a quote is not closed"))
}

pub fn quote(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
}
