"""The shell's ensemble commands, beside zkCli's on stock."""

import re
import subprocess

import pytest

from interop import programs
from interop.console import split_events
from interop.servers import HOST, PATIENCE, Cluster, Kind, free_ports


@pytest.mark.slow
def test_an_observer_is_added_and_removed_as_zkcli_does_it(kind, tmp_path):
    observer = f"server.9={HOST}:{free_ports()}:{free_ports()}:observer;{HOST}:{free_ports()}"
    lines = [f"reconfig -add {observer}", "config", "config -c", "reconfig -v 1 -remove 9"]
    lines += ["reconfig -remove 9", "reconfig -add nonsense", "reconfig -remove 127,128"]

    def transcript(shell, hosts):
        for line in lines:
            command = [*shell, "-server", hosts, *line.split()]
            done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
            out = re.sub(r"\b[1-9]0000[0-9a-f]{4}\b", "VERSION", split_events(done.stdout)[0])
            out = out.replace(hosts, "HOSTS")
            # zkCli leaves a comma for each member that has no client address.
            yield line, re.sub(" ,+", " ", out), done.stderr, done.returncode

    settings = {"reconfigEnabled": "true", "skipACL": "yes"}
    settings |= {f"server.{n}": f"{HOST}:{free_ports()}:{free_ports()}" for n in (127, 128, 129)}
    with Cluster(Kind.STOCK, tmp_path / "stock", 3, settings) as cluster:
        expected = list(transcript(programs.zk_cli(), cluster.leader().address))
    assert observer in expected[1][1]
    with Cluster(kind, tmp_path / "subject", 3, settings) as cluster:
        assert list(transcript(programs.zabra_cli(), cluster.leader().address)) == expected
