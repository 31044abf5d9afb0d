//! The members of an ensemble, which of them is this server, and how they deal with each other.

mod rewrite;

use std::path::Path;
use std::time::Duration;

use zabra_membership::{Invalid, Limits, MemberId, Membership, Server};

pub use self::rewrite::{FileChange, MemberFiles};
use crate::ConfigError;
use crate::keys::*;
use crate::settings::{self, Settings};
use crate::units::{above_zero, millis};

/// The lines that describe the membership.
const FAMILIES: [&str; 3] = ["server.", "group.", "weight."];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ensemble {
    /// As the files had it at the start. A reconfiguration in the log may be newer.
    pub membership: Membership,
    pub init_limit: Duration,
    pub sync_limit: Duration,
    /// Silence after which a leader or follower counts as gone. At most `sync_limit`.
    pub leader_timeout: Duration,
    pub leader_serves: bool,
    pub observer_keeps_log: bool,
    pub links: LinkSettings,
}

/// How the connections between members are made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkSettings {
    pub listen_on_all_ips: bool,
    pub keepalive: bool,
    pub dial_timeout: Duration,
    /// Takes the place of `dial_timeout` while the peer has another address to try.
    pub reachability_timeout: Duration,
    /// For the whole of a handshake on the election port.
    pub election_handshake: Duration,
    /// The same on the quorum port and on `observer_master_port`.
    pub quorum_handshake: Duration,
    /// Where voters listen for observers, which then take the history from followers.
    pub observer_master_port: Option<u16>,
}

/// The membership in `zoo.cfg`, or in the dynamic file that it names. It may be empty.
pub(crate) fn read_membership(s: &mut Settings) -> Result<Membership, ConfigError> {
    let lines: Vec<_> = FAMILIES.iter().flat_map(|family| s.family(family)).collect();
    let membership = match (s.optional(&DYNAMIC_CONFIG_FILE)?, lines.first()) {
        (None, _) => parse(s, lines)?,
        (Some(file), None) => read_dynamic_file(s, &file)?,
        (Some(file), Some((key, _))) => {
            let remedy = format!("with dynamicConfigFile set, move this to {}", file.display());
            return Err(s.invalid(key, remedy));
        }
    };
    // What the ensemble has agreed on must not keep a member from starting.
    let is_allowed = s.get(&MULTI_ADDRESS)? || membership.version.0 > 0;
    match membership.servers().iter().find(|server| server.addresses.len() > 1 && !is_allowed) {
        Some(server) => {
            Err(s.invalid(&server.key(), "keep one address, or set multiAddress.enabled=true"))
        }
        None => Ok(membership),
    }
}

fn read_dynamic_file(s: &mut Settings, file: &Path) -> Result<Membership, ConfigError> {
    let dynamic = Settings::parse(file, &settings::read(file)?)?;
    if dynamic.text("version").is_some() {
        return Err(dynamic.invalid("version", "remove it: the file's name ends in the version"));
    }
    let mut membership = parse(&dynamic, dynamic.entries())?;
    let suffix = file.extension().and_then(|suffix| suffix.to_str());
    membership.version.0 = suffix.and_then(|hex| u64::from_str_radix(hex, 16).ok()).unwrap_or(0);
    s.include(dynamic);
    Ok(membership)
}

fn parse(
    source: &Settings,
    lines: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
) -> Result<Membership, ConfigError> {
    Membership::from_lines(lines).map_err(|Invalid { key, remedy }| source.invalid(&key, remedy))
}

/// What a reconfiguration may ask for. `None` if there are to be none.
pub(crate) fn reconfig_limits(s: &mut Settings) -> Result<Option<Limits>, ConfigError> {
    let limits = Limits { min_voters: min_voters(s)?, several_addresses: s.get(&MULTI_ADDRESS)? };
    Ok(s.get(&RECONFIG_ENABLED)?.then_some(limits))
}

fn min_voters(s: &mut Settings) -> Result<usize, ConfigError> {
    Ok(if s.get(&STANDALONE_ENABLED)? { 2 } else { 1 })
}

impl Ensemble {
    /// `None` if `membership` describes a standalone server.
    pub(crate) fn read(
        s: &mut Settings,
        membership: &Membership,
        tick: Duration,
    ) -> Result<Option<Ensemble>, ConfigError> {
        // A lone voter that others have left must go on as the member that it was.
        let was_agreed = membership.version.0 > 0;
        if membership.voters().count() < if was_agreed { 1 } else { min_voters(s)? } {
            if let Some(observer) = membership.servers().iter().find(|server| server.observer) {
                let remedy = "an observer needs an ensemble: list two or more participants, or \
                              one with standaloneEnabled=false";
                return Err(s.invalid(&observer.key(), remedy));
            }
            if !s.get(&STANDALONE_ENABLED)? {
                let remedy = "an ensemble needs server.N lines: add them, or remove this key";
                return Err(s.invalid(STANDALONE_ENABLED.name, remedy));
            }
            return Ok(None);
        }
        let sync_limit = tick * s.get(&SYNC_LIMIT)?;
        let sync_enabled = s.get(&SYNC_ENABLED)?;
        let sync_enabled = s.optional(&OBSERVER_SYNC_ENABLED)?.unwrap_or(sync_enabled);
        Ok(Some(Ensemble {
            membership: membership.clone(),
            init_limit: tick * s.get(&INIT_LIMIT)?,
            sync_limit,
            leader_timeout: millis(s.get(&LEADER_TIMEOUT)?).min(sync_limit),
            leader_serves: s.yes_or_no(&LEADER_SERVES)?,
            // It may be made a voter at any moment.
            observer_keeps_log: sync_enabled || s.get(&RECONFIG_ENABLED)?,
            links: LinkSettings::read(s, tick)?,
        }))
    }

    /// Finds this server's line by the `myid` file in `data_dir`.
    pub(crate) fn identify(
        &self,
        s: &mut Settings,
        data_dir: &Path,
    ) -> Result<&Server, ConfigError> {
        let file = data_dir.join("myid");
        let error = |problem| ConfigError::MyId {
            file: file.clone(),
            problem,
            config: s.text(DYNAMIC_CONFIG_FILE.name).map_or(s.file.clone(), Into::into),
            ids: self.membership.servers().iter().map(|server| server.id).collect(),
        };
        let text = std::fs::read_to_string(&file)
            .map_err(|cause| error(format!("cannot be read: {cause}")))?;
        let line = text.lines().next().unwrap_or_default().trim();
        let id: MemberId = line.parse().map_err(|_| error(format!("{line:?} is not a number")))?;
        let me = self.membership.server(id);
        let me = me.ok_or_else(|| error(format!("there is no server.{id}")))?;

        if s.optional(&PEER_TYPE)?.is_some_and(|observer| observer != me.observer) {
            let advice = format!("has no effect: the server.{id} line decides, and differs");
            s.warn(PEER_TYPE.name, &advice);
        }
        Ok(me)
    }
}

impl LinkSettings {
    fn read(s: &mut Settings, tick: Duration) -> Result<LinkSettings, ConfigError> {
        let dial_timeout = millis(s.get(&DIAL_TIMEOUT)?);
        let reachability_timeout = millis(s.get(&REACHABILITY_TIMEOUT)?);
        let connect_limit = s.optional(&CONNECT_LIMIT)?.filter(|&ticks| ticks > 0);
        Ok(LinkSettings {
            listen_on_all_ips: s.get(&LISTEN_ON_ALL_IPS)?,
            keepalive: s.get(&PEER_TCP_KEEPALIVE)?,
            dial_timeout,
            reachability_timeout: match s.get(&REACHABILITY_CHECK)? {
                true => reachability_timeout,
                false => dial_timeout,
            },
            election_handshake: above_zero(s.get(&PEER_TIMEOUT)?).map_or(dial_timeout, millis),
            quorum_handshake: connect_limit.map_or(dial_timeout, |ticks| tick * ticks as u32),
            observer_master_port: s.optional(&OBSERVER_MASTER_PORT)?.filter(|&port| port > 0),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use crate::Config;

    const TWO: &str = "server.1=a:1:2;2181\nserver.2=b:1:2\n";

    /// Loads member 1 from a `zoo.cfg` with `extra`, which names a dynamic file with `lines`.
    fn load(extra: &str, name: &str, lines: &str) -> Result<Config, String> {
        let dir = tempfile::tempdir().unwrap();
        let (home, zoo_cfg) = (dir.path().display(), dir.path().join("zoo.cfg"));
        let text =
            format!("dataDir={home}\ninitLimit=5\nsyncLimit=2\ndynamicConfigFile={home}/{name}");
        fs::write(&zoo_cfg, format!("{text}\n{extra}")).unwrap();
        fs::write(dir.path().join(name), lines).unwrap();
        fs::write(dir.path().join("myid"), "1").unwrap();
        Config::load(&zoo_cfg).map_err(|error| error.to_string())
    }

    #[test]
    fn the_version_is_the_end_of_the_dynamic_files_name() {
        let version = |name| load("", name, TWO).unwrap().ensemble.unwrap().membership.version.0;
        assert_eq!(["z.dynamic.1000000a2", "z.dynamic", "z"].map(version), [0x1_0000_00a2, 0, 0]);
    }

    #[test]
    fn a_line_in_the_wrong_file_is_named_with_that_file() {
        for (extra, line, expected) in [
            ("weight.1=2", "", "zoo.cfg: weight.1=2: with dynamicConfigFile set, move this"),
            ("", "version=5", "members: version=5: remove it"),
            ("", "tickTime=5", "members: tickTime=5: only server, group and weight lines"),
            ("", "server.3=c:1", "members: server.3=c:1: expected HOST"),
            ("clientPort=2182", "", "members: server.1=a:1:2;2181: its client port differs"),
            ("dynamicConfigFile=/absent", "", "/absent: cannot be read"),
        ] {
            let error = load(extra, "members", &format!("{TWO}{line}")).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
