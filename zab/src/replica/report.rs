//! What a replica says of itself, to its peers and to monitoring.

use std::time::Duration;

use zabra_engine::state::RestorePoint;
use zabra_proto::SessionId;

use super::{Replica, Role};
use crate::{Mode, Phase, Roster, Seat, Stance, Status, Summary};

impl Replica {
    pub fn status(&self) -> Status {
        let member = &self.member;
        let version = member.journal.memberships.proven_version();
        Status {
            stance: match &self.role {
                Role::Unfit if self.health.is_damaged() => Stance::Damaged,
                Role::Unfit => Stance::Unfit,
                Role::Looking(_) => Stance::Looking,
                Role::Following(follower) => Stance::Following { leader: follower.leader },
                Role::Leading(leader) => leader.stance(),
            },
            epoch: member.promise.epoch,
            last: member.journal.last(),
            ensemble: member.journal.ensemble(),
            blank: member.is_blank(),
            version: member.settings.is_dynamic().then_some(version),
            successor: member.successor.map(|(id, _)| id),
        }
    }

    /// A member that is in no membership is a follower, as in ZooKeeper.
    pub fn mode(&self) -> Mode {
        match &self.role {
            Role::Leading(leader) if leader.is_established() => Mode::Leader,
            Role::Following(follower) if follower.is_ready(&self.member) => {
                match self.roster().seat(self.member.settings.id) {
                    Seat::Observer => Mode::Observer,
                    Seat::Voter | Seat::Guest => Mode::Follower,
                }
            }
            _ => Mode::Looking,
        }
    }

    pub fn roster(&self) -> &Roster {
        self.member.roster()
    }

    fn phase(&self) -> Phase {
        match &self.role {
            Role::Unfit | Role::Looking(_) => Phase::Election,
            Role::Leading(leader) => leader.phase(),
            Role::Following(follower) if follower.is_ready(&self.member) => Phase::Broadcast,
            Role::Following(follower) if follower.is_admitted() => Phase::Synchronization,
            Role::Following(_) => Phase::Discovery,
        }
    }

    pub fn summary(&self) -> Summary {
        let (member, state) = (&self.member, self.state());
        let (source, pending_syncs) = match &self.role {
            Role::Leading(leader) => (Some(member.settings.id), leader.pending_syncs()),
            Role::Following(follower) => (Some(follower.leader), 0),
            Role::Unfit | Role::Looking(_) => (None, 0),
        };
        let leader = source.map(|source| match member.peers.status(source) {
            Some((_, Status { stance: Stance::Following { leader }, .. })) => leader,
            _ => source,
        });
        Summary {
            mode: self.mode(),
            phase: self.phase(),
            role_age: member.now - self.turn_began,
            leader,
            source,
            roster: self.roster().clone(),
            epoch: member.promise.epoch,
            last: member.journal.last(),
            committed: state.committed(),
            totals: state.committed_totals(),
            ephemerals: state.ephemeral_count(),
            sessions: state.head().session_count(),
            learners: self.role.learners().iter().map(|one| one.summary(member)).collect(),
            pending_syncs,
            restored: member.restored.filter(|&point| {
                state.committed() > point && !member.journal.position().lacks(point)
            }),
            figures: member.journal.meter.figures.clone(),
        }
    }

    /// Where a backup from epoch `above` would go, if this member leads in a later one.
    pub fn restore_point(&self, above: u32) -> Option<RestorePoint> {
        let leads = matches!(&self.role, Role::Leading(leader) if leader.is_taking_writes());
        (leads && self.member.promise.epoch > above).then(|| self.state().restore_point())
    }

    /// On the leader: how long each session has left, as of the last step.
    pub fn session_expiries(&self) -> Vec<(SessionId, Duration)> {
        let Role::Leading(leader) = &self.role else { return Vec::new() };
        let tree = self.state().head();
        let open = leader.session_deadlines().filter(|&(id, _)| tree.session(id).is_some());
        open.map(|(id, deadline)| (id, deadline.saturating_sub(self.member.now))).collect()
    }
}
