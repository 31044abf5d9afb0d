//! Whatever a peer sends, a member goes on, hangs up or stops with a reason. It never panics.
//!
//! Peers are trusted, so one that lies can corrupt the state, and nothing is asserted about that.

use std::time::Duration;

use zabra_proto::jute::{Put, Reader};
use zabra_zab::{Input, MemberId, Message, Mode};

use crate::MemoryDisk;
use crate::input::Choices;
use crate::member::Member;
use crate::sample::REQUESTS;

const VOTERS: MemberId = 3;
const HEARTBEAT: Duration = Duration::from_millis(125);

/// Member `id` is at index `id - 1`.
struct Ensemble(Vec<Member>);

pub fn peer_frames(input: &[u8]) {
    let mut ensemble = Ensemble((1..=VOTERS).map(blank_member).collect());
    (1..=VOTERS).for_each(|id| ensemble.relink(id, id % VOTERS + 1));
    (0..4).for_each(|_| ensemble.pass(HEARTBEAT));
    assert!(ensemble.0.iter().all(|member| member.replica.mode() != Mode::Looking), "no leader");
    let client = ensemble.member(1).open_session();
    ensemble.pass(HEARTBEAT);
    // A core relies on its own replica, which a lie could mislead about whose write is whose.
    ensemble.0.iter_mut().for_each(|member| member.feeds_core = false);

    let mut choices = Choices(input);
    while !choices.is_spent() {
        let from = 1 + choices.below(VOTERS as usize) as MemberId;
        let to = (from + choices.below(2) as MemberId) % VOTERS + 1;
        match choices.below(16) {
            0 => ensemble.receive(from, to, choices.bytes()),
            1 => ensemble.relink(from, to),
            2 => ensemble.pass(HEARTBEAT * choices.below(12) as u32),
            3 if from > 1 => {
                *ensemble.member(from) = blank_member(from);
                ensemble.member(from).feeds_core = false;
                (1..=VOTERS).filter(|&id| id != from).for_each(|id| ensemble.relink(from, id));
            }
            3..=5 => {
                let requests = &REQUESTS[..=choices.below(12)];
                ensemble.member(1).exchange(client, &requests.concat());
            }
            6..=9 => ensemble.deliver(from, |bytes| choices.edit(bytes)),
            _ => (0..4).for_each(|_| ensemble.deliver(from, |_| ())),
        }
    }
    ensemble.pass(HEARTBEAT);
}

fn blank_member(id: MemberId) -> Member {
    Member::start(&MemoryDisk::default(), id, VOTERS).expect("the disk is new")
}

impl Ensemble {
    fn member(&mut self, id: MemberId) -> &mut Member {
        &mut self.0[id as usize - 1]
    }

    fn relink(&mut self, one: MemberId, other: MemberId) {
        for (id, peer) in [(one, other), (other, one)] {
            let member = self.member(id);
            member.outbox.retain(|&(to, _)| to != peer);
            member.hung_up.retain(|&to| to != peer);
            member.step(Some(Input::LinkUp(peer)));
        }
    }

    fn receive(&mut self, from: MemberId, to: MemberId, bytes: &[u8]) {
        if let Ok(message) = Reader::new(bytes).get::<Message>() {
            self.member(to).step(Some(Input::Message(from, message)));
        }
    }

    /// Passes on a member's next message, if it has one.
    fn deliver(&mut self, from: MemberId, edit: impl FnOnce(&mut [u8])) {
        let Some((to, message)) = self.member(from).outbox.pop_front() else { return };
        let mut bytes = Vec::new();
        edit(bytes.put(message));
        self.receive(from, to, &bytes);
    }

    /// Members that have been lied to may never agree, so only so many messages are passed on.
    fn pass(&mut self, time: Duration) {
        for id in 1..=VOTERS {
            self.member(id).pass(time);
            std::mem::take(&mut self.member(id).hung_up).iter().for_each(|&to| self.relink(id, to));
        }
        for id in (1..=VOTERS).cycle().take(150) {
            self.deliver(id, |_| ());
        }
    }
}
