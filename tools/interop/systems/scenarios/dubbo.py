"""Dubbo, with ZooKeeper as its registry, metadata centre and config centre."""

from systems.site import SESSION_TIMEOUT_MS, Site, Workload


def run(site: Site) -> None:
    first, others = site.hosts.split(",", 1)
    registry = f"zookeeper://{first}?backup={others}&session={SESSION_TIMEOUT_MS}"

    # The consumer comes first, so that it can learn of the provider only from a watch.
    calls = Workload(site, "DubboGreeting$Consumer", registry)
    site.wait_for("the consumer", lambda: site.children("/dubbo/Greeter/consumers"))
    provider = site.java("provider", "DubboGreeting$Provider", registry)
    site.wait_for("the provider", lambda: site.children("/services/provider"))
    calls.step()
    site.shake_ensemble()
    calls.step()

    provider.kill()
    site.wait_for("its session to end", lambda: not site.children("/services/provider"))
    calls.finish()
