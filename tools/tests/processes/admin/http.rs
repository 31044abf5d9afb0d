//! Just enough of an HTTP client.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};

use serde_json::Value;

use crate::harness::*;

#[derive(Clone, Copy)]
pub struct Site(pub SocketAddr);

pub struct Answer {
    pub status: u16,
    head: String,
    pub body: Vec<u8>,
}

/// For the next start.
pub fn open_admin_port(server: &mut Server) -> Site {
    let address = server.ports.address(8);
    server.configure(&format!("admin.enableServer=true\nadmin.serverPort={}", address.port()));
    Site(address)
}

pub fn with_admin(cores: Cores, config: &str) -> (Server, Site) {
    let mut server = Server::prepare(cores, config);
    let admin = open_admin_port(&mut server);
    server.start();
    (server, admin)
}

pub fn ensemble_with_admin(config: &str) -> (Cluster, Vec<Site>) {
    let mut cluster = Cluster::prepare(Cores::OneThread, &["participant"; 3], config);
    let admins = cluster.members.iter_mut().map(open_admin_port).collect();
    cluster.start();
    (cluster, admins)
}

/// `request` is the method and the path, and `headers` are lines.
pub fn exchange(
    mut stream: impl Read + Write,
    request: &str,
    headers: &str,
    body: &[u8],
) -> io::Result<Answer> {
    let headers: String = headers.lines().map(|line| format!("{line}\r\n")).collect();
    let length = body.len();
    let head = format!("{request} HTTP/1.0\r\n{headers}Content-Length: {length}\r\n\r\n");
    stream.write_all(&[head.as_bytes(), body].concat())?;
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer)?;
    let end = answer.windows(4).position(|bytes| bytes == b"\r\n\r\n");
    let body = answer.split_off(end.ok_or(io::ErrorKind::InvalidData)? + 4);
    let head = String::from_utf8(answer).unwrap();
    Ok(Answer { status: head[9..12].parse().unwrap(), head, body })
}

impl Site {
    pub fn connect(self) -> TcpStream {
        let socket = TcpStream::connect(self.0).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket
    }

    #[track_caller]
    pub fn send(self, request: &str, headers: &str, body: &[u8]) -> Answer {
        exchange(self.connect(), request, headers, body).unwrap()
    }

    #[track_caller]
    pub fn get(self, path: &str) -> Answer {
        self.send(&format!("GET {path}"), "", b"")
    }

    #[track_caller]
    pub fn metric(self, series: &str) -> f64 {
        let (text, prefix) = (self.get("/metrics").text(), format!("{series} "));
        let value = text.lines().find_map(|line| line.strip_prefix(&prefix));
        value.unwrap_or_else(|| panic!("no {series} in:\n{text}")).parse().unwrap()
    }
}

impl Answer {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }
}
