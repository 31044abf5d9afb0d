//! The audit log's file, and the thread that writes it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use zabra_engine::front::{AuditEvent, Complaints};
use zabra_monitor::audit::Lines;

use super::host;
use crate::{ServeError, clock, cores};

/// Past this many waiting bytes, further events are counted and dropped.
const MAX_WAITING: usize = 64 << 20;
const MAX_FILE_SIZE: u64 = 100 << 20;
const OLD_FILES: u32 = 10;
/// How long the process waits for its last lines to be written.
const LAST_LINES_LIMIT: Duration = Duration::from_secs(2);

enum Entry {
    Events(Vec<AuditEvent>),
    /// An operation and its result. The sender hears when it has been written.
    Own(&'static str, &'static str, mpsc::Sender<()>),
}

#[derive(Default)]
struct Counts {
    waiting_bytes: AtomicUsize,
    lost: AtomicU64,
}

/// Does nothing if there is no audit log.
#[derive(Clone, Default)]
pub struct AuditLog {
    entries: Option<mpsc::Sender<Entry>>,
    counts: Arc<Counts>,
}

impl AuditLog {
    pub fn open(path: Option<&Path>) -> Result<AuditLog, ServeError> {
        let Some(path) = path else { return Ok(AuditLog::default()) };
        let file = append_to(path);
        let file = file.map_err(|source| ServeError::AuditLog { file: path.into(), source })?;
        let (entries, queued) = mpsc::channel();
        let log = AuditLog { entries: Some(entries), counts: Arc::default() };
        let writer = Writer { path: path.into(), file, counts: log.counts.clone() };
        cores::start_waiter("audit", move || writer.run(queued))?;
        Ok(log)
    }

    /// Never waits, so a hot thread may call it.
    #[inline]
    pub fn record(&self, events: Vec<AuditEvent>) {
        let Some(entries) = self.entries.as_ref().filter(|_| !events.is_empty()) else { return };
        if self.counts.waiting_bytes.load(Relaxed) > MAX_WAITING {
            self.counts.lost.fetch_add(events.len() as u64, Relaxed);
        } else {
            self.counts.waiting_bytes.fetch_add(size(&events), Relaxed);
            _ = entries.send(Entry::Events(events));
        }
    }

    pub fn life(&self) -> Life {
        Life { log: self.clone(), has_begun: false }
    }

    /// Returns once this and all before it are in the file.
    fn record_own(&self, operation: &'static str, result: &'static str) {
        let (written, is_written) = mpsc::channel();
        if let Some(entries) = &self.entries {
            _ = entries.send(Entry::Own(operation, result, written));
            _ = is_written.recv_timeout(LAST_LINES_LIMIT);
        }
    }

    pub fn lost(&self) -> u64 {
        self.counts.lost.load(Relaxed)
    }
}

/// Records the server's start, and when dropped its stop, or else that the start failed.
pub struct Life {
    log: AuditLog,
    has_begun: bool,
}

impl Life {
    pub fn begin(&mut self) {
        self.has_begun = true;
        self.log.record_own("serverStart", "success");
    }
}

impl Drop for Life {
    fn drop(&mut self) {
        match self.has_begun {
            true => self.log.record_own("serverStop", "invoked"),
            false => self.log.record_own("serverStart", "failure"),
        }
    }
}

fn size(events: &[AuditEvent]) -> usize {
    let texts = events.iter().flat_map(|event| [&event.user, &event.path, &event.acl]);
    size_of_val(events) + texts.flatten().map(String::len).sum::<usize>()
}

struct Writer {
    path: PathBuf,
    file: File,
    counts: Arc<Counts>,
}

impl Writer {
    fn run(mut self, queued: mpsc::Receiver<Entry>) {
        let (user, mut complaints, mut known_lost) = (host::user().0, Complaints::default(), 0);
        for first in &queued {
            let (mut lines, mut waiters) = (Lines::new(clock::read().wall_ms, &user), Vec::new());
            for entry in [first].into_iter().chain(queued.try_iter().take(256)) {
                match entry {
                    Entry::Events(events) => {
                        events.iter().for_each(|event| lines.add_event(event));
                        self.counts.waiting_bytes.fetch_sub(size(&events), Relaxed);
                    }
                    Entry::Own(operation, result, written) => {
                        lines.add_own(operation, result);
                        waiters.push(written);
                    }
                }
            }
            let reason = self.write(&lines.text).err().map(|error| {
                self.counts.lost.fetch_add(lines.text.lines().count() as u64, Relaxed);
                error.to_string()
            });
            let lost = self.counts.lost.load(Relaxed);
            if std::mem::replace(&mut known_lost, lost) < lost {
                let (file, reason) = (self.path.display(), reason.as_deref().unwrap_or("too slow"));
                let complaint = format_args!("{file}: {lost} audit lines lost so far: {reason}");
                complaints.warn(clock::now(), complaint);
            }
            waiters.into_iter().for_each(|written| _ = written.send(()));
        }
    }

    fn write(&mut self, text: &str) -> io::Result<()> {
        let open = self.file.metadata()?;
        // A tool such as logrotate may have moved it.
        let is_in_place = fs::metadata(&self.path).is_ok_and(|named| named.ino() == open.ino());
        let is_full = is_in_place && open.len() >= MAX_FILE_SIZE && !self.path.is_symlink();
        if is_full {
            rotate(&self.path)?;
        }
        if is_full || !is_in_place {
            self.file = append_to(&self.path)?;
        }
        self.file.write_all(text.as_bytes())
    }
}

fn append_to(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::options().create(true).append(true).mode(0o640).open(path)
}

fn rotate(path: &Path) -> io::Result<()> {
    let old = |age: u32| path.with_added_extension(age.to_string());
    for age in (1..OLD_FILES).rev().filter(|&age| old(age).exists()) {
        fs::rename(old(age), old(age + 1))?;
    }
    fs::rename(path, old(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_file_is_moved_aside_and_the_oldest_goes() {
        let dir = tempfile::tempdir().unwrap();
        let log = AuditLog::open(Some(&dir.path().join("audit.log"))).unwrap();
        let file = |name| append_to(&dir.path().join(name)).unwrap();
        for round in 0..=u64::from(OLD_FILES) {
            file("audit.log").set_len(MAX_FILE_SIZE + round).unwrap();
            log.record_own("serverStart", "success");
        }
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 11);
        assert_eq!(file("audit.log.10").metadata().unwrap().len(), MAX_FILE_SIZE + 1);
        assert_eq!(fs::read_to_string(dir.path().join("audit.log")).unwrap().lines().count(), 1);
    }

    #[test]
    fn events_that_cannot_wait_are_counted() {
        let (entries, _unread) = mpsc::channel();
        let stuck = AuditLog { entries: Some(entries), ..AuditLog::default() };
        let event = AuditEvent { path: Some("a".repeat(MAX_WAITING / 4)), ..AuditEvent::default() };
        (0..7).for_each(|_| stuck.record(vec![event.clone()]));
        assert_eq!(stuck.lost(), 3);
    }
}
