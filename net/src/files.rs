//! The real disk.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use bytes::Bytes;
use memmap2::{Mmap, MmapMut};
use rustix::fs::{Advice, FallocateFlags, OFlags, fadvise, fallocate};
use rustix::io::Errno;
use zabra_engine::store::Disk;

/// A flush of the log may have to wait for all that other files have dirtied, so that stays small.
const MAX_DIRTY: usize = 2 << 20;
/// A write of the log may have to wait behind so many.
const ZEROS_AT_ONCE: usize = 256 << 10;
/// On a shared CPU, a thread that never pauses keeps the hot one waiting for milliseconds.
const WRITTEN_AT_ONCE: usize = 256 << 10;
const SHORTEST_PAUSE: Duration = Duration::from_micros(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(1);

#[derive(Clone, Copy)]
pub struct Files;

impl Disk for Files {
    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        fs::read_dir(dir)?.map(|entry| entry.map(name)).collect()
    }

    fn read(&self, path: &Path, limit: u64) -> io::Result<Bytes> {
        let file = File::open(path)?;
        // Mapped, so that the memory goes straight back to the system.
        let mut bytes = MmapMut::map_anon(limit.min(file.metadata()?.len()) as usize)?;
        // The log is written past the cache, which must neither serve stale pages nor keep any.
        uncache(&file)?;
        file.read_exact_at(&mut bytes, 0)?;
        uncache(&file)?;
        Ok(Bytes::from_owner(bytes))
    }

    #[allow(unsafe_code)]
    fn map(&self, path: &Path) -> io::Result<Bytes> {
        // SAFETY: a snapshot is never changed or truncated once it is finished, only unlinked, and
        // the lock on its directory keeps other servers away.
        let mapping = unsafe { Mmap::map(&File::open(path)?) }?;
        // An unreadable sector is an error here, and would be a signal later.
        mapping.advise(memmap2::Advice::PopulateRead)?;
        Ok(Bytes::from_owner(mapping))
    }

    fn write_from(&self, path: &Path, offset: u64) -> io::Result<impl Write> {
        let mut file = File::options().write(true).create(true).truncate(offset == 0).open(path)?;
        file.seek(SeekFrom::Start(offset))?;
        Ok(Paced { file, dirty: offset as usize % MAX_DIRTY })
    }

    fn allocate(&self, path: &Path, size: u64, write_zeros: bool) -> io::Result<()> {
        let direct = OFlags::DIRECT.bits() as i32;
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .custom_flags(direct)
            .open(path)?;
        match fallocate(&file, FallocateFlags::empty(), 0, size) {
            Err(Errno::OPNOTSUPP) => file.set_len(size)?,
            result => result?,
        }
        if write_zeros {
            let zeros = MmapMut::map_anon(ZEROS_AT_ONCE)?;
            for offset in (0..size).step_by(zeros.len()) {
                let start = Instant::now();
                file.write_all_at(&zeros[..zeros.len().min((size - offset) as usize)], offset)?;
                // So that the log has the disk to itself in between.
                std::thread::sleep(start.elapsed().min(LONGEST_PAUSE));
            }
            file.sync_data().map_err(beyond_repeating)?;
        }
        Ok(())
    }

    fn flush(&self, path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all().map_err(beyond_repeating)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)?;
        to.parent().map_or(Ok(()), |dir| self.flush(dir))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }
}

/// The kernel forgets what a failed flush has lost, so even a lack of room is final here.
fn beyond_repeating(error: io::Error) -> io::Error {
    io::Error::other(format!("a flush failed: {error}"))
}

fn uncache(file: &File) -> io::Result<()> {
    Ok(fadvise(file, 0, None, Advice::DontNeed)?)
}

/// A file that is flushed as it is written.
struct Paced {
    file: File,
    dirty: usize,
}

impl Write for Paced {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(&bytes[..bytes.len().min(WRITTEN_AT_ONCE)])?;
        self.dirty += written;
        if self.dirty >= MAX_DIRTY {
            self.flush()?;
        } else if written == WRITTEN_AT_ONCE {
            std::thread::sleep(SHORTEST_PAUSE);
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.dirty = 0;
        self.file.sync_data().map_err(beyond_repeating)
    }
}
