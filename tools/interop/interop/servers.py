"""Standalone servers and ensembles of either kind, on loopback."""

import os
import random
import re
import socket
import subprocess
import time
from collections.abc import Callable, Mapping
from enum import Enum
from pathlib import Path
from typing import Self, TypeVar

from interop import programs

HOST = "127.0.0.1"
PATIENCE = 40.0
"""Seconds to wait for anything that must happen. Generous, since the machine may be busy."""

Settings = Mapping[str, str]
T = TypeVar("T")

_COMMON: Settings = {
    "clientPortAddress": HOST,
    "tickTime": "500",
    "initLimit": "40",
    "syncLimit": "20",
    "leaderTimeoutMs": "5000",
    "maxSessionTimeout": "120000",
    "maxClientCnxns": "0",
    "admin.enableServer": "false",
}
# Stock reads these from system properties only. It finds all others in zoo.cfg.
_UNPREFIXED = ("jute.", "znode.container.", "readonlymode.", "java.security.")
_ports_given_out: set[int] = set()


class Kind(Enum):
    ZABRA = "zabra"
    STOCK = "stock"

    def command(self, config: Path, settings: Settings) -> list[str]:
        """The command line of a server whose `config` file holds `settings`."""
        if self is Kind.ZABRA:
            return [programs.zabra(), "serve", str(config)]
        return programs.java(
            programs.STOCK_JARS,
            *(f"-D{key}={value}" for key, value in settings.items() if key.startswith(_UNPREFIXED)),
            "-Dzookeeper.jmx.log4j.disable=true",
            "-Dzookeeper.preAllocSize=1024",
            # The cache is keyed by Stat, so it would serve old quota statistics.
            "-Dzookeeper.maxResponseCacheSize=0",
            "org.apache.zookeeper.server.quorum.QuorumPeerMain",
            str(config),
            log_level="warn",
        )


def wait_for(what: str, probe: Callable[[], T | None]) -> T:
    """Polls until `probe` gives something true, and returns that."""
    deadline = time.monotonic() + PATIENCE
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE:.0f} s for {what}")
        time.sleep(0.02)
    return found


def free_ports(count: int = 1) -> int:
    """The first of `count` free ports in a row.

    They lie below the ephemeral range, so that no client takes one while its server is down.
    """
    while True:
        first = random.SystemRandom().randrange(10_000, 30_000)
        ports = range(first, first + count)
        if _ports_given_out.isdisjoint(ports) and all(map(_is_free, ports)):
            _ports_given_out.update(ports)
            return first


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


def write_config(path: Path, settings: Settings) -> None:
    path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))


class Server:
    """One server process, with its config, data and output in `directory`."""

    def __init__(self, kind: Kind, directory: Path, myid: int, settings: Settings) -> None:
        self.kind = kind
        """The program of its next start, which finds the config and data of the last."""
        self.myid = myid
        self.directory = directory
        self.port = free_ports()
        self.address = f"{HOST}:{self.port}"
        self.environment: dict[str, str] = {}
        """Added to the process's at its next start."""
        self._output = directory / "output.log"
        self._process: subprocess.Popen[bytes] | None = None

        data = directory / "data"
        data.mkdir(parents=True)
        (data / "myid").write_text(f"{myid}\n")
        self._settings = {**_COMMON, "dataDir": str(data), "clientPort": str(self.port), **settings}
        write_config(directory / "zoo.cfg", self._settings)

    @property
    def running(self) -> bool:
        return self._process is not None

    def start(self) -> None:
        command = programs.TETHER + self.kind.command(self.directory / "zoo.cfg", self._settings)
        environment = os.environ | self.environment
        with self._output.open("ab") as output:
            self._process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
            self.pid = self._process.pid

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def check_alive(self) -> None:
        if self._process and (status := self._process.poll()) is not None:
            self._process = None
            last_words = self._output.read_text(errors="replace")[-3000:]
            raise ChildProcessError(f"server {self.myid} ended with {status}:\n{last_words}")

    def ask(self, word: str, timeout: float = PATIENCE) -> str:
        """Sends a four-letter word."""
        with socket.create_connection((HOST, self.port), timeout) as connection:
            connection.sendall(word.encode())
            return b"".join(iter(lambda: connection.recv(65536), b"")).decode()

    def mode(self) -> str | None:
        """`standalone`, `leader` or `follower`; `None` while it does not serve."""
        self.check_alive()
        try:
            # While it starts, stock may accept the connection and never close it.
            found = re.search(r"^Mode: (\w+)$", self.ask("srvr", timeout=1), re.MULTILINE)
        except (ConnectionError, TimeoutError):
            return None
        return found[1] if found else None


class Cluster:
    """A standalone server if `size` is 1, otherwise an ensemble. It runs inside a `with`."""

    def __init__(self, kind: Kind, directory: Path, size: int, settings: Settings) -> None:
        self.kind = kind
        # Members with ids from 128 give out negative session ids.
        ids = range(127, 127 + size) if size > 1 else [1]
        peers = {f"server.{n}": f"{HOST}:{free_ports()}:{free_ports()}" for n in ids if size > 1}
        self.members = [Server(kind, directory / str(n), n, {**peers, **settings}) for n in ids]
        self.hosts = ",".join(member.address for member in self.members)

    def __enter__(self) -> Self:
        try:
            self.heal()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            for member in self.members:
                member.check_alive()
        finally:
            self.kill()

    @property
    def replicated(self) -> bool:
        return len(self.members) > 1

    def running(self) -> list[Server]:
        return [member for member in self.members if member.running]

    def leader(self) -> Server:
        """Waits until every running member serves, and returns the one that orders writes."""

        def settled() -> Server | None:
            others = [(m, mode) for m in self.running() if (mode := m.mode()) != "follower"]
            return others[0][0] if len(others) == 1 and others[0][1] else None

        return wait_for("one leader, followed by all other members", settled)

    def follower(self) -> Server:
        leader = self.leader()
        return next(member for member in self.running() if member is not leader)

    def kill_leader(self) -> Server:
        """Returns the dead member once the others have replaced it."""
        victim = self.leader()
        victim.kill()
        self.leader()
        return victim

    def kill(self) -> None:
        for member in self.members:
            member.kill()

    def restart(self) -> None:
        self.kill()
        self.heal()

    def heal(self) -> None:
        """Starts the members that are down, and waits until all serve."""
        for member in self.members:
            if not member.running:
                member.start()
        self.leader()
