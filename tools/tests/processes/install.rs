//! The scripts and files that are installed beside the binary.
