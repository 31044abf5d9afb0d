"""The `/zookeeper` subtree, and the quotas that live in it."""

import pytest

from interop.differential.protocol import Change, Code, Mode
from interop.differential.requests import (
    OPEN,
    add_watch,
    anyone,
    check,
    close_session,
    count_descendants,
    create,
    delete,
    get_children,
    get_data,
    multi,
    reads,
    set_acl,
    set_data,
)

BUILT_IN = ["/", "/zookeeper", "/zookeeper/quota", "/zookeeper/config"]


def hard(count=-1, size=-1):
    return f"count=-1,bytes=-1=;byteHardLimit={size};countHardLimit={count}"


def set_quota(zk, path, limits):
    """As the shell does. Returns the path of the statistics."""
    quota = "/zookeeper/quota"
    for name in path.split("/")[1:]:
        quota += f"/{name}"
        zk(create(quota))
    zk.ok(create(f"{quota}/zookeeper_limits", limits))
    zk.ok(create(f"{quota}/zookeeper_stats", "count=0,bytes=0"))
    return f"{quota}/zookeeper_stats"


@pytest.mark.fresh
@pytest.mark.layouts("one-thread")
def test_a_fresh_tree(twin, zk, root):
    for path in [*BUILT_IN, ""]:
        zk.ok(*reads(path))
    for cluster in [twin.stock, twin.subject]:
        assert "Node count: 6\n" in cluster.members[0].ask("srvr"), "five, and this test's root"

    zk.ok(get_data("", True), get_children("", True), get_data("/", True), get_children("/", True))
    zk.ok(set_data("/", b"root"), create("/", mode=Mode.SEQUENTIAL), delete(root), create(root))
    zk.ok(set_data("/zookeeper", b"x"), create("/zookeeper/mine"), set_data("/zookeeper/quota"))
    zk.ok(multi(create("/a"), set_data("/"), check("/", 2)), count_descendants("/"))
    zk.ok(set_acl("/", [anyone(1)]))
    zk.fails(Code.NO_AUTH, create("/b"), delete("/a"))
    twin.compare_tree("/")


def test_the_built_in_nodes_are_protected(twin, zk):
    for session in [zk, twin.admin]:
        session.fails(Code.BAD_ARGUMENTS, *map(delete, [*BUILT_IN, ""]))
    zk.fails(Code.NODE_EXISTS, *map(create, BUILT_IN))
    config = "/zookeeper/config"
    zk.fails(Code.NO_AUTH, set_data(config), set_acl(config, OPEN), create(f"{config}/n"))
    zk.fails(Code.BAD_ARGUMENTS, create(""), set_data(""), set_acl("", OPEN))
    assert zk.ok(get_children("/zookeeper")) == ["config", "quota"]


def test_statistics_follow_the_subtree_silently(twin, zk, root):
    zk.ok(set_data(root, b"abc"), create(f"{root}/a", b"12345"), create(f"{root}/a/b", None))
    stats = set_quota(zk, root, "count=1,bytes=1")
    assert zk.ok(get_data(stats, True))[0] == b"count=3,bytes=8"
    owner = twin.session()
    for write in [
        create(f"{root}/e", b"x" * 100, Mode.EPHEMERAL),
        create(f"{root}-beside", b"not counted"),
        set_data(root, None),
        set_data(f"{root}/a/b", b"four"),
        set_data(f"{root}/a/b", b"refused", 7),
        multi(create(f"{root}/m", b"12"), set_data(f"{root}/m", b"123"), delete(f"{root}/a/b")),
        multi(create(f"{root}/undone", b"12"), check(root, 7)),
        close_session(),
    ]:
        owner(write)
        zk.ok(get_data(stats))
    assert zk.take_events() == []


def test_a_hard_limit_on_the_count(zk, root):
    stats = set_quota(zk, root, hard(count=3))
    zk.ok(create(f"{root}/a"), create(f"{root}/a/b", mode=Mode.EPHEMERAL))
    zk.fails(Code.QUOTA_EXCEEDED, *(create(f"{root}/c", mode=mode) for mode in Mode))
    zk.fails(Code.NODE_EXISTS, create(f"{root}/a"))
    zk.fails(Code.NO_CHILDREN_FOR_EPHEMERALS, create(f"{root}/a/b/c"))
    zk.ok(set_data(f"{root}/a", b"x" * 999), multi(create(f"{root}/c")))
    zk.ok(delete(f"{root}/a/b"), create(f"{root}/c"), get_data(stats))


def test_a_hard_limit_on_the_bytes(zk, root):
    node = f"{root}/a"
    set_quota(zk, root, hard(size=10))
    zk.ok(create(node, b"x" * 6), set_data(root, b"x" * 4), create(f"{root}/empty"))
    zk.fails(Code.QUOTA_EXCEEDED, create(f"{root}/b", b"x"), set_data(node, b"x" * 7, version=9))

    zk.ok(set_data(f"/zookeeper/quota{root}/zookeeper_limits", hard(size=5)))
    zk.ok(set_data(node, b"y" * 6))
    zk.fails(Code.QUOTA_EXCEEDED, set_data(node, b"x" * 5))
    zk.ok(set_data(node, b"x"))


def test_a_multi_is_refused_whole_at_a_hard_limit(zk, root):
    stats = set_quota(zk, root, hard(count=3))
    zk.ok(multi(create(f"{root}/a"), create(f"{root}/b")), get_data(stats))
    results = zk.ok(multi(set_data(root, b"x"), create(f"{root}/c")))
    assert results[1].code == Code.QUOTA_EXCEEDED
    zk.ok(get_data(stats))


def test_a_multi_is_measured_against_the_usage_before_it(zk, root):
    stats = set_quota(zk, root, hard(count=2))
    results = zk.ok(multi(create(f"{root}/a"), create(f"{root}/b")))
    assert [result.code for result in results] == [Code.OK, Code.OK]
    zk.ok(get_data(stats))


def test_soft_limits_refuse_nothing_and_hard_ones_hide_them(zk, root):
    stats = set_quota(zk, root, "count=1,bytes=1=;byteHardLimit=-1;countHardLimit=3")
    zk.ok(create(f"{root}/a", b"long"), create(f"{root}/b"), get_data(stats))
    zk.fails(Code.QUOTA_EXCEEDED, create(f"{root}/c"))


def test_only_the_nearest_quota_applies(zk, root):
    inner = f"{root}/inner"
    zk.ok(create(inner))
    stats = [set_quota(zk, root, hard(count=2)), set_quota(zk, inner, hard(count=3))]
    zk.ok(create(f"{inner}/a"), create(f"{inner}/b"), *map(get_data, stats))
    zk.fails(Code.QUOTA_EXCEEDED, create(f"{inner}/c"), create(f"{root}/c"))

    zk.ok(delete(f"/zookeeper/quota{inner}/zookeeper_limits"), delete(f"{inner}/a"))
    zk.ok(delete(f"/zookeeper/quota{root}/zookeeper_limits"), create(f"{root}/c"))
    zk.ok(*map(get_data, stats))


def test_a_quota_outlives_and_may_precede_its_node(zk, root):
    node = f"{root}/later"
    stats = set_quota(zk, node, hard(size=4))
    zk.fails(Code.QUOTA_EXCEEDED, create(node, b"12345"))
    for write in [create(node, b"1234"), delete(node), create(node, b"12")]:
        zk.ok(get_data(stats), write, get_data(stats))


def test_statistics_are_an_ordinary_node(zk, root):
    stats = set_quota(zk, root, hard(count=5))
    zk.ok(add_watch(stats), set_data(stats, "count=5,bytes=40"))
    zk.fails(Code.QUOTA_EXCEEDED, create(f"{root}/a"))
    zk.ok(set_data(root, b"12"), get_data(stats), delete(stats))
    zk.ok(*(create(f"{root}/{n}") for n in range(6)), create(stats, b"junk"), get_data(stats))
    assert [c for c, _ in zk.take_events()] == [Change.DATA_CHANGED, Change.DELETED, Change.CREATED]


@pytest.mark.fresh
@pytest.mark.layouts("one-thread")
def test_zabra_ignores_the_quota_on_the_root_that_stock_dies_of(zk):
    limits = create("/zookeeper/quota/zookeeper_limits", hard(count=1))
    stats = create("/zookeeper/quota/zookeeper_stats", "count=0,bytes=0")
    replies = zk.zabra_alone(limits, stats, create("/a"), create("/b"))
    assert [reply.code for reply in replies] == [Code.OK] * 4


@pytest.mark.fresh
@pytest.mark.layouts("one-thread")
@pytest.mark.settings({"enforceQuota": None})
def test_quotas_are_counted_but_not_enforced_by_default(zk, root):
    stats = set_quota(zk, root, hard(count=1, size=1))
    assert zk.ok(create(f"{root}/a", b"long"), get_data(stats))[0] == b"count=2,bytes=4"
