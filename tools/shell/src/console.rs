//! Standard output and error, and the watch events that come between the commands' own output.

use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use jiff::tz::TimeZone;
use zabra_proto::Stat;

use crate::client::{Listener, Notice};
use crate::format;

const POISONED: &str = "a thread panicked with the inbox locked";

/// Events wait here for their turn. While a command runs they come before its next output; while
/// the shell waits for input, another thread shows them as they arrive.
#[derive(Default)]
struct Inbox {
    mail: Mutex<Mail>,
    changed: Condvar,
}

#[derive(Default)]
struct Mail {
    text: String,
    muted: bool,
    at_prompt: bool,
}

impl Inbox {
    fn lock(&self) -> MutexGuard<'_, Mail> {
        self.mail.lock().expect(POISONED)
    }
}

pub struct Console {
    stdout: BufWriter<Stdout>,
    stdout_is_terminal: bool,
    stderr_is_terminal: bool,
    /// The first failure to write to standard output.
    broken: Option<io::Error>,
    inbox: Arc<Inbox>,
}

impl Console {
    pub fn new() -> Console {
        Console {
            stdout: BufWriter::new(io::stdout()),
            stdout_is_terminal: io::stdout().is_terminal(),
            stderr_is_terminal: io::stderr().is_terminal(),
            broken: None,
            inbox: Arc::default(),
        }
    }

    /// Writes to standard output, with no line break.
    pub fn print(&mut self, text: &str) {
        let events = std::mem::take(&mut self.inbox.lock().text);
        for text in [&events, text] {
            let text = if self.stdout_is_terminal { format::harmless(text) } else { text.into() };
            let written = self.stdout.write_all(text.as_bytes());
            self.broken = self.broken.take().or(written.err());
        }
    }

    pub fn out(&mut self, line: impl Into<String>) {
        self.print(&(line.into() + "\n"));
    }

    pub fn stat(&mut self, stat: &Stat) {
        self.out(format::stat(stat, &TimeZone::system()));
    }

    pub fn err(&mut self, line: impl Into<String>) {
        self.flush();
        let line = line.into() + "\n";
        let line = if self.stderr_is_terminal { format::harmless(&line) } else { (&line).into() };
        // There is nowhere left to complain to.
        _ = io::stderr().write_all(line.as_bytes());
    }

    pub fn flush(&mut self) {
        self.print("");
        let flushed = self.stdout.flush();
        self.broken = self.broken.take().or(flushed.err());
    }

    pub fn broken(&self) -> Option<&io::Error> {
        self.broken.as_ref()
    }

    pub fn listener(&self) -> Listener {
        let inbox = self.inbox.clone();
        Box::new(move |notice: Notice| {
            let mut mail = inbox.lock();
            if !mail.muted {
                mail.text += &format!("\nWATCHER::\n\n{notice}\n");
                inbox.changed.notify_one();
            }
        })
    }

    pub fn prints_events(&self) -> bool {
        !self.inbox.lock().muted
    }

    pub fn print_events(&self, on: bool) {
        self.inbox.lock().muted = !on;
    }

    /// Starts the thread that hands `show` the events which arrive during [`Console::await_input`].
    pub fn show_live_events(&self, mut show: impl FnMut(String) + Send + 'static) {
        let (inbox, is_terminal) = (self.inbox.clone(), self.stdout_is_terminal);
        std::thread::spawn(move || {
            loop {
                let quiet = |mail: &mut Mail| mail.text.is_empty() || !mail.at_prompt;
                let mut mail = inbox.changed.wait_while(inbox.lock(), quiet).expect(POISONED);
                let text = std::mem::take(&mut mail.text);
                // Showing may block, and the session must go on meanwhile.
                drop(mail);
                show(if is_terminal { format::harmless(&text).into() } else { text });
            }
        });
    }

    pub fn await_input<T>(&mut self, read: impl FnOnce() -> T) -> T {
        self.flush();
        self.inbox.lock().at_prompt = true;
        self.inbox.changed.notify_one();
        let input = read();
        self.inbox.lock().at_prompt = false;
        input
    }
}
