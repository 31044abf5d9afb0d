"""One system on one kind of server, in network and process namespaces of its own.

There it finds no network but loopback, and every port free. However the trial ends, the kernel
kills all that it started.
"""

import os
import socket
import subprocess
import sys
from pathlib import Path

from interop import programs
from interop.servers import Cluster, Kind
from systems.catalog import SYSTEMS
from systems.site import Site

# SolrCloud's manual asks for these words. The harness itself uses `srvr`.
_SETTINGS = {"4lw.commands.whitelist": "srvr,mntr,conf,ruok"}


def command(name: str, kind: Kind, directory: Path) -> list[str]:
    unshare = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
    if os.geteuid() != 0:
        unshare += ["--map-current-user", "--keep-caps"]
    inside = [sys.executable, "-m", "systems.trial", name, kind.value, str(directory)]
    return programs.TETHER + unshare + inside


def main(name: str, kind: Kind, directory: Path) -> None:
    if os.getpid() != 1:
        sys.exit("A trial needs its own namespaces: start it with tools/interop/systems/run.")
    socket.sethostname("localhost")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    system = SYSTEMS[name]
    with Cluster(system.starts_on or kind, directory / "ensemble", 3, _SETTINGS) as ensemble:
        site = Site(directory, ensemble, system.package.classpath)
        system.scenario(site)
        site.check_that_no_session_expired()


if __name__ == "__main__":
    main(sys.argv[1], Kind(sys.argv[2]), Path(sys.argv[3]))
