"""Sessions that exist twice: once on stock, and once on the server under test (the subject)."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import pytest

from interop.differential.comparison import REFUSED_UNORDERED, Comparison, Different
from interop.differential.connection import Closed, Connection, Event, Frame, Greeting, Reply
from interop.differential.coverage import Coverage
from interop.differential.protocol import Code, Op
from interop.differential.requests import (
    Request,
    auth,
    close_session,
    create,
    delete,
    get_acl,
    get_children2,
    get_data,
    sync,
)
from interop.servers import Cluster, Kind, Server

SUPER = "super:test"
LONG_TIMEOUT_MS = 120_000

_roots = (f"/t{n}" for n in count())


@dataclass
class Half:
    """What a session is on one of the two servers."""

    server: Server
    connection: Connection
    greeting: Greeting

    @staticmethod
    def open(server: Server, timeout_ms: int, before: "Half | None") -> "Half":
        identity = (before.greeting.session_id, before.greeting.password) if before else (0, b"")
        connection = Connection(server.port)
        if not (greeting := connection.greet(timeout_ms, *identity)):
            raise ConnectionError(f"server {server.myid} hung up on a handshake")
        return Half(server, connection, greeting)


class Session:
    def __init__(self, twin: "Twin", seat: int, timeout_ms: int) -> None:
        self.name = f"s{seat}"
        self.events: list[Event] = []
        """Those that stock has sent, and `take_events` has not yet returned."""
        self.last_zxid = 0
        self.ended = False
        self._twin = twin
        self._seat = seat
        self._open(timeout_ms, None, None)

    def _open(self, timeout_ms: int, stock: Half | None, subject: Half | None) -> None:
        twin = self._twin
        self.stock = Half.open(twin.stock.members[0], timeout_ms, stock)
        with twin.step(f"{self.name} {'resumes' if stock else 'opens'} ({timeout_ms} ms)"):
            self.subject = Half.open(twin.server_for(self._seat), timeout_ms, subject)
        expected, found = self.stock.greeting, self.subject.greeting
        self.connected = bool(expected.session_id)
        if self.connected:
            twin.comparison.sessions.setdefault(expected.session_id, found.session_id)
            kept = subject.greeting if subject else found
            expected = expected._replace(session_id=kept.session_id, password=kept.password)
        if expected != found or len(found.password or b"") != 16:
            twin.differ("not the same handshake", [self.stock.greeting], [found], fatal=True)

    def __call__(self, *requests: Request) -> list[Reply]:
        """Sends the requests pipelined, compares all that comes back, and gives stock's replies."""
        if self._twin.spread and requests[0].op != Op.SYNC:
            self(sync())
        return self._exchange(requests)

    def _exchange(self, requests: Sequence[Request]) -> list[Reply]:
        twin = self._twin
        expected = self.stock.connection.exchange(requests, lambda zxid: zxid)
        replies = [frame for frame in expected if isinstance(frame, Reply)]
        for request, reply in zip(requests, replies, strict=False):
            if request.op == Op.CLOSE_SESSION and reply.code == Code.OK:
                self.ended = True
                twin.comparison.session_ends.add(reply.zxid)
        twin.coverage.record(requests, expected)
        with twin.step(f"{self.name}({', '.join(map(repr, requests))})"):
            found = self.subject.connection.exchange(requests, twin.comparison.zxids.translate)
        self._compare(expected, found)
        if any(reply.code in REFUSED_UNORDERED for reply in replies):
            twin.realign()
        else:
            self.last_zxid = max([self.last_zxid, *(reply.zxid for reply in replies)])
        return replies

    def _compare(self, expected: list[Frame], found: list[Frame]) -> None:
        self.events += [frame for frame in expected if isinstance(frame, Event)]
        self.connected = not isinstance(expected[-1], Closed)
        try:
            self._twin.comparison.frames(expected, found)
        except Different as difference:
            parted = self.connected == isinstance(found[-1], Closed)
            self._twin.differ(str(difference), expected, found, fatal=parted)

    def zabra_alone(self, *requests: Request) -> list[Frame]:
        """For where Zabra differs on purpose. Stock is not asked."""
        if self._twin.subject.kind is Kind.STOCK:
            pytest.skip("a deliberate difference")
        self(sync())
        # With xids of their own, they leave the two connections counting alike.
        apart = [replace(request, xid=request.xid or 10**9) for request in requests]
        frames = self.subject.connection.exchange(apart, int)
        self._twin.realign()
        return frames

    def ok(self, *requests: Request) -> Any:
        """Like a call, but all must succeed on stock. Gives the body of the last reply."""
        return self.fails(Code.OK, *requests)[-1].body

    def fails(self, code: Code, *requests: Request) -> list[Reply]:
        """Sends them one by one, and checks that the script provokes on stock what it means to."""
        replies = [reply for request in requests for reply in self(request)]
        assert [reply.code for reply in replies] == [code] * len(requests), requests
        return replies

    def take_events(self) -> list[tuple[int, str | None]]:
        self(sync())
        events, self.events = self.events, []
        return [(event.change, event.path) for event in events]

    def receive(self, frames: int, session_end: bool = False) -> None:
        """Waits for what the servers send unasked: events, or a hang-up."""
        expected = [self.stock.connection.receive() for _ in range(frames)]
        if session_end:
            self._twin.comparison.session_ends |= {f.zxid for f in expected if isinstance(f, Event)}
        with self._twin.step(f"{self.name}.receive({frames})"):
            found = [self.subject.connection.receive() for _ in range(frames)]
        self._compare(expected, found)

    def send(self, data: bytes) -> None:
        with self._twin.step(f"{self.name}.send({data[:40]!r})"):
            self.stock.connection.send(data)
            self.subject.connection.send(data)

    def disconnect(self) -> None:
        self.connected = False
        self.stock.connection.close()
        self.subject.connection.close()

    def resume(self, timeout_ms: int = LONG_TIMEOUT_MS) -> None:
        """Moves to new connections, in a spread layout on another member."""
        self.disconnect()
        self._seat += 1
        self._open(timeout_ms, self.stock, self.subject)
        self._twin.realign()


class Twin:
    """The two servers of one test, and every difference that it has found between them."""

    def __init__(
        self, stock: Cluster, subject: Cluster, coverage: Coverage, spread: bool = False
    ) -> None:
        """In an ensemble all sessions use one follower, unless `spread` over all members."""
        self.stock, self.subject, self.coverage, self.spread = stock, subject, coverage, spread
        self.comparison = Comparison()
        self.root = next(_roots)
        """An empty node for this test alone. The servers may have run others before."""
        self.tolerance = 12
        """Differences after which it gives up: the later ones tend to follow from the first."""
        self.log: list[str] = []
        self.differences: list[str] = []
        self._sessions: list[Session] = []
        self._home = subject.follower() if subject.replicated else subject.members[0]
        self.admin = self.session(SUPER)
        self.admin.ok(create(self.root))

    def session(self, *credentials: str, timeout_ms: int = LONG_TIMEOUT_MS) -> Session:
        session = Session(self, len(self._sessions), timeout_ms)
        self._sessions.append(session)
        for each in credentials:
            session.ok(auth(each))
        return session

    def server_for(self, seat: int) -> Server:
        running = self.subject.running()
        return running[seat % len(running)] if self.spread else self._home

    @contextmanager
    def step(self, text: str) -> Iterator[None]:
        self.log.append(text)
        try:
            yield
        except (OSError, ValueError) as error:
            self.differ(f"the subject failed: {error!r}", [], [], fatal=True)

    def differ(
        self, why: str, stock: Sequence[object], subject: Sequence[object], fatal: bool = False
    ) -> None:
        lines = [f"step {len(self.log)}: {self.log[-1]}", f"  {why}"]
        lines += [f"  stock:   {frame!r:.700}" for frame in stock]
        lines += [f"  subject: {frame!r:.700}" for frame in subject]
        self.differences.append("\n".join(lines))
        if fatal or len(self.differences) >= self.tolerance:
            raise Different("gave up")

    def realign(self) -> None:
        """After one server spent a zxid that the other did not, both spend one on a failure."""
        if self.admin.connected:
            self.admin._exchange([delete(f"{self.root}/missing/node")])

    def compare_tree(self, path: str) -> None:
        *_, listing = self.admin(get_data(path), get_acl(path), get_children2(path))
        for name in listing.body[0]:
            self.compare_tree(f"{path.rstrip('/')}/{name}")

    def _disturb(self, text: str, action: Callable[[], list[Server]]) -> None:
        """Runs `action`, and resumes the sessions of the members that it names."""
        connected = [session for session in self._sessions if session.connected]
        for session in connected:
            session(sync())
        with self.step(text):
            lost = action()
        resuming = [session for session in connected if session.subject.server in lost]
        for session in resuming:
            session.disconnect()
        for session in resuming:
            session.resume()
        self.realign()
        self.admin.ok(auth(SUPER))

    def kill_leader(self) -> None:
        """Zabra must keep the connections of the other members, with their watches."""

        def kill() -> list[Server]:
            victim = self.subject.kill_leader()
            return [victim] if self.subject.kind is Kind.ZABRA else self.subject.members

        self._disturb("the leader is killed", kill)

    def restart(self, stock_too: bool = False) -> None:
        def restart() -> list[Server]:
            for cluster in [self.subject, *[self.stock] * stock_too]:
                cluster.restart()
            return self.subject.members

        self._disturb("all members are killed and restarted", restart)

    def finish(self) -> None:
        """Compares the events still on their way, and the tree that is left."""
        for session in self._sessions:
            if session.connected:
                session(sync())
        self.compare_tree(self.root)

    def close(self) -> None:
        """Ends all sessions, since their expiry would put zxids into a later test."""
        for session in self._sessions:
            session.disconnect()
            for cluster, half in [(self.stock, session.stock), (self.subject, session.subject)]:
                if not session.ended:
                    with suppress(OSError):
                        last = Half.open(cluster.running()[0], LONG_TIMEOUT_MS, half).connection
                        last.exchange([auth(SUPER), close_session()], lambda zxid: zxid)
                        last.close()

    def report(self) -> str:
        steps = (f"{number:5} {text}" for number, text in enumerate(self.log, 1))
        return "\n".join([*steps, "", "DIFFERENCES", *self.differences])
