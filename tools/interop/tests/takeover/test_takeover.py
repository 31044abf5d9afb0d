"""Stock is killed under load and replaced by Zabra; then the way back, and forward again."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from unittest.mock import ANY

import pytest
from kazoo.client import KazooClient, KazooState
from kazoo.retry import KazooRetry

from interop import programs
from interop.differential import requests as zk
from interop.differential.protocol import Code, Mode, Op
from interop.endurance.session import Session
from interop.servers import PATIENCE, Cluster, Kind, wait_for

SETTINGS = {
    "snapCount": "300",
    "extendedTypesEnabled": "true",
    "znode.container.checkIntervalMs": "200",
}
OWNER = "owner:secret"
QUOTA = "/zookeeper/quota/churn"
# The first is local to each stock server, and the second is written while the servers are killed.
NOT_COMPARED = ("/zookeeper/config", "/busy")


def create(path, data=b"", mode=Mode.PERSISTENT, **options):
    """With the opcode that every version knows."""
    return zk.create(path, data, mode, op=Op.CREATE, **options)


def zabra(member, command, *arguments):
    command = [programs.zabra(), command, member.directory / "zoo.cfg", *arguments]
    return subprocess.run(command, capture_output=True, text=True).stdout


def inspect(member, kind, *arguments):
    lines = map(json.loads, zabra(member, "inspect", "--json", *arguments).splitlines())
    return [line for line in lines if line["type"] == kind]


def plant(session, is_modern):
    """What stays the same under the load. The ballast makes a snapshot take a while."""
    session(zk.auth(OWNER), create("/churn"), create("/busy"), create("/ballast"))
    session(
        create("/null", None),
        create("/größe", bytes(range(256)) * 300),
        create("/private", b"hush", acl=[zk.user(OWNER)]),
        create("/mine", mode=Mode.EPHEMERAL),
        create(QUOTA),
        create(f"{QUOTA}/zookeeper_limits", b"count=1000000,bytes=-1"),
        create(f"{QUOTA}/zookeeper_stats", b"count=0,bytes=0"),
        zk.multi(*(create(f"/ballast/{n}", bytes(100)) for n in range(1000))),
    )
    # Pipelined behind a create in the root, this would make stock miscalculate its own digest.
    session(zk.set_data("/", b"root"))
    if is_modern:
        session(zk.create("/ttl", mode=Mode.TTL))
        for container in ["/container", "/emptied"]:
            session(zk.create(container, mode=Mode.CONTAINER), create(f"{container}/child"))
        empty_and_await_sweep(session, "/emptied")


def empty_and_await_sweep(session, container):
    session(zk.delete(f"{container}/child"))
    wait_for("the sweep", lambda: session(zk.exists(container), allow=Code.NO_NODE)[0].code)


def churn(session, server, turn):
    """Every kind of transaction, with parents that are deleted and made again."""
    with Session(server) as brief:
        brief(create(f"/churn/brief{turn}", mode=Mode.EPHEMERAL), zk.close_session())
    requests = []
    for n in range(40):
        parent, acl = f"/churn/{n}", [zk.user(OWNER), zk.user(f"guest{turn}:{n}")]
        requests += [zk.multi(zk.delete(f"{parent}/a"), zk.delete(parent))] * (turn > 0)
        requests += [
            zk.multi(create(parent), create(f"{parent}/a", acl=acl)),
            zk.multi(zk.set_data(parent, b"never"), zk.check(parent, 7)),
            zk.set_data(f"{parent}/a", b"%d" % turn),
            zk.set_acl(parent, acl[::-1]),
            create("/churn/queue-", mode=Mode.SEQUENTIAL if n else Mode.EPHEMERAL_SEQUENTIAL),
            zk.delete("/churn/absent"),
        ]
    session(*requests, allow=Code.NO_NODE)


def tree(server, resumes):
    """The data, ACL and Stat of each node, as an old session reads them."""
    nodes, level = {}, ["/"]
    with Session(server, resumes=resumes) as session:
        session(zk.auth(OWNER), zk.sync())
        while level:
            below = []
            for paths in (level[start : start + 200] for start in range(0, len(level), 200)):
                reads = [zk.get_data, zk.get_acl, zk.get_children]
                replies = [session(*map(read, paths)) for read in reads]
                for path, data, acl, children in zip(paths, *replies, strict=True):
                    nodes[path] = data.body, acl.body
                    below += [f"{path.rstrip('/')}/{name}" for name in children.body]
            level = [path for path in below if path not in NOT_COMPARED]
    return nodes


def kill_while_writing(cluster, session):
    """Returns how many of the writes were acknowledged."""
    write = create("/busy/", mode=Mode.SEQUENTIAL)
    for _ in range(30):
        session.submit(write.op, write.body)
    for _ in range(5):
        assert session.receive(write.op).code == Code.OK
    cluster.kill()
    return 5


def use_stock(version, monkeypatch):
    jars = f"{programs.BUILD}/jars/{version}/*:{programs.STOCK_JARS}"
    monkeypatch.setattr(programs, "STOCK_JARS", jars)


def refusal(member):
    """What Zabra says when it does not start."""
    serve = [programs.zabra(), "serve", member.directory / "zoo.cfg"]
    ended = subprocess.run(serve, capture_output=True, text=True, timeout=PATIENCE)
    assert ended.returncode == 3
    return ended.stderr


def start_as(kind, cluster):
    for member in cluster.members:
        member.kind = kind
    cluster.heal()


def assert_everywhere(cluster, session, expected):
    for member in cluster.members:
        assert tree(member, session) == expected


def originals(cluster):
    folders = (member.directory / "data" / "version-2" for member in cluster.members)
    return {file: file.read_bytes() for folder in folders for file in folder.iterdir()}


def go_back(cluster):
    """As docs/migrating.md says."""
    cluster.kill()
    exports = {}
    for member in cluster.members:
        said = zabra(member, "export", "--to", member.directory / "export").split()
        exports[int(said[said.index("zxid") + 1], 16)] = member.directory / "export"
    for member in cluster.members:
        data = member.directory / "data"
        (data / "version-2").rename(data / "version-2.old")
        shutil.copytree(exports[max(exports)] / "version-2", data / "version-2")
    start_as(Kind.STOCK, cluster)


@contextmanager
def bystander(cluster):
    """A client library that is left to reconnect by itself, and must never lose its session."""
    retry = {"max_tries": -1, "max_delay": 0.2}
    # A starting stock server may leave a connection hanging, and kazoo gives each host that is
    # listed an equal share of the timeout.
    hosts = ",".join([cluster.hosts] * (40 // len(cluster.members)))
    client, states = KazooClient(hosts, timeout=120, connection_retry=retry), []
    client.add_listener(states.append)
    client.start(PATIENCE)
    try:
        client.create("/bystander", ephemeral=True)
        yield client
        assert KazooState.LOST not in states
    finally:
        client.stop()
        client.close()


def assert_still_there(client):
    retry = KazooRetry(max_tries=-1, max_delay=0.2, deadline=PATIENCE)
    assert retry(client.exists, "/bystander").ephemeralOwner == client.client_id[0]


@pytest.mark.parametrize(
    ("version", "size", "compression"),
    [
        (programs.STOCK_VERSION, 1, "gz"),
        (programs.STOCK_VERSION, 3, "snappy"),
        ("3.4.14", 1, ""),
        pytest.param(programs.STOCK_VERSION, 3, "", marks=pytest.mark.slow),
        pytest.param("3.5.10", 3, "", marks=pytest.mark.slow),
        pytest.param("3.4.14", 3, "", marks=pytest.mark.slow),
    ],
)
def test_there_and_back_and_there_again(version, size, compression, tmp_path, monkeypatch):
    use_stock(version, monkeypatch)
    is_modern, has_digests = version >= "3.5", version >= "3.6"
    settings = SETTINGS | ({"snapshot.compression.method": compression} if compression else {})
    with (
        Cluster(Kind.STOCK, tmp_path, size, settings) as cluster,
        bystander(cluster) as client,
        Session(leader := cluster.leader()) as session,
    ):
        plant(session, is_modern)
        for turn in range(200):
            churn(session, leader, turn)
            if turn >= 3 and (not has_digests or "fuzzyUntil" in inspect(leader, "snapshot")[-1]):
                break
        else:
            pytest.fail("no snapshot was fuzzy")
        expected = tree(leader, session)
        with Session(leader) as writer:
            acknowledged = kill_while_writing(cluster, writer)

        before = originals(cluster)
        for member in cluster.members:
            [outcome] = inspect(member, "converts")
            assert outcome["digest"] == "matches" or member is not leader or not has_digests
        start_as(Kind.ZABRA, cluster)
        if not is_modern:
            # It has gained the child `config`.
            expected["/zookeeper"] = ANY
        assert_everywhere(cluster, session, expected)
        assert_still_there(client)
        with Session(cluster.leader(), resumes=session) as resumed:
            busy = resumed(zk.get_children("/busy"))[0].body
            assert len(busy) >= acknowledged
            [next_one] = resumed(create("/busy/", mode=Mode.SEQUENTIAL))
            assert next_one.body == f"/busy/{len(busy):010}"
            if is_modern:
                empty_and_await_sweep(resumed, "/container")
            resumed(zk.auth(OWNER))
            churn(resumed, cluster.leader(), turn + 1)
        expected = tree(cluster.leader(), session)
        assert originals(cluster) == before

        go_back(cluster)
        if is_modern:
            [ttl] = (node for node in inspect(leader, "node", "--dump") if node["path"] == "/ttl")
            assert ttl["lifetime"] == "ttl:3600000"
        assert_everywhere(cluster, session, expected)
        assert_still_there(client)
        with Session(cluster.leader(), resumes=session) as resumed:
            resumed(create("/back"))
        expected = tree(cluster.leader(), session)
        cluster.kill()

        for member in cluster.members:
            assert "igests are not matching" not in (member.directory / "output.log").read_text()
            assert "two histories" in refusal(member)
            shutil.rmtree(member.directory / "data" / "zabra")
        start_as(Kind.ZABRA, cluster)
        assert_everywhere(cluster, session, expected)
        assert_still_there(client)


def test_the_log_alone_that_an_old_server_leaves(tmp_path, monkeypatch):
    use_stock("3.4.14", monkeypatch)
    with Cluster(Kind.STOCK, tmp_path, 1, {}) as cluster, Session(cluster.leader()) as session:
        [server] = cluster.members
        session(zk.multi(create("/a", b"one", acl=[zk.user(OWNER)]), create("/b")))
        server.kill()
        opened, multi = inspect(server, "txn", "--dump")
        assert (opened["op"], int(opened["session"], 16)) == ("openSession", session.id)
        assert [one["acl"] for one in multi["ops"]] == [
            ["digest:owner:x:rwcda"],
            ["world:anyone:rwcda"],
        ]

        assert "snapshot.trust.empty" in refusal(server)
        with (server.directory / "zoo.cfg").open("a") as config:
            config.write("snapshot.trust.empty=true\n")
        start_as(Kind.ZABRA, cluster)
        assert tree(server, session)["/a"][0][0] == b"one"

        server.kill()
        [log] = originals(cluster)
        log.write_bytes(log.read_bytes().replace(b"one", b"two"))
        report = subprocess.run([programs.zabra(), "inspect", log], capture_output=True, text=True)
        assert (report.returncode, "damage file=" in report.stdout) == (1, True)
