"""What ten million nodes cost beside one million. Runs only when named."""

import os
import shutil
import time
from statistics import median

import pytest

from interop.differential.protocol import Op
from interop.differential.requests import count_descendants, create, multi
from interop.endurance.session import Session
from interop.endurance.usage import snapshots, store, usage
from interop.servers import Cluster, Kind

NODES = int(os.environ.get("NODES", "1000000"))
FAMILY, IN_FLIGHT = 1000, 8
ALLOWED_RATIO = 15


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


def snapshot(server):
    """With snapCount=1, the transaction that begins an epoch calls for one."""
    restart(server)
    epoch = int(server.ask("srvr").split("Zxid: ")[1].split()[0], 16) >> 32
    return seconds_until(lambda: any(zxid >> 32 == epoch for zxid in snapshots(server)))


def measure(directory, nodes):
    cluster = Cluster(Kind.ZABRA, directory, 3, {"initLimit": "600"})
    first, config = cluster.members[0], cluster.members[0].directory / "zoo.cfg"
    in_ensemble = config.read_text()
    alone = in_ensemble.replace("\nserver.", "\n#server.")
    costs = {}
    try:
        config.write_text(alone)
        restart(first)
        costs["load"] = load(first, nodes)
        costs["restart just after the load"] = restart(first)

        config.write_text(alone + "snapCount=1\n")
        snapshot(first)
        costs["snapshot"] = snapshot(first)

        config.write_text(alone)
        costs["restart from a snapshot"] = median(restart(first) for _ in range(3))
        print(f"\n{nodes} nodes: {usage(first).resident_mib:.0f} MiB resident")

        first.kill()
        config.write_text(in_ensemble)
        cluster.heal()
        wiped = cluster.follower()
        wiped.kill()
        shutil.rmtree(store(wiped))
        costs["sync to a wiped member"] = restart(wiped)
        with Session(wiped) as session:
            assert session(count_descendants("/tree"))[0].body == nodes
    finally:
        cluster.kill()
        for member in cluster.members:
            shutil.rmtree(store(member), ignore_errors=True)
    return costs


@pytest.mark.timeout(900)
def test_ten_times_the_nodes_cost_at_most_fifteen_times_as_much(tmp_path):
    small, large = measure(tmp_path / "small", NODES), measure(tmp_path / "large", 10 * NODES)
    ratios = {step: large[step] / small[step] for step in small}
    for step, ratio in ratios.items():
        print(f"{step:28} {small[step]:7.3f} s {large[step]:7.3f} s {ratio:5.1f} times")
    assert max(ratios.values()) <= ALLOWED_RATIO
