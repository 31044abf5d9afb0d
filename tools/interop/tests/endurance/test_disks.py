"""Real servers on disks that lose power, fill up, fail and hang."""

import random
import time
from contextlib import ExitStack

import pytest

from interop.differential.protocol import Code, Op
from interop.differential.requests import create, exists, set_data, sync
from interop.endurance.disk import Disk, obstacle
from interop.endurance.ledger import Ledger
from interop.endurance.session import Session
from interop.endurance.usage import snapshots, store
from interop.servers import Cluster, Kind, wait_for

SMALL_SEGMENTS = {"preAllocSize": "256"}
MANY_SNAPSHOTS = {**SMALL_SEGMENTS, "snapCount": "100"}
NO_ROOM = "takes no writes until there is room"


@pytest.fixture
def start(kind, tmp_path):
    """Gives a running cluster, and each member's disk."""
    if reason := "is about Zabra's own files" if kind is Kind.STOCK else obstacle():
        pytest.skip(reason)
    with ExitStack() as stack:

        def start(size, settings, **options):
            cluster = Cluster(kind, tmp_path, size, settings)
            disks = {
                member: stack.enter_context(Disk(member.directory / "data", **options))
                for member in cluster.members
            }
            return stack.enter_context(cluster), disks

        yield start


def output(server):
    return (server.directory / "output.log").read_text()


def await_output(server, words, times=1):
    wait_for(f"the server to say '{words}'", lambda: output(server).count(words) >= times)


def black_out(cluster, disks):
    """The disks go first, so whatever is acknowledged in between counts too."""
    for disk in disks.values():
        disk.cut_power()
    cluster.kill()


def power_up(cluster, disks):
    for disk in disks.values():
        disk.restore_power()
    cluster.heal()


def lost_in_power_cuts(cluster, disks, cuts):
    ledger, chance = Ledger(), random.Random(cuts)
    for _ in range(cuts):
        with ledger.writing(chance.choice(cluster.members)):
            ledger.await_more(chance.randrange(200, 600))
            black_out(cluster, disks)
        power_up(cluster, disks)
        if missing := ledger.missing_from(cluster.leader()):
            return missing
    print(f"\n{len(ledger.acknowledged)} acknowledged writes outlived {cuts} power cuts")
    return [number for member in cluster.members for number in ledger.missing_from(member)]


def await_successor(cluster, leader):
    others = [member for member in cluster.members if member is not leader]
    return wait_for("a new leader", lambda: next((m for m in others if m.mode() == "leader"), None))


def assert_whole(cluster, disks, ledger):
    """Every member has every write, and still has when all have lost power."""
    cluster.heal()
    assert not any(map(ledger.missing_from, cluster.members))
    black_out(cluster, disks)
    power_up(cluster, disks)
    assert not any(map(ledger.missing_from, cluster.members))


@pytest.mark.parametrize(
    ("size", "cuts"),
    [(1, 6), (3, 3), *(pytest.param(size, 40, marks=pytest.mark.slow) for size in (1, 3))],
)
def test_power_cuts_lose_nothing_acknowledged(start, size, cuts):
    cluster, disks = start(size, MANY_SNAPSHOTS)
    assert not lost_in_power_cuts(cluster, disks, cuts)
    assert all(map(snapshots, cluster.members))


def test_the_same_cuts_lose_writes_on_a_disk_that_ignores_flushes(start):
    cluster, disks = start(1, MANY_SNAPSHOTS, heeds_flushes=False)
    assert lost_in_power_cuts(cluster, disks, 6)


def test_a_serial_write_costs_one_flush(start):
    _, disks = start(1, {"preAllocSize": "2048"})
    [(server, disk)] = disks.items()

    def flushes_per_write(count):
        before = disk.flushes()
        for _ in range(count):
            session(set_data("/", bytes(100)))
        return (disk.flushes() - before) / count

    with Session(server) as session:
        # The first segment is not written out in zeros, so each write also changes metadata.
        first, later = flushes_per_write(512), flushes_per_write(1024)
    print(f"\nflushes per write: {first:.2f} in the first segment, then {later:.2f}")
    assert 1 <= later < 1.2


def test_a_full_standalone_server_reads_and_holds_writes_until_there_is_room(start):
    cluster, disks = start(1, SMALL_SEGMENTS)
    [(server, disk)], ledger = disks.items(), Ledger()
    with ledger.writing(server), Session(server) as patient:
        ledger.await_more()
        disk.fill()
        await_output(server, NO_ROOM)
        assert not ledger.missing_from(server)

        patient.submit(Op.CREATE2, create("/held").body)
        with Session(server) as newcomer:
            assert newcomer(sync(), exists("/held"), allow=Code.NO_NODE)[1].code == Code.NO_NODE

        disk.make_room()
        assert patient.receive(Op.CREATE2).code == Code.OK
        ledger.await_more()
    assert_whole(cluster, disks, ledger)


def test_a_server_goes_on_without_room_to_write_a_segment_out_in_zeros(start):
    _, disks = start(1, {"preAllocSize": "1024"})
    [(server, disk)] = disks.items()
    with Session(server) as session:
        wait_for("all blank segments", lambda: len(list(store(server).glob("log-*[0-9]"))) == 5)
        disk.fill()
        # A run of small writes calls for zeros, and the large one for the next segment.
        for _ in range(100):
            session(set_data("/"))
        session.submit(Op.SET_DATA, set_data("/", bytes(700_000)).body)
        await_output(server, NO_ROOM)
        disk.make_room()
        assert session.receive(Op.SET_DATA).body.version == 101


def test_a_standalone_server_that_restarts_on_a_full_disk_waits_for_room(start):
    cluster, disks = start(1, MANY_SNAPSHOTS)
    [(server, disk)], ledger = disks.items(), Ledger()
    with ledger.writing(server):
        ledger.await_more()
        wait_for("the disk to stay full", lambda: disk.fill() or NO_ROOM in output(server))
        black_out(cluster, disks)
    disk.restore_power()
    disk.fill()
    server.start()
    await_output(server, NO_ROOM, times=2)

    disk.make_room()
    cluster.heal()
    with ledger.writing(server):
        ledger.await_more()
    assert_whole(cluster, disks, ledger)


@pytest.mark.parametrize("restarts", [False, True], ids=["running", "restarted"])
def test_a_full_leader_hands_over_and_rejoins_when_there_is_room(start, restarts):
    cluster, disks = start(3, SMALL_SEGMENTS)
    leader, ledger = cluster.leader(), Ledger()
    with ledger.writing(cluster.follower()):
        ledger.await_more()
        disks[leader].fill()
        await_successor(cluster, leader)
        ledger.await_more()
        assert leader.mode() is None
        if restarts:
            leader.kill()
            leader.start()
            await_output(leader, NO_ROOM, times=2)
            assert leader.mode() is None

        disks[leader].make_room()
        wait_for("the member to rejoin", lambda: leader.mode() == "follower")
    assert_whole(cluster, disks, ledger)


@pytest.mark.parametrize("role", [Cluster.leader, Cluster.follower])
def test_a_member_whose_log_write_fails_exits_and_rejoins_whole(start, role):
    cluster, disks = start(3, {"preAllocSize": "4096"})
    victim, ledger = role(cluster), Ledger()
    with ledger.writing(next(member for member in cluster.members if member is not victim)):
        ledger.await_more()
        disks[victim].cut_power()
        with pytest.raises(ChildProcessError, match=r"(?s)ended with 3:.*log-\w+.*os error 5"):
            wait_for("the member to exit", victim.check_alive)
        ledger.await_more()

        disks[victim].restore_power()
        cluster.heal()
    assert_whole(cluster, disks, ledger)


def test_a_leader_whose_disk_hangs_steps_aside(start):
    cluster, disks = start(3, {**SMALL_SEGMENTS, "syncLimit": "4"})
    leader, ledger = cluster.leader(), Ledger()
    with ledger.writing(cluster.follower()):
        ledger.await_more()
        with disks[leader].freeze():
            frozen_at = time.monotonic()
            await_successor(cluster, leader)
            print(f"\nreplaced after {time.monotonic() - frozen_at:.2f} s; syncLimit is 2 s")
            ledger.await_more()
            assert leader.mode() is None
        wait_for("the member to rejoin", lambda: leader.mode() == "follower")
    assert_whole(cluster, disks, ledger)
