//! Whose word counts.
//!
//! With reconfiguration off, the member's own files say. With it on, the membership is part of the
//! history, and a change takes effect in two steps:
//!
//! 1. From when a member has logged it, it is *pending*. Every election, commit and confirmation
//!    there needs a quorum of the old membership and one of the new.
//! 2. Once it is committed, the new quorum suffices. A quorum of the old one has logged it by then,
//!    and so refuses any candidate that has not.
//!
//! A leader orders a change only when none is pending. Any membership that was ever committed is
//! safe to act on, so a member takes the newest that it finds in its history, files or peers.

use std::sync::Arc;

use zabra_proto::Zxid;

use crate::{MemberId, Membership, Seat, Settings};

/// The memberships that bind a member at present.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Roster {
    pub committed: Arc<Membership>,
    pub pending: Option<Arc<Membership>>,
}

impl Roster {
    pub fn memberships(&self) -> impl Iterator<Item = &Membership> {
        [&self.committed].into_iter().chain(&self.pending).map(Arc::as_ref)
    }

    pub fn latest(&self) -> &Arc<Membership> {
        self.pending.as_ref().unwrap_or(&self.committed)
    }

    pub fn votes(&self, id: MemberId) -> bool {
        self.memberships().any(|membership| membership.votes(id))
    }

    pub fn seat(&self, id: MemberId) -> Seat {
        match self.latest().observes(id) {
            _ if self.votes(id) => Seat::Voter,
            true => Seat::Observer,
            false => Seat::Guest,
        }
    }

    #[inline]
    pub fn is_quorum(&self, agrees: impl Fn(MemberId) -> bool) -> bool {
        self.memberships().all(|membership| membership.is_quorum(&agrees))
    }

    /// Whether `id` is the only voter.
    pub(crate) fn rests_on(&self, id: MemberId) -> bool {
        self.memberships().all(|membership| membership.voters().eq([id]))
    }
}

/// What a member has learnt of memberships, from which its [`Roster`] follows.
pub struct Memberships {
    is_dynamic: bool,
    /// What the member started with. It counts until a leader has shown what the history says.
    files: Option<Arc<Membership>>,
    /// The newest that the ensemble is known to have committed.
    proven: Option<Arc<Membership>>,
    /// Those in the uncommitted end of the history, oldest first. A version is a zxid there.
    logged: Vec<Arc<Membership>>,
    roster: Roster,
}

impl Memberships {
    pub fn new(settings: &Settings) -> Memberships {
        let files = settings.membership.clone().unwrap_or_else(|| Membership::alone(settings.id));
        let files = Arc::new(files);
        Memberships {
            is_dynamic: settings.is_dynamic(),
            roster: Roster { committed: files.clone(), pending: None },
            files: Some(files),
            proven: None,
            logged: Vec::new(),
        }
    }

    pub fn roster(&self) -> &Roster {
        &self.roster
    }

    /// What peers may be told. Files alone are no proof, since they may be another ensemble's.
    pub fn proven(&self) -> Option<&Arc<Membership>> {
        self.proven.as_ref()
    }

    pub fn proven_version(&self) -> Zxid {
        self.proven.as_ref().map_or(Zxid::ZERO, |proven| proven.version)
    }

    /// `None` unless `text` is a membership that an ensemble with reconfiguration has agreed on.
    pub fn parse(&self, text: &[u8]) -> Option<Arc<Membership>> {
        let text = str::from_utf8(text).ok().filter(|_| self.is_dynamic)?;
        let membership: Membership = text.parse().ok()?;
        (membership.version > Zxid::ZERO).then(|| Arc::new(membership))
    }

    /// The transaction `zxid` has set the config node to `text`.
    pub fn on_logged(&mut self, zxid: Zxid, text: &[u8]) {
        let Some(membership) = self.parse(text).filter(|one| one.version == zxid) else { return };
        // The files are written after the commit, and may know of it when the log's mark does not.
        if self.files.as_ref() == Some(&membership) {
            return self.on_proven(membership);
        }
        self.logged.push(membership);
        self.settle();
    }

    pub fn on_truncated(&mut self, last: Zxid) {
        self.logged.retain(|membership| membership.version <= last);
        self.settle();
    }

    #[inline]
    pub fn on_committed(&mut self, zxid: Zxid) {
        if let Some(newest) = self.logged.iter().rfind(|membership| membership.version <= zxid) {
            self.on_proven(newest.clone());
        }
    }

    pub fn on_proven(&mut self, membership: Arc<Membership>) {
        if membership.version > self.proven_version() {
            self.proven = Some(membership);
            self.settle();
        }
    }

    /// The member has all that its leader had committed when they met.
    #[inline]
    pub fn on_caught_up(&mut self) {
        if self.proven.is_some() && self.files.take().is_some() {
            self.settle();
        }
    }

    fn settle(&mut self) {
        let proven = self.proven_version();
        self.logged.retain(|membership| membership.version > proven);
        // Files win a tie, since they can then differ only by an operator's edit.
        let known = self.proven.iter().chain(&self.files).max_by_key(|known| known.version);
        let known = known.expect("the files are kept until a membership is proven");
        let mut newer = self.logged.iter().rev().take_while(|next| next.version > known.version);
        let pending = newer.next().cloned();
        // The commit mark on disk may lag, but a change shows that the one before was committed.
        self.roster = Roster { committed: newer.next().unwrap_or(known).clone(), pending };
    }
}
