"""The tutorial recipes under contention. In an ensemble, the leader dies at `stage.midway()`."""

import threading
import uuid
from contextlib import ExitStack, suppress
from functools import cache, partial

import pytest

from interop.recipes.client import BadVersion, ConnectionLoss, NoNode, sequence_number
from interop.recipes.java_clients import Library, Shell
from interop.recipes.kazoo_client import Kazoo
from interop.recipes.stage import Stage
from interop.servers import PATIENCE, wait_for

NAMES = ["ann", "bob", "cyd"]


@pytest.fixture(scope="module", params=["kazoo", "java", "shell"])
def connect(request, shared_cluster):
    with ExitStack() as consoles:

        @cache
        def console(seat):
            if request.param == "java":
                return consoles.enter_context(Library.console())
            return consoles.enter_context(Shell.console(shared_cluster.hosts))

        yield {
            "kazoo": lambda seat, hosts: Kazoo(hosts),
            "java": lambda seat, hosts: Library(console(seat), hosts),
            "shell": lambda seat, hosts: Shell(console(seat), hosts),
        }[request.param]


@pytest.fixture
def stage(cluster, connect):
    stage = Stage(cluster, f"/{uuid.uuid4().hex}", connect)
    yield stage
    stage.close()


def each(actor, names=NAMES):
    return [partial(actor, name) for name in names]


def test_configuration_reaches_every_watcher_in_order(stage):
    config, last = stage.node("config", "0"), 20
    seen = {name: [] for name in NAMES}

    def publish(zk):
        wait_for("the first reads", lambda: all(seen.values()))
        for release in range(1, last + 1):
            zk.retry(zk.set, config, str(release))
            if release == last // 2:
                stage.midway()

    def follow(name, zk):
        def look():
            seen[name].append(int(zk.get(config, watch=True).data))
            return seen[name][-1] == last

        zk.watch_until(look)

    stage.play(publish, *each(follow))
    for releases in seen.values():
        assert releases == sorted(releases)
        assert (releases[0], releases[-1]) == (0, last)


def test_services_are_seen_coming_up_and_going_down(stage):
    services = stage.node("services")
    may_stop = {name: threading.Event() for name in NAMES}

    def serve(name, zk):
        zk.ensure(f"{services}/{name}", ephemeral=True)
        assert may_stop[name].wait(PATIENCE)

    def monitor(zk):
        up = set(NAMES)

        def all_as_expected():
            return set(zk.children(services, watch=True)) == up

        zk.watch_until(all_as_expected)
        stage.midway()
        for name in NAMES:
            zk.catch_up()
            assert zk.retry(all_as_expected)
            up.remove(name)
            may_stop[name].set()
            zk.watch_until(all_as_expected)

    stage.play(monitor, *each(serve))
    assert stage.director.children(services) == []


def test_an_exclusive_lock_has_one_holder(stage):
    lock, counter, rounds = f"{stage.root}/lock", stage.node("counter", "0"), 8
    holders = []

    def contend(name, zk):
        for turn in range(rounds):
            zk.watch_until(lambda: zk.claim(lock, name))
            holders.append(name)
            # Only the lock protects this read and write.
            count = int(zk.retry(zk.get, counter).data)
            if turn == rounds // 2:
                stage.midway()
            zk.retry(zk.set, counter, str(count + 1))
            assert holders == [name]
            holders.clear()
            zk.release(lock, name)

    stage.play(*each(contend))
    assert stage.director.get(counter).data == str(rounds * len(NAMES))


def test_a_shared_lock_admits_readers_together_and_wakes_no_herd(stage):
    lock, rounds = stage.node("lock"), 5
    readers, writers = ["read1", "read2"], ["write1", "write2"]
    inside = set()
    shared = threading.Event()
    both_reading = threading.Barrier(len(readers), shared.set, PATIENCE)

    def acquire(name, zk):
        mine = zk.enqueue(lock, f"{name}-", ephemeral=True)
        watched = {None}
        while True:
            line = zk.in_order(lock)
            ahead = [n for n in line[: line.index(mine)] if name in writers or "write" in n]
            if not ahead:
                return f"{lock}/{mine}"
            with suppress(NoNode):
                predecessor = f"{lock}/{ahead[-1]}"
                zk.retry(zk.get, predecessor, watch=True)
                watched.add(predecessor)
                assert zk.next_event() in watched, "woken by a node it does not wait for"

    def contend(name, zk):
        assert name in readers or shared.wait(PATIENCE)
        for turn in range(rounds):
            held = acquire(name, zk)
            inside.add(name)
            if name in readers and turn == 0:
                both_reading.wait()
            if turn == rounds // 2:
                stage.midway()
            zk.catch_up()
            company = inside - {name}
            assert company <= (set(readers) if name in readers else set())
            inside.remove(name)
            zk.remove(held)

    stage.play(*each(contend, readers + writers))
    assert stage.director.children(lock) == []


def test_an_election_gives_one_master_at_a_time(stage):
    master, ballots = f"{stage.root}/master", stage.node("ballots")
    terms = []

    def stand(name, zk):
        zk.ensure(f"{ballots}/{name}")
        zk.watch_until(lambda: zk.claim(master, name))
        terms.append(("begins", name))
        zk.watch_until(lambda: len(zk.children(ballots, watch=True)) == len(NAMES))
        stage.midway()
        zk.catch_up()
        assert zk.retry(zk.get, master).data == name
        # The term ends with the session.
        terms.append(("ends", name))

    stage.play(*each(stand))
    masters = [name for _, name in terms[::2]]
    assert sorted(masters) == NAMES
    assert terms == [(what, name) for name in masters for what in ("begins", "ends")]
    assert not stage.director.exists(master)


def test_a_master_gets_every_task_done_once_though_a_worker_quits(stage):
    workers, tasks, assigned, done = map(stage.node, ["workers", "tasks", "assigned", "done"])
    wanted = [f"task{n:02}" for n in range(12)]
    for name in NAMES:
        stage.node(f"assigned/{name}")
    quitter, carried_out = NAMES[0], []

    def submit(zk):
        for task in wanted:
            zk.ensure(f"{tasks}/{task}")

    def master(zk):
        zk.watch_until(lambda: len(zk.children(workers, watch=True)) == len(NAMES))
        given = {}

        def assign():
            alive = sorted(zk.children(workers, watch=True))
            # Read after `alive`, this holds all that a worker finished before it left.
            finished = zk.children(done, watch=True)
            for task in set(zk.children(tasks, watch=True)) - set(finished):
                if given.get(task) not in alive:
                    given[task] = alive[wanted.index(task) % len(alive)]
                    zk.ensure(f"{assigned}/{given[task]}/{task}")
            return len(finished) == len(wanted)

        zk.watch_until(assign)

    def work(name, zk):
        zk.ensure(f"{workers}/{name}", ephemeral=True)

        def work_through():
            for task in zk.children(f"{assigned}/{name}", watch=True):
                if name == quitter and any(worker == name for worker, _ in carried_out):
                    stage.midway()
                    return True
                carried_out.append((name, task))
                zk.ensure(f"{done}/{task}", name)
                zk.remove(f"{assigned}/{name}/{task}")
            return len(zk.children(done, watch=True)) == len(wanted)

        zk.watch_until(work_through)

    stage.play(submit, master, *each(work))
    assert sorted(task for _, task in carried_out) == wanted
    for name, task in carried_out:
        assert stage.director.get(f"{done}/{task}").data == name


def test_log_collectors_share_out_their_sources(stage):
    collectors, owners, orders = map(stage.node, ["collectors", "owners", "orders"])
    sources = [f"host{n}" for n in range(6)]
    reading = {}

    def collect(name, zk):
        zk.ensure(f"{collectors}/{name}", ephemeral=True)
        mine = set()

        def rebalance():
            team = sorted(zk.children(collectors, watch=True))
            dismissed = zk.exists(f"{orders}/stop-{name}", watch=True)
            share = set() if dismissed else set(sources[team.index(name) :: len(team)])
            for source in mine - share:
                assert reading.pop(source) == name
                mine.remove(source)
                # A collector that leaves lets its session's end release its sources.
                if not dismissed:
                    zk.release(f"{owners}/{source}", name)
            for source in share - mine:
                if zk.claim(f"{owners}/{source}", name):
                    assert reading.setdefault(source, name) == name
                    mine.add(source)
            return dismissed

        zk.watch_until(rebalance)

    def operate(zk):
        for gone, name in enumerate(NAMES):
            team = NAMES[gone:]
            fair = {source: team[n % len(team)] for n, source in enumerate(sources)}
            wait_for(f"{team} to share out the sources", partial(reading.__eq__, fair))
            zk.catch_up()
            assert {s: zk.retry(zk.get, f"{owners}/{s}").data for s in sources} == fair
            stage.midway()
            zk.ensure(f"{orders}/stop-{name}")

    stage.play(operate, *each(collect))
    assert stage.director.children(owners) == []


def test_a_queue_hands_out_each_item_once_and_in_order(stage):
    queue, taken, count = stage.node("queue"), stage.node("taken"), 8
    producers, consumers = ["p", "q"], ["ann", "bob"]
    sent, received = [], {name: [] for name in consumers}

    def produce(name, zk):
        for n in range(count):
            sent.append(zk.enqueue(queue, f"{name}{n}-"))
            if n == count // 2:
                stage.midway()

    def consume(name, zk):
        # An item is taken by a claim, as a delete whose reply is lost does not say who won.
        tried = []

        def drain():
            line = zk.in_order(queue, watch=True)
            assert line[: len(tried)] == tried, "an item jumped the queue"
            for item in line[len(tried) :]:
                tried.append(item)
                if zk.claim(f"{taken}/{item}", name, ephemeral=False):
                    received[name].append(item)
            return len(tried) == count * len(producers)

        zk.watch_until(drain)

    stage.play(*each(produce, producers), *each(consume, consumers))
    line = stage.director.in_order(queue)
    assert sorted(line) == sorted(sent) == sorted(received["ann"] + received["bob"])
    for name in producers:
        assert [item[:2] for item in line if item[0] == name] == [
            f"{name}{n}" for n in range(count)
        ]


def test_nobody_passes_a_barrier_before_all_have_arrived(stage):
    barriers = [stage.node(f"barrier{n}") for n in range(6)]
    arrived = {barrier: set() for barrier in barriers}

    def run(name, zk):
        for barrier in barriers:
            if barrier == barriers[3]:
                stage.midway()
            arrived[barrier].add(name)
            zk.ensure(f"{barrier}/{name}")
            zk.watch_until(lambda at=barrier: len(zk.children(at, watch=True)) == len(NAMES))
            assert arrived[barrier] == set(NAMES)

    stage.play(*each(run))


def draw_ids(stage, draw):
    """A draw that loses its connection may waste an id, but none is given out twice."""
    count = 10
    drawn = {name: [] for name in NAMES}

    def run(name, zk):
        while len(drawn[name]) < count:
            try:
                drawn[name].append(draw(zk))
            except BadVersion:
                pass
            except ConnectionLoss:
                zk.catch_up()
            if len(drawn[name]) == count // 2:
                stage.midway()

    stage.play(*each(run))
    assert all(ids == sorted(ids) for ids in drawn.values())
    assert len(set().union(*drawn.values())) == count * len(NAMES)


def test_sequence_numbers_are_unique_ids(stage):
    ids = stage.node("ids")
    draw_ids(stage, lambda zk: sequence_number(zk.create(f"{ids}/id-", sequential=True)))


def test_versions_are_unique_ids(stage):
    counter = stage.node("counter")

    def draw(zk):
        version = zk.get(counter).version
        zk.set(counter, "x", version)
        return version

    draw_ids(stage, draw)
