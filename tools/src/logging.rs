//! The server's log. A thread of its own writes it, so that a slow or stuck reader of standard
//! error holds up no other.

use std::io::{self, IsTerminal, Write, stderr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, SyncSender};
use std::time::{Duration, Instant};

use tracing::Level;

/// Past this many waiting lines, further ones are counted and dropped.
const MAX_WAITING: usize = 4096;
/// Clients choose the paths that some lines quote.
const MAX_LINE: usize = 8 << 10;
/// How long the process waits for its last lines to be written.
const LAST_LINES_LIMIT: Duration = Duration::from_secs(2);

struct Queue {
    lines: SyncSender<Vec<u8>>,
    waiting: AtomicU64,
    dropped: AtomicU64,
}

/// Dropping it waits for what has been logged to be written.
pub struct Log(Arc<Queue>);

impl Log {
    pub fn start(level: Level) -> Log {
        let log = Log::writing_to(stderr());
        tracing_subscriber::fmt()
            .with_writer(log.0.clone())
            .with_ansi(stderr().is_terminal())
            .with_max_level(level)
            .with_target(false)
            .init();
        log
    }

    fn writing_to(mut output: impl Write + Send + 'static) -> Log {
        let (lines, queued) = mpsc::sync_channel::<Vec<u8>>(MAX_WAITING);
        let queue = Arc::new(Queue { lines, waiting: 0.into(), dropped: 0.into() });
        let log = Log(queue.clone());
        let write_lines = move || {
            // There is nowhere to report a failed write, and it is no reason to stop serving.
            for line in queued {
                _ = output.write_all(&line);
                if let count @ 1.. = queue.dropped.swap(0, Relaxed) {
                    _ = writeln!(output, "{count} lines were dropped: the log was not being read");
                }
                queue.waiting.fetch_sub(1, Relaxed);
            }
        };
        let thread = std::thread::Builder::new().name("log".into());
        thread.spawn(write_lines).expect("the first thread starts");
        log
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        let start = Instant::now();
        while self.0.waiting.load(Relaxed) > 0 && start.elapsed() < LAST_LINES_LIMIT {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

/// Each write is one whole line.
impl Write for &Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let kept = match line.len() > MAX_LINE {
            true => [&line[..MAX_LINE], b"...\n"].concat(),
            false => line.to_vec(),
        };
        self.waiting.fetch_add(1, Relaxed);
        if self.lines.try_send(kept).is_err() {
            self.waiting.fetch_sub(1, Relaxed);
            self.dropped.fetch_add(1, Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    fn a_log_that_nobody_reads_blocks_nobody_and_says_what_it_dropped() {
        let (unread, output) = io::pipe().unwrap();
        let log = Log::writing_to(output);
        let line = "a line\n".repeat(20);
        (0..3 * MAX_WAITING).for_each(|_| (&*log.0).write_all(line.as_bytes()).unwrap());
        let mut lines = BufReader::new(unread).lines().map(Result::unwrap);
        assert!(lines.any(|line| line.contains("lines were dropped")));
    }
}
