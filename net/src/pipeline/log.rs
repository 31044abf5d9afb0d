//! Writing the log: past the page cache, durably, and one write at a time.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use rustix::fs::OFlags;
use zabra_engine::Time;
use zabra_engine::front::Complaints;
use zabra_engine::store::{LogWrite, Store, StoreError};
use zabra_ring::AlignedBuffer;

use crate::reactor::{Ring, Token};
use crate::{Files, ServeError, clock, directories};

/// A blank segment, open for writing.
pub struct Segment {
    number: u64,
    path: PathBuf,
    file: File,
}

impl Segment {
    /// Blocks. The lock makes sure that no write of a killed process can still land in the file.
    pub fn open(store: &Store<Files>, number: u64) -> Result<Segment, ServeError> {
        let path = store.segment_path(number);
        let file =
            File::options().write(true).custom_flags(OFlags::DIRECT.bits() as i32).open(&path);
        let file = directories::lock(file.map_err(StoreError::io(&path))?, &path)?;
        Ok(Segment { number, path, file })
    }
}

impl std::os::fd::AsFd for Segment {
    fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
        self.file.as_fd()
    }
}

pub struct LogWriter {
    /// The one in use, and those after it.
    segments: VecDeque<Rc<Segment>>,
    buffer: AlignedBuffer,
    delay: Duration,
    /// When the write that has finished counts as durable.
    durable_at: Option<Time>,
    started_at: Time,
    slow: Duration,
    pub slow_flushes: u64,
    complaints: Complaints,
}

impl LogWriter {
    pub fn new(segments: Vec<Segment>, delay: Duration, slow: Duration) -> LogWriter {
        let segments = segments.into_iter().map(Rc::new).collect();
        LogWriter {
            segments,
            buffer: AlignedBuffer::new(),
            delay,
            durable_at: None,
            started_at: Time::ZERO,
            slow,
            slow_flushes: 0,
            complaints: Complaints::default(),
        }
    }

    pub fn add(&mut self, segment: Segment) {
        match self.segments.iter_mut().find(|earlier| earlier.number == segment.number) {
            Some(earlier) => *earlier = Rc::new(segment),
            None => self.segments.push_back(Rc::new(segment)),
        }
    }

    pub fn start(&mut self, ring: &mut Ring, write: LogWrite) {
        while self.segments.pop_front_if(|segment| segment.number < write.segment).is_some() {}
        let segment = self.segments.front().filter(|segment| segment.number == write.segment);
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.clear();
        write.parts.iter().for_each(|part| buffer.extend_from_slice(part));
        self.started_at = clock::now();
        ring.write_durably(segment.expect("the segment is open"), buffer, write.offset, Token::Log);
    }

    /// A write that failed is never tried again: the kernel may have dropped it and forgotten.
    pub fn finish(
        &mut self,
        buffer: AlignedBuffer,
        written: io::Result<usize>,
    ) -> Result<(), StoreError> {
        let whole = written.and_then(|count| match count == buffer.len() {
            true => Ok(()),
            false => Err(io::Error::other("the disk took only part of a write")),
        });
        whole.map_err(StoreError::io(&self.segments[0].path))?;
        let at = clock::now() + self.delay;
        (self.buffer, self.durable_at) = (buffer, Some(at));
        if at - self.started_at > self.slow {
            self.slow_flushes += 1;
            let (file, ms) = (self.segments[0].path.display(), (at - self.started_at).as_millis());
            self.complaints.warn(at, format_args!("{file}: a flush took {ms} ms. Check the disk."));
        }
        Ok(())
    }

    /// True once for each write.
    pub fn take_durable(&mut self, now: Time) -> bool {
        self.durable_at.take_if(|at| *at <= now).is_some()
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.durable_at
    }
}
