//! A server's files, to look at and to damage.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use super::Server;

impl Server {
    pub fn snapshots(&self) -> Vec<PathBuf> {
        self.files("data/zabra", "snapshot-")
    }

    pub fn segments(&self) -> Vec<PathBuf> {
        self.files("log/zabra", "log-")
    }

    pub fn has_logged(&self, text: &str) -> bool {
        let mut segments = self.segments().into_iter().flat_map(fs::read);
        segments.any(|bytes| bytes.windows(text.len()).any(|window| window == text.as_bytes()))
    }

    /// Flips a bit of the log where it holds `bytes`.
    #[track_caller]
    pub fn rot(&self, bytes: impl AsRef<[u8]>) {
        self.edit_log(bytes.as_ref(), |segment, offset| segment[offset] ^= 1);
    }

    /// Hands `edit` the segment that holds `bytes`, and their offset. Returns that file and offset.
    #[track_caller]
    pub fn edit_log(&self, bytes: &[u8], edit: impl FnOnce(&mut [u8], usize)) -> (PathBuf, usize) {
        for file in self.segments() {
            let mut segment = fs::read(&file).unwrap();
            if let Some(offset) = segment.windows(bytes.len()).position(|window| window == bytes) {
                edit(&mut segment, offset);
                fs::write(&file, segment).unwrap();
                return (file, offset);
            }
        }
        panic!("the log lacks {}", bytes.escape_ascii());
    }

    /// Every file in these folders, with what it holds.
    pub fn contents(&self, dirs: &[&str]) -> BTreeMap<PathBuf, Vec<u8>> {
        let entries = dirs.iter().flat_map(|dir| fs::read_dir(self.path(dir)).unwrap());
        let files = entries.map(|entry| entry.unwrap().path());
        files.map(|file| (file.clone(), fs::read(file).unwrap())).collect()
    }

    /// In order of name, and without temporary files.
    fn files(&self, dir: &str, prefix: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path(dir)).into_iter().flatten().flatten();
        let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
        let mut files: Vec<PathBuf> = named.map(|entry| entry.path()).collect();
        files.retain(|file| file.extension().is_none());
        files.sort();
        files
    }
}
