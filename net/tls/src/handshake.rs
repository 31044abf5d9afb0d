//! One handshake, and the checks that end it.

use std::io::{self, Read, Write};
use std::net::IpAddr;
use std::sync::Arc;

use rustls::Connection;
use webpki::KeyUsage;

use crate::stream::READ_SIZE;
use crate::trust::Trust;
use crate::{Certificate, Endpoint, Error, Session, Stream, host};

const HANDSHAKE_RECORD: u8 = 0x16;

/// Whether a connection that opens with this byte speaks TLS. No length or word starts with it.
pub fn starts_handshake(first: u8) -> bool {
    first == HANDSHAKE_RECORD
}

pub struct Handshake {
    pub(crate) session: Session,
    pub(crate) endpoint: Endpoint,
    pub(crate) trust: Arc<Trust>,
    pub(crate) address: IpAddr,
    /// The host name that we dialled.
    pub(crate) name: Option<String>,
}

impl Handshake {
    /// Takes what has arrived, and appends what is to be sent: after an error too, to say why.
    pub fn advance(&mut self, input: &[u8], output: &mut Vec<u8>) -> Result<(), Error> {
        let mut text = Vec::new();
        let result = self.session.decrypt(input, |chunk| text.extend_from_slice(chunk));
        self.session.unread = text;
        self.session.take_output(output);
        result
    }

    /// Whether it is time for [`Handshake::finish`].
    pub fn is_done(&self) -> bool {
        !self.session.connection.is_handshaking()
    }

    /// Checks the other side's host name, and that its certificate is not revoked.
    pub fn finish(mut self) -> Result<Session, Error> {
        if !self.is_done() {
            return Err(rustls::Error::HandshakeNotComplete.into());
        }
        if let Some(chain @ [own, ..]) = self.session.connection.peer_certificates() {
            let certificate = Certificate::read(own)?;
            self.check_host(&certificate)?;
            if self.endpoint.checks_revocation() {
                let usage = match self.session.connection {
                    Connection::Client(_) => KeyUsage::server_auth(),
                    Connection::Server(_) => KeyUsage::client_auth(),
                };
                self.endpoint.lists().check(&self.trust, chain, usage, certificate.subject())?;
            }
            self.session.certificate = Some(certificate);
        }
        Ok(self.session)
    }

    /// Runs the whole handshake on a blocking socket, whose time-outs are the caller's to set.
    pub fn complete<S: Read + Write>(mut self, mut socket: S) -> io::Result<Stream<S>> {
        let (mut input, mut length) = ([0; READ_SIZE], 0);
        loop {
            let mut output = Vec::new();
            let advanced = self.advance(&input[..length], &mut output);
            let sent = socket.write_all(&output);
            advanced?;
            sent?;
            if self.is_done() {
                return Ok(Stream { session: self.finish()?, socket });
            }
            // A socket with a time-out is not read again by itself after a signal.
            length = loop {
                match socket.read(&mut input) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    read => break read?,
                }
            };
            if length == 0 {
                let reason = "the other side closed the connection during the TLS handshake";
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, reason));
            }
        }
    }

    /// The key that asks for the other side's host to be checked, if one does.
    fn host_check(&self) -> Option<&'static str> {
        let settings = self.endpoint.settings();
        match self.session.connection {
            _ if !settings.verify_server_host => None,
            Connection::Client(_) => Some("hostnameVerification"),
            Connection::Server(_) => {
                settings.verify_client_host.then_some("clientHostnameVerification")
            }
        }
    }

    fn check_host(&self, certificate: &Certificate) -> Result<(), Error> {
        let (address, settings) = (self.address, self.endpoint.settings());
        let Some(key) = self.host_check() else { return Ok(()) };
        if certificate.is_for(&address.to_string()) {
            return Ok(());
        }
        let look_up =
            || settings.allow_reverse_dns.then(|| host::canonical_host(address)).flatten();
        match self.name.clone().or_else(look_up) {
            Some(name) if certificate.is_for(&name) => Ok(()),
            name => {
                let (subject, key) =
                    (certificate.subject().into(), format!("{}{key}", settings.prefix));
                Err(Error::WrongHost { subject, name, address, key })
            }
        }
    }
}
