use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bytes::Bytes;
use zabra_engine::store::{Disk, Inspector};

/// Files that never lose power, and cost nothing to copy. Clones are handles on the same files.
#[derive(Clone, Default)]
pub struct MemoryDisk(Rc<RefCell<BTreeMap<String, Bytes>>>);

impl MemoryDisk {
    pub fn with(files: BTreeMap<String, Bytes>) -> MemoryDisk {
        MemoryDisk(Rc::new(RefCell::new(files)))
    }

    pub fn files(&self) -> BTreeMap<String, Bytes> {
        self.0.borrow().clone()
    }

    pub fn dirs() -> [PathBuf; 2] {
        ["data".into(), "log".into()]
    }

    pub fn inspector(&self) -> Inspector<MemoryDisk> {
        Inspector::new(self.clone(), MemoryDisk::dirs())
    }

    pub(crate) fn write_at(&self, path: &Path, offset: u64, bytes: &[u8]) {
        let (mut files, end) = (self.0.borrow_mut(), offset as usize + bytes.len());
        let file = files.entry(name(path)).or_default();
        let mut content = Vec::from(std::mem::take(file));
        content.resize(content.len().max(end), 0);
        content[offset as usize..end].copy_from_slice(bytes);
        *file = content.into();
    }

    fn take(&self, path: &Path) -> io::Result<Bytes> {
        Ok(self.0.borrow_mut().remove(&name(path)).ok_or(ErrorKind::NotFound)?)
    }
}

fn name(path: &Path) -> String {
    path.to_string_lossy().into()
}

impl Disk for MemoryDisk {
    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let prefix = name(dir) + "/";
        Ok(self.0.borrow().keys().filter_map(|it| Some(it.strip_prefix(&prefix)?.into())).collect())
    }

    fn read(&self, path: &Path, limit: u64) -> io::Result<Bytes> {
        self.map(path).map(|file| file.slice(..file.len().min(limit as usize)))
    }

    fn map(&self, path: &Path) -> io::Result<Bytes> {
        Ok(self.0.borrow().get(&name(path)).ok_or(ErrorKind::NotFound)?.clone())
    }

    fn write_from(&self, path: &Path, offset: u64) -> io::Result<impl Write> {
        if offset == 0 {
            self.allocate(path, 0, false)?;
        }
        Ok(Writer(self.clone(), path.into(), offset))
    }

    fn allocate(&self, path: &Path, size: u64, _: bool) -> io::Result<()> {
        self.0.borrow_mut().insert(name(path), vec![0; size as usize].into());
        Ok(())
    }

    fn flush(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.take(from).map(|file| _ = self.0.borrow_mut().insert(name(to), file))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.take(path).map(drop)
    }
}

struct Writer(MemoryDisk, PathBuf, u64);

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Writer(disk, path, offset) = self;
        disk.write_at(path, *offset, bytes);
        *offset += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
