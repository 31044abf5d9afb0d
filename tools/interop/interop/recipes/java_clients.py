"""The recipes' client, played by ZooKeeper's Java library and by its shell."""

import os
import re
import select
import subprocess
from collections import deque
from contextlib import suppress
from typing import Self

from interop import programs
from interop.recipes.client import (
    SESSION_TIMEOUT_MS,
    BadVersion,
    Client,
    ConnectionLoss,
    NodeExists,
    NoNode,
    Value,
)
from interop.servers import PATIENCE

# Another thread prints events, at times into the middle of a reply.
_EVENT = re.compile(r"\nWATCHER::\n|\nWatchedEvent state:\w+ type:(\w+) path:(\S+) zxid: -?\d+\n")
_FAILURES = {
    "ConnectionLoss|Sync has failed. rc=-4$": ConnectionLoss,
    "NoNode|Node does not exist": NoNode,
    "NodeExists|Node already exists": NodeExists,
    "BadVersion|version No is not valid": BadVersion,
}


class Console:
    """A JVM that takes a command a line. It serves one session after another."""

    def __init__(self, command: list[str], marker: tuple[str, str]) -> None:
        """`marker` is a command and its fixed answer, which shows where a reply ends."""
        self._marker = marker
        self._printed = ""
        self.events: deque[str] = deque()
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

    def run(self, command: str) -> str:
        """What the command printed: standard output, then standard error."""
        question, answer = self._marker
        self._stdin.write(f"{command}\n{question}\n".encode())
        while f"{answer}\n" not in self._printed:
            self._read()
        reply, _, self._printed = self._printed.partition(f"{answer}\n")
        with suppress(BlockingIOError):
            reply += os.read(self._stderr, 65536).decode()
        return reply.strip()

    def next_event(self) -> str:
        while not self.events:
            self._read()
        return self.events.popleft()

    def _read(self) -> None:
        if not select.select([self._stdout], [], [], PATIENCE)[0]:
            raise TimeoutError(f"the JVM was silent for {PATIENCE:.0f} s")
        if not (more := os.read(self._stdout, 65536)):
            raise EOFError(f"the JVM ended: {os.read(self._stderr, 65536).decode()}")
        self._printed += more.decode()
        # Type `None` reports the connection's state. The library itself restores the watches.
        fired = _EVENT.findall(self._printed)
        self.events.extend(path for kind, path in fired if kind not in ("", "None"))
        self._printed = _EVENT.sub("", self._printed)


class _ConsoleClient(Client):
    def __init__(self, console: Console, hosts: str) -> None:
        self._console = console
        console.run("close")
        console.events.clear()
        console.run(f"connect {hosts}")
        self.catch_up()

    def _run(self, command: str, expected: str) -> re.Match[str]:
        reply = self._console.run(command)
        if match := re.fullmatch(expected, reply, re.DOTALL):
            return match
        for pattern, failure in _FAILURES.items():
            if re.search(pattern, reply):
                raise failure(reply)
        raise AssertionError(f"{command!r} was answered with {reply!r}")

    def next_event(self) -> str:
        return self._console.next_event()

    def close(self) -> None:
        self._console.run("close")


class Library(_ConsoleClient):
    """`org.apache.zookeeper.ZooKeeper`, called by `clients/java/Driver.java`."""

    @staticmethod
    def console() -> Console:
        classpath = f"{programs.STOCK_JARS}:{programs.BUILD}/classes"
        return Console(
            programs.java(classpath, "Driver", str(SESSION_TIMEOUT_MS)), ("mark", "done")
        )

    def create(
        self, path: str, data: str = "x", *, ephemeral: bool = False, sequential: bool = False
    ) -> str:
        mode = ("EPHEMERAL" if ephemeral else "PERSISTENT") + ("_SEQUENTIAL" if sequential else "")
        return self._run(f"create {path} {data} {mode}", r"/\S+")[0]

    def delete(self, path: str) -> None:
        self._run(f"delete {path}", "ok")

    def exists(self, path: str, *, watch: bool = False) -> bool:
        return self._run(f"exists {path} {watch}", "true|false")[0] == "true"

    def get(self, path: str, *, watch: bool = False) -> Value:
        reply = self._run(f"getData {path} {watch}", r"(\S+) (\d+)")
        return Value(reply[1], int(reply[2]))

    def set(self, path: str, data: str, version: int = -1) -> None:
        self._run(f"setData {path} {data} {version}", "ok")

    def children(self, path: str, *, watch: bool = False) -> list[str]:
        return self._run(f"getChildren {path} {watch}", r"\[(.*)\]")[1].replace(",", "").split()

    def sync(self) -> None:
        self._run("sync /", "ok")


class Shell(_ConsoleClient):
    """`zkCli.sh`, with its commands piped in."""

    @staticmethod
    def console(hosts: str) -> Console:
        main = "org.apache.zookeeper.ZooKeeperMain"
        options = ["-server", hosts, "-timeout", str(SESSION_TIMEOUT_MS)]
        marker = ("printwatches", "printwatches is on")
        return Console(programs.java(programs.STOCK_JARS, main, *options), marker)

    def create(
        self, path: str, data: str = "x", *, ephemeral: bool = False, sequential: bool = False
    ) -> str:
        flags = "-e " * ephemeral + "-s " * sequential
        return self._run(f"create {flags}{path} {data}", r"Created (\S+)")[1]

    def delete(self, path: str) -> None:
        self._run(f"delete {path}", "")

    def exists(self, path: str, *, watch: bool = False) -> bool:
        try:
            self._run(f"stat {'-w ' * watch}{path}", "cZxid = .*")
        except NoNode:
            return False
        return True

    def get(self, path: str, *, watch: bool = False) -> Value:
        reply = self._run(f"get -s {'-w ' * watch}{path}", r"(\S+)\ncZxid.*dataVersion = (\d+)\n.*")
        return Value(reply[1], int(reply[2]))

    def set(self, path: str, data: str, version: int = -1) -> None:
        self._run(f"set -v {version} {path} {data}", "")

    def children(self, path: str, *, watch: bool = False) -> list[str]:
        return self._run(f"ls {'-w ' * watch}{path}", r"\[(.*)\]")[1].replace(",", "").split()

    def sync(self) -> None:
        self._run("sync /", "Sync is OK")
