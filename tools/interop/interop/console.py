"""A program that takes a command a line, and prints watch events as zkCli does."""

import os
import re
import select
import subprocess
from collections import deque
from contextlib import suppress
from typing import NamedTuple, Self

from interop.servers import PATIENCE

# Another thread prints events, at times into the middle of a reply.
_EVENT = re.compile(
    r"\nWATCHER::\n|\nWatchedEvent state:(\w+) type:(\w+) path:(.+) zxid: (-?\d+)\n"
)


class Event(NamedTuple):
    state: str
    kind: str
    path: str
    zxid: str


class Printed(NamedTuple):
    out: str
    err: str


def split_events(text: str) -> tuple[str, list[Event]]:
    events = [Event(*fields) for fields in _EVENT.findall(text) if any(fields)]
    return _EVENT.sub("", text), events


class Console:
    """The process runs inside a `with`."""

    def __init__(self, command: list[str]) -> None:
        self._sent = self._printed = ""
        self.events: deque[Event] = deque()
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0)
        assert self._process.stdin
        assert self._process.stdout
        assert self._process.stderr
        self._stdin = self._process.stdin
        self._stdout = self._process.stdout.fileno()
        self._stderr = self._process.stderr.fileno()
        os.set_blocking(self._stderr, False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()

    def send(self, line: str) -> None:
        self._sent = line
        self._stdin.write(f"{line}\n".encode())

    def until(self, pattern: str) -> Printed:
        """All that was printed, up to the end of the first match on standard output."""
        while not (found := re.search(pattern, self._printed)):
            self._read()
        out, self._printed = self._printed[: found.end()], self._printed[found.end() :]
        return Printed(out, self._complaints())

    def next_event(self) -> Event:
        while not self.events:
            self._read()
        return self.events.popleft()

    def _complaints(self) -> str:
        with suppress(BlockingIOError):
            return os.read(self._stderr, 65536).decode()
        return ""

    def _read(self) -> None:
        if not select.select([self._stdout], [], [], PATIENCE)[0]:
            raise TimeoutError(f"silence for {PATIENCE:.0f} s after {self._sent!r}")
        if not (more := os.read(self._stdout, 65536)):
            raise EOFError(f"the program ended: {self._complaints()}")
        self._printed, events = split_events(self._printed + more.decode())
        self.events += events
