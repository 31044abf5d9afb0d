//! How long the log's disk takes to make a write durable.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags, fcntl_setfl, open};

use super::Finding;

const TOPIC: &str = "flush";
const WRITES: usize = 500;
const TIME_LIMIT: Duration = Duration::from_secs(2);
/// Flash with power-loss protection stays well below this.
const SLOW: Duration = Duration::from_millis(2);
const STALL: Duration = Duration::from_millis(100);

#[repr(align(4096))]
struct Block([u8; 4096]);

pub fn check(dir: &Path) -> Finding {
    match measure(dir) {
        Ok(times) => judge(times),
        Err(error) => {
            let text = format!("cannot be measured in {}: {error}.", dir.display());
            Finding::advice(TOPIC, text)
        }
    }
}

/// Writes as the log does: block by block, past the cache, over bytes that are on the disk already.
fn measure(dir: &Path) -> io::Result<Vec<Duration>> {
    // The file never has a name, so nothing is left even if this process is killed.
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::DSYNC | OFlags::CLOEXEC;
    let file = File::from(open(dir, flags, Mode::WUSR)?);
    let block = Block([0x5a; _]);
    file.write_all_at(&vec![0; WRITES * block.0.len()], 0)?;
    // The log too goes through the cache where the file system allows nothing else.
    _ = fcntl_setfl(&file, OFlags::DIRECT);

    let (mut times, began) = (Vec::new(), Instant::now());
    while times.is_empty() || times.len() < WRITES && began.elapsed() < TIME_LIMIT {
        let start = Instant::now();
        file.write_all_at(&block.0, (times.len() * block.0.len()) as u64)?;
        times.push(start.elapsed());
    }
    Ok(times)
}

pub fn judge(mut times: Vec<Duration>) -> Finding {
    times.sort();
    let (count, worst) = (times.len(), times[times.len() - 1]);
    let (median, p99) = (times[count / 2], times[count * 99 / 100]);
    let seen = format!(
        "{count} durable writes of 4 KiB: median {median:.1?}, p99 {p99:.1?}, worst {worst:.1?}"
    );
    let trouble = if median > SLOW {
        "Every write waits that long: use NVMe with power-loss protection for dataLogDir"
    } else if worst > STALL {
        "The disk stalls now and then: keep other programs off it"
    } else {
        return Finding::fine(TOPIC, seen);
    };
    Finding::advice(TOPIC, format!("{seen}. {trouble}."))
}
