//! How a client comes by its identities. [`crate::access`] says what they allow.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha2::Digest;
use subtle::ConstantTimeEq;
use zabra_proto::Identity;
use zabra_proto::jute::Put;

use crate::access::{ANY_SASL_USER, Credentials, SUPER};

/// A connection's identities travel with each of its writes.
const MAX_CREDENTIALS_SIZE: usize = 64 << 10;
pub(crate) const MAX_IDENTITIES: usize = 256;

/// The schemes that an ACL may name, besides `world` and `ip`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Schemes {
    pub digest: bool,
    pub sasl: bool,
    pub x509: bool,
}

impl Default for Schemes {
    fn default() -> Schemes {
        Schemes { digest: true, sasl: false, x509: false }
    }
}

impl Schemes {
    pub fn has(self, scheme: &[u8]) -> bool {
        match scheme {
            b"digest" => self.digest,
            b"sasl" => self.sasl,
            b"x509" => self.x509,
            _ => false,
        }
    }
}

/// The hash behind a `digest` id.
#[derive(Clone, Copy, Debug, Default)]
pub enum Hash {
    #[default]
    Sha1,
    Sha256,
    Sha384,
    Sha512,
    Sha3_256,
}

impl Hash {
    fn of(self, text: &str) -> Vec<u8> {
        match self {
            Hash::Sha1 => sha1::Sha1::digest(text).to_vec(),
            Hash::Sha256 => sha2::Sha256::digest(text).to_vec(),
            Hash::Sha384 => sha2::Sha384::digest(text).to_vec(),
            Hash::Sha512 => sha2::Sha512::digest(text).to_vec(),
            Hash::Sha3_256 => sha3::Sha3_256::digest(text).to_vec(),
        }
    }
}

/// The operator's rules. It has no `Debug`, since the super digest is a secret.
#[derive(Clone, Default)]
pub struct Authority {
    pub schemes: Schemes,
    pub hash: Hash,
    pub super_digest: Option<String>,
    pub super_subject: Option<String>,
    pub super_sasl_users: Vec<String>,
    /// A `sasl` id that an ACL may use for everyone who has logged in.
    pub any_sasl_user: Option<String>,
    /// `None` without the `ensemble` scheme. With no names, any will do.
    pub ensemble_names: Option<Vec<String>>,
    /// If there are any, a client needs an identity under one of them.
    pub enforced_schemes: Vec<String>,
    pub keeps_failed_logins: bool,
}

/// What came of an auth packet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Proof {
    Accepted,
    Failed,
    RightEnsemble,
    /// The client or the server has no name to compare.
    AnyEnsemble,
    WrongEnsemble,
}

impl Authority {
    /// Adds what an auth packet proves to `credentials`.
    pub fn authenticate(&self, credentials: &mut Vec<u8>, scheme: &[u8], proof: &[u8]) -> Proof {
        let is_accepted = match (scheme, &self.ensemble_names) {
            (b"ip", _) => true,
            (b"digest", _) if self.schemes.digest => {
                self.add_digest(credentials, &String::from_utf8_lossy(proof))
            }
            // The certificate was checked in the handshake.
            (b"x509", _) => Credentials(credentials).iter().any(|me| me.scheme == scheme),
            (b"ensemble", Some(names)) if names.is_empty() || proof.is_empty() => {
                return Proof::AnyEnsemble;
            }
            (b"ensemble", Some(names)) if names.iter().any(|name| name.as_bytes() == proof) => {
                return Proof::RightEnsemble;
            }
            (b"ensemble", Some(_)) => return Proof::WrongEnsemble,
            _ => false,
        };
        if is_accepted { Proof::Accepted } else { Proof::Failed }
    }

    fn add_digest(&self, credentials: &mut Vec<u8>, user_and_password: &str) -> bool {
        let user = user_and_password.split(':').next().unwrap_or_default();
        let id = format!("{user}:{}", BASE64_STANDARD.encode(self.hash.of(user_and_password)));
        add(credentials, b"digest", &id, self.super_digest.as_slice())
    }

    /// For a verified client certificate. False if there is no room for the identity.
    pub fn add_subject(&self, credentials: &mut Vec<u8>, subject: &str) -> bool {
        add(credentials, b"x509", subject, self.super_subject.as_slice())
    }

    /// For a finished SASL login. False if there is no room for the identity.
    pub fn add_login(&self, credentials: &mut Vec<u8>, user: &str) -> bool {
        let anyone = self.any_sasl_user.as_ref();
        let anyone = anyone.map(|id| Identity { scheme: ANY_SASL_USER, id: id.as_bytes() });
        add(credentials, b"sasl", user, &self.super_sasl_users)
            && anyone.is_none_or(|anyone| hold(credentials, anyone))
    }

    pub fn enforces(&self, scheme: &[u8]) -> bool {
        self.enforced_schemes.iter().any(|enforced| enforced.as_bytes() == scheme)
    }

    #[inline]
    pub fn admits(&self, credentials: Credentials) -> bool {
        self.enforced_schemes.is_empty() || credentials.iter().any(|me| self.enforces(me.scheme))
    }
}

fn add(credentials: &mut Vec<u8>, scheme: &[u8], id: &str, super_ids: &[String]) -> bool {
    let is_super = super_ids.iter().any(|one| one.as_bytes().ct_eq(id.as_bytes()).into());
    (!is_super || hold(credentials, SUPER))
        && hold(credentials, Identity { scheme, id: id.as_bytes() })
}

fn hold(credentials: &mut Vec<u8>, identity: Identity) -> bool {
    if Credentials(credentials).iter().any(|held| held == identity) {
        return true;
    }
    let has_room = credentials.len() + identity.id.len() <= MAX_CREDENTIALS_SIZE
        && Credentials(credentials).iter().count() < MAX_IDENTITIES;
    if has_room {
        credentials.put(identity);
    }
    has_room
}
