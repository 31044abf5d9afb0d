"""One session, written with each client library in `clients/`, must print the same story.

It sets watches, fires them with a multi, sees a second multi fail, and sets two more watches.
Then it is frozen while every server is killed and restarted and one watched node changes. Thawed,
it must reconnect, hear of that change, still have the other watch, and still own its ephemeral.
"""

import signal
import subprocess
import uuid
from contextlib import closing

import pytest

from interop import programs
from interop.recipes.kazoo_client import Kazoo
from interop.servers import PATIENCE

CLIENTS = {
    "c": [f"{programs.BUILD}/session-c"],
    "go": [f"{programs.BUILD}/session-go"],
    **{f"java-{v}": programs.java_session(v) for v in ["3.4.14", "3.5.10", programs.STOCK_VERSION]},
}
BEFORE = """\
read one at version 0
multi made {root}/member0000000001
event 3 {root}/config
event 4 {root}
multi met a bad version
read two at version 1
waiting
"""
AFTER = """\
event 3 {root}/config
read three at version 2
event 1 {root}/later
still owns {root}/member0000000001
"""


@pytest.mark.parametrize("client", CLIENTS)
def test_a_session_with_watches_a_multi_and_a_reconnect(client, cluster):
    with closing(Kazoo(cluster.hosts)) as zk:
        root = zk.create(f"/{uuid.uuid4().hex}")

    command = [*programs.TETHER, *CLIENTS[client], cluster.hosts, root]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as session:
        try:
            for expected in BEFORE.format(root=root).splitlines(keepends=True):
                assert session.stdout.readline() == expected
            session.send_signal(signal.SIGSTOP)
            cluster.restart()
            with closing(Kazoo(cluster.hosts)) as zk:
                zk.set(f"{root}/config", "three")
            session.send_signal(signal.SIGCONT)
            assert session.communicate(timeout=PATIENCE)[0] == AFTER.format(root=root)
            assert session.returncode == 0
        finally:
            session.kill()

    with closing(Kazoo(cluster.hosts)) as zk:
        assert sorted(zk.children(root)) == ["config", "later"]
