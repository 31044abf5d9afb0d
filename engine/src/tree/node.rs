//! A node, as the overlay and the snapshot both present it.

use bytes::Bytes;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};
use zabra_proto::{SessionId, Stat, Zxid};

/// What ZooKeeper stores about a node besides its data and ACL.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize,
)]
pub struct Meta {
    pub czxid: u64,
    pub mzxid: u64,
    pub pzxid: u64,
    pub ctime: i64,
    pub mtime: i64,
    /// A [`Lifetime`], in ZooKeeper's encoding.
    pub owner: u64,
    pub version: i32,
    /// Counts the children ever created. Clients see a number derived from it.
    pub cversion: i32,
    pub aversion: i32,
    pub num_children: i32,
    /// The descendants other than the children, on nodes near enough to the root to count them.
    pub deeper: i32,
    /// -1 for null data.
    pub data_length: i32,
    /// Stands in for the body in the digest, so a new child does not rehash its parent's data.
    pub body_hash: u32,
}

impl Meta {
    #[inline]
    pub fn stat(&self) -> Stat {
        Stat {
            czxid: Zxid(self.czxid),
            mzxid: Zxid(self.mzxid),
            ctime: self.ctime,
            mtime: self.mtime,
            version: self.version,
            cversion: self.cversion.wrapping_mul(2).wrapping_sub(self.num_children),
            aversion: self.aversion,
            ephemeral_owner: match self.lifetime() {
                Lifetime::Session(session) => session,
                _ => SessionId::NONE,
            },
            data_length: self.data_size() as i32,
            num_children: self.num_children,
            pzxid: Zxid(self.pzxid),
        }
    }

    #[inline]
    pub fn lifetime(&self) -> Lifetime {
        Lifetime::decode(self.owner)
    }

    #[inline]
    pub fn data_size(&self) -> usize {
        self.data_length.max(0) as usize
    }

    /// This node's share of the tree's digest, which is the wrapping sum of all of them.
    #[inline]
    pub(crate) fn digest(&self, key_hash: KeyHash) -> u64 {
        let pair = |high: i32, low: i32| u64::from(high as u32) << 32 | u64::from(low as u32);
        let words = [
            self.czxid,
            self.mzxid,
            self.pzxid,
            self.ctime as u64,
            self.mtime as u64,
            self.owner,
            pair(self.version, self.cversion),
            pair(self.aversion, self.num_children),
            pair(self.data_length, self.body_hash as i32),
            self.deeper as u64,
        ];
        xxh3_64_with_seed(words.map(u64::to_le_bytes).as_flattened(), key_hash.0)
    }
}

/// All that needs storing for most nodes, which have never had a child, an owner or a new ACL.
#[derive(Clone, Copy, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub(crate) struct LeafMeta {
    czxid: u64,
    mzxid: u64,
    ctime: i64,
    mtime: i64,
    version: i32,
    data_length: i32,
    body_hash: u32,
}

impl LeafMeta {
    /// `None` if that would lose anything.
    #[inline]
    pub fn of(meta: Meta) -> Option<LeafMeta> {
        let Meta { czxid, mzxid, ctime, mtime, version, data_length, body_hash, .. } = meta;
        let leaf = LeafMeta { czxid, mzxid, ctime, mtime, version, data_length, body_hash };
        (leaf.expand() == meta).then_some(leaf)
    }

    #[inline]
    pub fn expand(self) -> Meta {
        let LeafMeta { czxid, mzxid, ctime, mtime, version, data_length, body_hash } = self;
        let rest = Meta { pzxid: czxid, ..Meta::default() };
        Meta { czxid, mzxid, ctime, mtime, version, data_length, body_hash, ..rest }
    }
}

/// A key's stable hash, taken once for the digests of a node before and after a change.
#[derive(Clone, Copy)]
pub(crate) struct KeyHash(u64);

impl KeyHash {
    #[inline]
    pub fn of(key: &[u8]) -> KeyHash {
        KeyHash(xxh3_64(key))
    }
}

#[inline]
pub(crate) fn body_hash(data: &[u8], acl: &[u8]) -> u32 {
    (xxh3_64(data) ^ if acl.is_empty() { 0 } else { xxh3_64(acl).rotate_left(32) }) as u32
}

/// What removes a node, other than a delete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    Persistent,
    Session(SessionId),
    Container,
    Ttl { millis: u64 },
}

impl Lifetime {
    pub const MAX_TTL_MS: u64 = (1 << 40) - 1;
    const CONTAINER: u64 = 1 << 63;
    const TTL: u64 = 0xff << 56;

    /// Session ids never have zeros in bits 40 to 55, so server 255's are told from TTLs.
    #[inline]
    pub fn decode(owner: u64) -> Lifetime {
        match owner {
            0 => Lifetime::Persistent,
            Self::CONTAINER => Lifetime::Container,
            _ if owner & !Self::MAX_TTL_MS == Self::TTL => {
                Lifetime::Ttl { millis: owner & Self::MAX_TTL_MS }
            }
            _ => Lifetime::Session(SessionId(owner)),
        }
    }

    pub fn encode(self) -> u64 {
        match self {
            Lifetime::Persistent => 0,
            Lifetime::Session(session) => session.0,
            Lifetime::Container => Self::CONTAINER,
            Lifetime::Ttl { millis } => Self::TTL | millis,
        }
    }
}

/// A node as of some zxid, read in place.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub meta: Meta,
    /// The data, then the ACL.
    pub(crate) body: &'a [u8],
    /// The counted buffer that `body` lies in, if it lies in one.
    pub(crate) holder: Option<&'a Bytes>,
}

impl<'a> Node<'a> {
    #[inline]
    pub fn data(&self) -> Option<&'a [u8]> {
        (self.meta.data_length >= 0).then(|| &self.body[..self.meta.data_size()])
    }

    /// The ACL in its stored form: see [`crate::access::stored`].
    #[inline]
    pub fn acl(&self) -> &'a [u8] {
        &self.body[self.meta.data_size()..]
    }

    /// The data in a form that outlives the view. Large values are not copied.
    pub fn shared_data(&self) -> Bytes {
        let data = self.data().unwrap_or_default();
        self.holder.map_or_else(|| Bytes::copy_from_slice(data), |holder| holder.slice_ref(data))
    }
}
