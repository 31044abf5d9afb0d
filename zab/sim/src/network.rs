//! The links between members. Like TCP, a channel delays and breaks, but never skips or reorders.

use std::collections::VecDeque;
use std::time::Duration;

use zabra_engine::Time;
use zabra_proto::jute::{Put, Reader};
use zabra_zab::{Body, Channel, Input, MemberId, Message};

use crate::agenda::{Event, around};
use crate::cluster::ByMember;
use crate::{Cluster, Count, Shape};

pub const CHANNELS: [Channel; 2] = [Channel::Control, Channel::Data];

/// What a scenario's rule does with a message. Only the first two can happen over a sound link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    /// It waits, and all that is behind it on its channel.
    Hold,
    Drop,
    Repeat,
}

pub type Rule = Box<dyn FnMut(&mut Body) -> Verdict>;

enum Content {
    Open,
    Message(Message),
    Close,
}

struct Parcel {
    due: Time,
    connection: u64,
    content: Content,
}

/// The way from one member to another.
#[derive(Default)]
pub struct Route {
    /// Both by [`Channel`].
    pipes: [VecDeque<Parcel>; 2],
    pub is_cut: [bool; 2],
    pub extra_delay: Duration,
    pub rule: Option<Rule>,
    /// The connection that the sender believes in, and the latest that it has heard of.
    connection: Option<u64>,
    latest: u64,
}

pub struct Network {
    routes: ByMember<ByMember<Route>>,
    buffer: Vec<u8>,
}

impl Network {
    pub fn new(shape: &Shape) -> Network {
        let routes = ByMember::new(shape, || ByMember::new(shape, Route::default));
        Network { routes, buffer: Vec::new() }
    }

    pub fn route(&mut self, from: MemberId, to: MemberId) -> &mut Route {
        &mut self.routes[from][to]
    }

    pub fn is_clear(&self, one: MemberId, other: MemberId) -> bool {
        [self.routes[one][other].is_cut, self.routes[other][one].is_cut] == [[false; 2]; 2]
    }
}

impl Cluster {
    /// The bytes of history that one member has sent and another has not taken.
    pub fn unread(&self, from: MemberId, to: MemberId) -> usize {
        let size = |parcel: &Parcel| match &parcel.content {
            Content::Message(Message {
                body: Body::Propose { txns: payload, .. } | Body::Snap { part: payload, .. },
                ..
            }) => payload.0.len(),
            _ => 0,
        };
        self.network.routes[from][to].pipes.iter().flatten().map(size).sum()
    }

    pub(crate) fn transmit(&mut self, from: MemberId, to: MemberId, message: Message) {
        self.oracle.ledger.on_sent(from, to, &message.body);
        let Some(connection) = self.network.route(from, to).connection else { return };
        let buffer = &mut self.network.buffer;
        buffer.clear();
        let message: Message = Reader::new(buffer.put(message)).get().expect("messages decode");
        self.post(from, to, message.channel(), connection, Content::Message(message));
    }

    fn post(
        &mut self,
        from: MemberId,
        to: MemberId,
        channel: Channel,
        connection: u64,
        content: Content,
    ) {
        let route = self.network.route(from, to);
        let delay = around(&mut self.random, self.shape.network_delay) + route.extra_delay;
        let pipe = &mut route.pipes[channel as usize];
        let due = (self.agenda.now + delay).max(pipe.back().map_or(Time::ZERO, |last| last.due));
        pipe.push_back(Parcel { due, connection, content });
        self.agenda.add(due, Event::Deliver { from, to, channel });
    }

    /// Ends the connection on one side. Some of what was sent is lost, and the peer may be told.
    pub(crate) fn hang_up(&mut self, id: MemberId, peer: MemberId, tells_peer: bool) {
        let route = self.network.route(id, peer);
        let Some(connection) = route.connection.take() else { return };
        for pipe in &mut route.pipes {
            pipe.truncate(self.random.usize(..=pipe.len()));
        }
        if tells_peer {
            for channel in CHANNELS {
                self.post(id, peer, channel, connection, Content::Close);
            }
        }
        self.redial(id, peer);
    }

    /// Has the higher of two members dial the lower soon, if it has no connection by then.
    pub(crate) fn redial(&mut self, one: MemberId, other: MemberId) {
        let at = self.agenda.now + around(&mut self.random, 4 * self.shape.network_delay);
        self.agenda.add(at, Event::Dial { from: one.max(other), to: one.min(other) });
    }

    /// Lets what has waited between two members move again.
    pub(crate) fn reopen(&mut self, one: MemberId, other: MemberId) {
        for (from, to) in [(one, other), (other, one)] {
            for channel in CHANNELS {
                if !self.network.route(from, to).pipes[channel as usize].is_empty() {
                    let at = self.agenda.now + around(&mut self.random, self.shape.network_delay);
                    self.agenda.add(at, Event::Deliver { from, to, channel });
                }
            }
        }
        self.redial(one, other);
    }

    pub(crate) fn on_dial(&mut self, from: MemberId, to: MemberId) {
        let can_talk = self.is_awake(from)
            && self.is_awake(to)
            && self.network.is_clear(from, to)
            && self.would_link(from, to);
        let route = self.network.route(from, to);
        if !can_talk || route.connection.is_some() {
            return;
        }
        route.latest += 1;
        let connection = *route.connection.insert(route.latest);
        for channel in CHANNELS {
            self.post(from, to, channel, connection, Content::Open);
        }
        self.give(from, [Input::LinkUp(to)]);
    }

    pub(crate) fn on_deliver(&mut self, from: MemberId, to: MemberId, channel: Channel) {
        while self.is_awake(to) || !self.is_running(to) {
            let Route { pipes, is_cut, rule, .. } = self.network.route(from, to);
            let mut verdict = Verdict::Pass;
            let passes = |parcel: &mut Parcel| {
                if parcel.due > self.agenda.now || is_cut[channel as usize] {
                    return false;
                }
                if let (Some(rule), Content::Message(message)) = (rule, &mut parcel.content) {
                    verdict = rule(&mut message.body);
                }
                verdict != Verdict::Hold
            };
            let Some(parcel) = pipes[channel as usize].pop_front_if(passes) else { return };
            match (verdict, &parcel.content) {
                (Verdict::Drop, _) => continue,
                (Verdict::Repeat, Content::Message(message)) => {
                    self.arrive(from, to, parcel.connection, Content::Message(message.clone()))
                }
                _ => {}
            }
            self.arrive(from, to, parcel.connection, parcel.content);
        }
    }

    fn arrive(&mut self, from: MemberId, to: MemberId, connection: u64, content: Content) {
        let is_running = self.is_running(to);
        let back = self.network.route(to, from);
        let is_current = back.connection == Some(connection);
        match content {
            Content::Open if connection > back.latest => {
                (back.latest, back.connection) = (connection, is_running.then_some(connection));
                self.give(to, [Input::LinkUp(from)]);
            }
            Content::Message(message) if is_current => {
                if let (Body::Diff { from, .. }, Some(replica)) = (&message.body, self.replica(to))
                {
                    let truncates = *from < replica.state().zxid();
                    self.counts[if truncates { Count::Truncs } else { Count::Diffs }] += 1;
                }
                self.give(to, [Input::Message(from, message)]);
            }
            // A reset. Without one, the sender finds out only through silence.
            Content::Message(_) if is_running && self.random.bool() => {
                self.post(to, from, Channel::Control, connection, Content::Close)
            }
            Content::Close if is_current => {
                self.hang_up(to, from, false);
                self.give(to, [Input::LinkDown(from)]);
            }
            _ => {}
        }
    }
}
