//! State that lives in the tree under keys that no client can name, since none begins with a slash.
//!
//! Kept there, it is versioned, rolled back, digested and snapshotted with no code of its own.

use zabra_proto::jute::{Put, Reader, Record};
use zabra_proto::{Password, SessionId, Zxid, path, record};

use crate::tree::{Body, Conflict, Meta, Tree, View};

/// Has a child for each session, which has a child for each of its ephemeral nodes.
pub(super) const SESSIONS: &[u8] = b"!sessions";
/// Has a child for each container and TTL node.
pub(super) const SWEPT: &[u8] = b"!swept";
/// Holds the [`History`].
pub(super) const HISTORY: &[u8] = b"!history";

/// Stands for `/` where a whole path is used as one name. Valid paths never hold it.
const SLASH: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Session {
    pub id: SessionId,
    pub timeout_ms: i32,
    pub password: Password,
    /// Raised by every resume, to fence off the connection before.
    pub generation: u32,
}
record!(Session { id, timeout_ms, password, generation });

impl Session {
    pub fn timeout(&self) -> std::time::Duration {
        std::time::Duration::from_millis(self.timeout_ms.max(0) as u64)
    }
}

/// Which ensemble the history belongs to, and how its recent epochs ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    /// Zero until the first transaction.
    pub ensemble: u64,
    /// The last zxid of each finished epoch, oldest first.
    pub epoch_ends: Vec<Zxid>,
}
record!(History { ensemble, epoch_ends });

pub(super) fn session_key(session: SessionId) -> [u8; 26] {
    let mut key = *b"!sessions/0000000000000000";
    for (place, digit) in key.iter_mut().rev().take(16).enumerate() {
        *digit = b"0123456789abcdef"[(session.0 >> (4 * place)) as usize & 15];
    }
    key
}

/// The key that lists `path` under `index`.
pub(super) fn member_key(index: &[u8], path: &[u8]) -> Vec<u8> {
    let name = path.iter().map(|&byte| if byte == b'/' { SLASH } else { byte });
    index.iter().copied().chain(*b"/").chain(name).collect()
}

/// The path that a child of an index stands for.
pub(super) fn member_path(name: &[u8]) -> Vec<u8> {
    name.iter().map(|&byte| if byte == SLASH { b'/' } else { byte }).collect()
}

impl<'a> View<'a> {
    fn decode<T: Record<'a>>(&self, key: &[u8]) -> Option<T> {
        Reader::new(self.get(key)?.data()?).get().ok()
    }

    pub fn session(&self, id: SessionId) -> Option<Session> {
        self.decode(&session_key(id))
    }

    pub fn sessions(&self) -> impl Iterator<Item = Session> {
        self.children(SESSIONS)
            .into_iter()
            .filter_map(|name| self.decode(&path::join(SESSIONS, &name)))
    }

    pub fn session_count(&self) -> usize {
        self.get(SESSIONS).map_or(0, |node| node.meta.num_children as usize)
    }

    pub fn ephemeral_count(&self, id: SessionId) -> usize {
        self.get(&session_key(id)).map_or(0, |node| node.meta.num_children as usize)
    }

    /// The paths of a session's ephemeral nodes.
    pub fn ephemerals(&self, id: SessionId) -> impl Iterator<Item = Vec<u8>> + use<> {
        self.children(&session_key(id)).into_iter().map(|name| member_path(&name))
    }

    pub fn history(&self) -> History {
        self.decode(HISTORY).unwrap_or_default()
    }
}

impl Tree {
    /// Adds a key and counts it in its parent, if it has one.
    pub(super) fn add_key(&mut self, zxid: Zxid, key: &[u8]) -> Result<(), Conflict> {
        self.insert(zxid, key, Meta::default(), Body { data: Some(Some(&[])), acl: None })?;
        self.count_in_parent(zxid, key, 1)
    }

    pub(super) fn remove_key(&mut self, zxid: Zxid, key: &[u8]) -> Result<(), Conflict> {
        self.remove(zxid, key)?;
        self.count_in_parent(zxid, key, -1)
    }

    /// Replaces a key's data, and nothing else about it.
    pub(super) fn store<'a>(
        &mut self,
        zxid: Zxid,
        key: &[u8],
        value: impl Record<'a>,
    ) -> Result<(), Conflict> {
        let mut data = Vec::new();
        data.put(value);
        self.update(zxid, key, Body { data: Some(Some(&data)), acl: None }, |_| ()).map(drop)
    }

    fn count_in_parent(&mut self, zxid: Zxid, key: &[u8], change: i32) -> Result<(), Conflict> {
        let Some((parent, _)) = path::split(key).filter(|_| key != path::ROOT) else {
            return Ok(());
        };
        self.update(zxid, parent, Body::default(), |meta| meta.num_children += change).map(drop)
    }
}
