//! How a command fails: a message for stderr and an exit status.

use crate::client;

pub type Outcome = Result<(), Failure>;

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub message: String,
    pub status: u8,
    /// zkCli dies of some mistakes, so a script never gets to the commands after them.
    pub ends_script: bool,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Failure {
        Failure { message: message.into(), status: 1, ends_script: false }
    }

    pub fn fatal(message: impl Into<String>) -> Failure {
        Failure { ends_script: true, ..Failure::new(message) }
    }
}

/// zkCli has words of its own for the common refusals, and scripts look for them.
impl From<client::Error> for Failure {
    fn from(error: client::Error) -> Failure {
        let client::Error::Refused { code, path } = &error else {
            return Failure::new(error.to_string());
        };
        let path = if path.is_empty() { "null" } else { path };
        Failure::new(match code {
            -8 => format!("Arguments are not valid : {path}"),
            -13 => "No quorum of new config is connected and up-to-date with the leader of last \
                    commmitted config - try invoking reconfiguration after new servers are \
                    connected and synced"
                .into(),
            -14 => "Another reconfiguration is in progress -- concurrent reconfigs not \
                    supported (yet)"
                .into(),
            -101 => format!("Node does not exist: {path}"),
            -102 => format!("Insufficient permission : {path}"),
            -103 => format!("version No is not valid : {path}"),
            -108 => format!("Ephemerals cannot have children: {path}"),
            -110 => format!("Node already exists: {path}"),
            -111 => format!("Node not empty: {path}"),
            -114 => format!("Acl is not valid : {path}"),
            -119 => format!("Not a read-only call: {path}"),
            -125 => format!("Quota has exceeded : {path}"),
            _ => error.to_string(),
        })
    }
}
