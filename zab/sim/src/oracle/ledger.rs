//! Every history that any leader began, which of them each disk holds, and which is committed.

use std::collections::BTreeMap;

use bytes::Bytes;
use zabra_engine::state::State;
use zabra_engine::store::{LogWrite, Recovered};
use zabra_engine::txn::{self, Change, Txn};
use zabra_proto::Zxid;
use zabra_zab::{Body, MemberId, Membership, Replica, Stance};

use crate::cluster::ByMember;
use crate::{Changes, Count, Counts, Shape};

struct Epoch {
    leader: MemberId,
    /// The last zxid of the history that it continues.
    after: Zxid,
    /// Its transactions, as far as any disk has had them.
    txns: Vec<Bytes>,
}

/// A step in the history.
pub enum Entry {
    Txn(Bytes),
    Restore(Zxid),
}

pub fn decode(bytes: &[u8]) -> (Txn<'_>, Change<'_>) {
    let txn = txn::split(bytes).next().and_then(Result::ok).expect("it decoded when it was logged");
    (txn, txn.changes().next().and_then(Result::ok).expect("transactions decode"))
}

fn parse(config: &[u8]) -> Membership {
    str::from_utf8(config).expect("a membership is text").parse().expect("a membership parses")
}

/// What a power cut would leave a member with.
#[derive(Default)]
struct Durable {
    last: Zxid,
    promised: u32,
    /// The last epoch in which it backed a candidate, and which.
    backed: (u32, MemberId),
    /// It has not caught up since it lost a disk, and with that what it had acknowledged.
    is_refilling: bool,
    is_filled: bool,
    /// It may have damage that no recovery has seen yet.
    is_harmed: bool,
}

pub struct Ledger {
    shape: Shape,
    epochs: BTreeMap<u32, Epoch>,
    disks: ByMember<Durable>,
    committed: Zxid,
    /// Each committed membership, and from which zxid on it holds.
    memberships: Vec<(Zxid, Membership)>,
    /// Where a leader has put a restored state, and the last transaction before that.
    restores: BTreeMap<Zxid, Zxid>,
    /// Whom each member last said that it makes way for.
    successors: ByMember<Option<MemberId>>,
    digests: BTreeMap<Zxid, u64>,
    /// Each member's commit mark and its digest, as last compared.
    compared: ByMember<(Zxid, u64)>,
}

impl Ledger {
    pub fn new(shape: &Shape) -> Ledger {
        Ledger {
            shape: *shape,
            epochs: BTreeMap::new(),
            disks: ByMember::new(shape, Durable::default),
            committed: Zxid::ZERO,
            memberships: vec![(Zxid::ZERO, shape.first_membership())],
            restores: BTreeMap::new(),
            successors: ByMember::new(shape, || None),
            digests: BTreeMap::new(),
            compared: ByMember::new(shape, Default::default),
        }
    }

    /// The furthest that any member has committed.
    pub fn committed(&self) -> Zxid {
        self.committed
    }

    pub fn last_on_disk(&self, id: MemberId) -> Zxid {
        self.disks[id].last
    }

    /// Whether it has caught up with a leader since it got its disk.
    pub fn is_filled(&self, id: MemberId) -> bool {
        self.disks[id].is_filled
    }

    /// Whether it has lost data that it has yet to get back, whether or not it knows.
    pub fn is_harmed(&self, id: MemberId) -> bool {
        self.disks[id].is_harmed || self.disks[id].is_refilling
    }

    /// The latest that is committed.
    pub fn membership(&self) -> &Membership {
        self.membership_before(Zxid::NONE)
    }

    pub fn membership_before(&self, zxid: Zxid) -> &Membership {
        let found = self.memberships.iter().rfind(|(since, _)| *since < zxid);
        &found.expect("the first holds from the start").1
    }

    /// Whether the member was ever a quorum by itself, so that it alone may know of a change.
    pub fn has_rested_on(&self, id: MemberId) -> bool {
        let rests =
            |one: &Membership| one.is_quorum(|voter| voter == id) && one.voters().count() > 1;
        self.memberships.iter().any(|(_, membership)| rests(membership))
    }

    /// Whether all that the member has vouched for is committed, and on a quorum without it.
    pub fn is_replaceable(&self, id: MemberId) -> bool {
        let last = self.disks[id].last;
        let has_copy = |voter| voter != id && self.holds(self.disks[voter].last, last);
        !self.membership().votes(id)
            || (self.holds(self.committed, last) && self.membership().is_quorum(has_copy))
    }

    /// The last zxid that the histories which end at `one` and `other` have in common.
    fn shared(&self, mut one: Zxid, mut other: Zxid) -> Zxid {
        while one.epoch() != other.epoch() {
            (one, other) = (self.epochs[&one.max(other).epoch()].after, one.min(other));
        }
        one.min(other)
    }

    fn holds(&self, last: Zxid, zxid: Zxid) -> bool {
        self.shared(last, zxid) == zxid
    }

    fn index(&self, zxid: Zxid) -> usize {
        (zxid.counter() - self.shape.first_counter) as usize
    }

    pub fn expect_committed(&self, zxid: Zxid, what: &str) {
        assert!(self.holds(self.committed, zxid), "{what} shows {zxid}, which is not committed");
    }

    /// A restored state may be on a disk before it is committed, but is never shown.
    pub fn expect_stored(&self, zxid: Zxid, what: &str) {
        self.expect_committed(self.restores.get(&zxid).copied().unwrap_or(zxid), what);
    }

    /// Returns the transactions that this member is the first to commit.
    pub fn on_step(&mut self, id: MemberId, replica: &Replica, counts: &mut Counts) -> Vec<Entry> {
        let (state, status) = (replica.state(), replica.status());
        let epoch = state.zxid().epoch();
        if epoch > 0 && !self.epochs.contains_key(&epoch) {
            let after = *state.head().history().epoch_ends.last().expect("an epoch has ended");
            self.epochs.insert(epoch, Epoch { leader: id, after, txns: Vec::new() });
            self.expect_in_later_epochs(self.committed);
            self.expect_elected(epoch, state);
            counts[Count::Elections] += 1;
            counts[Count::Rollovers] += u64::from(after.next().is_none());
        }
        if status.stance == Stance::Leading {
            assert_eq!(self.epochs[&status.epoch].leader, id, "epoch {epoch} has two leaders");
            self.expect_promised(id, status.epoch);
        }
        let disk = &mut self.disks[id];
        (disk.is_filled, disk.is_refilling) = (!status.blank, disk.is_refilling && status.blank);
        if std::mem::replace(&mut self.successors[id], status.successor).is_none() {
            counts[Count::HandOvers] += u64::from(status.successor.is_some_and(|to| to != id));
        }
        let entries = match state.committed() {
            zxid if zxid > self.committed && !self.restores.contains_key(&zxid) => {
                self.commit(id, zxid, counts)
            }
            _ => Vec::new(),
        };
        self.expect_committed_membership(id, &replica.roster().committed);
        entries
    }

    fn commit(&mut self, id: MemberId, zxid: Zxid, counts: &mut Counts) -> Vec<Entry> {
        let before = std::mem::replace(&mut self.committed, zxid);
        assert!(self.holds(zxid, before), "member {id} commits {zxid} without {before}");
        self.expect_in_later_epochs(zxid);

        let (mut entries, mut end) = (Vec::new(), zxid);
        while end > before {
            if let Some(&previous) = self.restores.get(&end) {
                entries.push(Entry::Restore(std::mem::replace(&mut end, previous)));
                continue;
            }
            let epoch = &self.epochs[&end.epoch()];
            let first = if end.epoch() == before.epoch() { self.index(before) + 1 } else { 0 };
            entries
                .extend(epoch.txns[first..=self.index(end)].iter().rev().cloned().map(Entry::Txn));
            end = epoch.after;
        }
        entries.reverse();
        for entry in &entries {
            if let Entry::Txn(txn) = entry {
                self.follow_membership(txn, counts);
            }
        }
        self.expect_on_quorum(zxid);
        entries
    }

    /// A change must be on a quorum of the membership that it ends. What follows needs the new one.
    fn follow_membership(&mut self, txn: &[u8], counts: &mut Counts) {
        let (Txn { header, .. }, change) = decode(txn);
        let (Change::Reconfig { config } | Change::NewEpoch { config: config @ [_, ..], .. }) =
            change
        else {
            return;
        };
        let next = parse(config);
        if let Change::Reconfig { .. } = change {
            self.expect_on_quorum(header.zxid);
            let leader = self.epochs[&header.zxid.epoch()].leader;
            counts[Count::Reconfigs] += 1;
            counts[Count::LateReconfigs] += u64::from(header.zxid.epoch() < self.committed.epoch());
            counts[Count::LeadersRemoved] += u64::from(!next.votes(leader));
        } else if self.shape.changes != Changes::ByFiles {
            let is_kept = next.lines() == self.membership().lines();
            assert!(is_kept, "the marker {} changes the membership to {next}", header.zxid);
        }
        if next != *self.membership() {
            self.memberships.push((header.zxid, next));
        }
    }

    /// A leader needs the promises of the committed membership, and of the one in its history.
    fn expect_elected(&self, epoch: u32, state: &State) {
        if self.shape.changes == Changes::ByReconfig && epoch > self.committed.epoch() {
            let has_promised = |id| self.disks[id].promised >= epoch || self.disks[id].is_refilling;
            for one in [self.membership(), &parse(state.config().expect("the marker has set it"))] {
                assert!(one.is_quorum(has_promised), "epoch {epoch} has no quorum of\n{one}");
            }
        }
    }

    fn expect_on_quorum(&self, zxid: Zxid) {
        let has_copy = |id| self.disks[id].is_refilling || self.holds(self.disks[id].last, zxid);
        let is_safe = self.membership().is_quorum(has_copy);
        assert!(is_safe, "{zxid} is committed, but on no quorum of\n{}", self.membership());
    }

    fn expect_committed_membership(&self, id: MemberId, membership: &Membership) {
        let is_known = membership.version == Zxid::ZERO
            || self.memberships.iter().rev().any(|(_, known)| known.version == membership.version);
        assert!(is_known, "member {id} takes this for committed:\n{membership}");
    }

    /// A later history wins elections, so one that lacks a committed write can undo it.
    fn expect_in_later_epochs(&self, zxid: Zxid) {
        for (epoch, Epoch { after, .. }) in self.epochs.range(zxid.epoch() + 1..) {
            assert!(self.holds(*after, zxid), "epoch {epoch} lacks {zxid}, which is committed");
        }
    }

    pub fn compare_digest(&mut self, id: MemberId, state: &State) {
        let (zxid, digest) = (state.committed(), state.committed_totals().digest);
        if std::mem::replace(&mut self.compared[id], (zxid, digest)) != (zxid, digest) {
            self.expect_stored(zxid, "a member's commit mark");
            let first = *self.digests.entry(zxid).or_insert(digest);
            assert_eq!(first, digest, "member {id} differs from the others at {zxid}");
        }
    }

    fn expect_promised(&self, id: MemberId, epoch: u32) {
        assert!(self.disks[id].promised >= epoch, "member {id} acts on an unstored epoch {epoch}");
    }

    pub fn on_sent(&mut self, id: MemberId, to: MemberId, body: &Body) {
        let claimed = match body {
            Body::Ack { zxid } => *zxid,
            Body::Follow { epoch, position, .. } => {
                self.expect_promised(id, *epoch);
                if !self.epochs.contains_key(epoch) {
                    let (last, rival) = std::mem::replace(&mut self.disks[id].backed, (*epoch, to));
                    assert!(last < *epoch || rival == to, "{id} backs two in epoch {epoch}");
                }
                position.last()
            }
            _ => return,
        };
        assert!(
            !self.shape.log_settings(id).enabled || self.holds(self.disks[id].last, claimed),
            "member {id} vouches for {claimed}, which is not on its disk"
        );
    }

    pub fn on_written(&mut self, id: MemberId, write: &LogWrite) {
        // The first part is the header, and the last is padding.
        for txns in &write.parts[1..write.parts.len() - 1] {
            self.disks[id].last = self.learn(txns);
        }
    }

    /// Notes transactions that have reached a disk, and returns the last zxid.
    fn learn(&mut self, txns: &Bytes) -> Zxid {
        let (mut rest, mut zxid) = (txns.clone(), Zxid::ZERO);
        for txn in txn::split(txns).map(|txn| txn.expect("what is logged decodes")) {
            zxid = txn.header.zxid;
            let (index, bytes) = (self.index(zxid), rest.split_to(txn.size));
            let known = &mut self.epochs.get_mut(&zxid.epoch()).expect("it has a leader").txns;
            assert!(index <= known.len(), "the log skips to {zxid}");
            if index == known.len() {
                known.push(bytes);
            }
        }
        zxid
    }

    pub fn on_promised(&mut self, id: MemberId, epoch: u32) {
        let before = std::mem::replace(&mut self.disks[id].promised, epoch);
        assert!(epoch >= before, "member {id} goes back from epoch {before} to {epoch}");
    }

    pub fn on_installed(&mut self, id: MemberId, zxid: Zxid) {
        self.notice_restore(zxid);
        let before = std::mem::replace(&mut self.disks[id].last, zxid);
        self.disks[id].is_refilling |= zxid < before && self.restores.contains_key(&before);
    }

    /// Only a restore puts a zxid on a disk with no transaction.
    fn notice_restore(&mut self, zxid: Zxid) {
        if let Some(Epoch { txns, .. }) = self.epochs.get(&zxid.epoch())
            && zxid.next().is_none()
            && self.index(zxid) >= txns.len()
        {
            self.restores.insert(zxid, decode(txns.last().expect("it had a marker")).0.header.zxid);
        }
    }

    pub fn on_harmed(&mut self, id: MemberId) {
        self.disks[id].is_harmed = true;
    }

    pub fn on_wiped(&mut self, id: MemberId) {
        self.disks[id] = Durable { is_refilling: true, ..Durable::default() };
    }

    /// What follows `floor` is excused. Returns whether the member has lost any of that.
    pub fn on_recovered(
        &mut self,
        id: MemberId,
        recovered: &Recovered,
        floor: Option<Zxid>,
    ) -> bool {
        let (last, epoch) = (recovered.log.durable(), recovered.promise.epoch);
        // A write that was cut short may have landed all the same, and so may an installation.
        recovered.tail.iter().for_each(|batch| _ = self.learn(&batch.txns));
        self.notice_restore(last);
        let had = self.disks[id].last;
        let was_revoked = self.restores.contains_key(&had) && recovered.promise.blank_until > had;
        self.disks[id].is_refilling |= was_revoked;
        // If that was a later leader's, it has cut off what the leader's history lacked.
        let kept = if last.epoch() > had.epoch() { self.shared(had, last) } else { had };
        let owed = self.shared(self.shared(kept, floor.unwrap_or(had)), self.committed);
        let is_whole =
            !self.shape.log_settings(id).enabled || self.holds(last, owed) || was_revoked;
        assert!(is_whole, "member {id} had {owed} on disk, and restarts at {last}");
        assert!(epoch >= last.epoch(), "member {id} has {last}, but has promised only {epoch}");
        self.on_promised(id, epoch);
        (self.disks[id].last, self.disks[id].is_harmed) = (last, false);
        floor.is_some() && !self.holds(last, had)
    }
}
