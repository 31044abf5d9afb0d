"""What a running server takes from its host."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from interop.servers import Server

MIB = 1 << 20


class Usage(NamedTuple):
    resident_mib: float
    descriptors: int
    disk_mib: float


def usage(server: Server) -> Usage:
    process = Path(f"/proc/{server.pid}")
    pages = int((process / "statm").read_text().split()[1])
    blocks = 0
    for file in store(server).iterdir():
        with suppress(FileNotFoundError):
            blocks += file.stat().st_blocks
    resident = pages * os.sysconf("SC_PAGE_SIZE")
    return Usage(resident / MIB, len(os.listdir(process / "fd")), blocks * 512 / MIB)


def store(server: Server) -> Path:
    return server.directory / "data" / "zabra"


def snapshots(server: Server) -> list[int]:
    """The zxid of each on its disk."""
    names = " ".join(os.listdir(store(server)))
    return sorted(int(zxid, 16) for zxid in re.findall(r"snapshot-\w+-(\w+)", names))
