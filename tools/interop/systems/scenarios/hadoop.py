"""HDFS and YARN, each with automatic failover."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement

from interop.servers import HOST
from systems.packages import BUILD
from systems.site import SESSION_TIMEOUT_MS, Process, Site, Workload, http

Settings = Mapping[str, object]

_PAIR = (1, 2)
_HDFS = "org.apache.hadoop.hdfs"
_YARN = "org.apache.hadoop.yarn.server"


def write_site_file(path: Path, settings: Settings) -> None:
    configuration = Element("configuration")
    for name, value in settings.items():
        entry = SubElement(configuration, "property")
        SubElement(entry, "name").text = name
        SubElement(entry, "value").text = str(value)
    ElementTree(configuration).write(path)


def _configure(site: Site, name: str, settings: Settings) -> None:
    home = site.home(name)
    # A default is overridden only in its own component's file, so each file gets everything.
    for component in ("core", "hdfs", "yarn", "mapred"):
        write_site_file(home / f"{component}-site.xml", {"hadoop.tmp.dir": home, **settings})


def _start(site: Site, name: str, settings: Settings, *arguments: str) -> Process:
    _configure(site, name, settings)
    # The jars on Maven lack HDFS's web pages, and its daemons insist on their directories.
    for pages in ("hdfs", "journal", "datanode"):
        (site.home(name) / "webapps" / pages).mkdir(parents=True, exist_ok=True)
    return site.java(name, *arguments)


def _in_office(states: Mapping[int, str]) -> int | None:
    """Which of the pair is active, if the other stands by."""
    holders = {state.lower(): n for n, state in states.items()}
    return holders["active"] if holders.keys() == {"active", "standby"} else None


def hdfs(site: Site) -> None:
    journals = (8481, 8482, 8483)
    quorum = ";".join(f"{HOST}:{port}" for port in journals)
    settings = {
        "fs.defaultFS": "hdfs://pair",
        "ha.zookeeper.quorum": site.hosts,
        "ha.zookeeper.session-timeout.ms": SESSION_TIMEOUT_MS,
        "dfs.nameservices": "pair",
        "dfs.ha.namenodes.pair": "nn1,nn2",
        **{f"dfs.namenode.rpc-address.pair.nn{n}": f"{HOST}:{8020 + n}" for n in _PAIR},
        **{f"dfs.namenode.http-address.pair.nn{n}": f"{HOST}:{9870 + n}" for n in _PAIR},
        "dfs.namenode.shared.edits.dir": f"qjournal://{quorum}/pair",
        "dfs.ha.automatic-failover.enabled": "true",
        "dfs.ha.fencing.methods": "shell(true)",
        "dfs.client.failover.proxy.provider.pair": (
            f"{_HDFS}.server.namenode.ha.ConfiguredFailoverProxyProvider"
        ),
        "dfs.replication": 1,
    }

    def beside(n: int, name: str, *arguments: str) -> Process:
        own = {"dfs.ha.namenode.id": f"nn{n}", "dfs.ha.zkfc.port": 8010 + n}
        return _start(site, f"{name}{n}", settings | own, *arguments)

    def namenode(n: int, *arguments: str) -> Process:
        return beside(n, "namenode", f"{_HDFS}.server.namenode.NameNode", *arguments)

    def zkfc(n: int, *arguments: str) -> Process:
        return beside(n, "zkfc", f"{_HDFS}.tools.DFSZKFailoverController", *arguments)

    def state(n: int) -> str:
        beans = http(9870 + n, "/jmx?qry=Hadoop:service=NameNode,name=NameNodeStatus")["beans"]
        return str(beans[0]["State"]) if beans else "starting"

    def active() -> int:
        return site.wait_for(
            "an active and a standby NameNode", lambda: _in_office({n: state(n) for n in _PAIR})
        )

    for port in journals:
        own = {
            "dfs.journalnode.rpc-address": f"{HOST}:{port}",
            "dfs.journalnode.http-address": f"{HOST}:0",
            "dfs.journalnode.edits.dir": site.home(f"journal{port}") / "edits",
        }
        _start(site, f"journal{port}", settings | own, f"{_HDFS}.qjournal.server.JournalNode")
        site.wait_for_port(port)
    site.complete(zkfc(1, "-formatZK"))
    site.complete(namenode(1, "-format"))
    namenodes = {1: namenode(1)}
    site.wait_for_port(8021)
    site.complete(namenode(2, "-bootstrapStandby"))
    namenodes[2] = namenode(2)
    for n in _PAIR:
        zkfc(n)
    _start(site, "datanode", settings, f"{_HDFS}.server.datanode.DataNode")
    first = active()
    info = "/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState"
    site.wait_for("the DataNode", lambda: http(9870 + first, info)["beans"][0]["NumLiveDataNodes"])

    _configure(site, "workload", settings)
    files = Workload(site, "HdfsFiles")
    files.step()
    site.shake_ensemble()
    assert active() == first
    files.step()

    namenodes[first].kill()
    site.wait_for("the other NameNode to take over", lambda: state(3 - first) == "active")
    files.step()
    files.finish()


def yarn(site: Site) -> None:
    services = ["", "scheduler.", "resource-tracker.", "admin.", "webapp."]
    java_home = Path(str(shutil.which("java"))).resolve().parents[1]
    settings = {
        "hadoop.zk.address": site.hosts,
        "hadoop.zk.timeout-ms": SESSION_TIMEOUT_MS,
        "yarn.resourcemanager.zk-timeout-ms": SESSION_TIMEOUT_MS,
        "yarn.resourcemanager.ha.enabled": "true",
        "yarn.resourcemanager.cluster-id": "pair",
        "yarn.resourcemanager.ha.rm-ids": "rm1,rm2",
        **{
            f"yarn.resourcemanager.{service}address.rm{n}": f"{HOST}:{8100 + 10 * i + n}"
            for i, service in enumerate(services)
            for n in _PAIR
        },
        "yarn.resourcemanager.recovery.enabled": "true",
        "yarn.resourcemanager.store.class": f"{_YARN}.resourcemanager.recovery.ZKRMStateStore",
        "yarn.scheduler.capacity.root.queues": "default",
        "yarn.scheduler.capacity.root.default.capacity": 100,
        "yarn.nodemanager.hostname": HOST,
        "yarn.nodemanager.log-dirs": site.home("containers"),
        "yarn.nodemanager.vmem-check-enabled": "false",
        "yarn.nodemanager.disk-health-checker.enable": "false",
        "mapreduce.framework.name": "yarn",
        "mapreduce.application.classpath": f"{BUILD}/jars/hadoop/*",
        # The tasks run inside the job's master, which saves two JVMs.
        "mapreduce.job.ubertask.enable": "true",
        "yarn.app.mapreduce.am.env": f"JAVA_HOME={java_home}",
        "yarn.app.mapreduce.am.command-opts": "-Xmx512m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "yarn.app.mapreduce.am.staging-dir": site.home("staging"),
    }

    def ask(n: int, topic: str) -> Any:
        return http(8140 + n, f"/ws/v1/cluster/{topic}")

    def state(n: int) -> str:
        return str(ask(n, "info")["clusterInfo"]["haState"])

    def active() -> int:
        return site.wait_for(
            "an active and a standby manager", lambda: _in_office({n: state(n) for n in _PAIR})
        )

    def succeeded(n: int) -> set[str]:
        applications = ask(n, "apps?finalStatus=SUCCEEDED")["apps"] or {}
        return {application["id"] for application in applications.get("app", [])}

    managers = {
        n: _start(
            site,
            f"resourcemanager{n}",
            settings | {"yarn.resourcemanager.ha.id": f"rm{n}"},
            f"{_YARN}.resourcemanager.ResourceManager",
        )
        for n in _PAIR
    }
    first = active()
    _start(site, "nodemanager", settings, f"{_YARN}.nodemanager.NodeManager")

    _configure(site, "workload", settings)
    jobs = Workload(site, "WordCount")
    jobs.step()
    site.shake_ensemble()
    assert active() == first
    jobs.step()
    known = succeeded(first)
    assert len(known) == 2, known

    managers[first].kill()
    site.wait_for("the other manager to take over", lambda: state(3 - first) == "ACTIVE")
    site.wait_for("it to know the applications", lambda: succeeded(3 - first) == known)
    jobs.step()
    jobs.finish()
