//! A replica's dealings with its disk: what to write next, and what follows once it is written.

use std::sync::Arc;
use std::time::Duration;

use zabra_engine::front::Feed;
use zabra_engine::snapshot::Snapshot;
use zabra_engine::state::State;
use zabra_engine::store::{Chore, Done, SnapshotName, StoreError};

use super::{Replica, Role, STOP_LIMIT, new_origin};
use crate::member::Member;
use crate::{Action, Fault};

/// How often idle cores are asked to let go of a replaced snapshot.
const NUDGE_INTERVAL: Duration = Duration::from_millis(10);

impl Replica {
    pub(super) fn on_done(&mut self, done: Done) -> Result<(), Fault> {
        let member = &mut self.member;
        match done {
            Done::Promised(_) => {
                self.health.on_settled(member);
                self.health.on_stored(member);
            }
            Done::Received { length } => {
                self.health.on_settled(member);
                self.health.on_stored(member);
                if let Role::Following(follower) = &mut self.role {
                    follower.on_stored(member, length);
                }
            }
            Done::Installed(name, snapshot) => {
                self.health.on_settled(member);
                self.install(name, snapshot)?;
            }
            // Only an installation fails this way, and it has then changed nothing.
            Done::Failed(StoreError::BadSnapshot { source, .. }) => {
                tracing::error!("the leader's snapshot is refused, as {source}");
                self.health.on_settled(member);
                member.is_installing = false;
                if let Role::Following(follower) = &mut self.role {
                    follower.on_damaged_snapshot(member);
                }
            }
            Done::Prepared { segment, is_raw } => {
                self.health.on_stored(member);
                member.journal.log.on_prepared(segment, is_raw);
            }
            Done::NotZeroed { segment } => {
                self.health.on_stored(member);
                member.journal.log.on_prepared(segment, false);
            }
            Done::Read { reader, span, batches } => match &mut self.role {
                Role::Leading(leader) => leader.on_read(member, reader, span, batches)?,
                Role::Following(follower) => follower.relay.on_read(member, reader, span, batches),
                Role::Unfit | Role::Looking(_) => {}
            },
            Done::Snapshotted(result) => {
                self.snapshots.on_written(result, &mut member.journal, member.now)?
            }
            Done::Purged { first_kept: Ok(segment) } => member.journal.log.on_purged(segment),
            Done::Purged { first_kept: Err(error) } => tracing::error!("cannot purge {error}"),
            Done::StartedOver => self.health.on_started_over(member),
            Done::NoRoom { error, .. } => self.health.on_no_room(member, &error),
            Done::Failed(error) => return Err(error.into()),
            Done::Discarded => {}
        }
        Ok(())
    }

    /// The disk holds the leader's snapshot now, so memory must too, whoever leads by now.
    fn install(&mut self, name: SnapshotName, snapshot: Arc<Snapshot>) -> Result<(), Fault> {
        tracing::info!("installed the leader's snapshot of {}", name.zxid);
        if let Role::Leading(_) = self.role {
            self.look("standing again, with the restored state");
        }
        let member = &mut self.member;
        let mut state = State::from_snapshot(snapshot).or(Err(Fault::BadSnapshot))?;
        member.origin.restart(new_origin(member.settings.id, &mut state, &mut member.random));
        for lane in 0..member.settings.lanes {
            member.actions.push(Action::Feed(lane, Feed::Restart(state.reader())));
        }
        let replaced = member.journal.replace(state);
        member.actions.push(Action::Chore(Chore::Discard(Box::new(replaced))));
        member.is_installing = false;
        member.journal.meter.on_new_base(name.zxid);
        self.snapshots.on_installed(name);
        if let Role::Following(follower) = &mut self.role {
            follower.on_installed(member);
        }
        Ok(())
    }

    pub(super) fn holds_log(&self) -> bool {
        match &self.role {
            Role::Following(follower) => follower.holds_log(),
            Role::Leading(_) => self.member.is_installing,
            Role::Unfit | Role::Looking(_) => false,
        }
    }

    pub(super) fn tend_log(&mut self) {
        let holds_log = self.holds_log();
        let Member { journal, actions, now, .. } = &mut self.member;
        let is_stopping = self.told_to_stop_at.filter(|_| matches!(self.role, Role::Unfit));
        if is_stopping.is_some_and(|told_at| journal.log.close() || *now >= told_at + STOP_LIMIT) {
            return actions.push(Action::Exit(Ok(())));
        }
        if !holds_log {
            actions.extend(journal.next_write(*now).map(Action::Write));
        }
        if !self.health.is_damaged() {
            actions.extend(std::iter::from_fn(|| journal.log.next_chore()).map(Action::Chore));
        }
        self.health.watch(&self.member);
    }

    pub(super) fn tend_tree(&mut self) {
        let member = &mut self.member;
        let garbage = member.journal.state.tidy();
        if !garbage.is_empty() {
            member.actions.push(Action::Chore(Chore::Discard(Box::new(garbage))));
        }
        if member.may_snapshot() {
            let chore =
                self.snapshots.next_chore(&mut member.journal, member.now, &mut member.random);
            member.actions.extend(chore.map(Action::Chore));
        }
        let purge = self.snapshots.next_purge(member.now, || {
            let learners = self.role.learners().into_iter();
            learners.filter_map(|one| one.needed_segment(&member.journal)).min().unwrap_or(u64::MAX)
        });
        member.actions.extend(purge.map(Action::Chore));
        if member.journal.state.awaits_readers() && member.now >= self.next_nudge {
            self.next_nudge = member.now + NUDGE_INTERVAL;
            member.feed_all(|| Feed::Nudge);
        }
    }
}
