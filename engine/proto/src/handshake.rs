//! The first frame in each direction. Neither has a header.

use crate::jute::{Malformed, Put, Reader, Record};
use crate::{SessionId, Zxid};

const PROTOCOL_VERSION: i32 = 0;

pub type Password = [u8; 16];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ConnectRequest<'a> {
    pub last_zxid_seen: Zxid,
    pub timeout_ms: i32,
    /// [`SessionId::NONE`] asks for a new session.
    pub session: SessionId,
    pub password: &'a [u8],
    /// Absent from clients older than 3.4.
    pub read_only: Option<bool>,
}

impl<'a> Record<'a> for ConnectRequest<'a> {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let _protocol_version: i32 = reader.get()?;
        Ok(ConnectRequest {
            last_zxid_seen: reader.get()?,
            timeout_ms: reader.get()?,
            session: reader.get()?,
            password: reader.get_or_empty()?,
            read_only: reader.get().ok(),
        })
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.put(PROTOCOL_VERSION).put(self.last_zxid_seen).put(self.timeout_ms);
        out.put(self.session).put(self.password).extend(self.read_only.map(u8::from));
    }
}

/// The default value, all zeros, says that the session has expired.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ConnectResponse {
    pub timeout_ms: i32,
    pub session: SessionId,
    pub password: Password,
    /// Sent only to a client that sent its own.
    pub read_only: Option<bool>,
}

impl<'a> Record<'a> for ConnectResponse {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let _protocol_version: i32 = reader.get()?;
        Ok(ConnectResponse {
            timeout_ms: reader.get()?,
            session: reader.get()?,
            password: reader.get::<&[u8]>()?.try_into().map_err(|_| Malformed)?,
            read_only: reader.get().ok(),
        })
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.put(PROTOCOL_VERSION).put(self.timeout_ms).put(self.session);
        out.put(&self.password[..]).extend(self.read_only.map(u8::from));
    }
}
