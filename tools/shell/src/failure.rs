//! How a command fails: a message for stderr and an exit status.

use zabra_proto::ErrorCode;

use crate::client;

const NO_QUORUM: &str = "No quorum of new config is connected and up-to-date with the leader of \
                         last commmitted config - try invoking reconfiguration after new servers \
                         are connected and synced";
const IN_PROGRESS: &str =
    "Another reconfiguration is in progress -- concurrent reconfigs not supported (yet)";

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
        Failure::new(match ErrorCode::from_code(*code) {
            Some(ErrorCode::BadArguments) => format!("Arguments are not valid : {path}"),
            Some(ErrorCode::NewConfigNoQuorum) => NO_QUORUM.into(),
            Some(ErrorCode::ReconfigInProgress) => IN_PROGRESS.into(),
            Some(ErrorCode::NoNode) => format!("Node does not exist: {path}"),
            Some(ErrorCode::NoAuth) => format!("Insufficient permission : {path}"),
            Some(ErrorCode::BadVersion) => format!("version No is not valid : {path}"),
            Some(ErrorCode::NoChildrenForEphemerals) => {
                format!("Ephemerals cannot have children: {path}")
            }
            Some(ErrorCode::NodeExists) => format!("Node already exists: {path}"),
            Some(ErrorCode::NotEmpty) => format!("Node not empty: {path}"),
            Some(ErrorCode::InvalidAcl) => format!("Acl is not valid : {path}"),
            Some(ErrorCode::NotReadOnly) => format!("Not a read-only call: {path}"),
            Some(ErrorCode::QuotaExceeded) => format!("Quota has exceeded : {path}"),
            _ => error.to_string(),
        })
    }
}
