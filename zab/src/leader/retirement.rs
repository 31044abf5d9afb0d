//! How a leader ends its epoch of its own accord.

use std::time::Duration;

use zabra_engine::Time;
use zabra_engine::store::Chore;

use super::Leader;
use crate::learner::Learner;
use crate::member::Member;
use crate::{MemberId, Restoration};

/// How long a leader that makes way waits for its last writes to commit.
pub const HANDOVER_LIMIT: Duration = Duration::from_millis(200);
/// A restored state is stored in parts, each of which shows that the disk does not hang.
const PART: usize = 16 << 20;

impl Leader {
    /// It drops forwarded writes from now on, so there is no way back.
    pub fn retire(&mut self, since: Time) {
        self.retiring_since.get_or_insert(since);
    }

    pub fn is_taking_writes(&self) -> bool {
        self.is_established && self.retiring_since.is_none()
    }

    pub fn hand_over(&mut self, member: &Member, to: MemberId) {
        let is_fit = |one: &Learner| one.id == to && one.is_in_step();
        if to == member.settings.id || !self.is_taking_writes() {
            return;
        }
        if self.learners.iter().any(is_fit) && member.roster().latest().votes(to) {
            tracing::info!("making way for member {to}, as asked");
            self.make_way(member, to);
        } else {
            tracing::warn!("not making way for member {to}, which is not a voter that is in sync");
        }
    }

    /// `to` may be this member, for the next epoch.
    pub fn make_way(&mut self, member: &Member, to: MemberId) {
        self.successor = Some(to);
        self.retire(member.now);
    }

    pub fn restore(&mut self, member: &Member, restoration: Restoration) {
        if self.is_taking_writes() && restoration.point.fits(&member.journal.state) {
            tracing::warn!("replacing the ensemble's state with a backup");
            self.restoration = Some(restoration);
            self.make_way(member, member.settings.id);
        } else {
            tracing::warn!("the restore is dropped, as the leader or the membership has changed");
        }
    }

    /// The leader stays in office while it installs, or the others would go on without the restore.
    pub(super) fn advance_restore(&mut self, member: &mut Member) {
        let is_quiet = |_: &mut _| {
            member.journal.committed() == member.journal.state.zxid() && member.is_settled()
        };
        let Some(Restoration { point, file }) = self.restoration.take_if(is_quiet) else { return };
        for start in (0..file.len()).step_by(PART) {
            let bytes = file.slice(start..file.len().min(start + PART));
            member.store(Chore::Receive { offset: start as u64, bytes });
        }
        member.install();
        member.restored = Some(point.zxid);
    }

    /// Whether it has been retiring, and nothing is left that is worth the wait.
    pub fn has_retired(&self, member: &Member, is_urgent: bool) -> bool {
        if (self.restoration.is_some() || member.is_installing) && !is_urgent {
            return false;
        }
        let last = member.journal.state.zxid();
        let lags = |one: &Learner| Some(one.id) == self.successor && one.acked < last;
        self.retiring_since.is_some_and(|since| {
            (member.journal.committed() == last && !self.learners.iter().any(lags))
                || member.now >= since + HANDOVER_LIMIT
        })
    }
}
