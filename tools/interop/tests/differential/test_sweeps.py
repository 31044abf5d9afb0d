"""Containers and TTL nodes are removed by the server. Each test waits for the events."""

import pytest

from interop.differential.protocol import READ, Change, Mode, Op
from interop.differential.requests import (
    add_watch,
    anyone,
    close_session,
    create,
    delete,
    exists,
    get_children,
    multi,
    set_acl,
    set_data,
)

SWEEPING = {"znode.container.checkIntervalMs": "100"}
pytestmark = pytest.mark.settings(SWEEPING)


@pytest.fixture
def watcher(twin, root):
    """Hears of everything under the root."""
    twin.comparison.compare_reply_zxids = False
    session = twin.session()
    session.ok(add_watch(root, recursive=True))
    return session


def deletions(watcher, events):
    watcher.receive(events)
    return [path for change, path in watcher.take_events() if change == Change.DELETED]


def test_a_container_goes_with_its_last_child(zk, root, watcher):
    unused, outer, inner = f"{root}/unused", f"{root}/outer", f"{root}/outer/inner"
    zk.ok(*(create(path, mode=Mode.CONTAINER) for path in [unused, outer, inner]))
    zk.ok(create(f"{inner}/e", mode=Mode.EPHEMERAL), set_acl(outer, [anyone(READ)]))
    watcher.ok(get_children(root, True))
    zk.ok(close_session())
    assert deletions(watcher, 4) == [f"{inner}/e", inner, outer]
    assert watcher.ok(get_children(root)) == ["unused"]


def test_the_opcode_makes_a_container_and_the_flag_does_not(zk, root, watcher):
    flag, opcode = f"{root}/flag", f"{root}/opcode"
    zk.ok(create(flag, mode=Mode.CONTAINER, op=Op.CREATE), create(opcode, op=Op.CREATE_CONTAINER))
    for parent in [flag, opcode]:
        zk.ok(create(f"{parent}/c"), delete(f"{parent}/c"))
    assert deletions(watcher, 7)[-1] == opcode
    zk.ok(exists(flag))


def test_a_ttl_node_goes_once_old_and_childless(zk, root, watcher):
    parent, lone = f"{root}/parent", f"{root}/lone"
    zk.ok(create(f"{root}/young", mode=Mode.TTL))
    zk.ok(multi(create(parent, mode=Mode.TTL, ttl=1), create(f"{parent}/c")))
    zk.ok(create(lone, mode=Mode.TTL_SEQUENTIAL, ttl=200))
    assert deletions(watcher, 5) == [f"{lone}0000000002"]
    zk.ok(delete(f"{parent}/c"))
    assert deletions(watcher, 2) == [f"{parent}/c", parent]


@pytest.mark.layouts("one-thread")
def test_set_data_renews_a_ttl_node(zk, root, watcher):
    renewed, clock, witness = f"{root}/renewed", f"{root}/clock", f"{root}/witness"
    lives = {renewed: 3000, clock: 1000, witness: 3400}
    zk.ok(multi(*(create(path, mode=Mode.TTL, ttl=ttl) for path, ttl in lives.items())))
    assert deletions(watcher, 4) == [clock]
    zk.ok(set_data(renewed))
    watcher.receive(3)
    assert [path for _, path in watcher.take_events()] == [renewed, witness, renewed]


def test_kinds_outlive_a_restart(twin, zk, root, watcher):
    box, ttl = f"{root}/box", f"{root}/box/ttl"
    zk.ok(create(box, mode=Mode.CONTAINER))
    zk.ok(multi(create(ttl, mode=Mode.TTL, ttl=1), create(f"{ttl}/c")))
    twin.restart()
    watcher.take_events()
    watcher.ok(add_watch(root, recursive=True))
    zk.ok(delete(f"{ttl}/c"))
    assert deletions(watcher, 3) == [f"{ttl}/c", ttl, box]


@pytest.mark.fresh
@pytest.mark.layouts("one-thread")
@pytest.mark.settings(SWEEPING | {"znode.container.maxNeverUsedIntervalMs": "200"})
def test_unused_containers_go_if_configured(zk, root, watcher):
    zk.ok(create(f"{root}/unused", mode=Mode.CONTAINER))
    assert deletions(watcher, 2) == [f"{root}/unused"]
