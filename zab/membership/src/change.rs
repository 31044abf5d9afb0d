//! The membership that a `reconfig` request asks for.

use std::collections::BTreeMap;

use crate::{Invalid, MemberId, Membership, Server};

/// What a server's settings allow a new membership to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// 2, or 1 with `standaloneEnabled=false`.
    pub min_voters: usize,
    /// `multiAddress.enabled`.
    pub several_addresses: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Edit<'a> {
    /// Lists, separated by commas, of `server.N=...` lines and of ids.
    Incremental {
        joining: &'a str,
        leaving: &'a str,
    },
    Whole(&'a str),
}

impl Membership {
    /// The caller gives the result its version.
    pub fn edited(&self, edit: Edit, limits: Limits) -> Result<Membership, Invalid> {
        let next = match edit {
            Edit::Whole(text) => text.parse()?,
            Edit::Incremental { .. } if self.groups.is_some() => {
                return Err(Invalid::new("group", "name the whole membership, as it has groups"));
            }
            Edit::Incremental { joining, leaving } => self.with(joining, leaving)?,
        };
        for server in &next.servers {
            if server.addresses.len() > 1 && !limits.several_addresses {
                return Err(Invalid::new(server.key(), "set multiAddress.enabled=true first"));
            }
            let clashes = |other: &&Server| other.id != server.id && other.clashes_with(server);
            if let Some(other) = next.servers.iter().find(clashes) {
                let remedy = format!("give it other addresses than {} has", other.key());
                return Err(Invalid::new(server.key(), remedy));
            }
        }
        if next.voters().count() < limits.min_voters {
            let remedy = format!("keep at least {} participants", limits.min_voters);
            return Err(Invalid::new("server", remedy));
        }
        Ok(next)
    }

    fn with(&self, joining: &str, leaving: &str) -> Result<Membership, Invalid> {
        let mut servers: BTreeMap<_, _> =
            self.servers.iter().map(|server| (server.id, server.clone())).collect();
        for id in items(leaving) {
            let id: i64 = id.parse().map_err(|_| Invalid::new(id, "expected a member's id"))?;
            MemberId::try_from(id).ok().and_then(|id| servers.remove(&id));
        }
        for line in items(joining) {
            let invalid = || Invalid::new(line, "expected server.N=HOST:PORT:PORT;CLIENT_PORT");
            let (key, value) = line.split_once('=').ok_or_else(invalid)?;
            let id = key.rsplit('.').next().and_then(|id| id.trim().parse::<MemberId>().ok());
            let server = Server::parse(id.ok_or_else(invalid)?, value)?;
            server.client.as_ref().ok_or_else(invalid)?;
            servers.insert(server.id, server);
        }
        Membership::of(servers)
    }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}
