//! Two connection cores and a leader, joined by hand. Nothing commits until a test says so.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use zabra_proto::jute::{Put, Reader, Record};
use zabra_proto::{
    ConnectRequest, ConnectResponse, ErrorCode, Event, EventType, Op, Read, ReplyHeader, Request,
    SessionId, Write, Zxid, frame, xid,
};

use crate::front::{ConnectionId, Feed, Front, Needs, Settings};
use crate::state::testing::{Leader, PASSWORD};
use crate::{Time, submission};

pub const TIMEOUT: Duration = Duration::from_secs(6);
pub const INTERVAL: Duration = Duration::from_millis(100);
pub const OUTSTANDING_LIMIT: usize = 50;
pub const MAX_FRAME: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Client {
    pub core: usize,
    pub id: ConnectionId,
}

/// A frame that a client got after its handshake.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub header: ReplyHeader,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn error(&self) -> Option<ErrorCode> {
        (self.header.err != 0).then(|| ErrorCode::from_code(self.header.err).unwrap())
    }

    pub fn get<'a, T: Record<'a>>(&'a self) -> T {
        assert_eq!(self.error(), None);
        Reader::new(&self.body).get().unwrap()
    }

    pub fn text(&self) -> &str {
        str::from_utf8(self.get()).unwrap()
    }

    pub fn event(&self) -> Option<(EventType, &str)> {
        let event: Event = (self.header.xid == xid::EVENT).then(|| self.get())?;
        Some((event.kind, str::from_utf8(event.path).unwrap()))
    }
}

pub struct Rig {
    pub leader: Leader,
    pub fronts: [Front; 2],
    pub feeds: [VecDeque<Feed>; 2],
    pub now: Time,
    /// The sessions that the cores have asked the leader to keep alive.
    pub reported: Vec<SessionId>,
    /// The connections that the cores have asked attention for. Only these are served.
    ready: Vec<Client>,
    last_xid: i32,
}

impl Rig {
    pub fn new() -> Rig {
        Rig::with(|_| ())
    }

    pub fn with(adjust: impl FnOnce(&mut Settings)) -> Rig {
        let mut settings = Settings {
            max_frame: MAX_FRAME,
            outstanding_limit: OUTSTANDING_LIMIT,
            min_session_timeout: TIMEOUT / 2,
            max_session_timeout: TIMEOUT,
            report_interval: INTERVAL,
            ..Settings::default()
        };
        adjust(&mut settings);
        let mut leader = Leader::new();
        let fronts = [0, 1].map(|lane| {
            Front::new(lane, settings.clone(), leader.state.reader(), Box::new(|| PASSWORD))
        });
        let (feeds, now, reported, ready) = Default::default();
        let mut rig = Rig { leader, fronts, feeds, now, reported, ready, last_xid: 0 };
        rig.commit();
        rig.tell(|| Feed::Serving(true));
        rig
    }

    pub fn catch_up(&mut self) {
        for (front, feed) in self.fronts.iter_mut().zip(&mut self.feeds) {
            front.catch_up(self.now, || feed.pop_front());
        }
    }

    pub fn tell(&mut self, feed: impl Fn() -> Feed) {
        self.feeds.iter_mut().for_each(|queue| queue.push_back(feed()));
        self.catch_up();
    }

    /// Orders and commits what the cores have gathered. Returns how many submissions there were.
    pub fn commit(&mut self) -> u64 {
        let upstreams = self.fronts.each_mut().map(Front::take_upstream);
        for upstream in upstreams.iter().flatten() {
            submission::split(&upstream.submissions)
                .for_each(|one| _ = self.leader.order(one.unwrap()));
        }
        let (batch, outcomes) = self.leader.take_batch();
        let outcomes = Arc::new(outcomes);
        for (feed, upstream) in self.feeds.iter_mut().zip(&upstreams) {
            feed.push_back(Feed::Committed(outcomes.clone()));
            if let Some(barrier) = upstream.as_ref().and_then(|upstream| upstream.barrier.as_ref())
            {
                self.reported.extend(&barrier.sessions);
                feed.push_back(Feed::Confirmed(barrier.ticket));
            }
        }
        self.leader.state.commit(batch.last).publish();
        self.catch_up();
        self.leader.state.tidy();
        upstreams.iter().flatten().map(|upstream| upstream.count).sum()
    }

    pub fn settle(&mut self) {
        while self.commit() > 0 {}
    }

    /// Lets time pass, calling `each` at every report interval.
    pub fn pass(&mut self, time: Duration, mut each: impl FnMut(&mut Rig)) {
        for _ in 0..time.as_millis() / INTERVAL.as_millis() {
            self.now += INTERVAL;
            self.catch_up();
            each(self);
        }
    }

    pub fn connect(&mut self, core: usize) -> Client {
        Client { core, id: self.fronts[core].connect(([127, 0, 0, 1], 9).into(), self.now) }
    }

    pub fn greet(&mut self, core: usize, request: ConnectRequest) -> Client {
        let (client, mut bytes) = (self.connect(core), Vec::new());
        frame::write(&mut bytes, |out| _ = out.put(request));
        self.send_bytes(client, &bytes);
        client
    }

    pub fn handshake(&mut self, core: usize, request: ConnectRequest) -> (Client, ConnectResponse) {
        let client = self.greet(core, request);
        self.commit();
        let [response] = &self.frames(client)[..] else { panic!("one response is due") };
        (client, Reader::new(response).get().unwrap())
    }

    pub fn open(&mut self, core: usize) -> Client {
        self.handshake(core, new_session()).0
    }

    pub fn send_bytes(&mut self, client: Client, bytes: &[u8]) {
        self.fronts[client.core].receive(client.id, bytes);
    }

    /// Sends the requests in one piece, and returns their xids.
    pub fn send(&mut self, client: Client, requests: &[Request]) -> Vec<i32> {
        let (first, mut bytes) = (self.last_xid + 1, Vec::new());
        for request in requests {
            self.last_xid += 1;
            request.encode(self.last_xid, &mut bytes);
        }
        self.send_bytes(client, &bytes);
        (first..=self.last_xid).collect()
    }

    pub fn needs(&mut self, client: Client) -> Needs {
        self.fronts[client.core].needs(client.id).unwrap()
    }

    /// Whether the core has asked attention for `client` since the last call.
    pub fn take_ready(&mut self, client: Client) -> bool {
        let (core, front) = (client.core, &mut self.fronts[client.core]);
        self.ready.extend(std::iter::from_fn(|| front.next_ready()).map(|id| Client { core, id }));
        self.ready.extract_if(.., |ready| *ready == client).count() > 0
    }

    pub fn frames(&mut self, client: Client) -> Vec<Vec<u8>> {
        let (is_ready, mut bytes) = (self.take_ready(client), Vec::new());
        while self.needs(client).send {
            assert!(is_ready, "output was not announced");
            let mut buffer = Vec::new();
            self.fronts[client.core].take_output(client.id, &mut buffer);
            self.fronts[client.core].on_sent(client.id);
            bytes.append(&mut buffer);
        }
        let mut rest = &bytes[..];
        let frames = std::iter::from_fn(|| frame::split(&mut rest, usize::MAX).unwrap());
        let frames = frames.map(Vec::from).collect();
        assert!(rest.is_empty(), "the output ends inside a frame");
        frames
    }

    pub fn answers(&mut self, client: Client) -> Vec<Answer> {
        let parse = |frame: Vec<u8>| {
            let mut reader = Reader::new(&frame);
            Answer { header: reader.get().unwrap(), body: reader.rest().into() }
        };
        self.frames(client).into_iter().map(parse).collect()
    }

    /// Sends the requests, commits whatever they need, and returns all that the client then has.
    pub fn exchange(&mut self, client: Client, requests: &[Request]) -> Vec<Answer> {
        self.send(client, requests);
        self.settle();
        self.answers(client)
    }

    pub fn ask(&mut self, client: Client, request: Request) -> Answer {
        let [answer] = self.exchange(client, &[request]).try_into().unwrap();
        answer
    }

    /// Makes writes that must succeed.
    pub fn change(&mut self, client: Client, ops: &[Op]) {
        ops.iter().for_each(|op| assert_eq!(self.ask(client, write(*op)).error(), None, "{op:?}"));
    }

    pub fn zxid(&self) -> Zxid {
        self.leader.state.zxid()
    }
}

pub fn new_session() -> ConnectRequest<'static> {
    ConnectRequest { timeout_ms: i32::MAX, password: &[0; 16], ..Default::default() }
}

pub fn resuming(session: SessionId) -> ConnectRequest<'static> {
    ConnectRequest { session, password: &PASSWORD, ..new_session() }
}

pub fn events(answers: &[Answer]) -> Vec<(EventType, &str)> {
    answers.iter().filter_map(Answer::event).collect()
}

pub fn errors(answers: &[Answer]) -> Vec<Option<ErrorCode>> {
    answers.iter().map(Answer::error).collect()
}

pub fn xids(answers: &[Answer]) -> Vec<i32> {
    answers.iter().map(|answer| answer.header.xid).collect()
}

pub const PING: Request = Request::Read(Read::Ping);

pub fn write(op: Op) -> Request {
    Request::Write(Write::One(op))
}

pub fn get(path: &str) -> Request<'_> {
    Request::Read(Read::GetData { path: path.as_bytes(), watch: false })
}

pub fn watch(path: &str) -> Request<'_> {
    Request::Read(Read::Exists { path: path.as_bytes(), watch: true })
}

pub fn watch_children(path: &str) -> Request<'_> {
    Request::Read(Read::GetChildren { path: path.as_bytes(), watch: true, with_stat: false })
}

pub fn watch_recursively(path: &str) -> Request<'_> {
    Request::Read(Read::AddWatch { path: path.as_bytes(), mode: 1 })
}

pub fn log_in(credentials: &str) -> Request<'_> {
    Request::Auth { scheme: b"digest", credentials: credentials.as_bytes() }
}
