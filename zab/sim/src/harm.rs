//! Disks that lie: bits that rot, and log writes that are lost or go astray.

use std::path::{Path, PathBuf};

use zabra_engine::store::{BLOCK, LogWrite};
use zabra_proto::Zxid;
use zabra_zab::{Input, MemberId};

use crate::disk::FakeDisk;
use crate::{Cluster, Count};

const SEGMENTS: &str = "log/log-";
/// Where a batch's header has the zxid before its first, and its last.
const PREVIOUS_AT: usize = 36;
const LAST_AT: usize = 44;

/// Where a bit flips. Chance picks the file and the bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rot {
    Identity,
    Snapshot,
    /// Anywhere in a segment, most of which is padding.
    Segment,
    /// In the header or the transactions of any batch.
    Batch,
    /// The same, of the batch that ends at this zxid.
    BatchOf(Zxid),
}

/// What becomes of a log write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteFault {
    /// It is reported durable, and changes nothing.
    Lost,
    /// It is reported durable, and lands elsewhere in its segment.
    WrongOffset,
    /// It is reported durable, and lands in another segment.
    WrongSegment,
    /// It lands in part and reports an error, at which a server exits.
    Failed,
}

struct Batch {
    path: PathBuf,
    write: LogWrite,
    /// It was reported durable, and no recovery has dropped it since.
    is_owed: bool,
}

impl Batch {
    fn zxid_at(&self, offset: usize) -> Zxid {
        let bytes = self.write.parts[0][offset..].first_chunk().expect("a header is whole");
        Zxid(u64::from_be_bytes(*bytes))
    }

    /// All but the padding.
    fn content(&self) -> Vec<u8> {
        self.write.parts[..self.write.parts.len() - 1].concat()
    }

    /// Whether its file is still there, and has something else in place of `start`.
    fn lacks(&self, start: &[u8], disk: &FakeDisk) -> bool {
        disk.has_at(&self.path, self.write.offset as usize, start) == Some(false)
    }

    fn lacks_header(&self, disk: &FakeDisk) -> bool {
        self.lacks(&self.write.parts[0], disk)
    }
}

/// Every batch that a member has tried to write, to compare its disk with.
#[derive(Default)]
pub struct Batches(Vec<Batch>);

impl Batches {
    pub fn add(&mut self, path: PathBuf, write: LogWrite, is_owed: bool) {
        self.0.push(Batch { path, write, is_owed });
    }

    /// Forgets the harmed batches that no intact header follows, since no recovery can tell them
    /// from a torn write. If any was owed, returns the zxid that the log must still reach.
    pub fn excuse_tail(&mut self, disk: &FakeDisk) -> Option<Zxid> {
        let mut floor = None;
        while let Some(last) = self.0.last_mut().filter(|last| last.lacks(&last.content(), disk)) {
            if std::mem::take(&mut last.is_owed) {
                floor = Some(last.zxid_at(PREVIOUS_AT));
            }
            if self.0.pop_if(|last| last.lacks_header(disk)).is_none() {
                break;
            }
        }
        floor
    }
}

impl Cluster {
    /// Flips one bit, whether or not the member is running, if it has such a file.
    pub fn rot(&mut self, id: MemberId, rot: Rot) {
        let (machine, random) = (&self.machines[id], &mut self.random);
        let files = |part| machine.disk.files_named(part).into_iter().map(|(at, n)| (at, 0..n));
        let batches = |last: Option<Zxid>| {
            let is_meant = |batch: &&Batch| {
                let ends = [PREVIOUS_AT, LAST_AT].map(|at| batch.zxid_at(at));
                let is_there = machine.disk.has_at(&batch.path, 0, &[]).is_some();
                is_there && batch.is_owed && last.is_none_or(|at| ends[0] < at && at == ends[1])
            };
            let place = |batch: &Batch| {
                let start = batch.write.offset as usize;
                (batch.path.clone(), start..start + batch.content().len())
            };
            machine.batches.0.iter().filter(is_meant).map(place).collect()
        };
        let (places, count): (Vec<_>, _) = match rot {
            Rot::Identity => (files("/identity").collect(), Count::RottenIdentities),
            Rot::Snapshot => (files("data/snapshot-").collect(), Count::RottenSnapshots),
            Rot::Segment => (files(SEGMENTS).collect(), Count::RottenSegments),
            Rot::Batch => (batches(None), Count::RottenSegments),
            Rot::BatchOf(zxid) => (batches(Some(zxid)), Count::RottenSegments),
        };
        let Some((path, bytes)) = random.choice(places) else { return };
        let offset = random.usize(bytes);
        machine.disk.flip(&path, offset, 1 << random.u8(..8));
        note!(self, "a bit of {id} rots in byte {offset} of {}", path.display());
        self.counts[count] += 1;
        self.on_harmed(id);
    }

    /// Has the member's next log write go wrong.
    pub fn spoil_write(&mut self, id: MemberId, fault: WriteFault) {
        self.machines[id].write_fault = Some(fault);
    }

    /// Whether the member has lost no data that it has yet to get back, and is not about to.
    fn is_sound(&self, id: MemberId) -> bool {
        !self.oracle.ledger.is_harmed(id) && self.machines[id].write_fault.is_none()
    }

    pub(crate) fn are_all_sound(&self) -> bool {
        self.shape.members().all(|id| self.is_sound(id))
    }

    /// Whether it is sound, and has all that it has vouched for.
    pub(crate) fn is_whole(&self, id: MemberId) -> bool {
        self.oracle.ledger.is_filled(id) && self.is_sound(id)
    }

    /// With one copy gone already, harm to another may lose writes that were acknowledged.
    pub(crate) fn can_bear_harm(&self, victim: MemberId) -> bool {
        let is_spared = |id| self.machines[id].write_fault.is_none();
        self.can_spare(victim)
            && !self.operator.is_rolling()
            && !self.may_revoke()
            && !self.oracle.ledger.has_rested_on(victim)
            && self.memberships_in_play().flat_map(|one| one.voters()).all(|id| self.is_whole(id))
            && self.shape.members().all(is_spared)
    }

    pub(crate) fn on_harmed(&mut self, id: MemberId) {
        self.machines[id].is_damaged = true;
        self.oracle.ledger.on_harmed(id);
    }

    /// Ends a log write as the disk sees fit.
    pub(crate) fn finish_write(&mut self, id: MemberId, path: PathBuf, write: LogWrite) {
        let disk = self.machines[id].disk.clone();
        let fault = self.machines[id].write_fault.take();
        fault.inspect(|fault| note!(self, "the log write of {id} is {fault:?}"));
        match fault {
            None => disk.finish_write(&path, write.offset, &write),
            Some(WriteFault::Failed) => {
                self.counts[Count::FailedWrites] += 1;
                self.abandon_write(id, path, write);
                return self.end_process(id, true);
            }
            Some(WriteFault::Lost) => self.counts[Count::LostWrites] += 1,
            Some(fault) => self.misdirect(id, &path, &write, fault == WriteFault::WrongOffset),
        }
        fault.inspect(|_| self.on_harmed(id));
        self.oracle.ledger.on_written(id, &write);
        self.machines[id].batches.add(path, write, true);
        self.give(id, [Input::Written]);
    }

    pub(crate) fn abandon_write(&mut self, id: MemberId, path: PathBuf, write: LogWrite) {
        let machine = &mut self.machines[id];
        machine.disk.abandon_write(&path, &write, &mut self.random);
        machine.batches.add(path, write, false);
    }

    fn misdirect(&mut self, id: MemberId, path: &Path, write: &LogWrite, stays_in_file: bool) {
        let disk = &self.machines[id].disk;
        let mut places = Vec::new();
        for (file, size) in disk.files_named(SEGMENTS) {
            let offsets = (0..size as u64).step_by(BLOCK);
            places.extend(offsets.map(|offset| (file.clone(), offset)));
        }
        places.retain(|(file, offset)| match stays_in_file {
            true => file == path && *offset != write.offset,
            false => file != path,
        });
        let (file, offset) = self.random.choice(places).expect("a log has other blocks and files");
        disk.finish_write(&file, offset, write);
        note!(self, "it lands at byte {offset} of {}", file.display());
        self.counts[Count::MisdirectedWrites] += 1;
    }
}
