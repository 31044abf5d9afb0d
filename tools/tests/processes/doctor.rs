//! `zabra doctor`.
