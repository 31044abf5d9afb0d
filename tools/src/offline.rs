//! What `inspect`, `salvage` and `export` share: finding a member's files from what an operator
//! names, and the way in which they fail.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use zabra_config::{Config, FOLDER};
use zabra_engine::store::{Disk, FileKind, Inspector, Promise, StoreError};
use zabra_net::Files;

const FAILED: u8 = 2;

pub type Failure = Box<dyn std::error::Error>;

pub fn exit_code(result: Result<u8, Failure>) -> ExitCode {
    ExitCode::from(result.unwrap_or_else(|failure| {
        // A reader such as `head` has seen enough.
        if failure.downcast_ref().map(io::Error::kind) != Some(io::ErrorKind::BrokenPipe) {
            eprintln!("{failure}");
        }
        FAILED
    }))
}

#[derive(Clone, clap::Args)]
#[group(skip)]
pub struct Args {
    /// A zoo.cfg, a dataDir, the zabra or version-2 folder in one, or a single file
    pub path: PathBuf,
    /// The dataLogDir, if PATH is a dataDir without the log
    #[arg(long, value_name = "DIR")]
    pub log_dir: Option<PathBuf>,
}

impl Args {
    /// The folders called `name` for snapshots and for the log, and the zoo.cfg if one was named.
    pub fn folders(&self, name: &str) -> Result<([PathBuf; 2], Option<Config>), Failure> {
        let Args { path, log_dir } = self;
        if path.is_dir() {
            let dirs = [path, log_dir.as_ref().unwrap_or(path)].map(|dir| {
                Some(dir.join(name)).filter(|folder| folder.is_dir()).unwrap_or_else(|| dir.into())
            });
            return Ok((dirs, None));
        }
        let config = Config::load(path).map_err(|error| {
            format!("{} is no file of Zabra's, nor a zoo.cfg: {error}", path.display())
        })?;
        Ok(([&config.data_dir, &config.data_log_dir].map(|dir| dir.join(name)), Some(config)))
    }
}

/// Zabra's files.
pub struct Source {
    pub config: Option<Config>,
    /// For snapshots, and for the log. They may be the same.
    pub dirs: [PathBuf; 2],
    pub inspector: Inspector<Files>,
    /// Each with its kind, if it can be read.
    pub files: Vec<(PathBuf, Option<FileKind>)>,
    /// Whether these are all of a member's files, and not one file or one of its two folders.
    pub is_whole: bool,
}

impl Source {
    pub fn find(args: Args) -> Result<Source, Failure> {
        let path = args.path.clone();
        let is_dir = path.metadata().map_err(StoreError::io(&path))?.is_dir();
        if let Some(kind) = kind_of_any(&path).filter(|_| !is_dir) {
            let dirs = [(); 2].map(|()| path.with_file_name("."));
            // A file that was set aside has another salt than the identity beside it, so none is
            // looked for there.
            let beside =
                if kind_of(&path).is_some() { dirs.clone() } else { [path.clone(), path.clone()] };
            let (inspector, files) = (Inspector::new(Files, beside), vec![(path, Some(kind))]);
            return Ok(Source { config: None, dirs, inspector, files, is_whole: false });
        }
        let are_both_named = !is_dir || args.log_dir.is_some();
        let (dirs, config) = args.folders(FOLDER)?;
        let mut paths = list(&dirs[0])?;
        if dirs[0] != dirs[1] {
            paths.extend(list(&dirs[1])?);
        }
        let files: Vec<_> = paths.into_iter().map(|file| (file.clone(), kind_of(&file))).collect();
        let kinds = || files.iter().filter_map(|(_, kind)| *kind);
        if kinds().next().is_none() {
            return Err(format!("{} holds no data of Zabra's", dirs[0].display()).into());
        }
        let inspector = Inspector::new(Files, dirs.clone());
        let has_log = kinds().any(|kind| matches!(kind, FileKind::Segment(_)));
        let has_data = kinds().any(|kind| matches!(kind, FileKind::Snapshot(_)))
            || inspector.identity(&dirs[0]).map_or(true, |(_, promise)| promise != Promise::BLANK);
        let is_whole = are_both_named || (has_log && has_data);
        Ok(Source { config, dirs, inspector, files, is_whole })
    }

    /// As [`Source::lock`], for a command that needs all the files of a stopped member.
    pub fn lock_whole(&self) -> Result<Vec<File>, Failure> {
        if !self.is_whole {
            return Err("this is only a part of a member's files: name its zoo.cfg".into());
        }
        Ok(self.lock().ok_or("a server is running on these files: stop it first")?)
    }

    /// Keeps servers out for as long as the result lives. `None` if one is running here.
    pub fn lock(&self) -> Option<Vec<File>> {
        let dirs: Vec<File> = self.dirs.iter().flat_map(File::open).collect();
        let is_held = |dir: &File| matches!(dir.try_lock_shared(), Err(TryLockError::WouldBlock));
        (!dirs.iter().any(is_held)).then_some(dirs)
    }
}

pub fn holds_files(dir: &Path) -> bool {
    Files.list(dir).is_ok_and(|names| !names.is_empty())
}

/// A folder that is gone has no files, which is for recovery to judge.
fn list(dir: &Path) -> Result<Vec<PathBuf>, StoreError> {
    let mut names = match Files.list(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        names => names.map_err(StoreError::io(dir))?,
    };
    names.sort_by_cached_key(|name| (FileKind::of(name), name.clone()));
    Ok(names.iter().map(|name| dir.join(name)).collect())
}

fn kind_of(file: &Path) -> Option<FileKind> {
    FileKind::of(file.file_name()?.to_str()?)
}

/// Also knows a segment or a snapshot whose name has been given a prefix.
fn kind_of_any(file: &Path) -> Option<FileKind> {
    let name = file.file_name()?.to_str()?;
    let mut endings = name.match_indices('-').filter_map(|(at, _)| FileKind::of(&name[at + 1..]));
    kind_of(file).or_else(|| endings.find(|&kind| kind != FileKind::Identity))
}
