//! The fields of the commands that are about the ensemble.

use serde_json::json;
use zabra_zab::{Address, MemberId, Seat, Server};

use super::{Fields, Refusal, object};
use crate::Figures;
use crate::http::StatusCode;
use crate::text::endpoint;

type Port = fn(&Address) -> u16;
const QUORUM: Port = |address| address.quorum_port;
const ELECTION: Port = |address| address.election_port;

fn endpoints(addresses: &[Address], port: Port) -> Vec<String> {
    addresses.iter().map(|address| endpoint(&address.host, port(address))).collect()
}

fn own_client_address(figures: &Figures) -> String {
    figures.about.config.client_address.to_string()
}

pub fn leader(figures: &Figures) -> Result<Fields, Refusal> {
    let leader = figures.summary.leader.filter(|_| !figures.is_standalone());
    let leader = leader.ok_or(Refusal::quiet("server is not initialized"))?;
    let hosts: Vec<_> = figures.addresses(leader).iter().map(|one| one.host.as_str()).collect();
    Ok(json!({
        "is_leader": figures.leads_others(),
        "leader_id": leader,
        "leader_ip": hosts.join("|"),
    }))
}

pub fn voting_view(figures: &Figures) -> Fields {
    let view = |server: &Server| {
        let client = match &server.client {
            Some((host, port)) => endpoint(host, *port),
            None if server.id == figures.about.config.my_id => own_client_address(figures),
            None => String::new(),
        };
        let view = json!({
            "server_addresses": endpoints(&server.addresses, QUORUM),
            "election_addresses": endpoints(&server.addresses, ELECTION),
            "client_address": client,
            "learner_type": "participant",
        });
        (server.id, view)
    };
    let servers = figures.summary.roster.committed.servers().iter();
    let voters = servers.filter(|server| !server.observer && !figures.is_standalone());
    json!({"current_config": object(voters.map(view))})
}

pub fn observers(figures: &Figures) -> Fields {
    let learners = figures.summary.learners.iter();
    let observers = learners.filter(|one| one.is_synced && one.seat == Seat::Observer).map(|one| {
        let address = endpoints(figures.addresses(one.id), QUORUM).into_iter().next();
        json!({
            "remote_socket_address": format!("/{}", address.unwrap_or_default()),
            "sid": one.id,
            "queued_packets": one.lag,
            "last_zxid": one.acked.0,
        })
    });
    let observers: Vec<_> = observers.collect();
    json!({"synced_observers": observers.len(), "observers": observers})
}

pub fn zabstate(figures: &Figures) -> Fields {
    if figures.is_standalone() {
        return json!({"voting": false, "zabstate": ""});
    }
    let (me, zxid) = (figures.about.config.my_id, figures.summary.committed);
    json!({
        "myid": me,
        "is_leader": figures.leads_others(),
        "quorum_address": address_set(figures.addresses(me), QUORUM),
        "election_address": address_set(figures.addresses(me), ELECTION),
        "client_address": own_client_address(figures),
        "voting": figures.summary.roster.committed.votes(me),
        "last_zxid": zxid.to_string(),
        "zab_epoch": zxid.epoch(),
        "zab_counter": zxid.counter(),
        "zabstate": figures.phase(),
    })
}

/// A member can reach all of its own addresses.
fn address_set(addresses: &[Address], port: Port) -> Fields {
    let (all, ports) = (endpoints(addresses, port), addresses.iter().map(port));
    let wildcards: Fields = ports.clone().map(|port| endpoint("0.0.0.0", port)).collect();
    json!({
        "empty": all.is_empty(),
        "all_addresses": all,
        "wildcard_addresses": wildcards,
        "all_ports": ports.collect::<Fields>(),
        "all_host_strings": addresses.iter().map(|one| one.host.as_str()).collect::<Fields>(),
        "reachable_address": all.first(),
        "all_reachable_addresses": all,
        "all_reachable_addresses_or_all": all,
        "reachable_or_one": all.first(),
        "one": all.first(),
    })
}

/// The member that `named` names, unless it is plain that it cannot lead.
pub fn successor(figures: &Figures, named: Option<&str>) -> Result<MemberId, Refusal> {
    let bad = |reason: String| Refusal::new(StatusCode::BAD_REQUEST, reason);
    let conflict = |reason: String| Refusal::new(StatusCode::CONFLICT, reason);
    let id = named.and_then(|id| id.parse().ok());
    let id =
        id.ok_or(bad("name the next leader by the N of its server.N line: ?member=N".into()))?;
    let summary = &figures.summary;
    let follows = summary.learners.iter().any(|one| one.id == id);
    if figures.is_standalone() {
        Err(conflict("this server is standalone".into()))
    } else if !summary.roster.latest().votes(id) {
        Err(bad(format!("member {id} is no voter")))
    } else if figures.leads_others() && summary.leader != Some(id) && !follows {
        Err(conflict(format!("member {id} does not follow this leader")))
    } else {
        Ok(id)
    }
}
