//! The two threads that do the replica's chores.

use std::io;
use std::sync::mpsc;
use std::time::Duration;

use zabra_engine::store::{Chore, Done, Store};

use crate::mail::Mailbox;
use crate::pipeline::{Mail, Segment};
use crate::{Files, cores};

/// On a shared CPU, a snapshot gets about a quarter of the time.
const SNAPSHOT_NICENESS: i32 = 5;
const LOOK_FOR_ROOM_EVERY: Duration = Duration::from_millis(200);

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
                chores.into_iter().for_each(|chore| perform(&store, chore, &pipeline));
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

/// Returns only once the chore is done, however long the disk stays full.
fn perform(store: &Store<Files>, mut chore: Chore, pipeline: &Mailbox<Mail>) {
    loop {
        let mut done = store.perform(chore);
        let repeat = match &mut done {
            Done::NoRoom { repeat, .. } => repeat.take(),
            Done::Prepared { segment, .. } => {
                pipeline.post(Mail::Segment(Segment::open(store, *segment)));
                None
            }
            _ => None,
        };
        pipeline.post(Mail::Done(done));
        let Some(repeat) = repeat else { return };
        std::thread::sleep(LOOK_FOR_ROOM_EVERY);
        chore = repeat;
    }
}
