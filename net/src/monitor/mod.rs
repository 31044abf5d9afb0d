//! Four-letter words. They are answered on a thread of their own, from the hot threads' figures.

mod text;

use std::sync::{Arc, mpsc};
use std::time::SystemTime;

use rustix::process::{Resource, getrlimit};
use zabra_config::Config;
use zabra_engine::front::Report;
use zabra_engine::txn::Lane;
use zabra_zab::Mode;

use self::text::Figures;
use crate::mail::Mailbox;
use crate::{clients, clock, pipeline};

/// All of ZooKeeper's, so that none is taken for the length of a frame.
const WORDS: [&str; 18] = [
    "conf", "cons", "crst", "dirs", "dump", "envi", "gtmk", "hash", "isro", "mntr", "ruok", "srst",
    "srvr", "stat", "stmk", "wchc", "wchp", "wchs",
];
/// The release whose behaviour Zabra has. Clients and monitors go by it.
const ZOOKEEPER_VERSION: &str = "3.9.5";

pub fn four_letter_word(bytes: &[u8; 4]) -> Option<&'static str> {
    WORDS.into_iter().find(|word| word.as_bytes() == bytes)
}

/// A word, and the socket that waits for the answer.
pub struct Probe {
    pub word: &'static str,
    /// The mask that follows `stmk`.
    pub argument: Option<i64>,
    pub lane: Lane,
    pub key: usize,
}

pub struct Monitor {
    config: Arc<Config>,
    pipeline: Mailbox<pipeline::Mail>,
    cores: Vec<Mailbox<clients::Mail>>,
    version: String,
}

impl Monitor {
    pub fn new(
        config: Arc<Config>,
        pipeline: Mailbox<pipeline::Mail>,
        cores: Vec<Mailbox<clients::Mail>>,
    ) -> Monitor {
        let built = std::fs::metadata("/proc/self/exe").and_then(|program| program.modified());
        let built = humantime::format_rfc3339(built.unwrap_or(SystemTime::UNIX_EPOCH)).to_string();
        let (release, day, minute) = (env!("CARGO_PKG_VERSION"), &built[..10], &built[11..16]);
        let version = format!("{ZOOKEEPER_VERSION}-zabra-{release}, built on {day} {minute} UTC");
        Monitor { config, pipeline, cores, version }
    }

    pub fn run(self, probes: mpsc::Receiver<Probe>) {
        for Probe { word, lane, key, .. } in probes {
            let text = self.answer(word);
            self.cores[usize::from(lane)].post(clients::Mail::Answer { key, text });
        }
    }

    fn answer(&self, word: &str) -> String {
        let format = match word {
            _ if !self.config.four_letter_words.allows(word) => {
                return format!("{word} is not executed because it is not in the whitelist.\n");
            }
            "ruok" => return "imok".into(),
            // kazoo asks it for the server's version.
            "envi" => return format!("Environment:\nzookeeper.version={}\n", self.version),
            "srvr" => Figures::srvr,
            "stat" => Figures::stat,
            "mntr" => Figures::mntr,
            _ => return format!("{word} is not supported by Zabra.\n"),
        };
        let not_serving = || "This ZooKeeper instance is not currently serving requests\n".into();
        self.gather().as_ref().map_or_else(not_serving, format)
    }

    /// `None` if the member is not serving.
    fn gather(&self) -> Option<Figures<'_>> {
        let summary = self.pipeline.ask(pipeline::Mail::Summarise).recv().ok()?;
        let mode = match summary.mode {
            Mode::Looking => return None,
            Mode::Leader if self.config.ensemble.is_none() => "standalone",
            Mode::Leader => "leader",
            Mode::Follower => "follower",
            Mode::Observer => "observer",
        };
        let mut report = Report::default();
        for core in &self.cores {
            report.merge(core.ask(clients::Mail::Report).recv().ok()?);
        }
        Some(Figures {
            version: &self.version,
            mode,
            summary,
            report,
            uptime: clock::now(),
            open_files: std::fs::read_dir("/proc/self/fd").map_or(0, Iterator::count),
            max_files: getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX),
        })
    }
}
