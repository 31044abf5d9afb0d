//! `zabra salvage`: copies the intact prefix of a damaged member's history to new directories.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use zabra_config::FOLDER;
use zabra_engine::store::{Disk, Inspector, Loss, Salvage, StoreError};
use zabra_net::{Files, make_directory, random};
use zabra_proto::Zxid;

use crate::offline::{self, Failure, Source, exit_code, holds_files};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: offline::Args,
    /// The new dataDir. Without it, nothing is written
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
    /// The new dataLogDir, if it is to be another
    #[arg(long, value_name = "DIR", requires = "to")]
    log_to: Option<PathBuf>,
}

pub fn run(args: Args) -> ExitCode {
    exit_code(salvage(args).map(|()| 0))
}

fn salvage(Args { source, to, log_to }: Args) -> Result<(), Failure> {
    let source = Source::find(source)?;
    let _locks = source.lock_whole()?;
    let salvage = source.inspector.salvage()?;
    let mut out = io::stdout();
    match source.inspector.recover() {
        Ok(_) => writeln!(out, "A server would start from these files as they are.")?,
        Err(_) => writeln!(out, "A server would refuse these files; `zabra inspect` says why.")?,
    }
    describe(&salvage, &mut out)?;
    if salvage.kept() == Zxid::ZERO {
        return Err("nothing can be kept: restore a backup, or salvage another member".into());
    }
    let Some(data_dir) = to else {
        return Ok(writeln!(out, "Nothing was written. To go ahead, add --to DIR.")?);
    };
    let log_dir = log_to.unwrap_or_else(|| data_dir.clone());
    write(salvage, [&data_dir, &log_dir].map(|dir| dir.join(FOLDER)))?;
    let (myid, copy) = (source.dirs[0].with_file_name("myid"), data_dir.join("myid"));
    if myid.exists() && !copy.exists() {
        let copied = fs::copy(myid, &copy).and_then(|_| Files.flush(&copy));
        copied.and_then(|()| Files.flush(&data_dir)).map_err(StoreError::io(&copy))?;
    }
    writeln!(out, "Written and verified. The old files are untouched. Now set, in zoo.cfg:")?;
    writeln!(out, "dataDir={}", data_dir.canonicalize()?.display())?;
    Ok(writeln!(out, "dataLogDir={}", log_dir.canonicalize()?.display())?)
}

fn describe(salvage: &Salvage, out: &mut impl Write) -> io::Result<()> {
    let kept = salvage.kept();
    let base = salvage.snapshot.map_or(String::new(), |name| format!("{name} and "));
    writeln!(out, "Keeps the history up to {kept}, from {base}the log.")?;
    if let Some(Loss { last, .. }) = salvage.losses.last() {
        writeln!(out, "Gives up all after {kept}, up to and including {last}:")?;
    } else if !salvage.is_end_lost {
        writeln!(out, "Gives up nothing.")?;
    }
    for Loss { after, last, readable } in &salvage.losses {
        let state =
            readable.map_or("unreadable".into(), |n| format!("readable, transactions: {n}"));
        writeln!(out, "  after {after} up to {last}: {state}")?;
    }
    if salvage.is_end_lost {
        writeln!(out, "The end of the log is gone, so later writes may be lost without a trace.")?;
    }
    if salvage.losses.iter().any(|loss| loss.readable.is_some()) {
        writeln!(
            out,
            "`zabra inspect --after {kept}` prints the readable ones from the old files."
        )?;
    }
    writeln!(out, "New zxids will have an epoch above {}.", salvage.epoch)
}

fn write(salvage: Salvage, dirs: [PathBuf; 2]) -> Result<(), Failure> {
    if let Some(dir) = dirs.iter().find(|dir| holds_files(dir)) {
        return Err(format!("{} is not empty: choose a new directory", dir.display()).into());
    }
    for dir in &dirs {
        make_directory(dir).map_err(StoreError::io(dir))?;
    }
    let kept = salvage.kept();
    salvage.write(Files, dirs.clone(), u64::from_ne_bytes(random()), random())?;
    match Inspector::new(Files, dirs).recover()?.log.durable() {
        last if last == kept => Ok(()),
        last => {
            Err(format!("the new files end at {last}, and not at {kept}: do not use them").into())
        }
    }
}
