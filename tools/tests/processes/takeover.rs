//! Starting on ZooKeeper's data, and going back.
