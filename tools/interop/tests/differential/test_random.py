"""Seeded random operations. To replay a failure, pass its seed to `--seeds`."""

import pytest

from interop.differential.generator import Generator
from interop.servers import Kind

STEPS = 400


def pytest_generate_tests(metafunc):
    options = metafunc.config.option
    first, _, last = (options.seeds or ("1-20" if options.full else "1")).partition("-")
    metafunc.parametrize("seed", range(int(first), int(last or first) + 1), ids="seed{}".format)


@pytest.fixture
def generator(twin, seed):
    twin.tolerance = 1
    # A request that does not decode can stop a stock ensemble.
    fragile = twin.subject.kind is Kind.STOCK and twin.subject.replicated
    return Generator(twin, seed, undecodable=not fragile)


def test_random_operations(generator):
    generator.run(2 * STEPS)


@pytest.mark.layouts("spread")
def test_with_the_leader_killed_midway(twin, generator):
    generator.run(STEPS)
    twin.kill_leader()
    generator.run(STEPS)


@pytest.mark.layouts("four-threads", "spread")
@pytest.mark.settings({"snapCount": "200"})
def test_with_everything_restarted_midway(twin, generator):
    generator.run(STEPS)
    twin.restart(stock_too=True)
    twin.compare_tree(twin.root)
    generator.run(STEPS)
