//! Who may read or replace the whole tree, or move its leader: those with every permission on `/`.

use std::net::IpAddr;

use zabra_engine::access::{Credentials, address_credentials};
use zabra_engine::auth::{Authority, Proof};
use zabra_proto::perms::{ADMIN, CREATE, DELETE, READ, WRITE};

use crate::commands::Refusal;
use crate::http::{Request, StatusCode, Uri, header};

/// What the connection proves about a client.
pub struct Caller {
    pub address: IpAddr,
    pub is_secure: bool,
    /// Of its verified certificate.
    pub subject: Option<String>,
}

pub struct Guard {
    pub authority: Authority,
    pub skip_acl: bool,
    /// Whether a proxy in front says who the client is.
    pub trusts_forwarded_for: bool,
    /// This host's name, if listening on loopback is what protects the port.
    pub local_name: Option<String>,
}

impl Guard {
    pub fn check(
        &self,
        caller: &Caller,
        request: &Request,
        root_acl: &[u8],
    ) -> Result<(), Refusal> {
        let unknown = |reason| Refusal::new(StatusCode::UNAUTHORIZED, reason);
        if !request.headers().contains_key(header::AUTHORIZATION) {
            return Err(unknown("Auth info is missing for the command"));
        }
        if !caller.is_secure && !self.trusts_forwarded_for && self.is_misdirected(request) {
            let reason = "Call this server localhost, or by its address";
            return Err(Refusal::new(StatusCode::MISDIRECTED_REQUEST, reason));
        }
        let held = self.authenticate(caller, request).ok_or(unknown("Not authenticated"))?;
        let (held, all) = (Credentials(&held), [READ, WRITE, CREATE, DELETE, ADMIN]);
        // One at a time, since `may` is content with any of those that it is given.
        let has_all = self.skip_acl || all.into_iter().all(|needed| held.may(needed, root_acl));
        // A server that serves only clients who have logged in makes no exception here.
        match has_all && self.authority.admits(held) {
            true => Ok(()),
            false => Err(Refusal::new(StatusCode::FORBIDDEN, "Not authorized")),
        }
    }

    /// Any web page in a browser on this host can reach loopback, by having its own name resolve
    /// there. Its requests then carry that name.
    fn is_misdirected(&self, request: &Request) -> bool {
        let (Some(own), Some(host)) = (&self.local_name, request.headers().get(header::HOST))
        else {
            return false;
        };
        !Uri::try_from(host.as_bytes()).ok().as_ref().and_then(Uri::host).is_some_and(|name| {
            [own, "localhost"].iter().any(|known| name.eq_ignore_ascii_case(known))
                || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        })
    }

    /// The credentials under the one scheme that the request names.
    fn authenticate(&self, caller: &Caller, request: &Request) -> Option<Vec<u8>> {
        let claim = str::from_utf8(request.headers()[header::AUTHORIZATION].as_bytes()).ok()?;
        let (scheme, proof) = claim.split_once(' ').unwrap_or((claim, ""));
        let mut held = Vec::new();
        let is_proven = match scheme {
            "ip" => return self.address(caller, request).map(address_credentials),
            "x509" => self.authority.add_subject(&mut held, caller.subject.as_ref()?),
            "digest" if !proof.is_empty() => {
                self.authority.authenticate(&mut held, b"digest", proof.as_bytes())
                    == Proof::Accepted
            }
            _ => false,
        };
        is_proven.then_some(held)
    }

    fn address(&self, caller: &Caller, request: &Request) -> Option<IpAddr> {
        match request.headers().get("x-forwarded-for").filter(|_| self.trusts_forwarded_for) {
            Some(chain) => chain.to_str().ok()?.split(',').next()?.trim().parse().ok(),
            None => Some(caller.address),
        }
    }
}
