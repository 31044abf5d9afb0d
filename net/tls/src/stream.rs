//! A session on a blocking socket.

use std::io::{self, Read, Write};

use crate::Session;

pub(crate) const READ_SIZE: usize = 16 << 10;

/// Reads and writes text. A read that timed out can be tried again; a write cannot.
pub struct Stream<S> {
    pub(crate) session: Session,
    pub(crate) socket: S,
}

impl<S> Stream<S> {
    pub fn session(&self) -> &Session {
        &self.session
    }

    pub fn socket(&self) -> &S {
        &self.socket
    }

    /// For moving to a ring. What was received and not read stays in the session.
    pub fn into_parts(self) -> (Session, S) {
        (self.session, self.socket)
    }
}

impl<S: Write> Stream<S> {
    /// Says that we will send no more, so that the end cannot be taken for a cut.
    pub fn close(&mut self) -> io::Result<()> {
        let mut wire = Vec::new();
        self.session.close(&mut wire);
        self.socket.write_all(&wire)
    }
}

impl<S: Read> Read for Stream<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.session.unread.is_empty() && !self.session.is_closed() {
            let (mut wire, mut text) = ([0; READ_SIZE], Vec::new());
            let length = self.socket.read(&mut wire)?;
            if length == 0 {
                break;
            }
            self.session.decrypt(&wire[..length], |chunk| text.extend_from_slice(chunk))?;
            self.session.unread = text;
        }
        let length = self.session.unread.as_slice().read(buffer)?;
        self.session.unread.drain(..length);
        Ok(length)
    }
}

impl<S: Write> Write for Stream<S> {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        let mut wire = Vec::new();
        self.session.encrypt(text, &mut wire);
        self.socket.write_all(&wire)?;
        Ok(text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.socket.flush()
    }
}
