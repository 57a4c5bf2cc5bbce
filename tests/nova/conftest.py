import inspect

import httpx
import pytest
from kilonova.testing import MissingProgram

from benchmarks.stock.neighbours import serve_neighbours
from tests.clients.keystone import Keystone

from .admin import TIMEOUT, Admin
from .releases import LATEST, RELEASES
from .stock import Stock


def pytest_addoption(parser):
    parser.addoption(
        "--nova",
        action="append",
        type=str.lower,
        choices=RELEASES,
        help="a release of Nova to run. With several, a test that takes the argument `release` "
        "runs on each, and any other on the first",
    )


def pytest_generate_tests(metafunc):
    if "release" in inspect.signature(metafunc.function).parameters:
        chosen = chosen_releases(metafunc.config)
        metafunc.parametrize("release", chosen, ids=lambda release: release.name)


def chosen_releases(config):
    # The option exists only if this folder was named on the command line.
    return [RELEASES[name] for name in config.getoption("nova", None) or [LATEST.name]]


@pytest.fixture
def release(pytestconfig):
    return chosen_releases(pytestconfig)[0]


@pytest.fixture
def nova_prefix(release, pytestconfig):
    """The environment in which the release is installed."""
    try:
        return release.install(pytestconfig.rootpath)
    except MissingProgram as missing:
        pytest.skip(str(missing))


@pytest.fixture
def keystone(running_server):
    return running_server(Keystone)


@pytest.fixture
def stock(services, rabbitmq, mariadb, keystone, release, nova_prefix):
    with serve_neighbours() as url:
        yield Stock(services, rabbitmq, mariadb, keystone, url, release, nova_prefix)


@pytest.fixture
def admin(stock, keystone):
    token = {"X-Auth-Token": keystone.token("admin", "admin")}
    with httpx.Client(headers=token, timeout=TIMEOUT, trust_env=False) as client:
        yield Admin(client, stock.compute_url, stock.placement_url, stock.release)
