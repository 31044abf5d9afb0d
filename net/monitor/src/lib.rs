//! What a server tells operators and their collectors.
