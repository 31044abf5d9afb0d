//! Connection cores and the state together, as clients see them.

mod figures;
mod limits;
mod local;
mod logins;
mod memory;
mod requests;
mod rig;
mod sessions;
mod watches;
