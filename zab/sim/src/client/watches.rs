//! A client's watches, and the check that each fires once, rightly and in time.

use zabra_proto::{ErrorCode, EventType, Zxid};

use crate::oracle::{Model, WatchKind};
use crate::{Call, Reply};

#[derive(Debug)]
struct Watch {
    kind: WatchKind,
    path: String,
    since: Zxid,
}

impl Watch {
    fn trigger(&self, model: &Model) -> Option<(Zxid, EventType)> {
        model.trigger(self.kind, &self.path, self.since)
    }

    /// What a server at `zxid` owes a client that comes back with this watch.
    fn missed(&self, model: &Model, zxid: Zxid) -> Option<EventType> {
        self.trigger(model).filter(|(changed_at, _)| *changed_at <= zxid)?;
        match (self.kind, model.exists(&self.path, zxid)) {
            // As in ZooKeeper, a node that came and went leaves nothing to tell by.
            (WatchKind::Exists, exists) => exists.then_some(EventType::Created),
            (_, false) => Some(EventType::Deleted),
            (WatchKind::Data, true) => Some(EventType::DataChanged),
            (WatchKind::Children, true) => Some(EventType::ChildrenChanged),
        }
    }
}

#[derive(Default)]
pub struct Watches {
    /// By kind, and so in the order that a server replays them.
    held: Vec<Watch>,
    /// The events that have come ahead of the reply to a setWatches.
    replayed: Vec<(EventType, String)>,
}

impl Watches {
    /// The call that sets them again on a new connection.
    pub fn restore(&self, since: Zxid) -> Option<Call> {
        let mut paths = <[Vec<String>; 3]>::default();
        self.held.iter().for_each(|watch| paths[watch.kind as usize].push(watch.path.clone()));
        (!self.held.is_empty()).then_some(Call::SetWatches { since, paths })
    }

    pub fn on_event(&mut self, model: &Model, zxid: Zxid, event: EventType, path: &str) {
        if zxid == Zxid::NONE {
            return self.replayed.push((event, path.into()));
        }
        let fires =
            |watch: &mut Watch| watch.path == path && watch.trigger(model) == Some((zxid, event));
        let fired = self.held.extract_if(.., fires).count();
        assert!(fired > 0, "no watch explains {event:?} on {path} at {zxid}: {:?}", self.held);
    }

    pub fn on_reply(&mut self, model: &Model, call: &Call, &Reply { zxid, ref body }: &Reply) {
        if let Call::SetWatches { .. } = call {
            let mut owed = Vec::new();
            self.held.retain_mut(|watch| {
                let missed = watch.missed(model, zxid);
                owed.extend(missed.map(|event| (event, watch.path.clone())));
                watch.since = zxid;
                missed.is_none()
            });
            assert_eq!(std::mem::take(&mut self.replayed), owed, "the events replayed at {zxid}");
        }
        for watch in &self.held {
            let is_late = watch.trigger(model).is_some_and(|(changed_at, _)| changed_at <= zxid);
            assert!(!is_late, "a reply shows {zxid} before the event of {watch:?}");
        }
        let (kind, path) = match (call, body) {
            (Call::Get { path, watch: true } | Call::Exists { path, watch: true }, Ok(_)) => {
                (WatchKind::Data, path)
            }
            (Call::Exists { path, watch: true }, Err(ErrorCode::NoNode)) => {
                (WatchKind::Exists, path)
            }
            (Call::Children { path, watch: true }, Ok(_)) => (WatchKind::Children, path),
            _ => return,
        };
        if !self.held.iter().any(|watch| (watch.kind, &watch.path) == (kind, path)) {
            self.held.push(Watch { kind, path: path.clone(), since: zxid });
            self.held.sort_by_key(|watch| watch.kind as usize);
        }
    }
}
