//! A session: what outlives a connection, and the exchange of requests and replies over one.

use std::io;

use zabra_proto::jute::{List, Reader};
use zabra_proto::{
    ConnectResponse, ErrorCode, Event, EventType, Read, ReplyHeader, Request, SetWatches, Zxid, xid,
};

use super::address::Chroot;
use super::link::Link;
use super::notice::{Listener, Notice, State};
use super::watches::{Kind, Selection, Watches};

/// How much is sent before replies are read. It must fit the socket's buffers: a server stops
/// reading from a client that leaves its replies unread.
const WINDOW_BYTES: usize = 32 * 1024;

/// A reply's body, or its error code.
pub type Answer<'a> = Result<Reader<'a>, i32>;

pub struct Session {
    pub state: State,
    pub link: Option<Link>,
    /// The id and password to resume with. All zeros asks for a new session.
    pub grant: ConnectResponse,
    pub last_zxid: Zxid,
    /// Schemes and secrets, which each new connection must be given again.
    pub credentials: Vec<(String, String)>,
    pub watches: Watches,
    last_xid: i32,
    chroot: Chroot,
    listener: Listener,
}

impl Session {
    pub fn new(chroot: Chroot, listener: Listener) -> Session {
        Session {
            state: State::Connecting,
            link: None,
            grant: ConnectResponse::default(),
            last_zxid: Zxid::ZERO,
            credentials: Vec::new(),
            watches: Watches::default(),
            last_xid: 0,
            chroot,
            listener,
        }
    }

    /// Moves to `state` and announces it. A session that has ended stays as it ended.
    pub fn enter(&mut self, state: State) {
        if !matches!(state, State::Connected | State::ReadOnly) {
            self.link = None;
        }
        if self.state.is_alive() && self.state != state {
            self.state = state;
            self.announce_state(state.name());
        }
    }

    fn announce_state(&self, state: &'static str) {
        (self.listener)(Notice { state, kind: "None", path: None, zxid: Zxid::NONE });
    }

    /// Carries on over a new connection.
    pub fn attach(
        &mut self,
        link: Link,
        grant: ConnectResponse,
        logged_in: bool,
    ) -> io::Result<()> {
        if grant.timeout_ms <= 0 || !self.state.is_alive() {
            self.enter(State::Expired);
            return Ok(());
        }
        self.link = Some(link);
        if grant.read_only == Some(true) {
            // The rest of the ensemble never hears of a session that such a server made up.
            self.enter(State::ReadOnly);
        } else {
            self.grant = grant;
            self.enter(State::Connected);
        }
        if logged_in {
            self.announce_state("SaslAuthenticated");
        }
        self.restore()
    }

    /// A server forgets credentials and watches with the connection.
    fn restore(&mut self) -> io::Result<()> {
        let since = self.last_zxid;
        for (scheme, secret) in self.credentials.clone() {
            let auth = Request::Auth { scheme: scheme.as_bytes(), credentials: secret.as_bytes() };
            self.exchange(&[auth], |_, _| Ok(()))?;
        }
        for batch in self.watches.batches() {
            let mut buffers: [Vec<u8>; 5] = Default::default();
            let mut kinds = batch.iter();
            let [data, exist, child, persistent, recursive] = buffers.each_mut().map(|buffer| {
                let paths = kinds.next().expect("a batch has every kind");
                List::build(buffer, paths.iter().map(Vec::as_slice))
            });
            // Servers before 3.6 know only the form without these.
            let lasting =
                Some([persistent, recursive]).filter(|lists| lists.iter().any(|l| !l.is_empty()));
            let watches = SetWatches { since, data, exist, child, lasting };
            self.exchange(&[Request::Read(Read::SetWatches(watches))], |_, _| Ok(()))?;
        }
        Ok(())
    }

    /// Sends `requests`, many at a time, and hands each answer to `take` with the request's index.
    pub fn exchange(
        &mut self,
        requests: &[Request],
        take: impl FnMut(usize, Answer) -> io::Result<()>,
    ) -> io::Result<()> {
        self.pipeline(requests, take).inspect_err(|_| self.enter(State::Connecting))
    }

    /// Between requests: takes in the events that have arrived, and keeps the connection alive.
    pub fn tend(&mut self) {
        let received = self.link().and_then(Link::receive_now);
        // With no request outstanding, a reply means that the two ends are out of step.
        if !matches!(received.and_then(|()| self.next_reply()), Ok(None)) {
            self.enter(State::Connecting);
        }
    }

    /// Drops the selected watches on `path` from the client's list, and announces it.
    pub fn forget_watches(&mut self, selection: Selection, path: &str) {
        let mut removed = Vec::new();
        for kind in self.watches.held(selection, path.as_bytes()) {
            self.watches.remove(kind, path.as_bytes());
            removed.push(match kind {
                Kind::Data | Kind::Exist => "DataWatchRemoved",
                Kind::Child => "ChildWatchRemoved",
                Kind::Persistent | Kind::Recursive => "PersistentWatchRemoved",
            });
        }
        removed.dedup();
        let state = if self.link.is_some() { State::Connected } else { State::Connecting };
        for kind in removed {
            self.announce(state, kind, path, Zxid::NONE);
        }
    }

    fn pipeline(
        &mut self,
        requests: &[Request],
        mut take: impl FnMut(usize, Answer) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut unsent = requests.iter().enumerate().peekable();
        while unsent.peek().is_some() {
            let (mut frames, mut window) = (Vec::new(), Vec::new());
            while let Some((index, request)) = unsent.next_if(|_| frames.len() < WINDOW_BYTES) {
                let xid = self.xid_for(request);
                request.encode(xid, &mut frames);
                window.push((index, xid));
            }
            self.link()?.send(&frames)?;
            for (index, xid) in window {
                let (header, frame) = self.await_reply(xid)?;
                if let Request::Read(read) = &requests[index] {
                    self.watches.answered(read, header.err);
                }
                let mut body = Reader::new(&frame);
                body.get::<ReplyHeader>().map_err(io::Error::other)?;
                take(index, if header.err == 0 { Ok(body) } else { Err(header.err) })?;
            }
        }
        // Events that came in with the last reply would wake nobody.
        match self.link.is_some().then(|| self.next_reply()).transpose()?.flatten() {
            Some(_) => Err(io::Error::other("the server sent a reply to nothing")),
            None => Ok(()),
        }
    }

    fn xid_for(&mut self, request: &Request) -> i32 {
        match request {
            Request::Auth { .. } => xid::AUTH,
            Request::Read(Read::SetWatches(_)) => xid::SET_WATCHES,
            _ => {
                self.last_xid = self.last_xid % i32::MAX + 1;
                self.last_xid
            }
        }
    }

    fn await_reply(&mut self, xid: i32) -> io::Result<(ReplyHeader, Vec<u8>)> {
        loop {
            match self.next_reply()? {
                None => self.link()?.receive()?,
                Some((header, _)) if header.xid != xid => {
                    return Err(io::Error::other("the server answered out of order"));
                }
                Some((header, frame)) => {
                    if header.zxid != Zxid::NONE {
                        self.last_zxid = self.last_zxid.max(header.zxid);
                    }
                    if xid == xid::AUTH && header.err == ErrorCode::AuthFailed as i32 {
                        self.enter(State::AuthFailed);
                    }
                    return Ok((header, frame));
                }
            }
        }
    }

    /// The next reply that has already arrived. Events on the way there are announced.
    fn next_reply(&mut self) -> io::Result<Option<(ReplyHeader, Vec<u8>)>> {
        while let Some(frame) = self.link()?.next_frame()? {
            let mut reader = Reader::new(&frame);
            let header: ReplyHeader = reader.get().map_err(io::Error::other)?;
            match header.xid {
                xid::PING => {}
                xid::EVENT => self.on_event(reader.get().map_err(io::Error::other)?, header.zxid),
                _ => return Ok(Some((header, frame))),
            }
        }
        Ok(None)
    }

    fn on_event(&mut self, event: Event, zxid: Zxid) {
        self.watches.fired(event.kind, event.path);
        let kind = match event.kind {
            EventType::Created => "NodeCreated",
            EventType::Deleted => "NodeDeleted",
            EventType::DataChanged => "NodeDataChanged",
            EventType::ChildrenChanged => "NodeChildrenChanged",
        };
        self.announce(State::Connected, kind, &String::from_utf8_lossy(event.path), zxid);
    }

    fn announce(&self, state: State, kind: &'static str, server_path: &str, zxid: Zxid) {
        let path = Some(self.chroot.to_user(server_path).into());
        (self.listener)(Notice { state: state.name(), kind, path, zxid });
    }

    fn link(&mut self) -> io::Result<&mut Link> {
        self.link.as_mut().ok_or_else(|| io::Error::other("not connected"))
    }
}
