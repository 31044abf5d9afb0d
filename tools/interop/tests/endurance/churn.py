"""Twenty minutes of sessions, watches and nodes that come and go. Runs only when named."""

import os
import random
import time
from contextlib import ExitStack

import pytest

from interop.differential.protocol import Code, Mode, Watch
from interop.differential.requests import (
    add_watch,
    anyone,
    close_session,
    create,
    delete,
    exists,
    get_children,
    get_data,
    multi,
    remove_watches,
    set_data,
    sync,
    user,
)
from interop.endurance.session import Session
from interop.endurance.usage import Usage, snapshots, usage
from interop.servers import Cluster, Kind

MINUTES = int(os.environ.get("MINUTES", "20"))
ROUNDS_A_SECOND = 20
NODES_A_ROUND = 4
ROUNDS_A_NODE_LIVES = 1000
# With these the log passes 512 MiB every two minutes.
BULK = random.Random(0).randbytes(200_000)


def visit(members, n):
    """A short session. It ends by a close, by expiry, or by a close after moving."""
    here, there = members[n % 3], members[(n + 1) % 3]
    with Session(here, timeout_ms=4000) as guest:
        guest(
            create("/guests/g", b"here", Mode.EPHEMERAL_SEQUENTIAL),
            create(f"/locks/{n}", mode=Mode.CONTAINER),
            create(f"/locks/{n}/holder", mode=Mode.EPHEMERAL),
            get_children("/guests", watch=True),
            add_watch(f"/locks/{n}", 1),
            *(exists(f"/never/{n}/{k}", watch=True) for k in range(3)),
            allow=Code.NO_NODE,
        )
        ending = n // 3 % 3
        if ending == 0:
            guest(close_session())
        elif ending == 1:
            with Session(there, timeout_ms=4000, resumes=guest) as moved:
                moved(get_data("/bulk", watch=True), close_session())


def work(resident, n):
    """A lasting session replaces old nodes by new ones. No path or ACL is ever used again."""

    def paths(made_in):
        return [f"/nodes/{made_in}-{k}" for k in range(NODES_A_ROUND) if made_in >= 0]

    new, old, acl = paths(n), paths(n - ROUNDS_A_NODE_LIVES), [anyone(31), user(f"u{n}:secret")]
    resident(
        multi(*(create(path, bytes(100), acl=acl) for path in new)),
        *(get_data(path, watch=True) for path in new),
        set_data(new[0], bytes(200)),
        add_watch(new[1], 0),
        remove_watches(new[1], Watch.ANY),
        *map(delete, old),
        set_data("/bulk", BULK),
        sync(),
    )


@pytest.mark.timeout(MINUTES * 120 + 60)
def test_memory_descriptors_and_disk_level_off(tmp_path):
    sweeps = {"znode.container.checkIntervalMs": "5000"}
    with Cluster(Kind.ZABRA, tmp_path, 3, sweeps) as cluster, ExitStack() as stack:
        members = cluster.members
        residents = [stack.enter_context(Session(member)) for member in members]
        residents[0](*map(create, ["/guests", "/locks", "/nodes", "/bulk"]))
        samples, taken = {member: [] for member in members}, set()
        start = time.monotonic()
        for n in range(MINUTES * 60 * ROUNDS_A_SECOND):
            time.sleep(max(0, start + n / ROUNDS_A_SECOND - time.monotonic()))
            visit(members, n)
            work(residents[n % 3], n)
            if n % ROUNDS_A_SECOND == 0:
                taken.update(snapshots(members[0]))
                for member in members:
                    samples[member].append(usage(member))
            if (n + 1) % (60 * ROUNDS_A_SECOND) == 0:
                peaks = (peak(samples[member][-60:]) for member in members)
                print(f"\n{time.monotonic() - start:5.0f} s {len(taken):3} snapshots", end="")
                print(*("  | {:5.1f} MiB {:3} files {:5.0f} MiB".format(*p) for p in peaks), end="")
        last = residents[0](sync())[0].zxid
        print(f"\nzxid {last:#x}, {sum(resident.events for resident in residents)} events")

    assert len(taken) >= 6, "too short a run for the purges to settle"
    for series in samples.values():
        quarter = len(series) // 4
        third, fourth = peak(series[-2 * quarter : -quarter]), peak(series[-quarter:])
        print(f"peaks of the third quarter: {third}\n          of the fourth: {fourth}")
        assert fourth.resident_mib <= third.resident_mib * 1.1
        assert fourth.descriptors <= third.descriptors + 4
        assert fourth.disk_mib <= third.disk_mib * 1.05


def peak(samples):
    return Usage(*(round(max(column), 1) for column in zip(*samples, strict=True)))
