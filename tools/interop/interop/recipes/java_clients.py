"""The recipes' client, played by ZooKeeper's Java library and by its shell."""

import re

from interop import programs
from interop.console import Console
from interop.recipes.client import (
    SESSION_TIMEOUT_MS,
    BadVersion,
    Client,
    ConnectionLoss,
    NodeExists,
    NoNode,
    Value,
)

_FAILURES = {
    "ConnectionLoss|Sync has failed. rc=-4$": ConnectionLoss,
    "NoNode|Node does not exist": NoNode,
    "NodeExists|Node already exists": NodeExists,
    "BadVersion|version No is not valid": BadVersion,
}


class _ConsoleClient(Client):
    """One of the sessions that a JVM serves, one after another."""

    _MARKER: tuple[str, str]
    """A command and its fixed answer, which shows where a reply ends."""

    def __init__(self, console: Console, hosts: str) -> None:
        self._console = console
        self._ask("close")
        console.events.clear()
        self._ask(f"connect {hosts}")
        self.catch_up()

    def _ask(self, command: str) -> str:
        question, answer = self._MARKER
        self._console.send(f"{command}\n{question}")
        out, err = self._console.until(f"{answer}\n")
        return (out.removesuffix(f"{answer}\n") + err).strip()

    def _run(self, command: str, expected: str) -> re.Match[str]:
        reply = self._ask(command)
        if match := re.fullmatch(expected, reply, re.DOTALL):
            return match
        for pattern, failure in _FAILURES.items():
            if re.search(pattern, reply):
                raise failure(reply)
        raise AssertionError(f"{command!r} was answered with {reply!r}")

    def next_event(self) -> str:
        # Type `None` reports the connection's state. The library itself restores the watches.
        return next(e.path for e in iter(self._console.next_event, None) if e.kind != "None")

    def close(self) -> None:
        self._ask("close")


class Library(_ConsoleClient):
    """`org.apache.zookeeper.ZooKeeper`, called by `clients/java/Driver.java`."""

    _MARKER = ("mark", "end of reply")

    @staticmethod
    def console() -> Console:
        classpath = f"{programs.STOCK_JARS}:{programs.BUILD}/classes"
        return Console(programs.java(classpath, "Driver", str(SESSION_TIMEOUT_MS)))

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

    _MARKER = ("printwatches", "printwatches is on")

    @staticmethod
    def console(hosts: str) -> Console:
        options = ["-server", hosts, "-timeout", str(SESSION_TIMEOUT_MS)]
        return Console([*programs.zk_cli(prompts=False), *options])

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
