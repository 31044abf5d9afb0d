//! Sending a client's write on its way to the leader.

use std::mem::take;

use zabra_proto::{CreateMode, ErrorCode, Op, Write};

use super::connection::{Connection, Pending};
use super::core::Core;
use crate::submission::{Command, Reconfig};

impl Core {
    /// `body` is the write as the client encoded it. An error is the client's answer.
    #[inline]
    pub fn write(
        &mut self,
        connection: &mut Connection,
        xid: i32,
        write: Write,
        body: &[u8],
    ) -> Result<(), ErrorCode> {
        if self.if_large(body.len()) > 0
            && self.large_bytes + body.len() > self.settings.max_large_bytes
        {
            self.stats.counts.large_requests_rejected += 1;
            let reason = "too many large requests are outstanding (largeRequestMaxBytes)";
            self.complain(connection, format_args!("{reason}"));
            self.drain(connection);
            return Ok(());
        }
        if connection.tenure.is_some() && creates_ephemeral(write) {
            match self.settings.local_sessions {
                Some(rules) if rules.upgrades => self.upgrade(connection),
                _ => return Err(ErrorCode::EphemeralOnLocalSession),
            }
        }
        write.for_each_op(|op| self.count(op));
        let opcode = write.opcode();
        let (generation, credentials) =
            (connection.generation(), take(&mut connection.credentials));
        let command = Command::Write { generation, xid, credentials: &credentials, opcode, body };
        self.submit(connection, connection.session.id, command, Pending::Write { xid });
        connection.credentials = credentials;
        self.note_submitted(connection, Some(write));
        Ok(())
    }

    pub fn reconfigure(&mut self, connection: &mut Connection, xid: i32, request: Reconfig) {
        let (generation, credentials) = (connection.generation(), &connection.credentials.clone());
        let command = Command::Reconfig { generation, xid, credentials, request };
        self.submit(connection, connection.session.id, command, Pending::Write { xid });
        self.note_submitted(connection, None);
    }

    #[inline]
    fn note_submitted(&mut self, connection: &mut Connection, write: Option<Write>) {
        connection.has_written = true;
        if let Some(audit) = &mut self.audit {
            audit.submit(self.answered + self.submitted.len() as u64, connection, write);
        }
    }

    #[inline]
    fn count(&mut self, op: Op) {
        let data = match op {
            Op::Create(create) => create.data,
            Op::SetData { data, .. } => data,
            Op::Delete { .. } => None,
            Op::SetAcl { .. } | Op::Check { .. } => return,
        };
        let exists = |top: &[u8]| self.reader.view().node(top).is_some();
        if let Some(namespace) = self.stats.namespaces.of(op.path(), exists) {
            namespace.writes.record((op.path().len() + data.map_or(0, <[u8]>::len)) as u64);
        }
    }
}

fn creates_ephemeral(write: Write) -> bool {
    let mut is_found = false;
    write.for_each_op(|op| {
        let Op::Create(create) = op else { return };
        is_found |= CreateMode::from_flags(create.flags).is_some_and(CreateMode::is_ephemeral);
    });
    is_found
}
