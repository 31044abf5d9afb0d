"""Kafka in ZooKeeper mode, with two brokers."""

import json
from collections.abc import Callable

from interop.servers import HOST, Kind
from systems.site import SESSION_TIMEOUT_MS, Process, Site, Workload

_PORTS = {1: 9091, 2: 9092}


def run(site: Site) -> None:
    _produce_through(site, site.shake_ensemble)


def migrate(site: Site) -> None:
    """The ensemble starts as stock. Zabra takes over its config and data under the brokers."""

    def swap_servers() -> None:
        with site.keeping_ephemerals():
            for member in site.ensemble.members:
                member.kind = Kind.ZABRA
            site.ensemble.restart()
        site.shake_ensemble()

    _produce_through(site, swap_servers)


def _produce_through(site: Site, upheaval: Callable[[], None]) -> None:
    def controller() -> int:
        return int(json.loads(site.data("/controller"))["brokerid"])

    brokers = {n: _start_broker(site, n) for n in _PORTS}
    site.wait_for("both brokers", lambda: site.children("/brokers/ids") == ["1", "2"])
    first = site.wait_for("a controller", controller)

    bootstrap = ",".join(f"{HOST}:{port}" for port in _PORTS.values())
    messages = Workload(site, "KafkaMessages", bootstrap)
    messages.step()
    upheaval()
    assert site.data("/controller_epoch") == b"1", "the controller was elected anew"
    messages.step()

    brokers[first].kill()
    site.wait_for("the other broker to take control", lambda: controller() != first)
    messages.step()
    messages.finish()


def _start_broker(site: Site, n: int) -> Process:
    settings = {
        "broker.id": n,
        "listeners": f"PLAINTEXT://{HOST}:{_PORTS[n]}",
        "log.dirs": "data",
        "log.cleaner.enable": "false",
        "zookeeper.connect": site.hosts,
        "zookeeper.session.timeout.ms": SESSION_TIMEOUT_MS,
    }
    name = f"broker{n}"
    return site.java(name, "kafka.Kafka", site.configure(name, "server.properties", settings))
