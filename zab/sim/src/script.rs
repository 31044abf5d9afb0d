//! The words that scenarios are written in. Each runs the cluster for as long as it takes.

use zabra_engine::front::Upstream;
use zabra_engine::submission::{Command, LOCAL, Submission};
use zabra_proto::jute::Put;
use zabra_proto::{ErrorCode, EventType, OPEN_ACL, OpCode, SessionId, Zxid};
use zabra_zab::{Input, MemberId, Mode, Roster, Stance, Status};

use crate::{Call, Changes, ClientId, Cluster, Habit, Reply, SESSION_TIMEOUT, Ticket};

/// Members.
impl Cluster {
    /// Waits for a leader, and returns it and the other members that are running.
    #[track_caller]
    pub fn elect<const OTHERS: usize>(&mut self) -> (MemberId, [MemberId; OTHERS]) {
        let leader = self.run_until_stable();
        let others: Vec<_> = self.peers(leader).filter(|&id| self.is_running(id)).collect();
        (leader, others.try_into().expect("so many other members are running"))
    }

    /// Waits until a leader has a quorum, and all who can reach it serve and have all that is
    /// committed now. Returns that leader.
    #[track_caller]
    pub fn run_until_stable(&mut self) -> MemberId {
        let committed = self.committed();
        self.run_until(|cluster| cluster.stable_leader(committed).is_some());
        self.stable_leader(committed).expect("it was just found")
    }

    fn stable_leader(&self, committed: Zxid) -> Option<MemberId> {
        let leader = self.leader()?;
        let is_well = |id| self.is_awake(id) && !self.machines[id].disk_hangs;
        let (epoch, mut serving) = (self.status(leader).epoch, Vec::new());
        let can_reach = |id| {
            self.network.is_clear(id, leader)
                && (self.shape.changes != Changes::ByFiles || self.would_link(id, leader))
        };
        for id in self.shape.members().filter(|&id| is_well(id) && can_reach(id)) {
            let replica = self.replica(id)?;
            let serves = replica.mode() != Mode::Looking && replica.status().epoch == epoch;
            (serves && replica.state().committed() >= committed).then_some(())?;
            serving.push(id);
        }
        let roster = self.replica(leader)?.roster();
        let stays = roster.pending.is_none() && roster.votes(leader);
        (is_well(leader) && stays && roster.is_quorum(|id| serving.contains(&id))).then_some(leader)
    }

    /// Of those who believe that they lead, the one with the latest epoch.
    pub fn leader(&self) -> Option<MemberId> {
        let leaders = self.shape.members().filter(|&id| self.mode(id) == Mode::Leader);
        leaders.max_by_key(|&id| self.status(id).epoch)
    }

    /// A member that is down counts as looking.
    pub fn mode(&self, id: MemberId) -> Mode {
        self.replica(id).map_or(Mode::Looking, |replica| replica.mode())
    }

    #[track_caller]
    pub fn status(&self, id: MemberId) -> Status {
        self.replica(id).expect("the member is running").status()
    }

    pub fn has_stance(&self, id: MemberId, stance: Stance) -> bool {
        self.replica(id).is_some_and(|replica| replica.status().stance == stance)
    }

    /// The furthest that any member has committed.
    pub fn committed(&self) -> Zxid {
        self.oracle.ledger.committed()
    }

    /// The end of the history that a power cut would leave the member with.
    pub fn last_on_disk(&self, id: MemberId) -> Zxid {
        self.oracle.ledger.last_on_disk(id)
    }

    /// A node's data in a member's tree, committed or not.
    #[track_caller]
    pub fn data_at(&self, id: MemberId, path: &str) -> Option<&[u8]> {
        let tree = self.replica(id).expect("the member is running").state().head();
        tree.node(path.as_bytes())?.data()
    }

    /// How many members the leader is streaming to.
    pub fn learners(&self, leader: MemberId) -> usize {
        self.replica(leader).map_or(0, |replica| replica.summary().learners.len())
    }

    /// Tells the oracle that this member's state is about to be spoiled.
    pub fn expect_corruption(&mut self, id: MemberId) {
        self.oracle.corrupted = Some(id);
    }

    /// How every run ends. Once the faults are over, all members must come to hold exactly the
    /// model's tree and sessions, and again after all have lost power at once.
    #[track_caller]
    pub fn finish(&mut self) {
        let members = self.shape.members();
        self.finish_roll();
        self.heal();
        (0..self.clients.len()).for_each(|id| self.set_habit(ClientId(id as u16), Habit::Idle));
        self.audit();
        members.for_each(|id| self.cut_power(id));
        self.heal();
        self.audit();
    }

    #[track_caller]
    fn audit(&mut self) {
        let is_at_rest = |cluster: &Cluster| {
            let committed = cluster.committed();
            let has_all = |id| {
                let state = cluster.replica(id).map(|replica| replica.state());
                state.is_some_and(|state| state.zxid() == committed && !state.is_staging())
            };
            cluster.in_service().all(has_all) && cluster.stable_leader(committed).is_some()
        };
        // A member may yet act on an order to stop, or on a failure, from before the faults ended.
        let has_exited =
            |cluster: &Cluster| cluster.in_service().find(|&id| !cluster.is_running(id));
        while !is_at_rest(self) {
            self.run_until(|cluster| has_exited(cluster).is_some() || is_at_rest(cluster));
            has_exited(self).into_iter().for_each(|id| self.start(id));
        }
        for id in self.in_service() {
            let replica = self.replica(id).expect("all are at rest");
            self.oracle.audit(id, replica.state());
            let Roster { committed, pending } = replica.roster();
            let agrees = **committed == *self.membership() && pending.is_none();
            assert!(agrees || self.shape.is_standalone(), "member {id} has {:?}", replica.roster());
        }
    }
}

/// Clients.
impl Cluster {
    /// A new client with a new session.
    #[track_caller]
    pub fn connect_to(&mut self, member: MemberId) -> ClientId {
        let client = self.add_client(SESSION_TIMEOUT);
        assert!(self.move_to(client, member), "member {member} turns a new client away");
        client
    }

    /// Dials, and tells whether the member accepts the session.
    #[must_use]
    pub fn move_to(&mut self, client: ClientId, member: MemberId) -> bool {
        self.dial(client, member);
        self.run_until(|cluster| {
            cluster.client(client).connection.as_ref().is_none_or(|one| one.is_open)
        });
        self.is_connected(client)
    }

    pub fn is_connected(&self, client: ClientId) -> bool {
        self.client(client).connection.as_ref().is_some_and(|connection| connection.is_open)
    }

    /// Whether it still has the first connection that it made.
    pub fn has_stayed(&self, client: ClientId) -> bool {
        self.is_connected(client) && self.client(client).connections_made == 1
    }

    pub fn was_told_expired(&self, client: ClientId) -> bool {
        self.client(client).expiries > 0
    }

    pub fn events(&self, client: ClientId) -> Vec<(EventType, &str)> {
        self.client(client).events.iter().map(|(event, path)| (*event, path.as_str())).collect()
    }

    /// Sends a call without waiting for its reply.
    pub fn send(&mut self, client: ClientId, call: impl Into<Call>) -> Ticket {
        self.send_all(client, [call.into()])[0]
    }

    /// Hands a member a create from a local session, of which the cores and the model know nothing.
    /// The model leaves out what is under `/zookeeper`.
    pub fn create_locally(&mut self, member: MemberId, path: &str) {
        let (lane, mut body, mut submissions) = (self.shape.lanes, Vec::new(), Vec::new());
        body.put(path.as_bytes()).put(&b""[..]).put(OPEN_ACL).put(0i32);
        let (generation, opcode, body) = (LOCAL, OpCode::Create, &body[..]);
        let command = Command::Write { generation, xid: 0, credentials: &[], opcode, body };
        submissions.put(Submission { lane, session: SessionId(1), command });
        let upstream = Upstream { lane, restarts: 0, submissions, count: 1, barrier: None };
        self.give(member, [Input::Upstream(upstream)]);
    }

    /// Waits for a reply. `None` means that the connection was lost first.
    #[track_caller]
    pub fn wait(&mut self, client: ClientId, ticket: Ticket) -> Option<Reply> {
        self.run_until(|cluster| cluster.reply(ticket).is_some() || !cluster.is_connected(client));
        self.reply(ticket).cloned()
    }

    /// Sends a call that must be answered, and returns the reply.
    #[track_caller]
    pub fn call(&mut self, client: ClientId, call: impl Into<Call>) -> Reply {
        let ticket = self.send(client, call);
        self.wait(client, ticket).expect("the connection holds")
    }

    /// Makes a write that must succeed, and returns its zxid.
    #[track_caller]
    pub fn write(&mut self, client: ClientId, call: impl Into<Call>) -> Zxid {
        let Reply { zxid, body } = self.call(client, call);
        assert_eq!(body.err(), None::<ErrorCode>, "the write fails");
        zxid
    }

    pub fn reply(&self, ticket: Ticket) -> Option<&Reply> {
        self.oracle.sent(ticket).reply.as_ref()
    }

    /// What a write came to if it is committed, whether or not its client has heard.
    pub fn effect(&self, ticket: Ticket) -> Option<&Reply> {
        self.oracle.sent(ticket).effect.as_ref()
    }
}
