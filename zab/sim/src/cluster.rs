//! The simulated world, and the loop that runs it.

use std::ops::{Index, IndexMut};
use std::time::Duration;

use zabra_engine::Time;
use zabra_zab::{Action, Fault, MemberId, Membership, Replica};

use crate::agenda::{Agenda, Event};
use crate::client::Client;
use crate::disk::FakeDisk;
use crate::harm::Batches;
use crate::network::Network;
use crate::operator::Operator;
use crate::oracle::Oracle;
use crate::process::{Pace, Process};
use crate::{Count, Counts, Shape, WriteFault};

/// How long anything that must happen may take. A follower may need a snapshot that a full disk
/// has put off for 10 s.
const PATIENCE: Duration = Duration::from_secs(12);

#[derive(Clone, Copy, Debug)]
pub struct Seed(pub u64);

/// Prints every step from now on, among the members' own log lines.
pub fn print_trace() {
    let lines = tracing_subscriber::fmt().without_time().with_target(false).with_test_writer();
    // It fails only if it has been called before.
    _ = lines.with_max_level(tracing::Level::TRACE).try_init();
}

/// One of something for each member.
pub(crate) struct ByMember<T>(Vec<T>);

impl<T> ByMember<T> {
    pub fn new(shape: &Shape, mut make: impl FnMut() -> T) -> Self {
        ByMember(shape.members().map(|_| make()).collect())
    }
}

impl<T> Index<MemberId> for ByMember<T> {
    type Output = T;

    fn index(&self, id: MemberId) -> &T {
        &self.0[id as usize - 1]
    }
}

impl<T> IndexMut<MemberId> for ByMember<T> {
    fn index_mut(&mut self, id: MemberId) -> &mut T {
        &mut self.0[id as usize - 1]
    }
}

#[derive(Default)]
pub(crate) struct Machine {
    pub disk: FakeDisk,
    /// What its configuration files say.
    pub files: Membership,
    pub disk_delay: Duration,
    pub disk_hangs: bool,
    /// Whether recovery has any reason to find damage.
    pub is_damaged: bool,
    pub batches: Batches,
    /// What awaits the next log write.
    pub write_fault: Option<WriteFault>,
    pub process: Option<Process>,
    /// Whether the process has been given a disk error, and so has reason to give up.
    pub may_fail: bool,
    /// Why the last process that exited by itself did so, if it was not told to.
    pub fault: Option<Fault>,
}

pub struct Cluster {
    pub(crate) shape: Shape,
    pub(crate) random: fastrand::Rng,
    pub(crate) agenda: Agenda,
    pub(crate) machines: ByMember<Machine>,
    pub(crate) network: Network,
    pub(crate) clients: Vec<Client>,
    pub(crate) oracle: Oracle,
    pub(crate) operator: Operator,
    pub(crate) counts: Counts,
    /// Room for a step's actions.
    pub(crate) actions: Vec<Action>,
}

impl Cluster {
    pub fn with_voters(voters: u32, seed: Seed) -> Cluster {
        Cluster::new(Shape::voters(voters), seed)
    }

    /// Starts every member on an empty disk.
    pub fn new(shape: Shape, seed: Seed) -> Cluster {
        if std::env::var_os("ZABRA_SIM_TRACE").is_some() {
            print_trace();
        }
        tracing::trace!("{seed:?}: {shape:?}");
        let machine = || Machine { disk_delay: shape.disk_delay, ..Machine::default() };
        let mut cluster = Cluster {
            shape,
            random: fastrand::Rng::with_seed(seed.0),
            agenda: Agenda::default(),
            machines: ByMember::new(&shape, machine),
            network: Network::new(&shape),
            clients: Vec::new(),
            oracle: Oracle::new(&shape),
            counts: Counts::default(),
            actions: Vec::new(),
            operator: Operator::default(),
        };
        shape.members().for_each(|id| cluster.provision(id));
        shape.members().for_each(|id| cluster.start(id));
        cluster
    }

    pub fn now(&self) -> Time {
        self.agenda.now
    }

    pub fn count(&self, count: Count) -> u64 {
        self.counts[count]
    }

    /// The member's replica, if it is running.
    pub fn replica(&self, id: MemberId) -> Option<&Replica> {
        self.machines[id].process.as_ref().map(|process| &process.replica)
    }

    pub fn is_running(&self, id: MemberId) -> bool {
        self.machines[id].process.is_some()
    }

    pub(crate) fn is_awake(&self, id: MemberId) -> bool {
        self.machines[id].process.as_ref().is_some_and(|process| process.pace == Pace::Running)
    }

    pub(crate) fn peers(&self, id: MemberId) -> impl Iterator<Item = MemberId> + use<> {
        self.shape.members().filter(move |&peer| peer != id)
    }

    /// Runs until `holds`, which is asked after every event, or for `limit`. Tells which it was.
    pub fn run_at_most(&mut self, limit: Duration, mut holds: impl FnMut(&Self) -> bool) -> bool {
        let end = self.agenda.now + limit;
        while !holds(self) {
            let Some(event) = self.agenda.next(end) else { return false };
            self.counts[Count::Events] += 1;
            match event {
                Event::Step(id) => self.on_alarm(id),
                Event::Turn(id, lane) => self.on_core_alarm(id, lane),
                Event::Disk(id, queue) => self.on_disk(id, queue),
                Event::Deliver { from, to, channel } => self.on_deliver(from, to, channel),
                Event::Dial { from, to } => self.on_dial(from, to),
                Event::ToServer(socket, traffic) => self.on_server_traffic(socket, traffic),
                Event::ToClient(socket, traffic) => self.on_client_traffic(socket, traffic),
                Event::Client(client) => self.on_client_alarm(client),
            }
        }
        true
    }

    pub fn run_for(&mut self, time: Duration) {
        self.run_at_most(time, |_| false);
    }

    pub fn run_events(&mut self, events: u64) {
        let last = self.counts[Count::Events] + events;
        self.run_at_most(PATIENCE, |cluster| cluster.counts[Count::Events] >= last);
    }

    /// Runs until `holds`, which must come about. Returns how long that took.
    #[track_caller]
    pub fn run_until(&mut self, holds: impl FnMut(&Self) -> bool) -> Duration {
        let start = self.agenda.now;
        if !self.run_at_most(PATIENCE, holds) {
            let status = |id| {
                let voters = |one: &Membership| (one.version, one.voters().collect::<Vec<_>>());
                let roster =
                    |one: &Replica| one.roster().memberships().map(voters).collect::<Vec<_>>();
                format!("\n  {id}: {:?}", self.replica(id).map(|one| (one.status(), roster(one))))
            };
            let members: String = self.shape.members().map(status).collect();
            panic!("no progress in {PATIENCE:?}:{members}");
        }
        self.agenda.now - start
    }
}
