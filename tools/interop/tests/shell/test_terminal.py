"""The shell as a person meets it, through a pseudo-terminal."""

import os

import pexpect
import pytest

from interop import programs
from interop.servers import PATIENCE

UP, SEARCH = "\x1b[A", "\x12"


class Terminal(pexpect.spawn):
    def __init__(self, hosts, history):
        program, *arguments = [*programs.zabra_cli(), "-server", hosts]
        environment = os.environ | {"TERM": "xterm", "ZABRA_HISTORY": str(history)}
        super().__init__(program, arguments, PATIENCE, env=environment, encoding="utf-8")
        self.lines = 0
        self.await_prompt()

    def await_prompt(self):
        self.expect_exact(f"(CONNECTED) {self.lines}] ")

    def enter(self, keys):
        """Returns all that appears before the next prompt."""
        self.send(keys + "\r")
        self.lines += 1
        self.await_prompt()
        return self.before


@pytest.fixture
def history(tmp_path):
    return tmp_path / "history"


@pytest.fixture
def terminal(cli, history):
    cli(script="create /apps\ncreate /apps/web port=80\ncreate /apps/worker idle\n")
    with Terminal(cli.hosts, history) as terminal:
        yield terminal


def test_tab_completes_commands_and_paths(terminal):
    assert "\n2\r\n" in terminal.enter("getAll\t/a\t")
    assert "port=80" in terminal.enter("get /a\t/we\t")
    terminal.send("get /apps/w\t\t")
    terminal.expect(r"web +worker")


def test_history_is_kept_for_the_next_shell_without_passwords(cli, terminal, history):
    terminal.enter("get /apps/web")
    terminal.enter("get /apps/worker")
    assert "idle" in terminal.enter(UP)
    terminal.enter("addauth digest ann:secret")
    terminal.sendeof()
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 0
    assert "secret" not in history.read_text()
    with Terminal(cli.hosts, history) as again:
        assert "port=80" in again.enter(f"{SEARCH}web")


def test_an_event_appears_while_a_line_is_being_typed(cli, terminal):
    terminal.enter("get -w /apps/web")
    terminal.send("get /apps")
    terminal.expect_exact("/apps")
    cli("set", "/apps/web", "port=443")
    terminal.expect_exact("type:NodeDataChanged path:/apps/web")
    assert "port=443" in terminal.enter("/web")


def test_a_mistake_does_not_end_the_shell(terminal):
    assert "must be a version number" in terminal.enter("set -v x /apps y")
    assert '"help" lists the commands' in terminal.enter("frobnicate")


def test_data_cannot_drive_the_terminal(cli, terminal):
    cli("set", "/apps", "\x1b]0;title\x07")
    assert r"\x1b]0;title\x07" in terminal.enter("get /apps")
