//! The checked configuration, and how it is put together from the keys.

use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use zabra_membership::{Limits, Server};
use zabra_tuning::CoreRequest;

use crate::ensemble::{read_membership, reconfig_limits};
use crate::environment::{self, Environment, Flag, Variables};
use crate::keys::*;
use crate::settings::{self, Settings};
use crate::units::{above_zero, kibibytes, millis};
use crate::{
    Admin, Auth, ClientPort, ConfigError, Ensemble, Load, Origin, Sasl, Storage, Tls, Whitelist,
    admin, auth, leftovers, ports, unsupported,
};

/// Every client of this server has the same address, so a limit per address would only surprise.
const WITHOUT_FILE: &str = "
    clientPortAddress=127.0.0.1
    clientPort=2181
    dataDir=./zabra-data
    maxClientCnxns=0
    4lw.commands.whitelist=*
";

/// Everything that a server needs to know to start.
#[derive(Clone)]
pub struct Config {
    /// One or two: `clientPort`, then `secureClientPort`.
    pub client_ports: Vec<ClientPort>,
    /// That of the first of `client_ports`.
    pub client_address: SocketAddr,
    pub listen_backlog: Option<i32>,
    pub client_tcp_keepalive: bool,
    /// For each client address. 0 means no limit.
    pub max_client_connections: usize,
    /// For all addresses together. 0 means no limit.
    pub max_connections: usize,
    /// The bytes that all clients' unfinished requests and unsent replies may take.
    pub buffers_limit: usize,
    /// The bytes that the watches of one connection thread may take.
    pub watches_limit: usize,
    pub handshake_timeout: Duration,
    /// The longest request, in bytes.
    pub max_frame: usize,
    pub load: Load,
    /// As configured: not divided among the members.
    pub outstanding_limit: usize,
    pub four_letter_words: Whitelist,

    pub tick: Duration,
    pub min_session_timeout: Duration,
    pub max_session_timeout: Duration,
    /// Never when standalone.
    pub local_sessions: bool,
    pub local_sessions_upgrade: bool,
    pub read_only_mode: bool,

    pub data_dir: PathBuf,
    pub data_log_dir: PathBuf,
    pub snap_count: Option<u64>,
    /// In bytes.
    pub snap_size_limit: Option<u64>,
    /// In bytes.
    pub segment_size: Option<u64>,
    /// At least 3.
    pub snap_retain_count: usize,
    /// Zero means after every snapshot, and `None` never.
    pub purge_interval: Option<Duration>,
    pub storage: Storage,

    pub enforce_quota: bool,
    pub extended_types: bool,
    pub container_check_interval: Duration,
    pub container_max_per_minute: u32,
    pub container_max_never_used: Option<Duration>,

    pub skip_acl: bool,
    pub super_digest: Option<String>,
    /// A client must have an identity in one of these schemes, if there are any.
    pub enforced_schemes: Vec<String>,
    pub auth: Auth,
    pub sasl: Sasl,
    pub tls: Tls,

    /// `None` if the admin server is switched off.
    pub admin: Option<Admin>,
    /// Where to serve Prometheus, if that provider is chosen.
    pub metrics_address: Option<SocketAddr>,
    /// `None` if auditing is off.
    pub audit_file: Option<PathBuf>,

    pub cores: CoreRequest,
    /// How long a busy thread looks for its next work before it sleeps.
    pub poll_time: Duration,
    /// 1 when standalone.
    pub my_id: u32,
    /// `None` when standalone.
    pub ensemble: Option<Ensemble>,
    /// What a reconfiguration may ask for. `None` if there are to be none.
    pub reconfig: Option<Limits>,

    /// Added to each write to the log, to stand for a slower disk.
    pub flush_delay: Duration,
    /// Where each epoch's zxid counter starts.
    pub first_counter: u32,

    pub origin: Origin,
    /// The keys that have no effect: those for the JVM, for a feature that is off, or unknown.
    pub ignored_keys: Vec<String>,
    /// Settings that are allowed, but are unlikely to do what their author meant.
    pub warnings: Vec<String>,
}

impl Config {
    /// Reads a `zoo.cfg`, the `-D` flags in the environment and, for a member of an ensemble, its
    /// `myid` file.
    pub fn load(file: &Path) -> Result<Config, ConfigError> {
        Config::load_or_built_in(Some(file))
    }

    /// The same. No file means a standalone server on 127.0.0.1:2181, with data in `./zabra-data`.
    pub fn load_or_built_in(file: Option<&Path>) -> Result<Config, ConfigError> {
        Config::load_with(file, &environment::of_this_process)
    }

    /// `dataDir` and `dataLogDir`, even of a file that is otherwise not fit to start from.
    pub fn directories(file: &Path) -> Result<[PathBuf; 2], ConfigError> {
        directories(&mut Settings::parse(file, &settings::read(file)?)?)
    }

    pub(crate) fn load_with(
        file: Option<&Path>,
        variables: Variables,
    ) -> Result<Config, ConfigError> {
        let text = file.map(settings::read).transpose()?;
        let bytes = text.as_deref().unwrap_or(WITHOUT_FILE.as_bytes());
        let mut settings = Settings::parse(file.unwrap_or(Path::new("built-in")), bytes)?;
        let Environment { flags, foreign } = Environment::for_server(variables);
        let (idle, flags): (Vec<Flag>, _) =
            flags.into_iter().partition(|flag| matches(FILE_ONLY, &flag.key));
        settings.add(flags);
        let mut config = Config::read(settings, text.as_deref())?;
        config.ignored_keys.extend(foreign);
        // The Java client has two keys that look like server lines.
        for Flag { variable, key, .. } in idle.iter().filter(|f| !f.key.starts_with("server.")) {
            let advice = "has no effect as a flag, as in ZooKeeper: put it in zoo.cfg";
            config.warnings.push(format!("{variable}: {key} {advice}."));
        }
        Ok(config)
    }

    fn read(mut settings: Settings, text: Option<&[u8]>) -> Result<Config, ConfigError> {
        let s = &mut settings;
        unsupported::refuse(s, unsupported::ALWAYS, str::to_owned)?;
        let [data_dir, data_log_dir] = directories(s)?;
        let tick = millis(s.get(&TICK)?);
        let (min_session_timeout, max_session_timeout) = session_timeouts(s, tick)?;
        let membership = read_membership(s)?;
        let ensemble = Ensemble::read(s, &membership, tick)?;
        let me = ensemble.as_ref().map(|ensemble| ensemble.identify(s, &data_dir)).transpose()?;
        let client_ports = ports::read(s, me.or(membership.servers().first()))?;
        let admin = Admin::read(s)?;
        let tls = Tls::read(s, &client_ports, ensemble.is_some(), admin.as_ref())?;
        Ok(Config {
            client_address: client_ports[0].address,
            client_ports,
            listen_backlog: s.optional(&LISTEN_BACKLOG)?.filter(|&length| length > 0),
            client_tcp_keepalive: s.get(&CLIENT_TCP_KEEPALIVE)?,
            max_client_connections: s.get(&MAX_CLIENT_CONNECTIONS)?.max(0) as usize,
            max_connections: s.get(&MAX_CONNECTIONS)?.max(0) as usize,
            buffers_limit: (s.get(&BUFFERS_LIMIT)? as usize) << 20,
            watches_limit: (s.get(&WATCHES_LIMIT)? as usize) << 20,
            handshake_timeout: millis(s.get(&HANDSHAKE_TIMEOUT)?),
            max_frame: s.get(&MAX_FRAME)? as usize,
            load: Load::read(s)?,
            outstanding_limit: s.get(&OUTSTANDING_LIMIT)? as usize,
            four_letter_words: Whitelist::new(&s.get(&FOUR_LETTER_WORDS)?),

            tick,
            min_session_timeout,
            max_session_timeout,
            local_sessions: ensemble.is_some() && s.get(&LOCAL_SESSIONS)?,
            local_sessions_upgrade: s.get(&LOCAL_SESSIONS_UPGRADING)?,
            read_only_mode: s.get(&READ_ONLY_MODE)?,

            data_dir,
            data_log_dir,
            snap_count: s.optional(&SNAP_COUNT)?.map(u64::from),
            snap_size_limit: s.optional(&SNAP_SIZE_LIMIT)?.and_then(above_zero).map(kibibytes),
            segment_size: s.optional(&SEGMENT_SIZE)?.map(u64::from).map(kibibytes),
            snap_retain_count: s.get(&SNAP_RETAIN_COUNT)?.max(3) as usize,
            purge_interval: match s.optional(&PURGE_INTERVAL)? {
                None => Some(Duration::ZERO),
                Some(hours) => above_zero(hours.into()).map(Duration::from_hours),
            },
            storage: Storage::read(s)?,

            enforce_quota: s.get(&ENFORCE_QUOTA)?,
            extended_types: extended_types(s, membership.servers())?,
            container_check_interval: millis(s.get(&CONTAINER_CHECK_INTERVAL)?),
            container_max_per_minute: s.get(&CONTAINER_MAX_PER_MINUTE)?,
            container_max_never_used: above_zero(s.get(&CONTAINER_MAX_NEVER_USED)?).map(millis),

            skip_acl: s.yes_or_no(&SKIP_ACL)?,
            super_digest: s.optional(&SUPER_DIGEST)?,
            enforced_schemes: auth::enforced_schemes(s)?,
            auth: Auth::read(s, tls.clients.is_some())?,
            sasl: Sasl::read(s)?,
            tls,

            admin,
            metrics_address: admin::metrics_address(s)?,
            audit_file: admin::audit_file(s)?,

            cores: CoreRequest {
                pipeline: s.optional(&PIPELINE_CORE)?,
                connections: s.optional(&CONNECTION_CORES)?.unwrap_or_default(),
                background: s.optional(&BACKGROUND_CORE)?,
            },
            poll_time: Duration::from_micros(s.get(&POLL_TIME)?.into()),
            my_id: me.map_or(1, |me| me.id),
            ensemble,
            reconfig: reconfig_limits(s)?,

            flush_delay: Duration::from_micros(s.optional(&FLUSH_DELAY)?.unwrap_or(0).into()),
            first_counter: s.optional(&ZXIDS_PER_EPOCH)?.map_or(0, |count| u32::MAX - count),

            origin: Origin::new(s, text),
            ignored_keys: leftovers::sort_out(s),
            warnings: settings.warnings,
        })
    }
}

fn directories(s: &mut Settings) -> Result<[PathBuf; 2], ConfigError> {
    let data_dir = s.get(&DATA_DIR)?;
    Ok([data_dir.clone(), s.optional(&DATA_LOG_DIR)?.unwrap_or(data_dir)])
}

fn session_timeouts(s: &mut Settings, tick: Duration) -> Result<(Duration, Duration), ConfigError> {
    // The handshake has 31 bits for a timeout.
    let ticks = |count: u32| (tick * count).min(millis(i32::MAX as u32));
    let configured_min = s.get(&MIN_SESSION_TIMEOUT)?;
    let min = configured_min.map_or(ticks(2), millis);
    let max = s.get(&MAX_SESSION_TIMEOUT)?.map_or(ticks(20), millis);
    if min <= max {
        return Ok((min, max));
    }
    let key = if configured_min.is_some() { MIN_SESSION_TIMEOUT } else { MAX_SESSION_TIMEOUT };
    let (min, max) = (min.as_millis(), max.as_millis());
    let remedy = format!(
        "minSessionTimeout ({min} ms) must not exceed maxSessionTimeout ({max} ms); unless set, \
         they are 2 and 20 times tickTime"
    );
    Err(s.invalid(key.name, remedy))
}

fn extended_types(s: &mut Settings, members: &[Server]) -> Result<bool, ConfigError> {
    let enabled = s.get(&EXTENDED_TYPES)?;
    // An owner whose top byte is 0xff marks a TTL node, so no session id may begin that way.
    match members.iter().find(|member| enabled && member.id as u8 == 0xff) {
        Some(member) => {
            Err(s.invalid(&member.key(), "with extendedTypesEnabled, use an id from 0 to 254"))
        }
        None => Ok(enabled),
    }
}

/// Only the masked settings, so that no secret can reach a log this way.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Config").field(&self.origin.properties).finish()
    }
}
