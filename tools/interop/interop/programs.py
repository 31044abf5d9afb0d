"""Where the `run` script puts things, and the command lines that start them."""

import os
from pathlib import Path

SUITE = Path(__file__).resolve().parents[1]
REPOSITORY = SUITE.parents[1]
BUILD = REPOSITORY / "target" / "interop"
STOCK_VERSION = "3.9.5"
STOCK_JARS = f"{BUILD}/jars/stock/*"

# Put before a command, so that it cannot outlive an interrupted test run.
TETHER = ["setpriv", "--pdeathsig", "KILL"]


def zabra() -> str:
    return os.environ.get("ZABRA", str(REPOSITORY / "target" / "release" / "zabra"))


def java(classpath: str, *arguments: str, log_level: str = "off") -> list[str]:
    """A JVM that starts quickly, which matters more here than how fast it runs."""
    return [
        "java",
        "-XX:TieredStopAtLevel=1",
        "-XX:+UseSerialGC",
        "-XX:-UsePerfData",
        "-Xmx256m",
        "-Dfile.encoding=UTF-8",
        f"-Dorg.slf4j.simpleLogger.defaultLogLevel={log_level}",
        "-cp",
        classpath,
        *arguments,
    ]


def zk_cli(prompts: bool = True) -> list[str]:
    """Stock's shell. It prompts if it finds JLine, as it does in a release."""
    jline = f":{BUILD}/jars/jline/*" if prompts else ""
    return java(STOCK_JARS + jline, "org.apache.zookeeper.ZooKeeperMain")


def zabra_cli() -> list[str]:
    return [zabra(), "cli"]


def java_session(version: str) -> list[str]:
    """`clients/java/Session.java` on that version of the client, which shadows stock's jars."""
    return java(
        f"{BUILD}/classes:{BUILD}/jars/{version}/*:{STOCK_JARS}",
        f"-Djdk.net.hosts.file={SUITE}/clients/java/hosts",
        "Session",
    )
