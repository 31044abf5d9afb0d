//! A server to connect to, and a blocking connection to it, with or without TLS.

use std::fmt;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use zabra_tls::{Endpoint, Session};

const PATIENCE: Duration = Duration::from_secs(40);
const READ_SIZE: usize = 16 << 10;

#[derive(Clone, Copy)]
pub struct Host {
    pub address: SocketAddr,
    /// Made once, and kept for as long as the process runs.
    pub tls: Option<&'static Endpoint>,
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}

impl Host {
    pub fn dial(self, read_timeout: Duration) -> io::Result<Line> {
        let socket = TcpStream::connect_timeout(&self.address, Duration::from_secs(10))?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(read_timeout))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        let ip = self.address.ip();
        let shake_hands = |tls: &Endpoint| tls.connect(&ip.to_string(), ip).complete(&socket);
        let tls = self.tls.map(shake_hands).transpose()?.map(|stream| stream.into_parts().0);
        Ok(Line { socket: socket.into(), cipher: Cipher(tls), unread: Vec::new(), taken: 0 })
    }

    /// The mode that `srvr` reports, if the server is serving.
    pub fn mode(self) -> Option<String> {
        let (mut line, mut answer) = (self.dial(Duration::from_secs(5)).ok()?, String::new());
        line.send(b"srvr").ok()?;
        // A TLS server may cut the connection after its answer.
        _ = line.read_to_string(&mut answer);
        answer.lines().find_map(|line| line.strip_prefix("Mode: ")).map(String::from)
    }
}

/// Passes bytes through as they are on a plain connection.
pub struct Cipher(Option<Session>);

impl Cipher {
    #[inline]
    pub fn encrypt(&mut self, bytes: &mut Vec<u8>) {
        if let Some(session) = &mut self.0 {
            session.encrypt_in_place(bytes);
        }
    }

    #[inline]
    pub fn decrypt(
        &mut self,
        wire: &[u8],
        mut each: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let Some(session) = &mut self.0 else { return each(wire) };
        let mut result = Ok(());
        session.decrypt(wire, |text| {
            if result.is_ok() {
                result = each(text);
            }
        })?;
        result
    }
}

pub struct Line {
    /// Shared with the generator's ring, since a second descriptor would halve how many fit.
    pub socket: Arc<TcpStream>,
    pub cipher: Cipher,
    unread: Vec<u8>,
    taken: usize,
}

impl Line {
    pub fn send(&mut self, text: &[u8]) -> io::Result<()> {
        let mut wire = text.to_vec();
        self.cipher.encrypt(&mut wire);
        (&*self.socket).write_all(&wire)
    }
}

impl Read for Line {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.taken == self.unread.len() {
            let mut wire = [0; READ_SIZE];
            let length @ 1.. = (&*self.socket).read(&mut wire)? else { return Ok(0) };
            self.unread.clear();
            self.taken = 0;
            let keep = |text: &[u8]| Ok(self.unread.write_all(text)?);
            self.cipher.decrypt(&wire[..length], keep).map_err(io::Error::other)?;
        }
        let length = (&self.unread[self.taken..]).read(buffer)?;
        self.taken += length;
        Ok(length)
    }
}
