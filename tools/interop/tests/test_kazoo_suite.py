"""kazoo's own tests, as installed, must pass wherever they pass on stock."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import kazoo.tests
import kazoo.version
import pytest

from interop import programs
from interop.kerberos import Kdc
from interop.servers import HOST, Kind, free_ports

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

# Every part that needs a server, except those for gevent and eventlet. The rest test the client
# alone, some by dialling addresses that are not theirs.
PARTS = [
    "test_barrier.py",
    "test_build.py",
    "test_cache.py",
    "test_client.py::TestAuthentication",
    "test_client.py::TestCallbacks",
    "test_client.py::TestClient",
    "test_client.py::TestClientTransactions",
    "test_client.py::TestClientTransitions",
    "test_client.py::TestConnection",
    "test_client.py::TestNonChrootClient",
    "test_client.py::TestReconfig",
    "test_client.py::TestSSLClient",
    "test_connection.py::TestConnectionDrop",
    "test_connection.py::TestConnectionHandler",
    "test_connection.py::TestReadOnlyMode",
    "test_connection.py::TestUnorderedXids",
    "test_counter.py",
    "test_election.py",
    "test_interrupt.py",
    "test_lease.py",
    "test_lock.py",
    "test_partitioner.py",
    "test_party.py",
    "test_queue.py",
    "test_sasl.py",
    "test_watchers.py",
]
STOCK_REPORTS = programs.BUILD / f"kazoo-{kazoo.version.__version__}-on-{programs.STOCK_VERSION}"


@pytest.fixture(scope="module", autouse=True)
def _kdc(tmp_path_factory):
    """With the realm and the keytabs that kazoo's tests of Kerberos expect."""
    directory = tmp_path_factory.mktemp("kdc")
    with Kdc(directory, "KAZOOTEST.ORG") as kdc, pytest.MonkeyPatch.context() as patch:
        kdc.keytab("client")
        kdc.keytab(f"zookeeper/{HOST}").rename(directory / "server.keytab")
        for name, value in (kdc.environment | {"KRB5_TEST_ENV": str(directory)}).items():
            patch.setenv(name, value)
        yield


def run_part(part, kind, directory):
    """Returns the JUnit report."""
    directory.mkdir()
    java = directory / "java"
    java.write_text(
        f'#!/bin/sh\nexec "{sys.executable}" -m interop.java_stand_in {kind.value} "$@"'
    )
    java.chmod(0o755)
    environment = os.environ | {
        "PATH": f"{directory}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(programs.SUITE),
        "TMPDIR": str(directory),
        "CI": "true",
        "ZOOKEEPER_CLASSPATH": "unused",
        "ZOOKEEPER_VERSION": programs.STOCK_VERSION,
        "ZOOKEEPER_PORT_OFFSET": str(free_ports(30)),
    }
    tests = Path(kazoo.tests.__file__).parent / part
    options = ["-q", "-p", "no:cacheprovider", "--timeout=120", "--junit-xml=report.xml"]
    command = [*programs.TETHER, sys.executable, "-m", "pytest", *options, tests]
    subprocess.run(command, cwd=directory, env=environment, check=False)
    return (directory / "report.xml").read_text()


def passed(report):
    cases = ElementTree.fromstring(report).iter("testcase")
    return {
        f"{case.get('classname').rpartition('.')[2]}::{case.get('name')}"
        for case in cases
        if not any(child.tag in ("failure", "error", "skipped") for child in case)
    }


@pytest.mark.parametrize("part", PARTS)
def test_passes_wherever_it_passes_on_stock(part, kind, tmp_path):
    on_stock = STOCK_REPORTS / f"{part}.xml"
    if not on_stock.exists():
        STOCK_REPORTS.mkdir(exist_ok=True)
        on_stock.write_text(run_part(part, Kind.STOCK, tmp_path / "stock"))
    expected = passed(on_stock.read_text())
    assert expected, f"nothing passed on stock: read {on_stock}, and delete it to try again"

    assert expected - passed(run_part(part, kind, tmp_path / "subject")) == set()
