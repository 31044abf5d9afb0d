//! From a connection's first frame to its session, and the end of a local one.

use std::sync::{Arc, Mutex, MutexGuard};

use zabra_proto::jute::{Put, Reader};
use zabra_proto::{ConnectRequest, ConnectResponse, SessionId};

use super::connection::{Connection, Pending, Phase};
use super::core::Core;
use super::local::{Claim, LocalSessions, Tenure};
use super::throttle::{Throttle, ThrottleRules};
use crate::Time;
use crate::state::Session;
use crate::submission::Command;

/// What the cores of a server decide together. Only handshakes and closes lock it.
#[derive(Clone, Default)]
pub struct Lobby(Arc<Mutex<Shared>>);

#[derive(Default)]
pub(super) struct Shared {
    pub sessions: LocalSessions,
    pub throttle: Option<Throttle>,
}

impl Lobby {
    pub fn new(throttle: Option<ThrottleRules>) -> Lobby {
        let shared = Shared { throttle: throttle.map(Throttle::new), ..Shared::default() };
        Lobby(Arc::new(Mutex::new(shared)))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().expect("a panic ends the process")
    }
}

/// A local session that its connection is done with.
pub(super) struct Leaving {
    /// The number of the core's submissions that must be answered first.
    after: u64,
    session: SessionId,
    expires_at: Time,
}

impl Core {
    /// Returns false if the frame is to be offered again later.
    pub fn greet(&mut self, connection: &mut Connection, body: &[u8]) -> bool {
        let Ok(request) = Reader::new(body).get::<ConnectRequest>() else {
            self.abandon(connection, format_args!("its first frame is not a handshake"));
            return true;
        };
        let is_admitted = std::mem::replace(&mut connection.is_admitted, true);
        if !is_admitted && let Err(reason) = self.admit(&request) {
            self.stats.counts.handshakes_refused += 1;
            self.abandon(connection, format_args!("{reason}"));
            return true;
        }
        let claim = match self.settings.local_sessions {
            Some(_) if request.session != SessionId::NONE => {
                let sessions = &mut self.settings.lobby.lock().sessions;
                sessions.claim(request.session, request.password, self.now)
            }
            _ => Claim::Unknown,
        };
        let millis = |timeout: Time| i32::try_from(timeout.as_millis()).unwrap_or(i32::MAX);
        let (min, max) =
            (millis(self.settings.min_session_timeout), millis(self.settings.max_session_timeout));
        let timeout_ms = request.timeout_ms.max(min).min(max);
        let is_new = request.session == SessionId::NONE;
        let session = |id, password| Session { id, timeout_ms, password, generation: 0 };
        match (claim, self.settings.local_sessions) {
            (Claim::Later, _) => return false,
            (Claim::Granted(tenure), _) => {
                let password = request.password.try_into().expect("it matched the session's");
                self.seat(connection, session(request.session, password), tenure, &request);
            }
            (_, Some(rules)) if is_new => {
                let session = session(rules.session_id(self.random()), (self.passwords)());
                let tenure = self.settings.lobby.lock().sessions.open(session, self.now);
                self.seat(connection, session, tenure, &request);
            }
            _ if self.is_read_only => {
                self.abandon(connection, format_args!("a read-only server has no global sessions"))
            }
            _ => self.ask_leader(connection, timeout_ms, &request),
        }
        true
    }

    /// A refusal is no verdict on the session, so the client tries another server.
    fn admit(&mut self, request: &ConnectRequest) -> Result<(), String> {
        self.stats.counts.handshakes += 1;
        self.stats.counts.resumes += u64::from(request.session != SessionId::NONE);
        let (seen, ours) = (request.last_zxid_seen, self.reader.cursor());
        if !self.takes_tokens(request) {
            Err("clients connect too fast (connection_throttle_tokens)".into())
        } else if self.is_read_only && request.read_only != Some(true) {
            Err("this server is read-only, and the client does not allow that".into())
        } else if seen.0 as i64 > ours.0 as i64 {
            Err(format!("it has seen {seen}, and this server is at {ours}"))
        } else {
            Ok(())
        }
    }

    fn takes_tokens(&mut self, request: &ConnectRequest) -> bool {
        let lobby = self.settings.lobby.clone();
        let Some(throttle) = &mut lobby.lock().throttle else { return true };
        let weight = match (request.session, self.settings.local_sessions) {
            (SessionId::NONE, None) => throttle.rules.global_weight,
            (SessionId::NONE, Some(_)) => throttle.rules.local_weight,
            _ => throttle.rules.renew_weight,
        };
        throttle.admits(weight, self.now, self.random() as f64 / u64::MAX as f64)
    }

    fn random(&mut self) -> u64 {
        u128::from_le_bytes((self.passwords)()) as u64
    }

    fn ask_leader(
        &mut self,
        connection: &mut Connection,
        timeout_ms: i32,
        request: &ConnectRequest,
    ) {
        let command = match request.session {
            SessionId::NONE => Command::Open { timeout_ms, password: (self.passwords)() },
            _ => Command::Resume { timeout_ms, password: request.password },
        };
        (connection.phase, connection.session.timeout_ms, connection.vouched_at) =
            (Phase::Opening, timeout_ms, self.now);
        let pending = Pending::Handshake { read_only: request.read_only };
        self.submit(connection, request.session, command, pending);
    }

    fn seat(
        &mut self,
        connection: &mut Connection,
        session: Session,
        tenure: Tenure,
        request: &ConnectRequest,
    ) {
        (connection.tenure, connection.vouched_at) = (Some(tenure), self.now);
        self.finish_handshake(connection, Some(session), request.read_only);
    }

    pub fn finish_handshake(
        &mut self,
        connection: &mut Connection,
        session: Option<Session>,
        read_only: Option<bool>,
    ) {
        let read_only = read_only.map(|_| self.is_read_only);
        let mut response = ConnectResponse { read_only, ..Default::default() };
        if let Some(session) = session {
            (response.session, response.timeout_ms, response.password) =
                (session.id, session.timeout_ms, session.password);
            (connection.session, connection.phase) = (session, Phase::Open);
            self.by_session.insert(session.id, connection.id);
        }
        connection.outbox.frame(|out| _ = out.put(response));
        if session.is_none() {
            self.close(connection);
        }
    }

    /// Makes the connection's local session a global one, ahead of its next write.
    pub fn upgrade(&mut self, connection: &mut Connection) {
        let Session { id, timeout_ms, password, .. } = connection.session;
        self.submit(connection, id, Command::Upgrade { timeout_ms, password }, Pending::Upgrade);
        (connection.vouched_at, connection.has_written) = (self.now, true);
        self.leave(connection, Time::ZERO);
    }

    /// Gives up the connection's local session, if it has one.
    pub fn leave(&mut self, connection: &mut Connection, expires_at: Time) {
        if connection.tenure.take().is_some() {
            let waits_for = if connection.has_written { self.submitted.len() as u64 } else { 0 };
            let (after, session) = (self.answered + waits_for, connection.session.id);
            self.leaving.push(Leaving { after, session, expires_at });
            self.release_sessions();
        }
    }

    /// The new state may be a restored one, whose old zxids would fire none of their watches.
    pub fn end_local_sessions(&mut self) {
        self.release_sessions();
        self.settings.lobby.lock().sessions.expire(Time::MAX);
    }

    /// Without a leader no answers come, but by now the pipeline has long had the writes in order.
    pub fn release_sessions(&mut self) {
        let is_due = |one: &mut Leaving| one.after <= self.answered || self.is_read_only;
        for Leaving { session, expires_at, .. } in self.leaving.extract_if(.., is_due) {
            self.settings.lobby.lock().sessions.release(session, expires_at);
        }
    }
}
