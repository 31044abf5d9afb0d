//! The two threads that do the replica's chores.

use std::io;
use std::sync::mpsc;

use zabra_engine::store::{Chore, Done, Store};

use crate::mail::Mailbox;
use crate::pipeline::{Mail, Segment};
use crate::{Files, cores};

/// On a shared CPU, a snapshot gets about a quarter of the time.
const SNAPSHOT_NICENESS: i32 = 5;

pub struct Background {
    quick: mpsc::Sender<Chore>,
    slow: mpsc::Sender<Chore>,
}

impl Background {
    pub fn start(
        store: &Store<Files>,
        cpu: Option<usize>,
        pipeline: &Mailbox<Mail>,
    ) -> io::Result<Self> {
        let start = |name, niceness| {
            let (store, pipeline) = (store.clone(), pipeline.clone());
            let (sender, chores) = mpsc::channel();
            let work = move || {
                // On Linux this is per thread. A sandbox may refuse it, and no harm is done.
                _ = rustix::process::nice(niceness);
                for chore in chores {
                    let done = store.perform(chore);
                    if let Done::Prepared { segment, .. } = done {
                        pipeline.post(Mail::Segment(Segment::open(&store, segment)));
                    }
                    pipeline.post(Mail::Done(done));
                }
            };
            cores::start(name, cpu, work).map(|()| sender)
        };
        Ok(Background { quick: start("chores", 0)?, slow: start("snapshots", SNAPSHOT_NICENESS)? })
    }

    pub fn assign(&self, chore: Chore) {
        let queue = if chore.is_slow() { &self.slow } else { &self.quick };
        queue.send(chore).expect("the background threads outlive the pipeline");
    }
}
