//! The status page, and the figures that it polls. Neither has a node's name or data.

use serde_json::{Value, json};
use zabra_engine::front::Spread;
use zabra_proto::SessionId;
use zabra_zab::{Mode, Server};

use crate::http::{Content, HeaderValue, Response, StatusCode, header, respond};
use crate::recent::{Percentiles, spread};
use crate::text::{attribute, endpoint};
use crate::{Figures, Recent, Survey, connection};

const CLIENTS_SHOWN: usize = 10;

/// `nonce` must be unpredictable: the browser runs only the script and style that carry it.
pub fn html(command_url: &str, nonce: u128) -> Response {
    let nonce = format!("{nonce:032x}");
    let page = include_str!("index.html")
        .replace("{nonce}", &nonce)
        .replace("{style}", include_str!("style.css"))
        .replace("{script}", include_str!("script.js"))
        .replace("{commands}", &attribute(&format!(".{command_url}")));
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; \
         connect-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"
    );
    let mut page = respond(StatusCode::OK, "text/html; charset=utf-8", Content::Bytes(page.into()));
    let policy = HeaderValue::try_from(policy).expect("it is plain text");
    page.headers_mut().insert(header::CONTENT_SECURITY_POLICY, policy);
    page
}

pub fn status(survey: &Survey, recent: &mut Recent) -> Response {
    let Survey { figures, percentiles: [reads, writes], process, .. } = survey;
    let Figures { about, summary, report, .. } = figures;
    let flushes = &summary.figures.fsync_time;
    let servers = summary.roster.latest().servers().iter().filter(|_| !figures.is_standalone());
    let clients = recent.busiest(figures.clock.now, &report.connections).into_iter();
    let clients = clients.filter(|(one, _)| one.session != SessionId::NONE).map(|(one, rate)| {
        json!({
            "address": one.peer.to_string(),
            "session": format!("{:#x}", one.session.0),
            "last_operation": connection::last_operation(one),
            "waiting": one.pending,
            "latency_us": one.latency.total.checked_div(one.latency.count),
            "requests": one.received,
            "per_second": rate,
        })
    });
    let cpu_times = process.cpu_times.iter().map(|(name, time)| (name, time.as_secs_f64()));
    let status = json!({
        "version": about.version,
        "host": about.host,
        "id": (!figures.is_standalone()).then_some(about.config.my_id),
        "mode": figures.mode(),
        "trouble": figures.trouble(),
        "uptime_ms": figures.uptime_ms(),
        "zxid": summary.committed.to_string(),
        "nodes": figures.node_count(),
        "bytes": summary.totals.bytes,
        "sessions": summary.sessions + report.local_sessions,
        "connections": report.connections.len(),
        "watches": report.watches,
        "outstanding": figures.outstanding(),
        "reads": timing(report.read_latency.spread, *reads),
        "writes": timing(report.update_latency.spread, *writes),
        "flushes": timing(spread(flushes), Percentiles::of(flushes)),
        "cpu_seconds": cpu_times.collect::<Value>(),
        "members": servers.map(|server| member(figures, server)).collect::<Value>(),
        "clients": clients.take(CLIENTS_SHOWN).collect::<Value>(),
    });
    respond(StatusCode::OK, "application/json", Content::Bytes(status.to_string().into()))
}

fn timing(spread: Spread, percentiles: Percentiles) -> Value {
    let percentiles = [0.5, 0.99, 0.999].map(|quantile| percentiles.at(quantile));
    json!({"count": spread.count, "total_us": spread.total, "percentiles_us": percentiles})
}

/// As far as this member can tell: it knows the state of those that it serves, and its own.
fn member(figures: &Figures, server: &Server) -> Value {
    let (summary, id) = (&figures.summary, server.id);
    let is_me = id == figures.about.config.my_id;
    let learner = summary.learners.iter().find(|learner| learner.id == id);
    let role = match summary.leader {
        Some(leader) if leader == id => "leader",
        _ if server.observer => "observer",
        Some(_) => "follower",
        None => "voter",
    };
    let (state, lag) = match (learner, summary.mode) {
        (Some(learner), _) if learner.is_synced => (Some("in sync"), Some(learner.lag)),
        (Some(learner), _) => (Some("catching up"), Some(learner.lag)),
        (None, Mode::Looking) => (is_me.then_some("not serving"), None),
        (None, Mode::Leader) if is_me => (Some("in sync"), Some(0)),
        (None, Mode::Leader) => (Some("not connected"), None),
        (None, _) if is_me => (Some("in sync"), None),
        (None, _) => ((summary.source == Some(id)).then_some("connected"), None),
    };
    let addresses = server.addresses.iter().map(|one| endpoint(&one.host, one.quorum_port));
    let address = addresses.collect::<Vec<_>>().join(", ");
    json!({"id": id, "address": address, "role": role, "state": state, "lag": lag})
}
