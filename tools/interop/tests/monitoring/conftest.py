import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from kazoo.client import KazooClient

from interop import programs


@pytest.fixture(scope="session")
def _stock_jars():
    jars = programs.BUILD / "jars" / "monitoring"
    if not jars.exists():
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
        pom = Path(__file__).with_name("pom.xml")
        subprocess.run(
            ["mvn", "-B", "-q", "-f", pom, goal, f"-DoutputDirectory={jars}"], check=True
        )
    return f"{programs.STOCK_JARS}:{jars}/*"


@pytest.fixture(scope="module")
def _stock_has_http(_stock_jars):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(programs, "STOCK_JARS", _stock_jars)
        yield


@pytest.fixture(scope="session")
def connect():
    """Gives a client of `member`, which ends with `stack`."""

    def connect(stack: ExitStack, member):
        client = KazooClient(member.address, timeout=120)
        client.start(40)
        stack.callback(client.close)
        stack.callback(client.stop)
        return client

    return connect
