//! ZooKeeper's vocabulary and its encoding, in both directions.
//!
//! Decoded records borrow from the frame they came in, so decoding never allocates.

mod acl;
mod codes;
pub mod frame;
mod handshake;
mod ids;
pub mod jute;
pub mod path;
mod reply;
mod request;
mod write;

pub use acl::{Acl, AclList, Identity, OPEN_ACL, READ_ONLY_ACL, perms};
pub use codes::{ErrorCode, EventType, OpCode, xid};
pub use handshake::{ConnectRequest, ConnectResponse, Password};
pub use ids::{SessionId, Zxid};
pub use reply::{Event, MultiHeader, ReplyHeader, Stat};
pub use request::{Read, ReadOp, Request, RequestError, SetWatches};
pub use write::{Create, CreateMode, Multi, Op, Write};
