//! The admin server and the metrics.
