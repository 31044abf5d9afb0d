//! SASL logins, from the JAAS file that ZooKeeper uses.
