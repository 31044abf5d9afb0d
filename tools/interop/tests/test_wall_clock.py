"""The members' wall clocks jump by hours. Only the times in a Stat may show it."""

import time
from contextlib import ExitStack, closing
from pathlib import Path

from interop.differential.connection import Connection
from interop.differential.protocol import Code, Mode
from interop.differential.requests import create, exists, set_data
from interop.servers import Cluster, wait_for


class Clock:
    """One member's, moved by libfaketime. The monotonic clock is left alone."""

    def __init__(self, member, file):
        self._file = file
        self.set(0)
        member.environment = {
            "LD_PRELOAD": str(next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))),
            "FAKETIME_TIMESTAMP_FILE": str(file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        }

    def set(self, hours):
        draft = self._file.with_suffix(".new")
        draft.write_text(f"{hours:+}h")
        draft.replace(self._file)


def ask(connection, request):
    return connection.exchange([request], int)[0]


def test_sessions_and_the_leader_outlast_steps_of_the_clock(kind, tmp_path):
    cluster = Cluster(kind, tmp_path, 3, {})
    clocks = {member: Clock(member, tmp_path / f"clock{member.myid}") for member in cluster.members}
    session_ids = []

    with cluster, ExitStack() as stack:

        def session(member, timeout_ms=60_000):
            connection = stack.enter_context(closing(Connection(member.port)))
            session_ids.append(connection.greet(timeout_ms).session_id)
            return connection

        leader, follower = cluster.leader(), cluster.follower()
        lasting = [session(member) for member in cluster.members]
        ask(lasting[0], create("/time"))
        for hours in [5, -5]:
            clocks[leader].set(hours)
            clocks[follower].set(-hours)

            # Timeouts still run, and while this one does, a wrong one has the time to strike.
            ask(session(follower, 1000), create("/mortal", mode=Mode.EPHEMERAL))
            ask(lasting[0], set_data("/time"))
            wait_for("an expiry", lambda: ask(lasting[0], exists("/mortal")).code == Code.NO_NODE)

            for connection in lasting:
                stat = ask(connection, set_data("/time")).body
                assert round((stat.mtime / 1000 - time.time()) / 3600) == hours
                assert stat.mzxid >> 32 == stat.czxid >> 32, "there was an election"

        cluster.restart()
        for member in cluster.members:
            session(member)
    assert len(set(session_ids)) == len(session_ids)
    assert min(session_ids) < 0
