//! A random run: an ensemble of a random shape, busy clients, and one fault after another.

use std::time::Duration;

use zabra_engine::Time;
use zabra_proto::Zxid;
use zabra_zab::{Channel, MemberId, Stance};

use crate::shape::{SHORT_SESSION_TIMEOUT, pick};
use crate::{
    Changes, Cluster, Count, Counts, Habit, LEADER_TIMEOUT, Mishap, Op, Rot, SESSION_TIMEOUT, Seed,
    Shape, WriteFault,
};

/// How many leader timeouts a sound majority has to get going.
const ATTEMPTS: usize = 20;

/// Runs one seed, and panics if any promise is broken.
pub fn run_seed(seed: Seed, voters: u32) -> Counts {
    let mut random = fastrand::Rng::with_seed(!seed.0);
    let cluster = Cluster::new(Shape::random(voters, &mut random), seed);
    // A run with only some kinds of fault gets deeper into each than a run with all.
    let mut faults = FAULTS.to_vec();
    random.shuffle(&mut faults);
    faults.truncate(random.usize(2..=FAULTS.len()));
    match cluster.shape.changes {
        Changes::Never => {}
        Changes::ByReconfig => faults.extend(vec![Fault::Reconfig; 1 + faults.len() / 2]),
        Changes::ByFiles => faults.extend(vec![Fault::Roll; 1 + faults.len()]),
    }
    let mut storm = Storm { cluster, random, faults, repairs: Vec::new() };

    match storm.random.u8(..8) {
        0 if storm.cluster.shape.voters >= 3 => storm.fail_over(),
        0..7 => _ = storm.cluster.run_until_stable(),
        // The faults begin in the middle of the first election.
        _ => {}
    }
    storm.add_clients();
    let most = pick(&mut storm.random, [10, 20, 20, 40]);
    for _ in 0..storm.random.u32(4..most) {
        storm.wait();
        storm.strike();
    }
    storm.wait();
    if voters >= 3 && storm.random.u8(..4) == 0 {
        storm.heal_majority();
    }
    storm.cluster.finish();
    let member = storm.random.choice(storm.cluster.in_service().collect::<Vec<_>>());
    let member = member.expect("a membership has members");
    let client = storm.cluster.connect_to(member);
    storm.cluster.write(client, Op::create("/last", b""));
    storm.cluster.counts
}

#[derive(Clone, Copy)]
enum Fault {
    PowerCut,
    Blackout,
    Kill,
    Terminate,
    Pause,
    Stall,
    Isolate,
    /// The others know at once that it is cut off, and it does not.
    Shun,
    Split,
    CutOneWay,
    HoldData,
    Delay,
    BreakLink,
    HangDisk,
    SlowDisk,
    FillDisk,
    TrapDisk,
    FailWrite,
    Damage,
    Rot,
    StrayWrite,
    Wipe,
    HandOver,
    Restore,
    Reconfig,
    /// The next step of a rolling restart with edited files.
    Roll,
}

const FAULTS: [Fault; 28] = {
    use Fault::*;
    [
        PowerCut, PowerCut, Blackout, Kill, Kill, Terminate, Pause, Stall, Isolate, Shun, Split,
        CutOneWay, HoldData, Delay, BreakLink, HangDisk, SlowDisk, TrapDisk, TrapDisk, FillDisk,
        FailWrite, Damage, Rot, Rot, StrayWrite, Wipe, HandOver, Restore,
    ]
};

#[derive(Clone, Copy, PartialEq)]
enum Repair {
    Start,
    Resume,
    Rejoin,
    MendDisk,
}

struct Storm {
    cluster: Cluster,
    random: fastrand::Rng,
    faults: Vec<Fault>,
    repairs: Vec<(Time, MemberId, Repair)>,
}

impl Storm {
    /// A sound ensemble loses its leader, and no client of another member may notice.
    fn fail_over(&mut self) {
        let Storm { cluster, random, .. } = self;
        let leader = cluster.run_until_stable();
        let followers = (1..=3).filter(|&id| id != leader).take(2);
        let clients: Vec<_> = followers.map(|id| cluster.connect_to(id)).collect();
        for &client in &clients {
            cluster.set_habit(client, Habit::Busy(Duration::from_millis(10)));
        }
        cluster.run_events(random.u64(..300));
        let blows = [Cluster::kill, Cluster::terminate, Cluster::cut_power, Cluster::pause];
        pick(random, blows)(cluster, leader);
        cluster.run_events(random.u64(..100));
        for client in clients {
            cluster.set_habit(client, Habit::Idle);
            let has_stayed = cluster.has_stayed(client) && {
                let ticket = cluster.send(client, Op::create("/a", b""));
                cluster.wait(client, ticket).is_some() && cluster.has_stayed(client)
            };
            assert!(has_stayed || cluster.count(Count::Snaps) > 0, "a failover drops {client:?}");
            cluster.disconnect(client);
        }
        cluster.heal();
    }

    fn add_clients(&mut self) {
        let Storm { cluster, random, .. } = self;
        let pause = Duration::from_millis(pick(random, [15, 30, 60]));
        let writers = [Habit::Busy(pause), Habit::Restless(pause)];
        let readers = [Habit::Reading(pause), Habit::Syncing(pause)];
        let timeouts = [SHORT_SESSION_TIMEOUT / 2, SHORT_SESSION_TIMEOUT, SESSION_TIMEOUT];
        for habits in [writers, writers, readers, readers] {
            let client = cluster.add_client(pick(random, timeouts));
            cluster.set_habit(client, pick(random, habits));
        }
    }

    /// Lets time pass. Often it stops just after a delicate moment, which chance would rarely hit.
    fn wait(&mut self) {
        use Count::*;
        let moments = [Elections, Elections, Diffs, Truncs, Snaps, Snapshots, Transactions];
        let moment = self.random.bool().then(|| pick(&mut self.random, moments));
        let longest = if moment.is_some() { 250 } else { pick(&mut self.random, [5, 50, 250]) };
        let end = self.cluster.now() + Duration::from_micros(self.random.u64(..longest * 1000));
        let before = moment.map(|moment| self.cluster.count(moment));
        let has_come = |cluster: &Cluster| moment.map(|moment| cluster.count(moment)) != before;
        while self.cluster.now() < end {
            self.repair();
            let next = self.repairs.iter().map(|&(at, ..)| at).fold(end, Time::min);
            if self.cluster.run_at_most(next - self.cluster.now(), has_come) {
                let events = pick(&mut self.random, [1, 8, 40]);
                return self.cluster.run_events(self.random.u64(..events));
            }
        }
    }

    fn plan(&mut self, id: MemberId, repair: Repair) {
        let longest = pick(&mut self.random, [10, 100, 300, 700]);
        let at = self.cluster.now() + Duration::from_micros(self.random.u64(..longest * 1000));
        self.repairs.push((at, id, repair));
    }

    fn repair(&mut self) {
        let now = self.cluster.now();
        for (_, id, repair) in self.repairs.extract_if(.., |(at, ..)| *at <= now) {
            match repair {
                Repair::Start => self.cluster.start(id),
                Repair::Resume => self.cluster.resume(id),
                Repair::Rejoin => self.cluster.rejoin(id),
                Repair::MendDisk => self.cluster.mend_disk(id),
            }
        }
        for id in self.cluster.shape.members() {
            let is_planned = self.repairs.iter().any(|one| (one.1, one.2) == (id, Repair::Start));
            if !self.cluster.is_running(id) && !is_planned {
                self.plan(id, Repair::Start);
            }
        }
    }

    fn any_member(&mut self) -> MemberId {
        self.random.u32(1..=self.cluster.shape.size())
    }

    /// Half of all blows go to the latest leader, even before it has a quorum in step.
    fn victim(&mut self) -> MemberId {
        let cluster = &self.cluster;
        let leaders = cluster.shape.members().filter(|&id| cluster.has_stance(id, Stance::Leading));
        let leader = leaders.max_by_key(|&id| cluster.status(id).epoch);
        leader.filter(|_| self.random.bool()).unwrap_or_else(|| self.any_member())
    }

    fn strike(&mut self) {
        let id = self.victim();
        let Storm { cluster, random, faults, .. } = self;
        let fault = faults[random.usize(..faults.len())];
        let some_peers: Vec<_> = cluster.peers(id).filter(|_| random.u8(..3) > 0).collect();
        let (peers, is_outward) = (some_peers.iter().copied(), random.bool());
        let ways = peers.clone().map(|peer| if is_outward { (id, peer) } else { (peer, id) });
        let slowness = Duration::from_millis(random.u64(2..60));
        match fault {
            Fault::PowerCut => cluster.cut_power(id),
            Fault::Blackout => peers.chain([id]).for_each(|id| cluster.cut_power(id)),
            Fault::Kill => cluster.kill(id),
            Fault::Terminate => cluster.terminate(id),
            Fault::Pause => cluster.pause(id),
            Fault::Stall => cluster.stall_pipeline(id),
            Fault::Isolate => cluster.isolate(id),
            Fault::Shun => {
                cluster.isolate(id);
                cluster.break_links_to(id);
            }
            Fault::Split => peers.for_each(|peer| cluster.separate(id, peer)),
            Fault::CutOneWay => ways.for_each(|(from, to)| cluster.cut_one_way(from, to)),
            Fault::HoldData => {
                ways.for_each(|(from, to)| cluster.cut_channel(from, to, Channel::Data))
            }
            Fault::Delay => ways.for_each(|(from, to)| cluster.delay(from, to, slowness)),
            Fault::BreakLink => ways.for_each(|(from, to)| cluster.break_link(from, to)),
            Fault::HangDisk => cluster.hang_disk(id),
            Fault::SlowDisk => cluster.slow_disk(id, slowness),
            Fault::TrapDisk => {
                let mishap = pick(random, [Mishap::Error, Mishap::Kill, Mishap::PowerCut]);
                cluster.trap_disk(id, random.u32(..30), mishap);
            }
            Fault::FillDisk => cluster.fill_disk(id),
            Fault::Damage | Fault::Rot | Fault::StrayWrite | Fault::Wipe
                if !cluster.can_bear_harm(id) => {}
            Fault::FailWrite => cluster.spoil_write(id, WriteFault::Failed),
            Fault::Rot => {
                let last = Rot::BatchOf(cluster.last_on_disk(id));
                let places = [Rot::Identity, Rot::Snapshot, Rot::Snapshot, Rot::Segment];
                let places = [pick(random, places), pick(random, [Rot::Batch, Rot::Batch, last])];
                // Else it runs on, and may meet the damage while it brings another member in step.
                if random.u8(..3) == 0 {
                    cluster.cut_power(id);
                }
                cluster.rot(id, pick(random, places));
            }
            Fault::StrayWrite => {
                use WriteFault::*;
                cluster.spoil_write(id, pick(random, [Lost, Lost, WrongOffset, WrongSegment]));
            }
            Fault::Damage => {
                use crate::Damage::*;
                let kinds = [Identity, NewestSnapshot, SnapshotVersion, LostSegment];
                cluster.cut_power(id);
                cluster.damage(id, pick(random, kinds));
            }
            Fault::Wipe => cluster.wipe(id),
            Fault::HandOver => cluster.hand_over(id, random.u32(1..=cluster.shape.size())),
            Fault::Restore if !cluster.are_all_sound() => {}
            Fault::Restore => {
                _ = cluster.try_restore(id, random.u32(..=cluster.committed().epoch() + 1))
            }
            Fault::Reconfig => cluster.reconfigure_at_random(),
            Fault::Roll => cluster.roll_at_random(),
        }
        match fault {
            // Often the next blow falls while the change is under way, and parts the ensemble.
            Fault::Reconfig | Fault::Restore | Fault::HandOver if random.u8(..3) > 0 => {
                cluster.run_events(random.u64(..60));
                if random.bool() {
                    self.split();
                }
                self.strike();
            }
            Fault::Pause | Fault::Stall => self.plan(id, Repair::Resume),
            Fault::HangDisk | Fault::SlowDisk | Fault::FillDisk => self.plan(id, Repair::MendDisk),
            Fault::BreakLink => cluster.counts[Count::Partitions] += 1,
            Fault::Isolate
            | Fault::Shun
            | Fault::Split
            | Fault::CutOneWay
            | Fault::HoldData
            | Fault::Delay => {
                cluster.counts[Count::Partitions] += 1;
                self.plan(id, Repair::Rejoin);
            }
            _ => {}
        }
    }

    /// Parts the machines in two, with no link between the parts.
    fn split(&mut self) {
        let members = self.cluster.shape.members();
        let (some, others): (Vec<_>, Vec<_>) = members.partition(|_| self.random.bool());
        for &id in &some {
            others.iter().for_each(|&other| self.cluster.separate(id, other));
            self.plan(id, Repair::Rejoin);
        }
    }

    /// One member stays as troubled as it is, and the others must take writes all the same.
    fn heal_majority(&mut self) {
        let (outcast, cluster) = (self.victim(), &mut self.cluster);
        if !cluster.can_bear_harm(outcast) {
            return;
        }
        let healthy: Vec<_> = cluster.peers(outcast).collect();
        for &id in &healthy {
            cluster.mend_disk(id);
            cluster.resume(id);
            healthy.iter().filter(|&&peer| peer < id).for_each(|&peer| cluster.reconnect(id, peer));
        }
        let client = cluster.add_client(SESSION_TIMEOUT);
        let ends = healthy.iter().chain([&outcast]).filter_map(|&id| cluster.replica(id));
        let end = ends.map(|replica| replica.state().zxid()).fold(cluster.committed(), Zxid::max);
        let marker = cluster.shape.first_counter;
        let has_written =
            |cluster: &Cluster| cluster.committed() > end && cluster.committed().counter() > marker;
        // The outcast may go on leading those who still hear it, so the client asks each in turn.
        let goes_on = healthy.iter().cycle().take(ATTEMPTS).any(|&member| {
            healthy.iter().for_each(|&id| cluster.start(id));
            cluster.dial(client, member);
            cluster.run_at_most(LEADER_TIMEOUT, has_written)
        });
        // A member that has missed a change needs a quorum of the membership that it knows.
        let is_excused = !cluster.can_spare(outcast);
        assert!(
            goes_on || is_excused,
            "a sound majority commits no new write, with {outcast} in trouble"
        );
    }
}
