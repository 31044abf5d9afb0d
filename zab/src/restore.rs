//! Replacing the state of a whole ensemble with a backup.
//!
//! 1. [`Input::Lead`](crate::Input::Lead) makes a member the leader, in an epoch above the backup's.
//! 2. Off the hot cores, the backup becomes a [`Restoration`]: a snapshot at the last zxid of that
//!    epoch. It is in effect one more transaction, which only a snapshot can carry.
//! 3. The leader finishes its writes, installs the snapshot, and stands again. It now has the best
//!    history, and every follower needs its snapshot. The next marker commits the restore.
//!
//! If the others elect a leader before that, the restore has not happened. A member that has
//! installed it is then told to revoke it.

use bytes::Bytes;
use zabra_engine::snapshot::WriteError;
use zabra_engine::state::{RestorePoint, State};
use zabra_proto::Zxid;

pub struct Restoration {
    pub(crate) point: RestorePoint,
    pub(crate) file: Bytes,
}

impl Restoration {
    /// Takes as long as a snapshot of `backup` does. `hash_key` must be random.
    pub fn new(point: RestorePoint, backup: State, hash_key: [u8; 16]) -> Result<Self, WriteError> {
        let file = point.graft(backup).into_snapshot_file(hash_key)?.into();
        Ok(Restoration { point, file })
    }
}

/// Whether a history that ends here may end in a restore, which a snapshot cannot tell from a commit.
pub fn may_be_restore(zxid: Zxid) -> bool {
    zxid.next().is_none()
}
