//! The admin server's commands: their names, and what every answer has.

pub mod ensemble;
pub mod server;

pub use serde_json::Value as Fields;
use serde_json::json;

use crate::http::{Content, Response, StatusCode, respond};
use crate::json::indented;
use crate::text::attribute;

/// Each command's own name, and then its other names. All but `hand_over` are ZooKeeper's.
const NAMES: [&[&str]; 29] = [
    &["configuration", "conf", "config"],
    &["connection_stat_reset", "crst"],
    &["connections", "cons"],
    &["dirs"],
    &["dump"],
    &["environment", "env", "envi"],
    &["get_trace_mask", "gtmk"],
    &["hand_over"],
    &["hash"],
    &["initial_configuration", "icfg"],
    &["is_read_only", "isro"],
    &["last_snapshot", "lsnp"],
    &["leader", "lead"],
    &["monitor", "mntr"],
    &["observer_connection_stat_reset", "orst"],
    &["observers", "obsr"],
    &["restore", "rest"],
    &["ruok"],
    &["server_stats", "srvr"],
    &["set_trace_mask", "stmk"],
    &["snapshot", "snap"],
    &["stat_reset", "srst"],
    &["stats", "stat"],
    &["system_properties", "sysp"],
    &["voting_view"],
    &["watch_summary", "wchs"],
    &["watches", "wchc"],
    &["watches_by_path", "wchp"],
    &["zabstate"],
];

/// The own name of the command that goes by `name`.
pub fn find(name: &str) -> Option<&'static str> {
    NAMES.iter().find(|names| names.contains(&name)).map(|names| names[0])
}

pub fn links(command_url: &str) -> Response {
    let base = attribute(command_url.trim_end_matches('/'));
    let links = NAMES.map(|names| format!("<a href=\"{base}/{0}\">{0}</a>\n<br/>\n", names[0]));
    respond(StatusCode::OK, "text/html; charset=utf-8", Content::Bytes(links.concat().into()))
}

/// Why a command was not carried out.
#[derive(Debug, PartialEq)]
pub struct Refusal {
    pub status: StatusCode,
    pub reason: String,
}

impl Refusal {
    pub fn new(status: StatusCode, reason: impl Into<String>) -> Refusal {
        Refusal { status, reason: reason.into() }
    }

    /// ZooKeeper's older commands fail with the status of success.
    pub fn quiet(reason: impl Into<String>) -> Refusal {
        Refusal::new(StatusCode::OK, reason)
    }
}

/// `fields` is an object, or null for none.
pub fn answer(command: &str, outcome: Result<Fields, Refusal>) -> Response {
    let (status, mut fields, error) = match outcome {
        Ok(fields) => (StatusCode::OK, fields, None),
        Err(Refusal { status, reason }) => (status, Fields::Null, Some(reason)),
    };
    (fields["command"], fields["error"]) = (json!(command), json!(error));
    respond(status, "application/json", Content::Bytes(indented(&fields)))
}

pub fn object<K: ToString, V: Into<Fields>>(pairs: impl IntoIterator<Item = (K, V)>) -> Fields {
    pairs.into_iter().map(|(key, value)| (key.to_string(), value)).collect()
}
