"""The `twin` fixture. A test with it fails if the two servers differ in anything they say."""

from contextlib import ExitStack
from typing import NamedTuple

import pytest

from interop.differential.coverage import Coverage
from interop.differential.requests import user
from interop.differential.twin import SUPER, Twin
from interop.servers import Cluster, Kind

SETTINGS = {
    "DigestAuthenticationProvider.superDigest": user(SUPER).id,
    "extendedTypesEnabled": "true",
    "enforceQuota": "true",
    # Sweeps come at different times on two servers, so only their own tests have them.
    "znode.container.checkIntervalMs": "86400000",
}


class Layout(NamedTuple):
    members: int
    settings: dict
    spread: bool = False


LAYOUTS = {
    "one-thread": Layout(1, {}),
    "four-threads": Layout(1, {"cores.connections": "0,1,0,1"}),
    "follower": Layout(3, {}),
    "spread": Layout(3, {}, spread=True),
}


def pytest_generate_tests(metafunc):
    if "twin" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("layouts")
        names = marker.args if marker else ["one-thread", "four-threads", "follower"]
        metafunc.parametrize("layout", names)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    if not (twin := item.funcargs.get("twin")):
        return (yield)
    try:
        outcome = yield
        twin.finish()
    except Exception:
        if not twin.differences:
            raise
    if twin.differences:
        pytest.fail(f"{item.name}\n{twin.report()}", pytrace=False)
    return outcome


@pytest.fixture(scope="session")
def coverage():
    return Coverage()


@pytest.fixture(scope="session")
def clusters(tmp_path_factory):
    """Starts servers on demand, and keeps them for later tests that ask for the same."""
    running = {}
    with ExitStack() as stack:

        def cluster(role, kind, members, settings):
            key = (role, members, *sorted(settings.items()))
            if key not in running:
                directory = tmp_path_factory.mktemp(role)
                running[key] = stack.enter_context(Cluster(kind, directory, members, settings))
            running[key].heal()
            return running[key]

        yield cluster


@pytest.fixture
def twin(request, layout, kind, clusters, coverage, tmp_path):
    """`@pytest.mark.settings({...})` changes zoo.cfg, where `None` restores a key's default.

    `@pytest.mark.fresh` gives servers that no other test has used.
    """
    members, subject_settings, spread = LAYOUTS[layout]
    if kind is Kind.STOCK and members > 1 and request.node.get_closest_marker("undecodable"):
        pytest.skip("a request that does not decode can stop a stock ensemble")
    marker = request.node.get_closest_marker("settings")
    settings = SETTINGS | (marker.args[0] if marker else {})
    settings = {key: value for key, value in settings.items() if value is not None}

    with ExitStack() as stack:

        def fresh(role, kind, members, settings):
            return stack.enter_context(Cluster(kind, tmp_path / role, members, settings))

        cluster = fresh if request.node.get_closest_marker("fresh") else clusters
        stock = cluster("stock", Kind.STOCK, 1, settings)
        subject = cluster("subject", kind, members, settings | subject_settings)
        twin = Twin(stock, subject, coverage, spread)
        stack.callback(twin.close)
        yield twin


@pytest.fixture
def root(twin):
    return twin.root


@pytest.fixture
def zk(twin):
    """A session with no identity but its address."""
    return twin.session()
