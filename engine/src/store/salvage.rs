//! Keeping the intact prefix of a damaged history, in a fresh pair of directories.
//!
//! The result is the same member with a shorter history. It counts as blank, and what it holds past
//! the last commit mark stays uncommitted, so a peer with a better history wins and fills it.

use std::collections::VecDeque;
use std::io::Write;
use std::path::PathBuf;

use zabra_proto::Zxid;

use super::inspect::{Inspector, Piece};
use super::recovery::FIRST_SEGMENT;
use super::segment::{Header, Index, LogWrite, Place, Span, padded};
use super::{Disk, LogSettings, Promise, SnapshotName, Store, StoreError};
use crate::outcome::Outcomes;
use crate::state::State;
use crate::txn::{self, Batch};

/// Lost files, or lost members, may have used epochs of which no trace is left here. Their zxids
/// must not come again either.
const EPOCHS_SKIPPED: u32 = 1000;

/// A stretch of history that is given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loss {
    pub after: Zxid,
    pub last: Zxid,
    /// How many transactions it has, if the damaged files still hold them intact.
    pub readable: Option<u64>,
}

/// What can be kept, and what cannot.
pub struct Salvage {
    /// The snapshot that it begins with.
    pub snapshot: Option<SnapshotName>,
    /// Consecutive, from the last zxid kept to the last of which there is a trace.
    pub losses: Vec<Loss>,
    /// Whether the end of the log is gone, so that more may have followed.
    pub is_end_lost: bool,
    /// The epoch that the member will have promised.
    pub epoch: u32,
    state: State,
    /// What `state` has applied and not committed.
    tail: VecDeque<Batch>,
    segment_size: u64,
}

/// What the headers of a log tell.
#[derive(Default)]
struct Outline {
    index: Index,
    last: Zxid,
    highest: Zxid,
    is_end_lost: bool,
}

impl<D: Disk + Clone> Inspector<D> {
    /// Fails only if the directories cannot be listed, or are not one member's of this version.
    pub fn salvage(&self) -> Result<Salvage, StoreError> {
        use StoreError::{Mismatched, UnknownVersion};
        if let Err(error @ (Mismatched { .. } | UnknownVersion { .. })) = self.recover() {
            return Err(error);
        }
        let (store, snapshots) = (&self.store, self.store.snapshots()?);
        let load = |&name| Some((name, self.snapshot(&store.snapshot_path(name)).ok()?));
        let (snapshot, state) = snapshots.iter().rev().find_map(load).unzip();
        let outline = self.outline(snapshot.map_or(FIRST_SEGMENT, |name| name.segment))?;

        let promised = store.read_identity(&store.data_dir).ok().flatten();
        let zxids = snapshots.iter().map(|name| name.zxid).chain([outline.highest]);
        let seen = zxids.map(Zxid::epoch).fold(promised.map_or(0, |it| it.promise.epoch), u32::max);
        let mut salvage = Salvage {
            snapshot,
            losses: Vec::new(),
            is_end_lost: outline.is_end_lost,
            epoch: seen.saturating_add(EPOCHS_SKIPPED),
            state: state.unwrap_or_else(State::genesis),
            tail: VecDeque::new(),
            segment_size: if self.is_identified {
                store.least_segment_size
            } else {
                super::DEFAULT_SEGMENT_SIZE
            },
        };
        let mut after = outline.index.first().map_or(Zxid::NONE, |(_, start)| start);
        after = after.max(salvage.kept());
        while let Some(span) = outline.index.span(after, Zxid::NONE).filter(|s| s.after < s.until) {
            let segment = self.segment(&store.segment_path(span.segment), span.segment)?;
            for piece in segment.pieces {
                if let Piece::Intact { batch, committed, .. } = piece {
                    salvage.add(span, batch, committed);
                }
            }
            after = span.until;
        }
        salvage.give_up_unread(outline.last);
        salvage.give_up_unread(snapshots.last().map_or(Zxid::ZERO, |name| name.zxid));
        Ok(salvage)
    }

    /// Follows the log from segment `first` on.
    fn outline(&self, first: u64) -> Result<Outline, StoreError> {
        let mut outline = Outline { is_end_lost: true, ..Outline::default() };
        // A whole log ends in a blank segment, right after a written one that has all its length.
        let mut proof_of_end = first;
        for number in self.store.segments()? {
            let Ok(segment) = self.segment(&self.store.segment_path(number), number) else {
                continue;
            };
            let zxids = || segment.pieces.iter().filter_map(Piece::zxids);
            outline.highest = zxids().map(|(_, last)| last).fold(outline.highest, Zxid::max);
            match zxids().next().zip(zxids().next_back()) {
                Some(((previous, _), (_, last))) if number >= first => {
                    outline.index.push(number, previous);
                    (outline.last, outline.is_end_lost) = (last, true);
                    proof_of_end = number.saturating_add(u64::from(!segment.is_cut_short));
                }
                _ if number == proof_of_end => outline.is_end_lost = segment.is_cut_short,
                _ => {}
            }
        }
        Ok(outline)
    }
}

impl Salvage {
    /// The state with all that is kept.
    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn kept(&self) -> Zxid {
        self.state.zxid()
    }

    /// How far the history is accounted for, as kept or as lost.
    fn reached(&self) -> Zxid {
        self.losses.last().map_or(self.kept(), |loss| loss.last)
    }

    /// A bad piece that held nothing new, such as a seal, leaves no gap and so costs nothing.
    fn add(&mut self, span: Span, batch: Batch, committed: Zxid) {
        let start = self.reached().max(batch.previous);
        let Some(batch) = span.trim(batch, start) else { return };
        self.give_up_unread(batch.previous);
        if self.losses.is_empty() && self.keep(&batch, committed) {
            return;
        }
        let count = txn::split(&batch.txns).flatten().count() as u64;
        match self.losses.last_mut() {
            Some(Loss { last, readable: Some(earlier), .. }) => {
                (*last, *earlier) = (batch.last.max(*last), *earlier + count)
            }
            _ if batch.last <= start => {}
            _ => self.losses.push(Loss { after: start, last: batch.last, readable: Some(count) }),
        }
    }

    /// False if the batch does not fit the state.
    fn keep(&mut self, batch: &Batch, committed: Zxid) -> bool {
        if self.state.apply(batch, &mut Outcomes::default()).is_err() {
            self.state.roll_back(batch.previous);
            return false;
        }
        self.tail.extend((!batch.txns.is_empty()).then(|| batch.clone()));
        while let Some(batch) = self.tail.pop_front_if(|batch| batch.last <= committed) {
            self.state.commit(batch.last).publish();
            self.state.tidy();
        }
        true
    }

    fn give_up_unread(&mut self, last: Zxid) {
        let after = self.reached();
        self.losses.extend((after < last).then_some(Loss { after, last, readable: None }));
    }

    /// Fills two empty directories. The identities come last, so that no server starts from half.
    pub fn write(
        mut self,
        disk: impl Disk,
        dirs: [PathBuf; 2],
        salt: u64,
        hash_key: [u8; 16],
    ) -> Result<(), StoreError> {
        let settings = LogSettings { segment_size: self.segment_size, enabled: true };
        let store = Store::unopened(disk, dirs, settings, salt);
        let (committed, last) = (self.state.committed(), self.kept());
        self.state.roll_back(committed);
        store.write_snapshot(&self.state.into_snapshot_job(), FIRST_SEGMENT, hash_key)?;

        let seal = Batch { previous: last, last, txns: Default::default() };
        let (mut segment, mut offset) = (Vec::new(), 0);
        for Batch { previous, last, txns } in self.tail.into_iter().chain([seal]) {
            let place = Place { salt, segment: FIRST_SEGMENT, offset };
            offset += padded(txns.len()) as u64;
            let header = Header { place, previous, last, committed, length: 0, checksum: 0 };
            segment.extend(LogWrite::new(header, vec![txns]).parts.concat());
        }
        segment.resize(offset.max(self.segment_size) as usize, 0);
        let file = store.segment_path(FIRST_SEGMENT);
        let written = store.disk.write_from(&file, 0).and_then(|mut out| out.write_all(&segment));
        written.and_then(|()| store.disk.flush(&file)).map_err(StoreError::io(&file))?;
        store.prepare(FIRST_SEGMENT + 1, false)?;

        let promise = Promise { epoch: self.epoch, blank_until: Zxid::new(self.epoch, 0) };
        store.write_identities(promise)
    }
}
