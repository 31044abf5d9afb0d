"""Measures what scraping ten times a second costs. See docs/testing-interop.md."""

import argparse
import json
import socket
import statistics
import subprocess
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

from interop import programs
from interop.monitoring import Watched
from interop.servers import HOST, Kind

INTERVAL = 0.1


def scraper(port: int, request: bytes, expected: bytes) -> Callable[[], None]:
    """Bare sockets, since the scraper may share its CPUs with the server and the load."""

    def scrape() -> None:
        with socket.create_connection((HOST, port)) as connection:
            connection.sendall(request)
            answer = b"".join(iter(lambda: connection.recv(1 << 16), b""))
        assert expected in answer, answer

    return scrape


def throughput(bench: list[str], scrape: Callable[[], None] | None) -> float:
    with subprocess.Popen(bench, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as load:
        ended = threading.Thread(target=load.wait)
        ended.start()
        while scrape and ended.is_alive():
            scrape()
            ended.join(INTERVAL)
        return float(json.loads(load.communicate()[0])["outcome"]["per_second"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", default="mix-70")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--seconds", default="3")
    parser.add_argument("--mntr", action="store_true", help="send that word, and not HTTP")
    parser.add_argument("--bench", default=str(Path(programs.zabra()).with_name("zabra-bench")))
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("--rounds must be at least 2")

    with (
        tempfile.TemporaryDirectory(dir=programs.REPOSITORY / "target") as directory,
        Watched(Kind.ZABRA, Path(directory), 1, {}, scraped=range(not options.mntr)) as cluster,
    ):
        server = cluster.leader()
        if options.mntr:
            scrape = scraper(server.port, b"mntr", b"znode_count")
        else:
            port = int(cluster.metrics[server].split(":")[1])
            scrape = scraper(port, b"GET /metrics HTTP/1.0\r\n\r\n", b"znode_count")
        bench = [options.bench, "run", server.address, options.workload, "--json"]
        bench += ["--warmup", "1", "--seconds", options.seconds]
        costs = []
        for number in range(options.rounds):
            # Each goes first in turn, so that a drift cancels out.
            order = [None, scrape] if number % 2 else [scrape, None]
            rates = {one: throughput(bench, one) for one in order}
            costs.append(100 * (1 - rates[scrape] / rates[None]))
            print(f"{rates[None]:10.0f}/s alone {rates[scrape]:10.0f}/s scraped {costs[-1]:+6.1f}%")
        error = statistics.stdev(costs) / len(costs) ** 0.5
        print(f"scraping costs {statistics.mean(costs):.1f}% (standard error {error:.1f})")


if __name__ == "__main__":
    main()
