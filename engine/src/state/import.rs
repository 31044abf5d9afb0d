//! Building a state from nodes and sessions that were kept elsewhere.
