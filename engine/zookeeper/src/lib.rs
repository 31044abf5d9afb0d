//! ZooKeeper's snapshots and logs.
