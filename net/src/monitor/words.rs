//! Four-letter words. Listings have a thread to themselves, so that no probe waits behind one.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};

use zabra_engine::front::Front;
use zabra_engine::txn::Lane;
use zabra_monitor::{NOT_SERVING, words};

use super::{MAX_LISTINGS, Monitor, TOO_MANY_LISTINGS};
use crate::{clients, cores};

const LISTINGS: [&str; 4] = ["dump", "wchc", "wchp", "wchs"];

/// It knows all of ZooKeeper's, so that none is taken for the length of a frame.
pub fn four_letter_word(bytes: &[u8; 4]) -> Option<&'static str> {
    words::ALL.into_iter().find(|word| word.as_bytes() == bytes)
}

/// A word, and the socket that waits for the answer.
pub struct Probe {
    pub word: &'static str,
    /// The mask that follows `stmk`.
    pub argument: Option<i64>,
    pub lane: Lane,
    pub key: usize,
}

pub fn start(monitor: Arc<Monitor>, probes: mpsc::Receiver<Probe>) -> io::Result<()> {
    let (lister, (listings, waiting)) = (monitor.clone(), mpsc::sync_channel(MAX_LISTINGS));
    cores::start_waiter("listings", move || {
        for probe in waiting {
            let text = lister.in_turn(|| lister.answer(&probe));
            lister.reply(&probe, text.unwrap_or_else(|| format!("{TOO_MANY_LISTINGS}\n")));
        }
    })?;
    cores::start_waiter("monitor", move || {
        for probe @ Probe { word, .. } in probes {
            let config = &monitor.about.config;
            // Clients send `isro` to find a server that takes writes.
            if !(config.four_letter_words.allows(word) || word == "isro" && config.read_only_mode) {
                let refusal = "is not executed because it is not in the whitelist.";
                monitor.reply(&probe, format!("{word} {refusal}\n"));
            } else if !LISTINGS.contains(&word) {
                monitor.reply(&probe, monitor.answer(&probe));
            } else if let Err(mpsc::TrySendError::Full(probe)) = listings.try_send(probe) {
                monitor.reply(&probe, format!("{TOO_MANY_LISTINGS}\n"));
            }
        }
    })
}

impl Monitor {
    fn reply(&self, &Probe { lane, key, .. }: &Probe, text: String) {
        self.cores[usize::from(lane)].post(clients::Mail::Answer { key, text });
    }

    fn answer(&self, probe: &Probe) -> String {
        match (probe.word, probe.argument) {
            ("ruok", _) => "imok".into(),
            ("envi", _) => words::envi(&self.environment()),
            ("stmk", Some(mask)) => {
                self.trace_mask.store(mask, Relaxed);
                mask.to_string()
            }
            ("gtmk" | "stmk", _) => self.trace_mask.load(Relaxed).to_string(),
            ("isro", _) => match self.serving().map(|figures| figures.report.is_read_only) {
                None => "null".into(),
                Some(true) => "ro".into(),
                Some(false) => "rw".into(),
            },
            (word, _) => self.answer_if_serving(word).unwrap_or_else(|| format!("{NOT_SERVING}\n")),
        }
    }

    fn answer_if_serving(&self, word: &str) -> Option<String> {
        let figures = self.serving()?;
        let reset =
            |reset, what| self.visit_cores(reset).map(|()| format!("{what} stats reset.\n"));
        Some(match word {
            "conf" => words::conf(&figures, self.directory_sizes()),
            "cons" => words::cons(&figures),
            "crst" => reset(Front::reset_connection_stats, "Connection")?,
            "dirs" => words::dirs(self.directory_sizes()),
            "dump" => words::dump(&figures, &self.sessions()?),
            "hash" => words::hash(&self.digests()?),
            "mntr" => words::mntr(&self.survey(figures)?),
            "srst" => reset(Front::reset_server_stats, "Server")?,
            "srvr" => words::srvr(&figures),
            "stat" => words::stat(&figures),
            "wchc" => words::wchc(&self.watches()?),
            "wchp" => words::wchp(&self.watches()?),
            "wchs" => words::wchs(&self.watches()?),
            _ => return None,
        })
    }
}
