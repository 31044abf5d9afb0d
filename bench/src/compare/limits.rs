//! What this machine can do at best, measured with no server in the way.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::thread;
use std::time::Instant;

use anyhow::Result;
use rustix::fs::OFlags;
use rustix::thread::sched_setaffinity;
use serde::Serialize;
use zabra_ring::AlignedBuffer;

use super::lab::Lab;
use crate::workload::{Group, Kind, Operation, Workload};

const FILE_SIZE: usize = 256 << 20;
const LARGE_WRITE: usize = 4 << 20;

#[derive(Clone, Copy, Serialize)]
pub struct Limits {
    /// Of 100 bytes between two CPUs, on blocking sockets.
    pub round_trip_us: f64,
    /// Of 4 KiB that overwrite others.
    pub flush_us: f64,
    pub flushed_bytes_per_second: f64,
}

impl Limits {
    pub fn measure(lab: &Lab) -> Result<Limits> {
        let flags = (OFlags::DIRECT | OFlags::DSYNC).bits() as i32;
        let path = lab.directory.path().join("limits");
        let file = File::options().write(true).create_new(true).custom_flags(flags).open(&path)?;
        // The first pass has the file's blocks allocated.
        write_us(&file, LARGE_WRITE, FILE_SIZE / LARGE_WRITE)?;
        let large_write_us = write_us(&file, LARGE_WRITE, FILE_SIZE / LARGE_WRITE)?;
        let flush_us = write_us(&file, 4096, 2000)?;
        std::fs::remove_file(path)?;
        let flushed_bytes_per_second = LARGE_WRITE as f64 * 1e6 / large_write_us;
        Ok(Limits { round_trip_us: round_trip_us(lab)?, flush_us, flushed_bytes_per_second })
    }

    /// In the workload's unit, if one of these is what bounds it.
    pub fn of(&self, workload: &Workload) -> Option<f64> {
        // A write through a follower also goes to the leader and back.
        let round_trips = if workload.group.members() == 1 { 1.0 } else { 2.0 };
        match workload.kind {
            Kind::Latency(Operation::Mix(100), _) => Some(self.round_trip_us),
            Kind::Latency(..) => Some(round_trips * self.round_trip_us + self.flush_us),
            Kind::Throughput(Operation::Mix(0), shape) if shape.value_size >= 1024 => {
                Some(self.flushed_bytes_per_second / f64::from(shape.value_size))
            }
            _ => None,
        }
    }
}

fn write_us(file: &File, size: usize, count: usize) -> Result<f64> {
    let mut buffer = AlignedBuffer::new();
    buffer.extend_from_slice(
        &std::iter::repeat_with(|| fastrand::u8(..)).take(size).collect::<Vec<_>>(),
    );
    median_us(count, |index| file.write_all_at(&buffer, (index * size) as u64))
}

fn round_trip_us(lab: &Lab) -> Result<f64> {
    let server_cpus = lab.divide_cpus(Group::Standalone, 1)?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let mut client = TcpStream::connect(listener.local_addr()?)?;
    let (mut server, mut message) = (listener.accept()?.0, [0; 100]);
    // It ends when the client is dropped.
    thread::spawn(move || -> Result<()> {
        sched_setaffinity(None, &server_cpus)?;
        loop {
            server.read_exact(&mut message)?;
            server.write_all(&message)?;
        }
    });
    median_us(10_000, |_| client.write_all(&message).and_then(|()| client.read_exact(&mut message)))
}

fn median_us(count: usize, mut work: impl FnMut(usize) -> std::io::Result<()>) -> Result<f64> {
    let mut times = Vec::new();
    for index in 0..count {
        let start = Instant::now();
        work(index)?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[count / 2].as_secs_f64() * 1e6)
}
