//! The record layer, with no I/O.

use std::io::{BufRead, Write};

use rustls::Connection;

use crate::{Certificate, Error};

/// A connection whose handshake is over.
pub struct Session {
    pub(crate) connection: Connection,
    pub(crate) certificate: Option<Certificate>,
    /// What has been decrypted and not handed on, having come with the handshake's last bytes.
    pub(crate) unread: Vec<u8>,
    pub(crate) is_closed: bool,
}

impl Session {
    pub(crate) fn new(mut connection: Connection) -> Session {
        // Callers bound what they send, and take it out again at once.
        connection.set_buffer_limit(None);
        Session { connection, certificate: None, unread: Vec::new(), is_closed: false }
    }

    /// The other side's. A client may have none, unless `clientAuth` is `need`.
    pub fn certificate(&self) -> Option<&Certificate> {
        self.certificate.as_ref()
    }

    /// Hands on the text of every record that `wire` completes.
    ///
    /// Text may have come with the handshake, so call this once at the start with no bytes. After
    /// an error, only [`Session::close`] is of use.
    pub fn decrypt(&mut self, mut wire: &[u8], mut text: impl FnMut(&[u8])) -> Result<(), Error> {
        if !self.unread.is_empty() {
            text(&std::mem::take(&mut self.unread));
        }
        while !wire.is_empty() && !self.is_closed {
            self.connection.read_tls(&mut wire)?;
            self.is_closed = self.connection.process_new_packets()?.peer_has_closed();
            let mut reader = self.connection.reader();
            while let Ok(chunk @ [_, ..]) = reader.fill_buf() {
                let length = chunk.len();
                text(chunk);
                reader.consume(length);
            }
        }
        Ok(())
    }

    /// Whether the other side has said that it will send no more.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Appends `text` to `wire`, as records.
    pub fn encrypt(&mut self, text: &[u8], wire: &mut Vec<u8>) {
        // It fails only for a session that has failed, which `decrypt` has reported.
        _ = self.connection.writer().write_all(text);
        self.take_output(wire);
    }

    /// Replaces text by its records, which spares the caller a second buffer.
    pub fn encrypt_in_place(&mut self, bytes: &mut Vec<u8>) {
        _ = self.connection.writer().write_all(bytes);
        bytes.clear();
        self.take_output(bytes);
    }

    /// Appends the record which says that we will send no more, or why the session has failed.
    pub fn close(&mut self, wire: &mut Vec<u8>) {
        self.connection.send_close_notify();
        self.take_output(wire);
    }

    pub(crate) fn take_output(&mut self, wire: &mut Vec<u8>) {
        while self.connection.wants_write() {
            self.connection.write_tls(wire).expect("a vector takes any bytes");
        }
    }
}
