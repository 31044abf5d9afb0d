use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use zabra_engine::store::StoreError;
use zabra_tuning::{IoUringRefused, LayoutError};
use zabra_zab::Fault;

/// Why a server did not start, or could not go on.
#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(transparent)]
    Layout(#[from] LayoutError),
    #[error(transparent)]
    Sasl(#[from] zabra_sasl::SetupError),
    #[error(transparent)]
    IoUring(#[from] IoUringRefused),
    #[error(transparent)]
    Tls(#[from] zabra_tls::SetupError),
    #[error("cannot listen for clients on {address}: {source}")]
    Listen { address: SocketAddr, source: io::Error },
    #[error(
        "{} is in use by another server. Stop that one, or give each its own dataDir and \
         dataLogDir.",
        .0.display()
    )]
    Locked(PathBuf),
    #[error(
        "{} holds ZooKeeper's data, which this Zabra cannot read, and it will not start empty \
         beside it. To start empty, choose other directories or move that one aside.",
        .0.display()
    )]
    ZooKeeperData(PathBuf),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Replica(#[from] Fault),
    #[error("cannot run a thread or its ring: {0}")]
    Thread(#[from] io::Error),
}

impl ServeError {
    /// As ZooKeeper's: 2 for the configuration, and 3 for the data.
    pub fn exit_code(&self) -> u8 {
        match self {
            ServeError::Layout(_) | ServeError::Sasl(_) | ServeError::Tls(_) => 2,
            ServeError::Locked(_)
            | ServeError::ZooKeeperData(_)
            | ServeError::Store(_)
            | ServeError::Replica(_) => 3,
            ServeError::IoUring(_) | ServeError::Listen { .. } | ServeError::Thread(_) => 1,
        }
    }
}
