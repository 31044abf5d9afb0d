//! A replica, a connection core and a store, joined by hand. Its disk answers at once.

use std::collections::VecDeque;
use std::time::Duration;

use zabra_engine::Time;
use zabra_engine::front::{self, ConnectionId, Feed, Front};
use zabra_engine::state::{Rules, SweepRules};
use zabra_engine::store::{BLOCK, LogSettings, Store};
use zabra_proto::jute::Put;
use zabra_proto::{ConnectRequest, frame};
use zabra_zab::{
    Action, Clock, Fault, Input, Limits, MemberId, Membership, Message, Replica, Settings, Slices,
    SnapshotRules,
};

use crate::MemoryDisk;

const SECOND: Duration = Duration::from_secs(1);
const LOG: LogSettings = LogSettings { segment_size: 3 * BLOCK as u64, enabled: true };

pub struct Member {
    pub replica: Replica,
    pub front: Front,
    /// For its peers.
    pub outbox: VecDeque<(MemberId, Message)>,
    pub hung_up: Vec<MemberId>,
    pub exit: Option<Result<(), Fault>>,
    /// Whether the core is shown what the replica commits.
    pub feeds_core: bool,
    disk: MemoryDisk,
    store: Store<MemoryDisk>,
    feed: VecDeque<Feed>,
    now: Time,
}

impl Member {
    /// Member `id` of `voters`.
    pub fn start(disk: &MemoryDisk, id: MemberId, voters: MemberId) -> Result<Member, Fault> {
        let (store, recovered) = Store::open(disk.clone(), MemoryDisk::dirs(), LOG, id.into())?;
        let seed = u64::from(id) << 32 | u64::from(recovered.promise.epoch);
        let mut replica = Replica::new(settings(id, voters), recovered, clock(Time::ZERO), seed)?;
        let front = Front::new(0, front_settings(), replica.reader(), Box::new(|| [7; 16]));
        let (outbox, hung_up, exit, feed, now) = Default::default();
        let (disk, feeds_core) = (disk.clone(), true);
        let mut member =
            Member { replica, front, outbox, hung_up, exit, feeds_core, disk, store, feed, now };
        member.step(None);
        Ok(member)
    }

    /// Goes on until only a peer, a client or time can bring more to do.
    pub fn step(&mut self, input: Option<Input>) {
        let mut inputs = Vec::from_iter(input);
        while self.exit.is_none() {
            let actions: Vec<_> = self.replica.step(clock(self.now), inputs.drain(..)).collect();
            inputs.extend(actions.into_iter().filter_map(|action| self.carry_out(action)));
            if self.feeds_core {
                self.front.catch_up(self.now, || self.feed.pop_front());
            }
            inputs.extend(self.front.take_upstream().map(Input::Upstream));
            if inputs.is_empty() {
                return;
            }
        }
    }

    fn carry_out(&mut self, action: Action) -> Option<Input> {
        match action {
            Action::Write(write) => {
                let file = self.store.segment_path(write.segment);
                self.disk.write_at(&file, write.offset, &write.parts.concat());
                return Some(Input::Written);
            }
            Action::Chore(chore) => return Some(Input::Done(self.store.perform(chore))),
            Action::Send(peer, message) => self.outbox.push_back((peer, message)),
            Action::HangUp(peer) => self.hung_up.push(peer),
            Action::Roster(_) => {}
            Action::Feed(_, feed) => self.feed.push_back(feed),
            Action::Publish(mark) => mark.publish(),
            Action::Exit(exit) => self.exit = Some(exit),
        }
        None
    }

    pub fn pass(&mut self, time: Duration) {
        self.now += time;
        self.step(None);
    }

    pub fn connect(&mut self) -> ConnectionId {
        self.front.connect(([127, 0, 0, 1], 9).into(), self.now)
    }

    /// A connection that has asked for a new session.
    pub fn open_session(&mut self) -> ConnectionId {
        let client = self.connect();
        self.exchange(client, &handshake());
        client
    }

    /// Returns all that the client has been sent since it last looked.
    pub fn exchange(&mut self, client: ConnectionId, bytes: &[u8]) -> Vec<u8> {
        self.front.receive(client, bytes);
        self.step(None);
        let mut received = Vec::new();
        while self.front.needs(client).is_some_and(|needs| needs.send) {
            let mut part = Vec::new();
            self.front.take_output(client, &mut part);
            self.front.on_sent(client);
            received.append(&mut part);
        }
        received
    }
}

pub fn handshake() -> Vec<u8> {
    let mut bytes = Vec::new();
    let request = ConnectRequest { timeout_ms: 4000, password: &[7; 16], ..Default::default() };
    frame::write(&mut bytes, |out| _ = out.put(request));
    bytes
}

fn clock(now: Time) -> Clock {
    Clock { now, wall_ms: 1_800_000_000_000 + now.as_millis() as i64 }
}

fn settings(id: MemberId, voters: MemberId) -> Settings {
    Settings {
        id,
        membership: (voters > 1).then(|| {
            let lines = (1..=voters).map(|id| (format!("server.{id}"), format!("zk{id}:1:2")));
            Membership::from_lines(lines).expect("the lines are well formed")
        }),
        reconfig: Some(Limits { min_voters: 2, several_addresses: true }),
        observer_masters: false,
        creates_data: true,
        lanes: 1,
        tick: SECOND,
        init_limit: 5 * SECOND,
        sync_limit: 5 * SECOND,
        leader_timeout: SECOND,
        report_interval: SECOND / 10,
        leader_serves: true,
        rules: Rules { skip_acl: false, enforce_quota: true, allow_ttl: true, ..Rules::default() },
        sweeps: SweepRules { interval: SECOND, max_per_minute: 6000, max_never_used: None },
        snapshots: SnapshotRules {
            after_txns: Some(12),
            after_bytes: None,
            retain: 3,
            purge_interval: Some(Duration::ZERO),
        },
        slices: Slices { nodes: 2, interval: Duration::ZERO },
        window: 2 * BLOCK,
        first_counter: 0,
    }
}

fn front_settings() -> front::Settings {
    front::Settings {
        max_frame: BLOCK,
        limits: Default::default(),
        outstanding_limit: 100,
        min_session_timeout: SECOND,
        max_session_timeout: 4 * SECOND,
        handshake_timeout: SECOND,
        report_interval: SECOND / 10,
        ..front::Settings::default()
    }
}
