//! Changing an ensemble while it runs.
