import pytest

from interop.servers import Cluster, Kind


def pytest_addoption(parser):
    parser.addoption("--stock", action="store_true", help="test stock ZooKeeper in Zabra's place")
    parser.addoption("--full", action="store_true", help="also run the tests marked slow")
    parser.addoption("--seeds", help="of the random test, such as 7 or 1-200")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("full"):
        slow = [item for item in items if item.get_closest_marker("slow")]
        config.hook.pytest_deselected(items=slow)
        items[:] = [item for item in items if item not in slow]


@pytest.fixture(scope="session")
def kind(request):
    """Of the server under test."""
    return Kind.STOCK if request.config.getoption("stock") else Kind.ZABRA


@pytest.fixture(scope="session", params=[1, 3], ids=["standalone", "ensemble"])
def shared_cluster(request, kind, tmp_path_factory):
    with Cluster(kind, tmp_path_factory.mktemp(kind.value), request.param, {}) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """With all members running, whatever the test before did to them."""
    shared_cluster.heal()
    return shared_cluster
