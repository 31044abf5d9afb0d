"""Installs the chosen systems, gives each a trial on each kind of server, and prints a table."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from interop import programs
from interop.servers import Kind
from systems import trial
from systems.catalog import GROUPS, SYSTEMS, System


def passes(name: str, kind: Kind, keep: bool) -> bool:
    print(f"==> {name} on {kind.value}", flush=True)
    directory = Path(tempfile.mkdtemp(prefix=f"zabra-{name}-{kind.value}-"))
    passed = subprocess.run(trial.command(name, kind, directory)).returncode == 0
    if keep or not passed:
        print(f"logs and data are kept in {directory}", flush=True)
    else:
        shutil.rmtree(directory)
    return passed


def verdicts(name: str, system: System, kinds: list[Kind], keep: bool) -> list[str]:
    def verdict(kind: Kind) -> str:
        if kind not in kinds or kind not in system.kinds:
            return "-"
        return "passed" if passes(name, kind, keep) else "FAILED"

    return [verdict(Kind.STOCK), verdict(Kind.ZABRA)]


def print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print()
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/interop/systems/run",
        description=__doc__,
        epilog="The server under test is $ZABRA, or else a release build of this checkout.",
    )
    choices = [*GROUPS, *SYSTEMS]
    parser.add_argument(
        "systems", nargs="+", choices=choices, metavar="SYSTEM", help=", ".join(choices)
    )
    parser.add_argument("--on", choices=[kind.value for kind in Kind], help="skip the other kind")
    parser.add_argument("--keep", action="store_true", help="keep the logs of passed trials too")
    return parser.parse_args()


def main() -> int:
    chosen = options()
    kinds = [Kind(chosen.on)] if chosen.on else list(Kind)
    systems = {name: SYSTEMS[name] for word in chosen.systems for name in GROUPS.get(word, [word])}
    if Kind.ZABRA in kinds and not os.environ.get("ZABRA"):
        build = ["cargo", "build", "--release", "--package", "zabra"]
        subprocess.run(build, cwd=programs.REPOSITORY, check=True)
    for system in systems.values():
        system.package.install()

    rows = [
        [name, system.package.version(), *verdicts(name, system, kinds, chosen.keep)]
        for name, system in systems.items()
    ]
    print_table([["System", "Version", "Stock", "Zabra"], *rows])
    return any("FAILED" in row for row in rows)


sys.exit(main())
