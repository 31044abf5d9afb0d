import subprocess
import uuid

import pytest

from interop import programs
from interop.servers import PATIENCE, Cluster, Kind

SETTINGS = {
    "extendedTypesEnabled": "true",
    "enforceQuota": "true",
    "znode.container.checkIntervalMs": "86400000",
}


@pytest.fixture(autouse=True)
def _needs_zabra():
    if not programs.zabra():
        pytest.skip("set $ZABRA to test its shell")


@pytest.fixture(scope="package")
def stock(tmp_path_factory):
    with Cluster(Kind.STOCK, tmp_path_factory.mktemp("stock"), 1, SETTINGS) as cluster:
        yield cluster


@pytest.fixture(scope="package")
def server(kind, tmp_path_factory):
    with Cluster(kind, tmp_path_factory.mktemp("subject"), 1, SETTINGS) as cluster:
        yield cluster


@pytest.fixture
def cli(server):
    """Runs `zabra cli` to its end, inside a chroot of this test's own."""

    def run(*words, script=None, hosts=None):
        command = [*programs.zabra_cli(), "-server", hosts or run.hosts, *words]
        return subprocess.run(
            command, input=script, capture_output=True, text=True, timeout=PATIENCE
        )

    root = f"/{uuid.uuid4().hex}"
    run("create", root, hosts=server.hosts).check_returncode()
    run.hosts = server.hosts + root
    return run
