"""multi and multiRead."""

import pytest

from interop.differential.protocol import READ, WRITE, Change, Code, Mode, Op
from interop.differential.requests import (
    OPEN,
    add_watch,
    anyone,
    check,
    close_session,
    create,
    delete,
    exists,
    get_children,
    get_children2,
    get_data,
    get_ephemerals,
    multi,
    multi_read,
    raw,
    set_acl,
    set_data,
)


def codes(results):
    return [result.code for result in results]


def test_later_operations_see_earlier_ones(zk, root):
    node = f"{root}/n"
    results = zk.ok(
        multi(
            create(node, b"a", op=Op.CREATE),
            check(node, 0),
            set_data(node, b"bb", 0),
            *(create(f"{node}/k{mode}", b"c", mode) for mode in Mode),
            set_data(node, None, 1),
            delete(f"{node}/k0"),
            create(f"{node}/k0", b"new"),
            set_data(node, b"ddd"),
            check(node, 3),
        )
    )
    assert set(codes(results)) == {Code.OK}
    zk.ok(multi(), multi(check(node)), multi(create(f"{root}/gone"), delete(f"{root}/gone")))


def test_a_failure_undoes_everything(zk, root):
    full, leaf, locked = f"{root}/full", f"{root}/leaf", f"{root}/locked"
    zk.ok(create(full), create(f"{full}/c"), create(leaf, mode=Mode.EPHEMERAL))
    zk.ok(create(locked, acl=[anyone(WRITE)]), add_watch(root, recursive=True))
    before = [create(f"{root}/s", mode=Mode.EPHEMERAL_SEQUENTIAL), set_data(full, b"x")]
    for code, culprit in [
        (Code.NO_NODE, check(f"{root}/no")),
        (Code.BAD_VERSION, check(full, 0)),
        (Code.NO_AUTH, check(locked)),
        (Code.BAD_ARGUMENTS, check(f"{full}/")),
        (Code.BAD_ARGUMENTS, delete("/zookeeper")),
        (Code.NODE_EXISTS, create(full)),
        (Code.NOT_EMPTY, delete(full)),
        (Code.INVALID_ACL, create(f"{root}/n", acl=[])),
        (Code.NO_CHILDREN_FOR_EPHEMERALS, create(f"{leaf}/c")),
    ]:
        results = zk.ok(multi(*before, culprit, delete(leaf)))
        assert codes(results) == [Code.OK, Code.OK, code, Code.RUNTIME_INCONSISTENCY]
        zk.ok(multi(culprit), get_children2(root), get_data(full), get_ephemerals("/"))
    assert zk.take_events() == []


def test_writes_pipelined_behind_a_failed_multi_see_no_trace_of_it(zk, root):
    parent, only = f"{root}/p", f"{root}/p/only"
    numbered = create(f"{parent}/s", mode=Mode.SEQUENTIAL)
    doomed = check(parent, 99)
    zk.ok(create(parent), create(only), get_children(parent, True), exists(only, True))

    replies = zk(
        *(multi(delete(only), doomed), delete(parent)),
        *(multi(numbered, numbered, set_data(parent), doomed), get_children2(parent)),
    )
    assert replies[1].code == Code.NOT_EMPTY
    assert zk.take_events() == []

    name = f"{parent}/s0000000001"
    replies = zk(
        *(multi(numbered, doomed), numbered, delete(name), delete(only)),
        *(multi(numbered, doomed), delete(parent, 0)),
    )
    assert replies[1].body[0] == name
    assert set(codes(replies)) == {Code.OK}


def test_a_node_made_in_a_multi_binds_the_rest_of_it(zk, root):
    node = f"{root}/n"
    zk.ok(multi(create(node, mode=Mode.EPHEMERAL), create(f"{node}/c")))
    zk.ok(multi(create(node, acl=[anyone(READ)]), set_data(node)))
    zk.ok(multi(create(node), create(f"{node}/c"), delete(node)))
    zk.ok(multi(create(node), delete(node), check(node)))
    zk.fails(Code.NO_NODE, exists(node))


def test_each_operation_fires_its_watches(twin, zk, root):
    node = f"{root}/n"
    once, always = twin.session(), twin.session()
    once(exists(node, True), get_children(root, True))
    always.ok(add_watch(node), add_watch(root))
    zk.ok(multi(create(node), set_data(node), check(node), delete(node), create(node)))
    assert once.take_events() == [(Change.CREATED, node), (Change.CHILDREN_CHANGED, root)]
    assert len(always.take_events()) == 7


def test_reads_fail_one_by_one_and_set_no_watch(zk, root):
    node, locked = f"{root}/n", f"{root}/locked"
    zk.ok(create(node, b"data"), create(locked, acl=[anyone(WRITE)]))
    paths = [node, f"{root}/no", locked, f"{node}/", root]
    results = zk.ok(
        multi_read(*(read(p, True) for p in paths for read in (get_data, get_children)))
    )
    assert codes(results)[::2] == [Code.OK, Code.NO_NODE, Code.NO_AUTH, Code.NO_NODE, Code.OK]
    zk.ok(multi_read(), delete(node))
    assert zk.take_events() == []


@pytest.mark.undecodable
def test_modes_that_do_not_suit_their_opcode(twin, root):
    zk = twin.session()
    for op in [Op.CREATE, Op.CREATE2, Op.CREATE_CONTAINER, Op.CREATE_TTL]:
        for mode in [*Mode, 7]:
            zk(multi(create(f"{root}/{op}.{mode}.", b"d", mode, op=op)))
    for ttl in [0, -1, 2**40]:
        zk(multi(create(f"{root}/ttl", mode=Mode.TTL, ttl=ttl)))
    twin.compare_tree(root)
    zk.ok(close_session())


@pytest.mark.undecodable
def test_operations_that_do_not_belong(zk, root):
    read, write = get_data(root), set_data(root)
    for bundle in [multi, multi_read]:
        zk.fails(Code.MARSHALLING_ERROR, bundle(read, write), bundle(write, read))
        strangers = [exists(root), get_children2(root), set_acl(root, OPEN), multi(), raw(999)]
        zk.fails(Code.MARSHALLING_ERROR, *map(bundle, strangers))
    zk.fails(Code.MARSHALLING_ERROR, multi_read(write), multi_read(check(root)), multi(read))
