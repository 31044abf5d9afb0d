//! Giving writes their zxids: the clients' writes, and the leader's own.
//!
//! A session close with too many nodes for one step is staged over several, and all other writes
//! wait behind it.

use std::collections::VecDeque;

use bytes::Bytes;
use zabra_engine::Time;
use zabra_engine::state::{Draft, Expiry, Stamp, Sweeper};
use zabra_engine::submission::{self, Command, Reconfig, Submission};
use zabra_engine::tree::PREFETCH_GROUP;
use zabra_engine::txn::{Batch, Change, Serial};
use zabra_proto::jute::Malformed;
use zabra_proto::{SessionId, Zxid};

use super::reconfig;
use crate::member::Member;
use crate::{MemberId, Slices};

pub const BAD_SUBMISSIONS: &str = "it forwarded writes that are malformed or out of order";
/// A batch this large leaves for the followers even while the disk is busy.
const FULL_BATCH: usize = 1 << 20;
/// So that a mass expiry does not hold up other clients.
const EXPIRIES_AT_ONCE: usize = 256;

pub struct Sequencer {
    draft: Draft,
    pub expiry: Expiry,
    /// The members that have caught up, the leader among them.
    pub in_sync: Vec<MemberId>,
    sweeper: Sweeper,
    /// The zxid of the latest expiry.
    pub last_expiry: Zxid,
    /// A session whose time is up, and whose close is not ordered yet.
    expiring: Option<SessionId>,
    /// Clients' writes that wait for a close: the one above, or one among the first of these.
    backlog: VecDeque<(Serial, Bytes)>,
    /// How many more nodes closes may delete before the next slice.
    budget: usize,
    next_slice: Time,
}

impl Sequencer {
    /// Orders the marker of the member's epoch.
    pub fn begin(member: &mut Member) -> Sequencer {
        let zxid = Zxid::new(member.promise.epoch, member.settings.first_counter);
        let config = reconfig::opening_text(member, zxid);
        let Member { settings, journal, random, .. } = member;
        let mut draft = Draft::default();
        let marker = Change::NewEpoch { ensemble: random.u64(1..), config: config.as_bytes() };
        let stamp = Stamp { zxid, time: member.wall_ms };
        journal.state.order_own(stamp, SessionId::NONE, marker, &mut draft);
        let (expiry, sweeper) =
            (Expiry::new(settings.tick), Sweeper::new(settings.sweeps, member.now));
        let mut sequencer = Sequencer {
            draft,
            expiry,
            in_sync: Vec::new(),
            sweeper,
            last_expiry: Zxid::ZERO,
            expiring: None,
            backlog: VecDeque::new(),
            budget: 0,
            next_slice: member.now,
        };
        sequencer.cut(member);
        sequencer
    }

    /// `None` when the epoch's counter is spent.
    pub fn next_stamp(member: &Member) -> Option<Stamp> {
        Some(Stamp { zxid: member.journal.state.zxid().next()?, time: member.wall_ms })
    }

    /// Orders the writes that come next from their origin, and skips those already in the history.
    pub fn order(
        &mut self,
        member: &mut Member,
        first: Serial,
        submissions: &Bytes,
    ) -> Result<(), Malformed> {
        if self.is_closing() || !self.order_now(member, first, submissions)? {
            self.backlog.push_back((first, submissions.clone()));
        }
        Ok(())
    }

    fn is_closing(&self) -> bool {
        self.expiring.is_some() || !self.backlog.is_empty()
    }

    /// False if it has stopped at a close that needs more slices.
    fn order_now(
        &mut self,
        member: &mut Member,
        first: Serial,
        submissions: &[u8],
    ) -> Result<bool, Malformed> {
        let ordered = member.journal.state.last_serial(first.origin);
        let Some(repeated) = (ordered + 1).checked_sub(first.number) else {
            // After the counter ran out, writes are left for the next epoch.
            return Self::next_stamp(member).map_or(Ok(true), |_| Err(Malformed));
        };
        let mut submissions = submission::split(submissions).skip(repeated as usize).peekable();
        let mut serial = Serial { number: ordered, ..first };
        let mut group = Vec::with_capacity(PREFETCH_GROUP);
        while submissions.peek().is_some() {
            group.extend(submissions.by_ref().take(PREFETCH_GROUP));
            let paths = group.iter().filter_map(|submission| submission.as_ref().ok()?.path());
            member.journal.state.head().prefetch(paths);
            for submission in group.drain(..) {
                let Some(stamp) = Self::next_stamp(member) else { return Ok(true) };
                let submission = submission?;
                if let Some(session) = member.journal.state.would_close(&submission)
                    && !self.prepare_close(member, stamp, session)
                {
                    return Ok(false);
                }
                serial.number += 1;
                if let Command::Reconfig { .. } = submission.command {
                    self.order_reconfig(member, stamp, serial, submission);
                    continue;
                }
                let (state, rules) = (&mut member.journal.state, member.settings.rules);
                let opened = state.order(stamp, serial, submission, rules, &mut self.draft);
                self.keep_alive(member, opened);
                if self.draft.txns.len() >= FULL_BATCH {
                    self.cut(member);
                }
            }
        }
        Ok(true)
    }

    #[cold]
    fn order_reconfig(
        &mut self,
        member: &mut Member,
        stamp: Stamp,
        serial: Serial,
        submission: Submission,
    ) {
        let Member { settings, peers, journal, .. } = member;
        let (roster, in_sync) = (journal.memberships.roster(), &self.in_sync);
        let decide = |request: Reconfig| {
            reconfig::decide(settings, peers, roster, in_sync, request, stamp.zxid)
        };
        let draft = &mut self.draft;
        journal.state.order_reconfig(stamp, serial, submission, settings.rules, draft, decide);
        // A change is pending from when it is logged, which the next request must find.
        self.cut(member);
    }

    /// Takes the close of `session` a slice further, if one is due. True once it can be ordered.
    fn prepare_close(&mut self, member: &mut Member, stamp: Stamp, session: SessionId) -> bool {
        if member.now >= self.next_slice {
            let Slices { nodes, interval } = member.settings.slices;
            (self.budget, self.next_slice) = (nodes, member.now + interval);
        }
        if member.journal.state.head().ephemeral_count(session) > self.budget {
            // Followers look for a large close at the start of a batch.
            self.cut(member);
        }
        member.journal.state.stage_close(stamp.zxid, session, &mut self.budget)
    }

    /// Gives each session a whole timeout, and the time that its next report may take to be made.
    #[inline]
    pub fn keep_alive(&mut self, member: &Member, sessions: impl IntoIterator<Item = SessionId>) {
        for id in sessions {
            if let Some(session) = member.journal.state.head().session(id) {
                let grace = session.timeout() + member.settings.report_interval;
                self.expiry.keep(id, member.now + grace);
            }
        }
    }

    /// Goes on with what waits for a close. Then closes the sessions, and deletes the containers
    /// and TTL nodes, whose time is up.
    pub fn expire(&mut self, member: &mut Member) {
        for _ in 0..EXPIRIES_AT_ONCE {
            if !self.close_expiring(member) || !self.order_backlog(member) {
                return;
            }
            let Some(stamp) = Self::next_stamp(member) else { return };
            let state = &mut member.journal.state;
            if let Some(session) = self.expiry.pop_expired(member.now) {
                self.expiring = state.head().session(session).map(|_| session);
            } else if let Some(path) = self.sweeper.poll(member.now, member.wall_ms, state.head()) {
                let delete = Change::Delete { path: &path };
                state.order_own(stamp, SessionId::NONE, delete, &mut self.draft);
            } else {
                return;
            }
        }
        self.close_expiring(member);
    }

    /// False if it needs more slices.
    fn close_expiring(&mut self, member: &mut Member) -> bool {
        let Some((session, stamp)) = self.expiring.zip(Self::next_stamp(member)) else {
            return true;
        };
        if self.expiry.keeps(session) {
            // Its client has been heard from, and may already have been told that all is well.
            member.journal.state.abandon_close();
        } else if self.prepare_close(member, stamp, session) {
            tracing::debug!("session {session} has expired");
            member.journal.meter.figures.expired_sessions += 1;
            member.journal.state.order_own(stamp, session, Change::CloseSession, &mut self.draft);
            self.last_expiry = stamp.zxid;
        } else {
            return false;
        }
        self.expiring = None;
        true
    }

    /// False if a close in it needs more slices.
    fn order_backlog(&mut self, member: &mut Member) -> bool {
        while let Some((first, submissions)) = self.backlog.front().cloned() {
            match self.order_now(member, first, &submissions) {
                Ok(true) => {}
                Ok(false) => return false,
                Err(Malformed) => member.hang_up(first.origin.member, BAD_SUBMISSIONS),
            }
            self.backlog.pop_front();
        }
        true
    }

    /// Makes a batch of what has been ordered since the last one.
    pub fn cut(&mut self, member: &mut Member) {
        let journal = &mut member.journal;
        if self.draft.txns.is_empty() {
            return;
        }
        let room = Vec::with_capacity(self.draft.txns.len());
        let mut txns = std::mem::replace(&mut self.draft.txns, room);
        // The window counts lengths, so a small batch must not keep a large buffer.
        txns.shrink_to(2 * txns.len());
        let batch =
            Batch { previous: journal.last(), last: journal.state.zxid(), txns: txns.into() };
        journal.meter.figures.proposal_size.add(batch.txns.len() as u64);
        journal.append(batch, self.draft.outcomes.take());
    }

    pub fn next_deadline(&self) -> Time {
        if self.is_closing() {
            return self.next_slice;
        }
        self.expiry.next_deadline().into_iter().fold(self.sweeper.next_deadline(), Time::min)
    }
}
