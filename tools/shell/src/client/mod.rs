//! A small blocking ZooKeeper client.
//!
//! A shell must show what general-purpose clients hide: null data as distinct from empty, watches
//! that are removed by kind, and whatever error code the server sent.

mod address;
mod error;
mod keeper;
mod link;
mod login;
mod notice;
mod operations;
mod security;
mod session;
mod watches;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub use address::{Address, check_path};
pub use error::Error;
pub use notice::{Listener, Notice, State};
pub use operations::{AclEntry, Listing, NewNode};
pub use security::Security;
pub use watches::Selection;
use zabra_proto::jute::{Malformed, Reader};
use zabra_proto::{Request, Write};

use self::address::Chroot;
use self::keeper::Keeper;
use self::session::{Answer, Session};

pub type Result<T> = std::result::Result<T, Error>;
type Decoded<T> = std::result::Result<T, Malformed>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    /// The session timeout to ask for, and the longest wait for a connection.
    pub timeout: Duration,
    /// Whether a server that is cut off from its quorum will do.
    pub read_only: bool,
}

/// A handle on one session. Paths given and returned are inside the chroot.
#[derive(Clone)]
pub struct Client {
    keeper: Arc<Keeper>,
    chroot: Chroot,
    timeout: Duration,
    made_ephemerals: Arc<AtomicBool>,
}

impl Client {
    /// Returns at once, and connects in the background.
    pub fn start(
        address: Address,
        settings: Settings,
        security: Security,
        listener: Listener,
    ) -> Client {
        let Address { servers, chroot } = address;
        let session = Session::new(chroot.clone(), listener);
        let keeper = Keeper::start(session, servers, settings, security);
        Client { keeper, chroot, timeout: settings.timeout, made_ephemerals: Arc::default() }
    }

    pub fn state(&self) -> State {
        self.keeper.lock().session.state
    }

    /// Waits until each server has been tried once, or `patience` runs out.
    pub fn try_to_connect(&self, patience: Duration) -> Result<()> {
        connection(&self.keeper.settled(patience), "")
    }

    /// Waits for as long as the session timeout, however often the servers refuse.
    pub fn wait_for_connection(&self) -> Result<()> {
        connection(&self.keeper.connected(self.timeout), "")
    }

    /// Fails if the session has ended because its login did.
    pub fn check_login(&self) -> Result<()> {
        self.keeper.lock().refusal.clone().map_or(Ok(()), Err)
    }

    pub fn made_ephemerals(&self) -> bool {
        self.made_ephemerals.load(Ordering::Relaxed)
    }

    /// Ends the session. If no server hears of it, it expires by itself.
    pub fn close(&self) {
        let session = &mut self.keeper.lock().session;
        _ = session.exchange(&[Request::Write(Write::CloseSession)], |_, _| Ok(()));
        session.enter(State::Closed);
    }

    /// Checks a user's path, and returns the server's name for it.
    fn locate(&self, path: &str) -> Result<String> {
        check_path(path).map(|()| self.chroot.to_server(path))
    }

    /// Sends one request. `path` is only for naming in an error.
    fn call<T>(
        &self,
        path: &str,
        request: Request,
        decode: impl Fn(&mut Reader) -> Decoded<T>,
    ) -> Result<T> {
        self.call_all(&[path], &[request], decode)?.remove(0)
    }

    /// Sends one request for each of `paths`, pipelined. The outer error is a lost connection.
    fn call_all<T>(
        &self,
        paths: &[&str],
        requests: &[Request],
        decode: impl Fn(&mut Reader) -> Decoded<T>,
    ) -> Result<Vec<Result<T>>> {
        let mut shared = self.keeper.settled(self.timeout);
        connection(&shared, paths.first().unwrap_or(&""))?;
        let mut results = Vec::with_capacity(requests.len());
        let outcome = shared.session.exchange(requests, |index, answer: Answer| {
            results.push(match answer {
                Ok(mut body) => Ok(decode(&mut body).map_err(io::Error::other)?),
                Err(code) => Err(Error::Refused { code, path: paths[index].into() }),
            });
            Ok(())
        });
        match (outcome, paths.get(results.len())) {
            (Err(error), Some(&path)) => {
                Err(Error::Lost { path: path.into(), reason: error.to_string() })
            }
            _ => Ok(results),
        }
    }
}

fn connection(shared: &keeper::Shared, path: &str) -> Result<()> {
    use zabra_proto::ErrorCode::{AuthFailed, SessionExpired};
    match shared.session.state {
        State::Connected | State::ReadOnly => Ok(()),
        State::Connecting => Err(Error::Lost { path: path.into(), reason: shared.failure.clone() }),
        State::AuthFailed => {
            Err(shared.refusal.clone().unwrap_or(Error::refused(AuthFailed, path)))
        }
        State::Expired | State::Closed => Err(Error::refused(SessionExpired, path)),
    }
}
