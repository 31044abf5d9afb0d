//! What operators watch a server through: the admin server, Prometheus and the audit log.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use crate::keys::*;
use crate::settings::Settings;
use crate::units::millis;
use crate::{ConfigError, Security, unsupported};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Admin {
    /// Loopback unless the configuration says otherwise.
    pub address: SocketAddr,
    /// If nobody chose the port, finding it taken is only worth a warning.
    pub port_is_default: bool,
    /// Begins with a slash, and ends with one only if that is all of it.
    pub command_url: String,
    pub idle_timeout: Duration,
    /// HTTPS uses [`Tls::admin`](crate::Tls::admin).
    pub security: Security,
    pub need_client_auth: bool,
    pub snapshot_enabled: bool,
    pub restore_enabled: bool,
    /// The least time between two snapshots, or two restores.
    pub rate_interval: Duration,
    /// Whether the `ip` scheme believes the header `X-Forwarded-For`.
    pub trust_forwarded_for: bool,
}

impl Admin {
    pub(crate) fn read(s: &mut Settings) -> Result<Option<Admin>, ConfigError> {
        if !s.get(&ADMIN_ENABLED)? {
            return Ok(None);
        }
        Ok(Some(Admin {
            address: address(s, &ADMIN_ADDRESS, &ADMIN_PORT)?,
            port_is_default: s.text(ADMIN_PORT.name).is_none(),
            command_url: format!("/{}", s.get(&ADMIN_COMMAND_URL)?.trim_matches('/')),
            idle_timeout: millis(s.get(&ADMIN_IDLE_TIMEOUT)?),
            security: match (s.get(&ADMIN_FORCE_HTTPS)?, s.get(&ADMIN_PORT_UNIFICATION)?) {
                (true, _) => Security::Tls,
                (false, true) => Security::Either,
                (false, false) => Security::Plain,
            },
            need_client_auth: s.get(&ADMIN_NEED_CLIENT_AUTH)?,
            snapshot_enabled: s.get(&ADMIN_SNAPSHOT)?,
            restore_enabled: s.get(&ADMIN_RESTORE)?,
            rate_interval: millis(s.get(&ADMIN_RATE_INTERVAL)?),
            trust_forwarded_for: s.get(&FORWARDED_FOR)?,
        }))
    }
}

pub fn metrics_address(s: &mut Settings) -> Result<Option<SocketAddr>, ConfigError> {
    const PROMETHEUS: &str = "org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider";
    match s.optional(&METRICS_PROVIDER)? {
        Some(class) if class == PROMETHEUS => address(s, &METRICS_HOST, &METRICS_PORT).map(Some),
        Some(class) if !class.starts_with("org.apache.zookeeper.metrics.impl.") => {
            let advice = format!("has no effect: Zabra loads no Java classes. Use {PROMETHEUS}");
            s.warn(METRICS_PROVIDER.name, &advice);
            Ok(None)
        }
        _ => Ok(None),
    }
}

pub fn audit_file(s: &mut Settings) -> Result<Option<PathBuf>, ConfigError> {
    let file = s.get(&LOG_DIR)?.join(s.get(&AUDIT_FILE)?);
    if !s.get(&AUDIT)? {
        return Ok(None);
    }
    unsupported::refuse(s, unsupported::WITH_AUDIT, str::to_owned)?;
    Ok(Some(file))
}

fn address(
    s: &mut Settings,
    host_key: &Key<String>,
    port_key: &Key<u16>,
) -> Result<SocketAddr, ConfigError> {
    let (host, port) = (s.get(host_key)?, s.get(port_key)?);
    s.resolve(host_key.name, &host, port)
}
