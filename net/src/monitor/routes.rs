//! What each path gives, on the admin server's port and on Prometheus's.

use std::io::Read;

use zabra_config::Admin;
use zabra_monitor::authorise::Caller;
use zabra_monitor::http::{Method, Request, Response, StatusCode, line};
use zabra_monitor::{Survey, commands, metrics, page};

use super::admin::Call;
use super::{Monitor, lock};
use crate::clock;

const STUCK: &str = "A thread of the server does not answer.";

impl Monitor {
    pub(super) fn on_admin_port(
        &self,
        admin: &Admin,
        caller: &Caller,
        request: &Request,
        body: &mut dyn Read,
    ) -> Response {
        let path = request.uri().path();
        let command = path.strip_prefix(admin.command_url.trim_end_matches('/'));
        let command =
            command.and_then(|rest| rest.strip_prefix('/').or(rest.is_empty().then_some("")));
        match (path, command) {
            _ if ![Method::GET, Method::HEAD, Method::POST].contains(request.method()) => {
                line(StatusCode::METHOD_NOT_ALLOWED, "Use GET or POST.")
            }
            ("/", _) => page::html(&admin.command_url, u128::from_be_bytes(clock::random())),
            ("/status.json", _) => {
                self.with_survey(|survey| page::status(survey, &mut lock(&self.recent)))
            }
            ("/metrics" | "/livez" | "/readyz", _) | (_, None) => self.on_either_port(request),
            (_, Some("")) => commands::links(&admin.command_url),
            (_, Some(name)) => self.run_command(name, Call { admin, caller, request }, body),
        }
    }

    pub(super) fn on_either_port(&self, request: &Request) -> Response {
        let verdict = |trouble: Option<&str>| match trouble {
            None => line(StatusCode::OK, "ok"),
            Some(trouble) => line(StatusCode::SERVICE_UNAVAILABLE, trouble),
        };
        match request.uri().path() {
            "/metrics" | "/metrics/" => self.with_survey(metrics::scrape),
            "/livez" => verdict(self.figures().is_none().then_some(STUCK)),
            "/readyz" => verdict(self.figures().map_or(Some(STUCK), |figures| figures.trouble())),
            _ => line(StatusCode::NOT_FOUND, "Nothing is here. Try /metrics, /livez or /readyz."),
        }
    }

    fn with_survey(&self, respond: impl FnOnce(&Survey) -> Response) -> Response {
        let survey = self.figures().and_then(|figures| self.survey(figures));
        survey.as_ref().map_or_else(|| line(StatusCode::SERVICE_UNAVAILABLE, STUCK), respond)
    }
}
