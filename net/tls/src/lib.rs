//! TLS, from the stores that ZooKeeper uses.
