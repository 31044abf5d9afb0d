//! One TCP connection: its handshakes, its frames and its pings.

use std::io::{self, ErrorKind, Read as _, Write as _};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use zabra_proto::jute::{Put, Reader};
use zabra_proto::{ConnectRequest, ConnectResponse, Read, Request, frame, xid};
use zabra_tls::{Handshake, Session};

/// Small, so that a port which speaks another protocol is given up on at once.
const HANDSHAKE_LIMIT: usize = 256;
/// The buffer grows only as bytes arrive, so a listing of any size can be let through.
const REPLY_LIMIT: usize = i32::MAX as usize;

pub struct Link {
    socket: Arc<TcpStream>,
    tls: Option<Session>,
    timeout: Duration,
    received: Vec<u8>,
    /// How much of `received` has been handed out as frames.
    consumed: usize,
    heard_at: Instant,
    sent_at: Instant,
}

impl Link {
    /// Connects and shakes hands. Each step may take as long as `patience`.
    pub fn open(
        server: SocketAddr,
        tls: Option<Handshake>,
        hello: ConnectRequest,
        patience: Duration,
    ) -> io::Result<(Link, ConnectResponse)> {
        let socket = Arc::new(TcpStream::connect_timeout(&server, patience)?);
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(patience))?;
        let secured = tls.map(|handshake| handshake.complete(&*socket)).transpose();
        let secured =
            secured.map_err(|e| if e.kind() == ErrorKind::WouldBlock { silence() } else { e });
        let tls = secured?.map(|stream| stream.into_parts().0);
        let (timeout, now) = (patience, Instant::now());
        let mut link = Link {
            socket,
            tls,
            timeout,
            received: vec![],
            consumed: 0,
            heard_at: now,
            sent_at: now,
        };
        let mut request = Vec::new();
        frame::write(&mut request, |out| _ = out.put(hello));
        link.send(&request)?;
        let foreign = || io::Error::other("the answer is not ZooKeeper's protocol");
        let response: ConnectResponse = loop {
            match link.take_frame(HANDSHAKE_LIMIT).map_err(|_| foreign())? {
                Some(body) => break Reader::new(&body).get().map_err(|_| foreign())?,
                None if link.fill()? => {}
                None => return Err(silence()),
            }
        };
        link.timeout = Duration::from_millis(response.timeout_ms.max(12) as u64);
        // Every wait ends often enough for pings to be on time.
        link.socket.set_read_timeout(Some(link.timeout / 12))?;
        link.socket.set_write_timeout(Some(link.timeout * 2 / 3))?;
        Ok((link, response))
    }

    pub fn send(&mut self, frames: &[u8]) -> io::Result<()> {
        self.sent_at = Instant::now();
        let Some(tls) = &mut self.tls else { return (&*self.socket).write_all(frames) };
        let mut records = Vec::new();
        tls.encrypt(frames, &mut records);
        (&*self.socket).write_all(&records)
    }

    /// The next frame that has arrived whole.
    pub fn next_frame(&mut self) -> io::Result<Option<Vec<u8>>> {
        self.take_frame(REPLY_LIMIT)
    }

    /// Waits briefly for more bytes and pings when that is due. Fails after too long a silence.
    pub fn receive(&mut self) -> io::Result<()> {
        if !self.fill()? && self.heard_at.elapsed() > self.timeout * 2 / 3 {
            return Err(silence());
        }
        if self.sent_at.elapsed() > self.timeout / 4 {
            let mut ping = Vec::new();
            Request::Read(Read::Ping).encode(xid::PING, &mut ping);
            self.send(&ping)?;
        }
        Ok(())
    }

    /// [`Link::receive`] without the wait.
    pub fn receive_now(&mut self) -> io::Result<()> {
        self.socket.set_nonblocking(true)?;
        let result = self.receive();
        self.socket.set_nonblocking(false).and(result)
    }

    /// A wait for incoming bytes that needs no access to the link, and so no lock.
    pub fn waiter(&self) -> impl FnOnce() + use<> {
        let socket = self.socket.clone();
        move || _ = socket.peek(&mut [0])
    }

    fn take_frame(&mut self, limit: usize) -> io::Result<Option<Vec<u8>>> {
        let mut rest = &self.received[self.consumed..];
        let body = frame::split(&mut rest, limit).map_err(io::Error::other)?;
        self.consumed = self.received.len() - rest.len();
        Ok(body.map(<[u8]>::to_vec))
    }

    /// Reads once, and says whether anything came.
    fn fill(&mut self) -> io::Result<bool> {
        self.received.drain(..std::mem::take(&mut self.consumed));
        let mut chunk = [0; 64 * 1024];
        loop {
            return match (&*self.socket).read(&mut chunk) {
                Ok(0) => Err(io::Error::other("the server closed the connection")),
                Ok(count) => {
                    let mut keep = |text: &[u8]| self.received.extend_from_slice(text);
                    match &mut self.tls {
                        Some(tls) => tls.decrypt(&chunk[..count], keep)?,
                        None => keep(&chunk[..count]),
                    }
                    self.heard_at = Instant::now();
                    Ok(true)
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
                Err(error) => Err(error),
            };
        }
    }
}

impl Drop for Link {
    /// Ends the wait of a [`Link::waiter`], which would otherwise keep the socket open.
    fn drop(&mut self) {
        _ = self.socket.shutdown(Shutdown::Both);
    }
}

fn silence() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "the server did not answer in time")
}
