//! Asks servers about themselves with `srvr`, the one word that no whitelist can turn off.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use zabra_proto::Zxid;

/// A real answer has a few hundred bytes.
const MAX_ANSWER: u64 = 16 * 1024;

/// What a serving server says. The strings are as it sent them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    pub mode: String,
    pub zxid: Zxid,
    pub nodes: String,
    pub connections: String,
}

/// A report, or why there is none.
pub type Answer = Result<Report, String>;

/// Asks every `HOST:PORT` at once, and returns within `timeout`.
pub fn ask_all(addresses: &[String], timeout: Duration) -> Vec<Answer> {
    let deadline = Instant::now() + timeout;
    let (sender, receiver) = mpsc::channel();
    for (index, address) in addresses.iter().cloned().enumerate() {
        let sender = sender.clone();
        // Never joined, since a name look-up cannot be given a deadline.
        thread::spawn(move || _ = sender.send((index, ask(&address, timeout))));
    }
    drop(sender);

    let mut answers = vec![Err(format!("no answer within {timeout:?}")); addresses.len()];
    while let Ok((index, answer)) = receiver.recv_timeout(deadline - Instant::now()) {
        match answer {
            Ok(text) => answers[index] = parse(&text),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => answers[index] = Err(format!("unreachable: {error}")),
        }
    }
    answers
}

fn ask(address: &str, timeout: Duration) -> io::Result<String> {
    let stream = connect(address, timeout)?;
    stream.set_read_timeout(Some(timeout))?;
    ask_on(stream)
}

/// The answer as it came, on a connection that may be plain or TLS.
pub fn ask_on(mut stream: impl Read + Write) -> io::Result<String> {
    stream.write_all(b"srvr")?;
    let mut answer = Vec::new();
    stream.take(MAX_ANSWER).read_to_end(&mut answer)?;
    Ok(String::from_utf8_lossy(&answer).into_owned())
}

/// Shares the time among the name's addresses, so that a dead one does not hide the next.
fn connect(address: &str, timeout: Duration) -> io::Result<TcpStream> {
    let candidates: Vec<_> = address.to_socket_addrs()?.collect();
    let mut result = Err(io::ErrorKind::NotFound.into());
    for candidate in &candidates {
        let share = timeout / candidates.len() as u32;
        result = result.or_else(|_| TcpStream::connect_timeout(candidate, share));
    }
    result
}

fn parse(text: &str) -> Answer {
    let field = |name| text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let zxid = field("Zxid: 0x").and_then(|hex| u64::from_str_radix(hex, 16).ok());
    match (field("Mode:"), zxid, text.lines().next()) {
        (Some(mode), Some(zxid), _) => Ok(Report {
            mode: mode.into(),
            zxid: Zxid(zxid),
            nodes: field("Node count:").unwrap_or("-").into(),
            connections: field("Connections:").unwrap_or("-").into(),
        }),
        (.., Some(line)) if line.contains("not currently serving") => {
            Err("not serving: starting, catching up or without a quorum".into())
        }
        (.., Some(line)) => Err(format!("not a ZooKeeper answer: {line}")),
        (.., None) => Err("closed without an answer: not a plain client port, or full".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_read_by_its_labels() {
        let text = "Zookeeper version: 3.9.5-abc, built on 2026-01-01 00:00 UTC\n\
                    Latency min/avg/max: 0/0.0/0\nReceived: 2\nSent: 1\nConnections: 3\n\
                    Outstanding: 0\nZxid: 0x20000001f\nMode: leader\nNode count: 5\n";
        let (mode, nodes, connections) = ("leader".into(), "5".into(), "3".into());
        assert_eq!(parse(text), Ok(Report { mode, zxid: Zxid::new(2, 31), nodes, connections }));
    }

    #[test]
    fn other_answers_are_explained() {
        for (text, reason) in [
            ("This ZooKeeper instance is not currently serving requests\n", "not serving"),
            ("HTTP/1.1 400 Bad Request\r\n", "not a ZooKeeper answer: HTTP/1.1 400"),
            ("", "closed without an answer"),
        ] {
            assert!(parse(text).unwrap_err().starts_with(reason), "{text}");
        }
    }
}
