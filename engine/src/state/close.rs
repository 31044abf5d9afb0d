//! Closing a session, whose ephemeral nodes may be too many to delete in one step.
//!
//! Such a close is *staged* before it is ordered or applied: its deletes are made a slice at a
//! time, under the zxid that it is going to have. That is above the commit mark, so no reader sees
//! them. The transaction then adopts them, and is like any other. Staging only works ahead: it is
//! in no log or snapshot, it can be abandoned at any time, and a close that was not staged comes
//! to the same state.

use ahash::AHashMap;
use zabra_proto::{EventType, OpCode, SessionId, Zxid, path};

use super::descendants::counting_ancestors;
use super::{State, Undo, hidden, quota};
use crate::outcome::{Effect, Outcomes};
use crate::submission::{Command, Submission};
use crate::tree::{Body, Candidates, Conflict};
use crate::txn::Serial;

pub(super) struct Staged {
    zxid: Zxid,
    session: SessionId,
    /// How things stood before the first slice.
    pub before: Undo,
    remaining: Candidates,
    outcomes: Outcomes,
}

impl State {
    /// The session that `submission` would close, if it were ordered now.
    #[inline]
    pub fn would_close(&mut self, submission: &Submission) -> Option<SessionId> {
        let Command::Write { opcode: OpCode::CloseSession, generation, .. } = submission.command
        else {
            return None;
        };
        self.check_session(submission.session, generation).ok().map(|()| submission.session)
    }

    /// Works towards closing `session` in the next transaction, at `zxid`, and takes the deletes
    /// off `budget`. True once that transaction is quick to apply.
    ///
    /// Until then, no other transaction may come without [`State::abandon_close`].
    pub fn stage_close(&mut self, zxid: Zxid, session: SessionId, budget: &mut usize) -> bool {
        let count = self.head().ephemeral_count(session);
        if self.staged.is_none() && count <= *budget {
            *budget -= count;
            return true;
        }
        if *budget == 0 {
            return false;
        }
        let mut staged = self.staged.take().unwrap_or_else(|| self.begin_staging(zxid, session));
        assert_eq!((staged.zxid, staged.session), (zxid, session), "one close at a time");
        let slice = std::mem::take(budget);
        let names = std::iter::from_fn(|| staged.remaining.next_name().map(hidden::member_path));
        let mut paths: Vec<_> = names.take(slice).collect();
        let is_exhausted = paths.len() < slice;
        paths.retain(|path| !path.starts_with(quota::ROOT));
        let fits = self.delete_ephemerals(zxid, session, paths, &mut staged.outcomes).is_ok();
        self.staged = Some(staged);
        if !fits {
            // The tree is damaged, which is for the transaction to find and report.
            self.abandon_close();
        }
        !fits || is_exhausted || self.head().ephemeral_count(session) == 0
    }

    fn begin_staging(&mut self, zxid: Zxid, session: SessionId) -> Box<Staged> {
        let mut outcomes = Outcomes::default();
        outcomes.begin(zxid, None);
        let before = Undo { facts: self.facts, tree: self.tree.savepoint(), serial: Serial::NONE };
        let remaining = self.tree.candidates(&hidden::session_key(session));
        Box::new(Staged { zxid, session, before, remaining, outcomes })
    }

    pub fn is_staging(&self) -> bool {
        self.staged.is_some()
    }

    /// Takes back whatever is staged.
    pub fn abandon_close(&mut self) {
        if let Some(staged) = self.staged.take() {
            self.tree.roll_back(staged.before.tree);
            self.facts = staged.before.facts;
        }
    }

    /// Makes what is staged a part of the transaction that has just begun.
    #[cold]
    pub(super) fn adopt_staged(&mut self, session: SessionId, outcomes: &mut Outcomes) {
        let (Some(staged), Some(undo)) = (self.staged.take(), self.undo.back_mut()) else { return };
        assert_eq!((staged.zxid, staged.session), (self.facts.zxid, session), "a close is staged");
        *undo = Undo { serial: undo.serial, ..staged.before };
        outcomes.adopt_effects(staged.outcomes);
    }

    pub(super) fn close_session(
        &mut self,
        zxid: Zxid,
        session: SessionId,
        outcomes: &mut Outcomes,
    ) -> Result<(), Conflict> {
        if self.head().ephemeral_count(session) > 0 {
            // Members list the nodes in different orders. That matters only for those that define
            // a quota, which therefore go last, and sorted.
            let (mut last, first): (Vec<_>, _) =
                self.head().ephemerals(session).partition(|path| path.starts_with(quota::ROOT));
            last.sort();
            self.delete_ephemerals(zxid, session, first.into_iter().chain(last), outcomes)?;
        }
        self.checked_session = None;
        outcomes.supersede(session);
        self.tree.remove_key(zxid, &hidden::session_key(session))
    }

    /// Deletes those of `paths` that the session owns. Each parent gets one new version for them
    /// all, since its readers must pass over every version that is not yet committed.
    fn delete_ephemerals(
        &mut self,
        zxid: Zxid,
        session: SessionId,
        paths: impl IntoIterator<Item = Vec<u8>>,
        outcomes: &mut Outcomes,
    ) -> Result<(), Conflict> {
        let (index, mut losses) = (hidden::session_key(session), AHashMap::<Vec<u8>, i32>::new());
        for mut path in paths {
            if self.tree.remove(zxid, &hidden::member_key(&index, &path)).is_err() {
                continue;
            }
            let node = self.tree.remove(zxid, &path)?;
            outcomes.effect(Effect { event: EventType::Deleted, path: &path, acl: node.acl() });
            let meta = node.meta;
            self.account_in_quotas(zxid, &path, &meta, -1)?;

            path.truncate(path::split(&path).ok_or(Conflict)?.0.len());
            let acl = self.head().get(&path).ok_or(Conflict)?.acl();
            outcomes.effect(Effect { event: EventType::ChildrenChanged, path: &path, acl });
            *losses.entry(path).or_default() += 1;
        }
        let deleted: i32 = losses.values().sum();
        let mut deeper_losses = AHashMap::<&[u8], i32>::new();
        for (parent, &lost) in &losses {
            self.tree.update(zxid, parent, Body::default(), |meta| {
                (meta.num_children, meta.pzxid) = (meta.num_children - lost, zxid.0);
            })?;
            counting_ancestors(parent)
                .for_each(|one| *deeper_losses.entry(one).or_default() += lost);
        }
        for (ancestor, lost) in deeper_losses {
            self.tree.count_deeper(zxid, ancestor, -lost)?;
        }
        self.facts.ephemerals = self.facts.ephemerals.wrapping_sub(deleted as u64);
        self.tree
            .update(zxid, &index, Body::default(), |meta| meta.num_children -= deleted)
            .map(drop)
    }
}
