//! Clients over TLS.
