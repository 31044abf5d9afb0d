//! From the configuration to the settings of each part.

use std::time::Duration;

use zabra_config::{Config, DigestAlgorithm};
use zabra_engine::auth::{Authority, Hash, Schemes};
use zabra_engine::front;
use zabra_engine::state::{Rules, SweepRules};
use zabra_engine::store::{BLOCK, DEFAULT_SEGMENT_SIZE, LogSettings};
use zabra_engine::txn::Lane;
use zabra_zab::{Slices, SnapshotRules};

/// A segment is read whole, and each costs a few flushes to prepare.
const SEGMENT_SIZES: std::ops::RangeInclusive<u64> = 256 << 10..=256 << 20;
/// At a gigabit a second, this fills a link with 100 ms of delay.
const WINDOW: usize = 16 << 20;
/// A shorter outage is an election, which clients sit out.
const READ_ONLY_AFTER: Duration = Duration::from_secs(2);
/// A slice takes about this long.
const SLICES: Slices = Slices { nodes: 2048, interval: Duration::from_millis(1) };

pub fn log(config: &Config) -> LogSettings {
    let size = config.segment_size.unwrap_or(DEFAULT_SEGMENT_SIZE);
    let size = size.min(config.storage.log_size_limit.unwrap_or(size));
    let size = size.clamp(*SEGMENT_SIZES.start(), *SEGMENT_SIZES.end());
    let enabled = config.ensemble.as_ref().is_none_or(|ensemble| {
        ensemble.membership.votes(config.my_id) || ensemble.observer_keeps_log
    });
    LogSettings { segment_size: size.next_multiple_of(BLOCK as u64), enabled }
}

/// For all the cores: their clones share a lobby.
pub fn front(config: &Config, lanes: Lane, takes_logins: bool) -> front::Settings {
    let (load, large) = (config.load, config.load.large_requests);
    let outstanding = config.outstanding_limit.min(load.max_requests.unwrap_or(usize::MAX));
    let local = front::LocalRules { member: config.my_id, upgrades: config.local_sessions_upgrade };
    front::Settings {
        max_frame: config.max_frame,
        outstanding_limit: outstanding.div_ceil(lanes.into()),
        limits: front::Limits {
            buffers: config.buffers_limit / usize::from(lanes),
            watches: config.watches_limit,
        },
        min_session_timeout: config.min_session_timeout,
        max_session_timeout: config.max_session_timeout,
        handshake_timeout: config.handshake_timeout,
        report_interval: front::report_interval(config.min_session_timeout),
        skip_acl: config.skip_acl,
        authority: authority(config),
        takes_logins,
        local_sessions: config.local_sessions.then_some(local),
        read_only_after: config.read_only_mode.then_some(READ_ONLY_AFTER.max(config.tick)),
        lobby: front::Lobby::new(throttle(config)),
        max_throttled_wait: load.max_wait,
        large_threshold: large.map_or(usize::MAX, |large| large.threshold),
        max_large_bytes: large.map_or(0, |large| large.max_bytes / usize::from(lanes)),
        audit: config.audit_file.is_some(),
    }
}

fn throttle(config: &Config) -> Option<front::ThrottleRules> {
    let throttle = config.load.connections?;
    let weights = throttle.weights.map_or([1; 3], |of| [of.global, of.local, of.renew]);
    let [global_weight, local_weight, renew_weight] = weights.map(u64::from);
    Some(front::ThrottleRules {
        tokens: throttle.tokens.into(),
        fill_time: throttle.fill_time,
        fill_count: throttle.fill_count.into(),
        freeze_time: throttle.freeze_time,
        drop_increase: throttle.drop_increase,
        drop_decrease: throttle.drop_decrease,
        decrease_ratio: throttle.decrease_ratio,
        global_weight,
        local_weight,
        renew_weight,
    })
}

fn schemes(Config { auth, .. }: &Config) -> Schemes {
    Schemes { digest: auth.digest.is_some(), sasl: auth.sasl, x509: auth.x509 }
}

pub fn authority(config: &Config) -> Authority {
    Authority {
        schemes: schemes(config),
        hash: match config.auth.digest {
            None | Some(DigestAlgorithm::Sha1) => Hash::Sha1,
            Some(DigestAlgorithm::Sha256) => Hash::Sha256,
            Some(DigestAlgorithm::Sha384) => Hash::Sha384,
            Some(DigestAlgorithm::Sha512) => Hash::Sha512,
            Some(DigestAlgorithm::Sha3_256) => Hash::Sha3_256,
        },
        super_digest: config.super_digest.clone(),
        super_subject: config.auth.x509_super_user.clone(),
        super_sasl_users: config.sasl.super_users.clone(),
        any_sasl_user: config.sasl.reader.clone(),
        ensemble_names: config.auth.ensemble_names.clone(),
        enforced_schemes: config.enforced_schemes.clone(),
        keeps_failed_logins: config.sasl.allow_failed_clients,
    }
}

pub fn replica(config: &Config, lanes: Lane) -> zabra_zab::Settings {
    let alone = zabra_zab::Settings {
        id: config.my_id,
        membership: None,
        reconfig: config.reconfig,
        observer_masters: false,
        creates_data: config.storage.create_database,
        lanes,
        tick: config.tick,
        init_limit: Duration::ZERO,
        sync_limit: Duration::ZERO,
        leader_timeout: Duration::ZERO,
        report_interval: front::report_interval(config.min_session_timeout),
        leader_serves: true,
        rules: Rules {
            skip_acl: config.skip_acl,
            enforce_quota: config.enforce_quota,
            allow_ttl: config.extended_types,
            schemes: schemes(config),
        },
        sweeps: SweepRules {
            interval: config.container_check_interval,
            max_per_minute: config.container_max_per_minute,
            max_never_used: config.container_max_never_used,
        },
        snapshots: SnapshotRules {
            after_txns: config.snap_count,
            after_bytes: config.snap_size_limit,
            retain: config.snap_retain_count,
            purge_interval: config.purge_interval,
        },
        slices: SLICES,
        window: WINDOW,
        first_counter: config.first_counter,
    };
    let Some(ensemble) = &config.ensemble else { return alone };
    zabra_zab::Settings {
        membership: Some(ensemble.membership.clone()),
        observer_masters: ensemble.links.observer_master_port.is_some(),
        init_limit: ensemble.init_limit,
        sync_limit: ensemble.sync_limit,
        leader_timeout: ensemble.leader_timeout,
        leader_serves: ensemble.leader_serves,
        ..alone
    }
}
