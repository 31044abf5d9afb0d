//! Passwords, and keeping them out of everything that is printed.

use std::fmt;

use crate::leftovers::intended;

pub const HIDDEN: &str = "(hidden)";

/// Text that has no `Display`, and whose `Debug` hides it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Secret {
        Secret(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

/// Also covers misspelt keys, and those of other programs.
pub fn is_secret(key: &str) -> bool {
    sounds_secret(key) || intended(key).is_some_and(|meant| sounds_secret(&meant))
}

fn sounds_secret(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    let marks = ["pass", "pwd", "secret", "superdigest", "credential", "jaas.config"];
    let is_marked = marks.iter().any(|mark| key.contains(mark)) || key.ends_with("token");
    is_marked && !key.ends_with(".passwordpath")
}

pub fn shown<'a>(key: &str, value: &'a str) -> &'a str {
    if is_secret(key) { HIDDEN } else { value }
}
