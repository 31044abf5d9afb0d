//! The part of the report that is about Zabra's files.

use std::io;
use std::path::Path;

use zabra_engine::state::State;
use zabra_engine::store::{FileKind, Piece, Recovered, Segment, StoreError};
use zabra_engine::txn;
use zabra_proto::path;

use super::value::{number, word};
use super::{ONLY_A_PART, Report, dump};
use crate::offline::Source;

impl Report {
    pub(super) fn ours(&mut self, source: &Source) -> io::Result<()> {
        if source.lock().is_none() {
            eprintln!(
                "A server is running here, so what it changes meanwhile may look like damage."
            );
        }
        for (file, kind) in &source.files {
            self.file(source, file, *kind)?;
        }
        if source.is_whole {
            self.start(source.inspector.recover())?;
        } else if source.files.len() > 1 {
            eprintln!("{ONLY_A_PART}");
        }
        Ok(())
    }

    fn file(&mut self, source: &Source, file: &Path, kind: Option<FileKind>) -> io::Result<()> {
        let inspector = &source.inspector;
        let read = match kind {
            None => return self.about("unused", file, Vec::new()),
            Some(FileKind::Identity) => {
                inspector.identity(&file.with_file_name("")).map(|(salt, promise)| {
                    let salt = word(format_args!("{salt:#x}"));
                    let fields = vec![("salt", salt), ("epoch", number(promise.epoch))];
                    self.about("identity", file, fields)
                })
            }
            Some(FileKind::Snapshot(_)) => {
                inspector.snapshot(file).map(|state| self.snapshot(file, &state))
            }
            Some(FileKind::Segment(number)) => {
                inspector.segment(file, number).map(|segment| self.segment(file, &segment))
            }
        };
        read.unwrap_or_else(|error| self.damage(file, problem(error)))
    }

    fn snapshot(&mut self, file: &Path, state: &State) -> io::Result<()> {
        let (tree, totals) = (state.head(), state.committed_totals());
        let fields = vec![
            ("zxid", word(state.zxid())),
            ("nodes", number(totals.nodes)),
            ("sessions", number(tree.session_count() as u64)),
            ("digest", word(format_args!("{:#x}", totals.digest))),
        ];
        let mut written = self.about("snapshot", file, fields);
        if self.dumps_snapshots {
            tree.walk(path::ROOT, |path, node| {
                if written.is_ok() {
                    let fields = dump::node(path, node.meta, node.data(), Some(node.acl()));
                    written = self.line("node", fields);
                }
            });
            tree.sessions().try_for_each(|one| self.line("session", dump::session(one)))?;
        }
        written
    }

    fn segment(&mut self, file: &Path, segment: &Segment) -> io::Result<()> {
        let zxids = || segment.pieces.iter().filter_map(Piece::zxids);
        match zxids().next().zip(zxids().next_back()) {
            None => self.about("blank", file, Vec::new())?,
            Some(((after, _), (_, last))) => {
                let count = segment.pieces.iter().flat_map(transactions).count() as u64;
                let fields =
                    vec![("after", word(after)), ("last", word(last)), ("txns", number(count))];
                self.about("log", file, fields)?
            }
        }
        for (piece, position) in segment.pieces.iter().zip(1..) {
            if let Piece::Bad { bytes, zxids } = piece {
                let mut fields = vec![("from", number(bytes.start)), ("to", number(bytes.end))];
                if let &Some((after, last)) = zxids {
                    fields.extend([("after", word(after)), ("last", word(last))]);
                }
                let is_last = position == segment.pieces.len();
                self.about(if is_last { "torn" } else { "damage" }, file, fields)?;
            }
            if let Some(after) = self.dumps_after {
                let mut wanted = transactions(piece).filter(|txn| txn.header.zxid > after);
                wanted.try_for_each(|txn| self.line("txn", dump::transaction(&txn)))?;
            }
        }
        if segment.is_cut_short {
            self.damage(file, "it has been cut short".into())
        } else {
            Ok(())
        }
    }

    fn start(&mut self, recovered: Result<Recovered, StoreError>) -> io::Result<()> {
        let Recovered { state, log, promise, .. } = match recovered {
            Ok(recovered) => recovered,
            Err(error) => return self.refusal(error),
        };
        let fields = vec![
            ("last", word(log.durable())),
            ("committed", word(state.zxid())),
            ("epoch", number(promise.epoch)),
            ("blank", word(if log.durable() < promise.blank_until { "yes" } else { "no" })),
        ];
        self.line("starts", fields)
    }
}

fn transactions(piece: &Piece) -> impl Iterator<Item = txn::Txn<'_>> {
    let txns = if let Piece::Intact { batch, .. } = piece { &batch.txns[..] } else { &[] };
    txn::split(txns).flatten()
}

/// Without the file's name and the remedy, which would be on every line.
fn problem(error: StoreError) -> String {
    match error {
        StoreError::Io { source, .. } => source.to_string(),
        StoreError::BadSnapshot { source, .. } => source.to_string(),
        StoreError::BadIdentity { .. } => "bad checksum".into(),
        error => error.to_string(),
    }
}
