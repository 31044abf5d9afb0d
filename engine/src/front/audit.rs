//! Who changed what, for the audit log. A write is recorded once its outcome is known, even if its
//! client has gone by then.

use std::collections::VecDeque;
use std::net::IpAddr;

use zabra_proto::jute::Reader;
use zabra_proto::{AclList, CreateMode, EventType, MultiHeader, Op, SessionId, Write, perms};

use super::connection::Connection;
use crate::access::{self, Credentials};
use crate::outcome::Outcome;

/// Clients choose their digest names, and each operation of a multi repeats them.
const MAX_USER_LENGTH: usize = 512;

/// One line of the log, in ZooKeeper's words. Its text is the client's, and not yet escaped.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AuditEvent {
    pub session: SessionId,
    /// `None` for what the server does by itself.
    pub user: Option<String>,
    pub ip: Option<IpAddr>,
    pub operation: &'static str,
    pub path: Option<String>,
    pub mode: Option<&'static str>,
    pub acl: Option<String>,
    pub succeeded: bool,
}

struct Submitted {
    /// Its place among the core's submissions.
    number: u64,
    author: AuditEvent,
    operations: Vec<AuditEvent>,
    is_multi: bool,
}

#[derive(Default)]
pub(super) struct Audit {
    submitted: VecDeque<Submitted>,
    pub events: Vec<AuditEvent>,
}

impl Audit {
    /// `write` is `None` for a reconfig.
    pub fn submit(&mut self, number: u64, connection: &Connection, write: Option<Write>) {
        let users = Credentials(&connection.credentials).shown().map(access::user_name);
        let users: Vec<_> = users.filter(|user| !user.is_empty()).map(text).collect();
        let author = AuditEvent {
            session: connection.session.id,
            user: Some(users.join(",").chars().take(MAX_USER_LENGTH).collect()),
            ip: Some(connection.peer.ip().to_canonical()),
            ..AuditEvent::default()
        };
        let mut operations = Vec::new();
        match write {
            Some(write) => write.for_each_op(|op| operations.extend(describe(op, &author))),
            None => {
                let path = Some("/zookeeper/config".into());
                operations.push(AuditEvent { operation: "reconfig", path, ..author.clone() });
            }
        }
        let is_multi = matches!(write, Some(Write::Multi(_)));
        self.submitted.push_back(Submitted { number, author, operations, is_multi });
    }

    /// Takes the outcome of the core's submission `number`.
    pub fn settle(&mut self, number: u64, outcome: &Outcome) {
        let Some(write) = self.submitted.pop_front_if(|write| write.number == number) else {
            return;
        };
        // The results of a failed multi are all errors.
        let has_failed = |results| {
            Reader::new(results)
                .get()
                .is_ok_and(|first: MultiHeader| first.kind == MultiHeader::ERROR && !first.done)
        };
        if write.is_multi && outcome.reply.ok().is_none_or(has_failed) {
            return self.events.push(AuditEvent { operation: "multiOperation", ..write.author });
        }
        let mut created = outcome.effects().filter(|effect| effect.event == EventType::Created);
        for mut event in write.operations {
            event.succeeded = outcome.reply.is_ok();
            // It may have gained a sequence number.
            if event.operation == "create" {
                event.path = created.next().map(|effect| text(effect.path)).or(event.path);
            }
            self.events.push(event);
        }
    }

    pub fn end_session(&mut self, session: SessionId, outcome: &Outcome) {
        let deleted = outcome.effects().filter(|effect| effect.event == EventType::Deleted);
        self.events.extend(deleted.map(|effect| AuditEvent {
            session,
            operation: "ephemeralZNodeDeletionOnSessionCloseOrExpire",
            path: Some(text(effect.path)),
            succeeded: true,
            ..AuditEvent::default()
        }));
    }

    /// Their outcomes will never come.
    pub fn forget_submitted(&mut self) {
        self.submitted.clear();
    }
}

fn describe(op: Op, author: &AuditEvent) -> Option<AuditEvent> {
    let (operation, mode, acl) = match op {
        Op::Create(create) => ("create", CreateMode::from_flags(create.flags).map(mode_name), None),
        Op::Delete { .. } => ("delete", None, None),
        Op::SetData { .. } => ("setData", None, None),
        Op::SetAcl { acl, .. } => ("setAcl", None, Some(acl_text(acl))),
        Op::Check { .. } => return None,
    };
    Some(AuditEvent { operation, path: Some(text(op.path())), mode, acl, ..author.clone() })
}

fn mode_name(mode: CreateMode) -> &'static str {
    match mode {
        CreateMode::Persistent => "persistent",
        CreateMode::Ephemeral => "ephemeral",
        CreateMode::PersistentSequential => "persistent_sequential",
        CreateMode::EphemeralSequential => "ephemeral_sequential",
        CreateMode::Container => "container",
        CreateMode::Ttl => "persistent_with_ttl",
        CreateMode::TtlSequential => "persistent_sequential_with_ttl",
    }
}

/// A digest's hash is masked, as it is for a reader without ADMIN.
fn acl_text(acl: AclList) -> String {
    use perms::*;
    const LETTERS: [(i32, char); 5] =
        [(CREATE, 'c'), (DELETE, 'd'), (READ, 'r'), (WRITE, 'w'), (ADMIN, 'a')];
    let entries = acl.iter().map(|entry| {
        let granted = LETTERS.iter().filter(|(bit, _)| entry.perms & bit != 0);
        let letters: String = granted.map(|&(_, letter)| letter).collect();
        format!("{}:{}:{letters}", text(entry.who.scheme), text(&access::masked(entry.who)))
    });
    entries.collect()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}
