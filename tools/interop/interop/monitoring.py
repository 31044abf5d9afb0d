"""Servers with their admin and Prometheus ports open."""

import json
import subprocess
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

from interop import programs
from interop.servers import HOST, PATIENCE, Cluster, Kind, Server, Settings, free_ports

PROMETHEUS = "org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider"
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def need(*things: str) -> None:
    """Installs each `COMMAND=PACKAGE` that is missing."""
    subprocess.run([programs.SUITE / "need", *things], check=True)


def fetch(url: str, authorization: str = "", body: bytes | None = None) -> tuple[int, bytes]:
    headers = {"Authorization": authorization} if authorization else {}
    headers |= {"Content-Type": "application/octet-stream"}
    try:
        with _DIRECT.open(urllib.request.Request(url, body, headers), timeout=PATIENCE) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read()


class Watched(Cluster):
    """Only the members in `scraped`, by index, have the Prometheus endpoint."""

    def __init__(
        self, kind: Kind, directory: Path, size: int, settings: Settings, scraped: range = range(0)
    ) -> None:
        common = {"4lw.commands.whitelist": "*", "admin.enableServer": "true"}
        super().__init__(kind, directory, size, {**common, "admin.serverAddress": HOST, **settings})
        self.admin = {member: f"{HOST}:{free_ports()}" for member in self.members}
        self.metrics = {self.members[index]: f"{HOST}:{free_ports()}" for index in scraped}
        for member in self.members:
            lines = [f"admin.serverPort={self.admin[member].split(':')[1]}"]
            if member in self.metrics:
                lines += [
                    f"metricsProvider.className={PROMETHEUS}",
                    f"metricsProvider.httpHost={HOST}",
                    f"metricsProvider.httpPort={self.metrics[member].split(':')[1]}",
                    "metricsProvider.exportJvmInfo=false",
                ]
            with (member.directory / "zoo.cfg").open("a") as config:
                config.writelines(f"{line}\n" for line in lines)

    def url(self, member: Server, path: str = "/") -> str:
        return f"http://{self.admin[member]}{path}"

    def command(self, member: Server, name: str) -> tuple[int, Any]:
        status, body = fetch(self.url(member, f"/commands/{name}"))
        return status, json.loads(body)

    def scrape(self, member: Server) -> str:
        return fetch(f"http://{self.metrics[member]}/metrics")[1].decode()
