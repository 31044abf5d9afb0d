//! ZooKeeper's `zoo.cfg`, read and checked. `keys.rs` defines every key.

mod address;
mod config;
mod ensemble;
mod error;
mod keys;
mod settings;
#[cfg(test)]
mod tests;
mod unsupported;
mod whitelist;

pub use config::Config;
pub use ensemble::{Ensemble, Member};
pub use error::ConfigError;
pub use whitelist::Whitelist;
