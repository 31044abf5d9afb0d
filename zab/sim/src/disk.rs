//! A disk that keeps what is written apart from what is durable.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bytes::Bytes;
use zabra_engine::store::{BLOCK, Disk, LogWrite};

pub const DIRS: [&str; 2] = ["data", "log"];

/// What can happen in place of a file operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// That one operation fails.
    Error,
    Kill,
    PowerCut,
}

/// A changed byte in a file, or its loss.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    Identity,
    NewestSnapshot,
    /// The format version of the newest snapshot.
    SnapshotVersion,
    OldestSegment,
    LostSegment,
}

#[derive(Default)]
struct File {
    written: Vec<u8>,
    /// What is durable, if that is not all.
    flushed: Option<Vec<u8>>,
    /// Whether its directory has been flushed since it was made.
    is_listed: bool,
    /// The copies that stand for mappings of it.
    mapped: Vec<Bytes>,
}

impl File {
    fn list(&mut self) {
        self.is_listed = true;
    }

    fn write_unflushed(&mut self, offset: usize, bytes: &[u8]) {
        self.flushed.get_or_insert_with(|| self.written.clone());
        write_at(&mut self.written, offset, bytes);
    }

    /// Each unflushed block is kept or lost by itself.
    fn lose_power(&mut self, random: &mut fastrand::Rng) {
        let Some(mut kept) = self.flushed.take() else { return };
        for (index, block) in self.written.chunks(BLOCK).enumerate() {
            if random.bool() {
                write_at(&mut kept, index * BLOCK, block);
            }
        }
        self.written = kept;
    }
}

fn write_at(file: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    let end = offset + bytes.len();
    file.resize(file.len().max(end), 0);
    file[offset..end].copy_from_slice(bytes);
}

#[derive(Default)]
struct Volume {
    files: BTreeMap<String, File>,
    /// Changes to directories that have not been flushed since. A rename has its old name first,
    /// and the file that it replaced last.
    removed: Vec<(String, File)>,
    renamed: Vec<(String, String, Option<File>)>,
    /// These two count down the operations that come before them.
    trap: Option<(u32, Mishap)>,
    interruption: Option<(u32, Box<dyn FnOnce()>)>,
    sprung: Option<Mishap>,
    is_full: bool,
}

impl Volume {
    fn file(&mut self, path: &Path) -> io::Result<&mut File> {
        self.files.get_mut(name(path)).ok_or(ErrorKind::NotFound.into())
    }

    fn create(&mut self, path: &Path, written: Vec<u8>) {
        let file = File { written, flushed: Some(Vec::new()), ..File::default() };
        self.files.insert(name(path).into(), file);
    }
}

fn name(path: &Path) -> &str {
    path.to_str().expect("the store's names are ASCII")
}

fn count_down<T>(pending: &mut Option<(u32, T)>) -> Option<T> {
    let (left, _) = pending.as_mut()?;
    match left.checked_sub(1) {
        Some(fewer) => *left = fewer,
        None => return pending.take().map(|(_, due)| due),
    }
    None
}

/// Clones are handles on the same disk.
#[derive(Clone, Default)]
pub struct FakeDisk(Rc<RefCell<Volume>>);

impl FakeDisk {
    /// Lets so many file operations pass, and springs on the next.
    pub fn set_trap(&self, trap: Option<(u32, Mishap)>) {
        self.0.borrow_mut().trap = trap;
    }

    pub fn take_mishap(&self) -> Option<Mishap> {
        self.0.borrow_mut().sprung.take()
    }

    /// Does `work`, and `other` in between its operations, as a second thread might.
    pub fn interleave<T: 'static>(
        &self,
        work: impl FnOnce() -> T,
        after: u32,
        other: impl FnOnce() -> T + 'static,
    ) -> [T; 2] {
        let (sender, receiver) = std::sync::mpsc::channel();
        self.0.borrow_mut().interruption =
            Some((after, Box::new(move || _ = sender.send(other()))));
        let result = work();
        let left_over = self.0.borrow_mut().interruption.take();
        left_over.into_iter().for_each(|(_, other)| other());
        [result, receiver.recv().expect("it has run by now")]
    }

    pub fn finish_write(&self, path: &Path, offset: u64, write: &LogWrite) {
        let mut volume = self.0.borrow_mut();
        let file = volume.file(path).expect("the log writes only to segments that exist");
        for content in [&mut file.written].into_iter().chain(&mut file.flushed) {
            write.parts.iter().fold(offset as usize, |offset, part| {
                write_at(content, offset, part);
                offset + part.len()
            });
        }
    }

    /// Most blocks of a write whose process dies reach the disk's cache, and none is durable.
    pub fn abandon_write(&self, path: &Path, write: &LogWrite, random: &mut fastrand::Rng) {
        let mut volume = self.0.borrow_mut();
        let file = volume.file(path).expect("the log writes only to segments that exist");
        for (index, block) in write.parts.concat().chunks(BLOCK).enumerate() {
            if random.u8(..4) > 0 {
                file.write_unflushed(write.offset as usize + index * BLOCK, block);
            }
        }
    }

    pub fn damage(&self, damage: Damage) {
        let files = &mut self.0.borrow_mut().files;
        let named =
            |prefix: &'static str| files.keys().filter(move |name| name.starts_with(prefix));
        let name = match damage {
            Damage::Identity => files.get_key_value("data/identity").map(|(name, _)| name),
            Damage::NewestSnapshot | Damage::SnapshotVersion => named("data/snapshot-").next_back(),
            Damage::OldestSegment | Damage::LostSegment => named("log/log-").next(),
        };
        let Some((name, mut file)) = name.cloned().and_then(|name| files.remove_entry(&name))
        else {
            return;
        };
        if damage != Damage::LostSegment {
            // Byte 20 is past the version, and under a checksum in every kind of file.
            let at = if damage == Damage::SnapshotVersion { 11 } else { 20 };
            file.written[at] = file.written[at].wrapping_add(1);
            files.insert(name, file);
        }
    }

    /// The finished files with `part` in their paths, and their sizes.
    pub fn files_named(&self, part: &str) -> Vec<(PathBuf, usize)> {
        let files = &self.0.borrow().files;
        let named = files.iter().filter(|(name, _)| name.contains(part) && !name.ends_with(".tmp"));
        named.map(|(name, file)| (name.into(), file.written.len())).collect()
    }

    /// `None` if there is no such file.
    pub fn has_at(&self, path: &Path, offset: usize, bytes: &[u8]) -> Option<bool> {
        let volume = self.0.borrow();
        let rest = volume.files.get(name(path))?.written.get(offset..);
        Some(rest.is_some_and(|rest| rest.starts_with(bytes)))
    }

    pub fn flip(&self, path: &Path, offset: usize, bits: u8) {
        let mut volume = self.0.borrow_mut();
        let file = volume.file(path).expect("it was just found");
        let contents = [&mut file.written].into_iter().chain(&mut file.flushed);
        contents.filter_map(|content| content.get_mut(offset)).for_each(|byte| *byte ^= bits);
    }

    /// What the file has now in place of a part of its mapping, if that differs.
    pub fn reread(&self, part: &[u8]) -> Option<Bytes> {
        self.0.borrow().files.values().find_map(|file| {
            let whole =
                file.mapped.iter().find(|map| map.as_ptr_range().contains(&part.as_ptr()))?;
            let now = &file.written[part.as_ptr().addr() - whole.as_ptr().addr()..][..part.len()];
            (now != part).then(|| Bytes::copy_from_slice(now))
        })
    }

    /// A full disk takes no new data. The log's segments have their room already.
    pub fn set_full(&self, is_full: bool) {
        self.0.borrow_mut().is_full = is_full;
    }

    pub fn is_full(&self) -> bool {
        self.0.borrow().is_full
    }

    pub fn lose_power(&self, random: &mut fastrand::Rng) {
        let Volume { files, removed, renamed, .. } = &mut *self.0.borrow_mut();
        for (from, to, replaced) in renamed.drain(random.usize(..=renamed.len())..).rev() {
            let moved = files.remove(&to);
            files.extend(moved.map(|file| (from, file)));
            files.extend(replaced.map(|file| (to, file)));
        }
        renamed.drain(..).for_each(|(_, to, _)| _ = files.entry(to).and_modify(File::list));
        files.retain(|_, file| file.is_listed || random.bool());
        for (name, file) in removed.drain(..).filter(|_| random.bool()) {
            files.entry(name).or_insert(file);
        }
        for file in files.values_mut() {
            file.lose_power(random);
            file.list();
        }
    }

    fn operate_with_room(&self) -> io::Result<RefMut<'_, Volume>> {
        let volume = self.operate()?;
        if volume.is_full { Err(ErrorKind::StorageFull.into()) } else { Ok(volume) }
    }

    /// Begins an operation. After a crash none has any effect, so the work stops where it was.
    fn operate(&self) -> io::Result<RefMut<'_, Volume>> {
        let interruption = count_down(&mut self.0.borrow_mut().interruption);
        interruption.into_iter().for_each(|other| other());
        let mut volume = self.0.borrow_mut();
        let springs = count_down(&mut volume.trap);
        volume.sprung = volume.sprung.or(springs);
        if springs.is_some() || matches!(volume.sprung, Some(Mishap::Kill | Mishap::PowerCut)) {
            return Err(io::Error::other("simulated failure"));
        }
        Ok(volume)
    }
}

impl Disk for FakeDisk {
    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let volume = self.operate()?;
        let inside = |file: &String| Some(file.strip_prefix(name(dir))?[1..].to_owned());
        Ok(volume.files.keys().filter_map(inside).collect())
    }

    fn read(&self, path: &Path, limit: u64) -> io::Result<Bytes> {
        let mut volume = self.operate()?;
        let written = &volume.file(path)?.written;
        Ok(Bytes::copy_from_slice(written.get(..limit as usize).unwrap_or(written)))
    }

    fn map(&self, path: &Path) -> io::Result<Bytes> {
        let bytes = self.read(path, u64::MAX)?;
        self.0.borrow_mut().file(path)?.mapped.push(bytes.clone());
        Ok(bytes)
    }

    fn write_from(&self, path: &Path, offset: u64) -> io::Result<impl Write> {
        let mut volume = self.operate()?;
        if offset == 0 {
            volume.create(path, Vec::new());
        }
        Ok(Writer { disk: self, path, offset: offset as usize })
    }

    fn allocate(&self, path: &Path, size: u64, _write_zeros: bool) -> io::Result<()> {
        self.operate_with_room().map(|mut volume| volume.create(path, vec![0; size as usize]))
    }

    fn flush(&self, path: &Path) -> io::Result<()> {
        let mut volume = self.operate()?;
        if !DIRS.contains(&name(path)) {
            return volume.file(path).map(|file| file.flushed = None);
        }
        let is_inside = |file: &String| file.starts_with(name(path));
        volume.removed.retain(|(file, _)| !is_inside(file));
        volume.renamed.retain(|(file, ..)| !is_inside(file));
        volume
            .files
            .iter_mut()
            .filter(|(file, _)| is_inside(file))
            .for_each(|(_, file)| file.list());
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut volume = self.operate()?;
        let file = volume.files.remove(name(from)).ok_or(ErrorKind::NotFound)?;
        let replaced = volume.files.insert(name(to).into(), file);
        volume.renamed.push((name(from).into(), name(to).into(), replaced));
        drop(volume);
        // As on a real disk these are two steps, and a crash can come between them.
        self.flush(to.parent().expect("files are in directories"))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut volume = self.operate()?;
        let removed = volume.files.remove_entry(name(path)).ok_or(ErrorKind::NotFound)?;
        volume.removed.push(removed);
        Ok(())
    }
}

struct Writer<'a, 'p> {
    disk: &'a FakeDisk,
    path: &'p Path,
    offset: usize,
}

impl Write for Writer<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.disk.operate_with_room()?.file(self.path)?.write_unflushed(self.offset, bytes);
        self.offset += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
