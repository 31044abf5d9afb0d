//! One client's connection, as a line of `cons` and as JSON.

use std::net::{IpAddr, SocketAddr};

use serde_json::{Value, json};
use zabra_engine::front::ConnectionReport;
use zabra_proto::{OpCode, SessionId};

use crate::Figures;
use crate::text::{MICROS_AS_MILLIS, min_average_max};

/// As Java spells it: an IPv6 address in full.
pub fn address(peer: SocketAddr) -> String {
    match peer.ip() {
        IpAddr::V4(_) => peer.to_string(),
        IpAddr::V6(ip) => {
            format!("[{}]:{}", ip.segments().map(|part| format!("{part:x}")).join(":"), peer.port())
        }
    }
}

pub fn last_operation(connection: &ConnectionReport) -> &'static str {
    use OpCode::*;
    match connection.last_opcode {
        None if connection.received == 0 => "NA",
        None => "SESS",
        Some(Create | Create2 | CreateContainer | CreateTtl) => "CREA",
        Some(Delete) => "DELE",
        Some(Exists) => "EXIS",
        Some(GetData) => "GETD",
        Some(SetData) => "SETD",
        Some(GetAcl) => "GETA",
        Some(SetAcl) => "SETA",
        Some(GetChildren | GetChildren2) => "GETC",
        Some(GetAllChildrenNumber) => "GETACN",
        Some(GetEphemerals) => "GETE",
        Some(Sync) => "SYNC",
        Some(Ping) => "PING",
        Some(Check) => "CHEC",
        Some(Multi) => "MULT",
        Some(MultiRead) => "MLTR",
        Some(Reconfig) => "RECO",
        Some(AddWatch) => "ADDW",
        Some(CheckWatches) => "CHKW",
        Some(RemoveWatches) => "REMW",
        Some(SetWatches | SetWatches2) => "SETW",
        Some(WhoAmI) => "HOMI",
        Some(CloseSession) => "CLOS",
        Some(Auth | Sasl) => "NA",
    }
}

/// Each field that a session adds: its name in `cons`, its name in JSON, and its value.
fn details(figures: &Figures, one: &ConnectionReport) -> [(&'static str, &'static str, Value); 11] {
    let (min, average, max) = min_average_max(one.latency, MICROS_AS_MILLIS);
    [
        ("sid", "session_id", json!(one.session.0 as i64)),
        ("lop", "last_operation", json!(last_operation(one))),
        ("est", "established", json!(figures.wall_ms(one.established_at))),
        ("to", "session_timeout", json!(one.timeout_ms)),
        ("lcxid", "last_cxid", json!(one.last_xid)),
        ("lzxid", "last_zxid", json!(one.last_zxid.0 as i64)),
        ("lresp", "last_response_time", json!(one.answered_at.as_millis() as u64)),
        ("llat", "last_latency", json!(one.latency.last / MICROS_AS_MILLIS)),
        ("minlat", "min_latency", json!(min)),
        ("avglat", "avg_latency", json!(average as u64)),
        ("maxlat", "max_latency", json!(max)),
    ]
}

/// Java's flag for a socket that is being read, which a four-letter word's is not.
fn interest(connection: &ConnectionReport) -> u8 {
    (connection.session != SessionId::NONE).into()
}

pub fn line(figures: &Figures, one: &ConnectionReport, is_detailed: bool) -> String {
    let ConnectionReport { peer, pending, received, sent, .. } = *one;
    let (address, interest) = (address(peer), interest(one));
    let mut line =
        format!(" /{address}[{interest}](queued={pending},recved={received},sent={sent}");
    if is_detailed && one.session != SessionId::NONE {
        for (key, _, value) in details(figures, one) {
            line += &match (key, value.as_i64(), value.as_str()) {
                ("sid" | "lcxid" | "lzxid", Some(number), _) => format!(",{key}={number:#x}"),
                (.., Some(text)) => format!(",{key}={text}"),
                _ => format!(",{key}={value}"),
            };
        }
    }
    line + ")\n"
}

pub fn object(figures: &Figures, one: &ConnectionReport, is_detailed: bool) -> Value {
    let mut object = json!({
        "remote_socket_address": address(one.peer),
        "interest_ops": interest(one),
        "outstanding_requests": one.pending,
        "packets_received": one.received,
        "packets_sent": one.sent,
    });
    if is_detailed {
        details(figures, one).into_iter().for_each(|(_, key, value)| object[key] = value);
    }
    object
}
