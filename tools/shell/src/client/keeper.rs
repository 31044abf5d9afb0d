//! The thread that connects, reconnects, and listens while no command does.
//!
//! A command locks the session and talks to the server itself. The keeper does its waiting
//! without the lock, so it never holds a command up.

use std::io;
use std::net::ToSocketAddrs;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use zabra_proto::{ConnectRequest, ConnectResponse};

use super::link::Link;
use super::login::Refusal;
use super::session::Session;
use super::{Error, Security, Settings, State};

const RETRY_PAUSE: Duration = Duration::from_millis(500);
const POISONED: &str = "a thread panicked with the session locked";

pub struct Keeper {
    shared: Mutex<Shared>,
    changed: Condvar,
    security: Security,
}

pub struct Shared {
    pub session: Session,
    /// How many times every server has been tried in vain, and what each said last.
    failed_rounds: u64,
    pub failure: String,
    /// Why the login failed, if it did.
    pub refusal: Option<Error>,
}

impl Keeper {
    pub fn start(
        session: Session,
        servers: Vec<(String, u16)>,
        settings: Settings,
        security: Security,
    ) -> Arc<Keeper> {
        let failure = "no server has answered".into();
        let shared = Mutex::new(Shared { session, failed_rounds: 0, failure, refusal: None });
        let keeper = Arc::new(Keeper { shared, changed: Condvar::new(), security });
        let handle = keeper.clone();
        std::thread::spawn(move || keeper.run(servers, settings));
        handle
    }

    pub fn lock(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().expect(POISONED)
    }

    /// Locks the session once it has a connection, has ended, or every server has been tried.
    pub fn settled(&self, patience: Duration) -> MutexGuard<'_, Shared> {
        let shared = self.lock();
        let rounds = shared.failed_rounds;
        if shared.session.state == State::Connecting {
            // Cuts short the pause between two rounds.
            self.changed.notify_all();
        }
        let trying =
            |s: &mut Shared| s.session.state == State::Connecting && s.failed_rounds == rounds;
        self.changed.wait_timeout_while(shared, patience, trying).expect(POISONED).0
    }

    /// Like [`Keeper::settled`], but for as many rounds as fit in `patience`.
    pub fn connected(&self, patience: Duration) -> MutexGuard<'_, Shared> {
        let trying = |s: &mut Shared| s.session.state == State::Connecting;
        self.changed.wait_timeout_while(self.lock(), patience, trying).expect(POISONED).0
    }

    fn run(&self, mut servers: Vec<(String, u16)>, settings: Settings) {
        fastrand::shuffle(&mut servers);
        loop {
            let shared = self.lock();
            if !shared.session.state.is_alive() {
                return;
            }
            let waiter = shared.session.link.as_ref().map(Link::waiter);
            drop(shared);
            match waiter {
                Some(wait) => {
                    wait();
                    self.lock().session.tend();
                }
                None => self.try_each(&mut servers, settings),
            }
        }
    }

    fn try_each(&self, servers: &mut [(String, u16)], settings: Settings) {
        let patience = (settings.timeout / servers.len() as u32).max(Duration::from_millis(1));
        let mut failures = Vec::new();
        for _ in 0..servers.len() {
            // The server that was just lost comes last.
            servers.rotate_left(1);
            let (host, port) = &servers[0];
            let opened = self.dial((host, *port), settings, patience);
            let logged_in = self.security.login.is_some();
            let attach = |(link, grant)| self.lock().session.attach(link, grant, logged_in);
            match opened.and_then(attach).map_err(io::Error::downcast) {
                Ok(()) => return self.changed.notify_all(),
                Err(Ok(Refusal(reason))) => {
                    let mut shared = self.lock();
                    shared.refusal = Some(Error::Login(reason));
                    shared.session.enter(State::AuthFailed);
                    return self.changed.notify_all();
                }
                Err(Err(error)) => failures.push(format!("{host}:{port}: {error}")),
            }
        }
        let mut shared = self.lock();
        shared.failed_rounds += 1;
        shared.failure = format!("cannot connect to {}", failures.join("; "));
        self.changed.notify_all();
        drop(self.changed.wait_timeout(shared, RETRY_PAUSE));
    }

    fn dial(
        &self,
        server: (&str, u16),
        settings: Settings,
        patience: Duration,
    ) -> io::Result<(Link, ConnectResponse)> {
        let (grant, last_zxid_seen) = {
            let session = &self.lock().session;
            (session.grant, session.last_zxid)
        };
        let hello = ConnectRequest {
            last_zxid_seen,
            timeout_ms: settings.timeout.as_millis() as i32,
            session: grant.session,
            password: &grant.password,
            read_only: Some(settings.read_only),
        };
        let mut outcome = Err(io::Error::other("the name has no address"));
        for address in server.to_socket_addrs()? {
            let tls = self.security.tls.as_ref().map(|tls| tls.connect(server.0, address.ip()));
            outcome = Link::open(address, tls, hello, patience).map(|opened| (opened, address));
            if outcome.is_ok() {
                break;
            }
        }
        let ((mut link, grant), address) = outcome?;
        if let Some(login) = self.security.login.as_ref().filter(|_| grant.timeout_ms > 0) {
            login.run(&mut link, server.0, address.ip())?;
        }
        Ok((link, grant))
    }
}
