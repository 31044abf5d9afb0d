//! A connection during its handshake: blocking, perhaps encrypted, and with one deadline for all.

use std::io::ErrorKind::{Interrupted, TimedOut, WouldBlock};
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Connection;

/// A socket on which trickling bytes cannot prolong a handshake.
pub struct Timed {
    socket: Arc<TcpStream>,
    deadline: Instant,
}

impl Timed {
    pub fn new(socket: Arc<TcpStream>, limit: Duration) -> Timed {
        Timed { socket, deadline: Instant::now() + limit }
    }

    /// `None` if the other side has left without a word.
    pub fn peek(&self) -> io::Result<Option<u8>> {
        let mut first = [0];
        let length = self.in_time(|socket| socket.peek(&mut first))?;
        Ok((length > 0).then_some(first[0]))
    }

    fn in_time<T>(&self, mut call: impl FnMut(&TcpStream) -> io::Result<T>) -> io::Result<T> {
        loop {
            let left = self.deadline.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Err(io::Error::new(TimedOut, "the handshake took too long"));
            }
            self.socket.set_read_timeout(Some(left))?;
            self.socket.set_write_timeout(Some(left))?;
            match call(&self.socket) {
                Err(error) if matches!(error.kind(), WouldBlock | Interrupted) => {}
                result => return result,
            }
        }
    }
}

impl Read for Timed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.in_time(|mut socket| socket.read(buffer))
    }
}

impl Write for Timed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.in_time(|mut socket| socket.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub trait Stream: Read + Write {
    /// Ends the handshake, and with it the deadline.
    fn finish(self: Box<Self>) -> io::Result<Connection>;
}

impl Stream for Timed {
    fn finish(self: Box<Self>) -> io::Result<Connection> {
        self.socket.set_read_timeout(None)?;
        self.socket.set_write_timeout(None)?;
        // A copy, so that whoever ends stale handshakes through the `Arc` cannot reach it.
        Ok(Connection { socket: self.socket.try_clone()?, tls: None })
    }
}

impl Stream for zabra_tls::Stream<Timed> {
    fn finish(self: Box<Self>) -> io::Result<Connection> {
        let (session, socket) = self.into_parts();
        Ok(Connection { tls: Some(session.into()), ..Box::new(socket).finish()? })
    }
}
