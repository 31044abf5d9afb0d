"""Reads and writes of 100 bytes by the Java client and by kazoo, in answers a second."""

import subprocess
import time
from collections import deque
from itertools import cycle
from typing import Any, NamedTuple

from kazoo.client import KazooClient

from interop import programs

WINDOW = 200
"""Requests in flight when the load is asynchronous: one for each node."""

# `Load.java` expects the same values.
VALUES = {path: path.rjust(100).encode() for path in (f"/values/{n}" for n in range(WINDOW))}

# One JVM loads both servers, so that both meet the same compiled code.
JAVA = [
    *programs.TETHER,
    *("java", "-XX:+UseParallelGC", "-Xms512m", "-Xmx512m"),
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
    *("-cp", f"{programs.BUILD}/classes:{programs.STOCK_JARS}", "Load"),
]


class Load(NamedTuple):
    asynchronous: bool
    writes: bool

    def __str__(self) -> str:
        manner = "asynchronous" if self.asynchronous else "synchronous"
        return f"{manner} {'writes' if self.writes else 'reads'}"


LOADS = [Load(asynchronous, writes) for asynchronous in (False, True) for writes in (False, True)]


def create_values(zk: KazooClient) -> None:
    for path, value in VALUES.items():
        zk.create(path, value, makepath=True)


def java_rate(java: subprocess.Popen[str], address: str, load: Load, seconds: float) -> float:
    assert java.stdin
    assert java.stdout
    manner, verb = "async" if load.asynchronous else "sync", "write" if load.writes else "read"
    print(address, manner, verb, seconds, file=java.stdin, flush=True)
    if not (answer := java.stdout.readline()):
        raise ChildProcessError(f"the Java client ended with {java.wait()} during {load}")
    return float(answer)


def kazoo_rate(zk: KazooClient, load: Load, seconds: float) -> float:
    """kazoo's synchronous calls are its asynchronous ones, waited for at once."""
    stats = {path: zk.exists_async(path) for path in VALUES}
    versions = {path: stat.get().version for path, stat in stats.items()}
    window = WINDOW if load.asynchronous else 1
    pending: deque[tuple[str, Any]] = deque()

    def check_oldest() -> None:
        path, result = pending.popleft()
        data, stat = (VALUES[path], result.get()) if load.writes else result.get()
        versions[path] += load.writes
        assert (data, stat.version) == (VALUES[path], versions[path]), f"{path}: {data!r}, {stat}"

    paths, asked, began = cycle(VALUES), 0, time.monotonic()
    while time.monotonic() - began < seconds:
        path = next(paths)
        if load.writes:
            pending.append((path, zk.set_async(path, VALUES[path], versions[path])))
        else:
            pending.append((path, zk.get_async(path)))
        asked += 1
        if len(pending) == window:
            check_oldest()
    while pending:
        check_oldest()
    return asked / (time.monotonic() - began)
