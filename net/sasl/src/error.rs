use std::io;
use std::path::PathBuf;

/// Why logins cannot be offered or made at all.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error(
        "{}: cannot read this JAAS file: {error}. Check java.security.auth.login.config.",
        file.display()
    )]
    Unreadable { file: PathBuf, error: io::Error },

    /// The text found is left out, since it may be part of a password.
    #[error("{}, line {line}: expected {expected}.", file.display())]
    Syntax { file: PathBuf, line: usize, expected: &'static str },

    #[error("{}: there is no section {section}. Add it, or name another.", file.display())]
    NoSection { file: PathBuf, section: String },

    #[error("{}, section {section}: {problem}", file.display())]
    Section { file: PathBuf, section: String, problem: String },

    #[error(
        "security.auth_to_local: cannot use the rule at {rule:?}: {problem}. Write DEFAULT, or \
         RULE:[components:format](pattern)s/from/to/."
    )]
    Rule { rule: String, problem: String },

    #[error("{}: cannot use this file, which java.security.krb5.conf names: {error}.", file.display())]
    Krb5Conf { file: PathBuf, error: io::Error },
}

/// Why one login failed. Text that the other side chose is quoted and escaped.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoginError {
    #[error("a malformed token: {0}")]
    Malformed(&'static str),

    #[error("a token came after the login had ended")]
    Over,

    #[error("there is no user {0:?} in the JAAS file")]
    UnknownUser(String),

    #[error("a wrong password for {0:?}")]
    WrongPassword(String),

    #[error("the server could not prove who it is")]
    UnprovenServer,

    #[error("the name {0:?} is not of the form name[/host]@REALM")]
    BadName(String),

    #[error("{proven:?} asked to act as {claimed:?}")]
    Impersonation { proven: String, claimed: String },

    #[error("Kerberos says {0:?}")]
    Kerberos(String),

    #[error("the system gave no random numbers")]
    NoRandomness,
}
