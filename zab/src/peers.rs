//! The links to the other members, and the last that each has said of itself.

use std::time::Duration;

use zabra_engine::Time;
use zabra_proto::Zxid;

use crate::{Action, Body, MemberId, Membership, Message, Payload, Status};

/// Several can be late or lost before a peer counts as gone.
const HEARTBEATS_PER_TIMEOUT: u32 = 8;

struct Link {
    peer: MemberId,
    heard_at: Time,
    /// The peer's turn and status.
    status: Option<(u64, Status)>,
    is_foreign: bool,
    /// What it was last told, and when.
    told: Option<(u64, Status)>,
    told_at: Time,
    told_version: Zxid,
}

pub struct Peers {
    links: Vec<Link>,
    timeout: Duration,
}

/// Whether two members' data can belong together. Zero stands for not known yet.
pub fn same_ensemble(one: u64, other: u64) -> bool {
    one == other || one == 0 || other == 0
}

impl Peers {
    pub fn new(timeout: Duration) -> Peers {
        Peers { links: Vec::new(), timeout }
    }

    pub fn link_up(&mut self, peer: MemberId, now: Time) {
        self.link_down(peer);
        self.links.push(Link {
            peer,
            heard_at: now,
            status: None,
            is_foreign: false,
            told: None,
            told_at: now,
            told_version: Zxid::ZERO,
        });
    }

    pub fn link_down(&mut self, peer: MemberId) {
        self.links.retain(|link| link.peer != peer);
    }

    pub fn is_linked(&self, peer: MemberId) -> bool {
        self.links.iter().any(|link| link.peer == peer)
    }

    pub fn hear(&mut self, peer: MemberId, turn: u64, status: Status, ensemble: u64, now: Time) {
        let Some(link) = self.links.iter_mut().find(|link| link.peer == peer) else { return };
        let is_foreign = !same_ensemble(ensemble, status.ensemble);
        if is_foreign && !link.is_foreign {
            tracing::error!(
                "member {peer} and this one hold different data: one of them has the data of \
                 another ensemble. They ignore each other until its dataDir and dataLogDir are \
                 put right or moved aside."
            );
        }
        (link.heard_at, link.is_foreign) = (now, is_foreign);
        link.status = (!is_foreign).then_some((turn, status));
    }

    pub fn statuses(&self) -> impl Iterator<Item = (MemberId, Status)> {
        self.links.iter().filter_map(|link| Some((link.peer, link.status?.1)))
    }

    /// A peer's turn and status.
    pub fn status(&self, peer: MemberId) -> Option<(u64, Status)> {
        self.links.iter().find(|link| link.peer == peer)?.status
    }

    pub fn silent(&self, now: Time) -> Option<MemberId> {
        self.links.iter().find(|link| now >= link.heard_at + self.timeout).map(|link| link.peer)
    }

    /// Sends the status to those who have not had it, or not lately.
    pub fn announce(&mut self, turn: u64, status: Status, now: Time, actions: &mut Vec<Action>) {
        let interval = self.timeout / HEARTBEATS_PER_TIMEOUT;
        // Between elections `last` changes with every batch, and nobody waits to hear that.
        let is_news = |told: Option<(u64, Status)>| match (told, status.stance) {
            (None, _) => true,
            (Some(told), crate::Stance::Looking) => told != (turn, status),
            (Some(told), _) => told != (turn, Status { last: told.1.last, ..status }),
        };
        for link in &mut self.links {
            if now >= link.told_at + interval || is_news(link.told) {
                (link.told, link.told_at) = (Some((turn, status)), now);
                let body = Body::Status { status };
                actions.push(Action::Send(link.peer, Message { turn, body }));
            }
        }
    }

    /// Sends a committed membership to those who have yet to hear of it.
    pub fn spread(&mut self, membership: &Membership, actions: &mut Vec<Action>) {
        for link in &mut self.links {
            let known = link.status.and_then(|(_, status)| status.version);
            if known.is_some_and(|known| known.max(link.told_version) < membership.version) {
                link.told_version = membership.version;
                let body = Body::Members { text: Payload(membership.to_string().into()) };
                actions.push(Action::Send(link.peer, Message { turn: 0, body }));
            }
        }
    }

    pub fn next_deadline(&self) -> Option<Time> {
        let interval = self.timeout / HEARTBEATS_PER_TIMEOUT;
        let due = |link: &Link| (link.told_at + interval).min(link.heard_at + self.timeout);
        self.links.iter().map(due).min()
    }
}
