//! A replica's role, and how one leads to the next.

use super::Replica;
use crate::election::{self, Backoff, Choice, Looking};
use crate::follower::Follower;
use crate::leader::Leader;
use crate::learner::Learner;
use crate::member::Member;
use crate::{Fault, Stance};

pub(super) enum Role {
    Unfit,
    Looking(Looking),
    Following(Box<Follower>),
    Leading(Box<Leader>),
}

impl Role {
    pub fn learners(&self) -> Vec<&Learner> {
        match self {
            Role::Leading(leader) => leader.learners().iter().collect(),
            Role::Following(follower) => follower.relay.learners().collect(),
            Role::Unfit | Role::Looking(_) => Vec::new(),
        }
    }
}

impl Replica {
    /// What a leader's followers have promised and acknowledged may be out of date, and must not
    /// be counted under a membership that was committed since. So only others take one up.
    fn take_up_heard(&mut self) {
        let proven = self.member.journal.memberships.proven_version();
        self.heard.take_if(|heard| heard.version <= proven);
        match &self.role {
            _ if self.heard.is_none() => return,
            Role::Leading(leader) if leader.stance() == Stance::Leading => return,
            Role::Leading(_) => self.look("giving up the epoch, as the membership has changed"),
            _ => {}
        }
        if let Some(heard) = self.heard.take() {
            self.member.journal.memberships.on_proven(heard);
        }
    }

    pub(super) fn check_fitness(&mut self) {
        let hangs = self.health.hangs(&self.member);
        let leaving_since = self.told_to_stop_at.or(self.health.should_leave_since(&self.member));
        let must_leave = match &mut self.role {
            Role::Leading(leader) if leader.is_established() => {
                leaving_since.into_iter().for_each(|since| leader.retire(since));
                leader.has_retired(&self.member, leaving_since.is_some())
            }
            _ => leaving_since.is_some(),
        };
        match self.role {
            Role::Unfit if hangs || must_leave || self.health.is_damaged() => {}
            Role::Unfit => self.change_role(|member, _| Role::Looking(Looking::new(member))),
            _ if hangs => {
                tracing::error!("the disk has hung for syncLimit ticks: this member steps aside");
                self.change_role(|_, _| Role::Unfit);
            }
            _ if must_leave => self.change_role(|_, _| Role::Unfit),
            _ => {}
        }
    }

    /// Lets the role act, and then any role that follows from it.
    pub(super) fn advance_role(&mut self) -> Result<(), Fault> {
        loop {
            self.take_up_heard();
            let (member, turn) = (&mut self.member, self.turn);
            match &mut self.role {
                Role::Unfit => {}
                Role::Looking(looking) => match looking.choose(member) {
                    Some(Choice::Follow(leader, status)) => self.change_role(|member, turn| {
                        Role::Following(Box::new(Follower::new(member, turn, leader, status)))
                    }),
                    Some(Choice::Stand { epoch }) => self.change_role(|member, _| {
                        Role::Leading(Box::new(Leader::stand(member, epoch)))
                    }),
                    None => {}
                },
                Role::Following(follower) => {
                    follower.advance(member)?;
                    if !follower.has_leader(member) {
                        self.look("lost the leader");
                    } else if election::should_change_source(member, follower) {
                        self.look(
                            "changing between the leader and a follower that serves observers",
                        );
                    }
                }
                Role::Leading(leader) => {
                    leader.advance(member)?;
                    match leader.reason_to_quit(member) {
                        Some(reason) => self.look(&format!("giving up the epoch, as {reason}")),
                        None => self.check_fitness(),
                    }
                }
            }
            if self.turn == turn {
                return Ok(());
            }
            // A member that is about to stop must not stand or follow again.
            self.check_fitness();
        }
    }

    pub(super) fn look(&mut self, reason: &str) {
        tracing::info!("{reason}");
        self.change_role(|member, _| Role::Looking(Looking::new(member)));
    }

    fn change_role(&mut self, next: impl FnOnce(&mut Member, u64) -> Role) {
        match std::mem::replace(&mut self.role, Role::Unfit) {
            Role::Leading(leader) => leader.step_down(&mut self.member),
            Role::Following(follower) => Backoff::after(&mut self.member, &follower),
            Role::Unfit | Role::Looking(_) => {}
        }
        self.member.journal.state.abandon_close();
        self.member.origin.rewind();
        (self.turn, self.turn_began) = (self.turn + 1, self.member.now);
        self.role = next(&mut self.member, self.turn);
    }
}
