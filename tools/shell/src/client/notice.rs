//! What a session tells its user, in the words of ZooKeeper's Java client.

use std::fmt;

use zabra_proto::Zxid;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Connecting,
    Connected,
    ReadOnly,
    AuthFailed,
    Expired,
    Closed,
}

impl State {
    pub(super) fn name(self) -> &'static str {
        match self {
            State::Connecting => "Disconnected",
            State::Connected => "SyncConnected",
            State::ReadOnly => "ConnectedReadOnly",
            State::AuthFailed => "AuthFailed",
            State::Expired => "Expired",
            State::Closed => "Closed",
        }
    }

    pub fn is_alive(self) -> bool {
        matches!(self, State::Connecting | State::Connected | State::ReadOnly)
    }
}

/// A watch event, or a change in the session's state.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub(super) state: &'static str,
    pub(super) kind: &'static str,
    pub(super) path: Option<String>,
    pub(super) zxid: Zxid,
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.state;
        let (kind, path, zxid) = (self.kind, self.path.as_deref().unwrap_or("null"), self.zxid.0);
        write!(f, "WatchedEvent state:{state} type:{kind} path:{path} zxid: {}", zxid as i64)
    }
}

/// Called with the session locked, so it must not block.
pub type Listener = Box<dyn Fn(Notice) + Send>;
