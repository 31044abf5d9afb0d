//! What a server tells operators and their collectors.
pub mod http;
