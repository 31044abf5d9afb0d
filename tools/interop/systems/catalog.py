"""Every system: where it comes from, and what is done with it."""

from collections.abc import Callable
from typing import NamedTuple

from interop.servers import Kind
from systems.packages import Jars, Package, Patroni
from systems.scenarios import dubbo, flink, hadoop, hbase, kafka, libraries, patroni, solr
from systems.site import Site


class System(NamedTuple):
    package: Package
    scenario: Callable[[Site], None]
    kinds: tuple[Kind, ...] = tuple(Kind)
    """The columns of the table that it has a trial in."""
    starts_on: Kind | None = None
    """For a scenario that changes the servers itself."""


def _curator(profile: str, main: str, *sources: str) -> System:
    return System(Jars(profile, "curator-recipes", ["curator", *sources]), libraries.run(main))


def _zkclient(profile: str) -> System:
    return System(Jars(profile, "zkclient", ["zkclient"]), libraries.run("ZkClientBasics"))


_HADOOP = Jars("hadoop", "hadoop-common", ["hadoop"])
_KAFKA = Jars("kafka", "kafka-clients", ["kafka"])

_LIBRARIES = {
    "curator-5": _curator("curator-5", "CuratorRecipes", "curator-5"),
    "curator-4": _curator("curator-4", "CuratorBasics"),
    "curator-2": _curator("curator-2", "CuratorBasics"),
    "zkclient-0.10": _zkclient("zkclient-0.10"),
    "zkclient-0.2": _zkclient("zkclient-0.2"),
}

SYSTEMS = {
    **_LIBRARIES,
    "hdfs": System(_HADOOP, hadoop.hdfs),
    "yarn": System(_HADOOP, hadoop.yarn),
    "hbase": System(Jars("hbase", "hbase-server", ["hbase"]), hbase.run),
    "kafka": System(_KAFKA, kafka.run),
    "kafka-migration": System(_KAFKA, kafka.migrate, (Kind.ZABRA,), starts_on=Kind.STOCK),
    "flink": System(Jars("flink", "flink-runtime", ["flink"]), flink.run),
    "dubbo": System(Jars("dubbo", "dubbo", ["dubbo"]), dubbo.run),
    "solr": System(Jars("solr", "solr-core", ["solr"]), solr.run),
    "patroni": System(Patroni(), patroni.run),
}

GROUPS = {"all": list(SYSTEMS), "libraries": list(_LIBRARIES)}
