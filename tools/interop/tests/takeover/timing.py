"""How long a conversion takes, beside stock's restart on the same files. Runs only when named."""

import os
import re
import shutil
import time
from pathlib import Path
from statistics import median

import pytest

from interop import programs
from interop.differential.protocol import Op
from interop.differential.requests import count_descendants, create, multi
from interop.endurance.session import Session
from interop.servers import Cluster, Kind

NODES = int(os.environ.get("NODES", "1000000"))
BATCH, ROUNDS = 1000, 3
# What makes stock restart soonest.
JVM = ["java", "-XX:+UseParallelGC", "-Xms8g", "-Xmx8g", "-XX:+UseTransparentHugePages"]


def tuned_java(classpath, *arguments, log_level):
    logging = f"-Dorg.slf4j.simpleLogger.defaultLogLevel={log_level}"
    return [*JVM, logging, "-cp", classpath, *arguments]


def timed_start(server, kind):
    """Returns the seconds until it serves, and its peak memory in MB."""
    server.kill()
    os.sync()
    server.kind, began = kind, time.monotonic()
    server.start()
    # A probe that stock leaves hanging would count against it, so the probes are brief.
    while not is_serving(server):
        time.sleep(0.01)
    seconds = time.monotonic() - began
    status = Path(f"/proc/{server.pid}/status").read_text()
    return seconds, int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1000


def is_serving(server):
    server.check_alive()
    try:
        return "Mode:" in server.ask("srvr", timeout=0.1)
    except (ConnectionError, TimeoutError):
        return False


@pytest.mark.timeout(1800)
def test_a_conversion_beside_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "java", tuned_java)
    with Cluster(Kind.STOCK, tmp_path, 1, {}) as cluster:
        [server] = cluster.members
        children = (create(f"/tree/@@@@@/{n}", bytes(100), op=Op.CREATE) for n in range(1, BATCH))
        batch = multi(create("/tree/@@@@@", op=Op.CREATE), *children).body
        with Session(server) as session:
            session(create("/tree"))
            for n in range(NODES // BATCH):
                session.submit(Op.MULTI, batch.replace(b"@@@@@", b"%05d" % n))
                session.skip_reply()

        # The first round finds the nodes in the log. Stock then puts them in a snapshot.
        results = {Kind.ZABRA: [], Kind.STOCK: []}
        for _ in range(1 + ROUNDS):
            for kind, measured in results.items():
                measured.append(timed_start(server, kind))
                with Session(server, resumes=session) as resumed:
                    assert resumed(count_descendants("/tree"))[0].body == NODES
            shutil.rmtree(server.directory / "data" / "zabra")

    print(f"\n{NODES} nodes of 100 bytes, from the start of the process until it serves")
    for kind, (from_log, *from_snapshot) in results.items():
        seconds, memory = map(median, zip(*from_snapshot, strict=True))
        print(
            f"{kind.value}: from a snapshot {seconds:.2f} s and {memory} MB at the peak, "
            f"from the log {from_log[0]:.2f} s and {from_log[1]} MB"
        )
