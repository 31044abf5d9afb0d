//! How other cores follow the tree: the commit mark, and a cursor for each.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use zabra_proto::Zxid;

use super::sync::{AtomicU64, Mutex};
use super::view::{Layers, View};

/// What the writer tells its readers.
pub(super) struct Shared {
    mark: AtomicU64,
    /// Counts replacements of `layers`, so that readers take the lock only after one.
    layers_changes: AtomicU64,
    layers: Mutex<Arc<Layers>>,
}

impl Shared {
    pub fn new(layers: Arc<Layers>, mark: Zxid) -> Shared {
        Shared {
            mark: AtomicU64::new(mark.0),
            layers_changes: AtomicU64::new(0),
            layers: Mutex::new(layers),
        }
    }

    fn layers(&self) -> Arc<Layers> {
        self.layers.lock().expect("nothing panics under this lock").clone()
    }

    pub fn replace_layers(&self, layers: Arc<Layers>) {
        *self.layers.lock().expect("nothing panics under this lock") = layers;
        self.layers_changes.fetch_add(1, Release);
    }
}

/// Permission to show readers everything up to a committed zxid.
#[must_use = "readers see nothing until it is published"]
pub struct CommitMark {
    pub(super) shared: Arc<Shared>,
    pub(super) zxid: Zxid,
}

impl CommitMark {
    /// Call it once every core can reach the outcomes up to this mark.
    pub fn publish(self) {
        self.shared.mark.fetch_max(self.zxid.0, Release);
    }
}

/// A cursor as the writer sees it, on a cache line of its own.
#[repr(align(128))]
pub(super) struct Announced(AtomicU64);

impl Announced {
    pub fn get(&self) -> Zxid {
        Zxid(self.0.load(Acquire))
    }
}

/// One core's handle on the tree. Nothing visible at its cursor is freed until it moves on.
pub struct Reader {
    shared: Arc<Shared>,
    announced: Arc<Announced>,
    layers: Arc<Layers>,
    layers_changes: u64,
    mark: Zxid,
    cursor: Zxid,
}

impl Reader {
    pub(super) fn new(shared: Arc<Shared>, cursor: Zxid) -> (Reader, Arc<Announced>) {
        let announced = Arc::new(Announced(AtomicU64::new(cursor.0)));
        let (layers, layers_changes) = (shared.layers(), shared.layers_changes.load(Relaxed));
        let reader = Reader {
            shared,
            announced: announced.clone(),
            layers,
            layers_changes,
            mark: cursor,
            cursor,
        };
        (reader, announced)
    }

    /// The latest commit mark. The cursor may then move as far as that.
    pub fn load_mark(&mut self) -> Zxid {
        self.mark = self.mark.max(Zxid(self.shared.mark.load(Acquire)));
        // After the mark, so that these layers hold everything up to it.
        let changes = self.shared.layers_changes.load(Acquire);
        if changes != self.layers_changes {
            (self.layers, self.layers_changes) = (self.shared.layers(), changes);
        }
        self.mark
    }

    #[inline]
    pub fn cursor(&self) -> Zxid {
        self.cursor
    }

    #[inline]
    pub fn advance(&mut self, zxid: Zxid) {
        assert!(
            (self.cursor..=self.mark).contains(&zxid),
            "{zxid} is outside {}..={}",
            self.cursor,
            self.mark
        );
        self.cursor = zxid;
    }

    /// Lets the writer free what lies behind the cursor.
    pub fn announce(&mut self) {
        if self.announced.0.load(Relaxed) != self.cursor.0 {
            self.announced.0.store(self.cursor.0, Release);
        }
    }

    #[inline]
    pub fn view(&self) -> View<'_> {
        // SAFETY: the cursor is committed, so nothing at it is popped. The announced cursor, which
        // bounds the horizon, is at or below it and cannot move while `self` is borrowed.
        unsafe { View::new(&self.layers, self.cursor) }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.announced.0.store(u64::MAX, Release);
    }
}
