//! A plain blocking client, for all that happens around the load itself.

use std::io::{self, Read as _};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use zabra_proto::jute::{List, Put, Reader};
use zabra_proto::{
    ConnectRequest, ConnectResponse, CreateMode, ErrorCode, Multi, MultiHeader, Op, Read,
    ReplyHeader, Request, SessionId, Write, Zxid, frame, xid,
};

use crate::host::{Host, Line};

pub const SESSION_TIMEOUT: Duration = Duration::from_secs(40);
/// A listing of millions of children is one frame.
pub const MAX_FRAME: usize = 1 << 30;
/// Requests in flight in [`Client::apply`].
const WINDOW: i32 = 64;

/// A failure of the connection is an [`io::Error`]; any other error is the server's doing.
pub struct Client {
    host: Host,
    pub line: Line,
    session: ConnectResponse,
    last_zxid: Zxid,
    sent: i32,
    answered: i32,
    /// Watch events that nobody has waited for yet.
    events: usize,
    frame: Vec<u8>,
}

impl Client {
    pub fn connect(host: Host) -> Result<Client> {
        Client::connect_within(host, SESSION_TIMEOUT)
    }

    /// Gives up if the handshake is not answered within `patience`.
    pub fn connect_within(host: Host, patience: Duration) -> Result<Client> {
        Client::open_new(host, SESSION_TIMEOUT, patience)
    }

    /// Asks for another session timeout than the usual.
    pub fn connect_for(host: Host, timeout: Duration) -> Result<Client> {
        Client::open_new(host, timeout, SESSION_TIMEOUT)
    }

    fn open_new(host: Host, timeout: Duration, patience: Duration) -> Result<Client> {
        Client::open(host, new_session(timeout), Zxid::ZERO, patience)
            .with_context(|| format!("cannot open a session at {host}"))
    }

    /// Continues the session on a new connection.
    pub fn resume(&mut self) -> Result<()> {
        *self = Client::open(self.host, self.session, self.last_zxid, SESSION_TIMEOUT)?;
        Ok(())
    }

    fn open(
        host: Host,
        session: ConnectResponse,
        last_zxid: Zxid,
        patience: Duration,
    ) -> Result<Client> {
        let mut client = Client::ask_for(host, session, last_zxid, patience)?;
        client.await_session()?;
        client.line.socket.set_read_timeout(Some(SESSION_TIMEOUT))?;
        Ok(client)
    }

    /// Asks for a new session. The next call must be [`Client::await_session`].
    pub fn greet(host: Host) -> Result<Client> {
        Client::ask_for(host, new_session(SESSION_TIMEOUT), Zxid::ZERO, SESSION_TIMEOUT)
    }

    fn ask_for(
        host: Host,
        session: ConnectResponse,
        last_zxid: Zxid,
        patience: Duration,
    ) -> Result<Client> {
        let (line, frame) = (host.dial(patience)?, Vec::new());
        let mut client =
            Client { host, line, session, last_zxid, sent: 0, answered: 0, events: 0, frame };
        let request = ConnectRequest {
            last_zxid_seen: last_zxid,
            timeout_ms: session.timeout_ms,
            session: session.session,
            password: &session.password,
            read_only: Some(false),
        };
        frame::write(&mut client.frame, |out| _ = out.put(request));
        client.line.send(&client.frame)?;
        Ok(client)
    }

    pub fn await_session(&mut self) -> Result<()> {
        self.read_frame()?;
        self.session = Reader::new(&self.frame).get()?;
        ensure!(self.session.session != SessionId::NONE, "the session has expired");
        Ok(())
    }

    pub fn last_zxid(&self) -> Zxid {
        self.last_zxid
    }

    /// The connection, for a caller that leaves no reply unread.
    pub fn socket(&self) -> &TcpStream {
        &self.line.socket
    }

    /// Returns the body of the reply, if that reports no error.
    pub fn call(&mut self, request: Request) -> Result<Reader<'_>> {
        self.send(request)?;
        self.receive()
    }

    pub fn write(&mut self, op: Op) -> Result<Reader<'_>> {
        self.call(Request::Write(Write::One(op)))
    }

    pub fn create(&mut self, path: &str) -> Result<()> {
        let created = self.write(Op::create(path.as_bytes(), b"", CreateMode::Persistent));
        created.map(drop).with_context(|| format!("cannot create {path}"))
    }

    pub fn sync(&mut self) -> Result<()> {
        self.call(Request::Sync { path: Some(b"/") }).map(drop)
    }

    /// For a caller that has no reply or event to come.
    pub fn ping(&mut self) -> Result<()> {
        self.frame.clear();
        Request::Read(Read::Ping).encode(xid::PING, &mut self.frame);
        self.line.send(&self.frame)?;
        self.read_frame()?;
        let header: ReplyHeader = Reader::new(&self.frame).get()?;
        ensure!(header.xid == xid::PING, "reply {} came for a ping", header.xid);
        Ok(())
    }

    pub fn await_event(&mut self) -> Result<()> {
        if self.events == 0 {
            ensure!(self.read_reply()?.is_none(), "a reply came in place of an event");
        }
        self.events -= 1;
        Ok(())
    }

    pub fn close(mut self) -> Result<()> {
        self.call(Request::Write(Write::CloseSession)).map(drop)
    }

    /// Applies `op` of each item, in order, as pipelined multis of `batch` operations.
    pub fn apply<'a, T>(
        &mut self,
        items: &'a [T],
        batch: usize,
        op: impl Fn(&'a T) -> Op<'a>,
    ) -> Result<()> {
        let mut encoded = Vec::new();
        for items in items.chunks(batch) {
            self.send(Request::Write(Write::Multi(Multi::build(
                &mut encoded,
                items.iter().map(&op),
            ))))?;
            self.receive_multis_until(WINDOW)?;
        }
        self.receive_multis_until(0)
    }

    pub fn delete_all(&mut self, paths: &[String]) -> Result<()> {
        self.apply(paths, 100, |path| Op::Delete { path: path.as_bytes(), version: -1 })
    }

    /// The full paths of the children of `parent`.
    pub fn children(&mut self, parent: &str) -> Result<Vec<String>> {
        let list = Read::GetChildren { path: parent.as_bytes(), watch: false, with_stat: false };
        let names: List<&[u8]> = self.call(Request::Read(list))?.get()?;
        Ok(names.iter().map(|name| format!("{parent}/{}", String::from_utf8_lossy(name))).collect())
    }

    /// Deletes `parent` and its children, which have none of their own. Returns their number.
    pub fn delete_family(&mut self, parent: &str) -> Result<usize> {
        let children = self.children(parent)?;
        self.delete_all(&children)?;
        self.delete_all(&[parent.into()])?;
        Ok(children.len())
    }

    fn receive_multis_until(&mut self, outstanding: i32) -> Result<()> {
        while self.sent - self.answered > outstanding {
            // When a multi fails, each of its results is an error, and one of them says why.
            let mut results = self.receive()?;
            while let MultiHeader { kind: MultiHeader::ERROR, done: false, .. } = results.get()? {
                Refused::unless_zero(results.get()?)?;
            }
        }
        Ok(())
    }

    pub fn send(&mut self, request: Request) -> io::Result<()> {
        self.sent += 1;
        self.frame.clear();
        request.encode(self.sent, &mut self.frame);
        self.line.send(&self.frame)
    }

    pub fn receive(&mut self) -> Result<Reader<'_>> {
        let header = loop {
            if let Some(header) = self.read_reply()? {
                break header;
            }
        };
        self.answered += 1;
        ensure!(header.xid == self.answered, "reply {} came before {}", header.xid, self.answered);
        Refused::unless_zero(header.err)?;
        self.last_zxid = header.zxid;
        Ok(Reader::new(&self.frame[ReplyHeader::SIZE..]))
    }

    /// `None` if the next frame is a watch event.
    fn read_reply(&mut self) -> Result<Option<ReplyHeader>> {
        self.read_frame()?;
        let header: ReplyHeader = Reader::new(&self.frame).get()?;
        self.events += usize::from(header.xid == xid::EVENT);
        Ok(Some(header).filter(|header| header.xid != xid::EVENT))
    }

    fn read_frame(&mut self) -> Result<()> {
        let mut prefix = [0; 4];
        self.line.read_exact(&mut prefix)?;
        let size = frame::size(&prefix, MAX_FRAME)?.expect("the prefix is whole");
        self.frame.resize(size - prefix.len(), 0);
        Ok(self.line.read_exact(&mut self.frame)?)
    }
}

fn new_session(timeout: Duration) -> ConnectResponse {
    ConnectResponse { timeout_ms: timeout.as_millis() as i32, ..Default::default() }
}

/// The error code in a reply.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the server answered with error {0}{name}", name = self.name())]
pub struct Refused(pub i32);

impl Refused {
    #[inline]
    pub fn unless_zero(code: i32) -> Result<(), Refused> {
        if code == 0 { Ok(()) } else { Err(Refused(code)) }
    }

    fn name(&self) -> String {
        ErrorCode::from_code(self.0).map(|code| format!(" ({code:?})")).unwrap_or_default()
    }
}

/// `None` if the connection failed, which may pass; other errors stay errors.
pub fn unless_disconnected<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is::<io::Error>() => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn an_unanswered_handshake_counts_as_a_failed_connection() {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let attempt = Client::connect_within(
            Host { address: silent.local_addr().unwrap(), tls: None },
            Duration::from_millis(1),
        );
        assert!(unless_disconnected(attempt).unwrap().is_none());
    }
}
