"""Jobs for a shell, in milliseconds from the start of its process to the end."""

import subprocess
import time

from kazoo.client import KazooClient

from interop import programs
from interop.timing.libraries import VALUES

FAMILY = 100
"""The tree is made of parents that number this many with their children."""


class Shell:
    """`zk` is a session on the same server, which prepares each job and checks what it left."""

    def __init__(self, command: list[str], address: str, zk: KazooClient) -> None:
        self._command = [*programs.TETHER, *command, "-server", address]
        self._zk = zk

    def get(self) -> float:
        path, value = next(iter(VALUES.items()))
        elapsed, lines = self._run("get", path)
        assert value.decode() in lines, lines
        return elapsed

    def script(self, commands: int) -> float:
        """Equal parts of create, set, get and delete."""
        numbers = range(commands // 4)
        steps = "create /job/{0} old\nset /job/{0} new-{0}\nget /job/{0}\ndelete /job/{0}\n"
        self._zk.create("/job")
        elapsed, lines = self._run(script="".join(map(steps.format, numbers)) + "quit\n")
        # A prompt may come first on the line.
        values = [line[line.index("new-") :] for line in lines if "new-" in line]
        assert values == [f"new-{n}" for n in numbers], lines
        # This fails if a child is left.
        self._zk.delete("/job")
        return elapsed

    def list_tree(self, nodes: int) -> float:
        paths = self._tree(nodes)
        elapsed, lines = self._run("ls", "-R", "/tree")
        assert sorted(line for line in lines if line.startswith("/")) == sorted(paths)
        return elapsed

    def delete_tree(self, nodes: int) -> float:
        self._tree(nodes)
        elapsed, _ = self._run("deleteall", "/tree")
        assert not self._zk.exists("/tree")
        return elapsed

    def _tree(self, nodes: int) -> list[str]:
        """Makes the tree unless it is there, and returns its paths."""
        families = [
            [f"/tree/{parent}", *(f"/tree/{parent}/{child}" for child in range(1, FAMILY))]
            for parent in range(nodes // FAMILY)
        ]
        if not self._zk.exists("/tree"):
            self._zk.create("/tree")
            for family in families:
                transaction = self._zk.transaction()
                for path in family:
                    transaction.create(path)
                assert transaction.commit() == family
        return ["/tree", *(path for family in families for path in family)]

    def _run(self, *words: str, script: str = "") -> tuple[float, list[str]]:
        began = time.monotonic()
        # With a timeout, Python would poll for the end, and round a short job up.
        done = subprocess.run(
            [*self._command, *words], input=script, capture_output=True, text=True, check=False
        )
        elapsed = time.monotonic() - began
        assert done.returncode == 0, done.stderr[-3000:]
        return 1000 * elapsed, done.stdout.splitlines()
