"""SolrCloud: two nodes, and a collection with a replica on each."""

import json
import shutil
from pathlib import Path

from interop.servers import HOST
from systems.packages import HERE
from systems.site import SESSION_TIMEOUT_MS, Site, http

_PORTS = (8983, 8984)


def run(site: Site) -> None:
    for port in _PORTS:
        properties = {
            "zkHost": site.hosts,
            "zkClientTimeout": SESSION_TIMEOUT_MS,
            "host": HOST,
            "log4j2.level": "INFO",
        }
        options = [f"-D{key}={value}" for key, value in properties.items()]
        shutil.copy(HERE / "solr/solr.xml", site.home(f"node{port}"))
        site.java(f"node{port}", *options, "SolrNode", str(port))
    site.wait_for("both nodes", lambda: len(site.children("/live_nodes")) == 2)
    _check_ensemble_status(site)

    archive = shutil.make_archive(str(site.directory / "books"), "zip", HERE / "solr/configset")
    upload = "/solr/admin/configs?action=UPLOAD&name=books"
    http(_PORTS[0], upload, Path(archive).read_bytes(), "application/octet-stream")
    _create_collection("before")
    _index("before", range(100))
    _check_count("before", 100)

    site.shake_ensemble()
    _check_ensemble_status(site)
    _index("before", range(100, 200))
    _check_count("before", 200)
    _create_collection("after")
    _index("after", range(50))
    _check_count("after", 50)


def _check_ensemble_status(site: Site) -> None:
    def healthy() -> bool:
        status = http(_PORTS[0], "/solr/admin/zookeeper/status")["zkStatus"]
        (site.directory / "status.json").write_text(json.dumps(status, indent=2))
        roles = sorted(member.get("zk_server_state", "") for member in status["details"])
        # Solr says green even if it could not make sense of an answer.
        flawless = status["status"] == "green" and not status.get("errors")
        return flawless and roles == ["follower", "follower", "leader"]

    site.wait_for("a green ensemble in status.json", healthy)


def _create_collection(name: str) -> None:
    shape = "collection.configName=books&numShards=1&replicationFactor=2&waitForFinalState=true"
    reply = http(_PORTS[0], f"/solr/admin/collections?action=CREATE&name={name}&{shape}")
    assert len(reply["success"]) == 2, reply


def _index(collection: str, numbers: range) -> None:
    books = [{"id": str(n), "title": f"Volume {n}"} for n in numbers]
    http(_PORTS[0], f"/solr/{collection}/update?commit=true", json.dumps(books).encode())


def _check_count(collection: str, expected: int) -> None:
    for port in _PORTS:
        reply = http(port, f"/solr/{collection}/select?q=title:volume&distrib=false")
        assert reply["responseHeader"]["zkConnected"], reply
        assert reply["response"]["numFound"] == expected, reply
