//! Whether a member's disk lets it take part.

use zabra_engine::Time;
use zabra_engine::front::Feed;
use zabra_engine::store::{Chore, StoreError};

use crate::member::Member;
use crate::{Action, Stance};

#[derive(Clone, Copy, PartialEq)]
enum Files {
    Sound,
    /// They may hold the only other copy of a write, so they stay until a leader has been found.
    Damaged,
    StartingOver,
}

pub struct Health {
    files: Files,
    /// Since when the disk has had work, and finished none.
    waits_since: Option<Time>,
    full_since: Option<Time>,
}

impl Health {
    pub fn new(damage: Option<StoreError>) -> Health {
        let damage = damage.inspect(|damage| {
            tracing::error!("{damage} This member casts no vote, and waits for a leader.");
        });
        let files = if damage.is_some() { Files::Damaged } else { Files::Sound };
        Health { files, waits_since: None, full_since: None }
    }

    pub fn is_damaged(&self) -> bool {
        self.files != Files::Sound
    }

    /// A leader that was chosen without this member has every committed write.
    pub fn start_over_if_safe(&mut self, member: &mut Member) {
        let leads = |(_, status): (_, crate::Status)| {
            status.stance == Stance::Leading && status.ensemble != 0
        };
        if self.files == Files::Damaged && member.peers.statuses().any(leads) {
            tracing::warn!("renaming the files to damaged-*, and copying the leader's state");
            self.files = Files::StartingOver;
            member.actions.push(Action::Chore(Chore::StartOver));
        }
    }

    pub fn on_started_over(&mut self, member: &mut Member) {
        self.on_stored(member);
        self.files = Files::Sound;
    }

    pub fn on_written(&mut self) {
        self.waits_since = None;
    }

    /// A chore from [`Member::store`] is over.
    pub fn on_settled(&mut self, member: &mut Member) {
        member.unsettled -= 1;
        self.on_written();
    }

    pub fn on_no_room(&mut self, member: &mut Member, error: &StoreError) {
        if self.full_since.is_none() {
            tracing::error!("{error}; this member takes no writes until there is room");
            self.full_since = Some(member.now);
            member.feed_all(|| Feed::Writable(false));
        }
    }

    /// A chore that needed room has found it.
    pub fn on_stored(&mut self, member: &mut Member) {
        if self.full_since.take().is_some() {
            tracing::info!("the disk has room again");
            member.feed_all(|| Feed::Writable(true));
        }
    }

    pub fn watch(&mut self, member: &Member) {
        self.waits_since = (!member.is_settled()).then(|| self.waits_since.unwrap_or(member.now));
    }

    pub fn hangs(&self, member: &Member) -> bool {
        let has_hung = |since| member.now >= since + member.settings.sync_limit;
        !member.is_alone() && self.waits_since.is_some_and(has_hung)
    }

    /// Since when the others would do better without this member. The only voter stays, for reads.
    pub fn should_leave_since(&self, member: &Member) -> Option<Time> {
        self.full_since.filter(|_| !member.roster().rests_on(member.settings.id))
    }
}
