//! The ensemble's membership.

use std::collections::{BTreeMap, HashMap};

use super::Call;
use crate::failure::{Failure, Outcome};
use crate::shell::Shell;

pub fn config(shell: &mut Shell, call: &Call) -> Outcome {
    let (data, stat) = shell.client.config(call.has("w"))?;
    let text = String::from_utf8_lossy(data.as_deref().unwrap_or(b"null"));
    shell.console.out(if call.has("c") { connect_string(&text) } else { text.into() });
    call.show_stat(shell, &stat)
}

pub fn reconfig(shell: &mut Shell, call: &Call) -> Outcome {
    let incremental = call.has("add") || call.has("remove");
    let whole = call.has("file") || call.has("members");
    if !incremental && !whole {
        return Err(call.misuse());
    }
    let version = i64::from_str_radix(call.value("v").unwrap_or("-1"), 16)
        .map_err(|_| Failure::new("-v must be followed by a long (configuration version)"))?;
    if incremental && whole {
        return Err(Failure::new(
            "Can't use -file or -members together with -add or -remove (mixing incremental and \
             non-incremental modes is not allowed)",
        ));
    }
    let [joining, leaving, mut members] =
        ["add", "remove", "members"].map(|flag| call.value(flag).map(str::to_lowercase));
    if let Some(file) = call.value("file") {
        if members.is_some() {
            return Err(Failure::new(
                "Can't use -file and -members together (conflicting non-incremental modes)",
            ));
        }
        let listed = read_properties(file).and_then(membership);
        members =
            Some(listed.map_err(|why| Failure::new(format!("Error processing {file}: {why}")))?);
    }
    let lists = [&joining, &leaving, &members].map(Option::as_deref);
    // zkCli names an empty path here, where other pathless requests name `null`.
    let (data, stat) = shell
        .client
        .reconfigure(lists, version)
        .map_err(|error| Failure::new(Failure::from(error).message.replace(" : null", " : ")))?;
    let text = String::from_utf8_lossy(data.as_deref().unwrap_or_default());
    shell.console.out(format!("Committed new configuration:\n{text}"));
    call.show_stat(shell, &stat)
}

fn read_properties(file: &str) -> Result<HashMap<String, String>, String> {
    let bytes = std::fs::read(file).map_err(|error| error.to_string())?;
    java_properties::read(bytes.as_slice()).map_err(|error| error.to_string())
}

/// A dynamic configuration file as a request carries it. The leader judges the values.
fn membership(mut properties: HashMap<String, String>) -> Result<String, String> {
    properties.remove("version");
    let is_known = |key: &str| ["server.", "group.", "weight."].iter().any(|k| key.starts_with(k));
    if let Some(key) = properties.keys().find(|key| !is_known(key)) {
        return Err(format!("{key} is not about membership"));
    }
    let mut lines: Vec<_> = properties.iter().map(|(k, v)| format!("{k}={}", v.trim())).collect();
    lines.sort();
    if lines.is_empty() { Err("it names no server".into()) } else { Ok(lines.join(",")) }
}

/// The configuration's version, then each member's client address.
fn connect_string(config: &str) -> String {
    let (mut version, mut addresses) = ("", BTreeMap::new());
    for (key, value) in config.lines().filter_map(|line| line.split_once('=')) {
        let id = key.strip_prefix("server.").and_then(|id| id.parse::<i64>().ok());
        match (id, value.split(';').nth(1)) {
            (Some(id), Some(address)) if address.contains(':') => {
                addresses.insert(id, address.to_string());
            }
            (Some(id), Some(port)) => _ = addresses.insert(id, format!("0.0.0.0:{port}")),
            _ if key == "version" => version = value,
            _ => {}
        }
    }
    format!("{version} {}", addresses.into_values().collect::<Vec<_>>().join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connect_string_holds_the_client_addresses() {
        let config = "server.10=b:1:2:observer;2182\nserver.2=a:1:2:participant;a:2181\n\
                      server.3=c:1:2\nversion=100000000";
        assert_eq!(connect_string(config), "100000000 a:2181,0.0.0.0:2182");
    }

    #[test]
    fn a_membership_file_holds_only_members() {
        let read = |text: &str| membership(java_properties::read(text.as_bytes()).unwrap());
        let members = read("# two\nserver.2=b:1:2\nserver.1 = a:1:2;3\nversion=1\n");
        assert_eq!(members.unwrap(), "server.1=a:1:2;3,server.2=b:1:2");
        assert!(read("server.1=a:1:2\ntickTime=2000").is_err());
        assert!(read("").is_err());
    }
}
