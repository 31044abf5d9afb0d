//! `zabra inspect`: lists, verifies and dumps a member's files, and changes none.

mod dump;
mod value;
mod zabra;
mod zookeeper;

use std::io::{self, BufWriter, StdoutLock, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitCode;

use zabra_proto::Zxid;

use self::value::{Fields, Line, bytes};
use self::zookeeper::Theirs;
use crate::offline::{self, Failure, Source, exit_code};

const DAMAGED: u8 = 1;
/// What `zabra serve` exits with in the same case.
const REFUSED: u8 = 3;
const ONLY_A_PART: &str =
    "This is one of a member's two folders. Name its zoo.cfg to check them together.";

#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 all is intact, 1 a file is damaged, 2 nothing could be \
                        inspected, 3 a server would refuse to start")]
pub struct Args {
    #[command(flatten)]
    source: offline::Args,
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

fn inspect(Args { source, dump, after, json }: Args) -> Result<u8, Failure> {
    let found = Found::at(source)?;
    let mut report = Report {
        out: BufWriter::new(io::stdout().lock()),
        is_json: json,
        dumps_snapshots: dump,
        dumps_after: after.or(dump.then_some(Zxid::ZERO)),
        has_damage: false,
        is_refused: false,
    };
    match found {
        Found::Ours(source) => report.ours(&source)?,
        Found::Theirs(theirs) => report.theirs(&theirs)?,
    }
    report.out.flush()?;
    Ok(match report {
        Report { is_refused: true, .. } => REFUSED,
        Report { has_damage: true, .. } => DAMAGED,
        _ => 0,
    })
}

enum Found {
    Ours(Box<Source>),
    Theirs(Theirs),
}

impl Found {
    /// Zabra's files, or ZooKeeper's where there are no others.
    fn at(args: offline::Args) -> Result<Found, Failure> {
        if let Some(theirs) = Theirs::single_file(&args.path) {
            return Ok(Found::Theirs(theirs));
        }
        match Source::find(args.clone()) {
            Ok(source) => Ok(Found::Ours(source.into())),
            Err(failure) => Theirs::find(args)?.map(Found::Theirs).ok_or(failure),
        }
    }
}

struct Report {
    out: BufWriter<StdoutLock<'static>>,
    is_json: bool,
    dumps_snapshots: bool,
    dumps_after: Option<Zxid>,
    has_damage: bool,
    is_refused: bool,
}

impl Report {
    fn line(&mut self, kind: &'static str, fields: Fields) -> io::Result<()> {
        self.has_damage |= kind == "damage";
        writeln!(self.out, "{}", Line { kind, fields, is_json: self.is_json })
    }

    fn about(&mut self, kind: &'static str, file: &Path, mut fields: Fields) -> io::Result<()> {
        fields.insert(0, ("file", bytes(file.as_os_str().as_bytes())));
        self.line(kind, fields)
    }

    fn damage(&mut self, file: &Path, problem: String) -> io::Result<()> {
        self.about("damage", file, vec![("problem", bytes(problem))])
    }

    fn refusal(&mut self, reason: impl ToString) -> io::Result<()> {
        self.is_refused = true;
        self.line("refused", vec![("reason", bytes(reason.to_string()))])
    }
}
