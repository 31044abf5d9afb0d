"""The same clients do the same on both servers, and then each is asked the same."""

import json
import re
from contextlib import ExitStack
from itertools import chain

import pytest

from interop.monitoring import Watched, fetch
from interop.servers import Kind, wait_for

pytestmark = pytest.mark.usefixtures("_stock_has_http")

# What stock has and Zabra lacks. All but the last line time or count Java's queues and caches.
WITHOUT_COUNTERPART = re.compile(
    r"""(_proc_|processor|commitproc|process_time|prep_time|session_queue|_committed_time|jvm_|netty
    |learner_(handler|commit|proposal)|dead_watcher|packet_(get_children_)?cache|outstanding_changes
    |request_(commit|throttle)|stale_re|inflight_|startup_|socket_closing|token_deficit
    |proposal_ack_creation|cnxn_closed|disloyal|insecure_admin
    |(?<!quorum_)ack_latency|observer_sync_time|quota_exceeded_error)""",
    re.VERBOSE,
)
COUNTS = """server_state znode_count watch_count ephemerals_count global_sessions local_sessions
    num_alive_connections peer_state quorum_size learners synced_followers synced_observers
    app0_quota_count_limit_per_namespace app0_quota_count_usage_per_namespace
    app0_quota_bytes_limit_per_namespace app0_quota_bytes_usage_per_namespace"""
COMMANDS = """ruok srst crst orst srvr stat conf cons dirs envi hash isro lead lsnp obsr voting_view
    wchc wchp wchs zabstate gtmk stmk stmk?traceMask=x stmk?traceMask=306 nonsense"""
# Each on its line, these differ between any two runs.
VARYING = [
    (r"3\.9\.5-[\w.-]+, built on \d{4}-\d\d-\d\d \d\d:\d\d UTC", "VERSION"),
    (r"\w{3} \w{3} \d\d [\d:]{8} UTC \d{4}", "DATE"),
    (r"=/.*/(version-2|zabra)$", "=DIRECTORY"),
    (r"0x[0-9a-f]+", "0xN"),
    (r"^[0-9a-f]+: ", "N: "),
    (r"(?<![a-z])-?\d+", "N"),
]


@pytest.fixture(
    scope="module",
    params=[1, pytest.param(3, marks=pytest.mark.slow)],
    ids=["standalone", "ensemble"],
)
def pairs(request, kind, tmp_path_factory, connect, _stock_has_http):
    """For each role: stock's cluster and member, and those of the server under test."""
    with ExitStack() as stack:
        sides = []
        for one in [Kind.STOCK, kind]:
            directory = tmp_path_factory.mktemp(one.value)
            cluster = stack.enter_context(Watched(one, directory, request.param, {}))
            roles = [cluster.leader(), *([cluster.follower()] if cluster.replicated else [])]
            for index, member in enumerate(roles):
                act(connect(stack, member), f"/app{index}")
            sides.append([(cluster, member) for member in roles])
        yield list(zip(*sides, strict=True))


def act(client, top):
    client.create(f"{top}/lock", b"held", ephemeral=True, makepath=True)
    client.create(f"/zookeeper/quota{top}/zookeeper_limits", b"count=5,bytes=-1", makepath=True)
    client.create(f"/zookeeper/quota{top}/zookeeper_stats", b"count=0,bytes=0")
    for pending in [client.set_async(top, b"data") for _ in range(130)]:
        pending.get()
    client.get_children(top, watch=print)
    client.get(f"{top}/lock", watch=print)


def layout(answer):
    for pattern, replacement in VARYING:
        answer = re.sub(pattern, replacement, answer, flags=re.MULTILINE)
    return answer


def shape(value):
    """Keeps the keys and the types."""
    if isinstance(value, dict):
        return {layout(key): shape(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return sorted({json.dumps(shape(inner), sort_keys=True) for inner in value})
    return type(value).__name__


def both(pairs, ask):
    return [tuple(ask(*side) for side in pair) for pair in pairs]


@pytest.mark.parametrize("word", ["ruok", "isro", "gtmk", "wchs", "srst", "crst"])
def test_words_with_the_same_answer(pairs, word):
    for theirs, ours in both(pairs, lambda _, member: member.ask(word)):
        assert ours == theirs


@pytest.mark.parametrize("word", ["srvr", "conf", "dirs", "wchc", "wchp"])
def test_words_with_the_same_lines_in_the_same_order(pairs, word):
    for theirs, ours in both(pairs, lambda _, member: layout(member.ask(word))):
        assert ours == theirs


@pytest.mark.parametrize("word", ["stat", "cons", "dump", "hash"])
def test_words_with_the_same_kinds_of_lines(pairs, word):
    def kinds(_, member):
        # A ping may come at any time, and a reset may have come before.
        answer = re.sub(r"lop=\w+|,lcxid=\w+", "", member.ask(word))
        lines = layout(answer).splitlines()
        return set(lines), [line for line in lines if re.match("[A-M]|[O-Z]", line)]

    for theirs, ours in both(pairs, kinds):
        assert theirs[0]
        assert ours == theirs


def test_envi_has_the_same_keys(pairs):
    for theirs, ours in both(pairs, lambda _, member: re.sub("=.*", "", member.ask("envi"))):
        assert ours == theirs


def mntr(_, member):
    return dict(line.removeprefix("zk_").split("\t") for line in member.ask("mntr").splitlines())


def assert_same_names(theirs, ours):
    assert {name for name in theirs if not WITHOUT_COUNTERPART.search(name)} - set(ours) == set()
    assert {name for name in ours if "zabra_" not in name} - set(theirs) == set()


def test_mntr_has_the_same_keys_and_the_same_counts(pairs):
    counts = COUNTS.split()
    for theirs, ours in both(pairs, mntr):
        # Stock counts a write on every member, and Zabra on the one that the client asked.
        local = [name for name in theirs if "write_per_namespace" not in name or name in ours]
        assert_same_names(local, ours)
        assert [ours.get(name) for name in counts] == [theirs.get(name) for name in counts]
        assert all(layout(ours[name]) == layout(theirs[name]) for name in ours if name in theirs)


def test_the_list_of_commands_is_the_same(pairs):
    def links(cluster, member):
        return fetch(cluster.url(member, "/commands"))[1].decode().splitlines()

    for theirs, ours in both(pairs, links):
        assert set(theirs) <= set(ours)
        assert all("hand_over" in line for line in set(ours) - set(theirs))


@pytest.mark.parametrize("command", COMMANDS.split())
def test_commands_have_the_same_fields(pairs, command):
    for (status, theirs), (our_status, ours) in both(pairs, lambda c, m: c.command(m, command)):
        assert (our_status, shape(ours)) == (status, shape(theirs))
        assert (ours["command"], ours["error"]) == (theirs["command"], theirs["error"])


def test_dump_has_the_same_ephemerals(pairs):
    for theirs, ours in both(pairs, lambda cluster, member: cluster.command(member, "dump")[1]):
        assert list(ours) == list(theirs)
        for field in list(ours)[:2]:
            listed = [sorted(chain(*side[field].values())) for side in [ours, theirs]]
            assert layout(str(listed[0])) == layout(str(listed[1]))


def test_json_is_laid_out_the_same(pairs):
    def text(cluster, member):
        return layout(fetch(cluster.url(member, "/commands/wchp"))[1].decode())

    theirs, ours = both(pairs, text)[0]
    assert ours == theirs


def test_prometheus_gets_the_same_names_and_types(kind, tmp_path, connect):
    def types(one, directory):
        with Watched(one, directory, 1, {}, scraped=range(1)) as cluster, ExitStack() as stack:
            member = cluster.leader()
            act(connect(stack, member), "/app")
            # Stock's summaries are filled a moment later.
            sample = 'write_per_namespace_count{key="app"'
            wait_for("the writes to show", lambda: sample in cluster.scrape(member))
            shown = mntr(cluster, member)
            assert float(shown['updatelatency{quantile="0.99"}']) >= 0
            assert shown['quota_count_limit_per_namespace{key="app"}'] == "5.0"
            return dict(re.findall(r"^# TYPE (\w+) (\w+)$", cluster.scrape(member), re.MULTILINE))

    theirs, ours = types(Kind.STOCK, tmp_path / "theirs"), types(kind, tmp_path / "ours")
    assert_same_names(theirs, ours)
    assert all(ours[name] == theirs[name] for name in ours if name in theirs)


def test_a_backup_of_either_restores_into_the_other(kind, tmp_path, connect):
    with ExitStack() as stack:
        clusters = [
            stack.enter_context(Watched(one, tmp_path / name, 1, {}))
            for one, name in [(Kind.STOCK, "theirs"), (kind, "ours")]
        ]
        backups = []
        for cluster in clusters:
            member = cluster.leader()
            with ExitStack() as session:
                client = connect(session, member)
                stat = client.set(client.create("/kept"), member.address.encode())
            url = cluster.url(member, "/commands/snapshot")
            assert fetch(url)[0] == 401
            backups.append((fetch(url, "ip")[1], (member.address.encode(), stat)))

        for cluster, (backup, node) in zip(clusters, reversed(backups), strict=True):
            member = cluster.leader()
            status, answer = fetch(cluster.url(member, "/commands/restore"), "ip", backup)
            assert status == 200, answer
            assert shape(json.loads(answer))["last_zxid"] == "int"
            assert connect(stack, member).get("/kept") == node
