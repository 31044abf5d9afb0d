use std::fmt;

use crate::record;

/// A position in the replicated history: the leader's epoch, then a counter.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Zxid(pub u64);
record!(Zxid(_));

impl Zxid {
    /// Before the first transaction.
    pub const ZERO: Zxid = Zxid(0);
    /// -1 on the wire: what a reply carries when no position applies.
    pub const NONE: Zxid = Zxid(u64::MAX);

    pub const fn new(epoch: u32, counter: u32) -> Zxid {
        Zxid((epoch as u64) << 32 | counter as u64)
    }

    pub const fn epoch(self) -> u32 {
        (self.0 >> 32) as u32
    }

    pub const fn counter(self) -> u32 {
        self.0 as u32
    }

    /// `None` when the counter is spent: the leader must start a new epoch.
    #[inline]
    pub fn next(self) -> Option<Zxid> {
        (self.counter() != u32::MAX).then(|| Zxid(self.0 + 1))
    }
}

/// Not `Ord`: the top byte is the creating server, so order says nothing of age.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct SessionId(pub u64);
record!(SessionId(_));

impl SessionId {
    pub const NONE: SessionId = SessionId(0);
}

/// Operators know both kinds of id in hexadecimal.
macro_rules! print_as_hex {
    ($($format:ident for $id:ty),*) => {$(
        impl fmt::$format for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:#x}", self.0)
            }
        }
    )*};
}
print_as_hex!(Display for Zxid, Debug for Zxid, Display for SessionId, Debug for SessionId);
