//! Connection cores and the state together, as clients see them.

mod limits;
mod memory;
mod requests;
mod rig;
mod sessions;
mod watches;
