//! An HTTP port: a thread accepts, and each connection has a thread of its own.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use zabra_config::Security;
use zabra_engine::front::Complaints;
use zabra_monitor::authorise::Caller;
use zabra_monitor::http::{self, Content, HeaderValue, Request, Response, header};
use zabra_tls::Endpoint;

use super::door::{Door, Pass};
use crate::{clock, cores, listen};

/// How long what a client still sends is read and dropped, so that no reset cuts its answer.
const LINGER: Duration = Duration::from_secs(2);
const STRICT_TRANSPORT: &str = "max-age=86400; includeSubDomains";

type Handler = dyn Fn(&Caller, &Request, &mut dyn Read) -> Response + Send + Sync;

pub struct Site {
    pub name: &'static str,
    pub listener: TcpListener,
    pub security: Security,
    /// There unless `security` is plain.
    pub tls: Option<Endpoint>,
    /// Never zero.
    pub idle_timeout: Duration,
}

impl Site {
    pub fn start(self, handler: Arc<Handler>) -> io::Result<()> {
        let (name, site, door) = (self.name, Arc::new(self), Door::default());
        cores::start_waiter(name, move || {
            let mut complaints = Complaints::default();
            for (socket, peer) in listen::connections(&site.listener) {
                let (site, handler, socket) = (site.clone(), handler.clone(), Arc::new(socket));
                let pass = door.admit(&socket).ok_or(io::Error::other("too many requests at once"));
                let started = pass.and_then(|pass| {
                    cores::start_waiter("http", move || {
                        _ = site.serve(&socket, peer.ip(), Visit { handler, pass })
                    })
                });
                if let Err(why) = started {
                    complaints.warn(clock::now(), format_args!("{name}: refused {peer}: {why}"));
                }
            }
        })
    }

    fn serve(&self, mut socket: &TcpStream, address: IpAddr, visit: Visit) -> io::Result<()> {
        socket.set_read_timeout(Some(self.idle_timeout))?;
        socket.set_write_timeout(Some(self.idle_timeout))?;
        let mut first = [0];
        socket.peek(&mut first)?;
        let is_tls = self.security == Security::Tls || zabra_tls::starts_handshake(first[0]);
        match self.tls.as_ref().filter(|_| is_tls) {
            None => {
                visit.converse(&mut socket, &Caller { address, is_secure: false, subject: None })?
            }
            Some(tls) => {
                let mut stream = tls.accept(address).complete(socket)?;
                let subject = stream.session().certificate().map(|one| one.subject().into());
                visit.converse(&mut stream, &Caller { address, is_secure: true, subject })?;
                stream.close()?;
            }
        }
        socket.shutdown(Shutdown::Write)?;
        socket.set_read_timeout(Some(LINGER))?;
        let (start, mut dropped) = (Instant::now(), [0; 16 << 10]);
        while start.elapsed() < LINGER && socket.read(&mut dropped)? > 0 {}
        Ok(())
    }
}

struct Visit {
    handler: Arc<Handler>,
    pass: Pass,
}

impl Visit {
    fn converse(&self, stream: &mut (impl Read + Write), caller: &Caller) -> io::Result<()> {
        http::converse(stream, |request, body| {
            self.pass.begin_work();
            let mut response = (self.handler)(caller, request, body);
            match response.body() {
                Content::Bytes(bytes) => self.pass.end_work(bytes.len()),
                // A backup takes long and holds no memory, so it keeps its place to the end.
                Content::Stream { .. } => {
                    let close = HeaderValue::from_static("close");
                    response.headers_mut().insert(header::CONNECTION, close);
                }
            }
            if caller.is_secure {
                let policy = HeaderValue::from_static(STRICT_TRANSPORT);
                response.headers_mut().insert(header::STRICT_TRANSPORT_SECURITY, policy);
            }
            response
        })
    }
}
