use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use zabra_engine::store::StoreError;
use zabra_proto::Zxid;
use zabra_tuning::{IoUringRefused, LayoutError};
use zabra_zab::Fault;
use zabra_zookeeper::TakeoverError;

/// Why a server did not start, or could not go on.
#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(transparent)]
    Layout(#[from] LayoutError),
    #[error(transparent)]
    Sasl(#[from] zabra_sasl::SetupError),
    #[error("quorum.auth.enableSasl needs a JAAS file: set java.security.auth.login.config.")]
    NoJaas,
    #[error(transparent)]
    IoUring(#[from] IoUringRefused),
    #[error(transparent)]
    Tls(#[from] zabra_tls::SetupError),
    #[error("cannot listen for clients on {address}: {source}")]
    Listen { address: SocketAddr, source: io::Error },
    #[error("cannot listen for HTTP on {address}: {source}. Choose another {key}.")]
    ListenForHttp { address: SocketAddr, key: &'static str, source: io::Error },
    #[error(
        "cannot write the audit log {}: {source}. Set log.dir to a folder that this user may write.",
        file.display()
    )]
    AuditLog { file: PathBuf, source: io::Error },
    #[error(
        "{} is in use by another server. Stop that one, or give each its own dataDir and \
         dataLogDir.",
        .0.display()
    )]
    Locked(PathBuf),
    #[error("{} does not exist, and datadir.autocreate is false. Create it.", .0.display())]
    NoDirectory(PathBuf),
    #[error(transparent)]
    Takeover(#[from] TakeoverError),
    #[error(
        "{} holds ZooKeeper's history up to {end}, which is not what {} was converted from, so \
         there are two histories. To go on with ZooKeeper's, move the zabra folders in dataDir \
         and dataLogDir aside. To go on with Zabra's, move the version-2 folders aside. Choose \
         the same on every member.",
        theirs.display(), ours.display()
    )]
    TwoHistories { theirs: PathBuf, end: Zxid, ours: PathBuf },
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
            ServeError::Layout(_)
            | ServeError::Sasl(_)
            | ServeError::NoJaas
            | ServeError::Tls(_) => 2,
            ServeError::Locked(_)
            | ServeError::NoDirectory(_)
            | ServeError::Takeover(_)
            | ServeError::TwoHistories { .. }
            | ServeError::Store(_)
            | ServeError::Replica(_) => 3,
            ServeError::ListenForHttp { .. } => 4,
            ServeError::IoUring(_)
            | ServeError::Listen { .. }
            | ServeError::AuditLog { .. }
            | ServeError::Thread(_) => 1,
        }
    }
}
