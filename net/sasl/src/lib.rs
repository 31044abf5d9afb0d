//! SASL logins, from the JAAS file that ZooKeeper uses.
//!
//! A section of a [`Jaas`] file gives an [`Acceptor`] or an [`Initiator`], and decides whether it
//! speaks DIGEST-MD5 or GSSAPI (Kerberos). Each connection then has a login of its own. The client
//! speaks first, and the server answers each token with exactly one, so a caller needs to know
//! nothing of the mechanism.
//!
//! Nothing here touches the connection. A Kerberos step reads files and may ask the KDC, though,
//! so steps must stay off the hot threads. No error shows a password or a token.

mod client;
mod digest;
mod error;
mod jaas;
mod kerberos;
mod names;
mod server;

pub use client::{ClientLogin, Initiator};
pub use error::{LoginError, SetupError};
pub use jaas::Jaas;
pub use kerberos::restart_with_krb5_conf;
pub use names::{Naming, peer_principal};
pub use server::{Acceptor, Identity, ServerLogin, Step};

/// No token is longer. Active Directory's tickets, which list a user's groups, come closest.
pub const MAX_TOKEN: usize = 65_536;
