"""Pipelined writes, and the record of those that were acknowledged."""

import itertools
import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

from interop.differential.connection import Reply
from interop.differential.protocol import Code
from interop.differential.requests import create, get_data, sync
from interop.endurance.session import Session
from interop.servers import Server, wait_for

_SESSIONS, _DEPTH = 3, 16


def _value(number: int) -> bytes:
    """Mostly small, and now and then longer than a block."""
    return random.Random(number).randbytes(6000 if number % 50 == 0 else 100)


class Ledger:
    def __init__(self) -> None:
        self.acknowledged: list[int] = []
        self._numbers = itertools.count()

    @contextmanager
    def writing(self, server: Server) -> Iterator[None]:
        """Each session creates nodes until the `with` ends or the server hangs up."""
        stop = Event()
        sessions = [Session(server) for _ in range(_SESSIONS)]
        with ThreadPoolExecutor(_SESSIONS) as pool:
            writers = [pool.submit(self._write, session, stop) for session in sessions]
            try:
                yield
            finally:
                stop.set()
        for writer in writers:
            writer.result()

    def _write(self, session: Session, stop: Event) -> None:
        with session:
            while not stop.is_set():
                numbers = [next(self._numbers) for _ in range(_DEPTH)]
                frames = session.exchange([create(f"/{n}", _value(n)) for n in numbers], int)
                for number, frame in zip(numbers, frames, strict=False):
                    if not isinstance(frame, Reply):
                        return
                    assert frame.code == Code.OK, frame
                    self.acknowledged.append(number)

    def await_more(self, count: int = 200) -> None:
        goal = len(self.acknowledged) + count
        wait_for(f"{count} more acknowledgements", lambda: len(self.acknowledged) >= goal)

    def missing_from(self, server: Server) -> list[int]:
        """The acknowledged nodes that it lacks, or holds with another value."""
        missing, numbers = [], iter(self.acknowledged.copy())
        with Session(server) as session:
            session(sync())
            while some := list(itertools.islice(numbers, 500)):
                replies = session(*(get_data(f"/{n}") for n in some), allow=Code.NO_NODE)
                for number, reply in zip(some, replies, strict=True):
                    if not reply.body or reply.body[0] != _value(number):
                        missing.append(number)
        return missing
