//! The pipeline's thread: it steps the replica, and carries out what that decides.

mod log;

use std::collections::VecDeque;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use zabra_engine::Time;
use zabra_engine::front::Feed;
use zabra_engine::store::Done;
use zabra_ring::Completion;
use zabra_zab::{Action, Input, Replica, Roster};

use self::log::LogWriter;
pub use self::log::Segment;
use crate::background::Background;
use crate::clients::{self, Clients};
use crate::lane::PipelineEnd;
use crate::mail::Doorbell;
use crate::peers::{Link, Links};
use crate::reactor::{Completions, Reactor, Ring, Token};
use crate::{ServeError, clock};

/// In replies and requests.
const SHORT_TURN: usize = 4;

pub enum Mail {
    Done(Done),
    Segment(Result<Segment, ServeError>),
    Peer(Link),
    /// Brief work for the monitor.
    Visit(Box<dyn FnOnce(&mut Replica) + Send>),
    /// What an operator asks for.
    Input(Input),
    CountSlowFlushes(mpsc::Sender<u64>),
    Stop,
}

/// What the thread is made from.
pub struct Plan {
    pub replica: Replica,
    pub segments: Vec<Segment>,
    pub poll_time: Duration,
    pub flush_delay: Duration,
    pub slow_flush: Duration,
    pub background: Background,
    pub mail: mpsc::Receiver<Mail>,
    /// Either there are connection threads, or this one serves the clients too.
    pub lanes: Vec<PipelineEnd>,
    pub own_clients: Option<clients::Plan>,
    /// The threads that follow the membership.
    pub rosters: Vec<mpsc::Sender<Roster>>,
}

pub struct Pipeline {
    replica: Replica,
    log: LogWriter,
    links: Links,
    background: Background,
    mail: mpsc::Receiver<Mail>,
    lanes: Vec<PipelineEnd>,
    rosters: Vec<mpsc::Sender<Roster>>,
    own_feed: VecDeque<Feed>,
    inputs: Vec<Input>,
    step_at: Option<Time>,
    has_stopped: bool,
}

impl Pipeline {
    /// Tells `report` how it ended before anything is freed, since that can take long.
    pub fn run(plan: Plan, bell: Arc<Doorbell>, report: impl FnOnce(Result<(), ServeError>)) {
        let Plan {
            replica,
            segments,
            poll_time,
            flush_delay,
            slow_flush,
            background,
            mail,
            lanes,
            own_clients,
            rosters,
        } = plan;
        let mut pipeline = Pipeline {
            replica,
            log: LogWriter::new(segments, flush_delay, slow_flush),
            links: Links::default(),
            background,
            mail,
            lanes,
            rosters,
            own_feed: VecDeque::new(),
            inputs: Vec::new(),
            step_at: Some(Time::ZERO),
            has_stopped: false,
        };
        match Reactor::new(bell, poll_time) {
            Ok(mut reactor) => {
                let mut clients = own_clients.map(Clients::new);
                let result = pipeline.turn_until_stopped(&mut reactor, &mut clients);
                pipeline.links.close_all();
                report(result);
            }
            Err(error) => report(Err(error.into())),
        }
    }

    fn turn_until_stopped(
        &mut self,
        reactor: &mut Reactor,
        clients: &mut Option<Clients>,
    ) -> Result<(), ServeError> {
        let mut completions = Completions::new();
        while !self.has_stopped {
            let deadline = clock::earliest([
                self.step_at,
                self.log.next_deadline(),
                clients.as_ref().and_then(Clients::next_deadline),
                (!self.own_feed.is_empty()).then_some(Time::ZERO),
            ]);
            reactor.wait(deadline, &mut completions)?;
            let ring = &mut reactor.ring;
            self.gather(ring, &mut completions)?;
            self.step(ring)?;
            if let Some(clients) = clients {
                // The disk and the peers are given their work before a long turn, and after a
                // short one, which has a client waiting for it alone.
                if self.own_outcomes() + completions.len() > SHORT_TURN {
                    self.links.flush(ring);
                    ring.submit()?;
                }
                clients.turn(ring, &mut completions, || self.own_feed.pop_front());
                self.inputs.extend(clients.take_upstream().map(Input::Upstream));
                self.step(ring)?;
            }
            self.links.flush(ring);
        }
        Ok(reactor.ring.submit()?)
    }

    fn own_outcomes(&self) -> usize {
        let count =
            |feed: &Feed| if let Feed::Committed(outcomes) = feed { outcomes.len() } else { 0 };
        self.own_feed.iter().map(count).sum()
    }

    /// Turns all that has arrived into inputs, and leaves the clients' completions.
    fn gather(&mut self, ring: &mut Ring, completions: &mut Completions) -> Result<(), ServeError> {
        let is_own = |(token, _): &mut (Token, _)| {
            !matches!(token, Token::Client { .. } | Token::Listener { .. })
        };
        for completion in completions.extract_if(.., is_own) {
            match completion {
                (Token::Log, Completion::Written(buffer, written)) => {
                    self.log.finish(buffer, written)?
                }
                (Token::Peer { link, channel }, completion) => {
                    self.links.complete(link, channel, completion, &mut self.inputs)
                }
                _ => {}
            }
        }
        for mail in self.mail.try_iter() {
            match mail {
                Mail::Done(done) => self.inputs.push(Input::Done(done)),
                Mail::Segment(segment) => self.log.add(segment?),
                Mail::Peer(link) => self.links.add(ring, link, &mut self.inputs),
                Mail::Visit(visit) => visit(&mut self.replica),
                Mail::Input(input) => self.inputs.push(input),
                Mail::CountSlowFlushes(reply) => _ = reply.send(self.log.slow_flushes),
                Mail::Stop => self.inputs.push(Input::Stop),
            }
        }
        self.inputs
            .extend(self.lanes.iter_mut().flat_map(PipelineEnd::upstream).map(Input::Upstream));
        Ok(())
    }

    /// Steps the replica if that is due.
    fn step(&mut self, ring: &mut Ring) -> Result<(), ServeError> {
        let now = clock::now();
        if self.log.take_durable(now) {
            self.inputs.push(Input::Written);
        }
        let is_due = !self.inputs.is_empty() || self.step_at.is_some_and(|at| at <= now);
        if is_due && !self.has_stopped {
            for action in self.replica.step(clock::read(), self.inputs.drain(..)) {
                match action {
                    Action::Send(peer, message) => self.links.send(peer, message),
                    Action::HangUp(peer) => self.links.close(peer),
                    Action::Roster(roster) => {
                        self.rosters.iter().for_each(|to| _ = to.send(roster.clone()))
                    }
                    Action::Write(write) => self.log.start(ring, write),
                    Action::Chore(chore) => self.background.assign(chore),
                    Action::Feed(lane, feed) => match self.lanes.get_mut(usize::from(lane)) {
                        Some(lane) => lane.feed(feed),
                        None => self.own_feed.push_back(feed),
                    },
                    Action::Publish(mark) => mark.publish(),
                    Action::Exit(result) => self.has_stopped = result.map(|()| true)?,
                }
            }
            self.lanes.iter_mut().for_each(PipelineEnd::wake_if_fed);
            self.step_at = self.replica.next_deadline();
        }
        Ok(())
    }
}
