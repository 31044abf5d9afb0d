"""Which cache lines two connection threads both write as they read. Runs only when named.

A virtual machine has no counters for that, so this watches the server's memory change.
"""

import multiprocessing
import os
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from interop.differential.protocol import buffer, i32
from interop.differential.requests import create, get_data
from interop.endurance.session import Session
from interop.servers import Cluster, Kind

LINE, PAGE, SECONDS = 64, 4096, 4
OFTEN = 100
"""Changes a second. Session reports, which go to the pipeline, cause ten."""


def keep_reading(session, cpu):
    os.sched_setaffinity(0, {cpu})
    request = get_data("/hot")
    while True:
        session.send(buffer(i32(1) + i32(request.op) + request.body) * 1000)
        for _ in range(1000):
            session.skip_reply()


@contextmanager
def reading(session, cpu):
    load = multiprocessing.get_context("fork").Process(target=keep_reading, args=(session, cpu))
    load.start()
    try:
        yield
        assert load.is_alive()
    finally:
        load.kill()
        load.join()


def written_pages(pid):
    """Private pages that are in memory: bit 63 of their entry in pagemap."""
    with open(f"/proc/{pid}/pagemap", "rb") as pagemap:
        for row in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, permissions, *_ = row.split()
            start, end = (int(address, 16) for address in span.split("-"))
            if permissions == "rw-p":
                entries = os.pread(pagemap.fileno(), (end - start) // PAGE * 8, start // PAGE * 8)
                pages = zip(range(start, end, PAGE), entries[7::8], strict=True)
                yield from (page for page, top_byte in pages if top_byte & 0x80)


def changes_per_second(pid, addresses, size):
    """Counts, for each line in the `size` bytes at each address, how often it is seen to differ."""
    counts, seen, end = {}, {}, time.monotonic() + SECONDS
    with open(f"/proc/{pid}/mem", "rb") as memory:
        while time.monotonic() < end:
            for address in addresses:
                now = os.pread(memory.fileno(), size, address)
                before, seen[address] = seen.get(address, now), now
                for at in range(0, size, LINE) if now != before else ():
                    if now[at : at + LINE] != before[at : at + LINE]:
                        counts[address + at] = counts.get(address + at, 0) + 1 / SECONDS
    return counts


def lines_written_by_both(server, cpu, watch):
    """Sessions are dealt out in turn, so two in a row are on different threads."""
    found = []
    with Session(server) as first, Session(server) as second:
        for session in (first, second):
            with reading(session, cpu):
                time.sleep(0.5)
                found.append(watch())
    return found[0] & found[1]


@pytest.mark.timeout(300)
@pytest.mark.parametrize("size", [100, 20_000])
def test_only_a_large_value_has_a_line_that_readers_share(tmp_path, size):
    server_cpu, *_, own_cpu = sorted(os.sched_getaffinity(0))
    cores = {"cores.pipeline": f"{server_cpu}", "cores.connections": f"{server_cpu},{server_cpu}"}
    with Cluster(Kind.ZABRA, tmp_path, 1, cores) as cluster:
        [server], allowed = cluster.members, os.sched_getaffinity(0)
        with Session(server) as session:
            session(create("/hot", bytes(size)))
        os.sched_setaffinity(0, {own_cpu})

        def ever():
            return set(changes_per_second(server.pid, list(written_pages(server.pid)), PAGE))

        def often():
            counts = changes_per_second(server.pid, suspects, LINE)
            return {line for line, count in counts.items() if count > OFTEN}

        suspects = lines_written_by_both(server, server_cpu, ever)
        shared = lines_written_by_both(server, server_cpu, often)
        os.sched_setaffinity(0, allowed)
    print(f"\n{size} bytes: {len(suspects)} lines change under both threads, {len(shared)} often")
    assert bool(shared) == (size > 16 << 10)
