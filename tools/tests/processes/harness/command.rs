//! Running `zabra` to its end.

use std::process::{Command, Output};

use super::{Server, assert_mentions};

pub const ZABRA: &str = env!("CARGO_BIN_EXE_zabra");

/// Exit codes of a server that refuses to start.
pub const BAD_CONFIG: i32 = 2;
pub const BAD_DATA: i32 = 3;

/// Standard output, and then standard error.
pub fn printed(output: Output) -> String {
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

/// Runs `command` beside the server's `zoo.cfg`. It must exit with `code` and print all `parts`.
#[track_caller]
pub fn expect(server: &Server, command: &str, code: i32, parts: &[&str]) -> String {
    let mut zabra = Command::new(ZABRA);
    let output = zabra.args(command.split(' ')).current_dir(server.path("")).output().unwrap();
    let (exit, text) = (output.status.code(), printed(output));
    assert_eq!(exit, Some(code), "{text}");
    assert_mentions(&text, parts);
    text
}
