//! Every history that any leader began, which of them each disk holds, and which is committed.

use std::collections::BTreeMap;

use bytes::Bytes;
use zabra_engine::state::State;
use zabra_engine::store::{LogWrite, Recovered};
use zabra_engine::txn;
use zabra_proto::Zxid;
use zabra_zab::{Body, MemberId, Replica, Stance};

use crate::cluster::ByMember;
use crate::{Count, Counts, Shape};

struct Epoch {
    leader: MemberId,
    /// The last zxid of the history that it continues.
    after: Zxid,
    /// Its transactions, as far as any disk has had them.
    txns: Vec<Bytes>,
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

    /// Whether every voter has caught up with a leader since it got its disk, and still has that.
    pub fn are_all_whole(&self) -> bool {
        (1..=self.shape.voters).all(|id| self.disks[id].is_filled && !self.disks[id].is_harmed)
    }

    /// Whether all that the member has vouched for is committed, and on a quorum without it.
    pub fn is_replaceable(&self, id: MemberId) -> bool {
        let last = self.disks[id].last;
        let others = (1..=self.shape.voters).filter(|&voter| voter != id);
        let copies = others.filter(|&voter| self.holds(self.disks[voter].last, last)).count();
        id > self.shape.voters
            || (self.holds(self.committed, last) && copies >= self.shape.quorum())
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

    /// Returns the transactions that this member is the first to commit.
    pub fn on_step(&mut self, id: MemberId, replica: &Replica, counts: &mut Counts) -> Vec<Bytes> {
        let (state, status) = (replica.state(), replica.status());
        let epoch = state.zxid().epoch();
        if epoch > 0 && !self.epochs.contains_key(&epoch) {
            let after = *state.head().history().epoch_ends.last().expect("an epoch has ended");
            self.epochs.insert(epoch, Epoch { leader: id, after, txns: Vec::new() });
            self.expect_in_later_epochs(self.committed);
            counts[Count::Elections] += 1;
            counts[Count::Rollovers] += u64::from(after.next().is_none());
        }
        if status.stance == Stance::Leading {
            assert_eq!(self.epochs[&status.epoch].leader, id, "epoch {epoch} has two leaders");
            self.expect_promised(id, status.epoch);
        }
        let disk = &mut self.disks[id];
        (disk.is_filled, disk.is_refilling) = (!status.blank, disk.is_refilling && status.blank);
        match state.committed() {
            zxid if zxid > self.committed => self.commit(id, zxid),
            _ => Vec::new(),
        }
    }

    fn commit(&mut self, id: MemberId, zxid: Zxid) -> Vec<Bytes> {
        let before = std::mem::replace(&mut self.committed, zxid);
        assert!(self.holds(zxid, before), "member {id} commits {zxid} without {before}");
        let voters = (1..=self.shape.voters).map(|voter| &self.disks[voter]);
        let copies = voters.filter(|disk| disk.is_refilling || self.holds(disk.last, zxid)).count();
        assert!(copies >= self.shape.quorum(), "{zxid} is committed, but on only {copies} disks");
        self.expect_in_later_epochs(zxid);

        let (mut txns, mut end) = (Vec::new(), zxid);
        while end > before {
            let epoch = &self.epochs[&end.epoch()];
            let first = if end.epoch() == before.epoch() { self.index(before) + 1 } else { 0 };
            txns.extend(epoch.txns[first..=self.index(end)].iter().rev().cloned());
            end = epoch.after;
        }
        txns.reverse();
        txns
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
            self.expect_committed(zxid, "a member's commit mark");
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
        self.disks[id].last = zxid;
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
        let had = self.disks[id].last;
        let owed = self.shared(self.shared(had, floor.unwrap_or(had)), self.committed);
        let is_whole = !self.shape.log_settings(id).enabled || self.holds(last, owed);
        assert!(is_whole, "member {id} had {owed} on disk, and restarts at {last}");
        assert!(epoch >= last.epoch(), "member {id} has {last}, but has promised only {epoch}");
        self.on_promised(id, epoch);
        (self.disks[id].last, self.disks[id].is_harmed) = (last, false);
        // A write that was cut short may have landed all the same.
        recovered.tail.iter().for_each(|batch| _ = self.learn(&batch.txns));
        floor.is_some() && !self.holds(last, had)
    }
}
