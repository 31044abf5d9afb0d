//! Opening the store in the way that suits this member.

use zabra_config::Config;
use zabra_engine::store::{Chore, Done, Recovered, Store};
use zabra_proto::Zxid;

use crate::directories::{Directories, remove};
use crate::takeover::take_over;
use crate::{Files, ServeError, clock, settings};

/// ZooKeeper's way for an operator to say that empty directories have lost nothing.
const INITIALIZE: &str = "initialize";

pub fn recover(
    config: &Config,
    dirs: &Directories,
) -> Result<(Store<Files>, Recovered), ServeError> {
    take_over(config, dirs)?;
    let mut voters = config.ensemble.iter().flat_map(|ensemble| ensemble.membership.voters());
    let can_be_repaired = voters.any(|id| id != config.my_id);
    let open = if can_be_repaired { Store::open_even_if_damaged } else { Store::open };
    let (store, mut recovered) =
        open(Files, dirs.paths.clone(), settings::log(config), clock::random_number())?;
    let marker = config.data_dir.join(INITIALIZE);
    if recovered.damage.is_none() {
        tracing::info!("recovered up to {}", recovered.log.durable());
        if marker.exists() {
            recovered.promise.blank_until = Zxid::ZERO;
            if let Done::Failed(error) | Done::NoRoom { error, .. } =
                store.perform(Chore::Promise(recovered.promise))
            {
                return Err(error.into());
            }
        }
    }
    // Left behind, it would vouch for a later loss as well.
    if marker.exists() {
        remove(&config.data_dir, INITIALIZE)?;
    }
    Ok((store, recovered))
}
