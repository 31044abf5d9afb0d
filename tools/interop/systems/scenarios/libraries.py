"""Curator and ZkClient. Their programs check for themselves that they keep their sessions."""

from collections.abc import Callable

from systems.site import SESSION_TIMEOUT_MS, Site, Workload


def run(main: str) -> Callable[[Site], None]:
    def scenario(site: Site) -> None:
        workload = Workload(site, main, site.hosts, str(SESSION_TIMEOUT_MS))
        workload.step()
        site.kill_members()
        workload.step()
        workload.finish()

    return scenario
