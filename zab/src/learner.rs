//! The stream of history to one follower or observer. It has its own pace and its own bound on
//! memory, so that a slow learner slows nobody else.

use std::collections::VecDeque;

use bytes::Bytes;
use zabra_engine::Time;
use zabra_engine::snapshot::Snapshot;
use zabra_engine::state::State;
use zabra_engine::store::{Chore, Span, StoreError};
use zabra_engine::txn::Batch;
use zabra_proto::Zxid;

use crate::journal::{Journal, Proposal, footprint};
use crate::member::Member;
use crate::peers::same_ensemble;
use crate::restore::may_be_restore;
use crate::{Action, Body, LearnerSummary, MemberId, Payload, Position};

/// The log is sent rather than a snapshot unless it is longer by this much, since a snapshot
/// costs the follower its clients' connections.
const LOG_PREFERRED_BY: u64 = 64 << 20;

enum Stream {
    NotStarted,
    Refused,
    /// How much of the file has been sent, and stored.
    Snapshot {
        file: Bytes,
        sent: u64,
        stored: u64,
    },
    Log,
}

pub struct Learner {
    pub id: MemberId,
    pub turn: u64,
    pub blank: bool,
    /// Its history when it asked to follow.
    pub position: Position,
    ensemble: u64,
    /// A blank member counts for nothing until this round is confirmed: the leader might be one
    /// that it had promised, before it lost its disk, not to follow.
    pub awaits_round: Option<u64>,
    pub pinged: u64,
    pub ponged: u64,
    pub disputes: bool,
    pub acked: Zxid,
    /// The last zxid ordered when it last forwarded writes.
    pub awaited: Zxid,
    /// What it may commit by itself, as far as its own disk has it.
    pub offered: Zxid,

    stream: Stream,
    ready_at: Zxid,
    sent: Zxid,
    told_committed: Zxid,
    /// The last zxid and the size of each batch that is not acknowledged.
    unacked: VecDeque<(Zxid, usize)>,
    unacked_bytes: usize,
    /// History that is being read back from the log, or has been.
    reading: Option<Span>,
    backlog: VecDeque<Batch>,
    pub progress_at: Time,
}

impl Learner {
    pub fn new(
        member: &Member,
        id: MemberId,
        turn: u64,
        ensemble: u64,
        blank: bool,
        position: Position,
    ) -> Self {
        Learner {
            id,
            turn,
            blank,
            ensemble,
            position,
            awaits_round: None,
            pinged: 0,
            ponged: 0,
            disputes: false,
            acked: Zxid::ZERO,
            awaited: Zxid::ZERO,
            offered: Zxid::ZERO,
            stream: Stream::NotStarted,
            ready_at: Zxid::NONE,
            sent: Zxid::ZERO,
            told_committed: Zxid::ZERO,
            unacked: VecDeque::new(),
            unacked_bytes: 0,
            reading: None,
            backlog: VecDeque::new(),
            progress_at: member.now,
        }
    }

    /// Whether it is part of quorums.
    pub fn counts(&self, member: &Member) -> bool {
        self.awaits_round.is_none() && member.roster().votes(self.id)
    }

    /// Whether it still follows in the turn in which it asked to.
    pub fn is_present(&self, member: &Member) -> bool {
        member.peers.is_linked(self.id)
            && member.peers.status(self.id).is_none_or(|(turn, _)| turn <= self.turn)
    }

    pub fn has_started(&self) -> bool {
        !matches!(self.stream, Stream::NotStarted)
    }

    pub fn summary(&self, member: &Member) -> LearnerSummary {
        let committed = member.journal.committed();
        let marker = Zxid::new(committed.epoch(), member.settings.first_counter);
        LearnerSummary {
            id: self.id,
            seat: member.roster().seat(self.id),
            is_synced: self.is_synced(),
            acked: self.acked,
            lag: committed.0.saturating_sub(self.acked.0.max(marker.0.saturating_sub(1))),
        }
    }

    pub fn is_synced(&self) -> bool {
        self.acked >= self.ready_at
    }

    /// Whether it has caught up, and has the same state.
    pub fn is_in_step(&self) -> bool {
        self.is_synced() && !self.disputes
    }

    /// The oldest segment that it has yet to be sent.
    pub fn needed_segment(&self, journal: &Journal) -> Option<u64> {
        let span = journal.log.span_after(self.sent)?;
        self.has_started().then_some(span.segment)
    }

    pub fn send(&self, member: &mut Member, body: Body) {
        member.send(self.id, self.turn, body);
    }

    /// Takes what the learner says about its stream. Anything else is a fault.
    pub fn on_message(&mut self, member: &mut Member, body: Body) {
        match (body, &mut self.stream) {
            (Body::Ack { zxid }, _) => self.on_ack(member, zxid),
            (Body::Stored { length }, Stream::Snapshot { stored, .. }) => {
                (*stored, self.progress_at) = (length, member.now)
            }
            (Body::Stored { .. }, _) => {}
            (Body::Pong { round }, _) => self.ponged = round,
            (Body::Dispute {}, Stream::Snapshot { .. }) => {
                // Writing the next snapshot verifies this one, and stops this member if it is bad.
                member.journal.growth.is_suspect = true;
                member.hang_up(self.id, "it found the snapshot damaged");
            }
            (Body::Dispute {}, _) => {
                tracing::error!("the state of member {} differs from this one's", self.id);
                member.journal.meter.figures.digest_mismatches += 1;
                self.disputes = true;
            }
            (body, _) => member.hang_up(self.id, format_args!("it sent {body:?} out of turn")),
        }
    }

    fn on_ack(&mut self, member: &mut Member, zxid: Zxid) {
        if !self.has_started() || zxid > self.sent {
            return member.hang_up(self.id, format_args!("it acknowledged {zxid}, unsent"));
        }
        (self.stream, self.acked, self.progress_at) = (Stream::Log, zxid, member.now);
        while let Some((_, size)) = self.unacked.pop_front_if(|(last, _)| *last <= zxid) {
            self.unacked_bytes -= size;
        }
    }

    pub fn on_read(
        &mut self,
        member: &mut Member,
        span: Span,
        read: Result<Vec<Batch>, StoreError>,
    ) {
        if self.reading.take_if(|awaited| *awaited == span).is_some() {
            match read {
                Ok(batches) => self.backlog = batches.into(),
                Err(error) => {
                    member.journal.on_unreadable(span.until);
                    member.hang_up(self.id, error);
                }
            }
        }
    }

    /// Sends what the learner has room for. `marker` is the epoch's first zxid.
    pub fn advance(&mut self, member: &mut Member, marker: Zxid) {
        if self.gives_up_at(member).is_some_and(|at| member.now >= at) {
            return member.hang_up(self.id, "it has stopped making progress");
        }
        if !self.has_started() && self.awaits_round.is_none() {
            self.start(member, marker);
        }
        match self.stream {
            Stream::NotStarted | Stream::Refused => {}
            Stream::Snapshot { .. } => self.send_snapshot(member),
            Stream::Log => self.send_log(member),
        }
    }

    fn start(&mut self, member: &mut Member, marker: Zxid) {
        let (journal, id) = (&member.journal, self.id);
        let own = journal.position();
        let from = self.position.shared_with(&own);
        // ZooKeeper's files do not say how much of their log was committed, nor whether they agree
        // with the other members'.
        let is_converted = self.ensemble == 0 && self.position.committed > Zxid::ZERO;
        // A marker in common would show that both histories began with the same conversion.
        let must_copy = is_converted && from == self.position.committed;
        // Only after an operator has vouched for a majority that had lost data.
        let is_ahead = match must_copy {
            true => {
                journal.state.base().is_none() || !(self.blank || own.supersedes_conversion(from))
            }
            false => own.lacks(self.position.committed),
        };
        let must_revoke = is_ahead && !must_copy && may_be_restore(self.position.committed);
        // An ensemble's id is known to its first leader before it is committed.
        let is_foreign = !same_ensemble(self.ensemble, journal.state.head().history().ensemble);
        if is_foreign || (is_ahead && !must_revoke) {
            tracing::error!("member {id} has committed writes that this leader lacks");
            self.stream = Stream::Refused;
            return self.send(member, Body::Refuse {});
        }
        let ready_at = marker.max(journal.committed());
        (self.ready_at, self.progress_at) = (ready_at, member.now);
        let is_needed =
            |base: &&Snapshot| must_copy || must_revoke || is_better_than_log(base, from, journal);
        let base = journal.state.base().map(AsRef::as_ref).filter(is_needed);
        let mut snapshot = base.map(|base| (base.zxid(), base.bytes().clone()));
        if must_revoke {
            snapshot.get_or_insert_with(|| (Zxid::ZERO, empty_snapshot(&mut member.random)));
            self.send(member, Body::Revoke { ready_at });
        }
        match snapshot {
            Some((zxid, file)) => {
                tracing::info!("member {id} is at {from}, and gets the snapshot of {zxid}");
                (self.sent, self.stream) = (zxid, Stream::Snapshot { file, sent: 0, stored: 0 });
                member.journal.meter.figures.snaps += 1;
            }
            None => {
                tracing::info!("member {id} gets the transactions after {from}");
                (self.sent, self.stream) = (from, Stream::Log);
                member.journal.meter.figures.diffs += 1;
                self.send(member, Body::Diff { from, ready_at });
            }
        }
    }

    fn send_snapshot(&mut self, member: &mut Member) {
        let Stream::Snapshot { file, sent, stored } = &mut self.stream else { return };
        let window = member.settings.window as u64;
        let total = file.len() as u64;
        while *sent < total && sent.saturating_sub(*stored) < window {
            let offset = *sent;
            *sent = total.min(offset + window.div_ceil(16));
            let part = Payload(file.slice(offset as usize..*sent as usize));
            let body = Body::Snap { offset, total, ready_at: self.ready_at, part };
            member.send(self.id, self.turn, body);
        }
    }

    fn send_log(&mut self, member: &mut Member) {
        let committed = member.journal.committed();
        while self.unacked_bytes < member.settings.window
            && let Some(Proposal { batch, digest }) = self.next_proposal(member)
        {
            if self.unacked.is_empty() {
                self.progress_at = member.now;
            }
            self.unacked.push_back((batch.last, footprint(&batch)));
            self.unacked_bytes += footprint(&batch);
            (self.sent, self.told_committed) = (batch.last, committed);
            let Batch { previous, last, txns } = batch;
            let txns = Payload(txns);
            self.send(member, Body::Propose { previous, last, digest, committed, txns });
        }
        let is_news = std::mem::replace(&mut self.told_committed, committed) != committed;
        if is_news && self.offered.min(self.acked) < committed {
            self.send(member, Body::Commit { committed });
        }
    }

    fn next_proposal(&mut self, member: &mut Member) -> Option<Proposal> {
        if self.sent == member.journal.last() || self.reading.is_some() {
            return None;
        }
        let read_back = self.backlog.pop_front().map(|batch| Proposal { batch, digest: 0 });
        let proposal = read_back.or_else(|| member.journal.recent_after(self.sent));
        if proposal.is_none() {
            self.reading = member.journal.log.span_after(self.sent).filter(|s| s.after < s.until);
            match self.reading {
                Some(span) => {
                    member.actions.push(Action::Chore(Chore::Read { reader: self.id, span }))
                }
                None => member.hang_up(self.id, format_args!("the log lacks {}", self.sent)),
            }
        }
        proposal
    }

    fn gives_up_at(&self, member: &Member) -> Option<Time> {
        match self.is_synced() {
            true if self.unacked.is_empty() => None,
            true => Some(self.progress_at + member.settings.sync_limit),
            false => Some(self.progress_at + member.settings.init_limit),
        }
    }
}

/// What a log that is whole from the first transaction follows.
fn empty_snapshot(random: &mut fastrand::Rng) -> Bytes {
    let file = State::genesis().into_snapshot_file(random.u128(..).to_be_bytes());
    file.expect("a fresh tree is sound, and memory takes any write").into()
}

/// Whether a follower that has the history up to `from` should get `snapshot`.
fn is_better_than_log(snapshot: &Snapshot, from: Zxid, journal: &Journal) -> bool {
    if from >= snapshot.zxid() || journal.recent_after(from).is_some() {
        return false;
    }
    let span = journal.log.span_after(from).filter(|_| journal.is_readable_after(from));
    span.is_none_or(|span| {
        let segments = journal.log.segment_after(snapshot.zxid()) - span.segment;
        segments * journal.log.segment_size() > snapshot.bytes().len() as u64 + LOG_PREFERRED_BY
    })
}
