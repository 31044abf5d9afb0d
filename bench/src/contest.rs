//! Workloads in which clients wait for each other, or come and go. Each checks its own invariant.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::net::sockopt::set_socket_linger;
use zabra_proto::{CreateMode, ErrorCode, Op, Read, Request, Write};

use crate::client::{Client, Refused};
use crate::host::Host;
use crate::interrupt;
use crate::load::{self, Observer, Outcome, Stopwatch, Tally, set_data, with_session};
use crate::workload::Contest;

const NODE: &str = "/contest";
const CONTENDERS: usize = 32;
const WATCHERS: usize = 1000;

pub fn run(
    contest: Contest,
    hosts: &[Host],
    [lead_in, duration]: [Duration; 2],
    observer: &impl Observer,
) -> Result<Outcome> {
    with_session(hosts[0], |client| client.create(NODE))?;
    let race = Race { hosts, lead_in, duration, observer };
    let is_held = &AtomicBool::new(false);
    let outcome = match contest {
        Contest::Lock => race.run(CONTENDERS, |host| {
            let mut client = synced_client(host)?;
            Ok(move || hold_lock(&mut client, is_held).map(|()| None))
        }),
        Contest::Churn => {
            // A TLS handshake blocks its thread. Otherwise each member's sessions share one.
            let runners = if hosts[0].tls.is_some() { CONTENDERS } else { hosts.len() };
            let mut shares = (0..runners).map(|index| (index..CONTENDERS).step_by(runners).len());
            race.run(runners, |host| {
                let at_once = shares.next().context("a runner has no share")?;
                let mut visits = Visits { host, at_once, waiting: VecDeque::new() };
                Ok(move || visits.finish_one().map(Some))
            })
        }
        Contest::Fanout => race.run(1, |host| {
            let watchers = hosts.iter().cycle().take(WATCHERS).map(|&host| synced_client(host));
            let mut watchers = watchers.collect::<Result<Vec<_>>>()?;
            let mut writer = synced_client(host)?;
            Ok(move || fan_out(&mut writer, &mut watchers).map(Some))
        }),
    }?;
    with_session(hosts[0], |client| client.sync().and_then(|()| client.delete_family(NODE)))?;
    Ok(outcome)
}

struct Race<'a, O> {
    hosts: &'a [Host],
    lead_in: Duration,
    duration: Duration,
    observer: &'a O,
}

impl<O: Observer> Race<'_, O> {
    /// Has each runner repeat its round on a thread of its own. A round may time a part of itself.
    fn run<Round: FnMut() -> Result<Option<Duration>> + Send>(
        &self,
        runners: usize,
        mut enter: impl FnMut(Host) -> Result<Round>,
    ) -> Result<Outcome> {
        let hosts = self.hosts.iter().cycle().take(runners);
        let rounds = hosts.map(|&host| enter(host)).collect::<Result<Vec<_>>>()?;
        let (is_timing, is_over) = (&AtomicBool::new(false), &AtomicBool::new(false));
        let finished = &AtomicU64::new(0);
        let keep_going = |mut round: Round| {
            let mut tally = Tally::new();
            while !is_over.load(Relaxed) {
                let start = Instant::now();
                let taken = round().inspect_err(|_| is_over.store(true, Relaxed))?;
                if is_timing.load(Relaxed) {
                    tally.record(taken.unwrap_or(start.elapsed()).as_nanos() as u64);
                }
                finished.fetch_add(1, Relaxed);
            }
            anyhow::Ok(tally)
        };
        thread::scope(|scope| {
            let threads: Vec<_> =
                rounds.into_iter().map(|round| scope.spawn(move || keep_going(round))).collect();
            let timed = interrupt::sleep(self.lead_in).and_then(|()| {
                is_timing.store(true, Relaxed);
                let (stopwatch, before) = (Stopwatch::start(self.observer), finished.load(Relaxed));
                interrupt::sleep(self.duration)?;
                Ok(stopwatch.stop(self.observer, finished.load(Relaxed) - before))
            });
            is_over.store(true, Relaxed);
            let mut tally = Tally::new();
            for thread in threads {
                tally.merge(thread.join().expect("a client panicked")?);
            }
            load::with_latencies(timed?, tally)
        })
    }
}

fn synced_client(host: Host) -> Result<Client> {
    let mut client = Client::connect(host)?;
    client.sync()?;
    Ok(client)
}

/// The usual recipe: take a number, and watch the one before it.
fn hold_lock(client: &mut Client, is_held: &AtomicBool) -> Result<()> {
    let prefix = format!("{NODE}/lock-");
    let create = Op::create(prefix.as_bytes(), b"", CreateMode::EphemeralSequential);
    let mine = String::from_utf8(client.write(create)?.get::<&[u8]>()?.into())?;
    while let Some(before) = client.children(NODE)?.into_iter().filter(|one| *one < mine).max() {
        match client.call(Request::Read(Read::GetData { path: before.as_bytes(), watch: true })) {
            Ok(_) => client.await_event()?,
            Err(error) if error.downcast_ref() == Some(&Refused(ErrorCode::NoNode as i32)) => {}
            Err(error) => return Err(error),
        }
    }
    ensure!(!is_held.swap(true, Relaxed), "two clients held the lock at once");
    // Gives anyone who wrongly has the lock too the time to show it.
    thread::yield_now();
    is_held.store(false, Relaxed);
    client.write(Op::Delete { path: mine.as_bytes(), version: -1 }).map(drop)
}

/// Sessions that open and close, several at a time, on one thread. Switching among a thread for
/// each would cost the generator more than a session costs the server.
struct Visits {
    host: Host,
    at_once: usize,
    /// The one that has waited longest comes first. Each has the time that it began.
    waiting: VecDeque<(Visit, Instant)>,
}

enum Visit {
    Opening(Client),
    Closing(Client),
}

impl Visits {
    /// Goes on until a session has closed, and returns how long it lasted.
    fn finish_one(&mut self) -> Result<Duration> {
        while self.waiting.len() < self.at_once {
            let (began, client) = (Instant::now(), Client::greet(self.host)?);
            // Or the ports would run out, each waiting a minute to be used again.
            set_socket_linger(client.socket(), Some(Duration::ZERO))?;
            self.waiting.push_back((Visit::Opening(client), began));
        }
        loop {
            match self.waiting.pop_front().context("no session is open")? {
                (Visit::Opening(mut client), began) => {
                    client.await_session()?;
                    client.send(Request::Write(Write::CloseSession))?;
                    self.waiting.push_back((Visit::Closing(client), began));
                }
                (Visit::Closing(mut client), began) => {
                    return client.receive().map(|_| began.elapsed());
                }
            }
        }
    }
}

impl Drop for Visits {
    /// Sessions that were left to expire would disturb a later run.
    fn drop(&mut self) {
        self.at_once = 0;
        while self.finish_one().is_ok() {}
    }
}

/// The time from a write until the last watcher has heard of it.
fn fan_out(writer: &mut Client, watchers: &mut [Client]) -> Result<Duration> {
    let watch = Request::Read(Read::Exists { path: NODE.as_bytes(), watch: true });
    watchers.iter_mut().try_for_each(|watcher| watcher.send(watch))?;
    watchers.iter_mut().try_for_each(|watcher| watcher.receive().map(drop))?;
    let start = Instant::now();
    writer.send(Request::Write(Write::One(set_data(NODE.as_bytes(), b"news"))))?;
    watchers.iter_mut().try_for_each(Client::await_event).context("a watcher heard nothing")?;
    let taken = start.elapsed();
    writer.receive()?;
    Ok(taken)
}
