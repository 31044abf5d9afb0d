"""Plays `java` for kazoo's test harness: `java_stand_in KIND <java's arguments> zoo.cfg`.

It starts a server of that kind on loopback, with the harness's settings and `-D` flags.
"""

import os
import sys
from pathlib import Path

from interop import programs
from interop.servers import HOST, Kind, write_config

_FLAGS = ("-Dzookeeper.", "-Djava.security.", "-Dreadonlymode.")
_DROPPED = ("log.", "root.")


def main(kind: Kind, arguments: list[str]) -> None:
    original = Path(arguments[-1])
    flags = [word.removeprefix("-D") for word in arguments if word.startswith(_FLAGS)]
    properties = [flag.removeprefix("zookeeper.") for flag in flags]
    lines = properties + original.read_text().split()
    settings = dict(line.split("=", 1) for line in lines if not line.startswith(_DROPPED))
    settings |= {"clientPortAddress": HOST, "secureClientPortAddress": HOST}
    settings |= {"admin.enableServer": "false"}

    config = original.with_name("stand-in.cfg")
    write_config(config, settings)
    command = programs.TETHER + kind.command(config, settings)
    # The stand-in leads PATH, and stock needs the real `java` behind it.
    os.environ["PATH"] = os.environ["PATH"].split(os.pathsep, 1)[1]
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(Kind(sys.argv[1]), sys.argv[2:])
