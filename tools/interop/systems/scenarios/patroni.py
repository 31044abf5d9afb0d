"""Patroni: a PostgreSQL primary and its replica."""

import json
import os
import shutil
import signal
import subprocess

from interop.servers import HOST
from systems.packages import Patroni
from systems.site import SESSION_TIMEOUT_MS, Process, Site, http


def run(site: Site) -> None:
    nodes = {n: _start(site, n) for n in (1, 2)}
    elected = site.wait_for("an election", lambda: site.data("/service/pair/leader"))
    primary = int(elected.removeprefix(b"node"))
    replica = 3 - primary
    site.wait_for("a primary", lambda: http(8000 + primary, "/primary"))
    site.wait_for("a replica", lambda: http(8000 + replica, "/replica"))

    def replicate(row: int) -> None:
        _sql(primary, f"INSERT INTO rows VALUES ({row})")
        query = "SELECT max(n) FROM rows"
        site.wait_for(f"row {row} on the replica", lambda: _sql(replica, query) == str(row))

    _sql(primary, "CREATE TABLE rows (n int)")
    site.wait_for("the table on the replica", lambda: _sql(replica, "SELECT to_regclass('rows')"))
    replicate(1)
    site.shake_ensemble()
    assert http(8000 + primary, "/primary")["timeline"] == 1, "the primary was promoted anew"
    replicate(2)

    postmaster = (nodes[primary].home / "data/postmaster.pid").read_text().split()[0]
    nodes[primary].kill()
    os.kill(int(postmaster), signal.SIGKILL)
    site.wait_for("the replica to take over", lambda: http(8000 + replica, "/primary"))
    _sql(replica, "INSERT INTO rows VALUES (3)")
    assert _sql(replica, "SELECT n FROM rows ORDER BY n").split() == ["1", "2", "3"]


def _start(site: Site, n: int) -> Process:
    name = f"node{n}"
    home = site.home(name)
    api, database = f"{HOST}:{8000 + n}", f"{HOST}:{5430 + n}"
    settings = {
        "scope": "pair",
        "name": name,
        "zookeeper": {"hosts": site.hosts.split(",")},
        "restapi": {"listen": api, "connect_address": api},
        "watchdog": {"mode": "off"},
        "bootstrap": {
            "dcs": {"ttl": SESSION_TIMEOUT_MS // 1000, "loop_wait": 2, "retry_timeout": 9},
            "initdb": ["no-sync", {"auth": "trust"}],
        },
        "postgresql": {
            "listen": database,
            "connect_address": database,
            "data_dir": str(home / "data"),
            "bin_dir": str(Patroni.postgres_programs()),
            "pgpass": str(home / "pgpass"),
            "parameters": {"unix_socket_directories": ""},
            "authentication": {
                "superuser": {"username": "postgres"},
                "replication": {"username": "replicator"},
            },
        },
    }
    (home / "patroni.yml").write_text(json.dumps(settings))
    command = [str(Patroni.VENV / "bin/patroni"), "patroni.yml"]
    # PostgreSQL does not run as root.
    if os.geteuid() == 0:
        site.directory.chmod(0o711)
        shutil.chown(home, "nobody")
        user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", "--reset-env"]
        command = user + command
    return site.start(name, command)


def _sql(n: int, statement: str) -> str:
    psql = [f"{Patroni.postgres_programs()}/psql", "--no-psqlrc", "--tuples-only", "--no-align"]
    address = f"postgresql://postgres@{HOST}:{5430 + n}"
    return subprocess.check_output([*psql, "--command", statement, address], text=True).strip()
