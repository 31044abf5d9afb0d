"""Creating, reading, changing and deleting nodes, and the order of the checks on the way."""

import pytest

from interop.differential.protocol import ALL, READ, Acl, Code, Mode, Op
from interop.differential.requests import (
    OPEN,
    anyone,
    check,
    close_session,
    count_descendants,
    create,
    delete,
    exists,
    get_children,
    get_children2,
    get_data,
    get_ephemerals,
    multi,
    multi_read,
    ping,
    reads,
    set_acl,
    set_data,
    sync,
)

CREATE_OPS = [Op.CREATE, Op.CREATE2, Op.CREATE_CONTAINER, Op.CREATE_TTL]
BAD_ACL = [Acl(ALL, "nonesuch", "x")]


def test_stats_through_a_nodes_life(zk, root):
    node = f"{root}/n"
    for write in [
        create(node, b"one", op=Op.CREATE),
        set_data(node, b"three", 0),
        create(f"{node}/child"),
        create(f"{node}/child/deep"),
        set_data(f"{node}/child", b"x"),
        set_acl(node, [anyone(ALL), anyone(READ)], 0),
        delete(f"{node}/child/deep", 0),
        delete(f"{node}/child", 1),
        delete(node, 1),
        create(node, b"again"),
    ]:
        zk.ok(write)
        zk(*reads(node), *reads(root))


def test_null_data_is_not_empty_data(zk, root):
    for name, data, other in [("null", None, b""), ("empty", b"", None)]:
        assert zk.ok(create(f"{root}/{name}", data), get_data(f"{root}/{name}"))[0] == data
        zk.ok(multi_read(get_data(f"{root}/{name}")))
        assert zk.ok(set_data(f"{root}/{name}", other), get_data(f"{root}/{name}"))[0] == other


def test_versions_are_checked(zk, root):
    node = f"{root}/n"
    zk.ok(create(node), set_data(node), set_data(node), set_acl(node, OPEN))
    for wrong in [0, 3, -2, 2**31 - 1]:
        writes = [set_data(node, b"", wrong), set_acl(node, OPEN, wrong), delete(node, wrong)]
        zk.fails(Code.BAD_VERSION, *writes)
    zk.fails(Code.BAD_VERSION, set_acl(node, OPEN, 2), set_data(node, b"", 1))
    zk.ok(set_acl(node, OPEN, 1), set_data(node, b"", 2), delete(node, 3))


def test_every_mode_with_every_create_opcode(twin, root):
    zk = twin.session()
    for op in CREATE_OPS:
        for mode in [*Mode, 7, -1, 256]:
            (reply,) = zk(create(f"{root}/{op}.{mode}.", b"d", mode, op=op))
            if reply.code == Code.OK:
                path = reply.body if op == Op.CREATE else reply.body[0]
                zk(exists(path), create(f"{path}/child"))
    zk.ok(get_ephemerals("/"))
    twin.compare_tree(root)
    zk.ok(close_session())


def test_ttl_range(zk, root):
    for ttl in [0, -1, 2**40, 2**63 - 1]:
        zk.fails(Code.BAD_ARGUMENTS, create(f"{root}/n", mode=Mode.TTL, ttl=ttl))
    zk.ok(create(f"{root}/n", mode=Mode.TTL, ttl=2**40 - 1))
    zk.fails(Code.BAD_ARGUMENTS, create(f"{root}/plain", op=Op.CREATE_TTL, ttl=0))


def test_zabra_refuses_the_ttl_create_that_stock_dies_of(zk, root):
    request = create(f"{root}/plain", op=Op.CREATE_TTL, ttl=-1)
    assert [reply.code for reply in zk.zabra_alone(request)] == [Code.BAD_ARGUMENTS]


def test_sequence_numbers_count_creations(zk, root):
    def sequential(prefix="s", mode=Mode.SEQUENTIAL):
        return create(f"{root}/{prefix}", mode=mode)

    assert zk.ok(sequential())[0] == f"{root}/s0000000000"
    zk.ok(create(f"{root}/plain"), delete(f"{root}/plain"))
    assert zk.ok(sequential(mode=Mode.EPHEMERAL_SEQUENTIAL))[0] == f"{root}/s0000000002"
    zk.ok(sequential(mode=Mode.TTL_SEQUENTIAL), sequential(""), sequential("."), sequential(".."))

    zk.ok(create(f"{root}/s0000000008"))
    zk.fails(Code.NODE_EXISTS, sequential(), sequential())
    zk.ok(create(f"{root}/other"), sequential())


def test_the_order_of_a_creates_checks(zk, root):
    locked, leaf = f"{root}/locked", f"{root}/leaf"
    zk.ok(create(locked), create(f"{locked}/n"), set_acl(locked, [anyone(READ)]))
    zk.ok(create(leaf, mode=Mode.EPHEMERAL))

    zk.fails(Code.BAD_ARGUMENTS, create(f"{root}/no/n", mode=9, acl=BAD_ACL))
    zk.fails(Code.BAD_ARGUMENTS, create(f"{root}/no/n", mode=Mode.TTL, ttl=0, acl=BAD_ACL))
    zk.fails(Code.BAD_ARGUMENTS, create("n", acl=BAD_ACL), create(f"{root}/no/\0", acl=BAD_ACL))
    zk.fails(Code.INVALID_ACL, *(create(f"{p}/n", acl=BAD_ACL) for p in [f"{root}/no", locked]))
    zk.fails(Code.NO_NODE, create(f"{root}/no/\x01"), create(f"{root}/./n"))
    zk.fails(Code.NO_AUTH, create(f"{locked}/\x01"), create(f"{locked}/n"))
    zk.fails(Code.BAD_ARGUMENTS, create(f"{leaf}/\x01"), create(f"{root}/"))
    zk.fails(Code.NODE_EXISTS, create(leaf), create("/"))
    zk.fails(Code.NO_CHILDREN_FOR_EPHEMERALS, *(create(f"{leaf}/n", mode=m) for m in Mode))


def test_the_order_of_the_other_writes_checks(zk, root):
    locked = f"{root}/locked"
    zk.ok(create(locked), create(f"{locked}/n"), set_acl(locked, [anyone(READ)]))

    zk.fails(Code.NO_NODE, delete(f"{root}/no/n", 5), delete(f"{root}/no", 5))
    zk.fails(Code.NO_AUTH, delete(f"{locked}/missing", 5), delete(f"{locked}/n", 5))
    zk.fails(Code.BAD_VERSION, delete(locked, 5))
    zk.fails(Code.NOT_EMPTY, delete(locked, 0))

    zk.fails(Code.BAD_ARGUMENTS, set_data(f"{root}/no/"), set_acl(f"{root}/no/", BAD_ACL))
    zk.fails(Code.INVALID_ACL, set_acl(f"{root}/no", BAD_ACL), set_acl(locked, BAD_ACL))
    zk.fails(Code.NO_NODE, set_data(f"{root}/no", b"", 5), set_acl(f"{root}/no", OPEN, 5))
    zk.fails(Code.NO_AUTH, set_data(locked, b"", 5), set_acl(locked, OPEN, 5))


def try_everything_on(zk, path, echoed=True):
    """A sync echoes its path. Stock garbles one that is not UTF-8, or goes beyond U+FFFF."""
    writes = [create(path), set_data(path), set_acl(path, OPEN), multi(check(path))]
    for request in [*writes, *reads(path), get_ephemerals(path), delete(path)]:
        zk(request)
    if echoed:
        zk(sync(path))


def test_path_shapes(zk, root):
    zk.ok(create(f"{root}/p"))
    for tail in [
        "/",
        "//n",
        "/.",
        "/..",
        "/./n",
        "/../n",
        "/n/",
        "/.n",
        "/n.",
        "/...",
        "/ ",
        "/\0",
    ]:
        try_everything_on(zk, f"{root}/p{tail}")
    for path in ["n", "n/m", root[1:] + "/p", "//", f"/{root}", " ", "."]:
        try_everything_on(zk, path)


def test_path_characters(zk, root):
    edges = [0x1, 0x1F, 0x20, 0x7E, 0x7F, 0x9F, 0xA0, 0xD7FF, 0xE000, 0xF8FF, 0xF900, 0xFFEF]
    for code_point in [*edges, 0xFFF0, 0xFFFD, 0xFFFF, 0x10000, 0x1F600]:
        try_everything_on(zk, f"{root}/a{chr(code_point)}b", echoed=code_point <= 0xFFFF)


def test_paths_that_are_not_utf8(zk, root):
    for junk in [b"\xff", b"\xc3", b"\xc0\xaf", b"\xed\xa0\x80"]:
        try_everything_on(zk, root.encode() + b"/a" + junk, echoed=False)


def test_a_long_path_and_a_wide_parent(zk, root):
    zk.ok(create(f"{root}/{'n' * 70_000}"))
    zk(*(create(f"{root}/c", mode=Mode.SEQUENTIAL) for _ in range(300)))
    assert len(zk.ok(get_children(root))) == zk.ok(count_descendants(root)) == 301


def test_ephemerals_are_listed_by_plain_prefix_for_their_owner(twin, zk, root):
    zk.ok(create(f"{root}/dir"))
    zk.ok(*(create(f"{root}/{name}", mode=Mode.EPHEMERAL) for name in ["a", "ab", "dir/a"]))
    twin.session().ok(create(f"{root}/another", mode=Mode.EPHEMERAL), delete(f"{root}/dir/a"))

    assert zk.ok(get_ephemerals(f"{root}/a")) == [f"{root}/a", f"{root}/ab"]
    zk.ok(*map(get_ephemerals, [None, "", "  ", "/", " / ", "\t", f" {root}", f"{root}/dir", "a"]))


def test_pipelined_reads_see_exactly_the_writes_before_them(zk, root):
    node = f"{root}/n"
    life = [create(node), set_data(node, b"1"), create(f"{node}/c"), delete(node)]
    life += [delete(f"{node}/c"), set_data(node, b"2", 1), delete(node, 2), set_data(node)]
    looks = [exists(node, True), get_children2(node, True), get_data(node), ping(), sync(node)]
    zk(*(request for write in life * 5 for request in [write, *looks]))


@pytest.mark.fresh
@pytest.mark.layouts("one-thread")
@pytest.mark.settings({"extendedTypesEnabled": None})
def test_ttl_nodes_are_off_by_default(zk, root):
    for mode in [Mode.TTL, Mode.TTL_SEQUENTIAL]:
        zk.fails(Code.UNIMPLEMENTED, create(f"{root}/n", mode=mode), create("n", mode=mode, ttl=0))
        zk.ok(multi(create(f"{root}/n", mode=mode)))
    zk.ok(create(f"{root}/box", mode=Mode.CONTAINER))
