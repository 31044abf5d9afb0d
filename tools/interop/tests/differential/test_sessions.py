"""The handshake, and a session's resumption, close and expiry."""

import time
from contextlib import closing, suppress

import pytest

from interop.differential.connection import Closed, Connection, Greeting
from interop.differential.protocol import Change, Code, Mode, buffer, i32
from interop.differential.requests import (
    add_watch,
    close_session,
    create,
    delete,
    exists,
    get_children,
    get_data,
    get_ephemerals,
    ping,
    set_data,
)
from interop.differential.twin import Half
from interop.servers import Kind

EXPIRED = Greeting(0, 0, 0, bytes(16), b"\0")


def halves(session):
    return [session.stock, session.subject]


def greet(half, *args, **kwargs):
    """A handshake on a connection of its own. A session that it opens is closed again."""
    # A hang-up can come so fast that `connect` reports it.
    hang_ups = suppress(BrokenPipeError, ConnectionResetError)
    with hang_ups, closing(Connection(half.server.port)) as connection:
        greeting = connection.greet(*args, **kwargs)
        if greeting and greeting.session_id:
            connection.exchange([close_session()], int)
        return greeting
    return None


def test_timeouts_are_clamped_at_every_handshake(twin, zk):
    for asked, granted in [(5_000, 5_000), (10**9, 120_000), (30_001, 30_001)]:
        zk.resume(asked)
        assert zk.stock.greeting.timeout_ms == granted
    for asked in [-5, 0, 999]:
        assert [greet(half, asked).timeout_ms for half in halves(zk)] == [1000, 1000]


def test_the_read_only_byte_is_sent_only_to_clients_that_send_it(zk):
    for half in halves(zk):
        for sent, answered in [(b"", b""), (b"\0", b"\0"), (b"\1", b"\0")]:
            assert greet(half, 5000, read_only=sent).rest == answered
        assert greet(half, 5000, 12345, read_only=b"") == EXPIRED._replace(rest=b"")
        assert greet(half, 5000, password=None).session_id


def test_session_ids_begin_with_the_servers_id_and_count_up(twin):
    for first, second in zip(halves(twin.session()), halves(twin.session()), strict=True):
        assert first.greeting.session_id >> 56 & 0xFF == first.server.myid
        assert second.greeting.session_id == first.greeting.session_id + 1
        assert second.greeting.password != first.greeting.password


def test_refused_handshakes(twin, zk):
    for half in halves(zk):
        session_id, password = half.greeting.session_id, half.greeting.password
        assert greet(half, 5000, last_zxid=2**62) is None
        assert greet(half, 5000, session_id, password, last_zxid=2**62) is None
        assert greet(half, 5000, session_id + 10**6, password) == EXPIRED
        for wrong in [bytes(16), password[:-1], password + b"x", None]:
            assert greet(half, 5000, session_id, wrong) == EXPIRED
    if twin.subject.kind is Kind.ZABRA:
        # Unlike stock, it does not let a wrong password disconnect the rightful client.
        assert zk.subject.connection.exchange([ping()], int)[0].code == Code.OK
    zk.resume()
    assert zk.connected


def test_a_malformed_handshake_is_hung_up_on(zk):
    for half in halves(zk):
        for junk in [buffer(b"short"), buffer(b""), i32(-1), i32(2**30), b"nope"]:
            with closing(Connection(half.server.port)) as connection:
                connection.send(junk)
                assert connection.receive() == Closed()


@pytest.mark.slow
@pytest.mark.layouts("one-thread")
def test_a_connection_without_a_handshake_is_hung_up_on(zk):
    for silent in [Connection(half.server.port) for half in halves(zk)]:
        with closing(silent):
            assert silent.receive() == Closed()


def test_a_resume_keeps_ephemerals_drops_watches_and_ends_the_old_connection(twin, zk, root):
    zk.ok(create(f"{root}/e", mode=Mode.EPHEMERAL), get_data(root, True), add_watch(root))
    for old in halves(zk):
        with closing(Half.open(old.server, 120_000, old).connection):
            assert old.connection.receive() == Closed()
    zk.resume()
    assert zk.ok(set_data(root), get_ephemerals("/")) == [f"{root}/e"]
    assert zk.take_events() == []


@pytest.mark.layouts("spread")
def test_a_write_from_the_member_that_a_session_left_is_hung_up_on(twin, zk, root):
    """A standalone server cannot show this, so the rule is stated here."""
    old = zk.subject
    elsewhere = next(member for member in twin.subject.members if member is not old.server)
    with closing(Half.open(elsewhere, 120_000, old).connection):
        assert old.connection.exchange([set_data(root, b"stale")], int) == [Closed()]
    zk.resume()
    assert zk.ok(get_data(root))[0] == b""


def test_close_deletes_the_ephemerals_in_one_transaction(twin, zk, root):
    watcher, nodes = twin.session(), [f"{root}/{name}" for name in ["a", "b", "dir/c"]]
    zk.ok(create(f"{root}/dir"), *(create(node, mode=Mode.EPHEMERAL) for node in nodes))
    zk.ok(create(f"{root}/kept", mode=Mode.EPHEMERAL), delete(f"{root}/kept"))
    watcher.ok(create(f"{root}/kept", mode=Mode.EPHEMERAL))
    watcher.ok(add_watch(root, recursive=True), get_children(root, True), add_watch(f"{root}/dir"))
    zk.ok(get_data(nodes[0], True), get_children(nodes[0], True))

    zk(create(f"{root}/last", mode=Mode.EPHEMERAL), close_session())
    assert [event.path for event in zk.events] == [nodes[0]]
    assert watcher.ok(get_children(root)) == ["dir", "kept"]
    zk.resume()
    assert zk.stock.greeting == EXPIRED


@pytest.mark.parametrize("hangs_up", [False, True], ids=["silent", "disconnected"])
def test_expiry(twin, zk, root, hangs_up):
    if twin.subject.kind is Kind.STOCK and twin.subject.replicated:
        pytest.skip("a stock leader does not apply a timeout that a resume at a follower shortens")
    mortal, nodes = twin.session(), [f"{root}/a", f"{root}/b"]
    mortal.ok(*(create(node, mode=Mode.EPHEMERAL) for node in nodes))
    zk.ok(get_children(root, True), *(exists(node, True) for node in nodes))
    twin.comparison.compare_reply_zxids = False
    mortal.resume(timeout_ms=1000)
    if hangs_up:
        mortal.disconnect()
    zk.receive(3, session_end=True)
    assert (Change.DELETED, nodes[0]) in zk.take_events()
    if not hangs_up:
        mortal.receive(1)
    mortal.resume()
    assert mortal.stock.greeting == EXPIRED


@pytest.mark.layouts("follower")
def test_any_request_keeps_a_session_alive(twin, root):
    pinging, reading = twin.session(timeout_ms=3000), twin.session(timeout_ms=3000)
    for _ in range(16):
        pinging.ok(ping())
        reading.ok(exists(root))
        time.sleep(0.25)
    pinging.ok(set_data(root), close_session())
    reading.ok(set_data(root), close_session())


@pytest.mark.fresh
@pytest.mark.layouts("one-thread", "four-threads")
@pytest.mark.settings({"maxClientCnxns": "4"})
def test_connections_beyond_the_limit_are_hung_up_on(twin):
    sessions = [twin.session() for _ in range(3)]
    assert [greet(half, 5000) for half in halves(sessions[0])] == [None, None]
