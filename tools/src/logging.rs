//! The server's log. A thread of its own writes it, so that a slow or stuck reader of standard
//! error holds up no other.

use std::fmt;
use std::io::{self, IsTerminal, Write, stderr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, SyncSender};
use std::time::{Duration, Instant};

use serde_json::json;
use tracing::{Event, Level};
use tracing_subscriber::Registry;
use tracing_subscriber::fmt::format::{DefaultFields, Writer};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};

/// Past this many waiting lines, further ones are counted and dropped.
const MAX_WAITING: usize = 4096;
/// Clients choose the paths that some lines quote.
const MAX_MESSAGE: usize = 8 << 10;
/// How long the process waits for its last lines to be written.
const LAST_LINES_LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// The time, the level and the message
    Text,
    /// An object on each line, with timestamp, level and message
    Json,
}

#[derive(Clone, Copy)]
struct Style {
    format: Format,
    coloured: bool,
}

impl Style {
    /// Always one line, whatever a client has put into `message`.
    fn line(self, level: Level, message: &str) -> String {
        let time = format!("{:.6}", jiff::Timestamp::now());
        let kept = &message[..message.floor_char_boundary(MAX_MESSAGE)];
        let message = if kept.len() < message.len() { format!("{kept}...") } else { kept.into() };
        if let Format::Json = self.format {
            let level = level.as_str();
            return format!("{}\n", json!({"timestamp": time, "level": level, "message": message}));
        }
        let (on, off) = match level {
            Level::ERROR if self.coloured => ("\x1b[31m", "\x1b[0m"),
            Level::WARN if self.coloured => ("\x1b[33m", "\x1b[0m"),
            _ => ("", ""),
        };
        let mut line = format!("{time} {on}{level:>5}{off} ");
        for letter in message.chars() {
            if letter.is_control() || matches!(letter, '\u{2028}' | '\u{2029}') {
                line.extend(letter.escape_default());
            } else {
                line.push(letter);
            }
        }
        line + "\n"
    }
}

impl FormatEvent<Registry, DefaultFields> for Style {
    fn format_event(
        &self,
        context: &FmtContext<'_, Registry, DefaultFields>,
        mut output: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut message = String::new();
        context.format_fields(Writer::new(&mut message), event)?;
        output.write_str(&self.line(*event.metadata().level(), &message))
    }
}

struct Queue {
    lines: SyncSender<Vec<u8>>,
    waiting: AtomicU64,
    dropped: AtomicU64,
}

/// Dropping it waits for what has been logged to be written.
pub struct Log(Arc<Queue>);

impl Log {
    pub fn start(level: Level, format: Format) -> Log {
        let style = Style { format, coloured: stderr().is_terminal() };
        let log = Log::writing_to(stderr(), style);
        tracing_subscriber::fmt()
            .with_writer(log.0.clone())
            .with_max_level(level)
            .event_format(style)
            .init();
        log
    }

    fn writing_to(mut output: impl Write + Send + 'static, style: Style) -> Log {
        let (lines, queued) = mpsc::sync_channel::<Vec<u8>>(MAX_WAITING);
        let queue = Arc::new(Queue { lines, waiting: 0.into(), dropped: 0.into() });
        let log = Log(queue.clone());
        let write_lines = move || {
            // There is nowhere to report a failed write, and it is no reason to stop serving.
            for line in queued {
                _ = output.write_all(&line);
                if let count @ 1.. = queue.dropped.swap(0, Relaxed) {
                    let note = format!("{count} lines were dropped: the log was not being read");
                    _ = output.write_all(style.line(Level::WARN, &note).as_bytes());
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
        self.waiting.fetch_add(1, Relaxed);
        if self.lines.try_send(line.to_vec()).is_err() {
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

    fn style(format: Format) -> Style {
        Style { format, coloured: false }
    }

    #[test]
    fn a_message_cannot_forge_a_line_or_steer_a_terminal() {
        let line = style(Format::Text).line(Level::WARN, "/é\nERROR forged\r\x1b[2J");
        assert!(line.ends_with("Z  WARN /é\\nERROR forged\\r\\u{1b}[2J\n"), "{line}");
    }

    #[test]
    fn json_stays_whole_when_a_message_is_cut() {
        let line = style(Format::Json).line(Level::INFO, &"\"\n€".repeat(MAX_MESSAGE));
        let object: serde_json::Value = serde_json::from_str(&line).unwrap();
        let message = object["message"].as_str().unwrap();
        assert!(message.starts_with("\"\n€") && message.len() <= MAX_MESSAGE + "...".len());
        assert_eq!((line.lines().count(), object["level"].as_str()), (1, Some("INFO")));
    }

    #[test]
    fn a_log_that_nobody_reads_blocks_nobody_and_says_what_it_dropped() {
        let (unread, output) = io::pipe().unwrap();
        let log = Log::writing_to(output, style(Format::Text));
        let line = "a line\n".repeat(20);
        (0..3 * MAX_WAITING).for_each(|_| (&*log.0).write_all(line.as_bytes()).unwrap());
        let mut lines = BufReader::new(unread).lines().map(Result::unwrap);
        assert!(lines.any(|line| line.contains("lines were dropped")));
    }
}
