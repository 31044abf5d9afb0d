//! The part of the report that is about ZooKeeper's files.

use std::path::Path;
use std::{fs, io};

use zabra_net::takeover_options;
use zabra_proto::Zxid;
use zabra_zookeeper::{
    Converted, Ending, FOLDER, FileKind, Folders, Log, Options, Problem, Snapshot, decompress,
};

use super::value::{number, word};
use super::{ONLY_A_PART, Report, dump};
use crate::offline::{self, Failure};

/// ZooKeeper's files.
pub struct Theirs {
    folders: Folders,
    options: Options,
    is_whole: bool,
}

impl Theirs {
    pub fn single_file(file: &Path) -> Option<Theirs> {
        let kind = FileKind::of(file).filter(|_| file.is_file())?;
        let folders = Folders { dirs: Default::default(), files: vec![(kind, file.into())] };
        Some(Theirs { folders, options: Options::default(), is_whole: false })
    }

    pub fn find(args: offline::Args) -> Result<Option<Theirs>, Failure> {
        let Ok((dirs, config)) = args.folders(FOLDER) else { return Ok(None) };
        let folders = Folders::list(dirs)?;
        let has_snapshot = folders.snapshots().next().is_some();
        let has_log = folders.logs().next().is_some();
        let is_whole = config.is_some() || args.log_dir.is_some() || (has_snapshot && has_log);
        let options = config.as_ref().map(takeover_options).unwrap_or_default();
        Ok(folders.has_data().then_some(Theirs { folders, options, is_whole }))
    }
}

impl Report {
    pub(super) fn theirs(
        &mut self,
        Theirs { folders, options, is_whole }: &Theirs,
    ) -> io::Result<()> {
        for (kind, file) in &folders.files {
            self.zookeeper_file(file, *kind)?;
        }
        if *is_whole {
            self.conversion(folders, *options)?;
        } else if folders.files.len() > 1 {
            eprintln!("{ONLY_A_PART}");
        }
        Ok(())
    }

    fn zookeeper_file(&mut self, file: &Path, kind: FileKind) -> io::Result<()> {
        let read = match kind {
            FileKind::AcceptedEpoch | FileKind::CurrentEpoch => Folders::read_epoch(file)
                .map(|epoch| self.about("epoch", file, vec![("epoch", number(epoch))])),
            FileKind::Snapshot(zxid) => self.zookeeper_snapshot(file, zxid),
            FileKind::Log(_) => self.zookeeper_log(file),
        };
        read.unwrap_or_else(|problem| self.damage(file, problem.to_string()))
    }

    /// The outer result is about the file, and the inner one about the output.
    fn zookeeper_snapshot(&mut self, file: &Path, zxid: Zxid) -> Result<io::Result<()>, Problem> {
        let content = decompress(fs::read(file)?)?;
        let Snapshot { image, fuzzy_until, .. } = Snapshot::read(&content)?;
        let mut fields = vec![
            ("zxid", word(zxid)),
            ("nodes", number(image.nodes().len() as u64)),
            ("sessions", number(image.sessions().len() as u64)),
        ];
        fields.extend(fuzzy_until.filter(|&end| end > zxid).map(|end| ("fuzzyUntil", word(end))));
        Ok(self.about("snapshot", file, fields).and_then(|()| {
            if self.dumps_snapshots {
                for (path, meta, body) in image.counted_nodes() {
                    self.line("node", dump::node(path, meta, body.data.flatten(), body.acl))?;
                }
                image.sessions().try_for_each(|one| self.line("session", dump::session(one)))?;
            }
            Ok(())
        }))
    }

    fn zookeeper_log(&mut self, file: &Path) -> Result<io::Result<()>, Problem> {
        let (mut log, mut zxids, mut count) = (Log::open(file)?, None, 0u64);
        while let Some(txn) = log.next_txn()? {
            let first = zxids.map_or(txn.zxid, |(first, _)| first);
            zxids = Some((first, txn.zxid));
            count += 1;
        }
        let ending = log.ending()?;
        let mut written = match zxids {
            None => self.about("blank", file, Vec::new()),
            Some((first, last)) => {
                let fields =
                    vec![("first", word(first)), ("last", word(last)), ("txns", number(count))];
                self.about("log", file, fields)
            }
        };
        if let Some(after) = self.dumps_after {
            let mut log = Log::open(file)?;
            while let Some(txn) = log.next_txn()?.filter(|_| written.is_ok()) {
                if txn.zxid > after {
                    written = self.line("txn", dump::zookeeper_transaction(&txn));
                }
            }
        }
        Ok(written.and_then(|()| match ending {
            Ending::Clean => Ok(()),
            Ending::Torn(at) => self.about("torn", file, vec![("from", number(at))]),
            Ending::Damaged(at) => self.about("damage", file, vec![("from", number(at))]),
        }))
    }

    fn conversion(&mut self, folders: &Folders, options: Options) -> io::Result<()> {
        let Converted { state, epoch, is_verified } = match folders.convert(options) {
            Ok(converted) => converted,
            Err(error) => return self.refusal(error),
        };
        let fields = vec![
            ("last", word(state.zxid())),
            ("epoch", number(epoch)),
            ("nodes", number(state.committed_totals().nodes)),
            ("sessions", number(state.head().session_count() as u64)),
            ("digest", word(if is_verified { "matches" } else { "absent" })),
        ];
        self.line("converts", fields)
    }
}
