//! The pair of bounded rings between the pipeline and a connection thread.

use std::sync::Arc;

use rtrb::{Consumer, Producer, PushError, RingBuffer};
use zabra_engine::front::{Feed, Upstream};

use crate::mail::Doorbell;

const CAPACITY: usize = 1024;

pub fn connect(pipeline: &Arc<Doorbell>, core: &Arc<Doorbell>) -> (PipelineEnd, CoreEnd) {
    let (feed_in, feed_out) = RingBuffer::new(CAPACITY);
    let (upstream_in, upstream_out) = RingBuffer::new(CAPACITY);
    (
        PipelineEnd { feed: feed_in, upstream: upstream_out, core: core.clone(), is_fed: false },
        CoreEnd { feed: feed_out, upstream: upstream_in, pipeline: pipeline.clone() },
    )
}

pub struct PipelineEnd {
    feed: Producer<Feed>,
    upstream: Consumer<Upstream>,
    core: Arc<Doorbell>,
    is_fed: bool,
}

impl PipelineEnd {
    /// Waits for a core that is this far behind. If it is stuck, the member's heartbeats stop
    /// with it, and the others elect a leader that works.
    pub fn feed(&mut self, mut feed: Feed) {
        while let Err(PushError::Full(refused)) = self.feed.push(feed) {
            feed = refused;
            self.core.ring();
            std::thread::yield_now();
        }
        self.is_fed = true;
    }

    pub fn wake_if_fed(&mut self) {
        if std::mem::take(&mut self.is_fed) {
            self.core.ring();
        }
    }

    pub fn upstream(&mut self) -> impl Iterator<Item = Upstream> {
        let waiting = self.upstream.slots();
        self.upstream.read_chunk(waiting).into_iter().flatten()
    }
}

pub struct CoreEnd {
    feed: Consumer<Feed>,
    upstream: Producer<Upstream>,
    pipeline: Arc<Doorbell>,
}

impl CoreEnd {
    pub fn next_feed(&mut self) -> Option<Feed> {
        self.feed.pop().ok()
    }

    /// Sends what `take` gives, unless the ring is full. A core never waits for the pipeline: its
    /// next batch just grows. False if it should try again soon.
    pub fn send(&mut self, take: impl FnOnce() -> Option<Upstream>) -> bool {
        let Ok(slot) = self.upstream.write_chunk_uninit(1) else { return false };
        if slot.fill_from_iter(take()) > 0 {
            self.pipeline.ring();
        }
        true
    }
}
