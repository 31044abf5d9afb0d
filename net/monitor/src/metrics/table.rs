//! Every metric: its name, its meaning and its source. Zabra's own begin with `zabra_`.

use serde_json::Value as Json;
use zabra_engine::front::{Namespace, Spread};
use zabra_engine::state::QuotaTotals;
use zabra_zab::{Mode, Samples, Seat};

use super::{Family, NAMESPACE, Summary, Value};
use crate::recent::{Percentiles, spread};
use crate::text::{AS_MEASURED, MICROS_AS_MILLIS, last_min_max, min_average_max};
use crate::{Figures, Survey};

type Text = &'static str;

fn gauge(number: impl Into<Json>) -> Value {
    Value::Gauge(number.into())
}

fn counter(number: impl Into<Json>) -> Value {
    Value::Counter(number.into())
}

fn totals(spread: Spread) -> Value {
    Value::Summary(Summary { spread, unit: AS_MEASURED, percentiles: None, shows_tail: false })
}

fn sampled(samples: &Samples, unit: u64, shows_tail: bool) -> Value {
    let percentiles = Some(Percentiles::of(samples));
    Value::Summary(Summary { spread: spread(samples), unit, percentiles, shows_tail })
}

fn time(samples: &Samples) -> Value {
    sampled(samples, MICROS_AS_MILLIS, false)
}

fn latency(samples: &Samples) -> Value {
    sampled(samples, MICROS_AS_MILLIS, true)
}

#[derive(Default)]
struct Table(Vec<Family>);

impl Table {
    fn add(&mut self, name: Text, help: Text, value: Value) {
        self.add_each(name, help, "", [("", value)]);
    }

    fn add_each<K: ToString>(
        &mut self,
        name: Text,
        help: Text,
        label: Text,
        series: impl IntoIterator<Item = (K, Value)>,
    ) {
        let series = series.into_iter().map(|(which, value)| (which.to_string(), value)).collect();
        self.0.push(Family { name, help, label, series });
    }
}

/// What `mntr` has before the numbers.
pub fn texts(figures: &Figures) -> Vec<(Text, String)> {
    let mut texts =
        vec![("version", figures.about.version.clone()), ("server_state", figures.mode().into())];
    let activity = match figures.summary.mode {
        _ if figures.is_standalone() => return texts,
        Mode::Looking => "leaderelection".into(),
        Mode::Leader => format!("leading - {}", figures.phase()),
        Mode::Follower => format!("following - {}", figures.phase()),
        Mode::Observer => format!("observing - {}", figures.phase()),
    };
    texts.push(("peer_state", activity));
    texts
}

/// Prometheus takes only numbers, so ZooKeeper leaves `server_state` out there.
pub fn modes(figures: &Figures) -> Family {
    let modes = ["standalone", "leader", "follower", "observer", "read-only", "looking"];
    let series = modes.map(|mode| (mode.into(), gauge(u8::from(mode == figures.mode())))).into();
    Family { name: "zabra_mode", help: "1 for the present role", label: "mode", series }
}

pub fn families(survey: &Survey) -> Vec<Family> {
    let mut table = Table::default();
    for part in [requests, connections, data, namespaces, replication, ensemble, process] {
        part(&mut table, survey);
    }
    table.0
}

#[rustfmt::skip]
fn requests(t: &mut Table, Survey { figures, percentiles, .. }: &Survey) {
    let (report, counts) = (&figures.report, &figures.report.counts);
    let (min, average, max) = min_average_max(report.latency, MICROS_AS_MILLIS);
    t.add("avg_latency", "Of requests since the last reset, in ms", gauge(average));
    t.add("min_latency", "Of requests since the last reset, in ms", gauge(min));
    t.add("max_latency", "Of requests since the last reset, in ms", gauge(max));
    t.add("packets_received", "Frames from clients since the last reset", gauge(report.received));
    t.add("packets_sent", "Frames to clients since the last reset", gauge(report.sent));
    t.add("outstanding_requests", "Requests not yet answered", gauge(figures.outstanding()));
    let timed = |spread, percentiles| {
        Value::Summary(Summary { spread, unit: MICROS_AS_MILLIS, percentiles, shows_tail: true })
    };
    let [reads, updates] = percentiles.map(Some);
    t.add("readlatency", "Of reads, in ms", timed(report.read_latency.spread, reads));
    t.add("updatelatency", "Of writes, in ms", timed(report.update_latency.spread, updates));
    let [last, min, max] = last_min_max(report.responses);
    t.add("last_client_response_size", "In bytes", gauge(last));
    t.add("min_client_response_size", "In bytes", gauge(min));
    t.add("max_client_response_size", "In bytes", gauge(max));
    t.add("bytes_received_count", "Bytes from clients", counter(counts.bytes_received));
    t.add("response_bytes", "Bytes to clients", counter(report.responses.total));
    t.add("throttled_ops", "Requests refused for waiting too long", counter(counts.throttled_ops));
    t.add("large_requests_rejected", "For lack of room", counter(counts.large_requests_rejected));
}

#[rustfmt::skip]
fn connections(t: &mut Table, Survey { figures, .. }: &Survey) {
    let Figures { report, summary, sockets, .. } = figures;
    let (counts, [local, remote]) = (&report.counts, figures.plain_connections());
    t.add("num_alive_connections", "Open client connections", gauge(report.connections.len()));
    t.add("non_mtls_local_conn_count", "Connections without TLS, on loopback", gauge(local));
    t.add("non_mtls_remote_conn_count", "Other connections without TLS", gauge(remote));
    t.add("outstanding_tls_handshake", "Under way", gauge(sockets.outstanding_handshakes));
    t.add("unsuccessful_handshake", "Failed TLS handshakes", counter(sockets.failed_handshakes));
    t.add("tls_handshake_exceeded", "Over their limit", counter(sockets.refused_handshakes));
    t.add("connection_request_count", "Requests for a session", counter(counts.handshakes));
    t.add("connection_rejected", "Those that were refused", counter(counts.handshakes_refused));
    t.add("connection_drop_probability", "Of the connection throttle", gauge(report.drop_chance));
    t.add("connection_drop_count", "Ended without a close", counter(counts.connections_dropped));
    t.add("sessionless_connections_expired", "Stayed silent", counter(counts.handshakes_timed_out));
    t.add("global_sessions", "Sessions of the whole ensemble", gauge(summary.sessions));
    t.add("local_sessions", "Sessions that only this server knows", gauge(report.local_sessions));
    t.add("connection_revalidate_count", "Sessions resumed here", counter(counts.resumes));
    t.add("revalidate_count", "Sessions resumed here", counter(counts.resumes));
    let expired = summary.figures.expired_sessions + counts.local_sessions_expired;
    t.add("stale_sessions_expired", "Sessions that this server expired", counter(expired));
    t.add("auth_failed_count", "Failed logins", gauge(counts.auth_failures));
    t.add("ensemble_auth_success", "Right ensemble names", counter(counts.ensemble_auth_successes));
    t.add("ensemble_auth_fail", "Wrong ensemble names", counter(counts.ensemble_auth_failures));
    t.add("ensemble_auth_skip", "Ensemble names not checked", counter(counts.ensemble_auth_skips));
}

fn data(t: &mut Table, Survey { figures, .. }: &Survey) {
    let Figures { report, summary, .. } = figures;
    t.add("znode_count", "Nodes", gauge(figures.node_count()));
    t.add("ephemerals_count", "Ephemeral nodes", gauge(summary.ephemerals));
    t.add("approximate_data_size", "Bytes of paths and data", gauge(summary.totals.bytes));
    t.add("watch_count", "Watches of this server's clients", gauge(report.watches));
    t.add("watch_bytes", "Bytes of events sent", counter(report.counts.watch_bytes));
    let names = [
        "node_created_watch_count",
        "node_deleted_watch_count",
        "node_changed_watch_count",
        "node_children_watch_count",
    ];
    for (name, fired) in names.into_iter().zip(report.watches_fired) {
        t.add(name, "Watches that one change fired on one connection thread", totals(fired));
    }
}

fn namespaces(t: &mut Table, Survey { figures, quotas, .. }: &Survey) {
    let mut traffic = |name, part: fn(&Namespace) -> Spread| {
        let all = figures.report.namespaces.iter().filter(|(_, one)| part(one).count > 0);
        let series = all.map(|(node, one)| (node, totals(part(one))));
        t.add_each(name, "Bytes of path and data in each request", NAMESPACE, series);
    };
    traffic("read_per_namespace", |traffic| traffic.reads);
    traffic("write_per_namespace", |traffic| traffic.writes);
    let mut quota = |name, part: fn(&QuotaTotals) -> i64| {
        let series = quotas.iter().map(|(node, totals)| (node, gauge(part(totals))));
        t.add_each(name, "Summed over the quotas under a top-level node", NAMESPACE, series);
    };
    quota("quota_count_limit_per_namespace", |quota| quota.count_limit);
    quota("quota_bytes_limit_per_namespace", |quota| quota.bytes_limit);
    quota("quota_count_usage_per_namespace", |quota| quota.count);
    quota("quota_bytes_usage_per_namespace", |quota| quota.bytes);
}

#[rustfmt::skip]
fn replication(t: &mut Table, Survey { figures, .. }: &Survey) {
    let f = &figures.summary.figures;
    t.add("proposal_count", "Transactions logged", counter(f.proposals));
    t.add("commit_count", "Transactions committed", counter(f.commits));
    t.add("fsynctime", "Of each write to the log, in ms", time(&f.fsync_time));
    t.add("zabra_flush_time_us", "The same, in µs", sampled(&f.fsync_time, AS_MEASURED, true));
    t.add("zabra_batch_bytes", "In each proposal", sampled(&f.proposal_size, AS_MEASURED, true));
    t.add("proposal_latency", "From ordering to logging here, in ms", latency(&f.proposal_latency));
    t.add("propagation_latency", "From ordering to commit, in ms", latency(&f.propagation_latency));
    t.add("commit_propagation_latency", "The same", latency(&f.propagation_latency));
    t.add("quorum_ack_latency", "From proposal to commit, in ms", latency(&f.quorum_ack_latency));
    t.add("snapshottime", "Of writing a snapshot, in ms", time(&f.snapshot_time));
    t.add("looking_count", "Times left without a leader", counter(f.elections));
    t.add("election_time", "Until a leader was chosen, in ms", time(&f.election_time));
    t.add("follower_sync_time", "Until it had caught up, in ms", time(&f.sync_time));
    t.add("unavailable_time", "Until it served again, in ms", time(&f.unavailable_time));
    t.add("leader_unavailable_time", "Until it led, in ms", time(&f.leader_unavailable_time));
    t.add("diff_count", "Members caught up from the log", counter(f.diffs));
    t.add("snap_count", "Members caught up from a snapshot", counter(f.snaps));
    t.add("digest_mismatches_count", "Disagreements on the state", counter(f.digest_mismatches));
}

#[rustfmt::skip]
fn ensemble(t: &mut Table, Survey { figures, .. }: &Survey) {
    let summary = &figures.summary;
    t.add("zabra_serving", "1 while it takes writes", gauge(u8::from(figures.trouble().is_none())));
    if figures.is_standalone() {
        return;
    }
    t.add("quorum_size", "Voters", gauge(summary.roster.committed.voters().count()));
    if figures.leads_others() || !summary.learners.is_empty() {
        t.add("synced_observers", "Those that it serves", gauge(summary.synced(Seat::Observer)));
    }
    let lags = summary.learners.iter().map(|learner| (learner.id, gauge(learner.lag)));
    t.add_each("zabra_replica_lag", "Committed transactions that a member lacks", "member", lags);
    if let (Mode::Observer, Some(source)) = (summary.mode, summary.source) {
        t.add("observer_master_id", "The member that serves this observer", gauge(source));
    }
    if figures.leads_others() {
        let [last, min, max] = last_min_max(spread(&summary.figures.proposal_size));
        t.add("learners", "Members connected to it", gauge(summary.learners.len()));
        t.add("synced_followers", "Voters that caught up", gauge(summary.synced(Seat::Voter)));
        t.add("synced_non_voting_followers", "Non-members", gauge(summary.synced(Seat::Guest)));
        t.add("pending_syncs", "Waiting for a quorum", gauge(summary.pending_syncs));
        t.add("leader_uptime", "In ms", gauge(summary.role_age.as_millis() as u64));
        t.add("last_proposal_size", "Of a batch, in bytes", gauge(last));
        t.add("min_proposal_size", "Of a batch, in bytes", gauge(min));
        t.add("max_proposal_size", "Of a batch, in bytes", gauge(max));
    }
}

#[rustfmt::skip]
fn process(t: &mut Table, survey: &Survey) {
    let Survey { figures, process, snapshots, restores, .. } = survey;
    t.add("uptime", "In ms", gauge(figures.uptime_ms()));
    let mut load_time = Samples::default();
    load_time.add(figures.about.load_time.as_micros() as u64);
    t.add("dbinittime", "Of loading the data at the start, in ms", time(&load_time));
    t.add("open_file_descriptor_count", "Open files and sockets", gauge(process.open_files));
    t.add("max_file_descriptor_count", "Their limit", gauge(process.max_files));
    t.add("zabra_resident_bytes", "Memory, mapped files included", gauge(process.resident_bytes));
    let times = process.cpu_times.iter().map(|(name, time)| (name, counter(time.as_secs_f64())));
    t.add_each("zabra_thread_cpu_seconds_total", "Its rate is the load", "thread", times);
    t.add("snapshot_error_count", "Failed snapshot commands", counter(snapshots.errors));
    t.add("snapshot_rate_limited_count", "Those too soon", counter(snapshots.rate_limited));
    t.add("restore_time", "Of restore commands, in ms", time(&restores.times));
    t.add("restore_error_count", "Failed restore commands", counter(restores.errors));
    t.add("restore_rate_limited_count", "Those too soon", counter(restores.rate_limited));
    t.add("zabra_audit_lines_lost_total", "To a bad disk", counter(survey.audit_lines_lost));
    t.add("unrecoverable_error_count", "Always 0: such an error ends the process", counter(0));
}
