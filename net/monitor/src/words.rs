//! The answers to four-letter words.

use std::fmt::{Display, Write};
use std::time::Duration;

use jiff::Timestamp;
use zabra_proto::Zxid;
use zabra_zab::Mode;

use crate::listing::{WatchCounts, by_expiry, grouped};
use crate::recent::spread;
use crate::text::{MICROS_AS_MILLIS, last_min_max, min_average_max, one_line};
use crate::{Figures, SessionEntry, Survey, Watches, connection, metrics};

/// All of ZooKeeper's.
pub const ALL: [&str; 18] = [
    "conf", "cons", "crst", "dirs", "dump", "envi", "gtmk", "hash", "isro", "mntr", "ruok", "srst",
    "srvr", "stat", "stmk", "wchc", "wchp", "wchs",
];

fn lines<K: Display, V: Display>(
    separator: &str,
    pairs: impl IntoIterator<Item = (K, V)>,
) -> String {
    pairs.into_iter().map(|(key, value)| format!("{key}{separator}{value}\n")).collect()
}

fn path(bytes: &[u8]) -> String {
    one_line(&String::from_utf8_lossy(bytes)).to_string()
}

/// A heading, and under it each entry after a tab.
fn group(out: &mut String, heading: impl Display, entries: impl IntoIterator<Item: Display>) {
    _ = writeln!(out, "{heading}");
    entries.into_iter().for_each(|entry| _ = writeln!(out, "\t{entry}"));
}

fn id(session: &u64) -> String {
    format!("{session:#x}")
}

pub fn srvr(figures: &Figures) -> String {
    heading(figures) + &totals(figures)
}

pub fn stat(figures: &Figures) -> String {
    format!("{}Clients:\n{}{}", heading(figures), clients(figures, false), totals(figures))
}

pub fn cons(figures: &Figures) -> String {
    clients(figures, true)
}

fn heading(figures: &Figures) -> String {
    let read_only = "READ-ONLY mode; serving only read-only clients\n";
    let warning = if figures.report.is_read_only { read_only } else { "" };
    format!("Zookeeper version: {}\n{warning}", figures.about.version)
}

fn clients(figures: &Figures, is_detailed: bool) -> String {
    let connections = figures.report.connections.iter();
    connections.map(|one| connection::line(figures, one, is_detailed)).collect::<String>() + "\n"
}

fn totals(figures: &Figures) -> String {
    let Figures { report, summary, .. } = figures;
    let (min, average, max) = min_average_max(report.latency, MICROS_AS_MILLIS);
    let sizes = last_min_max(spread(&summary.figures.proposal_size));
    let everywhere: [(_, &dyn Display); _] = [
        ("Latency min/avg/max", &format!("{min}/{average:?}/{max}")),
        ("Received", &report.received),
        ("Sent", &report.sent),
        ("Connections", &report.connections.len()),
        ("Outstanding", &figures.outstanding()),
        ("Zxid", &summary.committed),
        ("Mode", &figures.mode()),
        ("Node count", &figures.node_count()),
    ];
    let sizes = ("Proposal sizes last/min/max", sizes.map(|size| size.to_string()).join("/"));
    lines(": ", everywhere) + &lines(": ", figures.leads_others().then_some(sizes))
}

pub fn mntr(survey: &Survey) -> String {
    let pairs = metrics::pairs(survey).into_iter().map(|(key, value)| {
        (format!("zk_{key}"), value.as_str().map_or_else(|| value.to_string(), String::from))
    });
    lines("\t", pairs)
}

/// `sizes` are those of [`About::directories`](crate::About::directories).
pub fn conf(figures: &Figures, [data_size, log_size]: [u64; 2]) -> String {
    let (about, config) = (figures.about, &figures.about.config);
    let [data_dir, log_dir] = about.directories();
    let everywhere: [(_, &dyn Display); _] = [
        ("clientPort", &about.client_port(false)),
        ("secureClientPort", &about.client_port(true)),
        ("dataDir", &data_dir.display()),
        ("dataDirSize", &data_size),
        ("dataLogDir", &log_dir.display()),
        ("dataLogSize", &log_size),
        ("tickTime", &config.tick.as_millis()),
        ("maxClientCnxns", &config.max_client_connections),
        ("minSessionTimeout", &config.min_session_timeout.as_millis()),
        ("maxSessionTimeout", &config.max_session_timeout.as_millis()),
        ("clientPortListenBacklog", &config.listen_backlog.unwrap_or(-1)),
        ("serverId", &figures.server_id()),
    ];
    let text = lines("=", everywhere);
    let Some(ensemble) = &config.ensemble else { return text };
    let membership = &figures.summary.roster.committed;
    let me = figures.addresses(config.my_id);
    let ports = |port: fn(&zabra_zab::Address) -> u16| {
        me.iter().map(|address| port(address).to_string()).collect::<Vec<_>>().join("|")
    };
    let ticks = |limit: Duration| limit.as_millis() / config.tick.as_millis();
    let as_member: [(_, &dyn Display); _] = [
        ("initLimit", &ticks(ensemble.init_limit)),
        ("syncLimit", &ticks(ensemble.sync_limit)),
        ("electionAlg", &3),
        ("electionPort", &ports(|address| address.election_port)),
        ("quorumPort", &ports(|address| address.quorum_port)),
        ("peerType", &u8::from(membership.observes(config.my_id))),
    ];
    format!("{text}{}membership: \n{membership}", lines("=", as_member))
}

pub fn dirs([data_size, log_size]: [u64; 2]) -> String {
    lines(": ", [("datadir_size", data_size), ("logdir_size", log_size)])
}

pub fn envi(environment: &[(&str, String)]) -> String {
    let pairs = environment.iter().map(|(key, value)| (key, one_line(value)));
    format!("Environment:\n{}", lines("=", pairs))
}

pub fn hash(digests: &[(Zxid, u64)]) -> String {
    lines(": ", digests.iter().map(|&(zxid, digest)| (format!("{:x}", zxid.0), digest as i64)))
}

pub fn wchs(watches: &Watches) -> String {
    let WatchCounts { connections, paths, watches } = watches.counts();
    format!("{connections} connections watching {paths} paths\nTotal watches:{watches}\n")
}

pub fn wchc(watches: &Watches) -> String {
    let mut out = String::new();
    for (session, paths) in watches.by_session() {
        group(&mut out, id(&session), paths.into_iter().map(path));
    }
    out + "\n"
}

pub fn wchp(watches: &Watches) -> String {
    let mut out = String::new();
    for (watched, sessions) in watches.by_path() {
        group(&mut out, path(watched), sessions.iter().map(id));
    }
    out + "\n"
}

pub fn dump(figures: &Figures, sessions: &[SessionEntry]) -> String {
    let expiring = |count: usize, at_ms: u64| {
        let at = Timestamp::from_millisecond(figures.wall_ms(Duration::from_millis(at_ms)));
        format!("{count} expire at {}:", at.unwrap_or_default().strftime("%a %b %d %T UTC %Y"))
    };
    let mut out = String::from("SessionTracker dump:\n");
    if figures.summary.mode == Mode::Leader {
        let sets = by_expiry(sessions);
        _ = writeln!(out, "Session Sets ({})/({}):", sets.len(), sessions.len());
        for (at_ms, set) in sets {
            group(&mut out, expiring(set.len(), at_ms), set.iter().map(id));
        }
    } else {
        _ = writeln!(out, "Global Sessions({}):", sessions.len());
        out += &lines(
            "\t",
            sessions.iter().map(|one| (id(&one.id.0), format!("{}ms", one.timeout_ms))),
        );
    }

    let owners: Vec<_> = sessions.iter().filter(|one| !one.ephemerals.is_empty()).collect();
    _ = writeln!(out, "ephemeral nodes dump:\nSessions with Ephemerals ({}):", owners.len());
    for owner in owners {
        group(&mut out, id(&owner.id.0) + ":", owner.ephemerals.iter().map(|node| path(node)));
    }

    let sets = grouped(figures.report.connections.iter().map(|one| {
        let patience = match one.timeout_ms {
            0 => figures.about.config.handshake_timeout,
            timeout_ms => Duration::from_millis(timeout_ms as u64),
        };
        let at = one.answered_at.max(one.established_at) + patience;
        let (address, session) = (connection::address(one.peer), id(&one.session.0));
        ((at.as_secs() + 1) * 1000, format!("ip: /{address} sessionId: {session}"))
    }));
    let count = figures.report.connections.len();
    _ = writeln!(out, "Connections dump:\nConnections Sets ({})/({count}):", sets.len());
    sets.into_iter().for_each(|(at_ms, set)| group(&mut out, expiring(set.len(), at_ms), set));
    out
}
