"""Reconfiguration. Two ensembles run in turn on the same ports, so their texts can match."""

import re
from contextlib import closing
from difflib import unified_diff

from interop.differential.connection import Connection, Event
from interop.differential.protocol import Code
from interop.differential.requests import (
    auth,
    get_acl,
    get_data,
    reconfig,
    set_data,
    sync,
    user,
)
from interop.differential.twin import LONG_TIMEOUT_MS, SUPER
from interop.servers import HOST, Cluster, Kind, free_ports, wait_for

CONFIG = "/zookeeper/config"
IDS = (127, 128, 129)


def peer(host=HOST):
    return f"{host}:{free_ports()}:{free_ports()}"


def script(lines):
    """Each request may depend on the current version. Nobody is started for a new line.

    The ids keep their order in any size of Java hash table. With others, even stock's reply and
    its config node list the lines differently.
    """
    members = [f"{key}={line}" for key, line in lines.items()]
    absent = [f"server.{n}={peer()};{free_ports()}" for n in (2, 3)]
    observer = f"server.5={peer()}:observer"
    twice = f"server.4={peer('127.0.0.3')}|{peer('127.0.0.2')}:observer;{HOST}:{free_ports()}"
    groups = ["group.1=127:128:129", "weight.127=2"]
    fixed = [
        reconfig(joining=f"{observer};{free_ports()}"),
        reconfig(joining=twice),
        reconfig(joining=f" {observer.replace('observer', 'OBSERVER')};{HOST}:{free_ports()} "),
        reconfig(leaving="5, 4"),
        reconfig(leaving="77"),
        reconfig(),
        reconfig(joining=""),
        reconfig(members=""),
        reconfig(joining=observer),
        reconfig(joining="nonsense"),
        reconfig(joining=f"server.x={peer()};{free_ports()}"),
        reconfig(joining=f"server.5={HOST}:{free_ports()};{free_ports()}"),
        reconfig(joining=f"server.5={peer()}:judge;{free_ports()}"),
        reconfig(leaving="x"),
        reconfig(leaving="127,128"),
        reconfig(leaving="5", version=5),
        reconfig(leaving="127,128", joining=",".join(absent)),
        reconfig(members=members[0]),
        reconfig(members=",".join([*members, "tickTime=1"])),
        reconfig(members=",".join([*members, "group.1=127:128"])),
        reconfig(joining=absent[0]),
        reconfig(leaving="2"),
        reconfig(members=",".join([*members, observer])),
        reconfig(members=",".join(members + groups)),
        reconfig(leaving="129"),
        reconfig(members=",".join(members)),
        get_acl(CONFIG),
    ]
    return [
        lambda version: reconfig(leaving="77", version=version),
        *(lambda _, request=request: request for request in fixed),
    ]


class Transcript:
    """What an ensemble says and writes, with each version replaced by its number in order."""

    def __init__(self):
        self.entries = []
        self.versions = []

    def text(self, text):
        def number(found):
            if (version := int(found[2], 16)) not in self.versions:
                self.versions.append(version)
            return f"{found[1]}#{self.versions.index(version)}"

        return re.sub(r"(version=|dynamic\.)([0-9a-f]+)\b", number, text)

    def exchange(self, connection, *requests):
        """Returns the code of the last reply."""
        for frame in connection.exchange(requests, int):
            if isinstance(frame, Event):
                self.entries.append((requests, frame.change, frame.path))
            elif isinstance(frame.body, tuple):
                value, stat = frame.body
                value = self.text(value.decode()) if isinstance(value, bytes) else value
                # Times and the text's length differ, and so does a zxid that is not a version.
                is_version = stat.mzxid == self.versions[-1]
                stat = stat._replace(mzxid=is_version, mtime=bool(stat.mtime), data_length=0)
                self.entries.append((requests, value, stat))
            elif frame.code == Code.MARSHALLING_ERROR:
                # Stock's code for a number that it cannot parse. Zabra treats all bad text alike.
                self.entries.append((requests, Code.BAD_ARGUMENTS))
            else:
                self.entries.append((requests, frame.code))
        return frame.code

    def files(self, directory):
        def settled():
            text = (directory / "zoo.cfg").read_text()
            is_current = text.endswith(f"{directory}/zoo.cfg.dynamic.{self.versions[-1]:x}\n")
            return is_current and not (directory / "zoo.cfg.dynamic.next").exists() and text

        keys = sorted(line.partition("=")[0] for line in wait_for("the files", settled).split())
        dynamic = {self.text(path.name): path.read_text() for path in directory.glob("*.dynamic.*")}
        self.entries += [keys, dynamic, (directory / "zoo.cfg.bak").exists()]


def run(kind, directory, settings, steps):
    transcript = Transcript()
    with Cluster(kind, directory, 3, settings) as cluster:
        server = cluster.follower()
        with closing(Connection(server.port)) as zk:
            zk.greet(LONG_TIMEOUT_MS)
            transcript.exchange(zk, get_data(CONFIG, watch=True))
            for request in reconfig(leaving="77"), reconfig("x"), set_data(CONFIG):
                transcript.exchange(zk, request)
            assert transcript.exchange(zk, auth(SUPER)) == Code.OK
            for step in steps:
                transcript.exchange(zk, step(transcript.versions[-1]))
                transcript.exchange(zk, sync(), get_data(CONFIG, watch=True))
        transcript.files(server.directory)
    assert len(transcript.versions) > 10
    return transcript.entries


def test_replies_texts_and_files_are_stocks(kind, tmp_path, monkeypatch):
    # Stock's parser of server lines does not see this key in zoo.cfg.
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Dzookeeper.multiAddress.enabled=true")
    lines = {f"server.{n}": peer() for n in IDS}
    settings = lines | {
        "reconfigEnabled": "true",
        "multiAddress.enabled": "true",
        "multiAddress.reachabilityCheckEnabled": "false",
        "DigestAuthenticationProvider.superDigest": user(SUPER).id,
    }
    steps = script(lines)
    stock = run(Kind.STOCK, tmp_path / "stock", settings, steps)
    subject = run(kind, tmp_path / "subject", settings, steps)
    differences = unified_diff([*map(repr, stock)], [*map(repr, subject)], "stock", "subject", n=0)
    assert subject == stock, "\n".join(differences)
