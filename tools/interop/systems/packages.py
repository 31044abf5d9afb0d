"""Installs the systems into `target/interop/systems`."""

import hashlib
import os
import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from interop import programs

HERE = Path(__file__).resolve().parent
BUILD = programs.BUILD / "systems"

_QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


def _once(product: Path, inputs: list[Path], make: Callable[[], None]) -> None:
    """Makes the directory `product` afresh, unless it was made from these very files."""
    stamp = product / "made-from"
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
    if not stamp.exists() or stamp.read_text() != digest:
        print(f"systems: making {product.relative_to(programs.REPOSITORY)}", flush=True)
        shutil.rmtree(product, ignore_errors=True)
        make()
        stamp.write_text(digest)


class Package(ABC):
    classpath = ""

    @abstractmethod
    def install(self) -> None: ...

    @abstractmethod
    def version(self) -> str:
        """Of what is installed."""


@dataclass
class Jars(Package):
    """The jars of a profile in `pom.xml`, and our programs that use them."""

    profile: str
    main_artifact: str
    sources: list[str]
    """Directories in `java`."""

    def __post_init__(self) -> None:
        self._jars = BUILD / "jars" / self.profile
        self._classes = BUILD / "classes" / self.profile
        self.classpath = f"{self._classes}:{self._jars}/*"

    def install(self) -> None:
        directories = [HERE / "java" / name for name in ["common", *self.sources]]
        sources = sorted(file for directory in directories for file in directory.glob("*.java"))
        _once(self._jars, [HERE / "pom.xml"], self._fetch)
        _once(self._classes, [HERE / "pom.xml", *sources], lambda: self._compile(sources))

    def version(self) -> str:
        [jar] = self._jars.glob(f"{self.main_artifact}-[0-9]*.jar")
        return jar.stem.removeprefix(f"{self.main_artifact}-")

    def _fetch(self) -> None:
        maven = ["mvn", "--batch-mode", "--quiet", "--activate-profiles", self.profile]
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={self._jars}"]
        environment = {"MAVEN_OPTS": " ".join(_QUICK_START), **os.environ}
        subprocess.run([*maven, *goal], cwd=HERE, env=environment, check=True)

    def _compile(self, sources: list[Path]) -> None:
        javac = ["javac", *(f"-J{option}" for option in _QUICK_START), "-proc:none"]
        # The two warnings that are left out are about the systems' jars, not about our sources.
        strictly = ["-Xlint:all,-classfile,-path", "-Werror"]
        paths = ["-cp", f"{self._jars}/*", "-d", str(self._classes)]
        subprocess.run([*javac, *strictly, *paths, *sources], check=True)


class Patroni(Package):
    """Patroni from PyPI, and the distribution's PostgreSQL."""

    VENV = BUILD / "patroni"
    _REQUIREMENTS = HERE / "patroni-requirements.txt"

    @staticmethod
    def postgres_programs() -> Path | None:
        servers = Path("/usr/lib/postgresql").glob("*/bin/postgres")
        return max((server.parent for server in servers), default=None)

    def install(self) -> None:
        if not self.postgres_programs():
            subprocess.run([programs.SUITE / "need", "postgres=postgresql"], check=True)
        _once(self.VENV, [self._REQUIREMENTS], self._make_venv)

    def version(self) -> str:
        def of(program: Path, position: int) -> str:
            return subprocess.check_output([program, "--version"], text=True).split()[position]

        postgres = Path(f"{self.postgres_programs()}/postgres")
        return f"{of(self.VENV / 'bin/patroni', 1)}, PostgreSQL {of(postgres, 2)}"

    def _make_venv(self) -> None:
        # Not our own interpreter, which may lie where the database's user cannot read.
        subprocess.run(["/usr/bin/python3", "-m", "venv", self.VENV], check=True)
        pip = [str(self.VENV / "bin/pip"), "install", "--quiet"]
        subprocess.run([*pip, "--requirement", self._REQUIREMENTS], check=True)
