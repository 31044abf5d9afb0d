//! Converting ZooKeeper's data at the first start beside it, and making sure at each later start
//! that ZooKeeper has not written there since. `docs/migrating.md` has the operator's view.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::time::Instant;

use zabra_config::Config;
use zabra_engine::store::{Disk, Filling, Promise, Store, StoreError};
use zabra_proto::Zxid;
use zabra_zookeeper::{Converted, FOLDER, Folders, Options};

use crate::directories::{Directories, names, remove};
use crate::{Files, ServeError, clock, settings};

/// In Zabra's folder for as long as what is there may be half made.
const UNFINISHED: &str = "converting";
/// What that file holds if the data had never been converted. A receipt beside it is then its own.
const FIRST_TIME: &str = "first\n";
/// Holds where ZooKeeper's history ended when it was converted. It lies beside Zabra's folder, so
/// that it outlasts the loss of that.
const RECEIPT: &str = "zabra.takeover";

pub fn options(config: &Config) -> Options {
    Options {
        trust_empty: config.storage.trust_empty_snapshot,
        has_old_ttls: config.extended_types && config.storage.emulate_353_ttl,
        ignores_digest: !config.storage.tree_digest,
    }
}

pub fn take_over(config: &Config, dirs: &Directories) -> Result<(), ServeError> {
    let [data_dir, log_dir] = &dirs.paths;
    let is_interrupted = data_dir.join(UNFINISHED).exists();
    if is_interrupted {
        tracing::info!("dropping a conversion that was interrupted");
        for name in names(data_dir)?.iter().filter(|name| *name != UNFINISHED) {
            remove(data_dir, name)?;
        }
    }
    let theirs = Folders::list([&config.data_dir, &config.data_log_dir].map(|it| it.join(FOLDER)))?;
    if theirs.has_data() {
        let end = theirs.end()?;
        let was_converted = read(&config.data_dir, RECEIPT)? == receipt(end)
            && read(data_dir, UNFINISHED)? != FIRST_TIME;
        if is_interrupted || (names(data_dir)?.is_empty() && names(log_dir)?.is_empty()) {
            convert(config, dirs, &theirs, end, was_converted)?;
        } else if !was_converted && end > Zxid::ZERO {
            let theirs = theirs.dirs[0].clone();
            return Err(ServeError::TwoHistories { theirs, end, ours: data_dir.clone() });
        }
    }
    if data_dir.join(UNFINISHED).exists() {
        remove(data_dir, UNFINISHED)?;
    }
    Ok(())
}

fn convert(
    config: &Config,
    dirs: &Directories,
    theirs: &Folders,
    end: Zxid,
    is_repeat: bool,
) -> Result<(), ServeError> {
    let began = Instant::now();
    tracing::info!("converting ZooKeeper's data, which is left as it is");
    let Converted { state, epoch, is_verified } = theirs.convert(options(config))?;
    let (zxid, nodes) = (state.zxid(), state.committed_totals().nodes);
    if zxid == Zxid::ZERO {
        tracing::info!("ZooKeeper had no transactions, so there is nothing to convert");
        // A log file with nothing in it would otherwise pass for a second history.
        return Ok(write(&config.data_dir, RECEIPT, &receipt(end))?);
    }
    if is_repeat {
        tracing::warn!(
            "this data was converted before, and lacks whatever Zabra has written since. In an \
             ensemble, this member counts as one that has lost its data."
        );
    }
    let sessions = state.head().session_count();
    tracing::info!("writing {nodes} nodes and {sessions} sessions");
    write(&dirs.paths[0], UNFINISHED, if is_repeat { "" } else { FIRST_TIME })?;
    let promise = Promise { epoch, blank_until: if is_repeat { Zxid::NONE } else { Zxid::ZERO } };
    let filling =
        Filling { state, promise, salt: clock::random_number(), hash_key: clock::random() };
    Store::fill(Files, dirs.paths.clone(), settings::log(config), filling)?;
    write(&config.data_dir, RECEIPT, &receipt(end))?;

    let digest = if is_verified { "matches ZooKeeper's" } else { "could not be compared" };
    let seconds = began.elapsed().as_secs_f32();
    tracing::info!("converted up to {zxid} in {seconds:.2} s; the tree's digest {digest}");
    Ok(())
}

fn receipt(end: Zxid) -> String {
    format!("{end}\n")
}

/// Empty if there is none.
fn read(dir: &Path, name: &str) -> Result<String, StoreError> {
    let file = dir.join(name);
    match fs::read(&file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        text => Ok(String::from_utf8_lossy(&text.map_err(StoreError::io(&file))?).into_owned()),
    }
}

fn write(dir: &Path, name: &str, text: &str) -> Result<(), StoreError> {
    let file = dir.join(name);
    let written = Files.write_from(&file, 0).and_then(|mut out| out.write_all(text.as_bytes()));
    let flushed = written.and_then(|()| Files.flush(&file)).and_then(|()| Files.flush(dir));
    flushed.map_err(StoreError::io(&file))
}
