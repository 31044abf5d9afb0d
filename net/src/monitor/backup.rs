//! The commands `snapshot` and `restore`. Both use ZooKeeper's format, so a backup fits either.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::fs::OFlags;
use zabra_engine::state::State;
use zabra_engine::store::FileKind;
use zabra_monitor::Backups;
use zabra_monitor::commands::{self, Fields, Refusal, object};
use zabra_monitor::http::{Content, Response, StatusCode, parameter, respond};
use zabra_proto::Zxid;
use zabra_zab::{Input, Mode, Restoration};
use zabra_zookeeper::{Problem, read_snapshot, write_snapshot};

use super::admin::Call;
use super::{Monitor, host, lock};
use crate::clock;

/// How long the server may take to write a snapshot of its own, or to put a restored tree in place.
const PATIENCE: Duration = Duration::from_secs(600);
const LEAD_LIMIT: Duration = Duration::from_secs(10);
const LEAD_INTERVAL: Duration = Duration::from_millis(100);

/// Lets one command of its kind run at a time, and not too often.
#[derive(Default)]
pub struct Limiter {
    last_start: Mutex<Option<Instant>>,
    counts: Mutex<Backups>,
}

impl Limiter {
    pub fn counts(&self) -> Backups {
        lock(&self.counts).clone()
    }

    fn run<T>(
        &self,
        name: &str,
        Call { admin, caller, .. }: Call,
        is_enabled: bool,
        work: impl FnOnce() -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        if !is_enabled {
            let reason = format!("This command is turned off by admin.{name}.enabled");
            return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, reason));
        }
        let is_due = |last: Instant| last.elapsed() >= admin.rate_interval;
        let Some(mut start) = self.last_start.try_lock().ok().filter(|at| at.is_none_or(is_due))
        else {
            lock(&self.counts).rate_limited += 1;
            let reason = "Too soon after the last one: see admin.rateLimiterIntervalInMS";
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, reason));
        };
        let start = start.insert(Instant::now());
        tracing::info!("{} asks for a {name}", caller.address);
        let outcome = work();
        match &outcome {
            Ok(_) => lock(&self.counts).times.add(start.elapsed().as_micros() as u64),
            Err(refusal) => {
                tracing::warn!("the {name} failed: {:?}", refusal.reason);
                lock(&self.counts).errors += 1;
            }
        }
        outcome
    }
}

fn failure(reason: impl ToString) -> Refusal {
    Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, reason.to_string())
}

impl Monitor {
    pub(super) fn snapshot(&self, call: Call) -> Result<Response, Refusal> {
        let streaming = parameter(call.request, "streaming");
        self.snapshots.run("snapshot", call, call.admin.snapshot_enabled, || {
            let (mut response, zxid, size) = match streaming {
                Some(flag) if !flag.eq_ignore_ascii_case("true") => {
                    let (zxid, size) = self.take_own_snapshot()?;
                    (commands::answer("snapshot", Ok(Fields::Null)), zxid, size)
                }
                _ => {
                    let (file, zxid, length) = self.write_backup()?;
                    let content = Content::Stream { source: Box::new(file), length };
                    (respond(StatusCode::OK, "application/octet-stream", content), zxid, length)
                }
            };
            let zxid = zxid.to_string().try_into().expect("a number is a valid header");
            response.headers_mut().insert("last_zxid", zxid);
            response.headers_mut().insert("snapshot_size", size.into());
            Ok(response)
        })
    }

    /// Into a file without a name, so that the tree is not held for as long as a download takes.
    fn write_backup(&self) -> Result<(File, Zxid, u64), Refusal> {
        let [directory, _] = self.about.directories();
        let tree = self.tree().ok_or(failure("the pipeline does not answer"))?;
        let write = || -> io::Result<_> {
            let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
            let mut file = File::from(rustix::fs::open(&directory, flags, 0o600.into())?);
            let mut sink = BufWriter::with_capacity(1 << 20, &file);
            write_snapshot(tree.view(), tree.cursor(), &mut sink)?;
            sink.flush()?;
            drop(sink);
            let length = file.stream_position()?;
            file.rewind().map(|()| (file, tree.cursor(), length))
        };
        write()
            .map_err(|error| failure(format!("cannot write in {}: {error}", directory.display())))
    }

    fn take_own_snapshot(&self) -> Result<(Zxid, u64), Refusal> {
        let wanted = self.visit_replica(|replica| replica.state().committed());
        self.tell_replica(Input::Snapshot);
        let taken = self.poll(PATIENCE, |summary| {
            let (zxid, _) = summary.figures.last_snapshot?;
            (zxid >= wanted?).then_some(zxid)
        });
        let zxid = taken.ok_or(failure("no snapshot was finished: see the server's log"))?;
        let [directory, _] = self.about.directories();
        let file = directory.read_dir().map_err(failure)?.flatten().find(|file| {
            let kind = FileKind::of(&file.file_name().to_string_lossy());
            matches!(kind, Some(FileKind::Snapshot(name)) if name.zxid == zxid)
        });
        let file = file.ok_or(failure("the snapshot has been purged already"))?;
        Ok((zxid, file.metadata().map_err(failure)?.len()))
    }

    pub(super) fn restore(&self, call: Call, body: &mut dyn Read) -> Result<Fields, Refusal> {
        self.restores.run("restore", call, call.admin.restore_enabled, || {
            // The file and the tree that is made from it are in memory together.
            let limit = host::available_memory() / 3;
            let options = crate::takeover_options(&self.about.config);
            let state = read_snapshot(body, limit, options).map_err(|problem| {
                let reason = format!("The body cannot be restored: {problem}");
                match problem {
                    Problem::TooLarge => Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, reason),
                    _ => failure(reason),
                }
            })?;
            Ok(object([("last_zxid", self.install(state)?.0)]))
        })
    }

    /// Makes this member the leader, and `backup` the state of every member.
    fn install(&self, backup: State) -> Result<Zxid, Refusal> {
        let (above, start) = (backup.zxid().epoch(), Instant::now());
        let point = loop {
            if let Some(Some(point)) =
                self.visit_replica(move |replica| replica.restore_point(above))
            {
                break point;
            }
            if start.elapsed() > LEAD_LIMIT {
                let reason = "This member did not become the leader. Nothing has changed";
                return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, reason));
            }
            self.tell_replica(Input::Lead { above });
            std::thread::sleep(LEAD_INTERVAL);
        };
        let zxid = point.zxid;
        let restoration = Restoration::new(point, backup, clock::random()).map_err(failure)?;
        self.tell_replica(Input::Restore(Box::new(restoration)));
        let has_happened = self.poll(PATIENCE, |summary| {
            let is_settled =
                summary.committed.epoch() > zxid.epoch() && summary.mode != Mode::Looking;
            is_settled.then_some(summary.restored == Some(zxid))
        });
        match has_happened {
            Some(true) => Ok(zxid),
            Some(false) => Err(failure("An election came between. Nothing has changed")),
            None => Err(failure("There is no quorum. The restore may yet take effect")),
        }
    }
}
