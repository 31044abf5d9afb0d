//! `zabra export`: writes a stopped member's state as a folder that ZooKeeper starts from.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use zabra_config::{self as config, Storage};
use zabra_engine::outcome::Outcomes;
use zabra_engine::state::State;
use zabra_engine::store::{Disk, Recovered, StoreError};
use zabra_net::{Files, make_directory};
use zabra_proto::Zxid;
use zabra_zookeeper::{Compression, FOLDER, FileKind, Format};

use crate::offline::{self, Failure, Source, exit_code, holds_files};

const NEXT_STEPS: &str = "\
Start ZooKeeper with this as the version-2 in its dataDir, and with no older version-2 in its
dataLogDir. For an ensemble: stop all members, export each, and give every member a copy of the
export with the highest zxid.";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: offline::Args,
    /// Where to make version-2, which must not exist yet
    #[arg(long, value_name = "DIR")]
    to: PathBuf,
}

pub fn run(args: Args) -> ExitCode {
    exit_code(export(args).map(|()| 0))
}

fn export(Args { source, to }: Args) -> Result<(), Failure> {
    let source = Source::find(source)?;
    let _locks = source.lock_whole()?;
    let folder = to.join(FOLDER);
    if holds_files(&folder) {
        let folder = folder.display();
        return Err(format!("{folder} is not empty: move it aside, or choose another").into());
    }
    let Recovered { mut state, tail, log, promise, .. } = source.inspector.recover()?;
    // The log learns of commits late, so its tail may hold acknowledged writes.
    for batch in &tail {
        state.apply(batch, &mut Outcomes::default())?;
    }
    let zxid = state.zxid();
    if zxid == Zxid::ZERO {
        return Err("this member has no history to export".into());
    }
    if log.durable() < promise.blank_until {
        eprintln!("This member had lost data, and may lack writes that the others have.");
    }

    let format = source.config.as_ref().map_or_else(Format::default, |it| format(&it.storage));
    // ZooKeeper would start from a folder with half of the files, so it is named last.
    let unfinished = folder.with_extension("tmp");
    let written = write(&state, promise.epoch, format, &unfinished);
    written.map_err(StoreError::io(&unfinished))?;
    Files.rename(&unfinished, &folder).map_err(StoreError::io(&folder))?;

    let (nodes, folder) = (state.head().descendants(b"/") + 1, folder.display());
    Ok(writeln!(io::stdout(), "Exported {nodes} nodes at zxid {zxid} to {folder}.\n{NEXT_STEPS}")?)
}

fn format(storage: &Storage) -> Format {
    let compression = match storage.compression {
        config::Compression::None => Compression::None,
        config::Compression::Gzip => Compression::Gzip,
        config::Compression::Snappy => Compression::Snappy,
    };
    Format {
        compression,
        omits_digest: !storage.tree_digest,
        omits_last_zxid: !storage.serialize_last_zxid,
    }
}

fn write(state: &State, promised: u32, format: Format, dir: &Path) -> io::Result<()> {
    if dir.exists() {
        fs::remove_dir_all(dir)?;
    }
    make_directory(dir)?;
    let zxid = state.zxid();
    let create = |kind: FileKind| File::create_new(dir.join(kind.name(format.compression)));
    let snapshot = create(FileKind::Snapshot(zxid))?;
    format.write(state.head(), zxid, &snapshot)?;
    snapshot.sync_all()?;
    let epochs = [
        (FileKind::CurrentEpoch, zxid.epoch()),
        (FileKind::AcceptedEpoch, zxid.epoch().max(promised)),
    ];
    for (kind, epoch) in epochs {
        let mut file = create(kind)?;
        write!(file, "{epoch}").and_then(|()| file.sync_all())?;
    }
    Files.flush(dir)
}
