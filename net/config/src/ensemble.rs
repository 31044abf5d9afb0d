//! The `server.N` lines, and which of them is this server.

use std::fmt;
use std::net::Ipv6Addr;
use std::path::Path;
use std::time::Duration;

use crate::settings::Settings;
use crate::{ConfigError, keys};

const LINE_FORMAT: &str = "expected HOST:QUORUM_PORT:ELECTION_PORT, then optionally :participant \
                           or :observer, then optionally ;[HOST:]CLIENT_PORT, with IPv6 addresses \
                           in brackets, such as zk1:2888:3888;2181";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ensemble {
    /// In order of id.
    pub members: Vec<Member>,
    pub init_limit: Duration,
    pub sync_limit: Duration,
    /// Silence after which a leader or follower counts as gone. At most `sync_limit`.
    pub leader_timeout: Duration,
    pub leader_serves: bool,
    pub listen_on_all_ips: bool,
    pub observer_keeps_log: bool,
}

/// One `server.N` line. Hosts have no brackets, and are left for each dial to resolve.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub id: u32,
    pub host: String,
    pub quorum_port: u16,
    pub election_port: u16,
    pub observer: bool,
    /// The part after the `;`. The host is `0.0.0.0` if only a port was given.
    pub client: Option<(String, u16)>,
}

impl Ensemble {
    /// `None` if `members` describe a standalone server.
    pub(crate) fn read(
        settings: &mut Settings,
        members: &[Member],
        tick: Duration,
    ) -> Result<Option<Ensemble>, ConfigError> {
        let voters = members.iter().filter(|member| !member.observer).count();
        let standalone_enabled = settings.get(&keys::STANDALONE_ENABLED)?;
        if voters == 0 || voters == 1 && standalone_enabled {
            if let Some(observer) = members.iter().find(|member| member.observer) {
                let remedy = "an observer needs an ensemble: list two or more participants, or \
                              one with standaloneEnabled=false";
                return Err(settings.invalid(&observer.key(), remedy));
            }
            if !standalone_enabled {
                let remedy = "an ensemble needs server.N lines: add them, or remove this key";
                return Err(settings.invalid(keys::STANDALONE_ENABLED.name, remedy));
            }
            return Ok(None);
        }
        let sync_limit = tick * settings.get(&keys::SYNC_LIMIT)?;
        let leader_timeout = Duration::from_millis(settings.get(&keys::LEADER_TIMEOUT)?.into());
        let sync_enabled = settings.get(&keys::SYNC_ENABLED)?;
        let observer_sync_enabled = settings.optional(&keys::OBSERVER_SYNC_ENABLED)?;
        Ok(Some(Ensemble {
            members: members.to_vec(),
            init_limit: tick * settings.get(&keys::INIT_LIMIT)?,
            sync_limit,
            leader_timeout: leader_timeout.min(sync_limit),
            leader_serves: settings.yes_or_no(&keys::LEADER_SERVES)?,
            listen_on_all_ips: settings.get(&keys::LISTEN_ON_ALL_IPS)?,
            observer_keeps_log: observer_sync_enabled.unwrap_or(sync_enabled),
        }))
    }

    /// Finds this server's line by the `myid` file in `data_dir`.
    pub(crate) fn identify(
        &self,
        settings: &mut Settings,
        data_dir: &Path,
    ) -> Result<&Member, ConfigError> {
        let file = data_dir.join("myid");
        let error = |problem| ConfigError::MyId {
            file: file.clone(),
            problem,
            config: settings.file.clone(),
            ids: self.members.iter().map(|member| member.id).collect(),
        };
        let text = std::fs::read_to_string(&file)
            .map_err(|cause| error(format!("cannot be read: {cause}")))?;
        let line = text.lines().next().unwrap_or_default().trim();
        let id: u32 = line.parse().map_err(|_| error(format!("{line:?} is not a number")))?;
        let me = self.members.iter().find(|member| member.id == id);
        let me = me.ok_or_else(|| error(format!("there is no server.{id}")))?;

        if settings.optional(&keys::PEER_TYPE)?.is_some_and(|observer| observer != me.observer) {
            let advice = format!("has no effect: the server.{id} line decides, and differs");
            settings.warn(keys::PEER_TYPE.name, &advice);
        }
        Ok(me)
    }

    /// The data of `/zookeeper/config`.
    pub fn text(&self) -> String {
        // ZooKeeper lists the members in the order of a Java `HashMap` keyed by id.
        let buckets = (self.members.len() * 4).div_ceil(3).next_power_of_two().max(16);
        let mut members: Vec<&Member> = self.members.iter().collect();
        members.sort_by_key(|member| (member.id ^ member.id >> 16) as usize % buckets);
        members.iter().map(|member| format!("{member}\n")).collect::<String>() + "version=0"
    }
}

impl Member {
    /// Every `server.N` line, in order of id.
    pub(crate) fn read_all(settings: &mut Settings) -> Result<Vec<Member>, ConfigError> {
        let mut members: Vec<Member> = Vec::new();
        for (key, line) in settings.family("server.") {
            let invalid = |remedy: &str| settings.invalid(&key, remedy);
            let id = key["server.".len()..].parse();
            let id = id.map_err(|_| invalid("the N of server.N must be a number, such as 1"))?;
            if line.contains('|') {
                return Err(invalid("Zabra does not support several addresses; keep one"));
            }
            let member = Member::parse(id, &line).ok_or_else(|| invalid(LINE_FORMAT))?;
            if member.quorum_port == member.election_port {
                return Err(invalid("give it different quorum and election ports"));
            }
            // Only the low byte of a member's id fits into the session ids that it makes.
            if let Some(other) = members.iter().find(|other| other.id as u8 == id as u8) {
                let clash = format!("its sessions would get the same ids as {}'s", other.key());
                return Err(invalid(&(clash + "; give each member its own id from 0 to 254")));
            }
            members.push(member);
        }
        members.sort_by_key(|member| member.id);
        Ok(members)
    }

    fn parse(id: u32, line: &str) -> Option<Member> {
        let (peer, client) = line.split_once(';').unwrap_or((line, ""));
        let (host, rest) = split_host(peer)?;
        let mut fields = rest.splitn(3, ':').map(str::trim);
        let mut port = || fields.next()?.parse().ok().filter(|&port| port != 0);
        let (quorum_port, election_port) = (port()?, port()?);
        let observer = fields.next().map_or(Some(false), keys::IS_OBSERVER.parse)?;
        let client = match client.trim() {
            "" => None,
            client => {
                let (host, port) = split_host(client).unwrap_or(("0.0.0.0", client));
                Some((host.into(), port.parse().ok()?))
            }
        };
        Some(Member { id, host: host.into(), quorum_port, election_port, observer, client })
    }

    pub(crate) fn key(&self) -> String {
        format!("server.{}", self.id)
    }
}

/// Splits `host:rest` or `[host]:rest`.
fn split_host(text: &str) -> Option<(&str, &str)> {
    let (host, rest) = match text.strip_prefix('[') {
        Some(text) => text.split_once("]:")?,
        None => text.split_once(':')?,
    };
    (!host.is_empty()).then_some((host.trim(), rest))
}

/// The line as ZooKeeper writes it.
impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Member { id, quorum_port, election_port, .. } = self;
        let role = if self.observer { "observer" } else { "participant" };
        write!(f, "server.{id}={}:{quorum_port}:{election_port}:{role}", java_host(&self.host))?;
        self.client.iter().try_for_each(|(host, port)| write!(f, ";{}:{port}", java_host(host)))
    }
}

/// Java writes all eight groups of an IPv6 address.
fn java_host(host: &str) -> String {
    match host.parse::<Ipv6Addr>() {
        Ok(address) => format!("[{}]", address.segments().map(|n| format!("{n:x}")).join(":")),
        Err(_) if host.contains(':') => format!("[{host}]"),
        Err(_) => host.into(),
    }
}
