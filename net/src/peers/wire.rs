//! The bytes between members: perhaps a login, a greeting each way, and then checksummed frames.

use std::io::{self, Read, Write};

use zabra_proto::jute::{Malformed, Put, Reader};
use zabra_proto::{frame, record};
use zabra_zab::{MemberId, Message};

const MAGIC: [u8; 8] = *b"ZABRAZAB";
const LOGIN_MAGIC: [u8; 8] = *b"ZABRAKEY";
const PROTOCOL_VERSION: u32 = 1;
const GREETING_SIZE: usize = 16;
/// Far above any batch. Memory is taken only as bytes arrive.
const MAX_FRAME: usize = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Greeting {
    pub from: MemberId,
    pub to: MemberId,
    pub link: u64,
}
record!(Greeting { from, to, link });

/// What a caller begins with.
pub enum Opening {
    Greeting(Greeting),
    /// Tokens follow, each with its answer, and then the greeting.
    Login,
}

impl Opening {
    pub fn receive(stream: &mut impl Read) -> io::Result<Opening> {
        match read(stream)? {
            LOGIN_MAGIC => return Ok(Opening::Login),
            MAGIC => {}
            _ => return Err(io::Error::other("it is not a Zabra server")),
        }
        let version = u32::from_be_bytes(read(stream)?);
        if version != PROTOCOL_VERSION {
            let problem = format!("it speaks protocol version {version}, not {PROTOCOL_VERSION}");
            return Err(io::Error::other(problem));
        }
        let greeting = Reader::new(&read::<GREETING_SIZE>(stream)?).get();
        greeting.map(Opening::Greeting).map_err(io::Error::other)
    }
}

pub fn begin_login(stream: &mut impl Write) -> io::Result<()> {
    stream.write_all(&LOGIN_MAGIC)
}

pub fn send_token(stream: &mut impl Write, token: &[u8]) -> io::Result<()> {
    stream.write_all(Vec::new().put(token))
}

pub fn receive_token(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let length = u32::from_be_bytes(read(stream)?) as usize;
    if length > zabra_sasl::MAX_TOKEN {
        return Err(io::Error::other("its SASL token is too long"));
    }
    let mut token = vec![0; length];
    stream.read_exact(&mut token).map(|()| token)
}

fn read<const N: usize>(stream: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).map(|()| bytes).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset => {
            io::Error::other("it hung up during the handshake, and its own log may say why")
        }
        _ => error,
    })
}

impl Greeting {
    pub fn send(self, stream: &mut impl Write) -> io::Result<()> {
        stream.write_all(Vec::new().put(MAGIC).put(PROTOCOL_VERSION).put(self))
    }

    pub fn receive(stream: &mut impl Read) -> io::Result<Greeting> {
        match Opening::receive(stream)? {
            Opening::Greeting(greeting) => Ok(greeting),
            Opening::Login => Err(io::Error::other("it began a login out of turn")),
        }
    }

    pub fn answer(self) -> Greeting {
        Greeting { from: self.to, to: self.from, link: self.link }
    }
}

/// TCP's own checksum is too weak for what ends up in every member's log.
pub fn encode(message: Message, out: &mut Vec<u8>) {
    frame::write(out, |out| {
        let start = out.len();
        let checksum = crc32c::crc32c(&out.put(message)[start..]);
        out.put(checksum);
    });
}

/// Takes the first message off `bytes`, if all of it is there.
pub fn decode(bytes: &mut &[u8]) -> Result<Option<Message>, Malformed> {
    let Some(body) = frame::split(bytes, MAX_FRAME).or(Err(Malformed))? else { return Ok(None) };
    match body.split_last_chunk() {
        Some((message, &sum)) if crc32c::crc32c(message) == u32::from_be_bytes(sum) => {
            Reader::new(message).get().map(Some)
        }
        _ => Err(Malformed),
    }
}

#[cfg(test)]
mod tests {
    use zabra_zab::Body;

    use super::*;

    #[test]
    fn a_message_arrives_whole_or_not_at_all() {
        let (message, mut bytes) = (Message { turn: 3, body: Body::Ping { round: 9 } }, Vec::new());
        encode(message.clone(), &mut bytes);
        assert_eq!(decode(&mut &bytes[..]), Ok(Some(message)));
        assert_eq!(decode(&mut &bytes[..bytes.len() - 1]), Ok(None));
        for bit in 0..8 * bytes.len() {
            let mut damaged = bytes.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(!matches!(decode(&mut &damaged[..]), Ok(Some(_))), "bit {bit}");
        }
    }
}
