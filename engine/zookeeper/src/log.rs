//! Reading one log file.
//!
//! ```text
//! "ZKLG" 2 dbid
//! (Adler-32 of the payload, length, payload, 0x42)...
//! zeros, which were written ahead
//! ```

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use zabra_proto::jute::Reader;

use crate::{Problem, Txn};

pub(crate) const MAGIC: &[u8] = b"ZKLG";
const HEADER_SIZE: u64 = 16;
const PREFIX_SIZE: u64 = 12;
pub(crate) const END_OF_RECORD: u8 = 0x42;
const READ_AT_ONCE: usize = 256 << 10;

/// What follows a file's last intact record, and at which byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Clean,
    /// The start of a record, as a crash leaves it. It was never acknowledged.
    Torn(u64),
    Damaged(u64),
}

pub struct Log {
    file: BufReader<File>,
    offset: u64,
    record: Vec<u8>,
    /// As far as it is known without reading on.
    ending: Ending,
}

impl Log {
    pub fn open(file: &Path) -> Result<Log, Problem> {
        let file = BufReader::with_capacity(READ_AT_ONCE, File::open(file)?);
        let mut log = Log { file, offset: HEADER_SIZE, record: Vec::new(), ending: Ending::Clean };
        log.read(HEADER_SIZE)?;
        // A crash may leave a new file with less than a header.
        match log.record.iter().zip(MAGIC).all(|(found, expected)| found == expected) {
            true => Ok(log),
            false => Err(Problem::WrongKind("log")),
        }
    }

    /// False if the file has fewer bytes. Memory grows only with those that it has.
    fn read(&mut self, count: u64) -> io::Result<bool> {
        self.record.clear();
        Ok(self.file.by_ref().take(count).read_to_end(&mut self.record)? as u64 == count)
    }

    /// `None` after the last intact record. Then ask for the [ending](Log::ending).
    pub fn next_txn(&mut self) -> io::Result<Option<Txn<'_>>> {
        let (torn, damaged) = (Ending::Torn(self.offset), Ending::Damaged(self.offset));
        self.read(PREFIX_SIZE)?;
        let mut prefix = Reader::new(&self.record);
        let (Ok(checksum), Ok(length @ 1..)) = (prefix.get::<u64>(), prefix.get::<u32>()) else {
            self.ending = if is_blank(&self.record) { Ending::Clean } else { torn };
            return Ok(None);
        };
        let size = u64::from(length) + 1;
        if !self.read(size)? {
            self.ending = if holds_whole_record(&self.record, checksum) { damaged } else { torn };
            return Ok(None);
        }
        let (payload, marker) = self.record.split_at(length as usize);
        let is_intact = checksum == u64::from(simd_adler32::adler32(&payload));
        match Txn::read(payload) {
            Ok(txn) if is_intact && marker == [END_OF_RECORD] => {
                self.offset += PREFIX_SIZE + size;
                return Ok(Some(txn));
            }
            _ if marker != [0] || holds_whole_record(payload, checksum) => self.ending = damaged,
            _ => self.ending = torn,
        }
        Ok(None)
    }

    /// Reads the rest of the file, which is all zeros unless there is damage.
    pub fn ending(mut self) -> io::Result<Ending> {
        while let rest @ [_, ..] = self.file.fill_buf()? {
            if !is_blank(rest) {
                return Ok(Ending::Damaged(self.offset));
            }
            let length = rest.len();
            self.file.consume(length);
        }
        Ok(self.ending)
    }
}

fn is_blank(bytes: &[u8]) -> bool {
    bytes.iter().fold(0, |any, byte| any | byte) == 0
}

/// Whether `bytes` begin with a payload that has this checksum, and its end mark. Then the record
/// was written whole, and its length has been damaged.
fn holds_whole_record(bytes: &[u8], checksum: u64) -> bool {
    let mut sum = simd_adler32::Adler32::new();
    bytes.split_inclusive(|&byte| byte == END_OF_RECORD).any(|piece| {
        let Some(before) = piece.strip_suffix(&[END_OF_RECORD]) else { return false };
        sum.write(before);
        let fits = checksum == u64::from(sum.finish());
        sum.write(&[END_OF_RECORD]);
        fits
    })
}
