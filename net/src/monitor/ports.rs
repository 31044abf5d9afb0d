//! The admin server's port and Prometheus's, and what each path on them gives.

use std::io::{self, Read};
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use zabra_config::{Admin, ClientAuth, Config, Security, TlsSettings};
use zabra_engine::Time;
use zabra_monitor::authorise::Caller;
use zabra_monitor::http::{Method, Request, Response, StatusCode, line};
use zabra_monitor::{Survey, commands, metrics, page};
use zabra_tls::Endpoint;

use super::admin::Call;
use super::web::Site;
use super::{Monitor, lock};
use crate::{ServeError, clock, listen};

const METRICS_IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const STUCK: &str = "A thread of the server does not answer.";

/// Opened before the data is loaded, so that a bad setting stops the start at once.
pub struct Ports {
    admin: Option<Site>,
    metrics: Option<Site>,
    pub(super) opened_at: Time,
}

impl Ports {
    pub fn open(config: &Config) -> Result<Ports, ServeError> {
        let admin = config.admin.as_ref().map(|admin| open_admin(admin, config)).transpose()?;
        let metrics = config.metrics_address.map(|address| {
            let listener = bind(address, "metricsProvider.httpPort")?;
            let (security, idle_timeout) = (Security::Plain, METRICS_IDLE_TIMEOUT);
            Ok::<_, ServeError>(Site {
                name: "metrics",
                listener,
                security,
                tls: None,
                idle_timeout,
            })
        });
        Ok(Ports { admin: admin.flatten(), metrics: metrics.transpose()?, opened_at: clock::now() })
    }

    pub(super) fn serve(self, monitor: &Arc<Monitor>) -> io::Result<()> {
        if let Some((site, admin)) = self.admin.zip(monitor.about.config.admin.clone()) {
            let scheme = if site.security == Security::Tls { "https" } else { "http" };
            tracing::info!(
                "status and admin commands at {scheme}://{}/",
                site.listener.local_addr()?
            );
            let monitor = monitor.clone();
            site.start(Arc::new(move |caller, request, body| {
                monitor.on_admin_port(&admin, caller, request, body)
            }))?;
        }
        if let Some(site) = self.metrics {
            tracing::info!("metrics at http://{}/metrics", site.listener.local_addr()?);
            let monitor = monitor.clone();
            site.start(Arc::new(move |_, request, _| monitor.on_either_port(request)))?;
        }
        Ok(())
    }
}

fn bind(address: SocketAddr, key: &'static str) -> Result<TcpListener, ServeError> {
    listen::bind(address, None).map_err(|source| ServeError::ListenForHttp { address, key, source })
}

fn open_admin(admin: &Admin, config: &Config) -> Result<Option<Site>, ServeError> {
    let Admin { address, security, idle_timeout, .. } = *admin;
    let stores = config.tls.quorum.clone().filter(|_| security != Security::Plain);
    let tls = stores.map(|stores| {
        let client_auth = if admin.need_client_auth { ClientAuth::Need } else { ClientAuth::None };
        // Callers are people and scripts, whose certificates name no host.
        Endpoint::server(&TlsSettings { client_auth, verify_client_host: false, ..stores })
    });
    let tls = tls.transpose()?;
    if admin.need_client_auth && security != Security::Tls {
        tracing::warn!("admin.needClientAuth does not bind plain HTTP: set admin.forceHttps=true");
    }
    // No patience with the default port: several servers on one host all ask for it.
    let listener = match admin.port_is_default.then(|| TcpListener::bind(address)) {
        None => bind(address, "admin.serverPort")?,
        Some(Ok(listener)) => listener,
        Some(Err(error)) => {
            tracing::warn!(
                "going on without the admin server: cannot listen on {address}: {error}. Choose \
                 another admin.serverPort, or set admin.enableServer=false."
            );
            return Ok(None);
        }
    };
    Ok(Some(Site { name: "admin", listener, security, tls, idle_timeout }))
}

impl Monitor {
    fn on_admin_port(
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

    fn on_either_port(&self, request: &Request) -> Response {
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
