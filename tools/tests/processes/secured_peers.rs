//! TLS and logins between members.
