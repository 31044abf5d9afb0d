use std::io::{self, Write};
use std::path::Path;

use bytes::Bytes;

/// Blocking file operations. Only [`Disk::flush`] and [`Disk::rename`] make anything durable.
pub trait Disk {
    /// The names of the files in `dir`.
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;

    /// A copy of the first `limit` bytes, or of all if there are fewer.
    fn read(&self, path: &Path, limit: u64) -> io::Result<Bytes>;

    /// The whole of a file that will never change again.
    fn map(&self, path: &Path) -> io::Result<Bytes>;

    /// Opens a file to be written from `offset` on. Offset 0 starts a new one.
    fn write_from(&self, path: &Path, offset: u64) -> io::Result<impl Write>;

    /// Makes a file of `size` zeros. Writing them out makes later writes to it cheaper.
    fn allocate(&self, path: &Path, size: u64, write_zeros: bool) -> io::Result<()>;

    /// `path` is a file, or a directory whose names are to be made durable.
    fn flush(&self, path: &Path) -> io::Result<()>;

    /// Atomic, and durable on return.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    fn remove(&self, path: &Path) -> io::Result<()>;
}
