//! The limits with which a server sheds load. `None` always means that a limit is off.

use std::time::Duration;

use crate::ConfigError;
use crate::keys::*;
use crate::settings::Settings;
use crate::units::{above_zero, millis};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    /// Requests in progress at which further ones wait.
    pub max_requests: Option<usize>,
    /// A request that has waited longer fails as throttled.
    pub max_wait: Option<Duration>,
    pub large_requests: Option<LargeRequests>,
    /// TLS handshakes in progress at which further connections are closed.
    pub max_handshakes: Option<usize>,
    pub connections: Option<ConnectionThrottle>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LargeRequests {
    /// A request with more bytes is large.
    pub threshold: usize,
    /// For all large requests in progress together.
    pub max_bytes: usize,
}

/// A bucket of tokens for new connections, with the BLUE algorithm's random drops in front of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ConnectionThrottle {
    pub tokens: u32,
    /// Each time that this passes, `fill_count` tokens are added.
    pub fill_time: Duration,
    pub fill_count: u32,
    /// The least time between changes to the chance of a drop. `None` means no random drops.
    pub freeze_time: Option<Duration>,
    pub drop_increase: f64,
    pub drop_decrease: f64,
    /// The share of the bucket that must be full for the chance of a drop to fall.
    pub decrease_ratio: f64,
    /// Without weights, each connection costs one token.
    pub weights: Option<SessionWeights>,
}

/// The tokens that a connection costs, by the session that it asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SessionWeights {
    pub global: u32,
    pub local: u32,
    pub renew: u32,
}

impl Load {
    pub(crate) fn read(s: &mut Settings) -> Result<Load, ConfigError> {
        let limit = |number| above_zero(number).map(|number| number as usize);
        let max_bytes = s.get(&LARGE_REQUEST_BYTES)? as usize;
        Ok(Load {
            max_requests: limit(s.get(&MAX_REQUESTS)?),
            max_wait: above_zero(s.get(&THROTTLED_WAIT)?).map(millis),
            large_requests: limit(s.get(&LARGE_REQUEST_THRESHOLD)?)
                .map(|threshold| LargeRequests { threshold, max_bytes }),
            max_handshakes: limit(s.get(&MAX_HANDSHAKES)?),
            connections: ConnectionThrottle::read(s)?,
        })
    }
}

impl ConnectionThrottle {
    fn read(s: &mut Settings) -> Result<Option<ConnectionThrottle>, ConfigError> {
        let tokens @ 1.. = s.get(&THROTTLE_TOKENS)? else { return Ok(None) };
        Ok(Some(ConnectionThrottle {
            tokens,
            fill_time: millis(s.get(&THROTTLE_FILL_TIME)?),
            fill_count: s.get(&THROTTLE_FILL_COUNT)?,
            freeze_time: u64::try_from(s.get(&THROTTLE_FREEZE_TIME)?).ok().map(millis),
            drop_increase: s.get(&THROTTLE_DROP_INCREASE)?,
            drop_decrease: s.get(&THROTTLE_DROP_DECREASE)?,
            decrease_ratio: s.get(&THROTTLE_DECREASE_RATIO)?,
            weights: s.get(&THROTTLE_WEIGHTS)?.then(|| SessionWeights::read(s)).transpose()?,
        }))
    }
}

impl SessionWeights {
    /// As in ZooKeeper, nothing costs less than a local session.
    fn read(s: &mut Settings) -> Result<SessionWeights, ConfigError> {
        let local = s.get(&LOCAL_SESSION_WEIGHT)?;
        Ok(SessionWeights {
            global: s.get(&GLOBAL_SESSION_WEIGHT)?.max(local),
            local,
            renew: s.get(&RENEW_SESSION_WEIGHT)?.max(local),
        })
    }
}
