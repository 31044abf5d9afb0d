//! Who is in an ensemble and what makes a quorum, read and written in ZooKeeper's words.

mod change;
mod groups;
mod server;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::str::FromStr;

use zabra_proto::Zxid;

pub use crate::change::{Edit, Limits};
use crate::groups::Groups;
pub use crate::server::{Address, Server};

/// The `N` of a `server.N` line.
pub type MemberId = u32;

/// A line that is wrong, and how to put it right.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{key:?}: {remedy}")]
pub struct Invalid {
    pub key: String,
    pub remedy: String,
}

impl Invalid {
    fn new(key: impl Into<String>, remedy: impl Into<String>) -> Invalid {
        Invalid { key: key.into(), remedy: remedy.into() }
    }
}

/// It prints as the data of `/zookeeper/config`, and parses from that.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Membership {
    /// In order of id.
    servers: Vec<Server>,
    /// Without them, a quorum is a majority.
    groups: Option<Groups>,
    /// The transaction that made it, or zero if it was written by hand.
    pub version: Zxid,
}

impl Membership {
    /// A standalone server: one voter, which has no addresses for peers.
    pub fn alone(id: MemberId) -> Membership {
        let server = Server { id, addresses: Vec::new(), observer: false, client: None };
        Membership { servers: vec![server], ..Membership::default() }
    }

    /// Reads `server.N`, `group.N`, `weight.N` and `version` settings. The last of a key counts.
    pub fn from_lines(
        lines: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Membership, Invalid> {
        let mut servers = BTreeMap::new();
        let (mut groups, mut weights) = (BTreeMap::new(), BTreeMap::new());
        let mut version = Zxid::ZERO;
        for (key, value) in lines {
            let (key, value) = (key.as_ref().trim(), value.as_ref().trim());
            let invalid = |remedy: &str| Invalid::new(key, remedy);
            let (family, number) = key.split_once('.').unwrap_or((key, ""));
            let number: Result<u32, _> = (number.parse())
                .map_err(|_| invalid(&format!("the N of {family}.N must be a number, such as 1")));
            match family {
                "server" => {
                    let server = Server::parse(number?, value)?;
                    servers.insert(server.id, server);
                }
                "group" => {
                    let ids = value.split_terminator(':').map(|id| id.trim().parse().ok());
                    let ids = ids.collect::<Option<Vec<_>>>().filter(|ids| !ids.is_empty());
                    groups.insert(number?, ids.ok_or_else(|| invalid("expected ids like 1:2:3"))?);
                }
                "weight" => {
                    let weight = value.parse().map_err(|_| invalid("expected 0, 1, 2 or more"))?;
                    weights.insert(number?, weight);
                }
                _ if key == "version" => {
                    let parsed = u64::from_str_radix(value, 16).map(Zxid);
                    version = parsed.map_err(|_| invalid("expected a hexadecimal number"))?;
                }
                _ => return Err(invalid("only server, group and weight lines belong here")),
            }
        }
        let mut membership = Membership::of(servers)?;
        if !groups.is_empty() || !weights.is_empty() {
            membership.groups = Some(Groups::new(groups, weights, &membership)?);
        }
        Ok(Membership { version, ..membership })
    }

    fn of(servers: BTreeMap<MemberId, Server>) -> Result<Membership, Invalid> {
        // Only the low byte of a member's id fits into the session ids that it makes.
        let mut low_bytes = BTreeMap::new();
        for server in servers.values() {
            if let Some(other) = low_bytes.insert(server.id as u8, server) {
                let clash = format!("its sessions would get the same ids as {}'s", other.key());
                let remedy = clash + "; give each member its own id from 0 to 254";
                return Err(Invalid::new(server.key(), remedy));
            }
        }
        Ok(Membership { servers: servers.into_values().collect(), ..Membership::default() })
    }

    /// In order of id.
    pub fn servers(&self) -> &[Server] {
        &self.servers
    }

    pub fn server(&self, id: MemberId) -> Option<&Server> {
        self.servers.iter().find(|server| server.id == id)
    }

    pub fn voters(&self) -> impl Iterator<Item = MemberId> + Clone {
        self.servers.iter().filter(|server| !server.observer).map(|server| server.id)
    }

    pub fn votes(&self, id: MemberId) -> bool {
        self.server(id).is_some_and(|server| !server.observer)
    }

    pub fn observes(&self, id: MemberId) -> bool {
        self.server(id).is_some_and(|server| server.observer)
    }

    /// Whether the voters for whom `agrees` holds are a quorum. Any two quorums share a voter.
    #[inline]
    pub fn is_quorum(&self, agrees: impl Fn(MemberId) -> bool) -> bool {
        match &self.groups {
            Some(groups) => groups.is_quorum(agrees),
            None => 2 * self.voters().filter(|&id| agrees(id)).count() > self.voters().count(),
        }
    }

    /// The text without its version, as a dynamic configuration file holds it. Every line ends.
    pub fn lines(&self) -> String {
        let mut text = String::new();
        for (_, server) in java_order(self.servers.iter().map(|server| (server.id, server))) {
            _ = writeln!(text, "{server}");
        }
        text + &self.groups.as_ref().map(Groups::to_string).unwrap_or_default()
    }
}

impl fmt::Display for Membership {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}version={:x}", self.lines(), self.version.0)
    }
}

/// Lines of `key=value`, each ended by a line break or a comma.
impl FromStr for Membership {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Membership, Invalid> {
        let lines = text.split([',', '\n', '\r']).map(str::trim);
        let settings = lines.filter(|line| !line.is_empty() && !line.starts_with(['#', '!']));
        Membership::from_lines(settings.map(|line| line.split_once('=').unwrap_or((line, ""))))
    }
}

/// ZooKeeper lists things in the order of a Java `HashMap` keyed by id.
fn java_order<T>(entries: impl Iterator<Item = (u32, T)>) -> Vec<(u32, T)> {
    let mut entries: Vec<_> = entries.collect();
    let buckets = (entries.len() * 4).div_ceil(3).next_power_of_two().max(16);
    entries.sort_by_key(|&(id, _)| (id ^ id >> 16) as usize % buckets);
    entries
}
