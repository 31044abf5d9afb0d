"""What zkCli lacks, has dropped, or answers with a stack trace."""

import socket

import pytest

from interop import programs
from interop.console import Console, split_events
from interop.servers import HOST


def answer(done):
    """A successful command's lines, after the one that names the server."""
    assert done.returncode == 0, done.stderr
    return split_events(done.stdout)[0].splitlines()[1:]


@pytest.fixture
def apps(cli):
    nodes = ["/apps 1", "/apps/web port=80", "/apps/web/a 12", "-e /apps/web/b", "/apps/db port=5"]
    cli(script="".join(f"create {node}\n" for node in nodes)).check_returncode()


@pytest.mark.usefixtures("apps")
def test_tree_draws_a_subtree(cli):
    assert answer(cli("tree", "/apps")) == ["/apps", "├── db", "└── web", "    ├── a", "    └── b"]
    assert answer(cli("tree", "-d", "1")) == ["/", "└── apps"]


@pytest.mark.usefixtures("apps")
def test_du_counts_nodes_and_bytes(cli):
    assert [line.split() for line in answer(cli("du", "/apps"))] == [
        ["NODES", "BYTES", "PATH"],
        ["5", "16", "/apps"],
        ["1", "6", "/apps/db"],
        ["3", "9", "/apps/web"],
    ]


@pytest.mark.usefixtures("apps")
def test_find_applies_every_test(cli):
    assert answer(cli("find", "-name", "*b")) == ["/apps/db", "/apps/web", "/apps/web/b"]
    assert answer(cli("find", "-name", "*b", "-maxdepth", "2")) == ["/apps/db", "/apps/web"]
    assert answer(cli("find", "/apps", "-data", "=8")) == ["/apps/web"]
    assert answer(cli("find", "-ephemeral")) == ["/apps/web/b"]


@pytest.mark.usefixtures("apps")
@pytest.mark.parametrize("command", ["tree", "du", "find"])
def test_a_walk_shows_what_it_may_read_and_then_fails(cli, command):
    answer(cli("setAcl", "/apps/db", "world:anyone:w"))
    done = cli(command, "/apps")
    assert "web" in done.stdout
    assert (done.returncode, done.stderr) == (1, "Insufficient permission : /apps/db\n")


@pytest.mark.usefixtures("apps")
def test_older_spellings(cli):
    assert answer(cli("ls2", "/apps")) == answer(cli("ls", "-s", "/apps"))
    assert cli("set", "/apps/db", "new", "7").stderr == "version No is not valid : /apps/db\n"
    answer(cli("set", "/apps/db", "new", "0"))
    assert cli("delete", "/apps/db", "0").returncode == 1
    answer(cli("delete", "/apps/db", "1"))
    answer(cli("rmr", "/apps"))
    assert answer(cli("ls", "/")) == ["[]"]


def test_help_explains_every_command(cli):
    names = [line.split()[0] for line in answer(cli("help")) if line.startswith("  ")]
    assert {"create", "tree", "whoami"} <= set(names)
    for name in names:
        usage, *explanation = answer(cli("help", name))
        assert usage.startswith(name)
        assert explanation


@pytest.mark.parametrize("listening", [False, True], ids=["refused", "silent"])
@pytest.mark.parametrize("options", [[], ["-waitforconnection"]], ids=["once", "waiting"])
def test_no_server_answering_is_one_line_and_a_failure(cli, listening, options):
    with socket.socket() as port:
        port.bind((HOST, 0))
        if listening:
            port.listen()
        hosts = f"{HOST}:{port.getsockname()[1]}"
        done = cli("-timeout", "300", *options, "ls", "/", hosts=hosts)
    assert done.returncode == 1
    [complaint] = done.stderr.splitlines()
    assert complaint.startswith("KeeperErrorCode = ConnectionLoss")
    assert hosts in done.stdout


def test_watches_and_identities_outlive_a_restart_of_the_server(cli, server):
    with Console([*programs.zabra_cli(), "-server", cli.hosts]) as shell:
        shell.send("addauth digest ann:secret\ncreate -e /mine x auth::r\naddWatch /\nsync /")
        shell.until("Sync is OK")
        server.restart()
        states = [shell.next_event().state for _ in range(3)]
        assert states == ["SyncConnected", "Disconnected", "SyncConnected"]
        shell.send("get /mine")
        shell.until(r"\] x\n")
        answer(cli("create", "/theirs"))
        assert shell.next_event()[1:3] == ("NodeCreated", "/theirs")
