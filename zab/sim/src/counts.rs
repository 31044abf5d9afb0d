//! How often each thing of interest happened, to show that a clean run was not an idle one.

use std::fmt;
use std::ops::{AddAssign, Index, IndexMut};

macro_rules! counts {
    ($($name:ident $label:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Count {
            $(#[doc = $label] $name,)*
        }

        impl Count {
            pub const ALL: &[Count] = &[$(Count::$name),*];
        }

        const LABELS: &[&str] = &[$($label),*];
    };
}

counts! {
    Events "events",
    Elections "elections won",
    Rollovers "of them after a spent zxid counter",
    Diffs "DIFF",
    Truncs "TRUNC",
    Snaps "SNAP",
    LogReads "segments read back for a follower",
    Snapshots "snapshots written",
    Purges "purges",
    PowerCuts "power cuts",
    Kills "kills",
    Stops "clean stops",
    InterruptedWrites "log writes cut short",
    Mishaps "crashes and errors inside file work",
    HungDisks "hung disks",
    FullDisks "full disks",
    FailedWrites "log writes that failed",
    LostWrites "log writes lost",
    MisdirectedWrites "log writes misdirected",
    RottenSegments "bits flipped in a segment",
    RottenSnapshots "bits flipped in a snapshot",
    RottenIdentities "bits flipped in an identity",
    RottenReads "segments found damaged when read back",
    RottenParts "damaged parts of a snapshot sent",
    DroppedTails "harmed last batches that passed for torn",
    Repairs "damaged members that started over",
    Wipes "wiped disks",
    Pauses "pauses",
    Partitions "partitions and broken links",
    HangUps "links that a member gave up",
    Reconfigs "changes of membership committed",
    LateReconfigs "of them by a later leader",
    LeadersRemoved "of them that took the leader's vote",
    GroupedReconfigs "of them to hierarchical quorums",
    RefusedReconfigs "changes of membership refused",
    Rolls "changes of membership by edited files",
    HandOvers "leaders that made way for a named member",
    RelayedWrites "batches of writes passed on for an observer",
    Restores "restores committed",
    Revocations "restores undone on a member",
    Transactions "transactions committed",
    Replies "replies checked",
    Syncs "of them to a sync",
    WatchEvents "watch events checked",
    ReplayedEvents "of them after a reconnection",
    Resumes "sessions resumed",
    Expiries "sessions expired",
    StagingSteps "steps with a session close half staged",
    StaleWrites "writes refused after a session moved",
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counts([u64; LABELS.len()]);

impl Default for Counts {
    fn default() -> Counts {
        Counts([0; LABELS.len()])
    }
}

impl Index<Count> for Counts {
    type Output = u64;

    fn index(&self, count: Count) -> &u64 {
        &self.0[count as usize]
    }
}

impl IndexMut<Count> for Counts {
    fn index_mut(&mut self, count: Count) -> &mut u64 {
        &mut self.0[count as usize]
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Counts) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, more)| *sum += more);
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().zip(LABELS).try_for_each(|(count, label)| writeln!(f, "{count:>12} {label}"))
    }
}
