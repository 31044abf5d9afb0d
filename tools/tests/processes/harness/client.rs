//! A blocking client that pipelines, and never retries or reconnects by itself.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};

use zabra_proto::jute::{Put, Reader};
use zabra_proto::{
    ConnectRequest, ConnectResponse, ErrorCode, Event, Password, ReplyHeader, SessionId, Zxid,
    frame, xid,
};

use super::{Call, PATIENCE, Reply, exists};

/// Requests that [`Client::pipeline`] keeps in flight.
const WINDOW: usize = 64;

/// The server closed the connection. A server that merely stays silent fails the test.
#[derive(Debug, PartialEq)]
pub struct Closed;

impl From<io::Error> for Closed {
    fn from(error: io::Error) -> Closed {
        assert_ne!(error.kind(), ErrorKind::WouldBlock, "the server was silent for {PATIENCE:?}");
        Closed
    }
}

/// A connection that carries frames.
pub struct Wire(BufReader<TcpStream>);

impl Wire {
    pub fn open(address: SocketAddr) -> io::Result<Wire> {
        let socket = TcpStream::connect_timeout(&address, PATIENCE)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        Ok(Wire(BufReader::new(socket)))
    }

    pub fn socket(&self) -> &TcpStream {
        self.0.get_ref()
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Closed> {
        Ok(self.socket().write_all(bytes)?)
    }

    pub fn read_frame(&mut self) -> Result<Vec<u8>, Closed> {
        let mut length = [0; 4];
        self.0.read_exact(&mut length)?;
        let mut body = vec![0; u32::from_be_bytes(length) as usize];
        self.0.read_exact(&mut body)?;
        Ok(body)
    }

    /// Everything up to an orderly close. A reset is an error.
    pub fn read_to_end(&mut self) -> Result<Vec<u8>, Closed> {
        let mut bytes = Vec::new();
        self.0.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Whether the connection is open with nothing to read.
    pub fn is_quiet(&self) -> bool {
        self.socket().set_nonblocking(true).unwrap();
        let waiting = self.socket().peek(&mut [0]).map_err(|error| error.kind());
        self.socket().set_nonblocking(false).unwrap();
        self.0.buffer().is_empty() && waiting == Err(ErrorKind::WouldBlock)
    }

    pub fn handshake(&mut self, request: ConnectRequest) -> Result<ConnectResponse, Closed> {
        self.write(&handshake_frame(request))?;
        Ok(Reader::new(&self.read_frame()?).get().expect("a connect response"))
    }
}

pub fn handshake_frame(request: ConnectRequest) -> Vec<u8> {
    let mut bytes = Vec::new();
    frame::write(&mut bytes, |out| _ = out.put(request));
    bytes
}

/// What a client carries from one connection to the next.
#[derive(Clone, Copy, Debug)]
pub struct Session {
    pub id: SessionId,
    pub password: Password,
    pub timeout_ms: i32,
    pub last_zxid: Zxid,
}

impl Session {
    /// Not yet opened, and too long-lived to expire during a test.
    pub const NEW: Session =
        Session { id: SessionId::NONE, password: [0; 16], timeout_ms: 60_000, last_zxid: Zxid(0) };

    pub fn request(&self) -> ConnectRequest<'_> {
        ConnectRequest {
            last_zxid_seen: self.last_zxid,
            timeout_ms: self.timeout_ms,
            session: self.id,
            password: &self.password,
            read_only: Some(false),
        }
    }
}

/// Checks of every reply that it is the next one due, and that its zxid does not go back.
pub struct Client {
    pub wire: Wire,
    pub session: Session,
    unsent: Vec<u8>,
    sent: i32,
    answered: i32,
}

impl Client {
    /// Opens or resumes `session`. `None` if the server says that it has expired.
    pub fn connect(address: SocketAddr, session: Session) -> Result<Option<Client>, Closed> {
        let mut wire = Wire::open(address)?;
        let ConnectResponse { timeout_ms, session: id, password, .. } =
            wire.handshake(session.request())?;
        let session = Session { id, password, timeout_ms, ..session };
        Ok((timeout_ms > 0).then(|| Client::over(wire, session)))
    }

    /// For a wire whose handshake is done.
    pub fn over(wire: Wire, session: Session) -> Client {
        Client { wire, session, unsent: Vec::new(), sent: 0, answered: 0 }
    }

    /// Queues a request, which leaves at the next flush or wait for a reply.
    pub fn send(&mut self, call: impl Into<Call>) -> &mut Client {
        let Call(mut frame) = call.into();
        self.sent += 1;
        frame[4..8].copy_from_slice(&self.sent.to_be_bytes());
        self.unsent.extend(frame);
        self
    }

    pub fn flush(&mut self) -> Result<(), Closed> {
        self.wire.write(&std::mem::take(&mut self.unsent))
    }

    pub fn try_reply(&mut self) -> Result<Reply, Closed> {
        let mut events = Vec::new();
        loop {
            // Only before a wait, so that requests leave in batches. If the flush fails, replies
            // that came before the close are still worth reading.
            if self.wire.0.buffer().is_empty() {
                _ = self.flush();
            }
            let frame = self.wire.read_frame()?;
            let mut reader = Reader::new(&frame);
            let header: ReplyHeader = reader.get().expect("a reply header");
            if header.xid == xid::EVENT {
                let Event { kind, path } = reader.get().expect("an event");
                events.push(format!("{kind:?} {}", path.escape_ascii()));
                continue;
            }
            self.check(header);
            let error = (header.err != 0).then(|| ErrorCode::from_code(header.err).unwrap());
            return Ok(Reply { error, body: reader.rest().to_vec(), events });
        }
    }

    fn check(&mut self, header: ReplyHeader) {
        self.answered += 1;
        // The answer to a ping has a fixed xid.
        let is_in_order = [self.answered, xid::PING].contains(&header.xid);
        assert!(is_in_order, "{header:?} came in place of reply {}", self.answered);
        if header.zxid != Zxid::NONE {
            let seen = std::mem::replace(&mut self.session.last_zxid, header.zxid);
            assert!(header.zxid >= seen, "{header:?} is older than {seen}, which was seen before");
        }
    }

    #[track_caller]
    pub fn reply(&mut self) -> Reply {
        self.try_reply().expect("the connection should stay open")
    }

    #[track_caller]
    pub fn call(&mut self, call: impl Into<Call>) -> Reply {
        self.send(call).reply()
    }

    #[track_caller]
    pub fn sees(&mut self, path: &str) -> bool {
        let error = self.call(exists(path)).error;
        assert!(matches!(error, None | Some(ErrorCode::NoNode)), "{error:?}");
        error.is_none()
    }

    /// Sends `calls` without waiting, and hands each reply to `on_reply` with its call's index.
    pub fn pipeline(
        &mut self,
        calls: impl IntoIterator<Item = Call>,
        mut on_reply: impl FnMut(usize, Reply),
    ) -> Result<(), Closed> {
        let (mut calls, first) = (calls.into_iter().fuse(), self.answered);
        loop {
            let in_flight = (self.sent - self.answered) as usize;
            calls.by_ref().take(WINDOW - in_flight).for_each(|call| _ = self.send(call));
            if self.sent == self.answered {
                return Ok(());
            }
            on_reply((self.answered - first) as usize, self.try_reply()?);
        }
    }
}
