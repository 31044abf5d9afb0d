"""`zabra cli`, on stock and on the server under test, must print what zkCli prints on stock."""

import shlex
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from interop import programs
from interop.console import Console, Printed, split_events
from interop.servers import PATIENCE
from interop.transcript import Transcript

SCRIPTS = {
    file.stem: ["create /ROOT", *file.read_text().splitlines()]
    for file in sorted(Path(__file__).with_name("scripts").iterdir())
}
PROMPT = r"\[zk: \S+ \d+\] "


@pytest.fixture
def shells(stock, server):
    """Command lines, each with the transcript that it is to fill. zkCli's comes last."""
    options = ["-timeout", "120000", "-server"]
    pairs = [(programs.zabra_cli(), stock), (programs.zabra_cli(), server)]
    pairs.append((programs.zk_cli(), stock))
    return [([*shell, *options, at.hosts], Transcript(at.hosts)) for shell, at in pairs]


def assert_alike(shells):
    on_stock, on_subject, expected = (str(transcript) for _, transcript in shells)
    assert on_stock == expected
    assert on_subject == expected


def run_to_the_end(command, script=""):
    done = subprocess.run(command, input=script, capture_output=True, text=True, timeout=PATIENCE)
    # zkCli may exit before its other thread has printed an event.
    return Printed(split_events(done.stdout)[0], done.stderr), done.returncode


@pytest.mark.parametrize("script", SCRIPTS)
def test_piped_commands(script, shells):
    with ExitStack() as stack:
        consoles = [stack.enter_context(Console(command)) for command, _ in shells]
        for line in [None, *SCRIPTS[script]]:
            due = 0
            for console, (_, transcript) in zip(consoles, shells, strict=True):
                if line:
                    console.send(transcript.fill_in(line))
                printed = console.until(PROMPT)
                # zkCli's events may trail its prompt, so it is given time for as many as ours had.
                due = max(due, len(console.events), not line)
                transcript.add(line or "", printed, [console.next_event() for _ in range(due)])
    assert_alike(shells)


@pytest.mark.parametrize(
    "lines",
    [
        pytest.param(
            ["create /ROOT x", "get -s /ROOT", "get /ROOT/missing", "get", "frobnicate", "history"],
            id="some",
        ),
        *(
            pytest.param(SCRIPTS[name], id=name, marks=pytest.mark.slow)
            for name in ["nodes", "acls", "quotas", "mistakes"]
        ),
    ],
)
def test_one_command_and_its_exit_status(lines, shells):
    for command, transcript in shells:
        for line in lines:
            printed, status = run_to_the_end(command + shlex.split(transcript.fill_in(line)))
            transcript.add(f"{line} ends with {status}", printed)
    assert_alike(shells)


@pytest.mark.parametrize(
    "script",
    [
        "get /missing\n",
        "get /missing\nsync /\n",
        "frobnicate\nquit\nsync /\n",
        # zkCli dies of these, with a stack trace.
        "set -v x /missing y\nsync /\n",
        "set -b /missing !\nsync /\n",
        "redo x\nsync /\n",
    ],
)
def test_a_script_ends_at_the_same_place_with_the_same_status(script, shells):
    endings = [run_to_the_end(command, script) for command, _ in shells]
    assert len({("Sync is OK" in printed.out, status) for printed, status in endings}) == 1
