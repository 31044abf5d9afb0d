use std::io;
use std::path::{Path, PathBuf};

use zabra_proto::Zxid;

const REMEDY: &str = "Nothing was converted. If other members have the data, move the version-2 \
                      folders aside, and this one will copy theirs; otherwise restore a backup.";

/// What is wrong with one file, or with the tree that it leads to.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("it is too large for the memory that is free")]
    TooLarge,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it does not begin like a ZooKeeper {0}")]
    WrongKind(&'static str),
    #[error("it does not decompress: {0}")]
    Compressed(io::Error),
    #[error("it is cut short, or does not decode, at byte {0}")]
    Malformed(usize),
    #[error("the checksum at byte {0} does not match what comes before it")]
    BadSeal(usize),
    #[error(
        "the record at byte {0} is bad, and this is no torn write. To give up all from there on, \
         cut the file to that length"
    )]
    BadRecord(u64),
    #[error("it does not hold an epoch")]
    BadEpoch,
    #[error("the ACL of {0:?} is in neither the snapshot nor the log")]
    MissingAcl(String),
    #[error(
        "{0:?} is missing from the tree, or cannot be in it. If it is a TTL node of ZooKeeper \
         3.5.3, set extendedTypesEnabled and emulate353TTLNodes"
    )]
    Misplaced(String),
    #[error(
        "the tree at {0} does not have the digest that ZooKeeper recorded. To take it as it is, \
         set digest.enabled=false"
    )]
    Digest(Zxid),
    #[error("the log lacks the transactions between {after} and {next}")]
    Gap { after: Zxid, next: Zxid },
}

/// Why ZooKeeper's folders do not give a whole state.
#[derive(Debug, thiserror::Error)]
pub enum TakeoverError {
    #[error("{}: {source}", file.display())]
    Io { file: PathBuf, source: io::Error },
    #[error("{}: {problem}. {REMEDY}", file.display())]
    Bad { file: PathBuf, problem: Problem },
    #[error(
        "{} has no snapshot, although there are logs. Check that dataDir is right and mounted. \
         ZooKeeper 3.4 leaves such data when it has had few writes: then set \
         snapshot.trust.empty=true.",
        .0.display()
    )]
    NoSnapshot(PathBuf),
}

impl TakeoverError {
    pub(crate) fn about<P: Into<Problem>>(file: &Path) -> impl FnOnce(P) -> TakeoverError {
        move |problem| match problem.into() {
            Problem::Io(source) => TakeoverError::Io { file: file.into(), source },
            problem => TakeoverError::Bad { file: file.into(), problem },
        }
    }
}
