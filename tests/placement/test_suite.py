"""Placement's own API tests, against a running `kilonova up`."""

import logging
import os
from unittest import mock

import pytest

from tests.placement import snapshot
from tests.placement.gabbits import Gabbit, applicable_files

APPLICABLE_TESTS = 853

# The warnings come from Placement's fixtures.
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def private_environment():
    """A stock fixture leaves variables for its tests to read, and debug logging, behind it."""
    logging.disable()
    with mock.patch.dict(os.environ, no_proxy="*"):
        yield
    logging.disable(logging.NOTSET)


def test_no_applicable_test_is_left_out():
    assert sum(len(Gabbit(name).tests) for name in applicable_files()) >= APPLICABLE_TESTS


@pytest.mark.parametrize("name", applicable_files())
def test_every_test_of_the_file_passes(server, name):
    gabbit = Gabbit(name)
    server.erase()
    server.replay(snapshot.take(gabbit.fixture))

    outcomes = list(gabbit.run(server.url, server.token))

    assert len(outcomes) == len(gabbit.tests)
    if failures := [f"{test}: {str(error)[:1000]}" for test, error in outcomes if error]:
        pytest.fail("\n".join(failures), pytrace=False)
