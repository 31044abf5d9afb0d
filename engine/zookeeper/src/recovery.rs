//! From a server's snapshots and logs to its state. It is the whole state or none.
//!
//! | What is found | What it means |
//! |---|---|
//! | A torn record at the end of a log file | Never acknowledged: dropped |
//! | Damage in a log file, and the next transaction in the next file | Nothing is lost |
//! | Other damage in the log, or a gap in its zxids | Refused |
//! | A snapshot that is bad, or leads to a wrong digest | An older one is used, if the log leads from it past the bad one |
//! | A snapshot with changes that the log lacks | Used as ZooKeeper would, with a warning |

use std::fs;
use std::path::Path;

use zabra_engine::state::State;
use zabra_proto::Zxid;

use crate::{Ending, Folders, Image, Log, Options, Problem, Snapshot, TakeoverError, Txn};

pub struct Converted {
    /// At zxid zero if the server never had a transaction.
    pub state: State,
    /// The latest epoch that the server knew of.
    pub epoch: u32,
    /// Whether ZooKeeper had recorded the digest of this tree.
    pub is_verified: bool,
}

impl Folders {
    pub fn convert(&self, options: Options) -> Result<Converted, TakeoverError> {
        let newest = self.snapshots().next_back().map_or(Zxid::ZERO, |(zxid, _)| zxid);
        let snapshots = self.snapshots().rev().map(Some);
        let mut first_error = None;
        for snapshot in snapshots.chain(options.trust_empty.then_some(None)) {
            match self.convert_from(snapshot, newest, options) {
                Ok(Some(converted)) => return Ok(converted),
                // An older snapshot needs the same log, and more.
                Ok(None) => break,
                Err(TakeoverError::Bad { file, problem })
                    if snapshot.is_some_and(|(_, tried)| tried == file) =>
                {
                    tracing::warn!("{} is passed over: {problem}", file.display());
                    first_error.get_or_insert(TakeoverError::Bad { file, problem });
                }
                Err(error) => return Err(first_error.unwrap_or(error)),
            }
        }
        Err(first_error.unwrap_or_else(|| TakeoverError::NoSnapshot(self.dirs[0].clone())))
    }

    /// `None` if the log does not lead from `start` to the zxid of the `newest` snapshot.
    fn convert_from(
        &self,
        start: Option<(Zxid, &Path)>,
        newest: Zxid,
        options: Options,
    ) -> Result<Option<Converted>, TakeoverError> {
        let (zxid, file) = start.unwrap_or((Zxid::ZERO, &self.dirs[1]));
        let bad = |problem: Problem| TakeoverError::about(file)(problem);
        let content;
        let snapshot = match start {
            None => Snapshot { image: Image::genesis(), ..Snapshot::default() },
            Some(_) => {
                tracing::info!("reading {}", file.display());
                content =
                    fs::read(file).map_err(Problem::Io).and_then(crate::decompress).map_err(bad)?;
                Snapshot::read(&content).map_err(bad)?
            }
        };
        let mut replay = Replay::new(snapshot, zxid, newest);
        self.replay(&mut replay)?;
        if !replay.has_passed_newest() {
            return Ok(None);
        }
        let Replay { image, reached, fuzzy_until, digest, .. } = replay;
        if reached < fuzzy_until {
            tracing::warn!(
                "{} holds some of the changes up to {fuzzy_until}, but the log ends at {reached}",
                file.display()
            );
        }
        let digest = digest.filter(|_| !options.ignores_digest && reached >= fuzzy_until);
        if digest.is_some_and(|sum| !image.has_digest(sum)) {
            return Err(bad(Problem::Digest(reached)));
        }
        // Tools that fill a tree name it `snapshot.0`, which would pass for no history at all.
        let zxid = if reached == Zxid::ZERO { image.latest_change() } else { reached };
        let epoch = self.epoch()?.max(zxid.max(fuzzy_until).max(newest).epoch());
        let state = image.into_state(zxid, options).map_err(bad)?;
        Ok(Some(Converted { state, epoch, is_verified: digest.is_some() }))
    }

    fn replay(&self, replay: &mut Replay) -> Result<(), TakeoverError> {
        // The file that holds the snapshot's own transaction may be named for a much earlier one.
        let older = self.logs().filter(|(first, _)| *first <= replay.reached).count();
        // Damage, until the history has been seen to go on right where it interrupted it.
        let mut damage = None;
        for (_, file) in self.logs().skip(older.saturating_sub(1)) {
            tracing::info!("replaying {}", file.display());
            let mut log = Log::open(file).map_err(TakeoverError::about(file))?;
            while let Some(txn) = log.next_txn().map_err(TakeoverError::about(file))? {
                let is_contiguous = txn.zxid.0 <= replay.reached.0.saturating_add(1);
                if let Some(error) = damage.take().filter(|_| !is_contiguous) {
                    return Err(error);
                }
                replay.add(&txn).map_err(TakeoverError::about(file))?;
            }
            if let Ending::Damaged(offset) = log.ending().map_err(TakeoverError::about(file))? {
                damage.get_or_insert(TakeoverError::about(file)(Problem::BadRecord(offset)));
            }
        }
        damage.map_or(Ok(()), Err)
    }
}

struct Replay<'a> {
    image: Image<'a>,
    start: Zxid,
    reached: Zxid,
    /// The tree is exact once this is reached.
    fuzzy_until: Zxid,
    /// What the tree's digest should be at `reached`, if that is known.
    digest: Option<u64>,
    /// The zxid of the newest snapshot, until the replay has been there.
    awaited: Option<Zxid>,
}

impl<'a> Replay<'a> {
    fn new(snapshot: Snapshot<'a>, start: Zxid, newest: Zxid) -> Replay<'a> {
        Replay {
            image: snapshot.image,
            start,
            reached: start,
            fuzzy_until: snapshot.fuzzy_until.unwrap_or(start),
            digest: snapshot.digest.filter(|(zxid, _)| *zxid == start).map(|(_, sum)| sum),
            awaited: (newest != start).then_some(newest),
        }
    }

    fn add(&mut self, txn: &Txn) -> Result<(), Problem> {
        let (after, next) = (self.reached, txn.zxid);
        // Before 3.6 a snapshot could be named for a multi of which it held only a part, so the
        // snapshot's own transaction is applied again.
        if next < after || (next == after && after != self.start) {
            return Ok(());
        }
        if next.0 - after.0 > 1 && (next.epoch() == after.epoch() || next.counter() > 1) {
            return Err(Problem::Gap { after, next });
        }
        self.image.apply(txn);
        self.reached = next;
        self.awaited.take_if(|awaited| *awaited == next);
        if !txn.is_failure() {
            self.digest = txn.digest;
        }
        Ok(())
    }

    /// Whether the history that an unusable newer snapshot stood for has all been replayed.
    fn has_passed_newest(&self) -> bool {
        // No transaction has the counter 0, so only a later digest can vouch for such a snapshot.
        let is_vouched_for =
            |zxid: Zxid| zxid.counter() == 0 && self.reached > zxid && self.digest.is_some();
        self.awaited.is_none_or(is_vouched_for)
    }
}
