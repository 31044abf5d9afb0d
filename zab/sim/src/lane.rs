//! A connection core, and the sockets between it and its clients.

use std::collections::VecDeque;

use zabra_engine::Time;
use zabra_engine::front::{ConnectionId, Feed, Front};
use zabra_engine::tree::Reader;
use zabra_engine::txn::Lane;
use zabra_zab::{Input, MemberId};

use crate::agenda::{Alarm, Event, around};
use crate::process::{BUSY_FOR, Pace};
use crate::{ClientId, Cluster, Shape};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Socket {
    pub client: ClientId,
    /// Counts the client's connections.
    pub number: u32,
    pub member: MemberId,
    pub lane: Lane,
}

pub enum Traffic {
    Open,
    Bytes(Vec<u8>),
    Close,
}

struct Accepted {
    socket: Socket,
    id: ConnectionId,
    /// When what was last sent arrives. Nothing overtakes it.
    busy_until: Time,
}

pub struct Core {
    front: Front,
    feed: VecDeque<Feed>,
    arrivals: Vec<(Socket, Traffic)>,
    accepted: Vec<Accepted>,
    alarm: Alarm,
}

impl Core {
    pub fn new(lane: Lane, shape: &Shape, reader: Reader, mut random: fastrand::Rng) -> Core {
        let passwords = Box::new(move || random.u128(..).to_be_bytes());
        let front = Front::new(lane, shape.front_settings(), reader, passwords);
        let (feed, arrivals, accepted, alarm) = Default::default();
        Core { front, feed, arrivals, accepted, alarm }
    }

    /// The first steps of a turn, in the order that [`Front`] asks for.
    fn take_in(&mut self, now: Time) {
        self.front.catch_up(now, || self.feed.pop_front());
        for (socket, traffic) in self.arrivals.drain(..) {
            let index = self.accepted.iter().position(|accepted| accepted.socket == socket);
            match (traffic, index) {
                (Traffic::Open, _) => {
                    let id = self.front.connect(([127, 0, 0, 1], socket.client.0).into(), now);
                    self.accepted.push(Accepted { socket, id, busy_until: Time::ZERO });
                }
                (Traffic::Bytes(bytes), Some(index)) => {
                    self.front.receive(self.accepted[index].id, &bytes)
                }
                (Traffic::Close, Some(index)) => {
                    self.front.disconnect(self.accepted.remove(index).id)
                }
                (_, None) => {}
            }
        }
    }

    fn serve(&mut self, mut send: impl FnMut(&mut Accepted, Traffic)) {
        while let Some(id) = self.front.next_ready() {
            let Some(index) = self.accepted.iter().position(|one| one.id == id) else { continue };
            while self.front.needs(id).is_some_and(|needs| needs.send) {
                let mut bytes = Vec::new();
                self.front.take_output(id, &mut bytes);
                send(&mut self.accepted[index], Traffic::Bytes(bytes));
            }
            if self.front.needs(id).is_some_and(|needs| needs.close) {
                self.front.disconnect(id);
                send(&mut self.accepted.remove(index), Traffic::Close);
            }
        }
    }
}

impl Cluster {
    fn core(&mut self, id: MemberId, lane: Lane) -> Option<&mut Core> {
        Some(&mut self.machines[id].process.as_mut()?.cores[usize::from(lane)])
    }

    /// Each core wakes in its own time, so that they are at different points of the history.
    pub(crate) fn wake_core(&mut self, id: MemberId, lane: Lane) {
        let Some(process) = &mut self.machines[id].process else { return };
        let at = self.agenda.now + around(&mut self.random, BUSY_FOR);
        process.cores[usize::from(lane)].alarm.set(&mut self.agenda, at, Event::Turn(id, lane));
    }

    pub(crate) fn feed(&mut self, id: MemberId, lane: Lane, feed: Feed) {
        let Some(core) = self.core(id, lane) else { return };
        core.feed.push_back(feed);
        match self.random.u8(..16) {
            // A core that is awake anyway can see outcomes before their mark is published.
            0 => self.turn(id, lane),
            _ => self.wake_core(id, lane),
        }
    }

    pub(crate) fn on_server_traffic(&mut self, socket: Socket, traffic: Traffic) {
        match self.core(socket.member, socket.lane) {
            Some(core) => {
                core.arrivals.push((socket, traffic));
                self.turn(socket.member, socket.lane);
            }
            None => self.on_client_traffic(socket, Traffic::Close),
        }
    }

    pub(crate) fn on_core_alarm(&mut self, id: MemberId, lane: Lane) {
        let now = self.agenda.now;
        if self.core(id, lane).is_some_and(|core| core.alarm.rings(now)) {
            self.turn(id, lane);
        }
    }

    fn turn(&mut self, id: MemberId, lane: Lane) {
        let Cluster { agenda, machines, random, shape, .. } = self;
        let Some(process) = machines[id].process.as_mut().filter(|one| one.pace != Pace::Paused)
        else {
            return;
        };
        let core = &mut process.cores[usize::from(lane)];
        core.take_in(agenda.now - process.started_at);
        core.serve(|accepted, traffic| {
            let at = agenda.now + around(random, shape.network_delay);
            accepted.busy_until = accepted.busy_until.max(at);
            agenda.add(accepted.busy_until, Event::ToClient(accepted.socket, traffic));
        });
        if let Some(due) = core.front.next_deadline() {
            core.alarm.set(agenda, process.started_at + due, Event::Turn(id, lane));
        }
        if let Some(upstream) = core.front.take_upstream() {
            self.give_later(id, [Input::Upstream(upstream)]);
        }
    }

    pub(crate) fn close_sockets(&mut self, core: Core) {
        for Accepted { socket, busy_until, .. } in core.accepted {
            self.agenda.add(busy_until, Event::ToClient(socket, Traffic::Close));
        }
    }
}
