//! The watches that a session holds. A server forgets them with the connection, so the client
//! keeps a list to send again.

use std::collections::BTreeSet;

use zabra_proto::{ErrorCode, EventType, Read};

/// Keeps each request that restores watches far below the smallest usual `jute.maxbuffer`.
const BATCH_BYTES: usize = 128 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Data,
    Exist,
    Child,
    Persistent,
    Recursive,
}

/// Which watches to remove, numbered as on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Selection {
    Children = 1,
    Data = 2,
    Any = 3,
    Persistent = 4,
    Recursive = 5,
}

/// Server paths, by [`Kind`].
#[derive(Default)]
pub struct Watches([BTreeSet<Vec<u8>>; 5]);

impl Watches {
    /// Notes the watch, if any, that `read` left on the server when it was answered with `err`.
    pub fn answered(&mut self, read: &Read, err: i32) {
        const NO_NODE: i32 = ErrorCode::NoNode as i32;
        let (kind, path) = match (*read, err) {
            (Read::Exists { path, watch: true }, NO_NODE) => (Kind::Exist, path),
            (Read::Exists { path, watch: true } | Read::GetData { path, watch: true }, 0) => {
                (Kind::Data, path)
            }
            (Read::GetChildren { path, watch: true, .. }, 0) => (Kind::Child, path),
            (Read::AddWatch { path, mode: 0 }, 0) => (Kind::Persistent, path),
            (Read::AddWatch { path, .. }, 0) => (Kind::Recursive, path),
            _ => return,
        };
        self.0[kind as usize].insert(path.to_vec());
    }

    /// Forgets the one-shot watches that an event used up.
    pub fn fired(&mut self, event: EventType, path: &[u8]) {
        let spent: &[Kind] = match event {
            EventType::Created | EventType::DataChanged => &[Kind::Data, Kind::Exist],
            EventType::ChildrenChanged => &[Kind::Child],
            EventType::Deleted => &[Kind::Data, Kind::Exist, Kind::Child],
        };
        for &kind in spent {
            self.remove(kind, path);
        }
    }

    /// The kinds of watch on `path` that `selection` covers.
    pub fn held(&self, selection: Selection, path: &[u8]) -> Vec<Kind> {
        use Kind::*;
        let kinds: &[Kind] = match selection {
            Selection::Children => &[Child],
            Selection::Data => &[Data, Exist],
            Selection::Persistent => &[Persistent],
            Selection::Recursive => &[Recursive],
            Selection::Any => &[Data, Exist, Child, Persistent, Recursive],
        };
        kinds.iter().copied().filter(|&kind| self.0[kind as usize].contains(path)).collect()
    }

    pub fn remove(&mut self, kind: Kind, path: &[u8]) {
        self.0[kind as usize].remove(path);
    }

    /// Every watch, in groups that each fit one request. A group holds paths by [`Kind`].
    pub fn batches(&self) -> Vec<[Vec<Vec<u8>>; 5]> {
        let (mut batches, mut bytes) = (Vec::<[Vec<_>; 5]>::new(), BATCH_BYTES);
        for (kind, paths) in self.0.iter().enumerate() {
            for path in paths {
                if bytes >= BATCH_BYTES {
                    batches.push(Default::default());
                    bytes = 0;
                }
                bytes += 4 + path.len();
                batches.last_mut().expect("one was just begun")[kind].push(path.clone());
            }
        }
        batches
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_exists_watches_a_missing_node() {
        let (mut watches, missing) = (Watches::default(), ErrorCode::NoNode as i32);
        watches.answered(&Read::GetData { path: b"/a", watch: true }, missing);
        assert_eq!(watches.held(Selection::Any, b"/a"), []);
        watches.answered(&Read::Exists { path: b"/a", watch: true }, missing);
        assert_eq!(watches.held(Selection::Any, b"/a"), [Kind::Exist]);
    }

    #[test]
    fn an_event_uses_up_only_its_own_one_shot_watches() {
        let mut watches = Watches::default();
        watches.answered(&Read::GetData { path: b"/a", watch: true }, 0);
        watches.answered(&Read::GetChildren { path: b"/a", watch: true, with_stat: false }, 0);
        watches.answered(&Read::AddWatch { path: b"/a", mode: 0 }, 0);
        watches.fired(EventType::DataChanged, b"/a");
        assert_eq!(watches.held(Selection::Any, b"/a"), [Kind::Child, Kind::Persistent]);
    }

    #[test]
    fn many_watches_are_restored_in_several_requests() {
        let mut watches = Watches::default();
        for n in 0..3000 {
            watches.answered(&Read::AddWatch { path: format!("/{n:099}").as_bytes(), mode: 1 }, 0);
        }
        let sizes: Vec<_> =
            watches.batches().iter().map(|batch| batch[Kind::Recursive as usize].len()).collect();
        assert_eq!((sizes.len(), sizes.iter().sum()), (3, 3000));
    }
}
