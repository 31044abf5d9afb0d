//! Carrying out the admin server's commands.

use std::io::Read;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use zabra_config::Admin;
use zabra_engine::front::Front;
use zabra_monitor::authorise::{Caller, Guard};
use zabra_monitor::commands::{self, Fields, Refusal, ensemble, object, server};
use zabra_monitor::http::{Method, Request, Response, StatusCode, parameter};
use zabra_monitor::{Figures, NOT_SERVING, metrics};
use zabra_proto::path;
use zabra_zab::{Input, Mode};

use super::{Monitor, TOO_MANY_LISTINGS};
use crate::settings;

const LISTINGS: [&str; 4] = ["dump", "watch_summary", "watches", "watches_by_path"];
const HAND_OVER_ATTEMPTS: usize = 10;
const HAND_OVER_INTERVAL: Duration = Duration::from_secs(1);

/// A request, and who made it.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub admin: &'a Admin,
    pub caller: &'a Caller,
    pub request: &'a Request,
}

/// For what is `None` because the member has no leader, or a thread does not answer.
fn if_serving<T>(found: Option<T>) -> Result<T, Refusal> {
    found.ok_or_else(|| Refusal::quiet(NOT_SERVING))
}

impl Monitor {
    pub(super) fn run_command(&self, name: &str, call: Call, body: &mut dyn Read) -> Response {
        let Some(command) = commands::find(name) else {
            return commands::answer(name, Err(Refusal::quiet(format!("Unknown command: {name}"))));
        };
        let answer = |fields| commands::answer(command, Ok(fields));
        let outcome = match command {
            "snapshot" => self.authorise(call, Method::GET).and_then(|_| self.snapshot(call)),
            "restore" => self
                .authorise(call, Method::POST)
                .and_then(|_| self.restore(call, body))
                .map(answer),
            "hand_over" => self.hand_over(call).map(answer),
            _ if LISTINGS.contains(&command) => {
                let busy = || Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, TOO_MANY_LISTINGS));
                self.in_turn(|| self.fields(command, call.request).map(answer)).unwrap_or_else(busy)
            }
            _ => self.fields(command, call.request).map(answer),
        };
        outcome.unwrap_or_else(|refusal| commands::answer(command, Err(refusal)))
    }

    fn authorise(&self, call: Call, method: Method) -> Result<Figures<'_>, Refusal> {
        let Call { admin, caller, request } = call;
        if request.method() != method {
            return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, format!("Use {method}")));
        }
        // A script must not take this for a backup, so the status is not ZooKeeper's 200.
        let unavailable = || Refusal::new(StatusCode::SERVICE_UNAVAILABLE, NOT_SERVING);
        let (figures, tree) = self.serving().zip(self.tree()).ok_or_else(unavailable)?;
        let (config, root) = (&self.about.config, tree.view().node(path::ROOT));
        let guard = Guard {
            authority: settings::authority(config),
            skip_acl: config.skip_acl,
            trusts_forwarded_for: admin.trust_forwarded_for,
            local_name: admin.address.ip().is_loopback().then(|| self.about.host.clone()),
        };
        guard.check(caller, request, root.ok_or_else(unavailable)?.acl()).map(|()| figures)
    }

    fn fields(&self, command: &str, request: &Request) -> Result<Fields, Refusal> {
        Ok(match command {
            "environment" => object(self.environment()),
            "system_properties" => {
                server::system_properties(&self.about.config, self.environment())
            }
            "get_trace_mask" => object([("tracemask", self.trace_mask.load(Relaxed))]),
            "set_trace_mask" => self.set_trace_mask(request)?,
            "zabstate" => ensemble::zabstate(&if_serving(self.figures())?),
            "leader" => ensemble::leader(&if_serving(self.serving())?)?,
            _ => if_serving(self.fields_if_serving(command))?,
        })
    }

    fn set_trace_mask(&self, request: &Request) -> Result<Fields, Refusal> {
        let usage = "setTraceMask requires long traceMask argument";
        let given = parameter(request, "traceMask").ok_or(Refusal::quiet(usage))?;
        let mask = given.parse().map_err(|_| Refusal::quiet(format!("{usage}, got {given}")))?;
        self.trace_mask.store(mask, Relaxed);
        Ok(object([("tracemask", mask)]))
    }

    fn fields_if_serving(&self, command: &str) -> Option<Fields> {
        let (figures, origin) = (self.serving()?, &self.about.config.origin);
        let reset = |reset| self.visit_cores(reset).map(|()| Fields::Null);
        Some(match command {
            "configuration" => server::configuration(&figures),
            "connection_stat_reset" => reset(Front::reset_connection_stats)?,
            "connections" => server::connections(&figures),
            "dirs" => {
                object(["datadir_size", "logdir_size"].into_iter().zip(self.directory_sizes()))
            }
            "dump" => server::dump(&self.sessions()?),
            "hash" => server::hash(&self.digests()?),
            "initial_configuration" => object([(command, origin.text.as_str())]),
            "is_read_only" => object([("read_only", figures.report.is_read_only)]),
            "last_snapshot" => server::last_snapshot(&figures),
            "monitor" => object(metrics::pairs(&self.survey(figures)?)),
            "observers" => ensemble::observers(&figures),
            // Of observers, nothing is counted that could be reset.
            "observer_connection_stat_reset" | "ruok" => Fields::Null,
            "server_stats" => server::server_stats(&figures, self.directory_sizes()),
            "stat_reset" => reset(Front::reset_server_stats)?,
            "stats" => server::stats(&figures, self.directory_sizes()),
            "voting_view" => ensemble::voting_view(&figures),
            "watch_summary" => server::watch_summary(&self.watches()?),
            "watches" => server::watches(&self.watches()?),
            "watches_by_path" => server::watches_by_path(&self.watches()?),
            _ => return None,
        })
    }

    /// Answers once this member serves under the new leader.
    fn hand_over(&self, call: Call) -> Result<Fields, Refusal> {
        let figures = self.authorise(call, Method::POST)?;
        let next = ensemble::successor(&figures, parameter(call.request, "member").as_deref())?;
        tracing::info!("{} asks that member {next} lead", call.caller.address);
        // It may still be catching up, or lose the election.
        let leader = (0..HAND_OVER_ATTEMPTS).find_map(|_| {
            self.tell_replica(Input::HandOver(next));
            self.poll(HAND_OVER_INTERVAL, |summary| {
                summary.leader.filter(|&leader| leader == next && summary.mode != Mode::Looking)
            })
        });
        let reason = format!("member {next} has not taken over: it may be down or catching up");
        let leader = leader.ok_or(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, reason))?;
        Ok(object([("leader_id", leader)]))
    }
}
