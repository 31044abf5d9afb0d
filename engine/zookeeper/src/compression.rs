//! The ways in which a whole snapshot may be compressed.

use std::io::{self, BufWriter, Read, Write};

use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use zabra_proto::jute::{Put, Reader};

use crate::Problem;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
/// snappy-java frames its blocks in its own way: this, and then each block behind its length.
const SNAPPY_HEADER: &[u8] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const SNAPPY_BLOCK: usize = 32 << 10;
/// Three bytes of Snappy stand for at most 64.
const SNAPPY_MAX_RATIO: usize = 22;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compression {
    #[default]
    None,
    Gzip,
    Snappy,
}

impl Compression {
    /// The ending of the file's name, by which ZooKeeper tells how to read it.
    pub(crate) fn suffix(self) -> &'static str {
        match self {
            Compression::None => "",
            Compression::Gzip => ".gz",
            Compression::Snappy => ".snappy",
        }
    }

    /// Passes on to `sink` what `write` writes.
    pub(crate) fn compress(
        self,
        mut sink: impl Write,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        match self {
            Compression::None => write(&mut sink),
            Compression::Gzip => {
                let mut out = GzEncoder::new(sink, flate2::Compression::fast());
                write(&mut out).and_then(|()| out.try_finish())
            }
            Compression::Snappy => {
                sink.write_all(SNAPPY_HEADER)?;
                let blocks = SnappyBlocks { sink, encoder: snap::raw::Encoder::new() };
                let mut out = BufWriter::with_capacity(SNAPPY_BLOCK, blocks);
                write(&mut out).and_then(|()| out.flush())
            }
        }
    }
}

struct SnappyBlocks<W> {
    sink: W,
    encoder: snap::raw::Encoder,
}

impl<W: Write> Write for SnappyBlocks<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let block = &bytes[..bytes.len().min(SNAPPY_BLOCK)];
        let compressed = self.encoder.compress_vec(block)?;
        self.sink.write_all(Vec::new().put(&compressed[..]))?;
        Ok(block.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

/// The content of a snapshot file, whether or not it is compressed.
pub fn decompress(file: Vec<u8>) -> Result<Vec<u8>, Problem> {
    decompress_about(file, u64::MAX)
}

/// Stops once it has `enough` bytes.
pub(crate) fn decompress_about(file: Vec<u8>, enough: u64) -> Result<Vec<u8>, Problem> {
    let mut content = Vec::new();
    let result = match file.strip_prefix(SNAPPY_HEADER) {
        Some(blocks) => unsnap(blocks, &mut content, enough),
        None if file.starts_with(GZIP_MAGIC) => {
            GzDecoder::new(&file[..]).take(enough).read_to_end(&mut content).map(drop)
        }
        None => return Ok(file),
    };
    result.map(|()| content).map_err(Problem::Compressed)
}

fn unsnap(blocks: &[u8], content: &mut Vec<u8>, enough: u64) -> io::Result<()> {
    let (mut blocks, mut decoder) = (Reader::new(blocks), snap::raw::Decoder::new());
    while !blocks.rest().is_empty() && (content.len() as u64) < enough {
        let block: &[u8] = blocks.get().or(Err(io::ErrorKind::UnexpectedEof))?;
        let (start, length) = (content.len(), snap::raw::decompress_len(block)?);
        if length > block.len() * SNAPPY_MAX_RATIO {
            return Err(io::ErrorKind::InvalidData.into());
        }
        content.try_reserve(length)?;
        content.resize(start + length, 0);
        decoder.decompress(block, &mut content[start..])?;
    }
    Ok(())
}
