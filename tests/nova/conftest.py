import httpx
import pytest

from tests.clients.keystone import Keystone

from .admin import TIMEOUT, Admin
from .neighbours import serve_neighbours
from .stock import Stock


@pytest.fixture
def keystone(running_server):
    return running_server(Keystone)


@pytest.fixture
def stock(services, rabbitmq, mariadb, keystone):
    with serve_neighbours() as url:
        yield Stock(services, rabbitmq, mariadb, keystone, url)


@pytest.fixture
def admin(stock, keystone):
    token = {"X-Auth-Token": keystone.token("admin", "admin")}
    with httpx.Client(headers=token, timeout=TIMEOUT, trust_env=False) as client:
        yield Admin(client, stock.compute_url, stock.placement_url)
