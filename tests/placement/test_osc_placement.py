"""osc-placement's own functional tests, from its wheel, against a running `kilonova up`."""

import logging
import os
import pkgutil
import sys
import types
import unittest
from unittest import mock

import fixtures
import pytest

PACKAGE = "osc_placement.tests.functional"
MODULES = [
    module.name
    for module in pkgutil.iter_modules(pytest.importorskip(PACKAGE).__path__)
    if module.name.startswith("test_")
]

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def load(server):
    """Load tests with kilonova in place of the Placement that each would start for itself."""

    class PlacementFixture(fixtures.Fixture):
        endpoint, token = server.url, server.token

        def _setUp(self):
            server.erase()

    name = "placement.tests.functional.fixtures.placement"
    sys.modules[name] = types.SimpleNamespace(PlacementFixture=PlacementFixture)
    with mock.patch.dict(os.environ, no_proxy="*"):
        yield unittest.defaultTestLoader.loadTestsFromName
    del sys.modules[name]


@pytest.fixture(autouse=True)
def restored_logging():
    """The client runs in this process, and would leave every later test logging at DEBUG."""
    root = logging.getLogger()
    level, handlers = root.level, set(root.handlers)
    yield
    root.setLevel(level)
    for handler in set(root.handlers) - handlers:
        if type(handler) is logging.StreamHandler:
            root.removeHandler(handler)


@pytest.mark.parametrize("name", MODULES)
def test_passes(load, name):
    result = load(f"{PACKAGE}.{name}").run(unittest.TestResult())
    problems = [f"{test}: {text[-1500:]}" for test, text in (*result.errors, *result.failures)]
    assert not problems, f"{len(problems)} of {result.testsRun} failed:\n" + "\n".join(problems)
    assert result.testsRun > len(result.skipped)
    print(f"{result.testsRun} ran")
