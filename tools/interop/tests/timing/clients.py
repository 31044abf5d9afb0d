"""Zabra beside tuned stock, through the Java client, kazoo and the shell. Runs only when named."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

import pytest
from kazoo.client import KazooClient

from interop import programs
from interop.servers import PATIENCE, Cluster, Kind, Server
from interop.timing.libraries import JAVA, LOADS, create_values, java_rate, kazoo_rate
from interop.timing.shell import FAMILY, Shell

SCALE = float(os.environ.get("SCALE", "1"))
"""Multiplies every duration and size."""
SERVER_CPU = int(os.environ.get("SERVER_CPU", min(os.sched_getaffinity(0))))
"""If the disk interrupts only one CPU, this should be it, or the clients pay for each flush."""
SECONDS, ROUNDS = 0.5 * SCALE, 3
WARM_UP = {Kind.STOCK: 4 * SCALE, Kind.ZABRA: 0.5 * SCALE}
"""Seconds of each Java load. Only a JVM needs long, and stock's turn warms the client too."""
COMMANDS = 4 * max(1, round(250 * SCALE))
NODES = FAMILY * max(1, round(100 * SCALE))

# As in docs/benchmarking.md.
SHARED = {"globalOutstandingLimit": "10000", "tickTime": "2000"}
TUNED = {
    "commitProcessor.numWorkerThreads": "0",
    "digest.enabled": "false",
    "nio.numWorkerThreads": "0",
    "snapCount": "1000000",
    "metricsProvider.className": "org.apache.zookeeper.metrics.impl.NullMetricsProvider",
}
JVM = "-XX:+UseParallelGC -Xms3g -Xmx8g -Xmn2g -XX:+UseTransparentHugePages -XX:+AlwaysPreTouch"


class Side(NamedTuple):
    server: Server
    zk: KazooClient
    shell: Shell


class Row(NamedTuple):
    name: str
    measure: Callable[[Side], float]
    is_rate: bool = True


def tuned_java(classpath, *arguments, log_level):
    """Drops the properties with which other tests turn off stock's cache and preallocation."""
    kept = [argument for argument in arguments if not argument.startswith("-D")]
    logging = f"-Dorg.slf4j.simpleLogger.defaultLogLevel={log_level}"
    return ["java", *JVM.split(), logging, "-cp", classpath, *kept]


@contextmanager
def on_cpu(cpu):
    """What is started meanwhile stays there."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {cpu})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextmanager
def paused(server):
    """So that its compiler or its snapshot takes nothing from the one being measured."""
    os.kill(server.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(server.pid, signal.SIGCONT)


def start(stack, kind, directory, cpu):
    stock = kind is Kind.STOCK
    with on_cpu(cpu), pytest.MonkeyPatch.context() as patch:
        patch.setattr(programs, "java", tuned_java)
        cluster = Cluster(kind, directory / kind.value, 1, SHARED | TUNED if stock else SHARED)
        [server] = stack.enter_context(cluster).members
    zk = KazooClient(server.address, timeout=120)
    zk.start(PATIENCE)
    stack.callback(zk.close)
    stack.callback(zk.stop)
    create_values(zk)
    command = programs.zk_cli(prompts=False) if stock else programs.zabra_cli()
    return Side(server, zk, Shell(command, server.address, zk))


def library_rows(java):
    for load in LOADS:
        yield Row(
            f"Java, {load}", lambda s, load=load: java_rate(java, s.server.address, load, SECONDS)
        )
    for load in LOADS:
        yield Row(f"kazoo, {load}", lambda s, load=load: kazoo_rate(s.zk, load, SECONDS))


SHELL_ROWS = [
    Row("Shell, one `get`", lambda s: s.shell.get(), False),
    Row(f"Shell, a script of {COMMANDS:,} commands", lambda s: s.shell.script(COMMANDS), False),
    Row(f"Shell, `ls -R` of {NODES:,} nodes", lambda s: s.shell.list_tree(NODES), False),
    Row(f"Shell, `deleteall` of {NODES:,} nodes", lambda s: s.shell.delete_tree(NODES), False),
]


def alternate(rows, zabra, stock):
    """Returns each row's figures on Zabra and on stock."""
    figures = {row: ([], []) for row in rows}
    for number in range(ROUNDS):
        for row, (ours, theirs) in figures.items():
            turns = [(zabra, ours, stock), (stock, theirs, zabra)]
            for side, results, other in reversed(turns) if number % 2 else turns:
                with paused(other.server):
                    results.append(row.measure(side))
    return figures


def print_table(figures):
    print(f"\n\nMedians of {ROUNDS} runs, with the least and the most.\n")
    print("| Client and load | Zabra | Stock, tuned | Zabra's speed over stock's |")
    print("|---|--:|--:|--:|")
    for row, (ours, theirs) in figures.items():
        unit = "/s" if row.is_rate else " ms"
        cells = [f"{median(f):,.0f}{unit} ({min(f):,.0f} to {max(f):,.0f})" for f in (ours, theirs)]
        ratio = median(ours) / median(theirs) if row.is_rate else median(theirs) / median(ours)
        print(f"| {row.name} | {' | '.join(cells)} | {ratio:.2f}x |")


@pytest.mark.timeout(600 * max(1, SCALE))
def test_clients_beside_stock():
    others = os.sched_getaffinity(0) - {SERVER_CPU}
    assert others, "the servers and the clients need a CPU each"
    with ExitStack() as stack:
        # The system's temporary directory may be in memory, where a flush is free.
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=programs.BUILD)))
        stack.enter_context(on_cpu(max(others)))
        kinds = (Kind.ZABRA, Kind.STOCK)
        zabra, stock = (start(stack, kind, directory, SERVER_CPU) for kind in kinds)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        java = stack.enter_context(subprocess.Popen(JAVA, text=True, **pipes))
        stack.callback(java.kill)

        for side in (stock, zabra):
            for row in SHELL_ROWS:
                row.measure(side)
            # Asynchronous first: the synchronous loads then leave the compilers time to catch up.
            for load in reversed(LOADS):
                java_rate(java, side.server.address, load, WARM_UP[side.server.kind])
        figures = alternate([*library_rows(java), *SHELL_ROWS], zabra, stock)
    print_table(figures)
