//! How the configuration files follow a reconfiguration, under ZooKeeper's names for them.
//!
//! Only the replacement of `zoo.cfg` changes what a start reads, and all that it names is in place
//! by then. So a crash between any two changes leaves the old configuration or the new one.

use std::path::PathBuf;

use zabra_membership::{MemberId, Membership};

use super::FAMILIES;
use crate::keys::{CLIENT_PORT, CLIENT_PORT_ADDRESS, DYNAMIC_CONFIG_FILE, PEER_TYPE};
use crate::properties;

/// To be made in order, each atomically and durably.
#[derive(Debug, PartialEq, Eq)]
pub enum FileChange {
    Replace(PathBuf, Vec<u8>),
    Remove(PathBuf),
}

/// One member's `zoo.cfg`, and the files beside it.
pub struct MemberFiles {
    /// Absolute, since it ends up in the file.
    pub zoo_cfg: PathBuf,
    pub me: MemberId,
}

impl MemberFiles {
    /// Shows that a change is under way, or that none is. Nothing reads this file.
    pub fn for_pending(&self, pending: Option<&Membership>) -> FileChange {
        let path = self.with_suffix(".dynamic.next");
        match pending {
            Some(membership) => FileChange::Replace(path, sorted(&membership.to_string())),
            None => FileChange::Remove(path),
        }
    }

    /// `text` is what `zoo.cfg` holds now, and `client` is where clients are served.
    ///
    /// The files of a server that is not a member stay as they are, or it could not start again.
    pub fn for_committed(
        &self,
        membership: &Membership,
        text: &[u8],
        client: Option<(&str, u16)>,
    ) -> Vec<FileChange> {
        let Some(me) = membership.server(self.me) else { return Vec::new() };
        let old = properties::parse(text).unwrap_or_default();
        let backup = (!old.contains_key(DYNAMIC_CONFIG_FILE.name))
            .then(|| FileChange::Replace(self.with_suffix(".bak"), text.into()));
        let mut new = without(text, |key| {
            FAMILIES.iter().any(|family| key.starts_with(family))
                || [DYNAMIC_CONFIG_FILE.name, PEER_TYPE.name].contains(&key)
                || [CLIENT_PORT.name, CLIENT_PORT_ADDRESS.name].contains(&key)
                    && me.client.is_some()
        });
        let is_unsaid = me.client.is_none() && !old.contains_key(CLIENT_PORT.name);
        if let Some((host, port)) = client.filter(|_| is_unsaid) {
            append(&mut new, CLIENT_PORT_ADDRESS.name, host);
            append(&mut new, CLIENT_PORT.name, &port.to_string());
        }
        let dynamic = self.with_suffix(&format!(".dynamic.{:x}", membership.version.0));
        // Operators' scripts take it from the last line.
        append(&mut new, DYNAMIC_CONFIG_FILE.name, &dynamic.to_string_lossy());

        let lines = FileChange::Replace(dynamic, sorted(&membership.lines()));
        backup.into_iter().chain([lines, FileChange::Replace(self.zoo_cfg.clone(), new)]).collect()
    }

    fn with_suffix(&self, suffix: &str) -> PathBuf {
        let mut name = self.zoo_cfg.clone().into_os_string();
        name.push(suffix);
        name.into()
    }
}

fn sorted(text: &str) -> Vec<u8> {
    let mut lines: Vec<&str> = text.lines().collect();
    lines.sort_unstable();
    lines.join("\n").into()
}

fn append(text: &mut Vec<u8>, key: &str, value: &str) {
    text.extend(encode(&format!("{key}={}\n", value.replace('\\', "\\\\"))));
}

/// Unlike ZooKeeper's rewriting, this keeps the operator's comments, order and escapes.
fn without(text: &[u8], is_dropped: impl Fn(&str) -> bool) -> Vec<u8> {
    // An empty line ends whatever the last one has left open.
    let text = properties::decode(text).trim_end_matches(['\r', '\n']).to_owned() + "\n\n";
    let entries = properties::entries(&text).into_iter().map(|entry| encode(&entry));
    let is_kept = |entry: &Vec<u8>| {
        !properties::parse(entry).unwrap_or_default().keys().any(|key| is_dropped(key))
    };
    entries.filter(is_kept).flatten().collect()
}

/// In ISO-8859-1, with escapes for the letters that it lacks.
fn encode(text: &str) -> Vec<u8> {
    let bytes = |unit: u16| match u8::try_from(unit) {
        Ok(byte) => vec![byte],
        Err(_) => format!("\\u{unit:04x}").into_bytes(),
    };
    text.encode_utf16().flat_map(bytes).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::Config;

    const OLD: &str = "# Ours\r\ninitLimit=5\nsyncLimit : 2\rclientPort=2181\npeerType=participant\n\
                       server.1=a:1:2\nserver.2=\\\n  b:1:2\nclientPortListenBacklog=7\nlast=\\";

    fn apply(change: FileChange) {
        match change {
            FileChange::Replace(path, bytes) => fs::write(path, bytes).unwrap(),
            FileChange::Remove(path) => fs::remove_file(path).unwrap(),
        }
    }

    #[test]
    fn a_crash_after_any_change_leaves_the_old_configuration_or_the_new() {
        let dir = tempfile::Builder::new().prefix("a: é").tempdir().unwrap();
        let files = MemberFiles { zoo_cfg: dir.path().join("zoo.cfg"), me: 1 };
        let mut text = Vec::new();
        append(&mut text, "dataDir", dir.path().to_str().unwrap());
        fs::write(&files.zoo_cfg, [&text, OLD.as_bytes()].concat()).unwrap();
        fs::write(dir.path().join("myid"), "1").unwrap();
        let load = || {
            let config = Config::load(&files.zoo_cfg).unwrap();
            (config.ensemble.unwrap().membership, config.client_address.port())
        };

        for (text, port) in [
            ("server.1=a:1:2,server.2=b:1:2,server.3=c:1:2,version=a", 2181),
            ("server.1=a:1:2;2182,server.3=c:1:2|d:1:2,version=b", 2182),
            ("server.1=a:1:2,server.3=c:1:2,group.1=1:3,weight.3=0,version=c", 2182),
            ("server.1=a:1:2;2183,version=d", 2183),
        ] {
            let (old, new): (_, Membership) = (load(), text.parse().unwrap());
            let text = fs::read(&files.zoo_cfg).unwrap();
            let mut changes = vec![files.for_pending(Some(&new))];
            changes.extend(files.for_committed(&new, &text, Some(("0.0.0.0", old.1))));
            changes.push(files.for_pending(None));
            let new = (new, port);
            for change in changes {
                apply(change);
                assert!([&old, &new].contains(&&load()), "{:?}", load());
            }
            assert_eq!(load(), new);
        }
        assert!(fs::read(dir.path().join("zoo.cfg.bak")).unwrap().ends_with(OLD.as_bytes()));
    }

    #[test]
    fn only_the_lines_that_move_are_dropped() {
        let files = MemberFiles { zoo_cfg: "/conf/zoo.cfg".into(), me: 1 };
        let membership = "server.1=a:1:2;2181,server.16=b:1:2,version=1f".parse().unwrap();
        let replace = |path: &str, text: &str| FileChange::Replace(path.into(), text.into());
        assert_eq!(
            files.for_committed(&membership, OLD.as_bytes(), None),
            [
                replace("/conf/zoo.cfg.bak", OLD),
                replace(
                    "/conf/zoo.cfg.dynamic.1f",
                    "server.16=b:1:2:participant\nserver.1=a:1:2:participant;0.0.0.0:2181"
                ),
                replace(
                    "/conf/zoo.cfg",
                    "# Ours\ninitLimit=5\nsyncLimit : 2\nclientPortListenBacklog=7\nlast=\\\n\n\
                     dynamicConfigFile=/conf/zoo.cfg.dynamic.1f\n"
                ),
            ]
        );
        let outsider = MemberFiles { me: 2, ..files };
        assert_eq!(outsider.for_committed(&membership, OLD.as_bytes(), None), []);
    }
}
