//! The file systems and disks under the data directories.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access, major, minor, statvfs};

use super::{Finding, Kernel};

/// A few snapshots of a modest tree, or the log between two of them.
const ENOUGH_ROOM: u64 = 4 << 30;

/// What lies under a directory.
pub struct Volume {
    pub dir: PathBuf,
    /// The directory, or the one in which a server would have to make it.
    pub existing: PathBuf,
    pub is_writable: bool,
    pub file_system: String,
    /// The number that `stat` gives the file system.
    pub device: u64,
    /// Whole disks, such as `nvme0n1`, whatever partitions, RAID or LVM lie between.
    pub disks: Vec<String>,
    pub free_bytes: u64,
}

impl Volume {
    pub fn of(kernel: &Kernel, dir: &Path) -> Volume {
        let dir = std::path::absolute(dir).unwrap_or_else(|_| dir.into());
        // A server writes only in its own folder, which may be a link to another disk.
        let folder = dir.join(crate::FOLDER);
        let existing = folder.ancestors().find_map(|dir| dir.canonicalize().ok());
        let existing = existing.unwrap_or_else(|| "/".into());
        let device = existing.metadata().map_or(0, |found| found.dev());
        let (file_system, source) = mount_of(kernel, &existing).unwrap_or_default();
        // Btrfs makes up its device numbers, so only the mount's source leads to its disk.
        let by_number = kernel.follow(format!("sys/dev/block/{}:{}", major(device), minor(device)));
        let block = by_number.or_else(|| kernel.follow(source.strip_prefix('/')?));
        Volume {
            is_writable: existing.is_dir()
                && access(&existing, Access::WRITE_OK | Access::EXEC_OK).is_ok(),
            disks: block.map_or(Vec::new(), |block| disks_under(kernel, &name(&block))),
            free_bytes: statvfs(&existing).map_or(0, |found| found.f_bavail * found.f_frsize),
            dir,
            existing,
            file_system,
            device,
        }
    }

    pub fn check(&self, key: &'static str) -> Finding {
        let Volume { file_system, .. } = self;
        let (dir, existing) = (self.dir.display(), self.existing.display());
        if !self.is_writable {
            let text = format!(
                "this user cannot write in {existing}. Run doctor as the server's user, and give \
                 that user the directory {dir}."
            );
            return Finding::failure(key, text);
        }
        let free = self.free_bytes as f64 / f64::from(1 << 30);
        let seen = format!("{dir} is on {file_system} with {free:.1} GiB free");
        let trouble = match file_system.as_str() {
            "tmpfs" | "ramfs" => "That is memory, which a reboot empties: choose a disk",
            "overlay" => "That goes with the container: mount a volume there",
            "nfs" | "nfs4" | "cifs" | "smb3" | "ceph" | "9p" => {
                "A network file system stalls every write when it stalls: choose a local disk"
            }
            "btrfs" | "zfs" if key == "dataLogDir" => {
                "Copy-on-write makes each flush slower: choose ext4 or XFS"
            }
            _ if self.dir.starts_with("/tmp") => {
                "Many systems empty /tmp by themselves: choose a place such as /var/lib/zabra"
            }
            _ if self.free_bytes < ENOUGH_ROOM => "Writes stop when it is full: keep 4 GiB free",
            _ => return Finding::fine(key, seen),
        };
        Finding::advice(key, format!("{seen}. {trouble}."))
    }
}

pub fn sharing(data: &Volume, log: &Volume) -> Finding {
    let shared = match log.disks.iter().find(|disk| data.disks.contains(disk)) {
        Some(disk) => disk,
        None if data.device == log.device => "one file system",
        None => return Finding::fine("log disk", "not shared with snapshots"),
    };
    let text = format!(
        "the log and the snapshots share {shared}, so writes are slower while a snapshot is \
         taken. Put dataLogDir on a disk of its own."
    );
    Finding::advice("log disk", text)
}

/// The type and the source of the file system that holds `path`.
fn mount_of(kernel: &Kernel, path: &Path) -> Option<(String, String)> {
    let table = kernel.text("proc/self/mounts")?;
    let mounts = table.lines().filter_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
        [source, place, kind, ..] => Some((place.replace("\\040", " "), kind, source)),
        _ => None,
    });
    // Of two on one place, the later hides the earlier.
    let holding = mounts.filter(|(place, ..)| path.starts_with(place));
    let (_, kind, source) = holding.max_by_key(|(place, ..)| place.len())?;
    Some((kind.into(), source.into()))
}

pub fn disks_under(kernel: &Kernel, block: &str) -> Vec<String> {
    let Some(dir) = kernel.follow(format!("sys/class/block/{block}")) else { return Vec::new() };
    if let Some(whole) = dir.parent().filter(|_| dir.join("partition").exists()) {
        return disks_under(kernel, &name(whole));
    }
    match kernel.names(dir.join("slaves")).as_slice() {
        [] => vec![block.into()],
        parts => parts.iter().flat_map(|part| disks_under(kernel, part)).collect(),
    }
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}
