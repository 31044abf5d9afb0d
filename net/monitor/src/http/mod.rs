//! HTTP/1.1 on any blocking stream. `ureq-proto` has the protocol; this moves its bytes.

#[cfg(test)]
mod tests;

use std::io::{self, Read, Write};

use ureq_proto::http::header::{CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE};
use ureq_proto::http::header::{CONNECTION, X_CONTENT_TYPE_OPTIONS};
pub use ureq_proto::http::{HeaderValue, Method, StatusCode, Uri, header};
use ureq_proto::server::state::{ProvideResponse, RecvBody};
use ureq_proto::server::{RecvRequestResult, Reply, SendResponseResult};

/// The request line and headers together. It is also the size of each read and write.
const MAX_HEAD: usize = 16 << 10;

pub type Request = ureq_proto::http::Request<()>;
pub type Response = ureq_proto::http::Response<Content>;

pub enum Content {
    Bytes(Vec<u8>),
    Stream { source: Box<dyn Read>, length: u64 },
}

pub fn respond(status: StatusCode, content_type: &'static str, content: Content) -> Response {
    let length = match &content {
        Content::Bytes(bytes) => bytes.len() as u64,
        Content::Stream { length, .. } => *length,
    };
    let response = ureq_proto::http::Response::builder()
        .status(status)
        .header(CONTENT_TYPE, content_type)
        .header(CONTENT_LENGTH, length)
        .header(CACHE_CONTROL, "no-store")
        // Answers quote clients' text, which a browser must never take for a page.
        .header(X_CONTENT_TYPE_OPTIONS, "nosniff");
    response.body(content).expect("these headers are valid")
}

pub fn line(status: StatusCode, text: &str) -> Response {
    respond(status, "text/plain; charset=utf-8", Content::Bytes(format!("{text}\n").into()))
}

/// The first value of a query parameter.
pub fn parameter(request: &Request, name: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(request.uri().query()?.as_bytes());
    pairs.find(|(key, _)| key == name).map(|(_, value)| value.into())
}

/// Answers requests until either side has had enough. `handle` may read the request's body.
pub fn converse<S: Read + Write>(
    stream: &mut S,
    mut handle: impl FnMut(&Request, &mut dyn Read) -> Response,
) -> io::Result<()> {
    let mut wire = Wire { stream, unread: Vec::new() };
    loop {
        let mut reply = Reply::new().map_err(invalid)?;
        let request = loop {
            match reply.try_request(&wire.unread) {
                Ok((used, Some(request))) => {
                    wire.unread.drain(..used);
                    break request;
                }
                Ok(_) if wire.unread.len() < MAX_HEAD => wire.fill()?,
                Ok(_) => return wire.refuse(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE),
                Err(_) => return wire.refuse(StatusCode::BAD_REQUEST),
            }
        };
        let mut body = Body { wire: &mut wire, stage: reply.proceed() };
        let mut response = handle(&request, &mut body);
        let (reply, is_whole) = body.finish()?;
        if !is_whole {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        if wire.send(reply, response)? {
            return Ok(());
        }
    }
}

fn invalid(error: ureq_proto::Error) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}

struct Wire<'a, S> {
    stream: &'a mut S,
    unread: Vec<u8>,
}

impl<S: Read + Write> Wire<'_, S> {
    fn fill(&mut self) -> io::Result<()> {
        let mut buffer = [0; MAX_HEAD];
        let room = MAX_HEAD - self.unread.len();
        match self.stream.read(&mut buffer[..room])? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => self.unread.extend(&buffer[..count]),
        }
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.write_all(bytes)?;
        self.stream.flush()
    }

    /// For what is no request, and so has no [`Reply`].
    fn refuse(&mut self, status: StatusCode) -> io::Result<()> {
        let head = format!("HTTP/1.1 {status}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
        self.write(head.as_bytes())
    }

    /// True if the connection ends with it.
    fn send(&mut self, reply: Reply<ProvideResponse>, response: Response) -> io::Result<bool> {
        let (head, content) = response.into_parts();
        let head = ureq_proto::http::Response::from_parts(head, ());
        let (mut reply, mut buffer) = (reply.provide(head).map_err(invalid)?, [0; MAX_HEAD]);
        // So that a small answer leaves in one piece.
        let mut output = io::BufWriter::with_capacity(2 * MAX_HEAD, &mut *self.stream);
        while !reply.is_finished() {
            let count = reply.write(&mut buffer).map_err(invalid)?;
            output.write_all(&buffer[..count])?;
        }
        let reply = match reply.proceed() {
            SendResponseResult::Cleanup(reply) => reply,
            SendResponseResult::SendBody(mut reply) => {
                let sent = match content {
                    Content::Bytes(bytes) => output.write_all(&bytes).map(|()| bytes.len())?,
                    Content::Stream { source, length } => {
                        io::copy(&mut source.take(length), &mut output)? as usize
                    }
                };
                reply.consume_direct_write(sent).map_err(invalid)?;
                if !reply.is_finished() {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                reply.proceed()
            }
        };
        output.flush()?;
        Ok(reply.must_close_connection())
    }
}

/// A client that asks whether to send its body is told to only when that is read.
struct Body<'a, 'b, S> {
    wire: &'a mut Wire<'b, S>,
    stage: Option<RecvRequestResult>,
}

impl<S: Read + Write> Body<'_, '_, S> {
    fn receiver(&mut self) -> io::Result<Option<(&mut Reply<RecvBody>, &[u8])>> {
        let is_asking = |stage: &mut _| matches!(stage, RecvRequestResult::Send100(_));
        if let Some(RecvRequestResult::Send100(reply)) = self.stage.take_if(is_asking) {
            let mut buffer = [0; 64];
            let (count, reply) = reply.accept(&mut buffer).map_err(invalid)?;
            self.stage = Some(RecvRequestResult::RecvBody(reply));
            self.wire.write(&buffer[..count])?;
        }
        Ok(match &mut self.stage {
            Some(RecvRequestResult::RecvBody(reply)) if !reply.is_ended() => {
                Some((reply, &self.wire.unread))
            }
            _ => None,
        })
    }

    /// Also says whether all of the body was read.
    fn finish(self) -> io::Result<(Reply<ProvideResponse>, bool)> {
        Ok(match self.stage.ok_or(io::ErrorKind::InvalidData)? {
            RecvRequestResult::ProvideResponse(reply) => (reply, true),
            RecvRequestResult::Send100(reply) => (reply.reject(), false),
            RecvRequestResult::RecvBody(reply) => {
                let is_whole = reply.is_ended();
                (reply.abandon(), is_whole)
            }
        })
    }
}

impl<S: Read + Write> Read for Body<'_, '_, S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some((reply, unread)) = self.receiver()?.filter(|_| !buffer.is_empty()) {
            let (used, count) = reply.read(unread, buffer).map_err(invalid)?;
            self.wire.unread.drain(..used);
            match (used, count) {
                (0, 0) => self.wire.fill()?,
                (_, 0) => {}
                _ => return Ok(count),
            }
        }
        Ok(0)
    }
}
