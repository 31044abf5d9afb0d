//! The fields of the commands that are about one server.

use serde_json::json;
use zabra_config::Config;
use zabra_engine::front::Spread;
use zabra_proto::Zxid;

use super::{Fields, object};
use crate::listing::{WatchCounts, by_expiry};
use crate::recent::spread;
use crate::text::{MICROS_AS_MILLIS, last_min_max, min_average_max};
use crate::{Figures, SessionEntry, Watches, connection};

pub fn configuration(figures: &Figures) -> Fields {
    let (config, [data_dir, log_dir]) = (&figures.about.config, figures.about.directories());
    json!({
        "client_port": figures.about.client_port(false),
        "data_dir": data_dir.to_string_lossy(),
        "data_log_dir": log_dir.to_string_lossy(),
        "tick_time": config.tick.as_millis() as u64,
        "max_client_cnxns": config.max_client_connections,
        "min_session_timeout": config.min_session_timeout.as_millis() as u64,
        "max_session_timeout": config.max_session_timeout.as_millis() as u64,
        "server_id": figures.server_id(),
        "client_port_listen_backlog": config.listen_backlog.unwrap_or(-1),
    })
}

/// Zabra's settings stand in for Java's properties.
pub fn system_properties(config: &Config, environment: Vec<(&str, String)>) -> Fields {
    let settings = config.origin.properties.iter().map(|(key, value)| {
        let is_bare = ["jute.", "znode.container.", "readonlymode.", "java."];
        let prefix =
            if is_bare.iter().any(|bare| key.starts_with(bare)) { "" } else { "zookeeper." };
        (format!("{prefix}{key}"), value.clone())
    });
    object(environment.into_iter().map(|(key, value)| (key.into(), value)).chain(settings))
}

pub fn connections(figures: &Figures) -> Fields {
    with_connections(json!({}), figures, true)
}

pub fn stats(figures: &Figures, sizes: [u64; 2]) -> Fields {
    with_connections(server_stats(figures, sizes), figures, false)
}

fn with_connections(mut fields: Fields, figures: &Figures, is_detailed: bool) -> Fields {
    for (key, is_secure) in [("connections", false), ("secure_connections", true)] {
        let all = figures.report.connections.iter();
        let listed = all.filter(|one| figures.sockets.secure.contains(&one.peer) == is_secure);
        fields[key] = listed.map(|one| connection::object(figures, one, is_detailed)).collect();
    }
    fields
}

pub fn server_stats(figures: &Figures, [data_size, log_size]: [u64; 2]) -> Fields {
    let Figures { report, summary, .. } = figures;
    let (min, average, max) = min_average_max(report.latency, MICROS_AS_MILLIS);
    let [local, remote] = figures.plain_connections();
    let mut fields = json!({
        "version": figures.about.version,
        "read_only": report.is_read_only,
        "server_stats": {
            "packets_sent": report.sent,
            "packets_received": report.received,
            "fsync_threshold_exceed_count": figures.slow_flushes,
            "client_response_stats": buffer_sizes(report.responses),
            "provider_null": false,
            "server_state": figures.mode(),
            "outstanding_requests": figures.outstanding(),
            "min_latency": min,
            "avg_latency": average,
            "max_latency": max,
            "data_dir_size": data_size,
            "log_dir_size": log_size,
            "last_processed_zxid": summary.committed.0,
            "num_alive_client_connections": report.connections.len(),
            "uptime": figures.uptime_ms(),
            "auth_failed_count": report.counts.auth_failures,
            "non_mtlsremote_conn_count": remote,
            "non_mtlslocal_conn_count": local,
        },
        "client_response": buffer_sizes(report.responses),
    });
    if figures.leads_others() {
        fields["proposal_stats"] = buffer_sizes(spread(&summary.figures.proposal_size));
    }
    fields["node_count"] = json!(figures.node_count());
    fields
}

fn buffer_sizes(sizes: Spread) -> Fields {
    let [last, min, max] = last_min_max(sizes);
    json!({"last_buffer_size": last, "min_buffer_size": min, "max_buffer_size": max})
}

pub fn last_snapshot(figures: &Figures) -> Fields {
    let last = figures.summary.figures.last_snapshot;
    let (zxid, seconds) = last.map_or((u64::MAX, -1), |(zxid, wall_ms)| (zxid.0, wall_ms / 1000));
    json!({"zxid": format!("{zxid:x}"), "timestamp": seconds})
}

pub fn hash(digests: &[(Zxid, u64)]) -> Fields {
    // ZooKeeper's own kind of digest is version 2, and cannot be compared with Zabra's.
    let entry = |&(zxid, digest): &(Zxid, u64)| {
        let digest = digest as i64;
        json!({"zxid": zxid.0, "digest": digest, "digest_version": 0})
    };
    json!({"digests": digests.iter().map(entry).collect::<Fields>()})
}

/// Java's are signed.
fn ids(sessions: Vec<u64>) -> Fields {
    sessions.into_iter().map(|id| id as i64).collect()
}

fn paths(paths: &[impl AsRef<[u8]>]) -> Fields {
    paths.iter().map(|path| String::from_utf8_lossy(path.as_ref())).collect()
}

pub fn dump(sessions: &[SessionEntry]) -> Fields {
    let expiring = by_expiry(sessions).into_iter().map(|(at_ms, set)| (at_ms, ids(set)));
    let owners = sessions.iter().filter(|one| !one.ephemerals.is_empty());
    let owners = owners.map(|one| (one.id.0 as i64, paths(&one.ephemerals)));
    object([
        ("expiry_time_to_session_ids", object(expiring)),
        ("session_id_to_ephemeral_paths", object(owners)),
    ])
}

pub fn watch_summary(watches: &Watches) -> Fields {
    let WatchCounts { connections, paths, watches } = watches.counts();
    json!({"num_connections": connections, "num_paths": paths, "num_total_watches": watches})
}

pub fn watches(watches: &Watches) -> Fields {
    let sessions = watches.by_session().into_iter().map(|(id, list)| (id as i64, paths(&list)));
    object([("session_id_to_watched_paths", object(sessions))])
}

pub fn watches_by_path(watches: &Watches) -> Fields {
    let paths = watches.by_path().into_iter();
    let paths = paths.map(|(path, sessions)| (String::from_utf8_lossy(path), ids(sessions)));
    object([("path_to_session_ids", object(paths))])
}
