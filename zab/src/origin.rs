//! What this member's clients are waiting for. It is kept until it is answered, and goes to each
//! new leader again; the serial numbers make that safe.

use std::collections::VecDeque;

use bytes::Bytes;
use zabra_engine::front::{Barrier, Upstream};
use zabra_engine::submission;
use zabra_engine::txn::{self, Lane, Serial};
use zabra_proto::jute::Put;
use zabra_proto::{SessionId, Zxid};

/// Who waits for a barrier.
pub enum Asker {
    Core(Lane),
    /// An observer that this member serves, by the ticket of its stream.
    Observer(u64),
}

struct Submitted {
    first: u64,
    last: u64,
    submissions: Bytes,
}

pub struct Origin {
    id: txn::Origin,
    /// How often the state has been replaced, which makes the cores' earlier batches void.
    restarts: u32,
    submitted: VecDeque<Submitted>,
    /// Serial numbers: the last given out, sent to this leader, and committed.
    numbered: u64,
    sent: u64,
    answered: u64,

    barriers: VecDeque<(u64, Asker, Barrier)>,
    barriers_numbered: u64,
    barriers_sent: u64,
    /// The leader's answers, each waiting for its zxid to be committed here.
    confirmations: VecDeque<(u64, Zxid)>,
}

impl Origin {
    pub fn new(id: txn::Origin) -> Origin {
        Origin {
            id,
            restarts: 0,
            submitted: VecDeque::new(),
            numbered: 0,
            sent: 0,
            answered: 0,
            barriers: VecDeque::new(),
            barriers_numbered: 0,
            barriers_sent: 0,
            confirmations: VecDeque::new(),
        }
    }

    /// Forgets everything, and goes on under a new id: a snapshot tells no outcomes.
    pub fn restart(&mut self, id: txn::Origin) {
        *self = Origin { restarts: self.restarts + 1, ..Origin::new(id) };
    }

    pub fn take(&mut self, Upstream { lane, restarts, submissions, count, barrier }: Upstream) {
        if restarts != self.restarts {
            return;
        }
        if count > 0 {
            let first = self.numbered + 1;
            self.numbered += count;
            let submissions = submissions.into();
            self.submitted.push_back(Submitted { first, last: self.numbered, submissions });
        }
        if let Some(barrier) = barrier {
            self.add_barrier(Asker::Core(lane), barrier);
        }
    }

    pub fn add_barrier(&mut self, asker: Asker, barrier: Barrier) {
        self.barriers_numbered += 1;
        self.barriers.push_back((self.barriers_numbered, asker, barrier));
    }

    /// The leader is gone, and with it all that it was sent.
    pub fn rewind(&mut self) {
        (self.sent, self.barriers_sent) = (0, 0);
        self.confirmations.clear();
    }

    /// Gives up the writes of local sessions, unless they are in the history already. No expiry
    /// fences them off, so they could land long after their clients have gone on elsewhere.
    pub fn void_local_writes(&mut self) {
        for Submitted { submissions, .. } in &mut self.submitted {
            let mut voided = Vec::new();
            for submission in submission::split(submissions) {
                voided.put(submission.expect("a core encoded it").void_if_local());
            }
            *submissions = voided.into();
        }
    }

    /// The next writes that the leader has not had.
    pub fn next_submissions(&mut self) -> Option<(Serial, Bytes)> {
        let index = self.submitted.partition_point(|submitted| submitted.last <= self.sent);
        let Submitted { first, last, submissions } = self.submitted.get(index)?;
        self.sent = *last;
        Some((Serial { origin: self.id, number: *first }, submissions.clone()))
    }

    /// The barriers that the leader has not had, as one: the last number, and all the sessions.
    pub fn next_barrier(&mut self) -> Option<(u64, Vec<SessionId>)> {
        let index = self.barriers.partition_point(|(number, ..)| *number <= self.barriers_sent);
        (index < self.barriers.len()).then(|| {
            self.barriers_sent = self.barriers_numbered;
            let unsent = self.barriers.range(index..);
            let sessions = unsent.flat_map(|(.., barrier)| &barrier.sessions);
            (self.barriers_sent, sessions.copied().collect())
        })
    }

    /// `count` more of these writes have been committed.
    pub fn on_answered(&mut self, count: u64) {
        self.answered += count;
        while self.submitted.pop_front_if(|submitted| submitted.last <= self.answered).is_some() {}
    }

    pub fn on_confirmed(&mut self, number: u64, zxid: Zxid) {
        self.confirmations.push_back((number, zxid));
    }

    /// The next barrier that `committed` lets through, and its ticket.
    pub fn next_released(&mut self, committed: Zxid) -> Option<(Asker, u64)> {
        loop {
            let &(confirmed, _) = self.confirmations.front().filter(|one| one.1 <= committed)?;
            match self.barriers.pop_front_if(|(number, ..)| *number <= confirmed) {
                Some((_, asker, barrier)) => return Some((asker, barrier.ticket)),
                None => self.confirmations.pop_front(),
            };
        }
    }
}
