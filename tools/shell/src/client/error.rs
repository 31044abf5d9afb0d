//! Why a request failed, in the words of ZooKeeper's Java client.

use std::fmt;

use zabra_proto::ErrorCode;

#[derive(Clone, Debug, PartialEq)]
pub enum Error {
    /// The path broke the rules, so nothing was sent.
    BadPath(String),
    /// The server said no. The code is raw, since a server may use any. The path may be empty.
    Refused { code: i32, path: String },
    /// The SASL login failed, so nothing was sent.
    Login(String),
    /// No answer came, so a write may or may not have happened.
    Lost { path: String, reason: String },
}

impl Error {
    pub fn refused(code: ErrorCode, path: &str) -> Error {
        Error::Refused { code: code as i32, path: path.into() }
    }

    pub fn is(&self, wanted: ErrorCode) -> bool {
        matches!(self, Error::Refused { code, .. } if *code == wanted as i32)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = |path: &str| if path.is_empty() { "".into() } else { format!(" for {path}") };
        match self {
            Error::BadPath(reason) => f.write_str(reason),
            Error::Login(reason) => write!(f, "KeeperErrorCode = AuthFailed ({reason})"),
            Error::Refused { code, path } => {
                write!(f, "KeeperErrorCode = {}{}", name(*code), subject(path))
            }
            Error::Lost { path, reason } => {
                write!(f, "KeeperErrorCode = ConnectionLoss{} ({reason})", subject(path))
            }
        }
    }
}

fn name(code: i32) -> String {
    let name = match code {
        -1 => "SystemError",
        -2 => "RuntimeInconsistency",
        -3 => "DataInconsistency",
        -4 => "ConnectionLoss",
        -5 => "MarshallingError",
        -6 => "Unimplemented",
        -7 => "OperationTimeout",
        -8 => "BadArguments",
        -13 => "NewConfigNoQuorum",
        -14 => "ReconfigInProgress",
        -100 => "APIError",
        -101 => "NoNode",
        -102 => "NoAuth",
        -103 => "BadVersion",
        -108 => "NoChildrenForEphemerals",
        -110 => "NodeExists",
        -111 => "Directory not empty",
        -112 => "Session expired",
        -113 => "Invalid callback",
        -114 => "InvalidACL",
        -115 => "AuthFailed",
        -118 => "Session moved",
        -119 => "Not a read-only call",
        -120 => "Ephemeral node on local session",
        -121 => "No such watcher",
        -123 => "Reconfig is disabled",
        -124 => "Session closed because client failed to authenticate",
        -125 => "Quota has exceeded",
        -127 => "Op throttled due to high load",
        _ => return format!("Unknown error {code}"),
    };
    name.into()
}
