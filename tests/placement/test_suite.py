"""Placement's own API tests, against a running `kilonova up`."""

import contextlib
import logging
import os
from unittest import mock

import httpx
import pytest
import yaml
from kilonova.testing import Services, free_port

from tests.placement import snapshot
from tests.placement.gabbits import Gabbit, applicable_files
from tests.placement.rest import Placement
from tests.support.api import login_body

APPLICABLE_TESTS = 853

# The warnings come from Placement's fixtures.
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("placement"), free_port()
    with Services(folder) as services:
        services.start("up", "--hosts", 0, "--port", port, "--state-dir", folder / "state")
        clouds = yaml.safe_load((folder / "state" / "clouds.yaml").read_text())
        auth, url = clouds["clouds"]["kilonova"]["auth"], f"http://127.0.0.1:{port}"
        body = login_body(auth["username"], auth["password"])
        reply = httpx.post(f"{url}/identity/v3/auth/tokens", json=body, trust_env=False)
        token = reply.headers["X-Subject-Token"]
        with contextlib.closing(Placement(f"{url}/placement", token)) as placement:
            yield placement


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
