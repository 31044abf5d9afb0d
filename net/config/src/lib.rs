//! ZooKeeper's `zoo.cfg`, read and checked. `keys.rs` defines every key.

mod admin;
mod auth;
mod client;
mod config;
mod ensemble;
mod environment;
mod error;
mod formats;
mod hosts;
mod keys;
mod leftovers;
mod load;
mod origin;
mod ports;
mod properties;
mod sasl;
mod secret;
mod settings;
mod storage;
#[cfg(test)]
mod tests;
mod tls;
mod units;
mod unsupported;
mod whitelist;

pub use admin::Admin;
pub use auth::{Auth, DigestAlgorithm};
pub use client::ClientSettings;
pub use config::Config;
pub use ensemble::{Ensemble, FileChange, LinkSettings, MemberFiles};
pub use error::ConfigError;
pub use hosts::{addresses_of, widened};
pub use load::{ConnectionThrottle, LargeRequests, Load, SessionWeights};
pub use origin::Origin;
pub use ports::{ClientPort, Security};
pub use sasl::{PeerAuth, Sasl};
pub use secret::Secret;
pub use storage::{Compression, Storage};
pub use tls::{ClientAuth, Store, Tls, TlsSettings};
pub use whitelist::Whitelist;
pub use zabra_tuning::FOLDER;
