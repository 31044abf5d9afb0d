//! Local sessions and read-only mode.
