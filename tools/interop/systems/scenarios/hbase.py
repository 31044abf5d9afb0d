"""HBase: a master, a backup master and a region server, on the local file system."""

from systems.scenarios.hadoop import write_site_file
from systems.site import SESSION_TIMEOUT_MS, Process, Site, Workload


def run(site: Site) -> None:
    def configure(name: str, port: int = 0) -> None:
        settings = {
            "hbase.zookeeper.quorum": site.hosts,
            "zookeeper.session.timeout": SESSION_TIMEOUT_MS,
            "hbase.cluster.distributed": "true",
            "hbase.rootdir": site.home("root").as_uri(),
            "hbase.unsafe.stream.capability.enforce": "false",
            "hbase.wal.provider": "filesystem",
            "hbase.master.port": port,
            "hbase.regionserver.port": port,
            "hbase.master.info.port": -1,
            "hbase.regionserver.info.port": -1,
        }
        write_site_file(site.home(name) / "hbase-site.xml", settings)

    def start(name: str, port: int, main: str) -> Process:
        configure(name, port)
        return site.java(name, f"org.apache.hadoop.hbase.{main}", "start")

    master = start("master", 6001, "master.HMaster")
    first = site.wait_for("a master", lambda: site.owner("/hbase/master"))
    start("backup", 6002, "master.HMaster")
    start("regionserver", 6003, "regionserver.HRegionServer")
    site.wait_for("a backup master", lambda: site.children("/hbase/backup-masters"))
    site.wait_for("the catalog", lambda: site.data("/hbase/meta-region-server"))

    configure("workload")
    rows = Workload(site, "HBaseRows")
    rows.step()
    site.shake_ensemble()
    rows.step()

    master.kill()
    site.wait_for("the backup to take over", lambda: site.owner("/hbase/master") not in (0, first))
    rows.step()
    rows.finish()
