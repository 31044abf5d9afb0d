//! Following a leader, whether as a voter or not. An observer may follow it by way of a follower.

use std::collections::VecDeque;

use zabra_engine::Time;
use zabra_engine::store::Chore;
use zabra_engine::txn::Batch;
use zabra_proto::Zxid;

use crate::journal::Proposal;
use crate::member::Member;
use crate::relay::Relay;
use crate::{Body, Fault, MemberId, Payload, Stance, Status};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    /// Waiting for the disk, so that what it reports is what it could rebuild.
    Settling,
    Asked,
    Refused,
    /// So much of the leader's snapshot has arrived.
    Receiving(u64),
    /// Its history is a prefix of the leader's.
    Streaming,
    /// The leader's batch that ends here gives another state. A commit of it would show that the
    /// majority sides with the leader.
    Disputing(Zxid),
}

pub struct Follower {
    /// Who sends it the history.
    pub leader: MemberId,
    /// If that is only a follower: its turn.
    master_turn: Option<u64>,
    pub relay: Relay,
    turn: u64,
    phase: Phase,
    ready_at: Zxid,
    /// The leader's commit mark.
    committed: Zxid,
    offered: Zxid,
    acked: Option<Zxid>,
    progress_at: Time,
    /// Proposals not yet accepted. They outlast a step only behind a large session close.
    waiting: VecDeque<Proposal>,
    next_slice: Time,
}

impl Follower {
    pub fn new(member: &mut Member, turn: u64, leader: MemberId, status: Status) -> Follower {
        tracing::info!("following member {leader} in epoch {}", status.epoch);
        let is_master = matches!(status.stance, Stance::Following { .. });
        // Only a leader can tell how much a blank member needs before it may vote.
        member.promise(status.epoch, if is_master { Zxid::NONE } else { status.last });
        Follower {
            leader,
            master_turn: member.peers.status(leader).filter(|_| is_master).map(|(turn, _)| turn),
            relay: Relay::new(leader, turn),
            turn,
            phase: Phase::Settling,
            ready_at: Zxid::NONE,
            committed: Zxid::ZERO,
            offered: Zxid::ZERO,
            acked: None,
            progress_at: member.now,
            waiting: VecDeque::new(),
            next_slice: member.now,
        }
    }

    /// Whether it has caught up, and may serve clients.
    pub fn is_ready(&self, member: &Member) -> bool {
        self.phase == Phase::Streaming && member.journal.committed() >= self.ready_at
    }

    /// Whether the leader still stands or leads in the epoch that it was promised.
    pub fn has_leader(&self, member: &Member) -> bool {
        member.peers.status(self.leader).is_some_and(|(turn, status)| match self.master_turn {
            Some(master_turn) => turn == master_turn,
            None => {
                matches!(status.stance, Stance::Standing | Stance::Leading)
                    && status.epoch == member.promise.epoch
            }
        })
    }

    pub fn is_direct(&self) -> bool {
        self.master_turn.is_none()
    }

    /// Whether the leader has begun to send it the history.
    pub fn is_admitted(&self) -> bool {
        !matches!(self.phase, Phase::Settling | Phase::Asked)
    }

    pub fn send(&self, member: &mut Member, body: Body) {
        member.send(self.leader, self.turn, body);
    }

    pub fn on_message(&mut self, member: &mut Member, turn: u64, body: Body) {
        if turn != self.turn {
            return;
        }
        match body {
            Body::Ping { round } => self.send(member, Body::Pong { round }),
            Body::Confirm { number, zxid } => member.origin.on_confirmed(number, zxid),
            Body::Attached { ticket } => self.relay.on_attached(ticket),
            Body::Detached { observer } => self.relay.on_detached(member, observer),
            body => match self.on_history(member, body) {
                Ok(()) => self.progress_at = member.now,
                Err(body) => {
                    member.hang_up(self.leader, format_args!("{body} while {:?}", self.phase))
                }
            },
        }
    }

    /// Fails with a description of a message that does not fit.
    fn on_history(&mut self, member: &mut Member, body: Body) -> Result<(), String> {
        match (self.phase, body) {
            (Phase::Asked, Body::Diff { from, ready_at }) if member.journal.state.is_open(from) => {
                if from < member.journal.last() {
                    tracing::info!("dropping the transactions after {from}, which never committed");
                    member.journal.truncate(from);
                }
                (self.phase, self.ready_at) = (Phase::Streaming, ready_at);
            }
            (Phase::Asked, Body::Revoke { ready_at }) => {
                tracing::warn!("undoing a restore that the ensemble has gone on without");
                member.turn_blank_until(ready_at);
            }
            (Phase::Asked, Body::Refuse {}) => self.phase = Phase::Refused,
            (phase, Body::Snap { offset, total, ready_at, part: Payload(bytes) })
                if phase == Phase::Receiving(offset) || (phase == Phase::Asked && offset == 0) =>
            {
                let received = offset + bytes.len() as u64;
                (self.phase, self.ready_at) = (Phase::Receiving(received), ready_at);
                member.store(Chore::Receive { offset, bytes });
                if received == total {
                    member.install();
                }
            }
            (Phase::Streaming, Body::Propose { previous, last, digest, committed, txns })
                if previous
                    == self.waiting.back().map_or(member.journal.last(), |one| one.batch.last) =>
            {
                self.committed = committed;
                let batch = Batch { previous, last, txns: txns.0 };
                self.waiting.push_back(Proposal { batch, digest });
            }
            (Phase::Streaming | Phase::Disputing(_), Body::Commit { committed })
            | (Phase::Disputing(_), Body::Propose { committed, .. }) => self.committed = committed,
            (Phase::Streaming | Phase::Disputing(_), Body::Offer { zxid }) => self.offered = zxid,
            (_, body) => return Err(format!("it sent {body:?}")),
        }
        Ok(())
    }

    pub fn on_stored(&mut self, member: &mut Member, length: u64) {
        if let Phase::Receiving(_) = self.phase {
            self.send(member, Body::Stored { length });
        }
    }

    pub fn on_damaged_snapshot(&mut self, member: &mut Member) {
        if let Phase::Receiving(_) = self.phase {
            self.send(member, Body::Dispute {});
        }
    }

    pub fn on_installed(&mut self, member: &Member) {
        if let Phase::Receiving(_) = self.phase {
            (self.phase, self.progress_at) = (Phase::Streaming, member.now);
        }
    }

    pub fn advance(&mut self, member: &mut Member) -> Result<(), Fault> {
        if member.now >= self.next_slice {
            self.accept_waiting(member);
        }
        match self.phase {
            Phase::Settling if member.is_settled() => {
                self.phase = Phase::Asked;
                let follow = Body::Follow {
                    epoch: member.promise.epoch,
                    ensemble: member.journal.ensemble(),
                    blank: member.is_blank(),
                    position: member.journal.position(),
                };
                self.send(member, follow);
            }
            Phase::Streaming => self.stream(member),
            Phase::Refused => return Err(Fault::Ahead(member.journal.committed())),
            Phase::Disputing(zxid) if self.committed >= zxid => return Err(Fault::Diverged(zxid)),
            _ => {}
        }
        let may_serve = self.is_ready(member) && self.is_direct();
        self.relay.advance(member, may_serve);
        if self.gives_up_at(member).is_some_and(|at| member.now >= at) {
            member.hang_up(self.leader, "it sent nothing to catch up with for initLimit ticks");
        }
        Ok(())
    }

    fn accept_waiting(&mut self, member: &mut Member) {
        let mut budget = member.settings.slices.nodes;
        while let Some(proposal) =
            self.waiting.pop_front_if(|next| member.journal.prepare(&next.batch, &mut budget))
        {
            let last = proposal.batch.last;
            if !member.journal.accept(proposal) {
                tracing::error!("at {last}, this member's state differs from the leader's");
                member.journal.meter.figures.digest_mismatches += 1;
                self.phase = Phase::Disputing(last);
                self.waiting.clear();
                self.send(member, Body::Dispute {});
            }
        }
        if !self.waiting.is_empty() {
            self.next_slice = member.now + member.settings.slices.interval;
            // Its last acknowledgement is repeated, to show the leader that it makes progress.
            (self.acked, self.progress_at) = (None, member.now);
        }
    }

    /// When it has more to do without a message.
    pub fn next_slice(&self) -> Option<Time> {
        (!self.waiting.is_empty()).then_some(self.next_slice)
    }

    fn stream(&mut self, member: &mut Member) {
        // An acknowledgement promises to outlive a power cut, so only the disk may cause one.
        let zxid = member.journal.log.durable();
        if self.acked.replace(zxid) != Some(zxid) {
            self.send(member, Body::Ack { zxid });
        }
        member.commit(self.committed.min(member.journal.last()));
        if self.is_ready(member) {
            member.commit(self.offered.min(zxid));
            while let Some((first, submissions)) = member.origin.next_submissions() {
                self.send(member, Body::Submit { first, submissions: Payload(submissions) });
            }
            if let Some((number, sessions)) = member.origin.next_barrier() {
                self.send(member, Body::Barrier { number, sessions });
            }
        }
    }

    /// Whether the log must be left alone: a truncation or a snapshot may be about to change it.
    pub fn holds_log(&self) -> bool {
        matches!(self.phase, Phase::Asked | Phase::Receiving(_))
    }

    fn gives_up_at(&self, member: &Member) -> Option<Time> {
        (!self.is_ready(member)).then_some(self.progress_at + member.settings.init_limit)
    }
}
