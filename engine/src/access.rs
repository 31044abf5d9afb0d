//! Identities, and what access control lists allow them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ahash::AHashSet;
use subtle::ConstantTimeEq;
use zabra_proto::jute::{Put, Reader};
use zabra_proto::{Acl, AclList, ErrorCode, Identity, OPEN_ACL};

use crate::auth::Schemes;

const WORLD: Identity = Identity { scheme: b"world", id: b"anyone" };
pub(crate) const SUPER: Identity = Identity { scheme: b"super", id: b"" };
/// The scheme of a stand-in identity, which matches the `sasl` entry with its id and is not shown.
pub(crate) const ANY_SASL_USER: &[u8] = b"any-sasl";
/// Every check goes through all of them.
const MAX_ACL_ENTRIES: usize = 4096;
/// `auth` entries multiply by the caller's identities, so the frame limit does not bound them.
const MAX_ACL_GROWTH: usize = 128 << 10;
/// Credentials longer than this are looked up, and not searched for each entry.
const FEW_CREDENTIALS: usize = 192;

/// The identities of one connection, encoded one after another.
#[derive(Clone, Copy, Debug, Default)]
pub struct Credentials<'a>(pub &'a [u8]);

impl<'a> Credentials<'a> {
    pub fn iter(self) -> impl Iterator<Item = Identity<'a>> {
        let mut reader = Reader::new(self.0);
        std::iter::from_fn(move || reader.get().ok())
    }

    pub fn shown(self) -> impl Iterator<Item = Identity<'a>> {
        self.iter().filter(|me| me.scheme != ANY_SASL_USER)
    }

    /// Whether a [`stored`] ACL grants any of `perms`.
    #[inline]
    pub fn may(self, perms: i32, stored_acl: &[u8]) -> bool {
        stored_acl.is_empty() || self.is_granted(perms, entries(stored_acl))
    }

    /// The work in [`Credentials::may`], as bytes to go through.
    #[inline]
    pub fn cost(self, stored_acl: &[u8]) -> usize {
        if stored_acl.is_empty() { 0 } else { stored_acl.len() + self.0.len() }
    }

    fn is_granted(self, perms: i32, acl: AclList) -> bool {
        let mut granted =
            acl.iter().filter(|entry| entry.perms & perms != 0).map(|entry| entry.who);
        let is_granted = if self.0.len() <= FEW_CREDENTIALS {
            granted.any(|who| who == WORLD || self.iter().any(|me| matches(me, who)))
        } else {
            // Digests are the only kind of which a client can make up as many as it likes.
            let digests: AHashSet<_> = self.iter().filter(|me| me.scheme == b"digest").collect();
            let others: Vec<_> = self.iter().filter(|me| me.scheme != b"digest").collect();
            granted.any(|who| {
                who == WORLD || digests.contains(&who) || others.iter().any(|&me| matches(me, who))
            })
        };
        is_granted || self.iter().any(|me| me == SUPER)
    }
}

/// The [work](Credentials::cost) on ACLs that a request of many operations may cause. Real ones
/// stay far below it.
#[inline]
pub fn allowance(request_size: usize) -> usize {
    (1 << 20) + 32 * request_size
}

fn matches(me: Identity, entry: Identity) -> bool {
    match (me.scheme, entry.scheme) {
        (b"ip", b"ip") => {
            Subnet::parse(entry.id).zip(Subnet::parse(me.id)).is_some_and(|(net, me)| net.holds(me))
        }
        (b"sasl", b"sasl") if me.id == b"super" => true,
        (ANY_SASL_USER, b"sasl") => me.id == entry.id,
        (mine, theirs) => mine == theirs && me.id.ct_eq(entry.id).into(),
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

/// The part of an identity that may be shown to others: a digest's hash is left out.
pub fn user_name<'a>(identity: Identity<'a>) -> &'a [u8] {
    match identity.scheme {
        b"digest" => identity.id.split(|&byte| byte == b':').next().unwrap_or_default(),
        _ => identity.id,
    }
}

/// An id as those without ADMIN see it.
pub fn masked(identity: Identity) -> Vec<u8> {
    let hash: &[u8] = if identity.scheme == b"digest" { b":x" } else { b"" };
    [user_name(identity), hash].concat()
}

/// Checks the ACL that a client sent, expands its `auth` entries, and returns it as nodes store it:
/// encoded, except that the open ACL, which most nodes have, is no bytes at all.
#[inline]
pub fn stored(acl: AclList, caller: Credentials, schemes: Schemes) -> Result<Vec<u8>, ErrorCode> {
    if acl == OPEN_ACL {
        return Ok(Vec::new());
    }
    let (mut seen, mut expanded, mut growth) = (AHashSet::new(), Vec::new(), 0);
    for entry in acl.iter().filter(|entry| seen.insert(*entry)) {
        let before = expanded.len();
        if entry.who.scheme == b"auth" {
            let proven = caller.iter().filter(|me| schemes.has(me.scheme));
            expanded.extend(proven.map(|who| Acl { who, ..entry }));
            growth += caller.0.len();
        } else if is_valid(entry.who, schemes) {
            expanded.push(entry);
        }
        let is_invalid = expanded.len() == before;
        if is_invalid || expanded.len() > MAX_ACL_ENTRIES || growth > MAX_ACL_GROWTH {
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

fn is_valid(who: Identity, schemes: Schemes) -> bool {
    match who.scheme {
        b"world" => who == WORLD,
        b"ip" => Subnet::parse(who.id).is_some(),
        scheme if !schemes.has(scheme) => false,
        // Exactly two parts, counted as Java's `split` does: without trailing empty ones.
        b"digest" => {
            let parts = who.id.rsplit(|&byte| byte == b':');
            parts.skip_while(|part| part.is_empty()).count() == 2
        }
        b"sasl" => is_principal(who.id),
        _ => is_distinguished_name(who.id),
    }
}

/// With a realm, the form is `name[/host]@REALM`. Without one, anything goes.
fn is_principal(id: &[u8]) -> bool {
    let slashes = |part: &[u8]| part.iter().filter(|&&byte| byte == b'/').count();
    match id.split(|&byte| byte == b'@').collect::<Vec<_>>()[..] {
        [_] => true,
        [name, realm] => slashes(name) <= 1 && slashes(realm) == 0,
        _ => false,
    }
}

/// Only the start is checked: an entry with a later mistake matches no certificate.
fn is_distinguished_name(id: &[u8]) -> bool {
    let attribute = id.iter().position(|&byte| byte == b'=').map(|end| id[..end].trim_ascii());
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'.';
    id.is_empty() || attribute.is_some_and(|name| !name.is_empty() && name.iter().all(is_plain))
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
            let parsed = address.parse::<Ipv6Addr>().ok().filter(|_| !address.contains('.'))?;
            (parsed.to_bits(), 128)
        } else {
            // Unlike the standard parser, ZooKeeper allows leading zeros.
            let mut parts = address.split('.');
            let mut octet = || parts.next()?.parse::<u8>().ok();
            let parsed = Ipv4Addr::new(octet()?, octet()?, octet()?, octet()?);
            (parts.next().is_none().then_some(parsed)?.to_bits().into(), 32)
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
    use crate::auth::Authority;

    fn acl_for(scheme: &str, id: &str, caller: &[u8]) -> Result<Vec<u8>, ErrorCode> {
        let who = Identity { scheme: scheme.as_bytes(), id: id.as_bytes() };
        stored(
            AclList::build(&mut Vec::new(), [Acl { perms: perms::READ, who }]),
            Credentials(caller),
            Schemes { digest: true, sasl: true, x509: true },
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
        for invalid in ["10.0.0.0/33", "10.0.0", "10.0.0.0.0", "10.0.0.256"] {
            assert_eq!(acl_for("ip", invalid, &[]), Err(ErrorCode::InvalidAcl));
        }
    }

    #[test]
    fn a_sasl_entry_is_for_its_user_the_super_user_or_a_named_everyone() {
        let authority = Authority { any_sasl_user: Some("all".into()), ..Authority::default() };
        let allows = |entry, user| {
            let mut caller = Vec::new();
            assert!(authority.add_login(&mut caller, user));
            Credentials(&caller).may(perms::READ, &acl_for("sasl", entry, &[]).unwrap())
        };
        assert!(allows("ann", "ann") && allows("ann", "super") && allows("all", "bob"));
        assert!(!allows("ann", "bob") && !allows("super", "bob"));
    }

    #[test]
    fn a_caller_with_many_identities_has_the_rights_of_each_and_no_more() {
        let mut caller = address_credentials(Ipv4Addr::LOCALHOST.into());
        for user in (0..50).map(|n| format!("user{n}:")).chain(["super:test".into()]) {
            Authority::default().authenticate(&mut caller, b"digest", user.as_bytes());
        }
        let allows =
            |scheme, id| Credentials(&caller).may(perms::READ, &acl_for(scheme, id, &[]).unwrap());
        assert!(
            allows("digest", "super:D/InIHSb7yEEbrWz8b9l71RjZJU=") && allows("ip", "127.0.0.0/8")
        );
        assert!(!allows("digest", "super:other") && !allows("ip", "10.0.0.1"));
    }

    #[test]
    fn malformed_principals_and_subjects_are_invalid() {
        let is_valid = |scheme, id| acl_for(scheme, id, &[]).is_ok();
        assert!(is_valid("sasl", "hdfs/host@REALM") && is_valid("x509", "CN=ann,O=Example"));
        assert!(!is_valid("sasl", "a/b/c@REALM") && !is_valid("sasl", "a@b@c"));
        assert!(!is_valid("x509", "ann") && !is_valid("ensemble", "main"));
    }

    #[test]
    fn an_auth_entry_needs_a_proven_identity() {
        let mut caller = address_credentials(Ipv4Addr::LOCALHOST.into());
        assert_eq!(acl_for("auth", "", &caller), Err(ErrorCode::InvalidAcl));
        Authority::default().authenticate(&mut caller, b"digest", b"super:test");
        assert_eq!(
            acl_for("auth", "", &caller),
            acl_for("digest", "super:D/InIHSb7yEEbrWz8b9l71RjZJU=", &[])
        );
    }
}
