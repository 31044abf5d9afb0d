"""Frames and records that no client library would send."""

import pytest

from interop.differential.protocol import ALL, Acl, Code, Mode, Op, Watch, buffer, i32
from interop.differential.requests import (
    OPEN,
    add_watch,
    check,
    check_watches,
    create,
    delete,
    exists,
    get_data,
    get_ephemerals,
    multi,
    multi_read,
    raw,
    reads,
    reconfig,
    remove_watches,
    set_acl,
    set_data,
    set_watches,
    set_watches2,
    sync,
    who_am_i,
)

MAX_FRAME = 0xFFFFF


def samples(path):
    writes = [create(path), create(path, mode=Mode.TTL), delete(path), set_data(path, b"data")]
    writes += [set_acl(path, OPEN), multi(set_data(path)), multi(create(path))]
    watches = [add_watch(path), check_watches(path, Watch.ANY), remove_watches(path, Watch.ANY)]
    return [*writes, *reads(path), *watches, multi_read(get_data(path)), get_ephemerals(path)]


def test_an_unknown_opcode_is_answered_and_hung_up_on(zk, root):
    for request in [*map(raw, [0, 10, 23, 99, 108, 999, -2, -1, 2**31 - 1]), check(root)]:
        (reply,) = zk.fails(Code.UNIMPLEMENTED, request)
        assert reply.zxid == -1
        assert not zk.connected
        zk.resume()


def test_zabra_refuses_the_internal_opcode_that_stock_obeys(zk, root):
    zk.ok(create(f"{root}/box", mode=Mode.CONTAINER))
    reply, *_ = zk.zabra_alone(raw(20, f"{root}/box".encode()))
    assert reply.code == Code.UNIMPLEMENTED
    zk.resume()
    zk.ok(exists(f"{root}/box"))


def test_reconfig_is_off_by_default(twin, zk):
    for session in [zk, twin.admin]:
        session.fails(Code.RECONFIG_DISABLED, reconfig(leaving="9"))


@pytest.mark.undecodable
def test_truncated_records(zk, root):
    for whole in [*samples(root), sync(root), reconfig("9")]:
        for length in {0, 3, len(whole.body) // 2, len(whole.body) - 1}:
            zk.fails(Code.MARSHALLING_ERROR, raw(whole.op, whole.body[:length]))
    zk.fails(Code.MARSHALLING_ERROR, raw(Op.SET_WATCHES), raw(Op.SET_WATCHES2, bytes(20)))


@pytest.mark.undecodable
def test_impossible_lengths(zk, root):
    for length in [-2, 100, 2**31 - 1]:
        zk.fails(Code.MARSHALLING_ERROR, raw(Op.GET_DATA, i32(length) + b"/\0"))
        zk.fails(Code.MARSHALLING_ERROR, raw(Op.SET_DATA, buffer(root) + i32(length) + i32(-1)))
        zk(raw(Op.SET_ACL, buffer(root) + i32(length) + i32(-1)))


def test_bytes_after_a_record_are_ignored(zk, root):
    for whole in [*samples(f"{root}/n"), who_am_i()]:
        zk(raw(whole.op, whole.body + b"extra"))
    zk.ok(raw(Op.GET_DATA, buffer(root) + b"\x07"), set_data(root))
    assert len(zk.take_events()) == 1, "any byte but 0 is true"


@pytest.mark.undecodable
def test_null_paths(zk):
    for request in [*samples(None), multi(delete(None)), sync(None)]:
        if request.op != Op.ADD_WATCH and request != multi(set_data(None)):
            zk(request)


def test_zabra_takes_for_empty_the_nulls_that_stock_trips_over(zk, root):
    """Stock answers each of these with MarshallingError."""
    for request in [multi(set_data(None)), multi(check(None))]:
        assert zk.zabra_alone(request)[0].body[0].code == Code.BAD_ARGUMENTS
    for request in [set_watches(0, data=None), set_watches2(0, recursive=None)]:
        assert zk.zabra_alone(request)[0].code == Code.OK
    for identity in [("world", None), ("digest", None), ("ip", None), (None, "x")]:
        request = create(f"{root}/n", acl=[Acl(ALL, *identity)])
        assert zk.zabra_alone(request)[0].code == Code.INVALID_ACL


@pytest.mark.undecodable
def test_unknown_watch_types(zk, root):
    for kind in [0, 6, -1]:
        zk.fails(Code.MARSHALLING_ERROR, check_watches(root, kind), remove_watches(root, kind))
    zk.fails(Code.MARSHALLING_ERROR, add_watch(root, 2), add_watch(root, -1))


@pytest.mark.undecodable
def test_an_undecodable_request_is_answered_in_its_turn(twin, zk, root):
    twin.comparison.compare_reply_zxids = False
    replies = zk(set_data(root), raw(Op.GET_DATA), set_data(root), raw(Op.DELETE), get_data(root))
    assert [reply.xid for reply in replies] == [1, 2, 3, 4, 5]


def test_a_bad_frame_ends_the_connection_but_not_the_session(zk, root):
    zk.ok(create(f"{root}/e", mode=Mode.EPHEMERAL))
    short_auth = buffer(i32(-4) + i32(Op.AUTH) + b"\0")
    for junk in [i32(-1), i32(MAX_FRAME + 1), b"ruok", buffer(b""), buffer(bytes(7)), short_auth]:
        zk.send(junk)
        zk.receive(1)
        assert not zk.connected
        zk.resume()
    zk.ok(exists(f"{root}/e"))


def fill_a_frame(zk, node, limit):
    room = limit - 8 - len(set_data(node).body)
    assert len(zk.ok(set_data(node, b"x" * room), get_data(node))[0]) == room
    zk.ok(multi_read(*[get_data(node)] * 3))
    assert zk(set_data(node, b"y" * (room + 1))) == []
    zk.resume()


def test_the_largest_frame(zk, root):
    fill_a_frame(zk, root, MAX_FRAME)


@pytest.mark.fresh
@pytest.mark.layouts("one-thread")
@pytest.mark.settings({"jute.maxbuffer": "4000"})
def test_a_smaller_frame_limit(zk, root):
    fill_a_frame(zk, root, 4000)
