//! The files of `/proc` and `/sys`. Any of them may be missing or hidden, as in a container.

use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::parse_cpu_list;

pub struct Kernel {
    root: PathBuf,
}

impl Kernel {
    /// `root` is `/`, except in tests.
    pub fn at(root: &Path) -> Kernel {
        Kernel { root: root.into() }
    }

    pub fn text(&self, path: impl AsRef<Path>) -> Option<String> {
        Some(fs::read_to_string(self.root.join(path)).ok()?.trim().into())
    }

    pub fn number<T: FromStr>(&self, path: impl AsRef<Path>) -> Option<T> {
        self.text(path)?.parse().ok()
    }

    pub fn cpus(&self, path: impl AsRef<Path>) -> Vec<usize> {
        self.text(path).and_then(|text| parse_cpu_list(&text)).unwrap_or_default()
    }

    /// The names in a directory, in order.
    pub fn names(&self, dir: impl AsRef<Path>) -> Vec<String> {
        let entries = fs::read_dir(self.root.join(dir)).into_iter().flatten().flatten();
        let mut names: Vec<String> =
            entries.map(|entry| entry.file_name().to_string_lossy().into()).collect();
        names.sort();
        names
    }

    /// Where a link leads.
    pub fn follow(&self, path: impl AsRef<Path>) -> Option<PathBuf> {
        fs::canonicalize(self.root.join(path)).ok()
    }

    /// A bus describes the devices on it, so `name` may be in a directory above the device's own.
    pub fn attribute(&self, device: impl AsRef<Path>, name: &str) -> Option<PathBuf> {
        let device = self.follow(device)?;
        let within = device.ancestors().take_while(|dir| !dir.ends_with("devices"));
        within.map(|dir| dir.join(name)).find(|path| path.exists())
    }
}
