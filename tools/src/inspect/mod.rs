//! `zabra inspect`: lists, verifies and dumps a member's files, and changes none.

mod dump;
pub mod source;
mod value;
mod zookeeper;

use std::io::{self, BufWriter, StdoutLock, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitCode;

use zabra_engine::state::State;
use zabra_engine::store::{FileKind, Piece, Recovered, Segment, StoreError};
use zabra_engine::txn;
use zabra_proto::{Zxid, path};

use self::source::{Found, Source, Theirs};
use self::value::{Fields, Line, bytes, number, word};

const DAMAGED: u8 = 1;
const FAILED: u8 = 2;
/// What `zabra serve` exits with in the same case.
const REFUSED: u8 = 3;
const ONLY_A_PART: &str =
    "This is one of a member's two folders. Name its zoo.cfg to check them together.";

pub type Failure = Box<dyn std::error::Error>;

#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 all is intact, 1 a file is damaged, 2 nothing could be \
                        inspected, 3 a server would refuse to start")]
pub struct Args {
    #[command(flatten)]
    source: source::Args,
    /// Also print every transaction, node and session
    #[arg(long)]
    dump: bool,
    /// Also print the transactions after this zxid
    #[arg(long, value_name = "ZXID", value_parser = parse_zxid, conflicts_with = "dump")]
    after: Option<Zxid>,
    /// Print a JSON object on each line
    #[arg(long)]
    json: bool,
}

fn parse_zxid(text: &str) -> Result<Zxid, &'static str> {
    let number = text.strip_prefix("0x").and_then(|hex| u64::from_str_radix(hex, 16).ok());
    number.map(Zxid).ok_or("a zxid is hexadecimal, as in 0x10000002a")
}

pub fn run(args: Args) -> ExitCode {
    exit_code(inspect(args))
}

pub fn exit_code(result: Result<u8, Failure>) -> ExitCode {
    ExitCode::from(result.unwrap_or_else(|failure| {
        // A reader such as `head` has seen enough.
        if failure.downcast_ref().map(io::Error::kind) != Some(io::ErrorKind::BrokenPipe) {
            eprintln!("{failure}");
        }
        FAILED
    }))
}

fn inspect(Args { source, dump, after, json }: Args) -> Result<u8, Failure> {
    let found = Found::at(source)?;
    let mut report = Report {
        out: BufWriter::new(io::stdout().lock()),
        is_json: json,
        dumps_snapshots: dump,
        dumps_after: after.or(dump.then_some(Zxid::ZERO)),
        has_damage: false,
    };
    let is_refused = match found {
        Found::Ours(source) => report.ours(&source)?,
        Found::Theirs(theirs) => report.theirs(&theirs)?,
    };
    report.out.flush()?;
    Ok(if is_refused { REFUSED } else { DAMAGED * u8::from(report.has_damage) })
}

struct Report {
    out: BufWriter<StdoutLock<'static>>,
    is_json: bool,
    dumps_snapshots: bool,
    dumps_after: Option<Zxid>,
    has_damage: bool,
}

impl Report {
    /// Returns whether a server would refuse to start.
    fn ours(&mut self, source: &Source) -> io::Result<bool> {
        if source.lock().is_none() {
            eprintln!(
                "A server is running here, so what it changes meanwhile may look like damage."
            );
        }
        for (file, kind) in &source.files {
            self.file(source, file, *kind)?;
        }
        if !source.is_whole && source.files.len() > 1 {
            eprintln!("{ONLY_A_PART}");
        }
        Ok(source.is_whole && !self.start(source.inspector.recover())?)
    }

    /// Returns whether a server would refuse to convert them.
    fn theirs(&mut self, Theirs { folders, options, is_whole }: &Theirs) -> io::Result<bool> {
        for (kind, file) in &folders.files {
            self.zookeeper_file(file, *kind)?;
        }
        if !is_whole && folders.files.len() > 1 {
            eprintln!("{ONLY_A_PART}");
        }
        Ok(*is_whole && !self.conversion(folders, *options)?)
    }

    fn line(&mut self, kind: &'static str, fields: Fields) -> io::Result<()> {
        self.has_damage |= kind == "damage";
        writeln!(self.out, "{}", Line { kind, fields, is_json: self.is_json })
    }

    fn about(&mut self, kind: &'static str, file: &Path, mut fields: Fields) -> io::Result<()> {
        fields.insert(0, ("file", bytes(file.as_os_str().as_bytes())));
        self.line(kind, fields)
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

    fn damage(&mut self, file: &Path, problem: String) -> io::Result<()> {
        self.about("damage", file, vec![("problem", bytes(problem))])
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

    /// Returns whether a server would start.
    fn start(&mut self, recovered: Result<Recovered, StoreError>) -> io::Result<bool> {
        match recovered {
            Ok(Recovered { state, log, promise, .. }) => {
                let fields = vec![
                    ("last", word(log.durable())),
                    ("committed", word(state.zxid())),
                    ("epoch", number(promise.epoch)),
                    ("blank", word(if log.durable() < promise.blank_until { "yes" } else { "no" })),
                ];
                self.line("starts", fields).map(|()| true)
            }
            Err(error) => {
                self.line("refused", vec![("reason", bytes(error.to_string()))]).map(|()| false)
            }
        }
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
