//! Opening the admin server's port and Prometheus's.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use zabra_config::{Admin, Config, Security};
use zabra_engine::Time;
use zabra_tls::Endpoint;

use super::Monitor;
use super::web::Site;
use crate::{ServeError, clock, listen};

const METRICS_IDLE_TIMEOUT: Duration = Duration::from_secs(120);

/// Opened before the data is loaded, so that a bad setting stops the start at once.
pub struct Ports {
    admin: Option<Site>,
    metrics: Option<Site>,
    pub(super) opened_at: Time,
}

impl Ports {
    pub fn open(config: &Config) -> Result<Ports, ServeError> {
        let admin = config.admin.as_ref().map(|admin| open_admin(admin, config)).transpose()?;
        let metrics = config.metrics_address.map(open_metrics).transpose()?;
        Ok(Ports { admin: admin.flatten(), metrics, opened_at: clock::now() })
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

fn open_metrics(address: SocketAddr) -> Result<Site, ServeError> {
    Ok(Site {
        name: "metrics",
        listener: bind(address, "metricsProvider.httpPort")?,
        security: Security::Plain,
        tls: None,
        idle_timeout: METRICS_IDLE_TIMEOUT,
    })
}

/// `None` if the port is taken, and nobody had chosen it.
fn open_admin(admin: &Admin, config: &Config) -> Result<Option<Site>, ServeError> {
    let Admin { address, security, idle_timeout, .. } = *admin;
    let tls = config.tls.admin.as_ref().map(Endpoint::server).transpose()?;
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
