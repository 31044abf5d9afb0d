use crate::jute::{List, Malformed, Put, Reader, Record};
use crate::record;

/// The bits of [`Acl::perms`].
pub mod perms {
    pub const READ: i32 = 1;
    pub const WRITE: i32 = 2;
    pub const CREATE: i32 = 4;
    pub const DELETE: i32 = 8;
    pub const ADMIN: i32 = 16;
    pub const ALL: i32 = 31;
}

/// Who someone is under one authentication scheme.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity<'a> {
    pub scheme: &'a [u8],
    pub id: &'a [u8],
}

impl<'a> Record<'a> for Identity<'a> {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        // kazoo sends every empty string as null.
        Ok(Identity { scheme: reader.get_or_empty()?, id: reader.get_or_empty()? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.put(self.scheme).put(self.id);
    }
}

/// One entry of an access control list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Acl<'a> {
    pub perms: i32,
    pub who: Identity<'a>,
}
record!(Acl<'a> { perms, who });

pub type AclList<'a> = List<'a, Acl<'a>>;

/// Anyone may do anything.
pub const OPEN_ACL: AclList<'static> =
    List::from_parts(1, b"\0\0\0\x1f\0\0\0\x05world\0\0\0\x06anyone");

/// Anyone may read, and nobody may do more.
pub const READ_ONLY_ACL: AclList<'static> =
    List::from_parts(1, b"\0\0\0\x01\0\0\0\x05world\0\0\0\x06anyone");
