"""What ten million nodes cost beside one million. Runs only when named."""

import os
import shutil
import time
from contextlib import suppress
from statistics import median

import pytest

from interop.differential.protocol import Op
from interop.differential.requests import create, multi
from interop.endurance.session import Session
from interop.endurance.usage import snapshots, store, usage
from interop.servers import Cluster, Kind

NODES = int(os.environ.get("NODES", "1000000"))
FAMILY, IN_FLIGHT = 1000, 8
ALLOWED_RATIO = 15
# /tree, and what an empty server counts.
OTHER_NODES = 6


def seconds_until(probe):
    """The test's timeout is the only limit."""
    start = time.monotonic()
    while not probe():
        time.sleep(0.002)
    return time.monotonic() - start


def load(server, nodes):
    """Each multi makes a parent and its children, with 100 bytes in each."""
    paths = ["/tree/#####", *(f"/tree/#####/{n:03}" for n in range(FAMILY - 1))]
    family = multi(*(create(path, bytes(100), op=Op.CREATE) for path in paths)).body
    with Session(server) as session:
        session(create("/tree"))
        start = time.monotonic()
        for n in range(nodes // FAMILY):
            session.submit(Op.MULTI, family.replace(b"#####", b"%05d" % n))
            if n >= IN_FLIGHT:
                session.skip_reply()
        for _ in range(IN_FLIGHT):
            session.skip_reply()
        return time.monotonic() - start


def restart(server):
    server.kill()
    server.start()
    return seconds_until(server.mode)


def next_snapshot(server):
    before = set(snapshots(server))
    return seconds_until(lambda: set(snapshots(server)) - before)


def is_listening(server):
    with suppress(ConnectionError):
        return server.ask("srvr")


def steps(cluster, nodes):
    """One member runs alone until the last step, in which the other joins it with an empty disk."""
    first, new = cluster.members
    config = first.directory / "zoo.cfg"
    in_ensemble = config.read_text()
    alone = in_ensemble.replace("\nserver.", "\n#server.")

    config.write_text(alone)
    restart(first)
    yield "load", load(first, nodes)

    # A start is followed by a transaction, and so now by a snapshot.
    config.write_text(alone + "snapCount=1\n")
    yield "restart with a log to replay", restart(first)
    yield "snapshot of what was replayed", next_snapshot(first)
    seconds_until(lambda: max(snapshots(first)) >> 32 == 2)
    restart(first)
    yield "snapshot of an unchanged tree", next_snapshot(first)

    config.write_text(alone)
    yield "restart from a snapshot", median(restart(first) for _ in range(3))

    first.kill()
    config.write_text(in_ensemble)
    first.start()
    seconds_until(lambda: is_listening(first))
    yield "sync to a new member", restart(new)
    assert int(new.ask("srvr").split("Node count:")[1]) == nodes + OTHER_NODES


def measure(directory, nodes):
    cluster, costs = Cluster(Kind.ZABRA, directory, 2, {"initLimit": "600"}), {}
    print(f"\n{nodes:,} nodes")
    try:
        for step, seconds in steps(cluster, nodes):
            costs[step] = seconds
            print(f"{step:30} {seconds:7.3f} s {usage(cluster.members[0]).resident_mib:6.0f} MiB")
    finally:
        cluster.kill()
        for member in cluster.members:
            shutil.rmtree(store(member), ignore_errors=True)
    return costs


@pytest.mark.timeout(900)
def test_ten_times_the_nodes_cost_at_most_fifteen_times_as_much(tmp_path):
    small, large = measure(tmp_path / "small", NODES), measure(tmp_path / "large", 10 * NODES)
    ratios = {step: large[step] / small[step] for step in small}
    print("\nRatio", *(f"{step:30} {ratio:7.1f}" for step, ratio in ratios.items()), sep="\n")
    assert max(ratios.values()) <= ALLOWED_RATIO
