//! A client's write on its way from a connection core to the leader.

use zabra_proto::jute::{Malformed, Reader};
use zabra_proto::{OpCode, Password, SessionId, record, tagged_record};

use crate::txn::Lane;

/// The generation of a local session, which the history knows nothing of. It cannot own nodes.
pub const LOCAL: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
pub struct Submission<'a> {
    pub lane: Lane,
    pub session: SessionId,
    pub command: Command<'a>,
}
record!(Submission<'a> { lane, session, command });

#[derive(Clone, Copy, Debug)]
pub enum Command<'a> {
    Open {
        timeout_ms: i32,
        password: Password,
    },
    Resume {
        timeout_ms: i32,
        password: &'a [u8],
    },
    /// `body` is as the client sent it. The connection has made sure that it decodes.
    Write {
        generation: u32,
        xid: i32,
        credentials: &'a [u8],
        opcode: OpCode,
        body: &'a [u8],
    },
    /// Opens a global session under the id of a local one. It fails if the id is taken.
    Upgrade {
        timeout_ms: i32,
        password: Password,
    },
    /// The reply is the config node's data and `Stat`.
    Reconfig {
        generation: u32,
        xid: i32,
        credentials: &'a [u8],
        request: Reconfig<'a>,
    },
}
tagged_record!(Command<'a> {
    1 => Open { timeout_ms, password },
    2 => Resume { timeout_ms, password },
    3 => Write { generation, xid, credentials, opcode, body },
    4 => Upgrade { timeout_ms, password },
    5 => Reconfig { generation, xid, credentials, request },
});

/// The fields of a client's `reconfig`.
#[derive(Clone, Copy, Debug)]
pub struct Reconfig<'a> {
    pub joining: Option<&'a [u8]>,
    pub leaving: Option<&'a [u8]>,
    /// The whole new membership. With it, the two above do not count.
    pub members: Option<&'a [u8]>,
    /// The version to change, or -1 for any.
    pub config_id: i64,
}
record!(Reconfig<'a> { joining, leaving, members, config_id });

impl<'a> Submission<'a> {
    /// The node that it would change, if there is exactly one.
    #[inline]
    pub fn path(&self) -> Option<&'a [u8]> {
        match self.command {
            Command::Write { opcode, body, .. } if opcode != OpCode::Multi => {
                Reader::new(body).get().ok()
            }
            _ => None,
        }
    }

    /// If it is a local session's, one that takes its place in the order and fails.
    pub fn void_if_local(self) -> Submission<'a> {
        match self.command {
            Command::Write { generation: LOCAL, .. }
            | Command::Reconfig { generation: LOCAL, .. }
            | Command::Upgrade { .. } => {
                let command = Command::Resume { timeout_ms: 0, password: &[] };
                Submission { session: SessionId::NONE, command, ..self }
            }
            _ => self,
        }
    }
}

/// The submissions in `bytes`. It ends after the first error.
#[inline]
pub fn split(bytes: &[u8]) -> impl Iterator<Item = Result<Submission<'_>, Malformed>> + Clone {
    let mut reader = Reader::new(bytes);
    std::iter::from_fn(move || {
        (!reader.rest().is_empty()).then(|| reader.get().inspect_err(|_| reader = Reader::new(&[])))
    })
}
