//! Asking the hot threads. Each question costs them one short step, and the work is done here.
//!
//! Everything gives `None` if a thread does not answer in time.

use std::collections::HashMap;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use zabra_engine::front::{Front, Report};
use zabra_engine::tree::Reader;
use zabra_monitor::{Figures, Process, SessionEntry, Sockets, Survey, Watches};
use zabra_proto::Zxid;
use zabra_zab::{Input, Replica, Summary};

use super::{Monitor, host, lock};
use crate::mail::Mailbox;
use crate::{clients, clock, pipeline};

const PATIENCE: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

fn wait<T>(answer: mpsc::Receiver<T>) -> Option<T> {
    answer.recv_timeout(PATIENCE).ok()
}

fn visit_core<T: Send + 'static>(
    core: &Mailbox<clients::Mail>,
    work: impl FnOnce(&mut Front) -> T + Send + 'static,
) -> Option<T> {
    wait(core.ask(|reply| clients::Mail::Visit(Box::new(move |front| _ = reply.send(work(front))))))
}

impl Monitor {
    pub(super) fn visit_replica<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Replica) -> T + Send + 'static,
    ) -> Option<T> {
        wait(self.pipeline.ask(|reply| {
            pipeline::Mail::Visit(Box::new(move |replica| _ = reply.send(work(replica))))
        }))
    }

    pub(super) fn tell_replica(&self, input: Input) {
        self.pipeline.post(pipeline::Mail::Input(input));
    }

    /// For what the replica does in its own time.
    pub(super) fn poll<T>(
        &self,
        limit: Duration,
        find: impl Fn(Summary) -> Option<T>,
    ) -> Option<T> {
        let start = Instant::now();
        while start.elapsed() < limit {
            if let Some(found) = self.visit_replica(|replica| replica.summary()).and_then(&find) {
                return Some(found);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        None
    }

    pub(super) fn visit_cores(&self, work: fn(&mut Front)) -> Option<()> {
        self.cores.iter().try_for_each(|core| visit_core(core, work))
    }

    /// Whether it serves or not.
    pub(super) fn figures(&self) -> Option<Figures<'_>> {
        let ask = |core: &Mailbox<_>| {
            (core.ask(clients::Mail::Report), core.ask(clients::Mail::ReportTls))
        };
        let asked: Vec<_> = self.cores.iter().map(ask).collect();
        let slow_flushes = self.pipeline.ask(pipeline::Mail::CountSlowFlushes);
        let summary = self.visit_replica(|replica| replica.summary())?;
        let (mut report, mut sockets) = (Report::default(), Sockets::default());
        for (of_front, of_tls) in asked {
            report.merge(wait(of_front)?);
            let tls = wait(of_tls)?;
            sockets.secure.extend(tls.peers);
            sockets.outstanding_handshakes += tls.outstanding;
            sockets.failed_handshakes += tls.failed;
            sockets.refused_handshakes += tls.refused;
        }
        Some(Figures {
            about: &self.about,
            clock: clock::read(),
            summary,
            report,
            sockets,
            slow_flushes: wait(slow_flushes)?,
        })
    }

    pub(super) fn serving(&self) -> Option<Figures<'_>> {
        self.figures().filter(Figures::is_serving)
    }

    pub(super) fn survey<'a>(&self, figures: Figures<'a>) -> Option<Survey<'a>> {
        let percentiles = lock(&self.recent).percentiles(figures.clock.now, &figures.report);
        Some(Survey {
            figures,
            percentiles,
            quotas: self.tree()?.view().quota_totals(),
            process: Process {
                open_files: host::open_files(),
                max_files: host::max_files(),
                resident_bytes: host::resident_bytes(),
                cpu_times: self.workers.cpu_times(),
            },
            snapshots: self.snapshots.counts(),
            restores: self.restores.counts(),
            audit_lines_lost: self.audit.lost(),
        })
    }

    /// The tree as of the last commit. What changes later is not freed while this is held.
    pub(super) fn tree(&self) -> Option<Reader> {
        self.visit_replica(Replica::reader)
    }

    pub(super) fn digests(&self) -> Option<Vec<(Zxid, u64)>> {
        self.visit_replica(|replica| replica.state().recent_digests().collect())
    }

    /// A core serves its clients between any two parts.
    pub(super) fn watches(&self) -> Option<Watches> {
        let mut watches = Vec::new();
        for core in &self.cores {
            for part in 0.. {
                let listed = visit_core(core, move |front| front.list_watches(part))?;
                let Some(listed) = listed else { break };
                watches.extend(listed);
            }
        }
        Some(Watches(watches))
    }

    pub(super) fn sessions(&self) -> Option<Vec<SessionEntry>> {
        let left = self.visit_replica(|replica| replica.session_expiries())?;
        let (left, tree): (HashMap<_, _>, _) = (left.into_iter().collect(), self.tree()?);
        let (view, now) = (tree.view(), clock::now());
        let entries = view.sessions().map(|session| SessionEntry {
            id: session.id,
            timeout_ms: session.timeout_ms,
            expires_at: left.get(&session.id).map(|&left| now + left),
            ephemerals: view.ephemerals(session.id).collect(),
        });
        Some(entries.collect())
    }

    pub(super) fn directory_sizes(&self) -> [u64; 2] {
        self.about.directories().map(|directory| host::directory_size(&directory))
    }

    pub(super) fn environment(&self) -> Vec<(&'static str, String)> {
        let version = ("zookeeper.version", self.about.version.clone());
        [version].into_iter().chain(host::environment()).collect()
    }
}
