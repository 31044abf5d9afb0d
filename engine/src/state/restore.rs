//! Fitting a state from elsewhere into an ensemble's history.

use zabra_proto::Zxid;

use super::import::session_count_past;
use super::{CONFIG_NODE, History, State, hidden};
use crate::tree::{Body, Meta};

/// What a restored state takes over from the one that it replaces.
#[derive(Clone, Debug)]
pub struct RestorePoint {
    /// The last zxid of the present epoch, which no transaction has yet.
    pub zxid: Zxid,
    history: History,
    config: Option<(Meta, Vec<u8>)>,
    last_session: u64,
}

impl State {
    pub fn restore_point(&self) -> RestorePoint {
        let config = self.head().get(CONFIG_NODE);
        RestorePoint {
            zxid: Zxid::new(self.zxid().epoch(), u32::MAX),
            history: self.head().history(),
            config: config.and_then(|node| Some((node.meta, node.data()?.to_vec()))),
            last_session: self.facts.last_session,
        }
    }
}

impl RestorePoint {
    /// Whether `state` is still in the same epoch, with the same membership.
    pub fn fits(&self, state: &State) -> bool {
        state.zxid().epoch() == self.zxid.epoch()
            && state.zxid() < self.zxid
            && state.config() == self.config.as_ref().map(|(_, text)| &text[..])
    }

    /// `backup` must be committed, from an earlier epoch, and have no readers.
    pub fn graft(&self, mut backup: State) -> State {
        let State { tree, facts, serials, .. } = &mut backup;
        assert!(facts.zxid.epoch() < self.zxid.epoch(), "zxids must go on rising");
        facts.zxid = self.zxid;
        if self.last_session != 0 {
            facts.last_session = facts.last_session.max(session_count_past(self.last_session));
        }
        serials.clear();
        tree.store(self.zxid, hidden::HISTORY, self.history.clone()).expect("every tree has one");
        if let Some((ours, text)) = &self.config {
            let body = Body { data: Some(Some(text)), acl: None };
            let edit = |meta: &mut Meta| {
                (meta.mzxid, meta.mtime, meta.version) = (ours.mzxid, ours.mtime, ours.version)
            };
            tree.update(self.zxid, CONFIG_NODE, body, edit).expect("every tree has one");
        }
        backup
    }
}
