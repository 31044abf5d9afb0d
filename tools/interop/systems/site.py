"""What a scenario works with: an ensemble, the system's processes, and ways to wait for them."""

import json
import logging
import re
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any, TypeVar
from urllib.request import Request, urlopen

from kazoo.client import KazooClient
from kazoo.exceptions import NoNodeError
from kazoo.retry import KazooRetry

from interop import programs
from interop.differential.protocol import Mode
from interop.differential.requests import create
from interop.endurance.session import Session
from interop.servers import HOST, Cluster
from systems.packages import HERE

SESSION_TIMEOUT_MS = 20_000
"""Every system is configured with this one."""
PATIENCE = 400.0
"""Seconds to wait for anything that must happen. These systems are slow on a small machine."""

T = TypeVar("T")

# What the systems' own start scripts open to them on Java 17.
_OPENED = ["lang", "lang.reflect", "io", "net", "nio", "util", "util.concurrent"]
_JVM_OPTIONS = [
    "-Xmx512m",
    *(f"--add-opens=java.base/java.{package}=ALL-UNNAMED" for package in _OPENED),
    "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
    "-Djava.net.preferIPv4Stack=true",
    f"-Djdk.net.hosts.file={programs.SUITE}/clients/java/hosts",
    f"-Dlog4j.configuration={(HERE / 'log4j.properties').as_uri()}",
]
# The words of every version of the Java client, and of kazoo.
_EXPIRY = re.compile(r"^.*session( 0x\w+)? has expired.*$", re.IGNORECASE | re.MULTILINE)


class Process:
    """Runs in `home`, and writes to `output.log` there."""

    def __init__(self, home: Path, command: list[str], stdin: int = DEVNULL) -> None:
        self.home = home
        self._log = home / "output.log"
        self._may_end = False
        with self._log.open("ab") as log:
            self.popen = Popen(command, cwd=home, stdin=stdin, stdout=log, stderr=log)

    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def kill(self) -> None:
        self.let_end()
        self.popen.kill()
        self.popen.wait()

    def let_end(self) -> None:
        self._may_end = True

    def check_alive(self) -> None:
        if not self._may_end and self.popen.poll() is not None:
            raise self.failure()

    def failure(self) -> ChildProcessError:
        status, last_words = self.popen.returncode, self.output()[-3000:]
        return ChildProcessError(f"{self.home.name} ended with {status}:\n{last_words}")


class Site:
    def __init__(self, directory: Path, ensemble: Cluster, classpath: str) -> None:
        self.directory = directory
        self.ensemble = ensemble
        self.hosts = ensemble.hosts
        self._classpath = classpath
        self._processes: list[Process] = []
        # It would report each of the lost connections that we cause.
        logging.getLogger("kazoo").setLevel(logging.ERROR)
        retry = KazooRetry(max_tries=-1, max_delay=1, deadline=PATIENCE)
        self._zk = KazooClient(self.hosts, 120, connection_retry=retry, command_retry=retry)
        self._zk.start()

    def home(self, name: str) -> Path:
        """The directory of the process of that name. A JVM has it on its class path."""
        home = self.directory / name
        home.mkdir(exist_ok=True)
        return home

    def configure(self, name: str, file: str, settings: Mapping[str, object], by: str = "=") -> str:
        """Writes a line for each setting to a file in `name`'s home, and returns its path."""
        path = self.home(name) / file
        path.write_text("".join(f"{key}{by}{value}\n" for key, value in settings.items()))
        return str(path)

    def start(self, name: str, command: list[str], stdin: int = DEVNULL) -> Process:
        """From now on the scenario fails if the process ends unasked."""
        self._processes.append(Process(self.home(name), command, stdin))
        return self._processes[-1]

    def java(self, name: str, *arguments: str, stdin: int = DEVNULL) -> Process:
        home = self.home(name)
        confined = [f"-Duser.home={home}", f"-Djava.io.tmpdir={home}"]
        command = programs.java(f"{home}:{self._classpath}", *_JVM_OPTIONS, *confined, *arguments)
        return self.start(name, command, stdin)

    def complete(self, process: Process) -> None:
        """Waits until it has ended with success."""
        process.let_end()
        self.wait_for(f"the end of {process.home.name}", lambda: process.popen.poll() is not None)
        if process.popen.returncode != 0:
            raise process.failure()

    def wait_for(self, what: str, probe: Callable[[], T | None]) -> T:
        """Polls until `probe` gives something true. It may meet a server that is not up yet."""
        print(f"    {time.strftime('%T')} waiting for {what}", flush=True)
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            for process in self._processes:
                process.check_alive()
            with suppress(OSError, NoNodeError):
                if found := probe():
                    return found
            time.sleep(0.2)
        raise TimeoutError(f"waited {PATIENCE:.0f} s for {what}")

    def wait_for_port(self, port: int) -> None:
        def listens() -> bool:
            with socket.create_connection((HOST, port)):
                return True

        self.wait_for(f"port {port}", listens)

    def data(self, path: str) -> bytes:
        return bytes(self._zk.retry(self._zk.get, path)[0])

    def children(self, path: str) -> list[str]:
        return sorted(self._zk.retry(self._zk.get_children, path))

    def owner(self, path: str) -> int:
        """The session of an ephemeral node. 0 for any other node, or none."""
        stat = self._zk.retry(self._zk.exists, path)
        return int(stat.ephemeralOwner) if stat else 0

    def kill_members(self) -> None:
        """Kills and restarts the leader, and then each other member, so every session must move."""
        leader = self.ensemble.kill_leader()
        self.ensemble.heal()
        for member in self.ensemble.members:
            if member is not leader:
                member.kill()
                self.ensemble.heal()

    def shake_ensemble(self, lasting: str = "/") -> None:
        """Kills its members, and checks that the system is none the worse."""
        with self.keeping_ephemerals(lasting):
            self.kill_members()

    @contextmanager
    def keeping_ephemerals(self, lasting: str = "/") -> Iterator[None]:
        """Checks that what happens inside costs nobody an ephemeral node, then or later.

        These nodes are the systems' locks, offices and registrations, so a failover would show.
        `lasting` is the subtree to look at, for a system that has passing ones elsewhere.
        """
        before = dict(self._ephemerals(lasting))
        assert before, "the system has no ephemeral node"
        yield
        # A session that nobody resumed has expired by the time that this younger one has.
        with Session(self.ensemble.leader(), SESSION_TIMEOUT_MS) as abandoned:
            abandoned(create("/abandoned", mode=Mode.EPHEMERAL))
        self.wait_for("our abandoned node", lambda: self.owner("/abandoned"))
        self.wait_for("a session timeout to pass", lambda: not self.owner("/abandoned"))
        lost = [path for path, owner in before.items() if self.owner(path) != owner]
        assert not lost, f"these ephemeral nodes are gone or have changed hands: {lost}"

    def check_that_no_session_expired(self) -> None:
        """This also covers the sessions that own no node."""
        for process in self._processes:
            expiry = _EXPIRY.search(process.output())
            assert not expiry, f"{process.home.name} lost its session: {expiry[0]}"

    def _ephemerals(self, path: str) -> Iterator[tuple[str, int]]:
        if owner := self.owner(path):
            yield path, owner
        with suppress(NoNodeError):
            for child in self.children(path):
                yield from self._ephemerals(f"{path.rstrip('/')}/{child}")


class Workload:
    """A program built on `java/common/Workload.java`, which uses a system and checks it."""

    def __init__(self, site: Site, *arguments: str) -> None:
        self._site = site
        self._process = site.java("workload", *arguments, stdin=PIPE)
        self._steps = 0

    def step(self) -> None:
        """Waits until each of its activities has succeeded once more, from start to end."""
        assert self._process.popen.stdin
        self._process.popen.stdin.write(b"\n")
        self._process.popen.stdin.flush()
        self._steps += 1
        done = f"workload: step {self._steps} is done"
        self._site.wait_for(f"step {self._steps}", lambda: done in self._process.output())

    def finish(self) -> None:
        """Stops the activities, and waits for the program's final checks."""
        assert self._process.popen.stdin
        self._process.popen.stdin.close()
        self._site.complete(self._process)
        for result in re.findall(r"^workload: (.* rounds)$", self._process.output(), re.MULTILINE):
            print(f"    {result}")


def http(port: int, path: str, body: bytes | None = None, form: str = "application/json") -> Any:
    """The JSON that a GET gives, or a POST if there is a `body`."""
    headers = {"Accept": "application/json", "Content-Type": form}
    with urlopen(Request(f"http://{HOST}:{port}{path}", body, headers), timeout=PATIENCE) as reply:
        return json.load(reply)
