//! What an operator does to an ensemble: changing its membership, its leader and its state.

use zabra_engine::state::State;
use zabra_engine::tree::{Body, Meta};
use zabra_proto::Zxid;
use zabra_zab::{Input, MemberId, Membership, Mode, Restoration, Roster};

use crate::shape::pick;
use crate::{Call, Changes, ClientId, Cluster, Count, Edit, Ticket};

/// The only node in the backup.
pub const RESTORED: &str = "/restored";

#[derive(Default)]
pub(crate) struct Operator {
    /// Every reconfig that was sent.
    asked: Vec<Edit>,
    /// The files of the last rolling restart, and who has yet to get them.
    roll: Option<(Membership, Vec<MemberId>)>,
    /// Where the last backup was to go.
    restored: Option<Zxid>,
}

impl Operator {
    pub fn has_acted(&self) -> bool {
        !self.asked.is_empty() || self.roll.is_some()
    }

    pub fn is_rolling(&self) -> bool {
        self.roll.as_ref().is_some_and(|(_, waiting)| !waiting.is_empty())
    }
}

pub fn membership(
    voters: impl IntoIterator<Item = MemberId>,
    observers: impl IntoIterator<Item = MemberId>,
) -> Membership {
    let line = |id, role| (format!("server.{id}"), format!("zk{id}:2888:3888:{role};2181"));
    let voters = voters.into_iter().map(|id| line(id, "participant"));
    let observers = observers.into_iter().map(|id| line(id, "observer"));
    Membership::from_lines(voters.chain(observers)).expect("the lines are well formed")
}

/// Machines and their files.
impl Cluster {
    /// The latest that is committed.
    pub fn membership(&self) -> &Membership {
        self.oracle.ledger.membership()
    }

    pub fn files(&self, id: MemberId) -> &Membership {
        &self.machines[id].files
    }

    /// Gives a machine files by hand: the present members and, if it is to join them, itself.
    pub(crate) fn provision(&mut self, id: MemberId) {
        let mut lines = self.membership().lines();
        if self.shape.changes == Changes::ByReconfig && self.membership().server(id).is_none() {
            let votes = self.random.bool() && !lines.contains("group");
            lines += &if votes { membership([id], []) } else { membership([], [id]) }.lines();
        }
        self.machines[id].files = lines.parse().expect("the lines are well formed");
    }

    /// A server with no data takes its files at their word, so they must name the present members.
    pub(crate) fn on_emptied(&mut self, id: MemberId) {
        self.oracle.ledger.on_wiped(id);
        self.machines[id].batches = Default::default();
        if self.shape.changes == Changes::ByReconfig {
            self.provision(id);
        }
    }

    /// Nothing waits for the files, so a crash may leave them behind.
    pub(crate) fn on_roster(&mut self, id: MemberId, roster: &Roster) {
        if self.shape.changes == Changes::ByReconfig {
            if self.random.u8(..4) > 0 {
                self.machines[id].files = Membership::clone(&roster.committed);
            }
            self.peers(id).for_each(|peer| self.redial(id, peer));
        }
    }

    /// With reconfiguration off, a server that is not in its own files does not start.
    pub(crate) fn is_in_service(&self, id: MemberId) -> bool {
        self.shape.changes != Changes::ByFiles || self.files(id).server(id).is_some()
    }

    pub(crate) fn in_service(&self) -> impl Iterator<Item = MemberId> {
        self.shape.members().filter(|&id| self.is_in_service(id))
    }

    /// A member dials those that it knows, and admits others only with reconfiguration on.
    pub(crate) fn would_link(&self, one: MemberId, other: MemberId) -> bool {
        let knows = |id, peer| {
            let mut known = self.replica(id).into_iter().flat_map(|one| one.roster().memberships());
            known.any(|membership| membership.server(peer).is_some())
        };
        match self.shape.changes {
            Changes::ByReconfig => knows(one, other) || knows(other, one),
            Changes::Never | Changes::ByFiles => knows(one, other) && knows(other, one),
        }
    }

    /// The committed membership, and those that may come next.
    pub(crate) fn memberships_in_play(&self) -> impl Iterator<Item = &Membership> {
        let open = self.operator.asked.iter().filter(|edit| edit.from == *self.membership());
        let rolled = self.operator.roll.iter().map(|(files, _)| files);
        open.map(|edit| &edit.to).chain(rolled).chain([self.membership()])
    }

    /// Whether the others are a quorum, whichever membership they go by.
    pub(crate) fn can_spare(&self, id: MemberId) -> bool {
        let members = self.shape.members().filter(|&one| self.oracle.ledger.is_filled(one));
        let believed = members.filter_map(|one| self.replica(one));
        let believed = believed.flat_map(|replica| replica.roster().memberships());
        self.memberships_in_play().chain(believed).all(|one| one.is_quorum(|voter| voter != id))
    }
}

/// Reconfiguration.
impl Cluster {
    /// Asks for a change of the committed membership, without waiting for the reply.
    pub fn reconfigure(&mut self, client: ClientId, to: Membership) -> Ticket {
        let edit = Edit { from: self.membership().clone(), to, is_whole: self.random.bool() };
        self.operator.asked.push(edit.clone());
        self.send(client, Call::Reconfig(Box::new(edit)))
    }

    pub(crate) fn reconfigure_at_random(&mut self) {
        let clients = (0..self.clients.len() as u16).map(ClientId);
        let connected: Vec<_> = clients.filter(|&client| self.is_connected(client)).collect();
        let Some(client) = self.random.choice(connected) else { return };
        let to = match self.random.u8(..4) {
            0 => self.with_one_changed(),
            1 => self.with_groups(),
            _ => self.any_membership(),
        };
        // Nobody can tell that a disk has rotted, but some memberships could not outlive that.
        if self.are_all_sound() || to.is_quorum(|id| self.is_whole(id)) {
            self.reconfigure(client, to);
        }
    }

    fn any_membership(&mut self) -> Membership {
        let mut ids: Vec<_> = self.shape.members().collect();
        self.random.shuffle(&mut ids);
        let (voters, others) = ids.split_at(self.random.usize(1..=ids.len()));
        membership(voters.to_vec(), others.iter().copied().filter(|_| self.random.bool()))
    }

    fn with_groups(&mut self) -> Membership {
        let plain = self.any_membership();
        let (mut lines, mut groups) = (plain.lines(), [const { Vec::new() }; 3]);
        for id in plain.voters() {
            groups[self.random.usize(..3)].push(id.to_string());
            lines += &format!("weight.{id}={}\n", pick(&mut self.random, [0, 1, 1, 1, 2]));
        }
        for (group, ids) in groups.iter().enumerate().filter(|(_, ids)| !ids.is_empty()) {
            lines += &format!("group.{group}={}\n", ids.join(":"));
        }
        // It fails if no voter has any weight.
        lines.parse().unwrap_or(plain)
    }

    /// One machine becomes a voter, an observer or neither.
    fn with_one_changed(&mut self) -> Membership {
        let (id, role) = (self.random.u32(1..=self.shape.size()), self.random.u8(..4));
        let others = self.membership().servers().iter().filter(|server| server.id != id);
        let with =
            |observer| others.clone().filter(move |one| one.observer == observer).map(|one| one.id);
        let votes = role < 2 || with(false).count() == 0;
        let observes = role == 2 && !votes;
        membership(with(false).chain(votes.then_some(id)), with(true).chain(observes.then_some(id)))
    }
}

/// Rolling restarts.
impl Cluster {
    /// Restarts a member with other files, or stops it for good if it is not in them.
    pub fn restart_with(&mut self, id: MemberId, files: &Membership) {
        note!(self, "{id} gets new files, with voters {:?}", files.voters().collect::<Vec<_>>());
        self.kill(id);
        self.machines[id].files = files.clone();
        self.start(id);
    }

    pub(crate) fn roll_at_random(&mut self) {
        let is_in_step = |id| {
            self.is_whole(id)
                && self.mode(id) != Mode::Looking
                && self.files(id) == self.membership()
        };
        if !self.operator.is_rolling() && self.in_service().all(is_in_step) && self.are_all_sound()
        {
            let mut waiting: Vec<_> = self.shape.members().collect();
            self.random.shuffle(&mut waiting);
            self.operator.roll = Some((self.with_one_changed(), waiting));
            self.counts[Count::Rolls] += 1;
        }
        self.roll_on();
    }

    fn roll_on(&mut self) {
        if let Some((files, waiting)) = &mut self.operator.roll
            && let Some(id) = waiting.pop()
        {
            let files = files.clone();
            self.restart_with(id, &files);
        }
    }

    pub(crate) fn finish_roll(&mut self) {
        while self.operator.is_rolling() {
            self.roll_on();
        }
    }
}

/// Leadership and backups.
impl Cluster {
    /// Asks member `id` to have `to` lead.
    pub fn hand_over(&mut self, id: MemberId, to: MemberId) {
        note!(self, "{id} is asked to have {to} lead");
        self.give(id, [Input::HandOver(to)]);
    }

    /// Takes a step towards restoring a backup from `epoch`. Tells where, if that was the last step.
    pub fn try_restore(&mut self, id: MemberId, epoch: u32) -> Option<Zxid> {
        note!(self, "{id} is asked to restore a backup from epoch {epoch}");
        let Some(point) = self.replica(id)?.restore_point(epoch) else {
            self.give(id, [Input::Lead { above: epoch }]);
            return None;
        };
        let (zxid, body) = (point.zxid, Body { data: Some(Some(&[])), acl: None });
        let backup =
            State::import(Zxid::new(epoch, 7), [], [(RESTORED.as_bytes(), Meta::default(), body)]);
        let restoration = Restoration::new(point, backup.expect("it has a parent"), [7; 16]);
        self.operator.restored = Some(zxid);
        self.give(id, [Input::Restore(Box::new(restoration.expect("the backup is sound")))]);
        Some(zxid)
    }

    /// Whether some member may have to undo a restore, and so be without its data for a while.
    pub(crate) fn may_revoke(&self) -> bool {
        let is_open = |point| self.in_service().any(|id| self.last_on_disk(id) <= point);
        self.operator.restored.is_some_and(is_open)
    }
}
