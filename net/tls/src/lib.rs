//! TLS 1.2 and 1.3, from the stores and settings that ZooKeeper uses.
//!
//! An [`Endpoint`] holds keys and trust. It starts a [`Handshake`], which ends in a [`Session`].
//! Neither touches a socket: bytes go in and bytes come out, so they serve sockets on a ring. For a
//! blocking socket, [`Handshake::complete`] gives a [`Stream`].
//!
//! All that is slow is in the handshake, which must stay off the hot threads. A session only
//! encrypts and decrypts.

mod certificate;
mod endpoint;
mod error;
mod handshake;
mod host;
mod keys;
mod loaded;
mod revocation;
mod session;
mod store;
mod stream;
mod subject;
mod suites;
#[cfg(feature = "testing")]
pub mod testing;
mod trust;

pub use certificate::Certificate;
pub use endpoint::Endpoint;
pub use error::{Error, SetupError};
pub use handshake::{Handshake, starts_handshake};
pub use host::canonical_host;
pub use session::Session;
pub use stream::Stream;
