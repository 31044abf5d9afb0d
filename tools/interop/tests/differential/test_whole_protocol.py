"""Runs after the other files of this folder, which pytest takes in the order of their names."""

import pytest


def test_every_opcode_error_node_watch_and_event_was_compared(request, coverage):
    if request.config.option.keyword or any(".py" in word for word in request.config.args):
        pytest.skip("only some tests were chosen")
    assert coverage.missing() == set()
