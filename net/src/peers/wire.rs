//! The bytes between members: a greeting each way, and then checksummed frames.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use zabra_proto::jute::{Malformed, Put, Reader};
use zabra_proto::{frame, record};
use zabra_zab::{MemberId, Message};

const MAGIC: [u8; 8] = *b"ZABRAZAB";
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

impl Greeting {
    pub fn send(self, mut stream: &TcpStream) -> io::Result<()> {
        stream.write_all(Vec::new().put(MAGIC).put(PROTOCOL_VERSION).put(self))
    }

    pub fn receive(mut stream: &TcpStream) -> io::Result<Greeting> {
        let (mut magic, mut version, mut rest) = ([0; 8], [0; 4], [0; GREETING_SIZE]);
        stream.read_exact(&mut magic)?;
        if magic != MAGIC {
            return Err(io::Error::other("it is not a Zabra server"));
        }
        stream.read_exact(&mut version)?;
        let version = u32::from_be_bytes(version);
        if version != PROTOCOL_VERSION {
            let problem = format!("it speaks protocol version {version}, not {PROTOCOL_VERSION}");
            return Err(io::Error::other(problem));
        }
        stream.read_exact(&mut rest)?;
        Reader::new(&rest).get().map_err(io::Error::other)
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
