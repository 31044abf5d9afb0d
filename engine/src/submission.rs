//! A client's write on its way from a connection core to the leader.

use zabra_proto::jute::{Malformed, Reader};
use zabra_proto::{OpCode, Password, SessionId, record, tagged_record};

use crate::txn::Lane;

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
}
tagged_record!(Command<'a> {
    1 => Open { timeout_ms, password },
    2 => Resume { timeout_ms, password },
    3 => Write { generation, xid, credentials, opcode, body },
});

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
}

/// The submissions in `bytes`. It ends after the first error.
#[inline]
pub fn split(bytes: &[u8]) -> impl Iterator<Item = Result<Submission<'_>, Malformed>> + Clone {
    let mut reader = Reader::new(bytes);
    std::iter::from_fn(move || {
        (!reader.rest().is_empty()).then(|| reader.get().inspect_err(|_| reader = Reader::new(&[])))
    })
}
