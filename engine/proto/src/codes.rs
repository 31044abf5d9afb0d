//! The protocol's numbered constants.

use crate::jute::{Malformed, Reader, Record};

macro_rules! codes {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $code:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(i32)]
        pub enum $name { $($variant = $code),* }

        impl $name {
            #[inline]
            pub fn from_code(code: i32) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }

        impl<'a> Record<'a> for $name {
            #[inline]
            fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
                Self::from_code(reader.get()?).ok_or(Malformed)
            }

            #[inline]
            fn write(&self, out: &mut Vec<u8>) {
                (*self as i32).write(out);
            }
        }
    };
}

codes! {
    /// What a client may ask for. ZooKeeper's internal opcodes are left out, and so refused.
    OpCode {
        Create = 1, Delete = 2, Exists = 3, GetData = 4, SetData = 5, GetAcl = 6, SetAcl = 7,
        GetChildren = 8, Sync = 9, Ping = 11, GetChildren2 = 12, Check = 13, Multi = 14,
        Create2 = 15, Reconfig = 16, CheckWatches = 17, RemoveWatches = 18, CreateContainer = 19,
        CreateTtl = 21, MultiRead = 22, Auth = 100, SetWatches = 101, Sasl = 102,
        GetEphemerals = 103, GetAllChildrenNumber = 104, SetWatches2 = 105, AddWatch = 106,
        WhoAmI = 107, CloseSession = -11,
    }
}

codes! {
    /// Why a request failed.
    ErrorCode {
        RuntimeInconsistency = -2, MarshallingError = -5, Unimplemented = -6, BadArguments = -8,
        NewConfigNoQuorum = -13, ReconfigInProgress = -14, NoNode = -101, NoAuth = -102,
        BadVersion = -103, NoChildrenForEphemerals = -108, NodeExists = -110, NotEmpty = -111,
        SessionExpired = -112, InvalidAcl = -114, AuthFailed = -115, SessionMoved = -118,
        NotReadOnly = -119, EphemeralOnLocalSession = -120, NoWatcher = -121,
        ReconfigDisabled = -123, SessionClosedRequireAuth = -124, QuotaExceeded = -125,
        ThrottledOp = -127,
    }
}

codes! {
    /// What happened to a watched node.
    EventType { Created = 1, Deleted = 2, DataChanged = 3, ChildrenChanged = 4 }
}

/// The xids that mark a frame as something other than an ordinary request or reply.
pub mod xid {
    pub const EVENT: i32 = -1;
    pub const PING: i32 = -2;
    pub const AUTH: i32 = -4;
    pub const SET_WATCHES: i32 = -8;
}
