//! Auth packets, certificates and SASL logins on a connection.
//!
//! A login's steps are worked out elsewhere, since Kerberos can block. Meanwhile the connection
//! takes no requests, so none that was sent behind a failed login ever runs.

use std::net::SocketAddr;

use zabra_proto::jute::Put;
use zabra_proto::{ErrorCode, Zxid};

use super::connection::{Connection, Phase};
use super::core::Core;
use super::{ConnectionId, Front};
use crate::auth::Proof;

/// A client's SASL token. It has no `Debug`, since that may hold a secret.
pub struct Login {
    pub connection: ConnectionId,
    pub peer: SocketAddr,
    pub token: Vec<u8>,
}

/// The answer to a [`Login`].
pub enum Verdict {
    Challenge(Vec<u8>),
    /// `token` is the mechanism's last word, if it has one.
    Accepted {
        user: String,
        token: Option<Vec<u8>>,
    },
    Refused,
}

impl Front {
    /// Gives a new connection the subject of its verified client certificate.
    pub fn identify(&mut self, id: ConnectionId, subject: &str) {
        if let Some(connection) = self.connections.get(id)
            && !self.core.settings.authority.add_subject(&mut connection.credentials, subject)
        {
            self.core.abandon(connection, format_args!("its certificate's subject is too long"));
        }
    }

    /// A step that waits for [`Front::answer_login`]. A connection has one at a time.
    pub fn next_login(&mut self) -> Option<Login> {
        self.core.logins.pop_front()
    }

    pub fn answer_login(&mut self, id: ConnectionId, verdict: Verdict) {
        let core = &mut self.core;
        let Some(connection) = self.connections.get(id) else { return };
        let Some(xid) = connection.login.take().filter(|_| connection.phase != Phase::Closed)
        else {
            return;
        };
        let authority = &core.settings.authority;
        let token = match verdict {
            Verdict::Challenge(token) => Some(token),
            Verdict::Accepted { user, token }
                if authority.add_login(&mut connection.credentials, &user) =>
            {
                token
            }
            _ if authority.enforces(b"sasl") => {
                return core.fail_login(connection, xid, ErrorCode::SessionClosedRequireAuth);
            }
            _ if authority.keeps_failed_logins => None,
            _ => return core.fail_login(connection, xid, ErrorCode::AuthFailed),
        };
        connection.outbox.reply(xid, Zxid::ZERO, |out| _ = out.put(token.as_deref()));
        core.resume(connection);
    }
}

impl Core {
    /// Answered at once, ahead of anything pending.
    pub fn authenticate(
        &mut self,
        connection: &mut Connection,
        xid: i32,
        scheme: &[u8],
        proof: &[u8],
    ) {
        let counts = &mut self.stats.counts;
        match self.settings.authority.authenticate(&mut connection.credentials, scheme, proof) {
            Proof::Accepted => {}
            Proof::RightEnsemble => counts.ensemble_auth_successes += 1,
            Proof::AnyEnsemble => counts.ensemble_auth_skips += 1,
            // With no verdict, the client tries its other addresses.
            Proof::WrongEnsemble => {
                counts.ensemble_auth_failures += 1;
                return self.abandon(connection, format_args!("it asks for another ensemble"));
            }
            Proof::Failed => {
                counts.auth_failures += 1;
                connection.outbox.error(xid, Zxid::ZERO, ErrorCode::AuthFailed);
                return self.close(connection);
            }
        }
        connection.outbox.reply(xid, Zxid::ZERO, |_| ());
    }

    pub fn log_in(&mut self, connection: &mut Connection, xid: i32, token: &[u8]) {
        if self.settings.takes_logins {
            connection.login = Some(xid);
            let (connection, peer, token) = (connection.id, connection.peer, token.into());
            self.logins.push_back(Login { connection, peer, token });
        } else {
            // As ZooKeeper does when it has no SASL configured: no token, and no identity.
            connection.outbox.reply(xid, Zxid::ZERO, |out| _ = out.put(None::<&[u8]>));
        }
    }

    fn fail_login(&mut self, connection: &mut Connection, xid: i32, error: ErrorCode) {
        self.stats.counts.auth_failures += 1;
        // Clients read a token even from a failure.
        let header = zabra_proto::ReplyHeader { xid, zxid: Zxid::ZERO, err: error as i32 };
        connection.outbox.frame(|out| _ = out.put(header).put(None::<&[u8]>));
        self.close(connection);
    }
}
