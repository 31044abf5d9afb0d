//! DIGEST-MD5 (RFC 2831), for authentication alone: ZooKeeper uses none of its security layers.

mod directives;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use md5::{Digest, Md5};
use subtle::ConstantTimeEq;

use crate::LoginError::{self, Malformed};
use crate::server::Proven;
use directives::{Directives, quote};

/// The names that both sides have built in. They keep a client's proof from serving for a peer.
#[derive(Clone, Copy)]
pub struct Service {
    realm: &'static str,
    uri: &'static str,
}

pub const CLIENTS: Service = Service { realm: "zk-sasl-md5", uri: "zookeeper/zk-sasl-md5" };
pub const PEERS: Service =
    Service { realm: "zk-quorum-sasl-md5", uri: "zookeeper-quorum/zk-quorum-sasl-md5" };

/// A nonce is used once, so its count never goes further.
const FIRST_USE: &str = "00000001";

/// The server's side.
pub struct Users {
    pub service: Service,
    pub passwords: HashMap<String, String>,
}

impl Users {
    pub fn challenge(&self, nonce: &str) -> Vec<u8> {
        let realm = self.service.realm;
        format!(r#"realm="{realm}",nonce="{nonce}",charset=utf-8,algorithm=md5-sess"#).into()
    }

    /// Returns who answered the challenge, and the server's own proof.
    pub fn verify(&self, nonce: &str, token: &[u8]) -> Result<(Proven, Vec<u8>), LoginError> {
        let answer = Directives::parse(token)?;
        let (user, uri) = (answer.require("username")?, answer.require("digest-uri")?);
        let realm = answer.require("realm")?;
        if answer.require("nonce")? != nonce || answer.require("nc")? != FIRST_USE {
            return Err(Malformed("it answers another challenge"));
        }
        if realm != self.service.realm || !uri.eq_ignore_ascii_case(self.service.uri) {
            return Err(Malformed("it is meant for another service"));
        }
        if answer.get("qop").is_some_and(|qop| qop != "auth") {
            return Err(Malformed("it asks for a security layer"));
        }
        let (cnonce, claimed) = (answer.require("cnonce")?, answer.get("authzid"));
        // An unknown user costs the same work, so that the time taken gives no names away.
        let known = self.passwords.get(user);
        let password = known.map_or("", String::as_str);
        let exchange = Exchange { user, realm, password, nonce, cnonce, claimed, uri };
        let right = same(answer.require("response")?, &exchange.client_proof());
        match known {
            None => Err(LoginError::UnknownUser(user.into())),
            Some(_) if !right => Err(LoginError::WrongPassword(user.into())),
            Some(_) => Ok((
                Proven { name: user.into(), claimed: claimed.map(Into::into) },
                format!("rspauth={}", exchange.server_proof()).into(),
            )),
        }
    }
}

/// The client's side.
pub struct Account {
    pub service: Service,
    pub user: String,
    pub password: String,
}

/// What the server must say to show that it knows the password too.
pub struct ServerProof(String);

impl Account {
    pub fn answer(&self, token: &[u8], cnonce: &str) -> Result<(Vec<u8>, ServerProof), LoginError> {
        let challenge = Directives::parse(token)?;
        let nonce = challenge.require("nonce")?;
        let Account { service: Service { realm, uri }, user, password } = self;
        let exchange = Exchange { user, realm, password, nonce, cnonce, claimed: None, uri };
        let answer = format!(
            "charset=utf-8,username={},realm=\"{realm}\",nonce={},nc={FIRST_USE},\
             cnonce=\"{cnonce}\",digest-uri=\"{uri}\",response={},qop=auth",
            quote(user),
            quote(nonce),
            exchange.client_proof(),
        );
        Ok((answer.into(), ServerProof(exchange.server_proof())))
    }
}

impl ServerProof {
    pub fn check(&self, token: &[u8]) -> Result<(), LoginError> {
        let right = Directives::parse(token)?.get("rspauth").is_some_and(|it| same(it, &self.0));
        if right { Ok(()) } else { Err(LoginError::UnprovenServer) }
    }
}

pub fn nonce() -> Result<String, LoginError> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|_| LoginError::NoRandomness)?;
    Ok(format!("{:032x}", u128::from_ne_bytes(bytes)))
}

/// All that the two proofs depend on.
struct Exchange<'a> {
    user: &'a str,
    realm: &'a str,
    password: &'a str,
    nonce: &'a str,
    cnonce: &'a str,
    claimed: Option<&'a str>,
    uri: &'a str,
}

impl Exchange<'_> {
    fn client_proof(&self) -> String {
        self.proof("AUTHENTICATE")
    }

    fn server_proof(&self) -> String {
        self.proof("")
    }

    /// Section 2.1.2.1 of the RFC, with its names.
    fn proof(&self, method: &str) -> String {
        let Exchange { nonce, cnonce, uri, .. } = self;
        let secret = Md5::digest([self.user, self.realm, self.password].map(narrow).join(&b':'));
        let claimed = self.claimed.map(|id| format!(":{id}")).unwrap_or_default();
        let a1 = Md5::new_with_prefix(secret).chain_update(format!(":{nonce}:{cnonce}{claimed}"));
        let (a1, a2) = (a1.finalize(), Md5::digest(format!("{method}:{uri}")));
        format!("{:x}", Md5::digest(format!("{a1:x}:{nonce}:{FIRST_USE}:{cnonce}:auth:{a2:x}")))
    }
}

/// Text is hashed as Latin-1 if it all fits, and otherwise as UTF-8.
fn narrow(text: &str) -> Vec<u8> {
    text.chars().map(u8::try_from).collect::<Result<_, _>>().unwrap_or_else(|_| text.into())
}

fn same(given: &str, proof: &str) -> bool {
    given.as_bytes().ct_eq(proof.as_bytes()).into()
}
