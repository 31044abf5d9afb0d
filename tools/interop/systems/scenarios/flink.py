"""A Flink session cluster with ZooKeeper high availability: two JobManagers, one TaskManager."""

from typing import Any

from interop.servers import HOST
from systems.site import SESSION_TIMEOUT_MS, Process, Site, http

_JOB_MANAGER = "org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint"
_TASK_MANAGER = "org.apache.flink.runtime.taskexecutor.TaskManagerRunner"
_FIRST, _SECOND = 8081, 8082

# Flink's start script works these out from one total.
_MEMORY = {
    "taskmanager.cpu.cores": 1,
    "taskmanager.memory.task.heap.size": "128m",
    "taskmanager.memory.task.off-heap.size": "0m",
    "taskmanager.memory.framework.heap.size": "128m",
    "taskmanager.memory.framework.off-heap.size": "128m",
    "taskmanager.memory.managed.size": "16m",
    "taskmanager.memory.network.min": "16m",
    "taskmanager.memory.network.max": "16m",
    "taskmanager.memory.jvm-metaspace.size": "256m",
    "taskmanager.memory.jvm-overhead.min": "192m",
    "taskmanager.memory.jvm-overhead.max": "192m",
}


def run(site: Site) -> None:
    def start(name: str, main: str, rest_port: int = _FIRST) -> Process:
        settings = {
            "high-availability.type": "zookeeper",
            "high-availability.storageDir": site.home("storage").as_uri(),
            "high-availability.zookeeper.quorum": site.hosts,
            "high-availability.zookeeper.client.session-timeout": f"{SESSION_TIMEOUT_MS} ms",
            # Otherwise Flink restarts its jobs whenever a connection breaks, on stock too.
            "high-availability.zookeeper.client.tolerate-suspended-connections": "true",
            "execution.checkpointing.dir": site.home("checkpoints").as_uri(),
            "execution.checkpointing.interval": "1 s",
            "execution.target": "remote",
            "jobmanager.rpc.address": HOST,
            "taskmanager.host": HOST,
            "rest.address": HOST,
            "rest.port": rest_port,
            "pekko.ask.timeout": "60 s",
            **_MEMORY,
        }
        site.configure(name, "config.yaml", settings, by=": ")
        return site.java(name, main, "--configDir", str(site.home(name)))

    def checkpoints(port: int) -> Any:
        return http(port, f"/jobs/{job}/checkpoints")

    def await_checkpoint(port: int) -> None:
        """The job checks its state with every record, so a new checkpoint shows it is right."""
        before = site.wait_for("the job", lambda: checkpoints(port))["counts"]["completed"]
        site.wait_for("checkpoints", lambda: checkpoints(port)["counts"]["completed"] > before + 1)

    leader = start("jobmanager1", _JOB_MANAGER)
    start("taskmanager", _TASK_MANAGER)
    site.wait_for("a slot", lambda: http(_FIRST, "/overview")["slots-total"])
    start("jobmanager2", _JOB_MANAGER, _SECOND)
    site.complete(start("client", "FlinkCount"))
    site.wait_for("the standby", lambda: http(_SECOND, "/overview"))
    job = http(_FIRST, "/jobs")["jobs"][0]["id"]
    await_checkpoint(_FIRST)

    site.shake_ensemble(lasting="/flink/default/leader")
    await_checkpoint(_FIRST)
    before = checkpoints(_FIRST)
    assert before["counts"]["restored"] == 0, "the job was restarted"

    leader.kill()
    restored = site.wait_for("a recovery", lambda: checkpoints(_SECOND)["latest"]["restored"])
    assert restored["id"] >= before["latest"]["completed"]["id"], "it went back too far"
    await_checkpoint(_SECOND)
