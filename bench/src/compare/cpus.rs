//! The order in which CPUs are given to a lone server.
//!
//! An NVMe disk interrupts the CPU that wrote to it. A virtual disk often interrupts one CPU,
//! whoever wrote. That must be the server's, or the generator would do a part of the server's work,
//! and the more of it the more often the server flushes.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Result;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

const FLUSHES: u64 = 500;

/// The CPUs that this process may use. The first is the one that the disk of `directory` interrupts.
pub fn in_order(directory: &Path) -> Result<Vec<usize>> {
    let allowed = sched_getaffinity(None)?;
    let mut cpus: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect();
    // A container may hide the table, and the CPUs then stay as they are.
    let table = || fs::read_to_string("/proc/interrupts").unwrap_or_default();
    let (file, before) = (tempfile::tempfile_in(directory)?, table());
    sched_setaffinity(None, &set_of(&cpus[..1]))?;
    flush_often(&file)?;
    sched_setaffinity(None, &allowed)?;
    let after = table();
    cpus.sort_by_key(|&cpu| interrupts(&after, cpu) < interrupts(&before, cpu) + FLUSHES / 2);
    Ok(cpus)
}

pub fn set_of(cpus: &[usize]) -> CpuSet {
    let mut set = CpuSet::new();
    cpus.iter().for_each(|&cpu| set.set(cpu));
    set
}

fn flush_often(file: &File) -> std::io::Result<()> {
    (0..FLUSHES).try_for_each(|_| file.write_all_at(&[1], 0).and_then(|()| file.sync_data()))
}

/// Only devices have numbered rows. The others are timers and calls between CPUs.
fn interrupts(table: &str, cpu: usize) -> u64 {
    let (mut rows, name) = (table.lines().map(str::split_whitespace), format!("CPU{cpu}"));
    let Some(column) = rows.next().and_then(|mut head| head.position(|each| each == name)) else {
        return 0;
    };
    let count = |mut row: std::str::SplitWhitespace| {
        row.next()?.trim_end_matches(':').parse::<u32>().ok()?;
        row.nth(column)?.parse::<u64>().ok()
    };
    rows.filter_map(count).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_devices_count_and_an_offline_cpu_has_no_column() {
        let table =
            "  CPU0 CPU2\n 24: 1 20 IO-APIC 4-edge\n 36: 2 300 PCI-MSIX\nLOC: 99 99 timer\n";
        assert_eq!([0, 1, 2].map(|cpu| interrupts(table, cpu)), [3, 0, 320]);
    }
}
