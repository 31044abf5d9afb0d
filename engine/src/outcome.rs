//! What applied transactions mean for clients: replies, and the changes that fire watches.
//!
//! They are worked out once, as a transaction is applied, and shown only after it commits.

use zabra_proto::jute::{Put, Reader};
use zabra_proto::{ErrorCode, EventType, SessionId, Zxid, record};

use crate::txn::Lane;

/// A change to a node. Only those whom `acl` lets read may hear of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Effect<'a> {
    pub event: EventType,
    pub path: &'a [u8],
    pub acl: &'a [u8],
}
record!(Effect<'a> { event, path, acl });

/// The outcome of one transaction.
#[derive(Clone, Copy)]
pub struct Outcome<'a> {
    pub zxid: Zxid,
    /// The core that waits for the reply, if the write came through this member.
    pub lane: Option<Lane>,
    /// The reply's body.
    pub reply: Result<&'a [u8], ErrorCode>,
    /// A session that ended or moved: the connection that held it is done.
    pub superseded: Option<SessionId>,
    effects: &'a [u8],
}

impl<'a> Outcome<'a> {
    pub fn effects(&self) -> impl Iterator<Item = Effect<'a>> + use<'a> {
        let mut reader = Reader::new(self.effects);
        std::iter::from_fn(move || reader.get().ok())
    }
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    zxid: Zxid,
    lane: Option<Lane>,
    error: Option<ErrorCode>,
    superseded: SessionId,
    effects_start: usize,
    reply_start: usize,
}

/// The outcomes of consecutive transactions.
#[derive(Clone, Debug, Default)]
pub struct Outcomes {
    entries: Vec<Entry>,
    effects: Vec<u8>,
    replies: Vec<u8>,
}

impl Outcomes {
    pub fn last_zxid(&self) -> Option<Zxid> {
        self.entries.last().map(|entry| entry.zxid)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Outcome<'_>> {
        self.entries.iter().enumerate().map(|(index, entry)| {
            let (effects_end, reply_end) = self.starts(index + 1);
            Outcome {
                zxid: entry.zxid,
                lane: entry.lane,
                reply: entry.error.map_or(Ok(&self.replies[entry.reply_start..reply_end]), Err),
                superseded: Some(entry.superseded).filter(|&session| session != SessionId::NONE),
                effects: &self.effects[entry.effects_start..effects_end],
            }
        })
    }

    #[inline]
    fn starts(&self, index: usize) -> (usize, usize) {
        let ends = (self.effects.len(), self.replies.len());
        self.entries.get(index).map_or(ends, |entry| (entry.effects_start, entry.reply_start))
    }

    /// Takes the outcomes so far, leaving room for as many again.
    pub fn take(&mut self) -> Outcomes {
        let empty = Outcomes {
            entries: Vec::with_capacity(self.entries.len()),
            effects: Vec::with_capacity(self.effects.len().min(1 << 20)),
            replies: Vec::with_capacity(self.replies.len()),
        };
        std::mem::replace(self, empty)
    }

    /// Removes and returns the outcomes after `zxid`.
    pub fn split_off_after(&mut self, zxid: Zxid) -> Outcomes {
        let index = self.entries.partition_point(|entry| entry.zxid <= zxid);
        let (effects_start, reply_start) = self.starts(index);
        let mut entries = self.entries.split_off(index);
        for entry in &mut entries {
            entry.effects_start -= effects_start;
            entry.reply_start -= reply_start;
        }
        let (effects, replies) =
            (self.effects.split_off(effects_start), self.replies.split_off(reply_start));
        Outcomes { entries, effects, replies }
    }

    /// Starts the next outcome. The methods below all add to the latest.
    #[inline]
    pub(crate) fn begin(&mut self, zxid: Zxid, lane: Option<Lane>) {
        let (effects_start, reply_start) = (self.effects.len(), self.replies.len());
        self.entries.push(Entry {
            zxid,
            lane,
            error: None,
            superseded: SessionId::NONE,
            effects_start,
            reply_start,
        });
    }

    #[inline]
    fn latest(&mut self) -> &mut Entry {
        self.entries.last_mut().expect("an outcome has begun")
    }

    /// Forgets what was added since `begin`.
    pub(crate) fn restart(&mut self) {
        let Entry { effects_start, reply_start, .. } = *self.latest();
        self.effects.truncate(effects_start);
        self.replies.truncate(reply_start);
    }

    #[inline]
    pub(crate) fn effect(&mut self, effect: Effect) {
        self.effects.put(effect);
    }

    /// Takes over all the effects of `other`, with no copy if they are the first.
    pub(crate) fn adopt_effects(&mut self, mut other: Outcomes) {
        match self.effects.is_empty() {
            true => self.effects = other.effects,
            false => self.effects.append(&mut other.effects),
        }
    }

    pub(crate) fn supersede(&mut self, session: SessionId) {
        self.latest().superseded = session;
    }

    /// Adds to the reply, if anyone here waits for it.
    #[inline]
    pub(crate) fn reply(&mut self, fill: impl FnOnce(&mut Vec<u8>)) {
        if self.latest().lane.is_some() {
            fill(&mut self.replies);
        }
    }

    pub(crate) fn fail(&mut self, error: ErrorCode) {
        self.latest().error = Some(error);
    }
}
