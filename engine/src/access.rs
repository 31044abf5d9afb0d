//! Identities, and what access control lists allow them.

use std::net::{IpAddr, Ipv4Addr};

use ahash::AHashSet;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha1::{Digest, Sha1};
use subtle::ConstantTimeEq;
use zabra_proto::jute::{Put, Reader};
use zabra_proto::{Acl, AclList, ErrorCode, Identity, OPEN_ACL};

const WORLD: Identity = Identity { scheme: b"world", id: b"anyone" };
const SUPER: Identity = Identity { scheme: b"super", id: b"" };
/// A connection's identities travel with each of its writes.
pub const MAX_CREDENTIALS_SIZE: usize = 64 << 10;
/// Each entry of an ACL is compared with each of them.
pub const MAX_IDENTITIES: usize = 256;
/// `auth` entries multiply by the caller's identities, so the frame limit does not bound an ACL.
pub const MAX_ACL_SIZE: usize = 4 << 20;

/// The identities of one connection, encoded one after another.
#[derive(Clone, Copy, Debug, Default)]
pub struct Credentials<'a>(pub &'a [u8]);

impl<'a> Credentials<'a> {
    pub fn iter(self) -> impl Iterator<Item = Identity<'a>> {
        let mut reader = Reader::new(self.0);
        std::iter::from_fn(move || reader.get().ok())
    }

    /// Whether a [`stored`] ACL grants any of `perms`.
    #[inline]
    pub fn may(self, perms: i32, stored_acl: &[u8]) -> bool {
        stored_acl.is_empty() || self.is_granted(perms, entries(stored_acl))
    }

    fn is_granted(self, perms: i32, acl: AclList) -> bool {
        let mut granting = acl.iter().filter(|entry| entry.perms & perms != 0);
        granting.any(|entry| entry.who == WORLD || self.iter().any(|me| matches(me, entry.who)))
            || self.iter().any(|me| me == SUPER)
    }
}

fn matches(me: Identity, entry: Identity) -> bool {
    me.scheme == entry.scheme
        && match me.scheme {
            b"ip" => Subnet::parse(entry.id)
                .zip(Subnet::parse(me.id))
                .is_some_and(|(net, me)| net.holds(me)),
            _ => me.id.ct_eq(entry.id).into(),
        }
}

/// The credentials that every connection starts with.
pub fn address_credentials(address: IpAddr) -> Vec<u8> {
    // Java spells an IPv6 address out in full, and `whoAmI` shows that text.
    let id = match address.to_canonical() {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => address.segments().map(|part| format!("{part:x}")).join(":"),
    };
    let mut credentials = Vec::new();
    credentials.put(Identity { scheme: b"ip", id: id.as_bytes() });
    credentials
}

/// Adds what an auth packet proves to `credentials`.
pub fn authenticate(
    credentials: &mut Vec<u8>,
    scheme: &[u8],
    proof: &[u8],
    super_digest: Option<&str>,
) -> Result<(), ErrorCode> {
    let id = match scheme {
        b"ip" => return Ok(()),
        b"digest" => digest_id(&String::from_utf8_lossy(proof)),
        _ => return Err(ErrorCode::AuthFailed),
    };
    let is_super = super_digest.is_some_and(|digest| digest.as_bytes().ct_eq(id.as_bytes()).into());
    for identity in
        is_super.then_some(SUPER).into_iter().chain([Identity { scheme, id: id.as_bytes() }])
    {
        if !Credentials(credentials).iter().any(|held| held == identity) {
            if credentials.len() + identity.id.len() > MAX_CREDENTIALS_SIZE
                || Credentials(credentials).iter().count() >= MAX_IDENTITIES
            {
                return Err(ErrorCode::AuthFailed);
            }
            credentials.put(identity);
        }
    }
    Ok(())
}

fn digest_id(user_and_password: &str) -> String {
    let user = user_and_password.split(':').next().unwrap_or_default();
    format!("{user}:{}", BASE64_STANDARD.encode(Sha1::digest(user_and_password)))
}

/// The part of an identity that may be shown to others: a digest's hash is left out.
pub fn user_name<'a>(identity: Identity<'a>) -> &'a [u8] {
    match identity.scheme {
        b"digest" => identity.id.split(|&byte| byte == b':').next().unwrap_or_default(),
        _ => identity.id,
    }
}

/// Checks the ACL that a client sent, expands its `auth` entries, and returns it as nodes store it:
/// encoded, except that the open ACL, which most nodes have, is no bytes at all.
#[inline]
pub fn stored(acl: AclList, caller: Credentials) -> Result<Vec<u8>, ErrorCode> {
    if acl == OPEN_ACL {
        return Ok(Vec::new());
    }
    let (mut seen, mut expanded, mut size) = (AHashSet::new(), Vec::new(), 0);
    for entry in acl.iter().filter(|entry| seen.insert(*entry)) {
        let before = expanded.len();
        if entry.who.scheme == b"auth" {
            let proven = caller.iter().filter(|me| me.scheme == b"digest");
            expanded.extend(proven.map(|who| Acl { who, ..entry }));
        } else if is_valid(entry.who) {
            expanded.push(entry);
        }
        size += expanded[before..].iter().map(|entry| entry.who.id.len() + 18).sum::<usize>();
        if expanded.len() == before || size > MAX_ACL_SIZE {
            return Err(ErrorCode::InvalidAcl);
        }
    }
    if expanded.is_empty() {
        return Err(ErrorCode::InvalidAcl);
    }
    let mut encoded = Vec::new();
    encoded.put(expanded);
    Ok(encoded)
}

/// The entries of a [`stored`] ACL.
pub fn entries(stored_acl: &[u8]) -> AclList<'_> {
    match stored_acl {
        [] => OPEN_ACL,
        _ => Reader::new(stored_acl).get().unwrap_or(AclList::EMPTY),
    }
}

fn is_valid(who: Identity) -> bool {
    match who.scheme {
        b"world" => who == WORLD,
        b"ip" => Subnet::parse(who.id).is_some(),
        // Exactly two parts, counted as Java's `split` does: without trailing empty ones.
        b"digest" => {
            let parts = who.id.rsplit(|&byte| byte == b':');
            parts.skip_while(|part| part.is_empty()).count() == 2
        }
        _ => false,
    }
}

/// An address with an optional `/bits`.
#[derive(Clone, Copy)]
struct Subnet {
    address: u128,
    width: u32,
    bits: u32,
}

impl Subnet {
    fn parse(text: &[u8]) -> Option<Subnet> {
        let text = str::from_utf8(text).ok()?;
        let (address, bits) =
            text.split_once('/').map_or((text, None), |(address, bits)| (address, Some(bits)));
        let (address, width) = if address.contains(':') {
            (
                address
                    .parse::<std::net::Ipv6Addr>()
                    .ok()
                    .filter(|_| !address.contains('.'))?
                    .to_bits(),
                128,
            )
        } else {
            // Unlike the standard parser, ZooKeeper allows leading zeros.
            let octets: Vec<u8> =
                address.split('.').map(str::parse).collect::<Result<_, _>>().ok()?;
            (Ipv4Addr::from(<[u8; 4]>::try_from(octets).ok()?).to_bits().into(), 32)
        };
        let bits =
            bits.map_or(Some(width), |bits| bits.parse().ok().filter(|&bits| bits <= width))?;
        Some(Subnet { address, width, bits })
    }

    fn holds(self, other: Subnet) -> bool {
        let differing = (self.address ^ other.address).checked_shr(self.width - self.bits);
        self.width == other.width && differing.unwrap_or(0) == 0
    }
}

#[cfg(test)]
mod tests {
    use zabra_proto::perms;

    use super::*;

    fn acl_for(scheme: &str, id: &str, caller: &[u8]) -> Result<Vec<u8>, ErrorCode> {
        let who = Identity { scheme: scheme.as_bytes(), id: id.as_bytes() };
        stored(
            AclList::build(&mut Vec::new(), [Acl { perms: perms::READ, who }]),
            Credentials(caller),
        )
    }

    #[test]
    fn an_ip_entry_covers_its_subnet_only() {
        let allows = |entry, address: &str| {
            let caller = address_credentials(address.parse().unwrap());
            Credentials(&caller).may(perms::READ, &acl_for("ip", entry, &[]).unwrap())
        };
        assert!(allows("10.1.0.0/16", "10.1.200.3") && !allows("10.1.0.0/16", "10.2.0.0"));
        assert!(allows("127.0.0.1", "::ffff:127.0.0.1") && !allows("127.0.0.1", "127.0.0.2"));
        assert!(allows("::/0", "fe80::1") && !allows("::/0", "10.0.0.1"));
        assert_eq!(acl_for("ip", "10.0.0.0/33", &[]), Err(ErrorCode::InvalidAcl));
    }

    #[test]
    fn an_auth_entry_needs_a_proven_identity() {
        let mut caller = address_credentials(Ipv4Addr::LOCALHOST.into());
        assert_eq!(acl_for("auth", "", &caller), Err(ErrorCode::InvalidAcl));
        authenticate(&mut caller, b"digest", b"super:test", None).unwrap();
        assert_eq!(
            acl_for("auth", "", &caller),
            acl_for("digest", "super:D/InIHSb7yEEbrWz8b9l71RjZJU=", &[])
        );
    }
}
